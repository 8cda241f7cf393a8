"""Recognise covariates that were computed from the events, and events that end every record."""

from collections.abc import Callable

import numpy as np
from pytensor.graph import ancestors
from scipy.stats import binom

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.problems import Problems, show
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.data.sightings import Counts
from pymc_recurrent.graph.expressions import UNCOMPILED, is_input, summands
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.terms import ROW_KINDS, Term, scalar_terms, terms_in
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import Columns, stacked

TRANSFORMS: tuple[Callable, ...] = (np.positive, np.log, np.log1p, np.sqrt, np.square)
"""What an analyst may have done to an outcome, besides changing its unit and origin."""
ROUNDING = 0.02
"""The share of a column's spread by which it may differ from an outcome, and still be it."""
BY_CHANCE = 1e-4
"""A pattern that is less likely than this, on the table's grid of times, is no coincidence."""
LEAST_CHANCE = 0.02
"""However fine that grid, an outside change may be noted at an event, as the next contact."""


def _read(specification: Specification, data: EventData) -> dict[Term, np.ndarray]:
    """Give the columns that the process reads, except measurements, which are dated."""
    columns, covariates = Columns(specification, data), data.covariates
    return {
        term: np.nan_to_num(columns[term], nan=np.inf)
        for term in specification.row_terms
        if not columns.left_to_rules(term)
        and covariates.header(term.label) not in covariates.measured
    }


def _unexplained(x: np.ndarray, y: np.ndarray) -> float:
    """Give the least share of the spread of x that a line through some transform of y leaves."""
    with np.errstate(all="ignore"):
        squares = [np.corrcoef(x, transform(y))[0, 1] ** 2 for transform in TRANSFORMS]
    return np.sqrt(max(1 - np.nan_to_num(squares).max(), 0))


