"""Forecasts from each subject's last observed moment."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from pymc_recurrent.data.times import as_times
from pymc_recurrent.posterior.expectations import expectations
from pymc_recurrent.posterior.fit import Fit, FitGivenPaths, FitOptions
from pymc_recurrent.posterior.question import Question
from pymc_recurrent.simulation.arrays import Output, Request
from pymc_recurrent.simulation.branches import of_chosen
from pymc_recurrent.simulation.frailty_draws import Frailties
from pymc_recurrent.simulation.paths import MOST_EVENTS
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline


def futures(
    fit: Fit, timeline: Timeline, grid: Any = (), by_subject: bool = False
) -> Iterator[tuple[int, Output]]:
    """Simulate one future of every subject at each draw, tallied on any `grid`."""
    simulator, frailties = Simulator(timeline), Frailties(timeline)
    branches = timeline.branches
    group = np.arange(len(timeline.split)) * (by_subject or branches is not None)
    for draw, values in fit.each("future paths"):
        multiplier = frailties.draw(values, fit.rng(draw))
        request = Request(
            fit.rng(draw, 1).integers(2**63, dtype=np.uint64), 1, multiplier, MOST_EVENTS
        )
        simulator.load(values)
        out = simulator.run(request, MOST_EVENTS, grid, group)
        if out.counts.sum() > MOST_EVENTS:
            raise ValueError(
                f"One future passed the limit of {MOST_EVENTS:,} events. Shorten the horizon."
            )
        if branches is not None:
            chosen = branches.choose(values, fit.rng(draw, 2**20))
            counts = out.tally.counts[chosen]
            tally = out.tally._replace(
                counts=counts if by_subject else counts.sum(0, keepdims=True)
            )
            out = of_chosen(out, chosen)._replace(tally=tally)
        yield draw, out


def forecast(
    idata: xr.DataTree, horizon: Any, *, n_paths: int | None = None, **options: Unpack[FitOptions]
) -> xr.Dataset:
    """Forecast each subject from its last observed moment.

    The forecast carries on from the subject's state, clock ages, counts and excitation, with its
    last covariate values or any planned ones. At each draw its frailty is drawn given its path, as
    in `frailties`. A state that was not seen is averaged over, by the chances of `hidden_states`.

    Parameters
    ----------
    idata : DataTree
    horizon : float or array
        How far ahead.
    n_paths, **options
        See `mean_cumulative`.

    Returns
    -------
    Dataset
        All by ``chain``, ``draw`` and ``subject``:

        ``expected_count``, ``probability``
            The mean number of events and the chance of at least one, by ``event`` and ``horizon``.
        ``state_probability``
            By ``state`` and ``horizon``, if the process has states.
        ``simulated_count``
            The events in one simulated future, by ``event`` and ``horizon``. Its sum over subjects
            is the predictive distribution of a fleet's total.
        ``time_to_next``
            The wait for each ``event`` in that future, or inf if it is past the longest horizon.

    Examples
    --------
    >>> ahead = pr.forecast(idata, horizon=90, model=model)
    >>> spares = ahead["simulated_count"].sum("subject").quantile(0.95)
    """
    fit, horizon = FitGivenPaths(idata, **options), as_times(horizon, "horizon")
    structure, subjects = fit.specification.structure, fit.data.subjects
    n, kinds = len(subjects), len(structure.events)
    fit.check_size(n * (len(horizon) * (3 * kinds + len(structure.states)) + kinds))
    timeline = fit.given_paths.ahead(float(horizon.max()))
    by_event = {"subject": subjects, "event": structure.events, "horizon": horizon}
    wanted = {"expected_count": ("events", by_event), "probability": ("probability", by_event)}
    if structure.states:
        by_state = {"subject": subjects, "state": structure.states, "horizon": horizon}
        wanted["state_probability"] = "occupancy", by_state
    fields = [field for field, _ in wanted.values()]
    question = Question(timeline, fields, horizon, np.arange(n), each_frailty=True)
    results = expectations(fit, question, n_paths, "forecast")
    variables = {
        name: fit.labelled(x, coords)
        for x, (name, (_, coords)) in zip(results, wanted.items(), strict=True)
    }

    grid, order = np.unique(horizon, return_inverse=True)
    count, wait = np.empty_like(results[0]), np.full((fit.size, n, kinds), np.inf)
    now = fit.data.rows.stop[fit.data.rows.last]
    for draw, out in futures(fit, timeline, grid, by_subject=True):
        count[draw] = out.tally.counts.cumsum(1)[:, order].swapaxes(1, 2)
        np.minimum.at(wait[draw], (out.path, out.event), out.time - now[out.path])
    variables["simulated_count"] = fit.labelled(count, by_event)
    variables["time_to_next"] = fit.labelled(wait, {"subject": subjects, "event": structure.events})
    return xr.Dataset(variables)


def forecast_paths(
    idata: xr.DataTree, horizon: float, **options: Unpack[FitOptions]
) -> pd.DataFrame:
    """List the events of one simulated future for each draw: the futures that `forecast` counts.

    Parameters
    ----------
    idata : DataTree
    horizon : float
    **options
        See `mean_cumulative`.

    Returns
    -------
    pandas.DataFrame
        Columns ``chain``, ``draw``, ``subject``, ``event``, ``time``, and ``ahead``, which is the
        time since the subject was last observed. At most 20,000,000 rows.

    Examples
    --------
    >>> list(pr.forecast_paths(idata, horizon=90, model=model).columns)
    ['chain', 'draw', 'subject', 'event', 'time', 'ahead']
    """
    fit, parts, total = FitGivenPaths(idata, **options), [], 0
    timeline = fit.given_paths.ahead(float(as_times(horizon, "horizon").max()))
    for draw, out in futures(fit, timeline):
        total += len(out.time)
        if out.exploded.any():
            raise ValueError(
                "A future path exploded, so its events cannot be listed. Shorten the horizon."
            )
        if total > max(MOST_EVENTS * (draw + 1) / fit.size, MOST_EVENTS / 20):
            raise MemoryError(
                f"The futures would have over {MOST_EVENTS:,} events. "
                f"Pass draws={int(0.9 * MOST_EVENTS * (draw + 1) / total)}, or shorten the horizon."
            )
        parts.append(
            (np.full(len(out.time), draw), out.path.copy(), out.event.copy(), out.time.copy())
        )
    draws, subject, event, time = map(np.concatenate, zip(*parts, strict=True))
    labels = fit.labelled(np.arange(fit.size), {})
    chain, position = np.unravel_index(draws, fit.shape)
    return pd.DataFrame(
        {
            "chain": labels["chain"].to_numpy()[chain],
            "draw": labels["draw"].to_numpy()[position],
            "subject": fit.data.subjects[subject],
            "event": pd.Series(fit.specification.structure.events).array[event],
            "time": time,
            "ahead": time - fit.data.rows.stop[fit.data.rows.last][subject],
        }
    )
