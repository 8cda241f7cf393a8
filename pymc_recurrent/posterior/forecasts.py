"""Forecasts that carry on from each subject's record."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from pymc_recurrent.posterior.expectations import expectations
from pymc_recurrent.posterior.fit import Fit, FitGivenPaths, FitOptions, takes_options
from pymc_recurrent.posterior.outlook import Outlook
from pymc_recurrent.posterior.prices import read_prices
from pymc_recurrent.posterior.question import Prediction, Question
from pymc_recurrent.simulation.arrays import Output, Prices, Request
from pymc_recurrent.simulation.branches import of_chosen
from pymc_recurrent.simulation.frailty_draws import Frailties
from pymc_recurrent.simulation.paths import MOST_EVENTS
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline

SUMS = ("counts", "firsts", "entries", "entry_times", "costs")
EXPECTED = {
    "expected_count": ("events", "event"),
    "probability": ("probability", "event"),
    "state_probability": ("occupancy", "state"),
    "time_in_state": ("time_in_state", "state"),
    "expected_cost": ("cost", "cost"),
}
SIMULATED = {
    "simulated_count": ("events", "event"),
    "simulated_time_in_state": ("time_in_state", "state"),
    "simulated_cost": ("cost", "cost"),
}
"""Each variable of a forecast, with its field of a `Prediction` and its dimension."""


def futures(
    fit: Fit,
    timeline: Timeline,
    grid: Any = (),
    by_subject: bool = False,
    prices: Prices | None = None,
) -> Iterator[tuple[int, Output]]:
    """Simulate one future of every subject at each draw, tallied on any `grid`.

    Its log has the events from the timeline's `zero` on.
    """
    simulator, frailties = Simulator(timeline), Frailties(timeline)
    branches = timeline.branches
    group = np.arange(len(timeline.split)) * (by_subject or branches is not None)

    def request(draw: int, values: list[np.ndarray]) -> Request:
        seed = fit.rng(draw, 1).integers(2**63, dtype=np.uint64)
        return Request(seed, 1, frailties.draw(values, fit.rng(draw)), MOST_EVENTS)

    draws = ((draw, values, request(draw, values)) for draw, values in fit.each("future paths"))
    for draw, values, out in simulator.run_each(draws, MOST_EVENTS, grid, group, prices):
        if out.counts.sum() > MOST_EVENTS:
            raise ValueError(
                f"One future passed the limit of {MOST_EVENTS:,} events. Shorten the horizon."
            )
        if timeline.zero is not None:
            kept = out.time >= timeline.zero[out.path]
            out = out._replace(time=out.time[kept], event=out.event[kept], path=out.path[kept])
        if branches is not None:
            chosen = branches.choose(values, fit.rng(draw, 2**20))
            sums = {name: getattr(out.tally, name)[chosen] for name in SUMS}
            sums = {name: x if by_subject else x.sum(0, keepdims=True) for name, x in sums.items()}
            out = of_chosen(out, chosen)._replace(tally=out.tally._replace(**sums))
        yield draw, out


@takes_options
def forecast(
    idata: xr.DataTree,
    horizon: Any = None,
    *,
    between: Any = None,
    stale: str | None = None,
    per_event: Any = None,
    per_time: Any = None,
    discount: float = 0,
    n_paths: int | None = None,
    **options: Unpack[FitOptions],
) -> xr.Dataset:
    """Forecast each subject from its last observed moment, or between two dates.

    The forecast carries on from the subject's state, clock ages, counts and excitation, with its
    last covariate values or any planned ones. At each draw its frailty is drawn given its path, as
    in `frailties`. A state that was not seen is averaged over, by the chances of `hidden_states`.

    Parameters
    ----------
    idata : DataTree
    horizon : float, duration or array
        How far ahead of the end of each record.
    between : pair of dates
        In place of `horizon`, a period on the calendar, which no record may run into. Any time
        before it is simulated and not counted. A subject who starts later joins on its day. For
        data that have no origin, it is a pair of times.
    stale : {"drop", "simulate"}
        With `between`, what became of a subject whose record stopped before the others, and whose
        path had not ended: it left service and is left out, or it ran on unseen.
    per_event, per_time, discount
        See `cumulative_cost`. Costs are discounted to the start of the forecast.
    n_paths, **options
        See `mean_cumulative`.

    Returns
    -------
    Dataset
        All by ``chain``, ``draw`` and ``subject``, whose coordinate ``last_seen`` is the end of
        each record. With `between`, the one ``horizon`` is its length.

        ``expected_count``, ``probability``
            The mean number of events and the chance of at least one, by ``event`` and ``horizon``.
        ``state_probability``, ``time_in_state``
            By ``state`` and ``horizon``, if the process has states.
        ``expected_cost``
            By ``horizon``, if anything has a price.
        ``simulated_count``, ``simulated_time_in_state``, ``simulated_cost``
            Those of one simulated future. Their sums over subjects are the predictive distribution
            of a fleet's totals.
        ``time_to_next``
            The wait for each ``event`` in that future, or inf if it is past the longest horizon.

    Examples
    --------
    >>> ahead = pr.forecast(idata, horizon=90, model=model)
    >>> spares = ahead["simulated_count"].sum("subject").quantile(0.95)
    """
    fit = FitGivenPaths(idata, **options)
    structure = fit.specification.structure
    prices = read_prices(structure, per_event, per_time, discount)
    outlook = Outlook(fit, horizon, between, stale, prices)
    timeline, horizon, subjects = outlook.timeline, outlook.horizon, outlook.timeline.subjects
    labels = {"event": structure.events, "state": structure.states, "cost": ("",) * bool(prices)}
    expected, simulated = (
        {k: x for k, x in own.items() if labels[x[1]]} for own in (EXPECTED, SIMULATED)
    )
    n, kinds = len(subjects), len(structure.events)
    columns = sum(len(labels[dim]) for _, dim in (expected | simulated).values())
    fit.check_size(n * (len(horizon) * columns + kinds))

    fields = [field for field, _ in expected.values()]
    question = Question(timeline, fields, horizon, np.arange(n), True, prices)
    results = expectations(fit, question, n_paths, "forecast")
    question = replace(question, fields=[field for field, _ in simulated.values()])
    drawn = [np.empty_like(results[fields.index(field)]) for field in question.fields]
    wait = np.full((fit.size, n, kinds), np.inf)
    for draw, out in futures(fit, timeline, question.grid, True, prices):
        own = question.read(Prediction.of(out.tally, 1, structure.absorbing))
        for result, answer in zip(drawn, own, strict=True):
            result[draw] = answer
        times = out.time - outlook.start[out.path]
        np.minimum.at(wait[draw].reshape(-1), out.path * np.int64(kinds) + out.event, times)

    variables = {}
    for x, (name, (_, dim)) in zip(results + drawn, (expected | simulated).items(), strict=True):
        coords = {} if dim == "cost" else {dim: labels[dim]}
        variables[name] = fit.labelled(x, {"subject": subjects, **coords, "horizon": horizon})
    variables["time_to_next"] = fit.labelled(wait, {"subject": subjects, "event": structure.events})
    return xr.Dataset(variables, {"last_seen": ("subject", outlook.last_seen)})


@takes_options
def forecast_paths(
    idata: xr.DataTree,
    horizon: Any = None,
    *,
    between: Any = None,
    stale: str | None = None,
    **options: Unpack[FitOptions],
) -> pd.DataFrame:
    """List the events of one simulated future for each draw: the futures that `forecast` counts.

    Parameters
    ----------
    idata : DataTree
    horizon, between, stale
        See `forecast`.
    **options
        See `mean_cumulative`.

    Returns
    -------
    pandas.DataFrame
        Columns ``chain``, ``draw``, ``subject``, ``event``, ``time``, and ``ahead``, which is the
        time since the forecast's start. With dates there is also ``date``. At most 20,000,000 rows.

    Examples
    --------
    >>> list(pr.forecast_paths(idata, horizon=90, model=model).columns)
    ['chain', 'draw', 'subject', 'event', 'time', 'ahead']
    """
    fit, parts, total = FitGivenPaths(idata, **options), [], 0
    outlook = Outlook(fit, horizon, between, stale)
    for draw, out in futures(fit, outlook.timeline):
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
            "subject": outlook.timeline.subjects[subject],
            "event": pd.Series(fit.specification.structure.events).array[event],
            "time": time,
            "ahead": time - outlook.start[subject],
        }
        | ({"date": outlook.dates(subject, time)} if fit.data.axis.is_dated else {})
    )
