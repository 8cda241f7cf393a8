"""Integrate a frailty out, and draw it given a path, from nothing but its law's density.

A subject has n events, and an integrated hazard H, for each power a of its frailty u. They weigh u
by the product over powers of u**(a n) exp(-u**a H). With log u = scale * x, the log of that weight
is concave in x. So is the law's own, and both methods rely on that.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import UNCOMPILED, double_precision
from pymc_recurrent.graph.identities import held
from pymc_recurrent.ops.bisection import bisect
from pymc_recurrent.ops.simd_exp import exp

LARGEST_EXPONENT = 600.0
DEPTH = 30.0
"""How far the log density falls from its mode to the ends of the quadrature."""
MODE_SPAN = 12.0
"""The mode is found by bisection in asinh(x), which cannot fail as Newton's method can."""
DISTANCE_SPAN = 14.0
"""Distances from the mode are found by bisection in their log."""


class Effort(NamedTuple):
    """The nodes of a quadrature, and the steps of the bisections that place them."""

    nodes: int
    mode_steps: int
    distance_steps: int


FULL, ROUGH = Effort(64, 34, 12), Effort(48, 14, 7)
"""The second is for a weight that is itself only a guide to where the nodes should go."""


class Law(Protocol):
    """The two formulas of a `Frailty` that these methods read."""

    def scale(self, spread: Any) -> Any:
        """Give log u over x."""

    def log_density(self, x: Any, spread: Any) -> Any:
        """Give the log density of x."""


class Evidence(NamedTuple):
    """What the paths say of the frailties. Each field has a vector by subject for each power."""

    powers: Sequence[Any]
    counts: Sequence[Any]
    exposures: Sequence[Any]


def _capped(exponent: TensorVariable) -> TensorVariable:
    return pt.minimum(exponent, LARGEST_EXPONENT)


def _capped_with_slope(exponent: TensorVariable) -> TensorVariable:
    """Keep the gradient past the cap. Without it, the search for the mode would run on outwards."""
    return exponent - held(pt.maximum(exponent - LARGEST_EXPONENT, 0.0))


class Grid(NamedTuple):
    """For each subject, nodes x = centre + width sinh(t) at even steps of t, from end to end."""

    centre: Any
    width: Any
    lowest: Any
    highest: Any
    nodes: int

    def points(self) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
        """Give x by node and subject, the slope of sinh there, and the width times the step."""
        ends = self.lowest, self.highest
        first, last = (pt.arcsinh((end - self.centre) / self.width) for end in ends)
        exp_t = exp(first + (last - first) * np.linspace(0, 1, self.nodes)[:, None])
        x = self.centre + self.width * (exp_t - 1 / exp_t) / 2
        return x, (exp_t + 1 / exp_t) / 2, self.width * (last - first) / (self.nodes - 1)

    def refined(self, shares: TensorVariable, nodes: int) -> "Grid":
        """Move to the peak of a density that gives the nodes those shares."""
        (x, slope, step), shares = self.points(), held(shares)
        found = shares.sum(0) > 0.5
        # The moments of its square are less swayed by a long tail.
        shares = shares**2 / slope / pt.maximum((shares**2 / slope).sum(0), 1e-300)
        mean, spacing = (shares * x).sum(0), (shares * slope).sum(0) * step
        # A peak that falls between two nodes shows no spread, but is about as wide as their gap.
        width = pt.sqrt((shares * (x - mean) ** 2).sum(0) + spacing**2 / 8)
        mean, width = pt.switch(found, mean, self.centre), pt.switch(found, width, self.width)
        highest = pt.maximum(self.highest, mean + pt.minimum(12 * width, 16 * spacing))
        lowest = pt.minimum(self.lowest, mean - 12 * width)
        return Grid(mean, width, lowest, highest, nodes)


class Joint:
    """The log density of each subject's x, times the weight that its path gives to it."""

    def __init__(
        self,
        law: Law,
        spread: TensorVariable,
        evidence: Evidence,
        effort: Effort = FULL,
        slope: Any = None,
    ) -> None:
        """A `slope` takes the place of the one that the counts give."""
        self._effort = effort
        self._law, self._spread, self._exposures = law, spread, evidence.exposures
        self._rates = [law.scale(spread) * power for power in evidence.powers]
        self._slope = pt.add(*map(pt.mul, self._rates, evidence.counts)) if slope is None else slope

    def __call__(self, x: TensorVariable, capped: Callable = _capped) -> TensorVariable:
        """Evaluate it, where the last axis of `x` is the subjects."""
        value = self._law.log_density(x, self._spread) + self._slope * x
        for rate, exposure in zip(self._rates, self._exposures, strict=True):
            value -= exposure * exp(capped(rate * x))
        return value

    @cached_property
    def mode(self) -> TensorVariable:
        """Where it is highest."""

        def rises(point: TensorVariable) -> TensorVariable:
            x = pt.sinh(point)
            slope = pt.grad(self(x, _capped_with_slope).sum(), x)
            # A formula may overflow far out, where the density can only be falling away.
            return pt.switch(pt.isnan(slope), x < 0, slope > 0)

        return pt.sinh(bisect(rises, tuple(self._slope.shape), MODE_SPAN, self._effort.mode_steps))

    def distances(self, *falls: float) -> TensorVariable:
        """Give how far from the mode it has fallen by at least each amount: left, then right."""
        side = np.repeat([-1.0, 1.0], len(falls))[:, None]
        floor = held(self(self.mode)) - np.tile(falls, 2)[:, None]
        found = bisect(
            lambda point: self(self.mode + side * exp(point)) > floor,
            (len(side), self.mode.shape[0]),
            DISTANCE_SPAN,
            steps := self._effort.distance_steps,
        )
        return pt.exp(found + DISTANCE_SPAN * 0.5**steps)

    def grid(self, depth: float = DEPTH) -> Grid:
        """Place nodes that resolve its peak, and reach until it has fallen by the `depth`."""
        distances, mode = self.distances(0.5, depth), self.mode
        width = pt.minimum(distances[0], distances[2])
        return Grid(mode, width, mode - distances[1], mode + distances[3], self._effort.nodes)

    def log_integral(self) -> TensorVariable:
        """Apply the trapezoid rule of its `grid`."""
        x, slope, step = self.grid().points()
        heights = self(x)
        peak = held(heights.max(0))
        return peak + pt.log((pt.exp(heights - peak) * slope).sum(0) * step)


