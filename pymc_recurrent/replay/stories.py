"""List what could lie behind a record, where at most one event's time is unseen.

A *story* is a first state, with any unseen event and the piece of the record that it falls in, and
with the event that made any timed entry. No hazard jumps as that event moves within its piece.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.moves import LOST, walk_states
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes, entries_of, ranks, timeline_key
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.readings import Readings
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.windows import with_paths

MOST_ROWS = 30_000_000
PROBES = 0.381966, 0.707107
"""Two shares of a piece. They are not round, so that no age there equals another by chance."""
INSIDE = 1e-12
"""A cut that is nearer to an end of its piece than this share of the time is on that end."""


@dataclass(frozen=True)
class Stories:
    """Arrays by story. `unseen` and `closing` are events or -1, and the piece is (start, stop]."""

    owner: np.ndarray
    first: np.ndarray
    closing: np.ndarray
    unseen: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.owner)

    def at(self, share: float) -> np.ndarray:
        """Give the time at a share of each piece."""
        return self.start + share * (self.stop - self.start)

    @property
    def is_wide(self) -> np.ndarray:
        """Mark the pieces in which floats tell several times apart."""
        return self.stop - self.start > INSIDE * abs(self.stop)

    def cut(self, story: np.ndarray, time: np.ndarray) -> Self:
        """Split some stories at those times which fall inside their pieces."""
        margin = INSIDE * abs(time)
        inside = (self.start[story] < time - margin) & (time + margin < self.stop[story])
        cuts = np.unique(timeline_key(story[inside], time[inside]))
        story, time = cuts.real.astype(np.int64), cuts.imag
        is_new = changes(story) | (np.diff(time, prepend=0) > INSIDE * abs(time))
        sizes = 1 + np.bincount(story[is_new], minlength=len(self))
        parts = self[np.repeat(np.arange(len(self)), sizes)]
        later = np.flatnonzero(ranks(sizes))
        parts.start[later] = parts.stop[later - 1] = time[is_new]
        return parts


@dataclass(frozen=True)
class Candidates:
    """Exact paths, one for each of some stories.

    Attributes
    ----------
    data : EventData
    stories : Stories
    time : ndarray
        That of each one's unseen event, or NaN.
    final : ndarray of int
        Each one's last state.
    visits : tuple of ndarray
        For each visit of each candidate: the candidate, the visit and the state. At an entry, that
        is the state before.
    """

    data: EventData
    stories: Stories
    time: np.ndarray
    final: np.ndarray
    visits: tuple[np.ndarray, np.ndarray, np.ndarray]


def has_one_unseen_time(structure: StateGraph, unseen: np.ndarray) -> bool:
    """Tell whether no path can have two of the moves that are marked, by state and event."""
    unseen = unseen & (structure.target >= 0)
    return not (structure.reachable()[structure.target[unseen]] & unseen.any(1)).any()


def _refuse_too_many(rows: int) -> None:
    if rows > MOST_ROWS:
        raise DataError(
            f"Integrating over the unseen event would take {rows:,} rows, and the limit is "
            f"{MOST_ROWS:,}. Use fewer subjects, or hazards with fewer breaks."
        )


class Record:
    """Some data, and the stories that fit them.

    Parameters
    ----------
    event : ndarray of int
        The process's event that ends each row, if it was seen.
    first : ndarray of bool
        By subject and state: it may start there.
    unseen : ndarray of bool
        By state and event: the moves whose times are not seen.
    readings : Readings, optional
        Any visits.
    """

    def __init__(
        self,
        specification: Specification,
        data: EventData,
        event: np.ndarray,
        first: np.ndarray,
        unseen: np.ndarray,
        readings: Readings | None = None,
    ) -> None:
        assert isinstance(specification.structure, StateGraph)
        self.specification, self.data, self.readings = specification, data, readings
        self._graph, self._first = specification.structure, first
        self._unseen = unseen & (self._graph.target >= 0)
        self._rows = replace(data.rows, event=event)
        if readings is not None:
            self._rows = self._rows.cut_at(readings.visits.subject, readings.visits.time)

    def stories(self) -> Stories:
        """List them in the order of the subjects, and refuse a record that has none."""
        stories, problems = self._imaginable(), Problems(self.data.subjects)
        stories = stories[self._fitting(stories)]
        problems.add(
            "impossible record",
            np.bincount(stories.owner, minlength=len(self._first)) == 0,
            None,
            lambda i: "has events that no path of the process has, whatever was not seen",
            "Check its rows against the clocks' sources and targets.",
        )
        problems.raise_if_any()
        return self._cut_at_breaks(stories)

    def candidates(self, stories: Stories, time: np.ndarray) -> Candidates:
        """Put each story's unseen event at a time."""
        paths, final = self._paths(stories, time)
        visits = self._at_visits(stories, paths)
        paths = paths[~self._graph.absorbing[paths.state] | changes(paths.subject)]
        exact = with_paths(self._graph, self.data.take(stories.owner), paths)
        time = np.where(stories.unseen == NO_EVENT, np.nan, time)
        return Candidates(exact, stories, time, final, visits)

    def _without_unseen_events(self) -> Stories:
        graph, readings = self._graph, self.readings
        entered = np.full(len(self._first), -1)
        if readings is not None:
            entered = readings.entered[readings.visits.last]
        enters = (graph.target == entered[:, None, None]).any(1) & (entered >= 0)[:, None]
        closing = np.column_stack([enters, entered < 0])
        owner, state, event = np.nonzero(self._first[:, :, None] & closing[:, None])
        event = np.where(event == len(graph.events), NO_EVENT, event)
        return Stories(
            owner, state, event, np.full(len(owner), NO_EVENT), *np.zeros((2, len(owner)))
        )

    def _pieces(self, event: int) -> Rows:
        """Find the rows in which an unseen event may have happened."""
        rows, graph = self._rows, self._graph
        middle = rows.start + (rows.stop - rows.start) / 2
        may = (rows.start < middle) & (middle < rows.stop)
        if graph.final_events()[event]:
            latest = np.zeros(len(self._first))
            np.maximum.at(latest, rows.subject, np.where(rows.event != NO_EVENT, rows.stop, 0))
            may &= rows.start >= latest[rows.subject]
        if self.readings is not None:
            visits, possible = self.readings.visits, self.readings.possible()
            next_visit = np.searchsorted(
                timeline_key(visits.subject, visits.time), timeline_key(rows.subject, rows.stop)
            )
            source = np.flatnonzero(self._unseen[:, event])
            target = graph.target[source, event]
            may &= (possible[next_visit - 1][:, source] & possible[next_visit][:, target]).any(1)
        return rows[may]

    def _imaginable(self) -> Stories:
        plain = self._without_unseen_events()
        owner, parts = plain.owner, [plain]
        for event in np.flatnonzero(self._unseen.any(0)).tolist():
            own = self._pieces(event)
            sizes = np.bincount(own.subject, minlength=len(self._first))[owner]
            _refuse_too_many(int(sizes @ np.diff(self._rows.offsets)[owner]))
            piece = own[np.repeat(np.searchsorted(own.subject, owner), sizes) + ranks(sizes)]
            repeated = plain[np.repeat(np.arange(len(owner)), sizes)]
            unseen = np.full(len(piece), event)
            parts.append(replace(repeated, unseen=unseen, start=piece.start, stop=piece.stop))
        stories = Stories(
            *(np.concatenate([getattr(x, f.name) for x in parts]) for f in fields(Stories))
        )
        return stories[np.argsort(stories.owner, kind="stable")]

    def _paths(self, stories: Stories, time: np.ndarray) -> tuple[Rows, Any]:
        """Put each story's events into its owner's rows, and give the last states too."""
        _refuse_too_many(int(np.diff(self._rows.offsets)[stories.owner].sum()))
        rows = self._rows.of_subjects(stories.owner)
        has, closes = np.flatnonzero(stories.unseen != NO_EVENT), stories.closing != NO_EVENT
        rows.event[rows.last[closes]] = stories.closing[closes]
        rows = rows.cut(rows.locate(has, time[has]), time[has], stories.unseen[has])
        state, final = walk_states(rows.offsets, rows.event, self._graph.target, stories.first)
        return replace(rows, state=state), final

    def _at_visits(self, stories: Stories, rows: Rows) -> tuple[Any, Any, Any]:
        if self.readings is None:
            return (stories.owner[:0],) * 3
        visits = self.readings.visits
        visit, path = entries_of(visits.subject, stories.owner)
        row = np.searchsorted(
            timeline_key(rows.subject, rows.stop), timeline_key(path, visits.time[visit])
        )
        return path, visit, rows.state[row]

    def _fitting(self, stories: Stories) -> np.ndarray:
        """Mark the stories that the process can produce, and that show what was seen."""
        middle, readings = stories.at(0.5), self.readings
        paths, final = self._paths(stories, middle)
        is_unseen = (paths.stop == middle[paths.subject]) & (
            paths.event == stories.unseen[paths.subject]
        )
        wrong = (paths.event != NO_EVENT) & (
            (paths.state == LOST)
            | (self._graph.target[paths.state, paths.event] < 0)
            | (self._unseen[paths.state, paths.event] != is_unseen)
        )
        fits = np.bincount(paths.subject, wrong) == 0
        if readings is not None:
            path, visit, state = self._at_visits(stories, paths)
            entered = readings.entered[visit]
            wrong = ~readings.allowed[visit, state] | ((entered >= 0) & (entered != final[path]))
            fits &= np.bincount(path, wrong) == 0
        return fits

    def _cut_at_breaks(self, stories: Stories) -> Stories:
        """Cut wherever the unseen event puts an end of some spell on a break of its hazard.

        Each such age stays as it is, or moves with the event or against it. Two replays tell which.
        """
        wide = np.flatnonzero(stories.is_wide)
        if not len(wide) or not any(clock.hazard.breaks for clock in self._graph.clocks):
            return stories
        early, late = (stories[wide].at(share) for share in PROBES)
        replays = (
            Replay(self.specification, self.candidates(stories[wide], time).data)
            for time in (early, late)
        )
        which, times = [], []
        for one, other in zip(*(replay.spells for replay in replays), strict=True):
            for age, later in ((one.age_in, other.age_in), (one.age_out, other.age_out)):
                slope = np.round((later - age) / (late - early)[one.subject])
                moves = np.flatnonzero(slope)
                story, ahead = one.subject[moves], one.breaks - age[moves, None]
                which.append(np.repeat(wide[story], len(one.breaks)))
                times.append((early[story, None] + ahead / slope[moves, None]).ravel())
        return stories.cut(np.concatenate(which), np.concatenate(times))