def _is_outcome(x: np.ndarray, outcome: np.ndarray, start: np.ndarray) -> bool:
    """Tell whether a column is an outcome in other units, and not the `start` of its row."""
    # A sample settles it, and spares a pass over a large table.
    sample = np.flatnonzero(np.isfinite(x))[:: len(x) // 1000 + 1]
    x, outcome, start = x[sample], outcome[sample], start[sample]
    distinct = len(np.unique(outcome))
    if distinct < 2:
        return False
    with np.errstate(all="ignore"):
        is_equal = [np.allclose(x, f(outcome), 1e-12, 0) for f in TRANSFORMS[:3]]
    # Small whole numbers are equal by chance, but their logarithms are not.
    if any(is_equal[1:]) or (is_equal[0] and distinct > 2):
        return True
    left = _unexplained(x, outcome)
    # A line fits a few points by chance. The chance falls as this power of what is left.
    is_clear = distinct > 4 and left < ROUNDING and left ** (distinct - 2) < BY_CHANCE**2
    return bool(is_clear and left < _unexplained(x, start) / 10 - 1e-7)


def refuse_outcomes(
    specification: Specification, data: EventData, happened: np.ndarray | None = None
) -> None:
    """Refuse a covariate that gives away how its row ends. Some rows end in what `happened`."""
    rows = data.rows
    read = {term: x for term, x in _read(specification, data).items() if term.kind == "col"}
    if not read:
        return
    happened = rows.event != NO_EVENT if happened is None else happened
    at_events, last = np.flatnonzero(happened), rows.last
    total = np.bincount(rows.subject, happened)[rows.subject]
    outcomes = [
        ("the length of its own row", rows.stop - rows.start, at_events),
        ("the time at which its row stops", rows.stop, at_events),
        ("the subject's total number of events", total, rows.first),
    ]
    if specification.structure.may_end() and happened[last].any():
        followed = rows.stop - rows.start[rows.first][rows.subject]
        for times in (rows.stop, followed):
            outcomes.append(("the time at which its record stops", times, last[happened[last]]))
    for term, values in read.items():
        for what, outcome, where in outcomes:
            if _is_outcome(values[where], outcome[where], rows.start[where]):
                raise _outcome_error(term, what)
        # Few deaths cannot show it alone. Censored records can, if all fit exactly.
        for what, outcome, where in outcomes[3:]:
            is_few = len(where) < 10 and len(np.unique(outcome[last])) > 4
            if is_few and _unexplained(values[last], outcome[last]) < 1e-6 < _unexplained(
                values[last], rows.start[last]
            ):
                raise _outcome_error(term, what)


def _outcome_error(term: Term, what: str) -> DataError:
    return DataError(
        f"The covariate {term.label!r} is {what}, or follows from it, which is not known until "
        "afterwards. Leave it out. For the past, use pr.count(), pr.last_gap() or pr.last_time()."
    )


def refuse_time_as_offset(specification: Specification, data: EventData) -> None:
    """Refuse an offset that is the length of each interval of counts, as a Poisson GLM needs."""
    counts = data.seen
    assert isinstance(counts, Counts)
    used = counts.stop > counts.start
    log_length = np.log((counts.stop - counts.start)[used])
    if not len(log_length) or np.ptp(log_length) < 1e-9:
        return
    columns, row = Columns(specification, data), data.rows.locate(counts.subject, counts.stop)[used]
    lift = Lifter(lambda term: stacked(term, lambda scalar: columns[scalar][row]))
    for part in (x for clock in specification.clocks for x in summands(clock["log_hr"])):
        terms = terms_in([part])
        is_offset = terms and not any(map(is_input, ancestors([part])))
        if is_offset and all(term.kind in ROW_KINDS for term in terms):
            with np.errstate(all="ignore"):
                rest = np.std(lift(part).eval(mode=UNCOMPILED) - log_length)
            if rest < 5 * ROUNDING * log_length.std():
                raise DataError(
                    f"The offset of {terms[0].label!r} is the length of each interval, but the "
                    "time at risk counts already, so it would count twice. Leave that offset out."
                )


def _is_set_by_events(data: EventData, changed: np.ndarray) -> bool:
    """Tell whether the rows where a column `changed` come only after events, and at a fixed lag."""
    rows, happened = data.rows, data.rows.event != NO_EVENT
    latest = np.maximum.accumulate(np.where(np.roll(happened, 1), np.arange(len(rows)), 0)) - 1
    has_event = (latest >= rows.first[rows.subject])[changed]
    # Earlier events may lie behind the first changes of a subject who enters late.
    is_new = ((rows.start[rows.first] == 0) & (data.enrolment.index_event == ""))[rows.subject]
    if not has_event.any() or (is_new[changed] & ~has_event).any():
        return False
    lags = (rows.start - rows.stop[latest])[changed][has_event]
    lags, sizes = np.unique(lags.astype(np.float32), return_counts=True)
    step = np.diff(np.unique(np.append(rows.start, rows.stop).astype(np.float32))).min()
    chance = np.clip(happened.sum() * step / (rows.stop - rows.start).sum(), LEAST_CHANCE, 1)
    # A lag other than 0 is known only from the first change that has it, and may be any of them.
    is_late = lags > 0
    chances = binom.sf(sizes - 1 - is_late, len(changed), chance) * np.where(is_late, len(lags), 1)
    return bool(chances.min() < BY_CHANCE)


def follows_history(specification: Specification, data: EventData) -> dict[Term, int]:
    """Find the columns that earlier events decide. Give a subject in whom each one changes."""
    rows, found = data.rows, {}
    follows = ~changes(rows.subject)
    if (follows & np.roll(rows.event != NO_EVENT, 1)).any():
        for term, values in _read(specification, data).items():
            changed = np.flatnonzero(follows & changes(values))
            if len(changed) and _is_set_by_events(data, changed):
                found[term] = int(rows.subject[changed[0]])
    return found


def refuse_replaying_history(specification: Specification, data: EventData) -> None:
    """Refuse to put new events beside a covariate that the observed ones decided."""
    for term, subject in follows_history(specification, data).items():
        raise DataError(
            f"Subject {show(data.subjects[subject])} changes its {term.label!r} at an event or a "
            "set time after one, and nobody does before their first, so it cannot be carried over "
            "to other events. Write it with pr.count(), pr.last_time(), pr.last_gap() or rules. "
            "If its values would be the same whatever happened, add them with "
            "with_measurements(), or set one with assign()."
        )


def refuse_marks(specification: Specification, data: EventData) -> None:
    """Refuse a changing covariate in a parameter that each earlier event would have to keep."""
    columns, rows, problems = Columns(specification, data), data.rows, Problems(data.subjects)
    for memory in filter(None, (clock.memory for clock in specification.clocks)):
        for name in memory.read_at_events:
            for term in scalar_terms(terms_in([memory[name]])):
                values = columns[term]
                problems.add(
                    "covariate changes",
                    changes(values) & ~changes(rows.subject) & np.isfinite(values),
                    rows.subject,
                    lambda i, term=term: (
                        f"has a {term.label!r} that changes at time {rows.start[i]}"
                    ),  # type: ignore[misc]
                    f"Each event cannot have its own {name}, such as one from its magnitude. To "
                    "scale all of the excitation by the present value, put that in the log_hr of "
                    "a Clock with an Excitation.",
                )
    problems.raise_if_any()


def refuse_missing_targets(specification: Specification, data: EventData) -> None:
    """Refuse an event that no time at risk ever follows, and whose Clock was given no target."""
    structure, rows = specification.structure, data.rows
    if structure.passes_values:
        return
    event = np.append(structure.match_events(data.events), NO_EVENT)[rows.event]
    followed = rows.stop < rows.stop[rows.last][rows.subject]
    for k, name in enumerate(structure.events):
        clocks = [structure.clocks[own] for own in structure.clock[structure.event == k]]
        is_unsaid = all(clock.target is None and not clock.recurs for clock in clocks)
        if is_unsaid and (event == k).any() and not followed[event == k].any():
            raise DataError(
                f"No record goes on after {name!r}, but its Clock has no target, so a prediction "
                'would carry on after it. If it ends the path, give the Clock target="dead". If '
                "only the records stop, give it the state that the subject stays in as its source "
                "and its target."
            )
