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
    index_event : ndarray of int
        The event at entry, or -1.
    has_past : ndarray of bool
        Events may have happened before entry.
    from_zero : ndarray of bool
        By timer: it has run since time 0, and not since `origin`.
    repaired : ndarray of bool
        By timer: its virtual age is q times `origin`.
    brings : ndarray of bool
        By timer: its ``at_entry`` applies.
    """

    state: np.ndarray
    origin: np.ndarray
    counts: np.ndarray
    index_event: np.ndarray
    has_past: np.ndarray
    from_zero: np.ndarray
    repaired: np.ndarray
    brings: np.ndarray

    def since(self, timer: int) -> np.ndarray:
        """Give when each subject's clock in a timer last restarted."""
        return np.where(self.from_zero[:, timer], 0.0, self.origin)
