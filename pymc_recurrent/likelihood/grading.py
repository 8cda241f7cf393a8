"""Place Gauss nodes in pieces of time, closer together where a hazard may be infinite."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks import Clock
from pymc_recurrent.graph.terms import TIME
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre
from pymc_recurrent.ops.short_steps import Nodes

FAR = 100
"""Where no hazard is infinite, ages count from this many widths before their piece."""
MISSED, MISSED_BY_A_FAMILY = 1e-6, 1e-2
"""The share of a piece's exposure that the nodes may miss. A family can hide no small peak."""
TINY = 1e-200


def may_be_infinite(clock: Clock) -> bool:
    """Tell whether a hazard may be infinite at age 0."""
    return not clock.hazard.regular_at_zero or TIME in clock.terms


def misses_a_peak(clock: Clock, found: Any, exact: Any) -> TensorVariable:
    """Mark the pieces in which the exposure that was `found` at the nodes is not the exact one."""
    allowed = MISSED if clock.needs_quadrature else MISSED_BY_A_FAMILY
    return abs(found - exact) > allowed * exact + TINY


class Grading:
    """Pieces (start, stop], before which a hazard may be infinite at each of some `zeros`.

    Attributes
    ----------
    origin : ndarray
        The time from which the ages of each piece's nodes count.
    nearness : ndarray
        It is 1 for a piece that starts at its origin, and falls to 0 far from there.
    """

    def __init__(self, start: np.ndarray, stop: np.ndarray, zeros: Iterable[np.ndarray]) -> None:
        width = stop - start
        self.origin = np.max([start - FAR * width, *zeros], axis=0)
        self._first, self._last = start - self.origin, stop - self.origin
        self.nearness = np.divide(width, self._last, out=np.zeros(len(width)), where=width > 0)

    def nodes(self, steps: Any, order: int, chosen: np.ndarray | None = None) -> list[Any]:
        """Give the piece, age and weight of `order` nodes in each step of the `chosen` pieces."""
        pieces = steps, self._first, self._last
        own = pieces if chosen is None else (x[chosen] for x in pieces)
        return Nodes()(*own, np.array(gauss_legendre(order)))
