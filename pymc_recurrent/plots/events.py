"""A timeline for each subject."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.actions import Actions
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.sightings import Visits, require_exact_times
from pymc_recurrent.data.units import required_length
from pymc_recurrent.plots.canvas import GREY, MOST_EVENTS, MOST_SERIES, Canvas, series_of
from pymc_recurrent.plots.wording import with_unit

MOST_NAMED = 100
"""With more subjects than this in a panel, only some are labelled."""
COMMON, FINAL, RARE = "C0", "C3", ("C2", "C4", "C5")
"""ArviZ's markers: a dot, a cross, and a triangle, a diamond and a square."""
TICKS: list[dict[str, Any]] = [
    {"color": "B1", "width": 0.8},
    {"color": "B1", "width": 2.5},
    {"color": GREY, "width": 2.5},
]
"""The styles of the kinds of action."""


def _kinds(data: EventData) -> tuple[np.ndarray, list[str], list[str]]:
    """Order the kinds of event for drawing: common ones first, and last those that nothing follows.

    Give each row's kind, or -1, and the name and the marker of each.
    """
    happened = data.rows[data.rows.event != NO_EVENT]
    counts = np.bincount(happened.event, minlength=len(data.events))
    is_final = ~np.isin(
        np.arange(len(counts)), happened.event[~np.roll(changes(happened.subject), -1)]
    )
    order = np.lexsort((-counts, is_final))
    order = order[counts[order] > 0]
    # Of too many kinds, those in the middle share a marker.
    merged = order[2 : 2 - MOST_EVENTS] if len(order) > MOST_EVENTS + 1 else order[:0]
    kept = order[~np.isin(order, merged[1:])]
    kind = np.full(len(counts) + 1, -1)
    kind[kept] = np.arange(len(kept))
    kind[merged] = 2
    names = ["other events" if k in merged else data.events[k] for k in kept]
    markers = [RARE[k % 3 - 1] if k else COMMON for k in range(len(kept))]
    if len(kept) > 1 and is_final[kept[-1]]:
        markers[-1] = FINAL
    return kind[data.rows.event], names, markers


def _thinned(own: np.ndarray, most: int, data: EventData) -> np.ndarray:
    """Choose subjects evenly from an ordered list, so that each kind of event still shows."""
    chosen, rows = np.linspace(0, len(own) - 1, min(most, len(own))).round().astype(int), data.rows
    having = [np.isin(own, rows.subject[rows.event == k]) for k in range(len(data.events))]
    free = np.ones(len(chosen), bool)
    for has in sorted(filter(np.any, having), key=np.sum)[: len(chosen)]:
        if not has[chosen].any():
            chosen[np.where(free, abs(chosen - has.argmax()), np.inf).argmin()] = has.argmax()
        free[has[chosen].argmax()] = False
    return own[np.sort(chosen)]


def _visits_as_events(data: EventData) -> EventData:
    """Make each visit an event at the end of a row, named by what it showed."""
    if not isinstance(visits := data.seen, Visits):
        require_exact_times(data, "A timeline", "Use data.summary().")
        return data
    start = np.where(visits.first, visits.time, np.roll(visits.time, 1))
    record = data.rows.covariate_row[data.rows.first][visits.subject]
    rows = Rows(visits.subject, start, visits.time, visits.label, 0 * visits.label - 1, record)
    names = tuple(f"seen in {label}" for label in visits.labels)
    return replace(data, rows=rows, events=visits.labels if visits.are_bounds else names, seen=None)


def _shifts(data: EventData) -> np.ndarray:
    """Give each subject's time 0, counted from the earliest."""
    if not data.axis.is_dated:
        raise DataError("calendar=True needs data that were read from dates, or with an origin=.")
    assert data.axis.origin is not None
    origins = data.axis.origin
    return origins.nanoseconds(origins.values.min(keepdims=True)) / required_length(data.axis.unit)


