"""Recognise covariates that were computed from the events, and events that end every record."""

import numpy as np

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.problems import show
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.graph.terms import Term
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import Columns

EVIDENCE = 10
"""A pattern must hold at this many events, and everywhere else, to be more than chance."""


def _read(specification: Specification, data: EventData) -> dict[Term, np.ndarray]:
    """Give the columns that the process reads, except measurements, which are dated."""
    columns, covariates = Columns(specification, data), data.covariates
    return {
        term: np.nan_to_num(columns[term], nan=np.inf)
        for term in specification.row_terms
        if not columns.left_to_rules(term)
        and covariates.header(term.label) not in covariates.measured
    }


def refuse_outcomes(specification: Specification, data: EventData) -> None:
    """Refuse a covariate that gives away how its row ends."""
    rows, happened = data.rows, data.rows.event != NO_EVENT
    if happened.sum() < EVIDENCE:
        return
    outcomes = {
        "the length of its own row": lambda: rows.stop - rows.start,
        "the time at which its row stops": lambda: rows.stop,
        "the subject's total number of events": lambda: np.bincount(rows.subject, happened)[
            rows.subject
        ],
    }
    if specification.structure.may_end() and happened[rows.last].sum() >= EVIDENCE:
        outcomes["the time at which its record stops"] = lambda: rows.stop[rows.last][rows.subject]
    read = {term: x for term, x in _read(specification, data).items() if term.kind == "col"}
    for what, outcome in outcomes.items() if read else ():
        values = outcome()
        for term, own in read.items():
            # The first rows settle it for nearly every column, which spares a pass over the rest.
            equal = all(np.allclose(own[:k], values[:k], 1e-12, 0) for k in (100, None))
            if equal and len(np.unique(own[happened])) > 2:
                raise DataError(
                    f"The covariate {term.label!r} is {what}, which is not known until afterwards. "
                    "Leave it out. For the past, use pr.count(), pr.last_gap() or pr.last_time()."
                )


def refuse_replaying_history(specification: Specification, data: EventData) -> None:
    """Refuse to put new events beside a covariate that changes only at the observed ones."""
    rows = data.rows
    follows, after_event = ~changes(rows.subject), np.roll(rows.event != NO_EVENT, 1)
    if (follows & after_event).sum() < EVIDENCE:
        return
    for term, values in _read(specification, data).items():
        changed = follows & changes(values)
        if changed.sum() >= EVIDENCE and after_event[changed].all():
            raise DataError(
                f"Subject {show(data.subjects[rows.subject[changed.argmax()]])} changes its "
                f"{term.label!r} at an event, and nobody does at any other time, so it cannot be "
                "carried over to other events. Write it with pr.count(), pr.last_time(), "
                "pr.last_gap() or rules. "
                "If its values would be the same whatever happened, add them with "
                "with_measurements(), or set one with assign()."
            )


def refuse_missing_targets(specification: Specification, data: EventData) -> None:
    """Refuse an event, among several, that no time at risk ever follows and that ends no path."""
    structure, rows = specification.structure, data.rows
    if len(structure.events) < 2 or structure.passes_values:
        return
    event = np.append(structure.match_events(data.events), NO_EVENT)[rows.event]
    followed = rows.stop < rows.stop[rows.last][rows.subject]
    for k, name in enumerate(structure.events):
        stays = all(
            structure.clocks[own].target is None for own in structure.clock[structure.event == k]
        )
        if (
            stays
            and (size := (event == k).sum()) >= 2 * EVIDENCE
            and not followed[event == k].any()
        ):
            raise DataError(
                f"All {size:,} events {name!r} end their records, but its Clock has no target, so "
                "a prediction would carry on after it. If it ends the path, give the Clock "
                'target="dead". If only the records stop, give it the state that the subject stays '
                "in as its source and its target."
            )
