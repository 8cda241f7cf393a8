"""Fitted curves as bands, over the nonparametric estimate of the same quantity."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.data.times import as_times
from pymc_recurrent.nonparametric.estimators import mean_counts, occupancy
from pymc_recurrent.plots.canvas import (
    MOST_EVENTS,
    Canvas,
    chosen_events,
    series_of,
    with_draws,
    with_unit,
)
from pymc_recurrent.posterior.curves import curve
from pymc_recurrent.posterior.estimands import Estimands
from pymc_recurrent.posterior.fit import Fit, FitOptions
from pymc_recurrent.posterior.hazards import hazard_curves

POINTS, STEPS = 41, 400


def _estimate(
    fit: Fit, counts: bool, times: np.ndarray, by: str | None
) -> tuple[xr.Dataset, np.ndarray]:
    """Estimate on the states that the likelihood sees, and mark the events that end a path."""
    history, structure = fit.observation.replay.history, fit.specification.structure
    data, walk = fit.observation.observed.data, history.walk
    rows, after, ended = (
        data.rows,
        history.after(walk.state, walk.final),
        history.after(walk.over, walk.ended),
    )
    final = np.setdiff1d(rows.event[ended], np.append(rows.event[~ended], NO_EVENT))
    if counts:
        estimate = mean_counts(data, np.isin(rows.event, final), walk.over, times, by)
    else:
        estimate = occupancy(data, structure.states, walk.state, after, times, by)
    return estimate, np.isin(np.arange(len(structure.events)), final)


def _expected_estimate(
    fit: Fit,
    name: str,
    times: np.ndarray,
    by: str | None,
    n_paths: int | None,
    final: np.ndarray,
    observed: np.ndarray,
) -> np.ndarray | None:
    """Give what the model expects of the steps, or None if that is its curve."""
    estimands, counts = Estimands(fit, fit.data.groups(by)[0], times), name == "mean_cumulative"
    if estimands.are_curves(counts):
        return None
    if counts:
        return estimands.mean_counts(final, n_paths)
    return estimands.occupancy(np.ascontiguousarray(observed[..., 0]))


def _plot_curve(
    name: str,
    fit: Fit,
    times: Any,
    by: str | None,
    since: float,
    state: str | None,
    events: Any,
    n_paths: int | None,
    *figure: Any,
) -> Any:
    data, (group, groups), rows = fit.data, series_of(fit.data, by), fit.data.rows
    end, chosen = rows.stop.max() or fit.fitted.rows.stop.max(), times is not None
    times = (
        np.sort(as_times(times, "times")) if chosen else np.linspace(since, max(end, since), POINTS)
    )
    counts, structure = name == "mean_cumulative", fit.specification.structure
    labels = structure.events if counts else structure.states
    shown = chosen_events(labels, events) if counts else np.arange(len(labels))
    last = np.array([rows.stop[group[rows.subject] == k].max() for k in range(len(groups))])

    def fitted(times: np.ndarray) -> np.ndarray:
        result = curve(fit, name, times, by, n_paths, since, state)
        return result.values.reshape(fit.size, len(groups), len(labels), len(times))

    fine, observed, draws = np.linspace(times[0], times[-1], STEPS), None, None
    reach = np.full(len(groups), np.inf)
    as_fitted = data is fit.fitted and since == 0 and state is None
    if as_fitted and labels and (rows.event != NO_EVENT).any():
        at = np.append(0.0, fine)
        estimate, final = _estimate(fit, counts, at, by)
        observed = estimate["estimate"].values.reshape(len(groups), -1, len(at))
        within = np.union1d(times, last[(times[0] < last) & (last < times[-1])])
        draws = _expected_estimate(fit, name, within, by, n_paths, final, observed)
        if draws is not None:
            times, reach = within, last
    if draws is None:
        draws = fitted(times)
    elif counts and times[-1] > end:
        # Past all the records there is no estimate, and the band goes on as the curve does.
        beyond = fitted(np.append(last, times))
        at_last = np.einsum("dgeg->dge", beyond[..., : len(groups)])[..., None]
        draws = draws + np.where(
            times > last[:, None, None], beyond[..., len(groups) :] - at_last, 0
        )
        reach = np.full(len(groups), np.inf)
    canvas = Canvas([labels[k] for k in shown], groups.tolist(), *figure)
    for panel, k in enumerate(shown):
        for series in range(len(groups)):
            drawn = times <= reach[series]
            canvas.band(panel, series, times[drawn], draws[:, series, k, drawn])
            if observed is not None:
                seen, color = fine <= last[series], canvas.color(series) if by else "B1"
                canvas.steps(panel, fine[seen], observed[series, k, 1:][seen], color)
        canvas.label(
            panel, with_unit("Time", data), "Mean events per subject" if counts else "Probability"
        )
        if not counts:
            canvas.draw.ylim((-0.02, 1.02), canvas[panel])
    return canvas.finish(by)


def plot_mean_cumulative(
    idata: xr.DataTree,
    times: Any = None,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    events: Any = None,
    n_paths: int | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw the fitted mean count as bands, over the steps of `nelson_aalen`.

    A band is what the model expects of those steps, on the same risk sets: with the data's late
    entry, time off risk and covariates. With `data`, `since` or `state` there are no steps, and it
    is `mean_cumulative`. It is an equal-tailed interval of ArviZ's ``stats.ci_prob``, around the
    median.

    Parameters
    ----------
    idata : DataTree
    times : array, optional
        By default, from 0 to the end of the longest record.
    by : str, optional
        A column whose groups get a colour each.
    events : str or list of str, optional
        The events that get a panel. By default, the first six.
    backend : {"matplotlib", "bokeh", "plotly"}, optional
    figure_kwargs : dict, optional
        For ``PlotCollection.wrap``.
    since, state, n_paths, **options
        See `mean_cumulative`. Plots use 400 draws unless ``draws=`` is given.

    Returns
    -------
    arviz_plots.PlotCollection

    Examples
    --------
    >>> plot = pr.plot_mean_cumulative(idata, by="treat", model=model)
    """
    fit = Fit(idata, by, **with_draws(options))
    return _plot_curve(
        "mean_cumulative", fit, times, by, since, state, events, n_paths, backend, figure_kwargs
    )


