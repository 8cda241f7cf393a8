"""The data's rows as a process sees them, and what had happened before each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pymc_recurrent.clocks import Entry, Structure
from pymc_recurrent.clocks.course import Happenings, Periods, Walk
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems, suggestion
from pymc_recurrent.data.rows import NO_EVENT, Rows, ranks
from pymc_recurrent.graph.terms import HISTORY_KINDS, Term
from pymc_recurrent.replay.columns import Columns


def event_codes(structure: Structure, data: EventData) -> np.ndarray:
    """Give each row's event among the process's, and refuse labels that no clock produces."""
    rows, problems = data.rows, Problems(data.subjects)
    codes = structure.match_events(data.events)
    for unknown in np.flatnonzero(codes < 0):
        name = data.events[unknown]
        problems.add(
            "unknown event",
            rows.event == unknown,
            rows.subject,
            lambda i, name=name: (  # type: ignore[misc]
                f"has event {name!r} at time {rows.stop[i]}, which no clock can produce"
            ),
            f"{suggestion(name, structure.events)} Add a clock for it, or if it means no event, "
            f"read the data with censored={name!r}. In a log of events, delete those rows instead.",
        )
    problems.raise_if_any()
    return np.append(codes, np.int32(NO_EVENT))[rows.event]


@dataclass(frozen=True, eq=False)
class History:
    """Paths that the process can produce, followed through their events.

    Attributes
    ----------
    event : ndarray of int
        For each row, among the process's events.
    """

    structure: Structure
    data: EventData
    columns: Columns
    entry: Entry
    event: np.ndarray
    walk: Walk
    periods: Periods

    @property
    def rows(self) -> Rows:
        """The data's rows."""
        return self.data.rows

    def after(self, during: np.ndarray, at_the_end: np.ndarray) -> np.ndarray:
        """Give what holds just after each row, from what holds during each and after the last."""
        after = np.roll(during, -1)
        after[self.rows.last] = at_the_end
        return after

    @cached_property
    def _event_keys(self) -> np.ndarray:
        """For each event that happened, its code and its row as one number, in sorted order."""
        row = np.flatnonzero(self.event != NO_EVENT)
        return np.sort(self.event[row] * np.int64(len(self.rows)) + row, kind="stable")

    def _position(self, event: Any, row: Any) -> np.ndarray:
        return np.searchsorted(self._event_keys, event * np.int64(len(self.rows)) + row)

    def rows_ending_in(self, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the rows that end in each of some events in turn, and give how many each has."""
        begin = self._position(events, 0)
        sizes = self._position(events + 1, 0) - begin
        return self._event_keys[np.repeat(begin, sizes) + ranks(sizes)] % len(self.rows), sizes

    def _earlier(self, event: Any, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the range of `_event_keys` that holds a subject's events before each row."""
        first = self.rows.first[self.rows.subject[row]]
        return self._position(event, first), self._position(event, row)

    def latest_time(self, event: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Give when the subject last had an event before each row, or else when it entered."""
        rows, (begin, end) = self.rows, self._earlier(event, row)
        times = np.append(0.0, rows.stop[self._event_keys % len(rows)])
        return np.where(end > begin, times[end], rows.start[rows.first][rows.subject[row]])

    @cached_property
    def _last(self) -> dict[str, np.ndarray]:
        rows = self.rows
        ends = np.where(self.event != NO_EVENT, np.arange(len(rows)), -1)
        latest = np.append(-1, np.maximum.accumulate(ends)[:-1])
        any_yet = latest >= rows.first[rows.subject]
        time = np.where(any_yet, rows.stop[latest], self.entry.origin[rows.subject])
        return {"last_time": time, "last_gap": np.where(any_yet, time - time[latest], 0.0)}

    @cached_property
    def _happenings(self) -> Happenings:
        return self.structure.happenings_in(self.data, self.event)

    def _by_name(self, term: Term, row: np.ndarray) -> np.ndarray:
        """Give a term that names an event or an action."""
        name, subject = self.structure.named(term.label), self.rows.subject[row]
        own = self._happenings.name == name
        since, times = self._happenings.row[own], np.append([0.0, 0.0], self._happenings.time[own])
        end = np.searchsorted(since, row, "right")
        count = end - np.searchsorted(since, self.rows.first[subject])
        if term.kind == "count":
            return count
        at_entry = self.entry.latest[subject, name]
        last, previous = (np.where(count > k, times[end + 1 - k], at_entry) for k in (0, 1))
        return last if term.kind == "last_time" else last - previous

    def value(self, term: Term, row: np.ndarray, own: Any = None) -> np.ndarray:
        """Give a scalar term's value in some rows, for clocks of the event `own`."""
        if (term.kind.startswith("last_") and term.label) or self.structure.is_planned(term):
            return self._by_name(term, row)
        if term.kind == "count":
            event = own if term.label is None else self.structure.named(term.label)
            begin, end = self._earlier(event, row)
            return end - begin + self.entry.counts[self.rows.subject[row], event]
        return (self._last[term.kind] if term.kind in HISTORY_KINDS else self.columns[term])[row]
