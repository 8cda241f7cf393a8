"""What is found by following subjects through their events."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Walk(NamedTuple):
    """The states that paths go through, and where the paths end.

    Attributes
    ----------
    state : ndarray of int
        During each row.
    over : ndarray of bool
        The rows that come after the path has ended.
    final : ndarray of int
        Each subject's last state.
    ended : ndarray of bool
        The subjects to whom nothing more can happen.
    """

    state: np.ndarray
    over: np.ndarray
    final: np.ndarray
    ended: np.ndarray


class Happenings(NamedTuple):
    """Events or actions, in order. Each holds from a `row` on. See `Structure.happenings`."""

    row: np.ndarray
    time: np.ndarray
    name: np.ndarray
    is_new: np.ndarray


REDUCTION = np.dtype(
    [("timer", "i8"), ("row", "i8"), ("name", "i8"), ("elapsed", "f8"), ("is_first", "?")]
)
"""A moment at which a timer keeps a share of its age, which then holds from a row on.

The timer has aged by `elapsed` since the one before, or since it restarted if this `is_first`.
"""


class Periods(NamedTuple):
    """Runs of rows, from `first` to `last`, through which a timer ran without a restart.

    Attributes
    ----------
    zero, ready : ndarray of float
        The time at which the age is 0, and the time from which the timer can fire.
    passed : list of dict
        For each period, the values that rules passed to its hazard. It is empty without rules.
    renewals : list of tuple
        Each timer and row from which rules set an age.
    reductions : ndarray of REDUCTION
        By timer, and then in order.
    reduced : ndarray of int
        For each period, the reduction whose result adds to its age, or -1. Its `zero` is then that
        of the ageing since.
    """

    timer: np.ndarray
    first: np.ndarray
    last: np.ndarray
    zero: np.ndarray
    ready: np.ndarray
    reduced: np.ndarray
    reductions: np.ndarray
    passed: Sequence[dict[str, Any]] = ()
    renewals: Sequence[tuple[int, int]] = ()
