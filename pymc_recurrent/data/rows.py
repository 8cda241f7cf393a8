"""The internal form of every table: sorted intervals, each ended by at most one event."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pymc_recurrent.kernels.caching import cached

NO_EVENT = -1


def changes(values: np.ndarray) -> np.ndarray:
    """Mark the first entry, and each that differs from the one before."""
    result = np.ones(len(values), bool)
    result[1:] = values[1:] != values[:-1]
    return result


def same_time(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compare times up to rounding, such as 0.1 + 0.2 against 0.3."""
    return np.abs(a - b) <= 4 * np.finfo(np.float64).eps * np.abs(b)


def timeline_key(subject: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Pack subject and time into complex numbers, which sort by subject and then by time."""
    key = subject.astype(np.complex128)
    key.imag = time
    return key


def ranks(sizes: np.ndarray) -> np.ndarray:
    """Number the entries of consecutive runs of the given sizes, each run from 0."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def entries_of(subject: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the entries of some subjects, which may repeat, and each one's place among those."""
    begin = np.searchsorted(subject, kept)
    sizes = np.searchsorted(subject, kept, "right") - begin
    place = np.repeat(np.arange(len(kept), dtype=np.int32), sizes)
    return begin[place] + ranks(sizes), place


@dataclass(frozen=True, eq=False)
class Rows:
    """Intervals (start, stop], in order of subject and time.

    Every subject has a row. A row of length 0 holds a tied event, or a subject never at risk.

    Attributes
    ----------
    subject, event, state : ndarray of int
        Positions among the data's labels, or -1 for no event and for no state.
    start, stop : ndarray of float
    covariate_row : ndarray of int
        The row of the covariate table that holds during the interval.
    """

    subject: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    event: np.ndarray
    state: np.ndarray
    covariate_row: np.ndarray

    def __len__(self) -> int:
        return len(self.subject)

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    @cached_property
    def offsets(self) -> np.ndarray:
        """The position of each subject's first row, followed by the number of rows."""
        return np.append(np.flatnonzero(changes(self.subject)), len(self))

    @property
    def first(self) -> np.ndarray:
        """Each subject's first row."""
        return self.offsets[:-1]

    @property
    def last(self) -> np.ndarray:
        """Each subject's last row."""
        return self.offsets[1:] - 1

    def continues(self) -> np.ndarray:
        """Mark the rows that start where the same subject's previous row stopped."""
        return ~changes(self.subject) & (self.start == np.roll(self.stop, 1))

    def windows(self, breaks: np.ndarray) -> Self:
        """Drop the events, and join adjacent rows unless the second is marked in `breaks`."""
        first = np.flatnonzero(breaks | ~self.continues())
        stop = self.stop[np.append(first[1:], len(self)) - 1]
        return replace(self[first], stop=stop, event=np.full(len(first), NO_EVENT, np.int32))

    def locate(self, subject: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Find the row in which each subject is at risk at each time, or -1."""
        row = np.searchsorted(timeline_key(self.subject, self.stop), timeline_key(subject, time))
        row = np.minimum(row, len(self) - 1)
        inside = (self.subject[row] == subject) & (self.start[row] < time)
        return np.where(inside & (time <= self.stop[row]), row, -1)

    def of_subjects(self, kept: np.ndarray) -> Self:
        """Take the rows of the subjects at some positions, which may repeat, and renumber them."""
        own, subject = entries_of(self.subject, kept)
        return replace(self[own], subject=subject)

    def cut_at(self, subject: np.ndarray, time: np.ndarray) -> Self:
        """Split the rows at any of some moments that fall inside them."""
        if not len(self):
            return self
        moments = np.unique(timeline_key(subject, time))
        row = self.locate(moments.real, moments.imag)
        inside = (row >= 0) & (moments.imag < self.stop[row])
        return self.cut(row[inside], moments.imag[inside], NO_EVENT)

    def cut(self, row: np.ndarray, time: np.ndarray, event: np.ndarray | int) -> Self:
        """Split each `row` at `time`, where `event` ends the first piece. Cuts must be sorted."""
        sizes, start, stop, position = _cut(self.start, self.stop, row, time)
        kept = {
            name: np.repeat(getattr(self, name), sizes)
            for name in ("subject", "event", "state", "covariate_row")
        }
        kept["event"][position] = event
        return type(self)(start=start, stop=stop, **kept)


@cached()
def _cut(starts: Any, stops: Any, row: Any, time: Any) -> tuple[np.ndarray, ...]:
    """Give each row's number of pieces, their starts and stops, and the piece before each cut."""
    sizes, position = np.empty(len(starts), np.int64), np.empty(len(row), np.int64)
    start, stop = np.empty(len(starts) + len(row)), np.empty(len(starts) + len(row))
    size = k = 0
    for i in range(len(starts)):
        now, first = starts[i], size
        while k < len(row) and row[k] == i:
            start[size], stop[size], position[k] = now, time[k], size
            now, size, k = time[k], size + 1, k + 1
        if now < stops[i] or size == first:
            start[size], stop[size] = now, stops[i]
            size += 1
        sizes[i] = size - first
    return sizes, start[:size], stop[:size], position
