"""List the exact paths that could lie behind a record, where at most one event's time is unseen.

A *story* is a first state, with any unseen event and the piece of the record that it falls in, and
with the event that made any timed entry. Each story that fits the record gives one candidate, or
one for each node of a quadrature over that piece.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.moves import LOST, walk_states
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes, entries_of, ranks, timeline_key
from pymc_recurrent.replay.readings import Readings
from pymc_recurrent.replay.windows import with_paths

STEP, REACH = 0.1, 31
"""The step of the tanh-sinh rule, and its nodes on each side. They crowd towards the ends."""
LONGEST_PIECE = 0.25
"""As a share of the longest record."""
MOST_ROWS = 30_000_000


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


@dataclass(frozen=True)
class Candidates:
    """Exact paths, in the order of the subjects who are their `owner`.

    Attributes
    ----------
    data : EventData
    owner, first, final : ndarray of int
        Each one's subject, and its first and last states.
    log_width : ndarray
        The log of the time that its unseen event stands for, or 0.
    visits : tuple of ndarray
        For each visit of each candidate: the candidate, the visit and the state. At an entry, that
        is the state before.
    """

    data: EventData
    owner: np.ndarray
    first: np.ndarray
    final: np.ndarray
    log_width: np.ndarray
    visits: tuple[np.ndarray, np.ndarray, np.ndarray]


def has_one_unseen_time(structure: StateGraph, unseen: np.ndarray) -> bool:
    """Tell whether no path can have two of the moves that are marked, by state and event."""
    unseen = unseen & (structure.target >= 0)
    return not (structure.reachable()[structure.target[unseen]] & unseen.any(1)).any()


def _pieces(structure: StateGraph, data: EventData, rows: Rows) -> Rows:
    """Cut the rows wherever the likelihood may kink as a function of an unseen event's time."""
    rows, everyone = rows[rows.stop > rows.start], np.arange(len(data.subjects))
    marked = rows[
        (rows.event != NO_EVENT) | np.roll(data.covariates.breaks(rows) | ~rows.continues(), -1)
    ]
    who, times = [everyone[:0]], [np.zeros(0)]
    longest = (
        LONGEST_PIECE * (data.rows.stop[data.rows.last] - data.rows.start[data.rows.first]).max()
    )
    inner = np.ceil((rows.stop - rows.start) / (longest or 1)).astype(int) - 1
    own = rows[np.repeat(np.arange(len(rows)), inner)]
    who.append(own.subject)
    times.append(
        own.start + (own.stop - own.start) * (ranks(inner) + 1) / np.repeat(inner + 1, inner)
    )
    for clock in structure.clocks:
        for age in clock.hazard.breaks:
            who.append(everyone)
            times.append(np.full(len(everyone), age))
            if clock.time_scale != "calendar":
                # The clock may start at an earlier event, or at the unseen one.
                who += [everyone, marked.subject, marked.subject]
                times += [
                    np.nan_to_num(data.enrolment.last_event) + age,
                    marked.stop + age,
                    marked.stop - age,
                ]
    return rows.cut_at(np.concatenate(who), np.concatenate(times))


def _stories(
    structure: StateGraph, data: EventData, rows: Rows, first: Any, closing: Any, unseen: np.ndarray
) -> Stories:
    """List every story. `first` and `closing` mark each subject's choices, -1 being the last."""
    owner, state, event = np.nonzero(first[:, :, None] & closing[:, None])
    event = np.where(event == len(structure.events), NO_EVENT, event)
    plain = Stories(owner, state, event, np.full(len(owner), NO_EVENT), *np.zeros((2, len(owner))))
    pieces, parts = _pieces(structure, data, rows), [plain]
    latest = np.zeros(len(data.subjects))
    np.maximum.at(latest, rows.subject, np.where(rows.event != NO_EVENT, rows.stop, 0))
    for event in np.flatnonzero((unseen & (structure.target >= 0)).any(0)):
        own = pieces[(pieces.start >= latest[pieces.subject]) | ~structure.final_events()[event]]
        sizes = np.bincount(own.subject, minlength=len(first))[owner]
        _refuse_too_many(int(sizes @ np.diff(rows.offsets)[owner]))
        piece = own[np.repeat(np.searchsorted(own.subject, owner), sizes) + ranks(sizes)]
        repeated = plain[np.repeat(np.arange(len(owner)), sizes)]
        parts.append(
            replace(repeated, unseen=np.full(len(piece), event), start=piece.start, stop=piece.stop)
        )
    stories = Stories(
        *(np.concatenate([getattr(x, f.name) for x in parts]) for f in fields(Stories))
    )
    return stories[np.argsort(stories.owner, kind="stable")]


def _refuse_too_many(rows: int) -> None:
    if rows > MOST_ROWS:
        raise DataError(
            f"Integrating over the unseen event would take {rows:,} rows, and the limit is "
            f"{MOST_ROWS:,}. Use fewer subjects, or hazards with fewer breaks."
        )


