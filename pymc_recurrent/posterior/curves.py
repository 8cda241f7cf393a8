"""Curves for subjects who are followed from a common start."""

from functools import reduce
from typing import Any, Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data.times import as_since, as_times
from pymc_recurrent.posterior.expectations import expectations
from pymc_recurrent.posterior.fit import Fit, FitOptions, takes_options
from pymc_recurrent.posterior.plans import planned
from pymc_recurrent.posterior.prices import read_prices
from pymc_recurrent.posterior.question import Question
from pymc_recurrent.posterior.starts import start
from pymc_recurrent.simulation.arrays import Prices

CURVES = {
    "mean_cumulative": ("event", ["events"]),
    "cumulative_incidence": ("event", ["probability"]),
    "event_rate": ("event", ["events", "time_alive"]),
    "state_occupancy": ("state", ["occupancy"]),
    "time_in_state": ("state", ["time_in_state"]),
    "cumulative_cost": ("cost", ["cost"]),
}
"""Each curve's dimension, and the field of a `Prediction` that it is, or two that it divides."""


def curve(
    fit: Fit,
    name: str,
    times: Any,
    by: str | None,
    n_paths: int | None,
    since: Any = 0,
    state: Any = None,
    prices: Prices | None = None,
) -> xr.DataArray:
    """Compute one of the `CURVES`."""
    structure, times = fit.specification.structure, as_times(times, "times")
    dim, fields = CURVES[name]
    labels = {"event": structure.events, "state": structure.states, "cost": ("",)}[dim]
    if not labels:
        raise ValueError(
            "The process has no states. Give its clocks a source and a target, or declare "
            "Rules.states and set run.state."
        )
    group, groups = fit.data.groups(by)
    fit.check_size(len(groups) * len(labels) * len(times))
    since = as_since(since, times)
    elapsed = times.astype(np.float64) - since
    timeline = planned(fit.plan, start(fit, since, state, elapsed.max(), by), prices)
    question = Question(timeline, fields, elapsed, group, prices=prices)
    with np.errstate(invalid="ignore"):
        result = reduce(np.divide, expectations(fit, question, n_paths, name))
    coords = ({by: groups} if by else {}) | ({} if prices else {dim: labels})
    return fit.labelled(result, coords | {"time": times}, name)


@takes_options
def mean_cumulative(
    idata: xr.DataTree,
    times: Any,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    n_paths: int | None = None,
    **options: Unpack[FitOptions],
) -> xr.DataArray:
    """Give the expected number of each event by each time.

    Each subject is followed from time 0, or from `since`, with no earlier history, always at risk,
    with its last covariate values carried forward. An index event at time 0 is kept. Frailty is
    averaged over its law. Events that a death prevents are not counted.

    Parameters
    ----------
    idata : DataTree
    times : float or array
    by : str, optional
        A column, or ``"subject"``. By default, the average over all subjects.
    since : float
        When the subjects start. `times` stay on the study's clock, and events count from here.
    state : str, optional
        The state that they all enter then. By default each subject's own, where that is known.
    n_paths : int, optional
        Simulated paths for each subject and draw, where there is no closed form. By default, enough
        that simulation noise widens an interval by no more than about 2.5%.

    Other Parameters
    ----------------
    model : pymc.Model, optional
        By default, the one in context.
    var_name : str, optional
        The path, if the model has several.
    data : EventData or DataFrame, optional
        Other subjects, in the fitted unit of time, or a scenario from `EventData.assign`. A plain
        table gives the covariates of new subjects, one to a row, labelled by its ids or its index.
    draws : int, optional
        Use at most this many draws in all, spread evenly over the chains.
    random_seed : int, optional
        Calls for the same path and subjects use the same random numbers, given one seed or none, so
        that the difference between two scenarios has little noise. Other calls are independent.
    progressbar : bool
    group : {"posterior", "prior"}, optional
        By default the posterior, if there is one.
    new_levels : {"error", "sample"}
        What to do with labels of `index` that the fit never saw: refuse them, or draw fresh
        effects from their hyperparameters, if those effects are independent and have one law.
    actions : dict or DataFrame, optional
        What will be done, which a model that reads actions needs. ``{"service": 90}`` is one every
        90 from the subject's last or its start, and at once if that is overdue. A table has the
        columns of `EventData.with_actions`, and without ids it is for every subject. ``{}`` is
        none.

    Returns
    -------
    DataArray
        With dims ``chain``, ``draw``, any `by`, ``event`` and ``time``.

    Raises
    ------
    MemoryError
        If the result would take over 4 GiB. The message gives the ``draws=`` that fits.

    Examples
    --------
    >>> pr.mean_cumulative(idata, [100, 365], by="treat", model=model).dims
    ('chain', 'draw', 'treat', 'event', 'time')
    """
    return curve(Fit(idata, by, **options), "mean_cumulative", times, by, n_paths, since, state)


