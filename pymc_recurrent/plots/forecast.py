"""A forecast of the total, and of the subjects most at risk."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data.times import as_times
from pymc_recurrent.plots.canvas import Canvas, chosen_events, with_draws, with_unit
from pymc_recurrent.posterior.effort import MOST_PATHS
from pymc_recurrent.posterior.expectations import expectations
from pymc_recurrent.posterior.fit import FitGivenPaths, FitOptions
from pymc_recurrent.posterior.forecasts import futures
from pymc_recurrent.posterior.question import Question
from pymc_recurrent.simulation.timeline import Timeline

POINTS = 41
RANKING_PATHS = 2000
"""For each subject, over all draws."""


def plot_forecast(
    idata: xr.DataTree,
    horizon: float,
    *,
    max_subjects: int = 12,
    events: Any = None,
    n_paths: int | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw each event's `forecast`: the total over all subjects, and those most likely to have it.

    The band of the total is predictive: it holds the chance of the events as well as the
    uncertainty of the parameters. A subject's probability is averaged over its frailty given its
    path, so its interval holds only the uncertainty of the parameters.

    Parameters
    ----------
    horizon : float
    max_subjects : int
        How many subjects are named.
    idata, events, n_paths, backend, figure_kwargs, **options
        See `plot_mean_cumulative`.

    Examples
    --------
    >>> plot = pr.plot_forecast(idata, horizon=90, model=model)
    """
    fit = FitGivenPaths(idata, **with_draws(options))
    end = as_times(horizon, "horizon").max(keepdims=True)
    names, subjects = fit.specification.structure.events, fit.data.subjects
    timeline = fit.given_paths.ahead(float(end[0]))
    shown, ahead = chosen_events(names, events), np.linspace(0, end[0], POINTS)
    fit.check_size(len(subjects) * len(names))

    def chances(timeline: Timeline, n_paths: int | None) -> np.ndarray:
        question = Question(timeline, ["probability"], end, np.arange(len(timeline.split)))
        return expectations(fit, question, n_paths, "forecast")[0][..., 0]

    if fit.specification.frailty and len(subjects) > max_subjects:
        # A mean over draws needs few paths. Only the subjects shown need a precise interval.
        few = -(-RANKING_PATHS // fit.size)
        rough = chances(
            timeline, min(few, n_paths or few, max(MOST_PATHS // len(subjects), 1))
        ).mean(0)
        named = np.unique(np.argsort(rough[:, shown], axis=0, kind="stable")[-max_subjects:])
        subjects, probability = subjects[named], chances(timeline.only(named), n_paths)
    else:
        probability = chances(timeline, n_paths)
    totals = np.stack([out.tally.counts[0].cumsum(0) for _, out in futures(fit, timeline, ahead)])
    titles = [f"{names[k]}: {part}" for k in shown for part in ("all subjects", "most at risk")]
    canvas = Canvas(titles, [""], backend, figure_kwargs, columns=2)
    for row, k in enumerate(shown):
        canvas.band(2 * row, 0, ahead, totals[:, :, k])
        canvas.label(2 * row, with_unit("Time ahead", fit.data), "Further events")
        top = np.argsort(probability[:, :, k].mean(0), kind="stable")[-max_subjects:]
        (low, middle, high), y = canvas.interval(probability[:, top, k]), np.arange(len(top))
        canvas.segments(2 * row + 1, low, high, y, color=canvas.color(0))
        canvas.draw.scatter(middle, y, canvas[2 * row + 1], color=canvas.color(0))
        canvas.name_rows(2 * row + 1, y, subjects[top].tolist())
        canvas.label(2 * row + 1, f"Probability within {end[0]:g}", "Subject")
    return canvas.finish(None)
