"""How each subject stands at entry."""

from typing import NamedTuple

import numpy as np


class Entry(NamedTuple):
    """Arrays by subject, and some also by event or by timer.

    Attributes
    ----------
    state : ndarray of int
    origin : ndarray of float
        The time of the latest event, or of the clocks' start.
    counts : ndarray of int
        By event. They include any index event.
    latest : ndarray of float
        By event and action: the value of its `last_time`, before any action in the log.
    index_event : ndarray of int
        The event at entry, or -1.
    has_past : ndarray of bool
        Events may have happened before entry.
    from_zero : ndarray of bool
        By timer: it has run since time 0, and not since `origin`.
    brings : ndarray of bool
        By timer: its memory starts from ``at_entry``.
    updated : ndarray of bool
        By timer: its memory then takes one update, for the event at `origin`.
    """

    state: np.ndarray
    origin: np.ndarray
    counts: np.ndarray
    latest: np.ndarray
    index_event: np.ndarray
    has_past: np.ndarray
    from_zero: np.ndarray
    brings: np.ndarray
    updated: np.ndarray

    def since(self, timer: int) -> np.ndarray:
        """Give when each subject's timer last restarted."""
        return np.where(self.from_zero[:, timer], 0.0, self.origin)
