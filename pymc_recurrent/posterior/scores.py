"""Score forecasts on what happened next, and rank models by those scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize
from scipy.special import softmax

from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems, listing
from pymc_recurrent.nonparametric import censoring
from pymc_recurrent.observation import observe
from pymc_recurrent.posterior.effort import MOST_PATHS
from pymc_recurrent.posterior.expectations import expectations
from pymc_recurrent.posterior.fit import takes_options
from pymc_recurrent.posterior.holdout import Holdout
from pymc_recurrent.posterior.question import Question
from pymc_recurrent.simulation.branches import evaluator

ALL_PATHS, PATHS_EACH = 2 * 10**7, (2000, 10**5)
"""The paths behind the risks, over all draws: in all, and the range for each subject."""
MANY_SUBJECTS = 20
"""With fewer, a standard error comes from the windows as well."""


def _log_scores(holdout: Holdout, edges: np.ndarray) -> np.ndarray:
    """Average over draws each window's likelihood: that of the path to its end over its start."""
    fit, n = holdout.fit, len(holdout.since)
    paths = observe(fit.specification, holdout.known_after(edges))
    evaluate = evaluator(fit.specification, [paths.loglikelihood])
    total, usable = np.full((n, len(edges) - 1), -np.inf), np.zeros((n, len(edges) - 1))
    for _, values in fit.each("log score"):
        logs = evaluate(values)[0].reshape(n, -1)
        # A draw at which the past is impossible says nothing of what follows.
        possible = np.isfinite(logs[:, :-1])
        own = np.where(possible, logs[:, 1:] - np.where(possible, logs[:, :-1], 0), -np.inf)
        total, usable = np.logaddexp(total, own), usable + possible
    problems = Problems(holdout.data.subjects)
    problems.add(
        "impossible past",
        usable[:, 0] == 0,
        None,
        lambda i: f"has a record until time {holdout.since[i]} that is impossible at every draw",
        "Check it against the process, or leave it out with data.subset().",
    )
    problems.raise_if_any()
    return total - np.log(np.maximum(usable, 1))


