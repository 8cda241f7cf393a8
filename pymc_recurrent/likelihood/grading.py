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

    def at(self, piece: Any, begin: Any, end: Any, shares: np.ndarray) -> tuple[Any, Any]:
        """Give the age, and its rate of change, at some shares of each step.

        Steps run between shares of a piece.
        """
        last, lowest = (pt.constant(x)[piece][:, None] for x in (self._last, self._lowest))
        length = (end - begin)[:, None] * (1 - lowest)
        s = lowest + (1 - lowest) * begin[:, None] + length * shares
        age = last * exp(pt.maximum(2 - 2 / s, LEAST_LOG))
        return age, age * 2 / s**2 * length

    def nodes(
        self, piece: Any, begin: Any, end: Any, order: int
    ) -> tuple[TensorVariable, TensorVariable]:
        """Give the age and the weight, by step and node."""
        nodes, weights = gauss_legendre(order)
        age, rate = self.at(piece, begin, end, nodes)
        return age, rate * weights


class BothWays:
    """Pieces that are graded towards a `zero` before them, and towards a `pole` after them.

    Shares from 0 to 1 cover the first part of a piece, and those from 1 to 2 the rest. That is a
    `Grading` of reversed time.

    Attributes
    ----------
    nearness : ndarray
        By piece and part. It is 0 for a part with no length.
    """

    def __init__(self, start: Any, stop: Any, zero: np.ndarray, pole: np.ndarray) -> None:
        width = stop - start
        middle = np.where(start - zero < width, start + width / 2, start)
        turn = np.where(pole - stop < width, middle, stop)
        first, last, singular = (
            np.column_stack([x, -y]).ravel() for x, y in ((start, stop), (turn, turn), (zero, pole))
        )
        self._grading = Grading(first, last, [singular])
        self.nearness = self._grading.nearness.reshape(-1, 2)

    def at(self, piece: Any, begin: Any, end: Any, shares: np.ndarray) -> tuple[Any, Any, Any]:
        """Give each step's origin, and at some shares of it, the time from there and its rate."""
        is_reversed = begin >= 1
        part, sign = 2 * piece + is_reversed, pt.switch(is_reversed, np.float64(-1), np.float64(1))
        begin, end = (pt.switch(is_reversed, 2 - x, x) for x in (begin, end))
        age, rate = self._grading.at(part, begin, end, shares)
        origin = sign * pt.constant(self._grading.origin)[part]
        return origin, sign[:, None] * age, sign[:, None] * rate


class StepsOf:
    """Finds the steps of some pieces, from the `piece` of each step. Those are in order."""

    def __init__(self, piece: TensorVariable, pieces: int) -> None:
        self._sizes = pt.zeros(pieces, "int64")[piece].inc(1)
        self._first = self._sizes.cumsum() - self._sizes

    def pairs(self, piece: np.ndarray) -> tuple[TensorVariable, TensorVariable]:
        """Pair each entry of `piece` with each of its steps."""
        entry, rank = runs_of(self._sizes[piece])
        return entry, self._first[piece][entry] + rank

    def offsets(self, piece: np.ndarray) -> TensorVariable:
        """Give for each entry what must be added to a step, to find its place in the `pairs`."""
        sizes = self._sizes[piece]
        return sizes.cumsum() - sizes - self._first[piece]


def runs_of(sizes: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Give for each member of some runs its run, and its rank in that run."""
    run = pt.repeat(pt.arange(sizes.shape[0]), sizes)
    return run, pt.arange(run.shape[0]) - (sizes.cumsum() - sizes)[run]
