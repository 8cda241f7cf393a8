"""A timeline for each subject."""

from typing import Any

import numpy as np

from pymc_recurrent.data import EventData
from pymc_recurrent.plots.canvas import GREY, MOST_EVENTS, Canvas, series_of, with_unit

MOST_NAMED = 25
"""With more subjects than this, their labels would overlap."""


def plot_events(
    data: EventData,
    by: str | None = None,
    *,
    max_subjects: int = 80,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> Any:
    """Draw each subject's time at risk as a line, coloured by state, and its events as dots.

    Parameters
    ----------
    data : EventData
    by : str, optional
        A column whose groups get a panel each.
    max_subjects : int
        A larger panel shows this many, spread evenly from the shortest record to the longest.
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
    rows, (group, groups) = data.rows, series_of(data, by)
    order = np.argsort(-rows.stop[rows.last], kind="stable")
    members = [order[group[order] == k] for k in range(len(groups))]
    shown = [
        own[np.linspace(0, len(own) - 1, min(max_subjects, len(own))).round().astype(int)]
        for own in members
    ]
    titles = [
        (f"{by} = {label}: " if by else "")
        + (f"{len(few)} of " if len(few) < len(own) else "")
        + f"{len(own):,} subject{'s' * (len(own) > 1)}"
        for label, few, own in zip(groups, shown, members, strict=True)
    ]
    states = data.states if 1 < len(data.states) <= MOST_EVENTS else ()
    events = [*data.events[:MOST_EVENTS], *["other events"] * (len(data.events) > MOST_EVENTS)]
    series = [*events, *(f"in state {state}" for state in states)]
    most = max(map(len, shown))
    canvas = Canvas(
        titles, series or [""], backend, figure_kwargs, height=float(np.clip(most / 13, 3, 6))
    )
    for panel, subjects in enumerate(shown):
        height = np.zeros(len(data.subjects))
        height[subjects] = np.arange(len(subjects)) + 1
        own = rows[height[rows.subject] > 0]
        for state in range(len(states) or 1):
            part = own[own.state == state] if states else own
            color = canvas.color(len(events) + state) if states else GREY
            canvas.segments(
                panel, part.start, part.stop, height[part.subject], color=color, width=1.2
            )
        for event in range(len(events)):
            part = own[np.minimum(own.event, MOST_EVENTS) == event]
            canvas.draw.scatter(
                part.stop, height[part.subject], canvas[panel], color=canvas.color(event), size=12
            )
        named = subjects if len(subjects) <= MOST_NAMED else subjects[:0]
        canvas.name_rows(panel, height[named], data.subjects[named].tolist())
        canvas.draw.xlim((0, 1.02 * rows.stop.max() or 1), canvas[panel])
        canvas.label(panel, with_unit("Time", data), "Subjects, by end of record")
    return canvas.finish("" if series else None)