@takes_options
def cumulative_incidence(
    idata: xr.DataTree,
    times: Any,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    n_paths: int | None = None,
    **options: Unpack[FitOptions],
) -> xr.DataArray:
    """Give the probability of at least one of each event by each time.

    A death is a competing risk: it prevents the other events, and does not censor them. The
    arguments and the dims are those of `mean_cumulative`.

    Examples
    --------
    >>> risk = pr.cumulative_incidence(idata, 365, by="treat", model=model)
    >>> bool((risk.sel(treat=1) < risk.sel(treat=0)).all())
    True
    """
    fit = Fit(idata, by, **options)
    return curve(fit, "cumulative_incidence", times, by, n_paths, since, state)


@takes_options
def event_rate(
    idata: xr.DataTree,
    times: Any,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    n_paths: int | None = None,
    **options: Unpack[FitOptions],
) -> xr.DataArray:
    """Give the while-alive rate: the expected events over the expected time before the path ends.

    Both run from `since` to each time, so at `since` itself the rate is NaN. A path ends in an
    absorbing state, or when rules leave no clock running. The inverse of the rate is the mean time
    between events. The arguments and the dims are those of `mean_cumulative`.

    Examples
    --------
    >>> per_year = 365.25 * pr.event_rate(idata, 365, by="treat", model=model)
    """
    return curve(Fit(idata, by, **options), "event_rate", times, by, n_paths, since, state)


@takes_options
def state_occupancy(
    idata: xr.DataTree,
    times: Any,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    n_paths: int | None = None,
    **options: Unpack[FitOptions],
) -> xr.DataArray:
    """Give the probability of being in each state at each time.

    The arguments are those of `mean_cumulative`. With `since` and `state`, it is a row of the
    transition matrix P(since, time).

    Returns
    -------
    DataArray
        With dims ``chain``, ``draw``, any `by`, ``state`` and ``time``.

    Examples
    --------
    >>> ill = pr.state_occupancy(illness_idata, 5, since=2, state="bos", model=illness_model)
    >>> pr.state_occupancy(illness_idata, [1, 5], model=illness_model)["state"].values.tolist()
    ['well', 'bos', 'dead']
    """
    return curve(Fit(idata, by, **options), "state_occupancy", times, by, n_paths, since, state)


@takes_options
def time_in_state(
    idata: xr.DataTree,
    times: Any,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    n_paths: int | None = None,
    **options: Unpack[FitOptions],
) -> xr.DataArray:
    """Give the expected time spent in each state by each time.

    The arguments are those of `mean_cumulative`.

    Returns
    -------
    DataArray
        With dims ``chain``, ``draw``, any `by`, ``state`` and ``time``.

    Examples
    --------
    >>> years = pr.time_in_state(illness_idata, 10, model=illness_model)
    >>> round(float(years.sum("state").mean()), 6)
    10.0
    """
    return curve(Fit(idata, by, **options), "time_in_state", times, by, n_paths, since, state)


@takes_options
def cumulative_cost(
    idata: xr.DataTree,
    times: Any,
    per_event: Any = None,
    per_time: Any = None,
    discount: float = 0,
    by: str | None = None,
    *,
    since: float = 0,
    state: str | None = None,
    n_paths: int | None = None,
    **options: Unpack[FitOptions],
) -> xr.DataArray:
    """Give the expected cost, or utility, by each time.

    Parameters
    ----------
    per_event : dict, optional
        The cost of each event or action. An action is paid for only while the path has not ended.
    per_time : dict or float, optional
        The cost of a unit of time in each state. One number is for all time before the path ends.
    discount : float
        A continuous rate for each unit of time, from `since`. For 3.5% a year it is log(1.035) a
        year.
    idata, times, by, since, state, n_paths, **options
        See `mean_cumulative`.

    Returns
    -------
    DataArray
        With dims ``chain``, ``draw``, any `by`, and ``time``.

    Examples
    --------
    >>> quality = {"well": 0.9, "bos": 0.6}
    >>> years = pr.cumulative_cost(illness_idata, 10, None, quality, 0.035, model=illness_model)
    """
    fit = Fit(idata, by, **options)
    if not (prices := read_prices(fit.specification.structure, per_event, per_time, discount)):
        raise TypeError("Say what is paid for, with per_event= or per_time=.")
    return curve(fit, "cumulative_cost", times, by, n_paths, since, state, prices)
