"""Panels and coloured series on a `PlotCollection`, with users' labels kept as plain text."""

import html
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.dates import AutoDateLocator, date2num, num2date
from matplotlib.ticker import LogLocator

from pymc_recurrent.data import EventData
from pymc_recurrent.data.names import as_names, find
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.posterior.fit import FitOptions

DRAWS = 400
"""Enough for a band, and used unless ``draws=`` is given."""
MOST_SERIES, MOST_EVENTS = 10, 6
GREY, PALE = "#808080", "#d0d0d0"

type Key = list[tuple[str, dict[str, Any]]]
"""The entries of a legend: each label, and the style of its line."""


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


def series_of(
    data: EventData, by: str | None, of_rows: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Group the subjects or the rows, into no more groups than there are colours."""
    group, labels = data.groups(by, of_rows)
    if len(labels) > MOST_SERIES:
        raise ValueError(
            f"{by!r} has {len(labels)} values, and a plot can tell {MOST_SERIES} apart. "
            "Group by a coarser column, or pass a few subjects as data=."
        )
    return group, labels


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
        self.columns = columns = 2 if len(titles) == 4 else min(columns, len(titles))
        rows = -(-len(titles) // columns)
        size = np.array([3.6 + 3.8 * columns, 0.6 + height * rows])
        figure: dict[str, Any] = {
            "figsize": tuple(round(90 * x) for x in size),
            "figsize_units": "dots",
        }
        if self._backend == "matplotlib":
            figure = {"figsize": tuple(size), "figsize_units": "inches", "layout": "constrained"}
        self._series = list(map(str, series))
        coords = {"panel": np.arange(len(titles)), "series": np.arange(len(series))}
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
        return self.collection.get_aes_kwargs(["color"], "plot", {"series": series})["color"]

    def _observed_color(self, series: int) -> Any:
        return self.color(series) if len(self._series) > 1 else "B1"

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

    def band(
        self, panel: int, series: int, x: np.ndarray, draws: np.ndarray, dashed: bool = False
    ) -> float:
        """Draw the median of some curves in an equal-tailed interval, and give its greatest height.

        The median is `dashed` where it must be told from observed steps.
        """
        (low, middle, high), color = self.interval(draws), self.color(series)
        self.draw.fill_between_y(x, low, high, self[panel], color=color, alpha=0.25)
        self.draw.line(x, middle, self[panel], color=color, linestyle="C1" if dashed else "C0")
        return np.nan_to_num([middle, high]).max(initial=0)

    def steps(self, panel: int, series: int, x: np.ndarray, y: np.ndarray) -> None:
        """Draw what was observed, as a right-continuous step function."""
        color = self._observed_color(series)
        self.draw.step(x, y, self[panel], step_mode="after", color=color, width=1.2)

    def bars(self, panel: int, series: int, x: np.ndarray, draws: np.ndarray, seen: Any) -> None:
        """Draw an interval at each of some places, with what was `seen` there as a solid line."""
        (low, middle, high), color = self.interval(draws), self.color(series)
        half = 0.27 / len(self._series)
        for k, at in enumerate(x):
            ends = np.array([at - half, at + half]), np.full(2, low[k]), np.full(2, high[k])
            self.draw.fill_between_y(*ends, self[panel], color=color, alpha=0.25)
        self.segments(panel, x - half, x + half, middle, color=color, linestyle="C2")
        self.segments(panel, x - half, x + half, seen, color=self._observed_color(series), width=2)

    def marks(self, panel: int, series: int, x: Any, y: Any, marker: str, area: float) -> None:
        """Draw markers, over all that was drawn before."""
        size = 1.5 * np.sqrt(area) if self._backend == "bokeh" else area
        self.draw.scatter(x, y, self[panel], color=self.color(series), marker=marker, size=size)

    def log_axis(self, panel: int) -> Callable[[Any], Any]:
        """Make the horizontal axis logarithmic, and give the function from a log to its place."""
        # ArviZ cannot rescale an axis on the other back ends, so there the logs are drawn.
        if self._backend != "matplotlib":
            return lambda log: log
        self.draw.xscale(self[panel], "log")
        self[panel].minorticks_off()
        return np.exp

    def log_axes(self, panel: int, x: Any, y: Any) -> Callable[[Any], Any]:
        """Make both axes logarithmic over some ranges, and give the function to a value's place."""
        is_native = self._backend == "matplotlib"

        @np.errstate(all="ignore")
        def place(values: Any) -> Any:
            values = np.where(np.greater(values, 0), values, np.nan)
            return values if is_native else np.log(values)

        for name, ends in (("x", x), ("y", y)):
            if is_native:
                getattr(self.draw, f"{name}scale")(self[panel], "log")
                self[panel].minorticks_off()
            few = np.log10(ends[1] / ends[0]) < 3
            ticks = np.asarray(LogLocator(subs=(1, 2, 5) if few else (1,)).tick_values(*ends))
            ticks = ticks[(ends[0] <= ticks) & (ticks <= ends[1])]
            getattr(self.draw, f"{name}ticks")(place(ticks), [f"{t:g}" for t in ticks], self[panel])
            getattr(self.draw, f"{name}lim")(tuple(place(ends)), self[panel])
        return place

    def calendar(self, panel: int, times: Any, dates: np.ndarray) -> None:
        """Label the horizontal axis with dates, given two `times` and the dates that they are."""
        ends, locator = date2num(dates), AutoDateLocator(minticks=3, maxticks=6)
        ticks = np.asarray(locator.tick_values(*num2date(ends)))
        ticks = ticks[(ends[0] <= ticks) & (ticks <= ends[1])]
        moments = np.array([x.replace(tzinfo=None) for x in num2date(ticks)], "M8[s]")
        forms = {"Y": "%Y", "M": "%b\n%Y", "D": "%d %b\n%Y", "m": "%H:%M\n%d %b", "s": "%X"}
        form = next(x for k, x in forms.items() if (moments.astype(f"M8[{k}]") == moments).all())
        labels = [moment.strftime(form) for moment in moments.tolist()]
        self.draw.xticks(np.interp(ticks, ends, times), labels, self[panel])

    def segments(
        self, panel: int, left: Any, right: Any, y: Any, upright: bool = False, **style: Any
    ) -> None:
        """Draw horizontal segments, or `upright` ones, as one line with breaks."""
        x, y = (
            np.column_stack([*ends, np.full(len(y), np.nan)]).ravel()
            for ends in ((left, right), (y, y))
        )
        self.draw.line(*((y, x) if upright else (x, y)), self[panel], **style)

    def name_rows(self, panel: int, y: np.ndarray, labels: Any, **style: Any) -> None:
        """Put labels on the vertical axis."""
        self.draw.yticks(y, [self.plain(label) for label in labels], self[panel], **style)

    def label(self, panel: int, x: str, y: str) -> None:
        """Name a panel's axes."""
        self.draw.xlabel(self.plain(x), self[panel])
        self.draw.ylabel(self.plain(y), self[panel])

    def series_key(self, markers: Sequence[str] = ()) -> Key:
        """List the series, of which the first were drawn with `markers`."""
        key: Key = [(name, {"color": self.color(k)}) for k, name in enumerate(self._series)]
        # Only Matplotlib's legends take markers.
        for (_, style), marker in zip(
            key, markers if self._backend == "matplotlib" else (), strict=False
        ):
            style.update(marker=marker, linestyle="none")
        return key

    def key(self, fitted: str, observed: bool = False) -> Key:
        """List any groups, and say what the bands are, and the steps if some are `observed`."""
        several = len(self._series) > 1
        color = GREY if several else self.color(0)
        return [
            *(self.series_key() if several else []),
            *([("Observed", {"color": GREY if several else "B1", "width": 1.2})] * observed),
            (f"{fitted}, median", {"color": color, "linestyle": "C1" if observed else "C0"}),
            (f"{100 * self.probability:g}% interval", {"color": PALE, "width": 8}),
        ]

    def finish(self, key: Key | None = None) -> Any:
        """Add any legend, and give the collection."""
        if key:
            labels, styles = [self.plain(label) for label, _ in key], [style for _, style in key]
            self.draw.legend(self.collection, styles, labels, update_visuals=False)
        return self.collection
