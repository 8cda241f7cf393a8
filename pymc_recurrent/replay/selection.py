"""Survival until a late entry, which selects subjects with small frailties, and the immune."""

from dataclasses import replace
from itertools import product

import numpy as np

from pymc_recurrent.clocks import StateGraph, Structure
from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.time_scales import CALENDAR
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.frailty.base import NOT_FRAIL
from pymc_recurrent.graph.terms import HISTORY_KINDS
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.windows import as_windows, possible_first_states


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
    return specification.with_structure(structure.with_runs(escaped)), _until_entry(
        structure, data, entry.state
    )


def _until_entry(structure: Structure, data: EventData, state: np.ndarray) -> EventData:
    """Give each subject one row with no events, from time 0 to its entry."""
    first, n = data.rows[data.rows.first], len(state)
    rows = replace(
        first,
        start=0 * first.start,
        stop=first.start,
        event=np.full_like(first.event, NO_EVENT),
        state=state,
    )
    enrolment = replace(
        data.enrolment,
        last_event=np.zeros(n),
        restarted=np.zeros(n, bool),
        index_event=np.full(n, ""),
        prior_events={},
    )
    earlier = replace(data, rows=rows, states=structure.states, enrolment=enrolment)
    return earlier.split_at_actions()


def selects_classes(structure: Structure, data: EventData) -> np.ndarray:
    """Mark the late entries that say something of which first state a subject is in.

    That needs first states which are classes, so that none leads to another. The chances of any
    others are those at entry.
    """
    is_late = (data.rows.start[data.rows.first] > 0) & ~data.enrolment.restarted
    if not isinstance(structure, StateGraph) or not is_late.any():
        return is_late & False
    first = possible_first_states(structure)
    return is_late & (structure.reachable()[np.ix_(first, first)].sum() == len(first))


def escaped_in_class(
    specification: Specification, data: EventData, state: int
) -> list[tuple[np.ndarray, Specification, EventData]]:
    """Give what late entrants would have escaped until entry, if they were in a first state.

    Each item has some subjects' positions, the clocks they escaped, and their time until entry.
    Those with ``last_event=0`` escaped all events, and the rest those with no way back.
    """
    structure, frailty = specification.structure, specification.frailty
    assert isinstance(structure, StateGraph)
    is_late, had_none = selects_classes(structure, data), data.enrolment.last_event == 0
    result = []
    for chosen, escaped in ((had_none, structure.runs), (~had_none, structure.irreversible())):
        own = np.flatnonzero(is_late & chosen)
        if not len(own) or not escaped[state].any():
            continue
        problems = Problems(data.subjects[own])
        is_frail = (
            frailty and (specification.power[structure.event] != NOT_FRAIL)[escaped[state]].any()
        )
        is_unknown = escaped is not structure.runs and not _is_known(
            structure, escaped, state, False
        )
        problems.add(
            "unknown selection",
            np.full(len(own), bool(is_frail or is_unknown)),
            None,
            lambda i, own=own: (  # type: ignore[misc]
                f"enters at time {data.rows.start[data.rows.first][own[i]]}, and its chance of "
                f"staying in {structure.states[state]!r} until then depends on a frailty, or on "
                "events that the data lack"
            ),
            'If the chances in initial are those at entry, pass last_event="start". Otherwise '
            "leave out the frailty, and pass last_event=0 for those who had no event.",
        )
        problems.raise_if_any()
        windows = as_windows(structure, data.take(own), np.full(len(own), state))
        earlier = _until_entry(structure, windows, np.full(len(own), state))
        result.append(
            (
                own,
                replace(specification.with_structure(structure.with_runs(escaped)), frailty=None),
                earlier,
            )
        )
    return result
