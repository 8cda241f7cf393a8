"""Survival until a late entry, which selects subjects with small frailties."""

from dataclasses import replace
from itertools import product

import numpy as np

from pymc_recurrent.clocks import Structure
from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.time_scales import CALENDAR
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.frailty.base import NOT_FRAIL
from pymc_recurrent.graph.terms import HISTORY_KINDS
from pymc_recurrent.processes.specification import Specification


def _is_known(structure: Structure, escaped: np.ndarray, state: int, afresh: bool) -> bool:
    """Tell whether the hazards escaped on the way to a state are the same whatever happened."""
    past = structure.past(state, np.ones(len(structure.events), bool), NO_EVENT)
    if (escaped[past.sources] != escaped[state]).any():
        return False
    for timer in np.flatnonzero(escaped[state]).tolist():
        clock = structure.clocks[structure.clock[timer]]
        reads = any(x.kind in HISTORY_KINDS and not structure.is_planned(x) for x in clock.terms)
        reads |= structure.reduces[timer, past.events].any()
        if len(past.events) and (reads or clock.keeps_time):
            return False
        unaffected = past.never_restarted[timer] or (afresh and not len(past.events))
        if not unaffected and (structure.scale[timer] != CALENDAR or clock.delay):
            return False
    return True


def before_entry(
    specification: Specification, data: EventData, entry: Entry
) -> tuple[Specification, EventData] | None:
    """Give the time from 0 to entry, and the clocks that each subject is known to have escaped.

    The result is None where late entry says nothing about the frailties.
    """
    frailty, structure, n = specification.frailty, specification.structure, len(entry.state)
    first = data.rows[data.rows.first]
    if not (frailty and frailty.population == "origin" and first.start.any()):
        return None
    escaped = structure.irreversible() & (specification.power[structure.event] != NOT_FRAIL)
    unknown = np.zeros(n, bool)
    for state, afresh in product(np.unique(entry.state), (False, True)):
        if not _is_known(structure, escaped, state, afresh):
            unknown |= (entry.state == state) & (data.enrolment.restarted == afresh)
    problems = Problems(data.subjects)
    problems.add(
        "unknown selection",
        unknown & (entry.has_past | data.enrolment.restarted) & (first.start > 0),
        None,
        lambda i: (
            f"enters at time {first.start[i]}, and the hazards that it survived until then depend "
            "on events that the data lack"
        ),
        'Give the frailty population="entry". Or pass last_event=0, if it had no such event.',
    )
    problems.raise_if_any()
    rows = replace(
        first,
        start=0 * first.start,
        stop=first.start,
        event=np.full_like(first.event, NO_EVENT),
        state=entry.state,
    )
    enrolment = replace(
        data.enrolment,
        last_event=np.zeros(n),
        restarted=np.zeros(n, bool),
        index_event=np.full(n, ""),
        prior_events={},
    )
    earlier = replace(data, rows=rows, states=structure.states, enrolment=enrolment)
    earlier = earlier.split_at_actions()
    return specification.with_structure(structure.with_runs(escaped)), earlier
