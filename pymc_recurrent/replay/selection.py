"""Survival until a late entry, which selects subjects with small frailties."""

from dataclasses import replace

import numpy as np

from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.past import Past
from pymc_recurrent.clocks.structure import CALENDAR
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.frailty.base import NOT_FRAIL
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.spells import HISTORY_KINDS


def selects_on_survival(specification: Specification, data: EventData) -> bool:
    """Tell whether late entry says anything about the subjects' frailties."""
    frailty, late = specification.frailty, data.rows.start[data.rows.first].any()
    return bool(frailty and frailty.population == "origin" and late)


def _is_known(specification: Specification, escaped: np.ndarray, past: Past, afresh: bool) -> bool:
    """Tell whether the hazards that a subject escaped are the same whatever its unseen events."""
    structure = specification.structure
    if (escaped[past.source] != escaped[past.state]).any():
        return False
    for timer in np.flatnonzero(escaped[past.state]).tolist():
        clock = structure.clocks[structure.clock[timer]]
        reads = any(term.kind in HISTORY_KINDS for term in clock.terms)
        if len(past.event) and (reads or clock.excitation):
            return False
        unaffected = past.never_restarted(timer) or (afresh and not len(past.event))
        if not unaffected and (structure.scale[timer] != CALENDAR or clock.delay):
            return False
    return True


def before_entry(
    specification: Specification, data: EventData, entry: Entry
) -> tuple[Specification, EventData]:
    """Give the time from 0 to entry, and the clocks that each subject is known to have escaped."""
    structure, first, n = specification.structure, data.rows[data.rows.first], len(entry.state)
    escaped = structure.irreversible() & (specification.power[structure.event] != NOT_FRAIL)
    anything, unknown = np.ones(len(structure.events), bool), np.zeros(n, bool)
    for state in np.unique(entry.state):
        past, own = Past.of(structure, state, anything, NO_EVENT), entry.state == state
        for afresh in (False, True):
            if not _is_known(specification, escaped, past, afresh):
                unknown |= own & (data.enrolment.restarted == afresh)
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
    return replace(specification, structure=replace(structure, runs=escaped)), earlier