def _risks(holdout: Holdout, n_paths: int | None) -> np.ndarray:
    """Give the predicted chance of each event within the horizon, by subject and event."""
    fit, n, horizon = holdout.fit, len(holdout.since), holdout.horizon
    timeline = holdout.ahead(horizon)
    fit.check_size(n * len(fit.specification.structure.events))
    # Only the mean over draws is wanted, so each draw needs few paths.
    records = len(timeline.split)
    enough = np.ceil(np.clip(ALL_PATHS / records, *PATHS_EACH) / fit.size)
    n_paths = n_paths or int(np.clip(MOST_PATHS // records, 1, enough))
    question = Question(timeline, ["probability"], np.array([horizon]), np.arange(n))
    return expectations(fit, question, n_paths, "risks")[0].mean(0)[..., 0]


def _risk_scores(holdout: Holdout, n_paths: int | None) -> dict[str, Any]:
    structure = holdout.fit.specification.structure
    risk, (wait, outcome) = _risks(holdout, n_paths), holdout.outcomes()
    wait[structure.hidden | ~holdout.can_have()] = np.nan
    scores = np.full((3, len(structure.events)), np.nan)
    for k, own in enumerate(~np.isnan(wait.T)):
        seen = wait[own, k], outcome[own, k], holdout.horizon
        if own.any() and np.isfinite(overall := censoring.observed_risk(*seen)[0]):
            known = outcome[own, k], censoring.censoring_weights(*seen)
            scores[:, k] = (
                censoring.brier_score(risk[own, k], *known),
                censoring.brier_score(np.array(overall), *known),
                censoring.area_under_curve(risk[own, k], *known),
            )
    each = {"risk": risk, "wait": wait, "outcome": outcome}
    return {
        **{
            name: ("event", x)
            for name, x in zip(("brier", "null_brier", "auc"), scores, strict=True)
        },
        **{name: (("subject", "event"), x) for name, x in each.items()},
        "event": list(structure.events),
    }


@takes_options
def score(
    idata: xr.DataTree,
    data: EventData,
    since: Any,
    horizon: Any,
    windows: int = 1,
    *,
    in_sample: bool = False,
    n_paths: int | None = None,
    **options: Any,
) -> xr.Dataset:
    """Score what happened in (since, since + horizon], for the subjects still followed at `since`.

    Each subject's frailty and unseen state are conditioned on its record until then, whether or
    not it was in the fit.

    Parameters
    ----------
    idata : DataTree
        A fit to ``data.until(since)``, or to other subjects.
    data : EventData
        The whole records.
    since : float or date
        The landmark. A date is for data that were read from dates.
    horizon : float or duration
    windows : int
        Split the horizon into this many equal parts. One long sequence needs 20 or more, for
        `compare_scores` to give a standard error.
    in_sample : bool
        Allow a period that the fit has seen.
    n_paths, **options
        See `mean_cumulative`.

    Returns
    -------
    Dataset
        ``log_score``
            By ``subject`` and ``window``: the log of the mean over draws of the window's
            likelihood, given the path before it. Higher is better. A visit or a count belongs to
            the window in which its interval ends.
        ``brier``, ``null_brier``, ``auc``
            By ``event``, for having it within the horizon, among those who still can, and weighted
            for censoring. The end of a path is a competing risk. ``null_brier`` gives everyone the
            observed risk. They are NaN for a hidden event, or if nobody is followed to the horizon.
        ``risk``, ``wait``, ``outcome``
            By ``subject`` and ``event``: the prediction, and what was seen when. The outcome is 1
            for the event, 2 for the end of the path, and otherwise 0. A wait past the horizon is
            inf, and that of a subject who is off risk at `since`, or past the event, is NaN.

        Visits, bounds, and counts whose intervals cross an end of the horizon do not show who had
        an event in it, so they have only ``log_score``. Risks assume the logged actions. Where
        paths end within the horizon that log gives them away, so risks need ``actions=``.

    Examples
    --------
    >>> data = pr.EventData.from_intervals(pr.load_data("cgd"))
    >>> scores = pr.score(idata, data, since=150, horizon=100, model=model, in_sample=True)
    >>> scores["log_score"].dims
    ('subject', 'window')
    """
    if not isinstance(windows, int | np.integer) or windows < 1:
        raise ValueError(f"windows is the number of parts of the horizon, not {windows!r}.")
    holdout = Holdout(idata, data, since, horizon, in_sample, options)
    edges = np.linspace(0, holdout.horizon, windows + 1)
    _ = holdout.fit.given_paths
    variables: dict[str, Any] = {"log_score": (("subject", "window"), _log_scores(holdout, edges))}
    if holdout.shows_events and holdout.has_plan:
        variables |= _risk_scores(holdout, n_paths)
    coords = {"subject": holdout.data.subjects, "window": np.arange(windows)}
    attrs = {"horizon": holdout.horizon, "unit": data.axis.unit or ""}
    attrs["seen"] = "exact times" if data.seen is None else data.seen.kind
    return xr.Dataset(variables, coords | {"since": ("subject", holdout.since)}, attrs)


def _stacking_weights(logs: np.ndarray) -> np.ndarray:
    """Find the mixture of models with the best score, from scores by point and model."""
    chances, size = softmax(logs[np.isfinite(logs).any(1)], axis=1), logs.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        # Its least value is where the weights add up to 1, so that needs no constraint.
        mixed = np.maximum(chances @ weights, 1e-100)
        return weights.sum() - np.log(mixed).mean(), 1 - (chances / mixed[:, None]).mean(0)

    start, bounds = np.full(size, 1 / size), [(0, 1)] * size
    weights = minimize(loss, start, jac=True, bounds=bounds, method="SLSQP", tol=1e-14).x
    return weights / weights.sum()


def _refuse_other_periods(scores: Mapping[Any, xr.Dataset]) -> None:
    if not isinstance(scores, Mapping) or not all(
        isinstance(x, xr.Dataset) and "log_score" in x for x in scores.values()
    ):
        raise TypeError("Pass a dict from each model's name to its result from pr.score.")
    (first, own), *others = scores.items()
    for name, other in others:
        same = all(np.array_equal(own[x], other[x]) for x in ("subject", "window", "since"))
        if not same or own.attrs != other.attrs:
            raise ValueError(
                f"{listing([first, name])} were not scored on the same data. Give pr.score the "
                "same data, since, horizon and windows for each."
            )


@np.errstate(invalid="ignore")
def compare_scores(scores: Mapping[Any, xr.Dataset]) -> pd.DataFrame:
    """Rank models by their log scores on one period, as ``az.compare`` does by LOO.

    Standard errors come from the spread between subjects, or with under 20 of them between all
    their windows.

    Parameters
    ----------
    scores : dict
        Each model's name, and its result from `score`.

    Returns
    -------
    pandas.DataFrame
        A row for each model, with the best first: its ``rank``, its total ``elpd`` with ``se``, its
        ``elpd_diff`` from the best with ``dse``, and its stacking ``weight``.

    Examples
    --------
    >>> data = pr.EventData.from_intervals(pr.load_data("cgd"))
    >>> own = pr.score(idata, data, since=150, horizon=100, model=model, in_sample=True)
    >>> list(pr.compare_scores({"frailty": own}).columns)
    ['rank', 'elpd', 'se', 'elpd_diff', 'dse', 'weight']
    """
    _refuse_other_periods(scores)
    logs = np.stack([x["log_score"].transpose("subject", ...) for x in scores.values()], -1)
    logs = logs.reshape(len(logs), -1, len(scores))
    logs = logs.sum(1) if len(logs) >= MANY_SUBJECTS else logs.reshape(-1, len(scores))
    if len(logs) < 2:
        raise ValueError(
            "One subject and one window give no standard error. Pass pr.score windows=20 or more."
        )
    order = np.argsort(-logs.sum(0), kind="stable")
    logs, root = logs[:, order], np.sqrt(len(logs))
    behind = logs - logs[:, :1]
    columns = {"rank": np.arange(len(order)), "elpd": logs.sum(0), "se": root * logs.std(0, ddof=1)}
    columns |= {"elpd_diff": behind.sum(0), "dse": root * behind.std(0)}
    names = [list(scores)[k] for k in order]
    return pd.DataFrame(columns | {"weight": _stacking_weights(logs)}, names)