def plot_events(
    data: EventData,
    by: str | None = None,
    *,
    calendar: bool = False,
    max_subjects: int = 80,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> Any:
    """Draw each subject's time at risk as a line, coloured by state, and its events as markers.

    Rare events are drawn over common ones, and those that end a record over all others. For
    visits, each marker is what a visit showed. Actions are upright ticks.

    Parameters
    ----------
    data : EventData
    by : str, optional
        A column whose groups get a panel each.
    calendar : bool
        Put dates on the axis, in place of each subject's own time, and order the subjects by entry.
    max_subjects : int
        A larger panel shows this many, spread evenly from the shortest record to the longest, and
        with at least one who has each kind of event.
    backend : {"matplotlib", "bokeh", "plotly"}, optional
    figure_kwargs : dict, optional
        For ``PlotCollection.wrap``.

    Returns
    -------
    arviz_plots.PlotCollection

    Examples
    --------
    >>> plot = pr.plot_events(pr.EventData.from_intervals(pr.load_data("cgd")), by="treat")
    """
    if max_subjects < 1:
        raise ValueError(f"max_subjects must be 1 or more, not {max_subjects}.")
    (group, groups), data = series_of(data, by), _visits_as_events(data)
    shift, done = (
        _shifts(data) if calendar else np.zeros(len(data.subjects)),
        data.actions or Actions.none(),
    )
    rows = data.rows
    rows = replace(
        rows, start=rows.start + shift[rows.subject], stop=rows.stop + shift[rows.subject]
    )
    done = done[done.time + shift[done.subject] <= rows.stop[rows.last][done.subject]]
    order = np.argsort(rows.start[rows.first] if calendar else -rows.stop[rows.last], kind="stable")
    members = [order[group[order] == k] for k in range(len(groups))]
    shown = [_thinned(own, max_subjects, data) for own in members]
    titles = [
        (f"{by} = {label}: " if by else "")
        + (f"{len(few)} of " if len(few) < len(own) else "")
        + f"{len(own):,} subject{'s' * (len(own) > 1)}"
        for label, few, own in zip(groups, shown, members, strict=True)
    ]
    kind, events, markers = _kinds(data)
    used = np.unique(rows.state).tolist()
    states = used if 1 < len(used) <= MOST_SERIES - len(events) else []
    series = [*events, *(f"in state {data.states[state]}" for state in states)]
    # The commonest action gets the lightest tick.
    common = np.argsort(-np.bincount(done.kind, minlength=len(done.names)), kind="stable")
    done = replace(
        done, names=tuple(done.names[k] for k in common), kind=np.argsort(common)[done.kind]
    )
    names = done.names if len(done.names) <= len(TICKS) else [*done.names[:2], "other actions"]
    ticks = list(zip(names, TICKS, strict=False))
    most = min(max(map(len, shown)), MOST_NAMED)
    canvas = Canvas(titles, series or [""], backend, figure_kwargs, height=max(0.5 + most / 9, 3))
    ends = np.array([0, 1.02 * rows.stop.max() or 1])
    for panel, subjects in enumerate(shown):
        height = np.zeros(len(data.subjects))
        height[subjects] = np.arange(len(subjects)) + 1
        y = height[rows.subject]
        for k, state in enumerate(states or [None]):
            own = (y > 0) & ((rows.state == state) | (state is None))
            color = canvas.color(len(events) + k) if states else GREY
            canvas.segments(panel, rows.start[own], rows.stop[own], y[own], color=color, width=1.2)
        for k, (_, style) in enumerate(ticks):
            own = (height[done.subject] > 0) & (np.minimum(done.kind, len(ticks) - 1) == k)
            at, when = height[done.subject[own]], (done.time + shift[done.subject])[own]
            canvas.segments(panel, at - 0.4, at + 0.4, when, upright=True, **style)
        for k, marker in enumerate(markers):
            own = (y > 0) & (kind == k)
            canvas.marks(panel, k, rows.stop[own], y[own], marker, 14 if marker == COMMON else 30)
        named = subjects[:: -(-len(subjects) // MOST_NAMED)]
        size = 7 if most > 20 else 10
        canvas.name_rows(panel, height[named], data.subjects[named].tolist(), size=size)
        canvas.draw.xlim(tuple(ends), canvas[panel])
        if calendar:
            canvas.calendar(panel, ends, data.axis.dates(np.full(2, shift.argmin()), ends))
        canvas.draw.ylim((0, len(subjects) + 1), canvas[panel])
        canvas.label(panel, "Date" if calendar else with_unit("Time", data), "Subject")
    key = canvas.series_key(markers) if series else []
    return canvas.finish(key + ticks)