def _paths(
    structure: StateGraph, rows: Rows, stories: Stories, time: np.ndarray
) -> tuple[Rows, Any]:
    """Put each story's events into its owner's rows, and give the last states too."""
    rows, has = rows.of_subjects(stories.owner), np.flatnonzero(stories.unseen != NO_EVENT)
    closes = stories.closing != NO_EVENT
    rows.event[rows.last[closes]] = stories.closing[closes]
    rows = rows.cut(rows.locate(has, time[has]), time[has], stories.unseen[has])
    state, final = walk_states(rows.offsets, rows.event, structure.target, stories.first)
    return replace(rows, state=state), final


def _at_visits(readings: Readings | None, owner: np.ndarray, rows: Rows) -> tuple[Any, Any, Any]:
    if readings is None:
        return owner[:0], owner[:0], owner[:0]
    visits = readings.visits
    visit, path = entries_of(visits.subject, owner)
    row = np.searchsorted(
        timeline_key(rows.subject, rows.stop), timeline_key(path, visits.time[visit])
    )
    return path, visit, rows.state[row]


def _fitting(
    structure: StateGraph,
    rows: Rows,
    stories: Stories,
    unseen: np.ndarray,
    readings: Readings | None,
) -> np.ndarray:
    """Mark the stories that the process can produce, and that show what was seen."""
    middle = (stories.start + stories.stop) / 2
    paths, final = _paths(structure, rows, stories, middle)
    is_unseen = (paths.stop == middle[paths.subject]) & (
        paths.event == stories.unseen[paths.subject]
    )
    wrong = (paths.event != NO_EVENT) & (
        (paths.state == LOST)
        | (structure.target[paths.state, paths.event] < 0)
        | (unseen[paths.state, paths.event] != is_unseen)
    )
    fits = np.bincount(paths.subject, wrong) == 0
    if readings is not None:
        path, visit, state = _at_visits(readings, stories.owner, paths)
        entered = readings.entered[visit]
        wrong = ~readings.allowed[visit, state] | ((entered >= 0) & (entered != final[path]))
        fits &= np.bincount(path, wrong) == 0
    return fits


def _nodes(stories: Stories) -> tuple[Stories, np.ndarray, np.ndarray]:
    """Repeat each story with an unseen event at each node. Give the times and the log weights."""
    sizes = np.where(stories.unseen == NO_EVENT, 1, 2 * REACH + 1)
    stories, t = stories[np.repeat(np.arange(len(sizes)), sizes)], STEP * (ranks(sizes) - REACH)
    width, near = stories.stop - stories.start, 1 / (1 + np.exp(np.pi * np.sinh(abs(t))))
    time = np.where(t < 0, stories.start + width * near, stories.stop - width * near)
    weight = np.where(width > 0, width * STEP * np.pi * np.cosh(t) * near * (1 - near), 1.0)
    # A node that rounding puts on an end would be tied with the event there.
    kept = (width == 0) | ((stories.start < time) & (time < stories.stop))
    return stories[kept], time[kept], np.log(weight[kept])


def candidates(
    structure: StateGraph,
    data: EventData,
    event: np.ndarray,
    first: np.ndarray,
    unseen: np.ndarray,
    readings: Readings | None = None,
) -> Candidates:
    """List the candidates, and refuse a record that has none.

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
    rows, closing = (
        replace(data.rows, event=event),
        np.zeros((len(first), len(structure.events) + 1), bool),
    )
    closing[:, -1] = True
    if readings is not None:
        visits, entered = readings.visits, readings.entered[readings.visits.last]
        rows = rows.cut_at(visits.subject, visits.time)
        closing[:, :-1] = (structure.target == entered[:, None, None]).any(1) & (entered >= 0)[
            :, None
        ]
        closing[:, -1] = entered < 0
    stories = _stories(structure, data, rows, first, closing, unseen)
    stories, problems = (
        stories[_fitting(structure, rows, stories, unseen, readings)],
        Problems(data.subjects),
    )
    problems.add(
        "impossible record",
        np.bincount(stories.owner, minlength=len(first)) == 0,
        None,
        lambda i: "has events that no path of the process has, whatever was not seen",
        "Check its rows against the clocks' sources and targets.",
    )
    problems.raise_if_any()
    _refuse_too_many(np.diff(rows.offsets)[stories.owner] @ (1 + 2 * REACH * (stories.unseen >= 0)))
    stories, time, log_width = _nodes(stories)
    paths, final = _paths(structure, rows, stories, time)
    visits_of_paths = _at_visits(readings, stories.owner, paths)
    paths = paths[~structure.absorbing[paths.state] | changes(paths.subject)]
    exact = with_paths(structure, data.take(stories.owner), paths)
    return Candidates(exact, stories.owner, stories.first, final, log_width, visits_of_paths)
