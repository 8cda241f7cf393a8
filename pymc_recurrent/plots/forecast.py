"""A forecast of the total, and of the subjects most at risk."""

from typing import Any, NamedTuple, Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data.cells import positions
from pymc_recurrent.data.problems import listing
from pymc_recurrent.plots.canvas import Canvas, chosen_events, with_draws
from pymc_recurrent.plots.wording import duration, event_title, with_unit
from pymc_recurrent.posterior.effort import MOST_PATHS
from pymc_recurrent.posterior.expectations import expectations
from pymc_recurrent.posterior.fit import Fit, FitGivenPaths, FitOptions, takes_options
from pymc_recurrent.posterior.forecasts import futures
from pymc_recurrent.posterior.outlook import Outlook
from pymc_recurrent.posterior.prices import read_prices
from pymc_recurrent.posterior.question import Prediction, Question
from pymc_recurrent.simulation.arrays import Prices
from pymc_recurrent.simulation.timeline import Timeline

POINTS = 41
RANKING_PATHS = 2000
"""For each subject, over all draws."""


class Panel(NamedTuple):
    """Draws by time ahead, or with `subjects` their chances at the end."""

    title: str
    height: str
    draws: np.ndarray
    subjects: np.ndarray | None = None


def _chances(fit: Fit, timeline: Timeline, times: np.ndarray, n_paths: int | None) -> np.ndarray:
    """Give the chance of each event, averaged over frailty, by draw, subject, event and time."""
    question = Question(timeline, ["probability"], times, np.arange(len(timeline.subjects)))
    return expectations(fit, question, n_paths, "forecast")[0]


