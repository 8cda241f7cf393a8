"""A forecast of the total, and of the subjects most at risk."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data.cells import positions
from pymc_recurrent.data.problems import listing
from pymc_recurrent.data.times import as_times
from pymc_recurrent.plots.canvas import Canvas, chosen_events, with_draws
from pymc_recurrent.plots.wording import duration, event_title, with_unit
from pymc_recurrent.posterior.effort import MOST_PATHS
from pymc_recurrent.posterior.expectations import expectations
from pymc_recurrent.posterior.fit import Fit, FitGivenPaths, FitOptions
from pymc_recurrent.posterior.forecasts import futures
from pymc_recurrent.posterior.question import Question
from pymc_recurrent.simulation.timeline import Timeline

POINTS = 41
RANKING_PATHS = 2000
"""For each subject, over all draws."""


def _chances(fit: Fit, timeline: Timeline, times: np.ndarray, n_paths: int | None) -> np.ndarray:
    """Give the chance of each event, averaged over frailty, by draw, subject, event and time."""
    question = Question(timeline, ["probability"], times, np.arange(len(timeline.subjects)))
    return expectations(fit, question, n_paths, "forecast")[0]


def _most_at_risk(
    fit: Fit, timeline: Timeline, end: np.ndarray, shown: np.ndarray, most: int, n_paths: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give some subjects, among them those `most` likely to have each event, and their chances."""
    subjects = timeline.subjects
    if fit.specification.frailty and len(subjects) > most:
        # A mean over draws needs few paths. Only the subjects shown need a precise interval.
        few = -(-RANKING_PATHS // fit.size)
        few = min(few, n_paths or few, max(MOST_PATHS // len(subjects), 1))
        rough = _chances(fit, timeline, end, few).mean(0)[..., 0]
        named = np.unique(np.argsort(rough[:, shown], axis=0, kind="stable")[-most:])
        subjects, timeline = subjects[named], timeline.of_subjects(named)
    return subjects, _chances(fit, timeline, end, n_paths)[..., 0]


def _only(timeline: Timeline, subject: Any) -> Timeline:
    subjects = timeline.subjects
    if (found := positions([subject], subjects.tolist()))[0] < 0:
        raise ValueError(f"There is no subject {subject!r}. The data have {listing(subjects, 5)}.")
    return timeline.of_subjects(found)


def _totals(fit: Fit, timeline: Timeline, ahead: np.ndarray) -> np.ndarray:
    """Count the events of one future at each draw, by draw, time and event."""
    return np.stack([out.tally.counts[0].cumsum(0) for _, out in futures(fit, timeline, ahead)])


def _risk_curves(
    fit: Fit, timeline: Timeline, shown: np.ndarray, ahead: np.ndarray, n_paths: Any, *figure: Any
) -> Any:
    """Draw one subject's chance of each event, and its further count of those that can recur."""
    structure, (subject,) = fit.specification.structure, timeline.subjects.tolist()
    if structure.absorbing[timeline.state].all():
        raise ValueError(f"The path of subject {subject!r} has ended, so it has no forecast.")
    chances, totals = _chances(fit, timeline, ahead, n_paths)[:, 0], _totals(fit, timeline, ahead)
    panels = []
    for k in shown[np.isin(shown, structure.event[structure.can_run()[timeline.state].any(0)])]:
        panels.append((k, "Probability of the event", chances[:, k]))
        if k in structure.recurring_events():
            panels.append((k, "Further events", totals[:, :, k]))
    if not panels:
        raise ValueError(f"Subject {subject!r} can no longer have any of these events.")
    titles = [f"{event_title(structure, k)}: subject {subject}" for k, _, _ in panels]
    canvas = Canvas(titles, [""], *figure, columns=2)  # type: ignore[misc]
    for panel, (_, height, draws) in enumerate(panels):
        canvas.draw.ylim((0, 1.05 * canvas.band(panel, 0, ahead, draws) or 1), canvas[panel])
        canvas.label(panel, with_unit("Time ahead", fit.data), height)
    return canvas.finish(canvas.key("Forecast"))


def plot_forecast(
    idata: xr.DataTree,
    horizon: float,
    *,
    subject: Any = None,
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
    subject : label, optional
        Draw this subject alone, with its risk curve in place of the ranking: the chance of the
        event by each time ahead. So are data with only one subject drawn.
    max_subjects : int
        How many subjects are named.
    idata, events, n_paths, backend, figure_kwargs, **options
        See `plot_mean_cumulative`.

    Examples
    --------
    >>> plot = pr.plot_forecast(idata, horizon=90, model=model)
    >>> plot = pr.plot_forecast(idata, horizon=90, subject=2, model=model)
    """
    fit = FitGivenPaths(idata, **with_draws(options))
    end = as_times(horizon, "horizon").max(keepdims=True)
    structure, timeline = fit.specification.structure, fit.given_paths.ahead(float(end[0]))
    timeline = timeline if subject is None else _only(timeline, subject)
    shown, ahead = chosen_events(structure.events, events), np.linspace(0, end[0], POINTS)
    subjects, time = timeline.subjects, with_unit("Time ahead", fit.data)
    fit.check_size(len(subjects) * len(structure.events))
    if len(subjects) == 1:
        return _risk_curves(fit, timeline, shown, ahead, n_paths, backend, figure_kwargs)
    parts = "all subjects", "most at risk"
    subjects, chances = _most_at_risk(fit, timeline, end, shown, max_subjects, n_paths)
    totals = _totals(fit, timeline, ahead)
    titles = [f"{event_title(structure, k)}: {part}" for k in shown for part in parts]
    canvas = Canvas(titles, [""], backend, figure_kwargs, columns=2)
    for row, k in enumerate(shown):
        canvas.band(2 * row, 0, ahead, totals[:, :, k])
        canvas.label(2 * row, time, "Further events")
        top = np.argsort(chances[:, :, k].mean(0), kind="stable")[-max_subjects:]
        (low, middle, high), y = canvas.interval(chances[:, top, k]), np.arange(len(top))
        canvas.segments(2 * row + 1, low, high, y, color=canvas.color(0))
        canvas.draw.scatter(middle, y, canvas[2 * row + 1], color=canvas.color(0))
        canvas.name_rows(2 * row + 1, y, subjects[top].tolist())
        canvas.label(2 * row + 1, f"Probability within {duration(end[0], fit.data)}", "Subject")
    return canvas.finish(canvas.key("Forecast"))
