"""Forecasts against what happened next."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from pymc_recurrent.data import EventData
from pymc_recurrent.data.rows import timeline_key
from pymc_recurrent.data.sightings import Counts, Visits
from pymc_recurrent.data.units import with_words
from pymc_recurrent.nonparametric.censoring import observed_risk
from pymc_recurrent.plots.canvas import GREY, MOST_SERIES, Canvas, chosen_events, with_draws
from pymc_recurrent.plots.wording import event_title, with_unit
from pymc_recurrent.posterior.fit import takes_options
from pymc_recurrent.posterior.forecasts import futures
from pymc_recurrent.posterior.holdout import Holdout
from pymc_recurrent.simulation.follow_up import planned_ends

POINTS = 101
FEWEST_IN_A_BIN, MOST_BINS = 25, 10


def _binned(scores: xr.Dataset, bins: int | None, probability: float) -> np.ndarray:
    """Give each bin's mean prediction, and its observed risk with the ends of Wilson's interval."""
    own = ~np.isnan(scores["wait"].to_numpy())
    risk, wait, outcome = (scores[name].to_numpy()[own] for name in ("risk", "wait", "outcome"))
    bins = bins or int(np.clip(len(risk) // FEWEST_IN_A_BIN, 1, MOST_BINS))
    # Equal risks share a bin.
    place, points = (stats.rankdata(risk) - 0.5) * bins // len(risk), []
    for inside in place == np.unique(place)[:, None]:
        seen, size = observed_risk(wait[inside], outcome[inside], scores.attrs["horizon"])
        extra = stats.norm.ppf(0.5 + probability / 2) ** 2 / size
        half = np.sqrt(extra * (seen * (1 - seen) + extra / 4))
        ends = (seen + extra / 2 + np.array([-half, half])) / (1 + extra)
        points.append([risk[inside].mean(), seen, *ends])
    return np.transpose(points)


def plot_calibration(
    scores: xr.Dataset | Mapping[Any, xr.Dataset],
    *,
    bins: int | None = None,
    events: Any = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
) -> Any:
    """Draw observed against predicted risk, for groups of subjects with similar predictions.

    The observed risk is the Aalen-Johansen estimate within each group, so it allows for censoring
    and for death. Under a calibrated model the bars cross the diagonal.

    Parameters
    ----------
    scores : Dataset or dict
        The result of `score`, or one for each model's name.
    bins : int, optional
        The number of groups, of equal size. By default there are up to 10, of at least 25 subjects.
    events, backend, figure_kwargs
        See `plot_mean_cumulative`.

    Examples
    --------
    >>> data = pr.EventData.from_intervals(pr.load_data("cgd"))
    >>> plot = pr.plot_calibration(pr.score(idata, data, 150, 100, model=model, in_sample=True))
    """
    models = {"": scores} if isinstance(scores, xr.Dataset) else scores
    if not all(isinstance(x, xr.Dataset) and "log_score" in x for x in models.values()):
        raise TypeError("Pass the result of pr.score, or a dict of those.")
    if not all("risk" in x for x in models.values()):
        raise ValueError(
            "These data do not show who had an event within the horizon. Use pr.compare_scores, "
            "or for visits pr.plot_prevalence with data=. If the model reads actions, pass "
            "pr.score actions=."
        )
    if len(models) > MOST_SERIES or (bins is not None and bins < 1):
        raise ValueError(f"A plot can show {MOST_SERIES} models, each in 1 or more bins.")
    first = next(iter(models.values()))
    if any(x.attrs != first.attrs for x in models.values()):
        raise ValueError("The scores are for different horizons. Draw each in its own plot.")
    names = [
        name
        for name in first["event"].to_numpy().tolist()
        if all(name in x["event"] and x["wait"].sel(event=name).count() for x in models.values())
    ]
    names = [names[k] for k in chosen_events(names, events)]
    canvas = Canvas(names, list(models), backend, figure_kwargs)
    for panel, name in enumerate(names):
        points = [_binned(x.sel(event=name), bins, canvas.probability) for x in models.values()]
        top = min(1.05 * np.nanmax(np.hstack(points)), 1.0)
        canvas.draw.line(np.array([0, top]), np.array([0, top]), canvas[panel], color=GREY, width=1)
        for series, (predicted, seen, low, high) in enumerate(points):
            canvas.segments(panel, low, high, predicted, upright=True, color=canvas.color(series))
            canvas.marks(panel, series, predicted, seen, "C0", 30)
        within = with_words(first.attrs["horizon"], first.attrs["unit"])
        canvas.label(panel, f"Predicted risk within {within}", "Observed risk")
    bars = f"{100 * canvas.probability:g}% interval", {"color": canvas.color(0)}
    key = canvas.series_key() if len(models) > 1 else [bars]
    return canvas.finish([*key, ("Calibrated", {"color": GREY, "width": 1})])


def _running_totals(holdout: Holdout, events: tuple[Any, ...], grid: np.ndarray) -> np.ndarray:
    """Count some events by time and event. One in an interval of counts shows at its end."""
    (subject, event, time), counts = events, holdout.data.seen
    if isinstance(counts, Counts):
        ends = timeline_key(counts.subject, counts.stop)
        time = counts.stop[np.searchsorted(ends, timeline_key(subject, time))]
    kept = (time > holdout.since[subject]) & (time <= holdout.end[subject])
    place = np.searchsorted(grid[:-1], (time - holdout.since[subject])[kept])
    totals = np.zeros((len(grid), len(holdout.fit.specification.structure.events)))
    np.add.at(totals, (place, event[kept]), 1)
    return totals.cumsum(0)


@takes_options
def plot_holdout(
    idata: xr.DataTree,
    data: EventData,
    since: Any,
    horizon: Any,
    *,
    in_sample: bool = False,
    events: Any = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Draw the running total of each event after a landmark, against the forecast made then.

    The band is predictive. It counts a simulated event only while its subject was in fact
    followed, or would have been had it lived.

    Parameters
    ----------
    idata, data, since, horizon, in_sample
        See `score`.
    events, backend, figure_kwargs, **options
        See `plot_mean_cumulative`.

    Examples
    --------
    >>> data = pr.EventData.from_intervals(pr.load_data("cgd"))
    >>> plot = pr.plot_holdout(idata, data, 150, 100, model=model, in_sample=True)
    """
    holdout = Holdout(idata, data, since, horizon, in_sample, with_draws(options))  # type: ignore[arg-type]
    if isinstance(data.seen, Visits):
        raise ValueError("Visits show no totals of events. Use pr.plot_prevalence with data=.")
    fit, structure = holdout.fit, holdout.fit.specification.structure
    known = fit.on(holdout.known_after([holdout.horizon]))
    rows, last = known.data.rows, known.data.rows.stop[known.data.rows.last]
    stopped = holdout.ended & (rows.event[rows.last] >= 0)
    followed = known.data.extended(
        planned_ends(known.observation.at_risk, stopped) if stopped.any() else last
    ).rows
    lag = holdout.end - fit.data.rows.stop[fit.data.rows.last]
    grid, draws = np.linspace(0, holdout.horizon, POINTS), []
    for _, out in futures(fit, holdout.ahead(lag.max())):
        if out.exploded.any():
            raise ValueError("A future path exploded, so it has no total. Shorten the horizon.")
        kept = followed.locate(out.path, out.time) >= 0
        draws.append(
            _running_totals(holdout, (out.path[kept], out.event[kept], out.time[kept]), grid)
        )
    actual, visible = (
        _running_totals(holdout, holdout.events, grid),
        np.flatnonzero(~structure.hidden),
    )
    shown = visible[chosen_events([structure.events[k] for k in visible], events)]
    canvas = Canvas([event_title(structure, k) for k in shown], [""], backend, figure_kwargs)
    for panel, k in enumerate(shown):
        canvas.band(panel, 0, grid, np.array(draws)[..., k], dashed=True)
        canvas.steps(panel, 0, grid, actual[:, k])
        canvas.label(panel, with_unit("Time ahead", data), "Total events")
    return canvas.finish(canvas.key("Forecast", observed=True))
