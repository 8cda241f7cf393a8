"""Numbers at risk, in rows under a curve."""

from collections.abc import Callable, Sequence

import numpy as np

from pymc_recurrent.plots.canvas import GREY, Canvas

FONT = 11
ROW = 0.085
"""A row's height, as a share of the curve's."""


def round_numbers(low: float, high: float) -> np.ndarray:
    """Choose a few ticks within a range."""
    from matplotlib.ticker import MaxNLocator

    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
    slack = 1e-9 * (high - low)
    return np.clip(ticks[(ticks >= low - slack) & (ticks <= high + slack)], low, high)


def room_for(rows: int) -> float:
    """Give the height of a table, as a share of the curve's. Several rows get a heading."""
    return ROW * (rows + (rows > 1) + 0.8)


def draw_at_risk(
    canvas: Canvas,
    panel: int,
    top: float,
    times: np.ndarray,
    at_risk: Callable,
    names: Sequence[str],
) -> None:
    """Write a table under curves that run over some `times`, and from 0 to `top`.

    `at_risk` takes times to counts, by series and time.
    """
    draw, target, several = canvas.draw, canvas[panel], len(names) > 1
    x, heights = round_numbers(times[0], times[-1]), round_numbers(0, top)
    rows = ["At risk", *names] if several else ["At risk"]
    y, bottom = -top * ROW * (np.arange(len(rows)) + 1.1), -top * room_for(len(names))
    draw.hspan(bottom, -top * ROW * 0.4, target, color=GREY, alpha=0.1)
    for series, counts in enumerate(at_risk(x)):
        for time, count in zip(x, counts, strict=True):
            color = canvas.color(series) if several else "B1"
            draw.text(time, y[series + several], f"{count:,}", target, color=color, size=FONT - 1)
    canvas.name_rows(panel, np.append(heights, y), [*(f"{h:g}" for h in heights), *rows], size=FONT)
    draw.xticks(x, [f"{time:,.10g}" for time in x], target, size=FONT)
    margin = np.ptp(times) * 0.025 * len(f"{at_risk(x).max():,} ")
    draw.xlim((times[0] - margin, times[-1] + margin / 2), target)
    draw.ylim((bottom, 1.03 * top), target)
