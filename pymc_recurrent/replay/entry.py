"""Read each subject's state and counts at entry from the data."""

import numpy as np

from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.enrolment import UNREAD
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import Problems, suggestion
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.replay.unseen_past import account_for_the_past


def _reads_counts(structure: Structure) -> bool:
    terms = (term for clock in structure.clocks for term in clock.terms)
    return any(term.kind == "count" and not structure.is_planned(term) for term in terms)


def _refuse_unread(structure: Structure, data: EventData, unread: np.ndarray) -> None:
    problems = Problems(data.subjects)
    problems.add(
        "unknown count at entry",
        unread & _reads_counts(structure),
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
            events = structure.recurring_events() if len(structure.events) > 1 else np.zeros(1, int)
            remembers = any(clock.memory for clock in structure.clocks)
            if len(events) != 1 and not (remembers or _reads_counts(structure)):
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


def entry_of(structure: Structure, data: EventData) -> Entry:
    """Work out how the subjects enter, and refuse if that needs history that the data lack."""
    index_event, last_event = structure.index_events(data), data.enrolment.last_event
    counts, is_given = _prior_counts(structure, data)
    origin, names = np.nan_to_num(last_event), np.arange(len(structure.happenings))
    is_latest = data.enrolment.restarted[:, None] | (index_event[:, None] == names)
    entry = Entry(
        state=structure.first_states(data),
        origin=origin,
        counts=counts + (index_event[:, None] == np.arange(len(structure.events))),
        latest=origin[:, None] * is_latest,
        index_event=index_event,
        has_past=(last_event != 0) | counts.any(1),
        from_zero=np.zeros((len(counts), len(structure.clock)), bool),
        brings=np.zeros((len(counts), len(structure.clock)), bool),
        updated=(index_event[:, None] == structure.trigger) & (structure.trigger != NO_EVENT),
    )
    if entry.has_past.any():
        account_for_the_past(structure, data, entry, is_given)
    return entry
