"""Residual checks."""

from typing import Any, Unpack

import numpy as np
import xarray as xr
from scipy.special import ndtri

from pymc_recurrent.plots.canvas import GREY, Canvas, chosen_events, with_draws
from pymc_recurrent.plots.wording import event_title, with_unit
from pymc_recurrent.posterior.fit import FitGivenPaths, FitOptions, takes_options
from pymc_recurrent.posterior.residuals import expected_over_time, residuals_of

POINTS, FEWEST_AT_RISK = 60, 5


def _cumulative_hazard(rescaled: np.ndarray, censored: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Give the Nelson-Aalen estimate for one draw's residuals, and its variance under the model."""
    order = np.argsort(rescaled)
    at_risk, position = np.arange(len(order), 0, -1), np.searchsorted(rescaled[order], x, "right")
    estimate = np.append(0.0, np.cumsum(~censored[order] / at_risk))[position]
    variance = np.append(0.0, np.cumsum(np.diff(rescaled[order], prepend=0) / at_risk))
    return np.stack([estimate, np.interp(x, np.append(0.0, rescaled[order]), variance)])


@takes_options
def plot_residuals(
    idata: xr.DataTree,
    *,
    events: Any = None,
    n_paths: int | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Check each event's `residuals`, in two panels.

    The first has the cumulative hazard of the rescaled gaps, censored ones included. Under the
    model it follows the diagonal, mostly inside the dotted lines. The second has the events seen
    by each time as steps, over the number that the fitted intensity expects.

    The arguments are those of `plot_mean_cumulative`. Nothing is simulated, whatever `n_paths`.

    Examples
    --------
    >>> plot = pr.plot_residuals(idata, model=model)
    """
    fit = FitGivenPaths(idata, **with_draws(options))
    structure, result = fit.specification.structure, residuals_of(fit)
    names = structure.events
    shown = [k for k in chosen_events(names, events) if names[k] in result["gap_event"].values]
    titles = [
        f"{event_title(structure, k)}: {check}" for k in shown for check in ("gaps", "counts")
    ]
    canvas = Canvas(titles, [""], backend, figure_kwargs, columns=2)
    times = np.linspace(0, fit.data.rows.stop.max(), POINTS)
    steps = expected_over_time(fit, times, np.zeros(len(fit.data.rows), int), 1)
    expected = np.stack([step[:, 0].cumsum(0) for step in steps])
    for row, k in enumerate(shown):
        own = result["gap_event"].values == names[k]
        rescaled, censored = (
            result["rescaled"].values.reshape(fit.size, -1)[:, own],
            result["censored"].values[own],
        )
        fewest = min(max(FEWEST_AT_RISK, own.sum() // 200), (own.sum() + 1) // 2)
        x = np.linspace(0, np.median(np.sort(rescaled)[:, -fewest]), POINTS)
        estimate, variance = np.stack(
            [_cumulative_hazard(draw, censored, x) for draw in rescaled], axis=1
        )
        margin = ndtri((1 + canvas.probability) / 2) * np.sqrt(np.median(variance, axis=0))
        canvas.band(2 * row, 0, x, estimate, dashed=True)
        canvas.draw.line(x, x, canvas[2 * row], color=GREY, width=1)
        for edge in (x - margin, x + margin):
            canvas.draw.line(x, edge, canvas[2 * row], color=GREY, width=1, linestyle="C2")
        canvas.label(2 * row, "Rescaled gap", "Cumulative hazard")
        canvas.band(2 * row + 1, 0, times, expected[:, :, k], dashed=True)
        happened = np.sort(result["gap_stop"].values[own][~censored])
        so_far = np.minimum(np.arange(len(happened) + 2), len(happened))
        canvas.steps(2 * row + 1, 0, np.concatenate([[0], happened, times[-1:]]), so_far)
        canvas.label(2 * row + 1, with_unit("Time", fit.data), "Total events")
    limits = {"color": GREY, "width": 1, "linestyle": "C2"}
    return canvas.finish([*canvas.key(fit.label, observed=True), ("Range under the model", limits)])
