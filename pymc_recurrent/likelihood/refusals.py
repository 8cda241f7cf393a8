"""Refuse spells that a hazard cannot score."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.graph.expressions import UNCOMPILED, describe, is_input
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.terms import AGE, TIME, Term, term_of, terms_in
from pymc_recurrent.graph.unknowns import guessed
from pymc_recurrent.hazards import Custom
from pymc_recurrent.processes.specification import lookups
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.spells import Spells


def _regular_at_zero(clock: Clock, spells: Spells) -> bool:
    if not isinstance(clock.hazard, Custom):
        return clock.hazard.regular_at_zero
    ages = (pt.constant(np.float64(age)) for age in (0, 1e-9, 1e-3, 1))
    expressions, is_singular = list(map(clock.hazard.log_hazard, ages)), False
    for filled in guessed(expressions):
        lift = Lifter(spells.value, {TIME: spells.stop})
        try:
            with np.errstate(all="ignore"):
                at_zero, *later = (lift(x).eval(mode=UNCOMPILED) for x in filled)
        except (AssertionError, IndexError, ValueError):  # The guess does not fit the formula.
            continue
        if np.isfinite(at_zero).all():
            return True
        is_singular |= not all(np.isnan(x).any() for x in later)
    return not is_singular


def _moments(clock: Clock, spells: Spells) -> Iterator[dict[Term, np.ndarray]]:
    """Give the time and the age just inside each end of the spells, and in their middle."""
    for share in (1e-9, 0.5, 1 - 1e-9):
        back = (1 - share) * spells.width * ~(spells.fired & (share > 0.5))
        age = {} if clock.has_added_age else {AGE: spells.age_out - back}
        yield {TIME: spells.stop - back} | age


def refuse_unscorable(replay: Replay) -> None:
    """Refuse events at age 0 that have no finite intensity, and indices that run out of range."""
    problems = Problems(replay.data.subjects)
    for clock, spells in zip(replay.structure.clocks, replay.spells, strict=True):
        _note_events_at_age_zero(clock, spells, replay.structure.events, problems)
        if len(spells):
            _note_indices(clock, spells, problems)
    problems.raise_if_any()


def _note_events_at_age_zero(
    clock: Clock, spells: Spells, events: tuple[str, ...], problems: Problems
) -> None:
    instant = spells.fired & (spells.stop <= spells.zero)
    if instant.any() and not clock.has_added_age and not _regular_at_zero(clock, spells[instant]):
        problems.add(
            "event at age 0",
            instant,
            spells.subject,
            lambda i: (
                f"has event {events[spells.event[i]]!r} at time {spells.stop[i]} after a gap of 0, "
                f"where the hazard {clock.hazard} is 0 or infinite"
            ),
            'Read tied events with ties="merge", or ties="spread" and resolution=. '
            "If the event ends a dead time, shorten the delay.",
        )


def _note_indices(clock: Clock, spells: Spells, problems: Problems) -> None:
    for table, axis, index in lookups(list(clock.expressions())):
        term, length = term_of(index), table.type.shape[axis]
        learned = clock.has_added_age and AGE in terms_in([index])
        known = not any(map(is_input, ancestors([index]))) and not learned
        if length is None or not known or (term and term.kind == "index"):
            continue
        with np.errstate(all="ignore"):
            lifted = (Lifter(spells.value, moment)(index) for moment in _moments(clock, spells))
            tried = np.array([x.eval(mode=UNCOMPILED) for x in lifted])
        outside = (tried >= length) | (tried < -length)
        values = tried[outside.argmax(0), np.arange(len(spells))]
        problems.add(
            "index out of range",
            outside.any(0),
            spells.subject,
            lambda i, index=index, values=values, length=length: (  # type: ignore[misc]
                f"has {describe(index)} = {values[i]} in ({spells.start[i]}, {spells.stop[i]}], "
                f"as an index into only {length} values"
            ),
            f"Cap it, as in x[pt.minimum(pr.count(), {length - 1})], or give more values.",
        )
