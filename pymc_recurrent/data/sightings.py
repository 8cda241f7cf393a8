"""What was seen of paths whose events were not timed: states at visits, or counts in intervals.

The rows of such data are only the time at risk. They have no events.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import DataError
from pymc_recurrent.data.rows import changes, entries_of, ranks


@dataclass(frozen=True, eq=False)
class Visits:
    """The label that each visit showed, by subject and time.

    Attributes
    ----------
    subject, label : ndarray of int
    time : ndarray of float
    labels : tuple of str
    sets : dict
        The states that some of the labels stand for.
    exact : tuple of str
        The states whose entry is timed exactly, for the subjects marked in `timed`.
    timed : ndarray of bool
    are_bounds : bool
        The two labels stand for before and after a single event, whatever the states are called.
    lacks_survival : bool
        A cut dropped enough of the time survived since the last visits to bias a fit.
    """

    subject: np.ndarray
    time: np.ndarray
    label: np.ndarray
    labels: tuple[str, ...]
    sets: dict[str, tuple[str, ...]]
    exact: tuple[str, ...]
    timed: np.ndarray
    are_bounds: bool = False
    lacks_survival: bool = False

    @property
    def first(self) -> np.ndarray:
        """Mark each subject's first visit."""
        return changes(self.subject)

    @property
    def last(self) -> np.ndarray:
        """Mark each subject's last visit."""
        return np.roll(self.first, -1)

    @property
    def kind(self) -> str:
        """What the data are, for a message."""
        return "bounds on an event's time" if self.are_bounds else "states seen at visits"

    def of_subjects(self, kept: np.ndarray) -> "Visits":
        """Take those of the subjects at some positions, which may repeat."""
        own, subject = entries_of(self.subject, kept)
        time, label, timed = self.time[own], self.label[own], self.timed[kept]
        return replace(self, subject=subject, time=time, label=label, timed=timed)

    def untimed(self, states: tuple[str, ...]) -> tuple[str, ...]:
        """Keep the states whose entry is not timed."""
        return tuple(x for x, k in zip(states, find(states, self.exact), strict=True) if k < 0)

    def description(self, events: tuple[str, ...]) -> str:
        """Say how much was seen."""
        if self.are_bounds:
            return f"{self.label.sum():,} events, {self.timed.sum():,} of them timed exactly"
        shown = zip(self.labels, np.bincount(self.label, minlength=len(self.labels)), strict=True)
        return f"{len(self.time):,} visits: " + ", ".join(f"{x} ({n:,})" for x, n in shown)


@dataclass(frozen=True, eq=False)
class Counts:
    """The number of events in each interval (start, stop], by subject and time.

    Attributes
    ----------
    subject : ndarray of int
    start, stop : ndarray of float
    count : ndarray of int
        By interval and event.
    """

    subject: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    count: np.ndarray

    kind = "counts in intervals"

    def of_subjects(self, kept: np.ndarray) -> "Counts":
        """Take those of the subjects at some positions, which may repeat."""
        own, subject = entries_of(self.subject, kept)
        return Counts(subject, self.start[own], self.stop[own], self.count[own])

    def description(self, events: tuple[str, ...]) -> str:
        """Say how much was seen."""
        totals = (f"{name} ({n:,})" for name, n in zip(events, self.count.sum(0), strict=True))
        return f"{len(self.subject):,} counts: {', '.join(totals)}"


def spread_out(data: Any) -> Any:
    """Give exact data with the same counts, by spacing each interval's events evenly through it."""
    counts = data.seen
    totals = counts.count.sum(1)
    own = np.repeat(np.arange(len(totals)), totals)
    event = np.repeat(np.arange(counts.count.size) % len(data.events), counts.count.ravel())
    time = (
        counts.start[own] + (counts.stop - counts.start)[own] * (ranks(totals) + 0.5) / totals[own]
    )
    rows = data.rows.cut(data.rows.locate(counts.subject[own], time), time, event)
    return replace(data, rows=rows, seen=None)


def require_exact_times(data: Any, user: str, remedy: str = "") -> None:
    """Refuse data whose events were not timed."""
    if data.seen is not None:
        instead = "pr.plot_prevalence" if isinstance(data.seen, Visits) else "pr.counts"
        raise DataError(
            f"{user} needs the times of events, but these data are {data.seen.kind}. "
            + (remedy or f"To check a fit to them, use {instead}, or az.loo.")
        )