class Compiled:
    """A law's `Joint` as functions of arrays, each compiled when it is first needed."""

    @double_precision()
    def __init__(self, law: Law, powers: int) -> None:
        spread, *vectors = self._inputs = [pt.dvector() for _ in range(1 + 3 * powers)]
        evidence = Evidence(*(vectors[k * powers : (k + 1) * powers] for k in range(3)))
        self._joint, self._scale = Joint(law, spread, evidence), law.scale(spread) + 0 * spread

    def _function(self, outputs: Any, *first: Any) -> Callable:
        return pytensor.function(
            [*first, *self._inputs], outputs, mode="NUMBA", on_unused_input="ignore"
        )

    @cached_property
    @double_precision()
    def _envelope(self) -> Callable:
        joint = self._joint
        return self._function([self._scale, joint.mode, joint(joint.mode), joint.distances(1.0)])

    @cached_property
    @double_precision()
    def _height(self) -> Callable:
        return self._function(self._joint(x := pt.dvector()), x)

    @cached_property
    @double_precision()
    def _log_integral(self) -> Callable:
        return self._function(self._joint.log_integral())

    def log_integral(self, spread: np.ndarray, evidence: Evidence) -> np.ndarray:
        """Integrate each subject's x out."""
        return self._log_integral(*_table(spread, evidence))

    def draw_logs(
        self, rng: np.random.Generator, spread: np.ndarray, evidence: Evidence, replicates: int
    ) -> np.ndarray:
        """Draw log u exactly, by subject and replicate.

        It is by rejection, under a cover that is flat until the log density has fallen by 1 on each
        side of the mode, and exponential beyond.
        """
        table = _table(spread, evidence)
        scale, mode, peak, (left, right) = self._envelope(*table)
        result = np.full(len(spread) * replicates, np.nan)
        pending = np.flatnonzero(np.repeat(np.isfinite(peak), replicates))
        while len(pending):
            own = pending // replicates
            side, place = rng.random((2, len(own)))
            beyond, margin = rng.exponential(size=(2, len(own)))
            unit = np.where(side * (left + right)[own] < left[own], -left[own], right[own])
            place *= 1 + 1 / np.e
            fall = np.where(place < 1, 0.0, 1 + beyond)
            x = mode[own] + unit * np.where(place < 1, place, fall)
            accepted = peak[own] - fall - margin < self._height(x, *table.take(own, axis=1))
            result[pending[accepted]], pending = x[accepted], pending[~accepted]
        return scale[:, None] * result.reshape(-1, replicates)


compiled = cache(Compiled)


def _table(spread: np.ndarray, evidence: Evidence) -> np.ndarray:
    return np.array([spread, *(vector for field in evidence for vector in field)], np.float64)


@cache
@double_precision()
def check_density(law: Any) -> None:
    """Refuse a law whose density these methods would integrate or draw from wrongly."""
    spread, zeros = pt.constant(np.array([0.3, 1.0, 2.0])), np.zeros(3)
    x = np.linspace(-20, 20, 2001)[:, None]
    with np.errstate(all="ignore"):
        heights = law.log_density(pt.constant(x + zeros), spread).eval(mode=UNCOMPILED)
        is_convex = np.diff(heights, 2, axis=0) > 1e-9 * (1 + abs(heights[1:-1]))
        joint = Joint(law, spread, Evidence([1.0], [zeros], [zeros]))
        mass = np.exp(joint.log_integral().eval(mode=UNCOMPILED))
    if is_convex.any():
        raise ValueError(
            f"{law.__name__}.log_density is not concave in x, so the frailty cannot be integrated "
            "out. Sample it instead: add u[pr.index('subject')] to log_hr."
        )
    if not np.allclose(mass, 1, 0, 1e-5):
        raise ValueError(
            f"{law.__name__}.log_density integrates to {mass[abs(mass - 1).argmax()]:.6g}, not 1. "
            "It must be the log density of x = log(u) / scale, with its constant."
        )
