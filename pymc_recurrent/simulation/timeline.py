"""The rows that subjects are taken through: as observed, afresh, from time 0, or onwards."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.processes.columns import Columns, scalar_terms
from pymc_recurrent.processes.entry import Entry, entry_of
from pymc_recurrent.processes.replay import replay, walk_states
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.processes.wiring import Wiring
from pymc_recurrent.simulation.schedule import schedule_of
from pymc_recurrent.simulation.stepping import Schedule
from pymc_recurrent.terms import terms_in


@dataclass(frozen=True, eq=False)
class Timeline:
    """Data whose events are those of the process. A subject's rows from `split` on are open."""

    specification: Specification
    data: EventData
    entry: Entry
    split: np.ndarray

    @classmethod
    def _of(cls, specification: Specification, data: EventData, rows: Rows, entry: Entry) -> Self:
        data = replace(data, events=specification.wiring.events, rows=rows)
        return cls(specification, data, entry, rows.first)

    @classmethod
    def observed(cls, specification: Specification, data: EventData) -> Self:
        """Keep the observed rows and events, and leave nothing open."""
        replayed = replay(specification, data)
        rows = replace(data.rows, event=replayed.event)
        return replace(cls._of(specification, data, rows, replayed.entry), split=rows.offsets[1:])

    @classmethod
    def afresh(cls, specification: Specification, data: EventData) -> Self:
        """Open all time at risk. A record that ended early runs on to its planned end."""
        entry, rows = entry_of(specification, data), data.rows
        ends = _planned_ends(specification, data)
        if (ends > rows.stop[rows.last]).any():
            rows = data.covariates.continued(rows, ends)
            rows = rows[(rows.stop > rows.start) | changes(rows.subject)]
        return cls._of(specification, data, rows.windows(data.covariates.breaks(rows)), entry)

    @classmethod
    def from_origin(cls, specification: Specification, data: EventData, end: float) -> Self:
        """Open all time from 0 to `end`, with no history, carrying covariates forward."""
        rows, n, wiring = data.rows, len(data.subjects), specification.wiring
        late = rows.start[rows.first] > 0
        blank = replace(data.enrolment, last_event=np.zeros(n), prior_events={})
        rows = data.covariates.continued(rows, np.maximum(end, rows.stop[rows.last]))
        data = replace(data, rows=rows, enrolment=blank)
        entry, columns = entry_of(specification, data), Columns(specification, data)
        if wiring.initial >= 0:
            entry = entry._replace(
                state=np.where(late, wiring.initial, entry.state).astype(np.int32)
            )
        new = first = changes(rows.subject)
        for term in scalar_terms(terms_in(specification.expressions())):
            new = new | (changes(columns[term]) & (not columns.left_to_rules(term)))
        rows = rows[first | (new & (rows.start < end))]
        first = changes(rows.subject)
        start = np.where(first, 0.0, rows.start)
        stop = np.where(np.roll(first, -1), end, np.roll(start, -1))
        rows = replace(rows, start=start, stop=stop, event=np.full_like(rows.event, NO_EVENT))
        return cls._of(specification, data, rows, entry)

    def extended(self, horizon: float) -> Self:
        """Open the `horizon` after each subject's last row."""
        observed = self.data.rows
        rows = self.data.covariates.continued(observed, observed.stop[observed.last] + horizon)
        return replace(
            self, data=replace(self.data, rows=rows), split=rows.first + np.diff(observed.offsets)
        )

    def with_rows(self, rows: Rows, *, open_rows: bool) -> Self:
        """Put other rows in, all open or all observed."""
        split = rows.first if open_rows else rows.offsets[1:]
        return replace(self, data=replace(self.data, rows=rows), split=split)

    @cached_property
    def open_rows(self) -> np.ndarray:
        """The rows in which events are simulated."""
        rows = self.data.rows
        return np.flatnonzero(np.arange(len(rows)) >= self.split[rows.subject])

    def open_part(self) -> Self:
        """Drop the observed rows, and keep only the state and the counts that they lead to."""
        rows, entry = self.data.rows, self.entry
        state = walk_states(
            rows.offsets, rows.event, self.specification.wiring.target, entry.state
        )[1]
        counts, happened = entry.counts.copy(), rows.event != NO_EVENT
        np.add.at(counts, (rows.subject[happened], rows.event[happened]), 1)
        timeline = self.with_rows(rows[self.open_rows], open_rows=True)
        return replace(timeline, entry=entry._replace(state=state, counts=counts))

    def distinct(self, merge: bool) -> tuple[Self, np.ndarray, np.ndarray]:
        """Keep one of each kind of subject with a single open row, if `merge` is set.

        Also give the subjects that were kept, and each subject's position among them.
        """
        rows, values, everyone = self.data.rows, self.schedule.values, np.arange(len(self.split))
        if not merge:
            return self, everyone, everyone
        alone = np.where(rows.first == rows.last, -1, everyone)
        keys = np.column_stack([alone, rows.start[rows.first], values[rows.first], *self.entry])
        _, kept, kind = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        kept, kind = np.sort(kept), np.argsort(np.argsort(kept))[kind]
        merged = rows[np.isin(rows.subject, kept)]
        timeline = replace(self, data=replace(self.data, subjects=self.data.subjects[kept]))
        timeline = timeline.with_rows(replace(merged, subject=kind[merged.subject]), open_rows=True)
        return replace(timeline, entry=Entry(*(x[kept] for x in self.entry))), kept, kind

    @cached_property
    def schedule(self) -> Schedule:
        """The arrays that the kernel reads."""
        return schedule_of(self.specification, self.data, self.entry, self.split, self.open_rows)


def _ends_path(wiring: Wiring) -> np.ndarray:
    """Mark the events that always lead to an absorbing state."""
    return ((wiring.target < 0) | wiring.absorbing[wiring.target]).all(0)


def _ended(specification: Specification, data: EventData) -> np.ndarray:
    """Mark the subjects whose record ends because nothing more can happen."""
    wiring, event = specification.wiring, data.rows.event[data.rows.last]
    if (event == NO_EVENT).all() or not (wiring.ruled or wiring.absorbing.any()):
        return np.zeros(len(event), bool)
    try:
        return replay(specification, data).ended & (event != NO_EVENT)
    except DataError:
        # The events are of another process, and only lend their windows.
        event = np.append(wiring.match_events(data.events), NO_EVENT)[event]
        return np.append(_ends_path(wiring), False)[event]


def _planned_ends(specification: Specification, data: EventData) -> np.ndarray:
    rows, ended = data.rows, _ended(specification, data)
    entry, last = rows.start[rows.first], rows.stop[rows.last]
    given = data.enrolment.follow_up
    if (ended & np.isnan(given)).any():
        given = np.where(np.isnan(given), _censoring_times(entry, last, ended), given)
    return np.where(ended, np.maximum(given, last), last)


def _censoring_times(entry: np.ndarray, last: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """Draw a time at or after each `last` from the reverse Kaplan-Meier estimate, reproducibly."""
    times, censored = np.unique(last[~ended & (last > entry)], return_counts=True)
    staying = np.searchsorted(np.sort(entry), times) - np.searchsorted(
        np.sort(last[last > entry]), times, "right"
    )
    staying -= np.searchsorted(np.sort(entry[last == entry]), times)
    share = np.minimum(censored / (staying + censored), 1 - 1e-12)
    total = np.append(0.0, np.cumsum(-np.log1p(-share)))
    needed = total[np.searchsorted(times, last)] + np.random.default_rng(0).exponential(
        size=len(last)
    )
    return np.append(times, last.max())[np.searchsorted(total[1:], needed)]