def _most_at_risk(
    fit: Fit, timeline: Timeline, end: np.ndarray, shown: np.ndarray, most: int, n_paths: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give some subjects, among them those `most` likely to have each event, and their chances."""
    subjects = timeline.subjects
    if len(subjects) > most:
        # A mean over draws needs few paths. Only the subjects shown need a precise interval.
        few = -(-RANKING_PATHS // fit.size)
        few = min(few, n_paths or few, max(MOST_PATHS // len(subjects), 1))
        rough = _chances(fit, timeline, end, few).mean(0)[..., 0]
        named = np.unique(np.argsort(rough[:, shown], axis=0, kind="stable")[-most:])
        subjects, timeline = subjects[named], timeline.of_subjects(named)
    return subjects, _chances(fit, timeline, end, n_paths)[..., 0]


def _only(timeline: Timeline, subject: Any) -> Timeline:
    subjects = timeline.subjects
    if (found := positions([subject], subjects.tolist()))[0] < 0:
        raise ValueError(f"There is no subject {subject!r}. The data have {listing(subjects, 5)}.")
    return timeline.of_subjects(found)


def _totals(fit: Fit, timeline: Timeline, ahead: np.ndarray, prices: Prices | None) -> list[Any]:
    """Add up one future at each draw: events by draw, time and event, and cost by draw and time."""
    absorbing = fit.specification.structure.absorbing
    each = [
        Prediction.of(out.tally, 1, absorbing)
        for _, out in futures(fit, timeline, ahead, prices=prices)
    ]
    return [np.stack([x.events[0] for x in each]), np.stack([x.cost[0, :, 0] for x in each])]


def _risk_curves(
    fit: Fit, timeline: Timeline, shown: np.ndarray, ahead: np.ndarray, counts: Any, n_paths: Any
) -> list[Panel]:
    """Give one subject's chance of each event, and its further count of those that can recur."""
    structure, (subject,) = fit.specification.structure, timeline.subjects.tolist()
    if structure.absorbing[timeline.state].all():
        raise ValueError(f"The path of subject {subject!r} has ended, so it has no forecast.")
    chances, panels = _chances(fit, timeline, ahead, n_paths)[:, 0], []
    for k in shown[np.isin(shown, structure.event[structure.can_run()[timeline.state].any(0)])]:
        title = f"{event_title(structure, k)}: subject {subject}"
        panels.append(Panel(title, "Probability of the event", chances[:, k]))
        if k in structure.recurring_events():
            panels.append(Panel(title, "Further events", counts[:, :, k]))
    if not panels:
        raise ValueError(f"Subject {subject!r} can no longer have any of these events.")
    return panels


def _totals_and_ranks(
    fit: Fit,
    timeline: Timeline,
    shown: np.ndarray,
    end: np.ndarray,
    counts: Any,
    most: int,
    n_paths: Any,
) -> list[Panel]:
    subjects, chances = _most_at_risk(fit, timeline, end, shown, most, n_paths)
    panels = []
    for k in shown:
        title = event_title(fit.specification.structure, k)
        top = np.argsort(chances[:, :, k].mean(0), kind="stable")[-most:]
        panels.append(Panel(f"{title}: all subjects", "Further events", counts[:, :, k]))
        panels.append(Panel(f"{title}: most at risk", "Subject", chances[:, top, k], subjects[top]))
    return panels


@takes_options
def plot_forecast(
    idata: xr.DataTree,
    horizon: Any = None,
    *,
    between: Any = None,
    stale: str | None = None,
    per_event: Any = None,
    per_time: Any = None,
    discount: float = 0,
    subject: Any = None,
    max_subjects: int = 12,
    events: Any = None,
    n_paths: int | None = None,
    backend: str | None = None,
    figure_kwargs: dict[str, Any] | None = None,
    **options: Unpack[FitOptions],
) -> Any:
    """Draw each event's `forecast`: the total over all subjects, and those most likely to have it.

    The band of the total is predictive: it holds the chance of the events as well as the
    uncertainty of the parameters. A subject's probability is averaged over its frailty given its
    path, so its interval holds only the uncertainty of the parameters.

    Parameters
    ----------
    horizon, between, stale, per_event, per_time, discount
        See `forecast`. Dates give a calendar axis, and prices a panel of the total cost.
    subject : label, optional
        Draw this subject alone, with its risk curve in place of the ranking: the chance of the
        event by each time ahead. So are data with only one subject drawn.
    max_subjects : int
        How many subjects are named.
    idata, events, n_paths, backend, figure_kwargs, **options
        See `plot_mean_cumulative`.

    Examples
    --------
    >>> plot = pr.plot_forecast(idata, horizon=90, model=model)
    >>> plot = pr.plot_forecast(idata, horizon=90, subject=2, model=model)
    """
    fit = FitGivenPaths(idata, **with_draws(options))
    structure = fit.specification.structure
    prices = read_prices(structure, per_event, per_time, discount)
    outlook = Outlook(fit, horizon, between, stale, prices)
    timeline = outlook.timeline if subject is None else _only(outlook.timeline, subject)
    shown, end = chosen_events(structure.events, events), outlook.horizon.max(keepdims=True)
    fit.check_size(len(timeline.subjects) * len(structure.events))
    ahead, is_one = np.linspace(0, end[0], POINTS), len(timeline.subjects) == 1
    counts, costs = _totals(fit, timeline, ahead, prices)
    if is_one:
        panels = _risk_curves(fit, timeline, shown, ahead, counts, n_paths)
    else:
        panels = _totals_and_ranks(fit, timeline, shown, end, counts, max_subjects, n_paths)
    if prices:
        whose = f"subject {timeline.subjects[0]}" if is_one else "all subjects"
        panels.append(Panel(f"cost: {whose}", "Present value" if discount else "Cost", costs))
    canvas = Canvas([x.title for x in panels], [""], backend, figure_kwargs, columns=2)
    for k, (_, height, draws, subjects) in enumerate(panels):
        if subjects is not None:
            (low, middle, high), y = canvas.interval(draws), np.arange(len(subjects))
            canvas.segments(k, low, high, y, color=canvas.color(0))
            canvas.draw.scatter(middle, y, canvas[k], color=canvas.color(0))
            canvas.name_rows(k, y, subjects.tolist())
            canvas.label(k, f"Probability within {duration(end[0], fit.data)}", height)
            continue
        top = canvas.band(k, 0, ahead, draws)
        if is_one and not (draws < 0).any():
            canvas.draw.ylim((0, 1.05 * top or 1), canvas[k])
        if outlook.on_calendar:
            ends = ahead[[0, -1]]
            canvas.calendar(k, ends, outlook.dates(np.zeros(2, int), outlook.start[0] + ends))
        canvas.label(
            k, "Date" if outlook.on_calendar else with_unit("Time ahead", fit.data), height
        )
    return canvas.finish(canvas.key("Forecast"))
