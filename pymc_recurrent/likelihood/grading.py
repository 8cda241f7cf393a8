"""Place Gauss nodes in pieces of time, closer together where a hazard may be infinite."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks import Clock
from pymc_recurrent.graph.terms import TIME
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre
from pymc_recurrent.ops.simd_exp import exp

FAR = 100
"""Where no hazard is infinite, ages count from this many widths before their piece."""
LEAST_LOG = -600.0
"""The earliest node is at the exponential of this, as a share of its piece's last age."""


def may_be_infinite(clock: Clock) -> bool:
    """Tell whether a hazard may be infinite at age 0."""
    return not clock.hazard.regular_at_zero or TIME in clock.terms


class Grading:
    """Pieces (start, stop], before which a hazard may be infinite at each of some `zeros`.

    Shares of a piece are even in s, where age = last age * exp(2 - 2 / s). Any power of the age is
    smooth in s, so an infinite hazard keeps a rule's order. Far from 0, s is nearly linear.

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
        first, self._last = start - self.origin, stop - self.origin
        self.nearness = np.divide(width, self._last, out=np.zeros(len(width)), where=width > 0)
        ratio = np.divide(width, first, out=np.full(len(width), np.inf), where=first > 0)
        self._lowest = 2 / (2 + np.log1p(ratio))

    def nodes(
        self, piece: Any, begin: Any, end: Any, order: int
    ) -> tuple[TensorVariable, TensorVariable]:
        """Give the age and the weight, by step and node. Steps run between shares of a piece."""
        nodes, weights = gauss_legendre(order)
        last, lowest = (pt.constant(x)[piece][:, None] for x in (self._last, self._lowest))
        length = (end - begin)[:, None] * (1 - lowest)
        s = lowest + (1 - lowest) * begin[:, None] + length * nodes
        age = last * exp(pt.maximum(2 - 2 / s, LEAST_LOG))
        return age, age * 2 / s**2 * length * weights


def runs_of(sizes: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Give for each member of some runs its run, and its rank in that run."""
    run = pt.repeat(pt.arange(sizes.shape[0]), sizes)
    return run, pt.arange(run.shape[0]) - (sizes.cumsum() - sizes)[run]
