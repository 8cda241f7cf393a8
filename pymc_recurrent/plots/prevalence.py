"""Observed against expected prevalence, for states seen at visits."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data.names import find
from pymc_recurrent.data.rows import changes
from pymc_recurrent.observation.at_visits import AtVisits
from pymc_recurrent.observation.schedules import Shown
from pymc_recurrent.plots.canvas import Canvas, series_of, with_draws
from pymc_recurrent.plots.wording import group_names, with_unit
from pymc_recurrent.posterior.fit import Fit, FitOptions, takes_options
from pymc_recurrent.posterior.replicates import replicated_paths

POINTS = 150


def _shares(shown: Shown, final: np.ndarray, group: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Give the share whose latest visit showed each label, by group, label and time.

    A subject counts from its first visit to its last, or for ever after one whose label is `final`.
    """
    subject, label, time = shown
    last = np.roll(changes(subject), -1)
    until = np.where(last, np.where(final[label], np.inf, time), np.roll(time, -1))
    net = np.zeros((group.max() + 1, len(final), len(times) + 1))
    for moments, change in ((time, 1), (until, -1)):
        np.add.at(net, (group[subject], label, np.searchsorted(times, moments)), change)
    counts = net.cumsum(-1)[..., :-1]
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(1, keepdims=True)


@takes_options
def plot_prevalence(
    idata: xr.DataTree,
    by: str | None = None,
    *,
    n_paths: int | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw the share of subjects whose latest visit showed each state, against replicates of it.

    A subject counts until its last visit, or for ever once it is seen in an absorbing state. That
    share is not the chance of being in the state, which is `state_occupancy`. But the replicates
    are seen on the same visits and counted in the same way, so a gap between them is misfit.

    The arguments are those of `plot_mean_cumulative`. Each draw gives one replicate, whatever
    `n_paths`.

    Examples
    --------
    >>> parts = pr.EventData.from_visits(pr.load_data("cracks"), unit="days")
    >>> with pm.Model():
    ...     path = pr.RecurrentPath("parts", pr.SingleEvent(pr.Weibull()), observed=parts)
    ...     plot = pr.plot_prevalence(pm.sample_prior_predictive(5, random_seed=1))
    """
    fit = Fit(idata, by, **with_draws(options))
    if not isinstance(observation := fit.observation, AtVisits):
        raise ValueError("These data are not visits. Use pr.plot_state_occupancy or pr.plot_ppc.")
    structure, rows, (group, groups) = (
        fit.specification.structure,
        fit.data.rows,
        series_of(fit.data, by),
    )
    names, seen = observation.names, observation.shown_in(fit.data)
    final = (
        find(
            names,
            [*np.array(structure.states)[structure.absorbing], *observation.readings.visits.exact],
        )
        >= 0
    )
    times = np.linspace(rows.start.min(), rows.stop.max(), POINTS, endpoint=False)
    observed = _shares(seen, final, group, times)
    draws = np.stack(
        [_shares(observation.shown_of(x), final, group, times) for x in replicated_paths(fit)]
    )
    shown = np.flatnonzero((observed > 0).any((0, 2)) | (draws > 0).any((0, 1, 3)))
    canvas = Canvas(
        [f"seen in {names[k]}" for k in shown], group_names(by, groups), backend, figure_kwargs
    )
    for panel, k in enumerate(shown):
        for series in range(len(groups)):
            canvas.band(panel, series, times, draws[:, series, k], dashed=True)
            canvas.steps(panel, series, times, observed[series, k])
        canvas.label(panel, with_unit("Time", fit.data), "Share of subjects")
    return canvas.finish(canvas.key("Replicates", observed=True))
