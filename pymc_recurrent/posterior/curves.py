"""Curves for subjects who are followed from time 0."""

from typing import Any, Unpack

import xarray as xr

from pymc_recurrent.data.times import as_times
from pymc_recurrent.posterior.expectations import Expectations
from pymc_recurrent.posterior.fit import Fit, FitOptions
from pymc_recurrent.simulation.timeline import Timeline

FIELDS = {
    "mean_cumulative": "events",
    "state_occupancy": "occupancy",
    "time_in_state": "time_in_state",
}


def curve(fit: Fit, name: str, times: Any, by: str | None, n_paths: int | None) -> xr.DataArray:
    """Compute one of the three curves."""
    wiring, times = fit.specification.wiring, as_times(times, "times")
    dim, labels = (
        ("event", wiring.events) if name == "mean_cumulative" else ("state", wiring.states)
    )
    if not labels:
        raise ValueError(
            "The process has no states. Give its clocks a source and a target, or declare "
            "Rules.states and set run.state."
        )
    group, groups = fit.data.groups(by)
    fit.check_size(len(groups) * len(labels) * len(times))
    timeline = Timeline.from_origin(fit.specification, fit.data, float(times.max()))
    expectations = Expectations(fit, timeline, times, group, each_frailty=False)
    (result,) = expectations.compute([FIELDS[name]], n_paths, name)
    return fit.labelled(result, ({by: groups} if by else {}) | {dim: labels, "time": times}, name)


def mean_cumulative(
    idata: xr.DataTree,
    times: Any,
    by: str | None = None,
    *,
    n_paths: int | None = None,
    **options: Unpack[FitOptions],
) -> xr.DataArray:
    """Give the expected number of each event by each time.

    Each subject is followed from time 0 with an empty history, always at risk, with its last
    covariate values carried forward. Frailty is averaged over its law. Events that a death
    prevents are not counted.

    Parameters
    ----------
    idata : DataTree
    times : float or array
    by : str, optional
        A column, or ``"subject"``. By default, the average over all subjects.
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
        Other subjects, or a scenario from `EventData.assign`. A plain table gives the covariates of
        new subjects, one to a row.
    draws : int, optional
        Use at most this many draws in all, spread evenly over the chains.
    random_seed : int, optional
        Calls with one seed, or with none, use the same random numbers, so that the difference
        between two scenarios has little noise.
    progressbar : bool
    group : {"posterior", "prior"}, optional
        By default the posterior, if there is one.
    new_levels : {"error", "sample"}
        What to do with labels of `index` that the fit never saw: refuse them, or draw fresh
        effects from their hyperparameters.

    Returns
    -------
    DataArray
        With dims ``chain``, ``draw``, any `by`, ``event`` and ``time``.

    Raises
    ------
    MemoryError
        If the result would take over 2 GiB. The message gives the ``draws=`` that fits.

    Examples
    --------
    >>> pr.mean_cumulative(idata, [100, 365], by="treat", model=model).dims
    ('chain', 'draw', 'treat', 'event', 'time')
    """
    return curve(Fit(idata, **options), "mean_cumulative", times, by, n_paths)


def state_occupancy(
    idata: xr.DataTree,
    times: Any,
    by: str | None = None,
    *,
    n_paths: int | None = None,
    **options: Unpack[FitOptions],
) -> xr.DataArray:
    """Give the probability of being in each state at each time.

    The arguments are those of `mean_cumulative`.

    Returns
    -------
    DataArray
        With dims ``chain``, ``draw``, any `by`, ``state`` and ``time``.

    Examples
    --------
    >>> pr.state_occupancy(illness_idata, [1, 5], model=illness_model)["state"].values.tolist()
    ['well', 'bos', 'dead']
    """
    return curve(Fit(idata, **options), "state_occupancy", times, by, n_paths)


def time_in_state(
    idata: xr.DataTree,
    times: Any,
    by: str | None = None,
    *,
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
    return curve(Fit(idata, **options), "time_in_state", times, by, n_paths)