def plot_state_occupancy(
    idata: xr.DataTree,
    times: Any = None,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    n_paths: int | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw the fitted chance of each state as bands, over the steps of `aalen_johansen`.

    The arguments, and the meaning of a band, are those of `plot_mean_cumulative`.

    Examples
    --------
    >>> plot = pr.plot_state_occupancy(illness_idata, model=illness_model)
    """
    fit = Fit(idata, by, **with_draws(options))
    return _plot_curve(
        "state_occupancy", fit, times, by, since, state, None, n_paths, backend, figure_kwargs
    )


def plot_hazard(
    idata: xr.DataTree,
    ages: Any = None,
    by: str | None = None,
    *,
    events: Any = None,
    n_paths: int | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw each clock's hazard against its age, averaged over the subjects' first covariates.

    It is the hazard at a frailty of 1, before any event, for a clock that started at time 0. An
    `Excitation` shows the effect of one event.

    Parameters
    ----------
    ages : array, optional
        By default, up to the greatest age that each clock reached.
    idata, by, events, n_paths, backend, figure_kwargs, **options
        See `plot_mean_cumulative`. Nothing is simulated, whatever `n_paths`.

    Examples
    --------
    >>> plot = pr.plot_hazard(idata, by="treat", model=model)
    """
    fit = Fit(idata, by, **with_draws(options))
    structure, (group, groups) = fit.specification.structure, series_of(fit.data, by)
    # Events that share a clock share a panel, so by default each such set counts as one event.
    leaders = np.unique(structure.event[np.unique(structure.clock, return_index=True)[1]])
    shown = leaders[:MOST_EVENTS] if events is None else chosen_events(structure.events, events)
    clocks = np.unique(structure.clock[np.isin(structure.event, shown)])
    titles = []
    for clock in clocks:
        names = np.array(structure.events)[structure.event[structure.clock == clock]]
        family = repr(structure.clocks[clock].hazard).partition("(")[0]
        titles.append(
            names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "") + f": {family}"
        )
    canvas = Canvas(titles, groups.tolist(), backend, figure_kwargs)
    for panel, (x, draws) in enumerate(hazard_curves(fit, clocks, ages, group)):
        for series in range(len(groups)):
            canvas.band(panel, series, x, draws[:, series])
        canvas.label(panel, with_unit("Age of the clock", fit.data), "Hazard")
    return canvas.finish(by)
