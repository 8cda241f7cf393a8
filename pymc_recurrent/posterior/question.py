"""What is asked of a predictor at each draw, and the form of its answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import exprel

from pymc_recurrent.simulation.arrays import Prices, Tally
from pymc_recurrent.simulation.timeline import Timeline


class Prediction(NamedTuple):
    """Expectations by group of subjects, time, and event or state.

    Attributes
    ----------
    events : ndarray
        The mean count.
    probability : ndarray
        The chance of at least one event.
    occupancy, time_in_state : ndarray
    time_alive, cost : ndarray
        The time before the path ended, and what was paid, each in a single column.
    """

    events: np.ndarray
    probability: np.ndarray
    occupancy: np.ndarray
    time_in_state: np.ndarray
    time_alive: np.ndarray
    cost: np.ndarray

    @classmethod
    def of(cls, tally: Tally, paths: Any, absorbing: np.ndarray) -> "Prediction":
        """Average the `paths` of each group in a tally."""
        share = 1 / paths if np.ptp(paths) else 1 / np.max(paths)
        sums = tally.counts, tally.firsts, tally.entries, tally.entry_times, tally.costs[..., None]
        count, first, occupancy, entered, cost = (
            (x.cumsum(1) if len(tally.grid) > 1 else x) * share for x in sums
        )
        cost += (
            occupancy @ tally.prices.rates[:, None] * discounted(tally.grid, tally.prices)[:, None]
        )
        spent = np.maximum(occupancy * tally.grid[:, None] - entered, 0)
        alive = np.maximum(spent @ np.append(~absorbing, -1.0)[:, None], 0)
        occupancy, in_state = occupancy[..., :-1].clip(0, 1), spent[..., :-1]
        return cls(count, first.clip(0, 1), occupancy, in_state, alive, cost)


def discounted(time: np.ndarray, prices: Prices) -> np.ndarray:
    """Give the present value of paying at a rate of 1 until some time."""
    return time * exprel(-prices.discount * time)


@dataclass(frozen=True, eq=False)
class Question:
    """Some `fields` of a `Prediction`, for the open rows of a timeline.

    Attributes
    ----------
    times : ndarray
        In any order. They count from the timeline's `zero`.
    group : ndarray of int
        Each subject's. The answer is the mean over each group.
    each_frailty : bool
        Give every subject one draw of its frailty. Otherwise the frailty is averaged over.
    prices : Prices, optional
    """

    timeline: Timeline
    fields: Sequence[str]
    times: np.ndarray
    group: np.ndarray
    each_frailty: bool = False
    prices: Prices | None = None

    @cached_property
    def grid(self) -> np.ndarray:
        """The distinct times in order, on which predictors work."""
        return np.unique(self.times.astype(np.float64))

    def read(self, prediction: Prediction) -> list[np.ndarray]:
        """Take the fields that were asked for, by group, event or state, and time."""
        order = np.searchsorted(self.grid, self.times)
        return [getattr(prediction, field)[:, order].swapaxes(1, 2) for field in self.fields]
