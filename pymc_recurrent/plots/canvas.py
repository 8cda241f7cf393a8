"""Panels and coloured series on a `PlotCollection`, with users' labels kept as plain text."""

import html
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr

from pymc_recurrent.data import EventData
from pymc_recurrent.data.names import as_names, find
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.posterior.fit import FitOptions

DRAWS = 400
"""Enough for a band, and used unless ``draws=`` is given."""
MOST_SERIES, MOST_EVENTS = 10, 6
GREY = "#808080"


def with_draws(options: FitOptions) -> FitOptions:
    """Add the plots' default number of draws."""
    return FitOptions(draws=DRAWS) | options


def chosen_events(names: Sequence[str], events: Any) -> np.ndarray:
    """Give the positions of the events to show: those asked for, or the first few."""
    if events is None:
        return np.arange(min(len(names), MOST_EVENTS))
    found = find(as_names(events), names)
    if (found < 0).any():
        unknown = as_names(events)[found.argmin()]
        raise ValueError(f"There is no event {unknown!r}. {suggestion(unknown, names)}")
    return found


def series_of(data: EventData, by: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Group the subjects, into no more groups than there are colours."""
    group, labels = data.groups(by)
    if len(labels) > MOST_SERIES:
        raise ValueError(
            f"{by!r} has {len(labels)} values, and a plot can tell {MOST_SERIES} apart. "
            "Group by a coarser column, or pass a few subjects as data=."
        )
    return group, labels


def with_unit(name: str, data: EventData) -> str:
    """Label a time axis."""
    return f"{name} ({data.axis.unit})" if data.axis.unit else name


class Canvas:
    """Draws through the functions of an ArviZ back end.

    Attributes
    ----------
    collection : arviz_plots.PlotCollection
    draw : module
        The back end.
    """

    def __init__(
        self,
        titles: Sequence[str],
        series: Sequence[Any],
        backend: str | None,
        figure_kwargs: dict[str, Any] | None,
        columns: int = 3,
        height: float = 3.6,
    ) -> None:
        # Importing ArviZ's plots takes a second, which a fit without plots should not pay.
        from arviz_base import rcParams
        from arviz_plots import PlotCollection

        self._backend, self.probability = (
            backend or rcParams["plot.backend"],
            rcParams["stats.ci_prob"],
        )
        self.draw = import_module(f"arviz_plots.backend.{self._backend}")
        columns = 2 if len(titles) == 4 else min(columns, len(titles))
        rows = -(-len(titles) // columns)
        size = np.array([3.2 + 3.6 * columns, 0.6 + height * rows])
        figure: dict[str, Any] = {
            "figsize": tuple(round(90 * x) for x in size),
            "figsize_units": "dots",
        }
        if self._backend == "matplotlib":
            figure = {"figsize": tuple(size), "figsize_units": "inches", "layout": "constrained"}
        self._series = [self.plain(label) for label in series]
        coords = {"panel": np.arange(len(titles)), "series": self._series}
        self.collection = PlotCollection.wrap(
            xr.Dataset({"plot": (list(coords), np.zeros((len(titles), len(series))))}, coords),
            cols=["panel"],
            col_wrap=columns,
            aes={"color": ["series"]},
            backend=self._backend,
            figure_kwargs=figure | (figure_kwargs or {}),
        )
        for panel, title in enumerate(titles):
            self.draw.title(self.plain(title), self[panel])

    def __getitem__(self, panel: int) -> Any:
        return self.collection.get_target("plot", {"panel": panel})

    def plain(self, label: Any) -> str:
        """Keep the back end from reading markup or TeX in a label."""
        text = str(label)
        if self._backend == "plotly":
            return html.escape(text, quote=False).replace("$", "&#36;")
        return text.replace("$", {"matplotlib": r"\$", "bokeh": "$\u200b"}.get(self._backend, "$"))

    def color(self, series: int) -> Any:
        """Give a series' colour in the current style."""
        return self.collection.get_aes_kwargs(["color"], "plot", {"series": self._series[series]})[
            "color"
        ]

    def interval(self, draws: np.ndarray) -> np.ndarray:
        """Give the lower end, the median and the upper end over the first axis. NaN marks inf."""
        tail = (1 - self.probability) / 2
        ends = np.quantile(
            np.nan_to_num(draws, nan=np.inf, posinf=np.inf),
            [tail, 0.5, 1 - tail],
            axis=0,
            method="nearest",
        )
        return np.where(np.isfinite(ends), ends, np.nan)

    def band(self, panel: int, series: int, x: np.ndarray, draws: np.ndarray) -> None:
        """Draw the median of some curves in an equal-tailed interval."""
        (low, middle, high), color = self.interval(draws), self.color(series)
        self.draw.fill_between_y(x, low, high, self[panel], color=color, alpha=0.25)
        self.draw.line(x, middle, self[panel], color=color)

    def steps(self, panel: int, x: np.ndarray, y: np.ndarray, color: Any) -> None:
        """Draw a right-continuous step function."""
        self.draw.step(x, y, self[panel], step_mode="after", color=color, width=1.2)

    def segments(self, panel: int, left: Any, right: Any, y: Any, **style: Any) -> None:
        """Draw horizontal segments, as one line with breaks."""
        x, y = (
            np.column_stack([*ends, np.full(len(y), np.nan)]).ravel()
            for ends in ((left, right), (y, y))
        )
        self.draw.line(x, y, self[panel], **style)

    def name_rows(self, panel: int, y: np.ndarray, labels: Sequence[Any]) -> None:
        """Put labels on the vertical axis."""
        self.draw.yticks(y, [self.plain(label) for label in labels], self[panel])

    def label(self, panel: int, x: str, y: str) -> None:
        """Name a panel's axes."""
        self.draw.xlabel(self.plain(x), self[panel])
        self.draw.ylabel(self.plain(y), self[panel])

    def finish(self, legend: str | None) -> Any:
        """Add a legend with this title, if there is one, and give the collection."""
        if legend is not None:
            self.collection.add_legend("series", title=self.plain(legend))
        return self.collection
