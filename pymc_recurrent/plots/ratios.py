"""A forest plot of ratios."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from pymc_recurrent.plots.canvas import GREY, Canvas
from pymc_recurrent.posterior.fit import Fit, FitOptions, takes_options
from pymc_recurrent.posterior.ratios import ratio_table, refuse_empty

MOST_ROWS = 60
ESTIMATES = ["ratio", "lower", "upper"]


def _table(ratios: Any, options: FitOptions) -> pd.DataFrame:
    if not isinstance(ratios, pd.DataFrame):
        fit = Fit(ratios, **options)
        ratios = ratio_table(fit, "log_hr", None)
        ratios = ratio_table(fit, "log_time_ratio", None) if ratios.empty else ratios
        refuse_empty(ratios, "log_hr", "log_time_ratio")
    if not {"event", "term", *ESTIMATES} <= set(ratios) or not 0 < len(ratios) <= MOST_ROWS:
        raise ValueError(
            f"Pass from 1 to {MOST_ROWS} rows of pr.hazard_ratios or pr.time_ratios, with all "
            "their columns."
        )
    if not np.isfinite(np.log(ratios[ESTIMATES].clip(lower=1e-320))).all(axis=None):
        raise ValueError("A ratio is too large to draw. Measure its column in a smaller unit.")
    return ratios


def _ticks(low: float, high: float) -> np.ndarray:
    """Choose round ratios, 1 among them, that are spread out on a log axis."""
    from matplotlib.ticker import MaxNLocator

    if high < 3 * low:
        ticks = np.append(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high), 1)
    elif high < 12 * low:
        ticks = np.outer([0.01, 0.1, 1, 10], [1, 1.5, 2, 3, 5, 7]).ravel()
    elif high < 300 * low:
        ticks = np.outer(10.0 ** np.arange(-3, 3), [1, 2, 5]).ravel()
    else:
        ticks = 10.0 ** (np.arange(-7, 8) * np.ceil((np.log10(high) - np.log10(low)) / 6))
    return np.unique(ticks[(ticks >= low) & (ticks <= high)].round(12))


def _numbers(ratio: float, lower: float, upper: float) -> str:
    """Write an estimate with enough decimals to tell the ends of its interval apart."""
    if not 1e-3 < lower <= upper < 1e4:
        return f"{ratio:.2g} ({lower:.2g} to {upper:.2g})"
    width = min(upper - lower or 1, 3 * lower)
    digits = int(np.clip(np.ceil(-np.log10(width) + 0.5), 2, 8))
    return f"{ratio:.{digits}f} ({lower:.{digits}f} to {upper:.{digits}f})"


@takes_options
def plot_ratios(
    ratios: pd.DataFrame | xr.DataTree,
    *,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw a forest plot: each ratio and its interval on a log axis, with the numbers beside them.

    Parameters
    ----------
    ratios : DataFrame or DataTree
        Up to 60 rows of `hazard_ratios` or `time_ratios`, whose terms you may rename. A posterior
        gives its hazard ratios, or its time ratios if it has none.
    backend, figure_kwargs, **options
        See `plot_mean_cumulative`.

    Examples
    --------
    >>> plot = pr.plot_ratios(pr.hazard_ratios(idata, ci_prob=0.95, model=model))
    """
    table = _table(ratios, options)
    event, events = pd.factorize(table["event"])
    table, event = table.iloc[np.argsort(event, kind="stable")], np.sort(event)
    several, values = len(events) > 1, table[ESTIMATES].to_numpy(np.float64)
    y = -(np.arange(len(table)) + 0.6 * event)
    title = "" if several else str(events[0])
    canvas = Canvas([title], [""], backend, figure_kwargs, height=0.9 + 0.32 * (1 - y[-1]))
    draw, target = canvas.draw, canvas[0]
    low, high = np.log([min(values.min(), 1), max(values.max(), 1)])
    span = high - low or 1
    low, high, place = low - 0.06 * span, high + 0.06 * span, canvas.log_axis(0)
    middle, left, right = place(np.log(values)).T
    canvas.segments(0, left, right, y, color=canvas.color(0))
    draw.scatter(middle, y, target, color=canvas.color(0))
    draw.vline(place(0.0), target, color=GREY, width=1)
    numbers, against = [_numbers(*row) for row in values], table.attrs.get("against", {})
    for text, height in zip(numbers, y, strict=True):
        draw.text(place(high), height, text, target, horizontal_align="left", size=10)
    terms = table["term"].map(lambda x: f"{x} vs {against[x]}" if x in against else str(x))
    canvas.name_rows(0, y, table["event"].astype(str) + ": " + terms if several else terms)
    ticks = _ticks(np.exp(low), np.exp(high))
    draw.xticks(place(np.log(ticks)), [f"{tick:g}" for tick in ticks], target)
    draw.xlim((place(low), place(high + span * max(map(len, numbers)) ** 2 / 600)), target)
    draw.ylim((y[-1] - 0.7, 0.7), target)
    label = table.attrs.get("ratio", "Ratio")
    canvas.label(0, f"{label} ({table.columns.name})" if table.columns.name else label, "")
    return canvas.finish()
