"""Posterior predictive checks."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.plots.canvas import Canvas, chosen_events, series_of, with_draws
from pymc_recurrent.plots.wording import event_title, group_names, with_unit
from pymc_recurrent.posterior.fit import Fit, FitOptions, takes_options
from pymc_recurrent.posterior.replicates import Events, observed_events, replicated_events

POINTS, MOST_BINS = 200, 10


def _bins(counts: np.ndarray, can_recur: bool) -> tuple[np.ndarray, list[str]]:
    """Give the least count in each bin, and the bins' names. The last has no upper end."""
    if not can_recur:
        return np.arange(2), ["0", "1"]
    width = counts.max() // MOST_BINS + 1
    least = np.arange(0, counts.max() + width + 1, width)
    names = [f"{n}\u2013{n + width - 1}" if width > 1 else str(n) for n in least[:-1]]
    return least, [*names, f"{least[-1]}+"]


class _Checks:
    """Three summaries of one kind of event in each group, on scales that the observed ones set."""

    def __init__(self, fit: Fit, seen: Events, event: int, group: np.ndarray) -> None:
        self._event, self._group, own = event, group, seen.event == event
        can_recur = event in fit.specification.structure.recurring_events()
        self.bins, self.names = _bins(np.bincount(seen.subject[own], minlength=1), can_recur)
        self.times = np.linspace(fit.data.rows.start.min(), fit.data.rows.stop.max(), POINTS)
        self.gaps = np.linspace(0, seen.gap[own].max(initial=0) or np.ptp(self.times), POINTS)

    def __call__(self, events: Events) -> list[np.ndarray]:
        """Give the subjects in each bin, the gaps up to each length and the events by each time."""
        own, groups = events.event == self._event, self._group.max() + 1
        group = self._group[events.subject[own]]

        def tallied(group: np.ndarray, place: np.ndarray, size: int) -> np.ndarray:
            return np.bincount(group * size + place, minlength=groups * size).reshape(groups, size)

        counts = np.bincount(events.subject[own], minlength=len(self._group))
        by_count = tallied(
            self._group, np.searchsorted(self.bins, counts, "right") - 1, len(self.bins)
        )
        gaps, times = (
            tallied(group, np.searchsorted(grid, values[own]), POINTS + 1).cumsum(1)
            for grid, values in ((self.gaps, events.gap), (self.times, events.time))
        )
        return [by_count, gaps[:, :-1] / np.maximum(gaps[:, -1:], 1), times[:, :-1]]


@takes_options
def plot_ppc(
    idata: xr.DataTree,
    by: str | None = None,
    *,
    events: Any = None,
    n_paths: int | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Set the data against replicates of them: counts, gap lengths and event times.

    At each draw the events are simulated again on the data's windows, with new frailties, as
    ``pm.sample_posterior_predictive`` would. A gap is the time from the subject's previous event of
    any kind, or from its entry. Only gaps that end in an event count, in data and replicates alike.

    The arguments are those of `plot_mean_cumulative`. Each draw gives one replicate, whatever
    `n_paths`.

    Examples
    --------
    >>> plot = pr.plot_ppc(idata, by="treat", model=model)
    """
    fit = Fit(idata, by, **with_draws(options))
    data, structure = fit.data, fit.specification.structure
    if not (data.rows.stop > data.rows.start).any():
        raise ValueError(
            "There is no time at risk to check. Pass data= as EventData, or leave it out."
        )
    (group, groups), seen = series_of(data, by), observed_events(fit)
    shown = chosen_events(structure.events, events)
    shown = shown[~structure.hidden[shown]]
    checks = [_Checks(fit, seen, event, group) for event in shown]
    replicates = [[check(own) for check in checks] for own in replicated_events(fit)]
    parts = "counts", "gaps", "times"
    titles = [f"{event_title(structure, k)}: {part}" for k in shown for part in parts]
    canvas = Canvas(titles, group_names(by, groups), backend, figure_kwargs, height=3.2)
    for row, check in enumerate(checks):
        observed, first = check(seen), 3 * row
        counts, gaps, times = map(np.stack, zip(*(own[row] for own in replicates), strict=True))
        for series in range(len(groups)):
            x = np.arange(len(check.bins)) + 0.6 * ((series + 0.5) / len(groups) - 0.5)
            canvas.bars(first, series, x, counts[:, series], observed[0][series])
            for k, grid, draws in ((1, check.gaps, gaps), (2, check.times, times)):
                canvas.band(first + k, series, grid, draws[:, series], dashed=True)
                canvas.steps(first + k, series, grid, observed[k][series])
        every = slice(None, None, 1 + len("".join(check.names)) // 30)
        canvas.draw.xticks(np.arange(len(check.bins))[every], check.names[every], canvas[first])
        canvas.label(first, "Events per subject", "Subjects")
        canvas.label(first + 1, with_unit("Gap before the event", data), "Share of gaps this short")
        canvas.label(first + 2, with_unit("Time", data), "Total events")
    return canvas.finish(canvas.key("Replicates", observed=True))
