"""Fitted curves as bands, over the nonparametric estimate of the same quantity."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data import EventData
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.data.times import as_times
from pymc_recurrent.nonparametric import aalen_johansen, nelson_aalen
from pymc_recurrent.plots.canvas import Canvas, chosen_events, fit_for_plot, series_of, with_unit
from pymc_recurrent.posterior.curves import curve
from pymc_recurrent.posterior.fit import Fit, FitOptions
from pymc_recurrent.posterior.hazards import hazard_curves
from pymc_recurrent.processes.replay import replay

POINTS, STEPS = 41, 400


def _as_replayed(fit: Fit) -> tuple[EventData, dict[str, str]]:
    """Give the data in the process's events and states, and the events that end a path."""
    replayed, wiring = replay(fit.specification, fit.data), fit.specification.wiring
    rows = replace(fit.data.rows, event=replayed.event, state=replayed.state)
    ending = (rows.event != NO_EVENT) & np.roll(replayed.over, -1)
    ending[rows.last] = replayed.ended & (rows.event[rows.last] != NO_EVENT)
    final = np.setdiff1d(rows.event[ending], rows.event[~ending])
    # A closing row of no length shows where the last event led.
    rows = rows[np.sort(np.append(np.arange(len(rows)), rows.last))]
    last = rows.last
    rows.start[last], rows.event[last], rows.state[last] = rows.stop[last], NO_EVENT, replayed.final
    data = replace(fit.data, rows=rows, events=wiring.events, states=wiring.states)
    return data, {wiring.events[event]: "" for event in final}


def _plot_curve(name: str, fit: Fit, times: Any, by: str | None, events: Any, *figure: Any) -> Any:
    data, (group, groups), rows = fit.data, series_of(fit.data, by), fit.data.rows
    end = rows.stop.max() or fit.fitted.rows.stop.max()
    times = np.linspace(0, end, POINTS) if times is None else np.sort(as_times(times, "times"))
    counts = name == "mean_cumulative"
    result = curve(fit, name, times, by, None)
    labels = result["event" if counts else "state"].values.tolist()
    draws = result.values.reshape(fit.size, len(groups), len(labels), len(times))
    shown = chosen_events(labels, events) if counts else np.arange(len(labels))
    canvas = Canvas([labels[k] for k in shown], groups.tolist(), *figure)
    fine, observed = np.linspace(times[0], times[-1], STEPS), None
    if data is fit.fitted and (rows.event != NO_EVENT).any():
        replayed, final = _as_replayed(fit)
        estimate = (
            nelson_aalen(replayed, fine, by, final)
            if counts
            else aalen_johansen(replayed, fine, by)
        )
        observed = estimate["estimate"].values.reshape(len(groups), -1, STEPS)
    for panel, k in enumerate(shown):
        for series in range(len(groups)):
            canvas.band(panel, series, times, draws[:, series, k])
            if observed is not None:
                seen = fine <= rows.stop[group[rows.subject] == series].max()
                canvas.steps(
                    panel,
                    fine[seen],
                    observed[series, k, seen],
                    canvas.color(series) if by else "B1",
                )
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
    events: Any = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw `mean_cumulative` as bands, over the steps of `nelson_aalen` for the fitted data.

    A band is an equal-tailed interval of ArviZ's ``stats.ci_prob``, around the median.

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
    **options
        See `mean_cumulative`. Plots use 400 draws unless ``draws=`` is given.

    Returns
    -------
    arviz_plots.PlotCollection

    Examples
    --------
    >>> plot = pr.plot_mean_cumulative(idata, by="treat", model=model)
    """
    fit = fit_for_plot(idata, options)
    return _plot_curve("mean_cumulative", fit, times, by, events, backend, figure_kwargs)


def plot_state_occupancy(
    idata: xr.DataTree,
    times: Any = None,
    by: str | None = None,
    *,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw `state_occupancy` as bands, over the steps of `aalen_johansen` for the fitted data.

    The arguments are those of `plot_mean_cumulative`.

    Examples
    --------
    >>> plot = pr.plot_state_occupancy(illness_idata, model=illness_model)
    """
    fit = fit_for_plot(idata, options)
    return _plot_curve("state_occupancy", fit, times, by, None, backend, figure_kwargs)


def plot_hazard(
    idata: xr.DataTree,
    ages: Any = None,
    by: str | None = None,
    *,
    events: Any = None,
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
    idata, by, events, backend, figure_kwargs, **options
        See `plot_mean_cumulative`.

    Examples
    --------
    >>> plot = pr.plot_hazard(idata, by="treat", model=model)
    """
    fit = fit_for_plot(idata, options)
    wiring, (group, groups) = fit.specification.wiring, series_of(fit.data, by)
    slots = np.isin(wiring.event, chosen_events(wiring.events, events)) | (
        events is None and wiring.ruled
    )
    clocks = np.unique(wiring.clock[slots])
    titles = []
    for clock in clocks:
        names = np.array(wiring.events)[wiring.event[wiring.clock == clock]]
        family = repr(wiring.clocks[clock].hazard).partition("(")[0]
        titles.append(
            names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "") + f": {family}"
        )
    canvas = Canvas(titles, groups.tolist(), backend, figure_kwargs)
    for panel, (x, draws) in enumerate(hazard_curves(fit, clocks, ages, group)):
        for series in range(len(groups)):
            canvas.band(panel, series, x, draws[:, series])
        canvas.label(panel, with_unit("Age of the clock", fit.data), "Hazard")
    return canvas.finish(by)
