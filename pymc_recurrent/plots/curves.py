"""Fitted curves as bands, over the nonparametric estimate of the same quantity."""

from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.data.times import as_times
from pymc_recurrent.nonparametric.estimators import mean_counts, occupancy
from pymc_recurrent.nonparametric.landmarks import Landmark
from pymc_recurrent.plots.canvas import (
    MOST_EVENTS,
    Canvas,
    chosen_events,
    series_of,
    with_draws,
)
from pymc_recurrent.plots.risk_table import draw_at_risk, room_for
from pymc_recurrent.plots.wording import (
    clock_time,
    clock_title,
    event_title,
    group_names,
    per_unit,
    with_unit,
)
from pymc_recurrent.posterior.curves import curve
from pymc_recurrent.posterior.estimands import Estimands
from pymc_recurrent.posterior.fit import Fit, FitOptions, takes_options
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
        estimate = mean_counts(data, np.isin(rows.event, final), walk.over, times, by, Landmark())
    else:
        estimate = occupancy(
            data, structure.states, walk.state, after, walk.over, times, by, Landmark()
        )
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


class _Curves(NamedTuple):
    """What a plot shows. Arrays are by any draw, group, event or state, and time.

    Attributes
    ----------
    reach, last : ndarray
        By group: the time at which its band stops, and that at which its records do.
    fine, observed : ndarray
        The times and the heights of the steps. The heights are None if there are no steps.
    """

    times: np.ndarray
    draws: np.ndarray
    reach: np.ndarray
    last: np.ndarray
    fine: np.ndarray
    observed: np.ndarray | None


def _curves(
    name: str,
    fit: Fit,
    times: Any,
    by: str | None,
    since: float,
    state: Any,
    n_paths: int | None,
    spacing: Any = np.linspace,
) -> _Curves:
    data, (group, groups), rows = fit.data, series_of(fit.data, by), fit.data.rows
    end, chosen = rows.stop.max() or fit.fitted.rows.stop.max(), times is not None
    times = (
        np.sort(as_times(times, "times")) if chosen else np.linspace(since, max(end, since), POINTS)
    )
    counts, structure = name == "mean_cumulative", fit.specification.structure
    labels = structure.events if counts else structure.states
    last = np.array([rows.stop[group[rows.subject] == k].max() for k in range(len(groups))])

    def fitted(times: np.ndarray) -> np.ndarray:
        result = curve(fit, name, times, by, n_paths, since, state)
        return result.values.reshape(fit.size, len(groups), len(labels), len(times))

    fine, endless = spacing(times[0], times[-1], STEPS), np.full(len(groups), np.inf)
    as_fitted = (
        data is fit.fitted
        and not (since or fit.plan)
        and state is None
        and structure.is_seen_whole(data)
    )
    if not (as_fitted and labels and (rows.event != NO_EVENT).any()):
        return _Curves(times, fitted(times), endless, last, fine, None)
    estimate, final = _estimate(fit, counts, np.append(0.0, fine), by)
    observed = estimate["estimate"].values.reshape(len(groups), -1, STEPS + 1)
    within = np.union1d(times, last[(times[0] < last) & (last < times[-1])])
    draws, steps = (
        _expected_estimate(fit, name, within, by, n_paths, final, observed),
        observed[..., 1:],
    )
    if draws is None:
        return _Curves(times, fitted(times), endless, last, fine, steps)
    if not counts or times[-1] <= end:
        return _Curves(within, draws, last, last, fine, steps)
    # Past all the records there is no estimate, and the band goes on as the curve does.
    beyond = fitted(np.append(last, within))
    at_last = np.einsum("dgeg->dge", beyond[..., : len(groups)])[..., None]
    draws = draws + np.where(within > last[:, None, None], beyond[..., len(groups) :] - at_last, 0)
    return _Curves(within, draws, endless, last, fine, steps)


