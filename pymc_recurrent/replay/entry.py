"""Read each subject's state and counts at entry from the data."""

import numpy as np

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.states import recorded_states
from pymc_recurrent.clocks.structure import Structure, find
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.enrolment import UNREAD
from pymc_recurrent.data.problems import Problems, suggestion
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.unseen import account_for_the_past


def _index_events(structure: Structure, data: EventData) -> np.ndarray:
    names, problems = data.enrolment.index_event, Problems(data.subjects)
    if not (names != "").any():
        return np.full(len(names), NO_EVENT)
    distinct, own = np.unique(names[names != ""], return_inverse=True)
    event = np.full(len(names), NO_EVENT)
    event[names != ""] = structure.match_events(tuple(distinct.tolist()))[own]
    problems.add(
        "unknown index event",
        (names != "") & ((event < 0) | structure.ruled),
        None,
        lambda i: (
            f"has the index event {str(names[i])!r}, which "
            + ("rules cannot replay" if structure.ruled else "no clock produces")
        ),
        "Delete it, and let the rules' start method set the clocks as it leaves them."
        if structure.ruled
        else "Add a Clock for it, or delete it if it only marks the entry.",
    )
    problems.raise_if_any()
    return event


def _first_states(structure: Structure, data: EventData, index_event: np.ndarray) -> np.ndarray:
    rows, recorded = data.rows, recorded_states(structure, data)
    if recorded is None and structure.initial < 0:
        raise DataError(
            f"The first state is not known. Give MultiState initial={structure.states[0]!r}, or name "
            'the column of states when reading the data: from_intervals(df, state="state").'
        )
    state = (
        np.full(len(rows.first), structure.initial) if recorded is None else recorded[rows.first]
    )
    # A recorded state is already the one after the index event, unless no row follows that.
    moved = structure.target[state, index_event]
    unrecorded = (recorded is None) | (rows.stop[rows.last] == rows.start[rows.first])
    problems = Problems(data.subjects)
    problems.add(
        "event impossible in its state",
        (index_event != NO_EVENT) & (recorded is None) & (moved < 0),
        None,
        lambda i: (
            f"has the index event {structure.events[index_event[i]]!r}, which cannot happen in the "
            f"first state, {structure.states[state[i]]!r}"
        ),
        "Check that row, or give the states in a column, with state=.",
    )
    problems.raise_if_any()
    moves = (index_event != NO_EVENT) & unrecorded & (moved >= 0)
    return np.where(moves, moved, state).astype(np.int32)


def _reads_counts(clock: Clock) -> bool:
    remembers = clock.excitation or clock.virtual_age
    return bool(remembers) or any(term.kind == "count" for term in clock.terms)


def _refuse_unread(structure: Structure, data: EventData, unread: np.ndarray) -> None:
    problems, terms = (
        Problems(data.subjects),
        [t for clock in structure.clocks for t in clock.terms],
    )
    problems.add(
        "unknown count at entry",
        unread & any(term.kind == "count" for term in terms),
        None,
        lambda i: "has a column named prior_events that does not give its count at entry",
        "The model reads pr.count(). Pass that column's name as prior_events= to see what is wrong "
        "with it, or prior_events=None if it means something else.",
    )
    problems.raise_if_any()


def _prior_counts(structure: Structure, data: EventData) -> tuple[np.ndarray, np.ndarray]:
    """Give the counts by subject and event, and mark the events whose count was given."""
    counts = np.zeros((len(data.subjects), len(structure.events)), np.int64)
    is_given = np.zeros(len(structure.events), bool)
    for name, given in data.enrolment.prior_events.items():
        if (given == UNREAD).any():
            _refuse_unread(structure, data, given == UNREAD)
            continue
        if name is None:
            returns = (structure.runs & ~structure.irreversible()).any(0)
            events = (
                np.unique(structure.event[returns])
                if len(structure.events) > 1
                else np.zeros(1, int)
            )
            if len(events) != 1 and not any(map(_reads_counts, structure.clocks)):
                continue
            if len(events) != 1:
                raise DataError(
                    "prior_events does not say which event it counts. "
                    f"Name it, as in prior_events={{{structure.events[0]!r}: ...}}."
                )
        elif (events := find([name], structure.events))[0] < 0:
            raise DataError(
                f"prior_events names {name!r}, which no clock produces. "
                + suggestion(name, structure.events)
            )
        counts[:, events[0]], is_given[events[0]] = given, True
    return counts, is_given


def entry_of(specification: Specification, data: EventData) -> Entry:
    """Work out how the subjects enter, and refuse if that needs history that the data lack."""
    structure, last_event = specification.structure, data.enrolment.last_event
    index_event, (counts, is_given) = _index_events(structure, data), _prior_counts(structure, data)
    entry = Entry(
        _first_states(structure, data, index_event),
        np.nan_to_num(last_event),
        counts + (index_event[:, None] == np.arange(len(structure.events))),
        index_event,
        (last_event != 0) | counts.any(1),
        *np.zeros((3, len(counts), len(structure.clock)), bool),
    )
    if entry.has_past.any():
        account_for_the_past(specification, data, entry, is_given)
    return entry
