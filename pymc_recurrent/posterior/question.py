"""What is asked of a predictor at each draw, and the form of its answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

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
    time_alive : ndarray
        The time before the path ended, in a single column.
    """

    events: np.ndarray
    probability: np.ndarray
    occupancy: np.ndarray
    time_in_state: np.ndarray
    time_alive: np.ndarray


@dataclass(frozen=True, eq=False)
class Question:
    """Some `fields` of a `Prediction`, for the open rows of a timeline.

    Attributes
    ----------
    times : ndarray
        In any order. They count from each subject's first open row, or from 0 on the `study_clock`.
    group : ndarray of int
        Each subject's. The answer is the mean over each group.
    each_frailty : bool
        Give every subject one draw of its frailty. Otherwise the frailty is averaged over.
    """

    timeline: Timeline
    fields: Sequence[str]
    times: np.ndarray
    group: np.ndarray
    each_frailty: bool = False
    study_clock: bool = False

    @cached_property
    def grid(self) -> np.ndarray:
        """The distinct times in order, on which predictors work."""
        return np.unique(self.times.astype(np.float64))

    def read(self, prediction: Prediction) -> list[np.ndarray]:
        """Take the fields that were asked for, by group, event or state, and time."""
        order = np.searchsorted(self.grid, self.times)
        return [getattr(prediction, field)[:, order].swapaxes(1, 2) for field in self.fields]