def _at_risk(fit: Fit, group: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Count the subjects whose paths are followed and have not ended, by group and time."""
    rows = fit.data.rows[~fit.observation.replay.history.walk.over]
    groups = (rows[group[rows.subject] == k] for k in range(group.max() + 1))
    return np.array([Landmark().at_risk(own, times) for own in groups])


def _plot_curve(
    name: str,
    fit: Fit,
    times: Any,
    by: str | None,
    since: float,
    state: str | None,
    events: Any,
    at_risk: bool,
    n_paths: int | None,
    *figure: Any,
) -> Any:
    counts, structure = name == "mean_cumulative", fit.specification.structure
    if counts:
        shown = chosen_events(structure.events, events)
        titles = [event_title(structure, k) for k in shown]
    else:
        shown, titles = np.arange(len(structure.states)), list(structure.states)
    if state is not None:
        titles = [f"{title}\ngiven {state} at time {since:g}" for title in titles]
    times, draws, reach, last, fine, observed = _curves(name, fit, times, by, since, state, n_paths)
    (group, groups), has_steps = fit.data.groups(by), observed is not None
    names, has_table = group_names(by, groups), at_risk and has_steps and times[-1] > times[0]
    canvas = Canvas(titles, names, *figure, height=3.6 * (1 + has_table * room_for(len(groups))))  # type: ignore[misc]
    for panel, k in enumerate(shown):
        tops = []
        for series in range(len(groups)):
            drawn, seen = times <= reach[series], fine <= last[series]
            own = draws[:, series, k, drawn]
            tops.append(canvas.band(panel, series, times[drawn], own, dashed=has_steps))
            if observed is not None:
                canvas.steps(panel, series, fine[seen], observed[series, k, seen])
                tops.append(observed[series, k, seen].max(initial=0))
        height = "Mean events per subject" if counts else "Probability"
        canvas.label(panel, with_unit("Time", fit.data), height)
        top = max(tops) or 1
        if has_table:
            # Only the first panel of a row has the room to name the groups.
            named = [
                str(x) * (panel % canvas.columns == 0) for x in (groups.tolist() if by else [""])
            ]
            draw_at_risk(canvas, panel, top, times, partial(_at_risk, fit, group), named)
        else:
            canvas.draw.ylim((-0.02 * top, 1.03 * top), canvas[panel])
    return canvas.finish(canvas.key(fit.label, observed=has_steps))


def _plot_log_log(
    fit: Fit,
    times: Any,
    by: str | None,
    since: float,
    state: Any,
    events: Any,
    n_paths: Any,
    *figure: Any,
) -> Any:
    """Draw the mean count on logarithmic axes, where a power law is a straight line."""
    structure, rows = fit.specification.structure, fit.data.rows
    if times is None:
        end = rows.stop.max() or fit.fitted.rows.stop.max()
        first = rows.stop[(rows.event != NO_EVENT) & (rows.stop > 0)].min(initial=end / 10)
        times = since + np.geomspace(max(first, end / 1e4), end, POINTS) * max(1 - since / end, 0)
    if np.ptp(times := as_times(times, "times")) == 0 or times.min() <= since:
        raise ValueError(f"A log-log plot needs several times, all after {since:g}.")
    curves = _curves("mean_cumulative", fit, times, by, since, state, n_paths, np.geomspace)
    times, draws, reach, last, fine, observed = curves
    shown, groups = chosen_events(structure.events, events), fit.data.groups(by)[1]
    canvas = Canvas([event_title(structure, k) for k in shown], group_names(by, groups), *figure)
    for panel, k in enumerate(shown):
        heights = np.append(
            canvas.interval(draws[:, :, k])[1:], () if observed is None else observed[:, k]
        )
        heights = heights[heights > 0] if (heights > 0).any() else np.ones(1)
        top = 1.3 * heights.max()
        place = canvas.log_axes(panel, times[[0, -1]], [max(heights.min() / 1.3, top / 1e5), top])
        for series in range(len(groups)):
            drawn, seen = times <= reach[series], fine <= last[series]
            own = place(np.maximum(draws[:, series, k, drawn], top / 1e6))
            canvas.band(panel, series, place(times[drawn]), own, dashed=observed is not None)
            if observed is not None:
                canvas.steps(panel, series, place(fine[seen]), place(observed[series, k, seen]))
        canvas.label(panel, with_unit("Time", fit.data), "Mean events per subject")
    return canvas.finish(canvas.key(fit.label, observed=observed is not None))


@takes_options
def plot_mean_cumulative(
    idata: xr.DataTree,
    times: Any = None,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    events: Any = None,
    at_risk: bool = True,
    log_log: bool = False,
    n_paths: int | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw the fitted mean count as bands, over the steps of `nelson_aalen`.

    A band is what the model expects of those steps, on the same risk sets: with the data's late
    entry, time off risk and covariates. With `data`, `since`, `state` or `actions` there are no
    steps, and it is `mean_cumulative`. It is an equal-tailed interval of ArviZ's ``stats.ci_prob``,
    around the median.

    Parameters
    ----------
    idata : DataTree
    times : array, optional
        By default, from 0 to the end of the longest record.
    by : str, optional
        A column whose groups get a colour each.
    events : str or list of str, optional
        The events that get a panel. By default, the first six.
    at_risk : bool
        Under the steps, write how many subjects are followed and have not ended their paths.
    log_log : bool
        Make both axes logarithmic, with no numbers at risk. This is the Duane or Crow-AMSAA plot:
        a Weibull hazard on calendar time is a straight line, whose slope is its shape.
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
    if log_log:
        return _plot_log_log(fit, times, by, since, state, events, n_paths, backend, figure_kwargs)
    return _plot_curve(
        "mean_cumulative",
        fit,
        times,
        by,
        since,
        state,
        events,
        at_risk,
        n_paths,
        backend,
        figure_kwargs,
    )


@takes_options
def plot_state_occupancy(
    idata: xr.DataTree,
    times: Any = None,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    at_risk: bool = True,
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
        "state_occupancy",
        fit,
        times,
        by,
        since,
        state,
        None,
        at_risk,
        n_paths,
        backend,
        figure_kwargs,
    )


@takes_options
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
    """Draw each clock's hazard on its own time scale, averaged over the subjects.

    It is the hazard at a frailty of 1, before any event. Covariates follow each subject's record
    and then any planned measurements. An `Excitation` shows the effect of one event.

    Parameters
    ----------
    ages : array, optional
        By default, up to the greatest age that each clock reached.
    by : str, optional
        A column whose groups get a colour each. It may change within a subject.
    idata, events, n_paths, backend, figure_kwargs, **options
        See `plot_mean_cumulative`. Nothing is simulated, whatever `n_paths`.

    Examples
    --------
    >>> plot = pr.plot_hazard(idata, by="treat", model=model)
    """
    fit = Fit(idata, by, **with_draws(options))
    structure, (group, groups) = fit.specification.structure, series_of(fit.data, by, of_rows=True)
    # Events that share a clock share a panel, so by default each such set counts as one event.
    leaders = np.unique(structure.event[np.unique(structure.clock, return_index=True)[1]])
    shown = leaders[:MOST_EVENTS] if events is None else chosen_events(structure.events, events)
    clocks = np.unique(structure.clock[np.isin(structure.event, shown)])
    titles = [clock_title(structure, clock) for clock in clocks]
    canvas = Canvas(titles, group_names(by, groups), backend, figure_kwargs)
    for panel, (x, draws) in enumerate(hazard_curves(fit, clocks, ages, group)):
        top = max(canvas.band(panel, k, x, draws[:, k]) for k in range(len(groups)))
        canvas.draw.ylim((0, 1.05 * top or 1), canvas[panel])
        time = with_unit(clock_time(structure, clocks[panel]), fit.data)
        canvas.label(panel, time, per_unit("Hazard", fit.data))
    return canvas.finish(canvas.key(fit.label))
