"""Weights for censoring, and the scores of predicted risks that use them.

Each subject has a `time`, and an `outcome` then: `NONE`, `EVENT`, or `COMPETING` if its path ended
without the event. A time past the horizon is inf.
"""

import numpy as np

NONE, EVENT, COMPETING = 0, 1, 2


def censoring_weights(time: np.ndarray, outcome: np.ndarray, horizon: float) -> np.ndarray:
    """Give 1 over the reverse Kaplan-Meier chance of being followed, or 0 for a censored subject.

    An event comes before a censoring at the same time. Subjects who leave at the horizon count as
    censored only if more go on. Otherwise a study that ends then would have few left to weigh.
    """
    censored = (outcome == NONE) & (time <= horizon)
    if (censored & (time == horizon)).sum() >= (time > horizon).sum():
        censored &= time < horizon
    moments, leaving = np.unique(time[censored], return_counts=True)
    staying = len(time) - np.searchsorted(np.sort(time), moments, "right")
    followed = np.append(1.0, np.cumprod(staying / (staying + leaving)))
    chance = followed[np.searchsorted(moments, time)]
    return np.where(censored, 0.0, 1 / np.where(censored, 1.0, chance))


def brier_score(risk: np.ndarray, outcome: np.ndarray, weight: np.ndarray) -> float:
    """Give the weighted mean of the squared errors."""
    return float(np.mean(weight * ((outcome == EVENT) - risk) ** 2))


def area_under_curve(risk: np.ndarray, outcome: np.ndarray, weight: np.ndarray) -> float:
    """Give the chance that a subject with the event had a higher risk than one without."""
    rank = np.unique(risk, return_inverse=True)[1]
    cases, controls = (np.bincount(rank, weight * x) for x in (outcome == EVENT, outcome != EVENT))
    pairs = cases.sum() * controls.sum()
    return float(cases @ (controls.cumsum() - controls / 2) / pairs) if pairs else np.nan


def observed_risk(time: np.ndarray, outcome: np.ndarray, horizon: float) -> tuple[float, float]:
    """Give the Aalen-Johansen risk, and the number of uncensored subjects that it is worth."""
    weight = censoring_weights(time, outcome, horizon)
    if not np.isclose(weight.mean(), 1):
        return np.nan, np.nan
    return float(np.mean(weight * (outcome == EVENT))), weight.sum() ** 2 / (weight @ weight)
