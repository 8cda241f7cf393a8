"""The density and both tails of a continuous distribution, in logs that do not underflow.

PyMC takes most survival functions as 1 - CDF, which is 0 beyond about exp(-37). Each branch here
gets a safe argument, because the branch that is not taken is differentiated too.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import is_finite, log_of, substitute
from pymc_recurrent.graph.identities import held
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.hazards.base import Hazard, Span
from pymc_recurrent.ops.gamma_tails import gamma_tails
from pymc_recurrent.ops.special import HALF_LOG_2PI

LOG_HALF = math.log(0.5)
_STEPS = np.arange(-29, 35) / 8
TAIL_NODES = np.exp(np.pi / 2 * np.sinh(_STEPS))
TAIL_WEIGHTS = np.pi / 16 * np.cosh(_STEPS) * TAIL_NODES
"""The exp-sinh rule on (0, inf), for any decay from a power to a double exponential."""
THIN = 1e-5
"""Below this survival, 1 - CDF has lost five digits."""


class Tails(NamedTuple):
    """The logs of the density at a point, and of the mass below and above it."""

    density: Any
    below: Any
    above: Any

    def where(self, condition: Any, otherwise: Sequence[Any]) -> "Tails":
        """Give these values where a condition holds, and `otherwise` elsewhere."""
        pairs = zip(self, otherwise, strict=True)
        return Tails(*(pt.switch(condition, own, other) for own, other in pairs))


type Law = Callable[[TensorVariable], Tails]
"""A distribution, as the function from a point to its `Tails`."""

BEFORE, BEYOND = Tails(-np.inf, -np.inf, 0.0), Tails(-np.inf, 0.0, -np.inf)
"""The values below and above the support."""
INVALID = Tails(np.nan, np.nan, np.nan)


def _complement(x: Any) -> TensorVariable:
    """Compute log(1 - exp(x)), where x may have been rounded up past 0."""
    far, none = x < LOG_HALF, x > -1e-300
    near = pt.switch(none, -np.inf, pt.log(-pt.expm1(pt.switch(far | none, -1.0, x))))
    return pt.switch(far, pt.log1p(-pt.exp(pt.switch(far, x, -1.0))), near)


def _log_sum(parts: Sequence[Any]) -> TensorVariable:
    largest = held(pt.max(pt.stack(parts)))
    largest = pt.switch(is_finite(largest), largest, 0.0)
    total = sum(pt.exp(part - largest) for part in parts)
    return largest + pt.switch(pt.isnan(total), np.nan, log_of(total))


def _minus(larger: Any, smaller: Any) -> TensorVariable:
    """Compute log(exp(larger) - exp(smaller))."""
    return larger + _complement(smaller - pt.switch(larger > -np.inf, larger, 0.0))


def _from_smaller(density: Any, below: Any, above: Any) -> Tails:
    """Compute the larger tail as 1 minus the smaller, so that its log is accurate near 0."""
    left = below < LOG_HALF
    other = _complement(pt.switch(left, below, above))
    return Tails(density, pt.switch(left, below, other), pt.switch(left, other, above))


def _after(lower: Any, inside: Any, law: Law) -> Law:
    """Extend a law below `lower`, where its support begins. `inside` is a safe argument."""
    return lambda x: law(pt.switch(x < lower, inside, x)).where(~(x < lower), BEFORE)


def valid_if(condition: Any, law: Law) -> Law:
    """Give NaN unless a condition holds."""
    return lambda x: law(x).where(condition, INVALID)


def of_hazard(family: Hazard) -> Law:
    """Give the law of a time with this hazard."""
    hazard, valid = family.checked()

    def law(x: TensorVariable) -> Tails:
        age = pt.switch(x > 0, x, 1.0)
        above = -hazard.integral(Span.from_zero(age))
        at_zero = hazard.log_hazard(pt.zeros_like(x)) if hazard.regular_at_zero else np.nan
        before = pt.switch(x < 0, -np.inf, at_zero), *BEFORE[1:]
        return Tails(hazard.log_hazard(age) + above, _complement(above), above).where(x > 0, before)

    return valid_if(valid, law)


def _standard_normal(z: Any) -> list[TensorVariable]:
    return gamma_tails(z, pt.constant(np.float64(0)))


def normal(mu: Any, sigma: Any) -> Law:
    """Give the normal law."""

    def law(x: TensorVariable) -> Tails:
        z = (x - mu) / sigma
        far = -_standard_normal(pt.switch(z < 0, -z, z))[0]
        near, density = _complement(far), -pt.square(z) / 2 - HALF_LOG_2PI - pt.log(sigma)
        return Tails(density, far, near).where(z < 0, (density, near, far))

    return valid_if(sigma > 0, law)


def wald(mu: Any, lam: Any, shift: Any) -> Law:
    """Give the inverse Gaussian law. Its tails are a sum and a difference of Mills ratios."""

    def law(x: TensorVariable) -> Tails:
        age = pt.switch(x > shift, x - shift, mu)
        a, b = (pt.sqrt(lam / age) * (age / mu + sign) for sign in (-1, 1))
        height = -pt.square(a) / 2 - HALF_LOG_2PI
        near, far = -_standard_normal(pt.switch(a < 0, -a, a))[1], -_standard_normal(b)[1]
        below = height + near + pt.softplus(far - near)
        above = height + near + _complement(far - near)
        tails = Tails(
            height + (pt.log(lam) - 3 * pt.log(age)) / 2,
            pt.switch(a < 0, below, _complement(above)),
            pt.switch(a < 0, _complement(below), above),
        )
        return tails.where(x > shift, BEFORE)

    return valid_if((mu > 0) & (lam > 0) & (shift >= 0), law)


def half_cauchy(beta: Any) -> Law:
    """Give the half-Cauchy law."""

    def law(x: TensorVariable) -> Tails:
        density = pt.log(2 / (np.pi * beta)) - pt.log1p(pt.square(x / beta))
        below, above = pt.arctan(x / beta), pt.arctan(beta / pt.switch(x > 0, x, 1.0))
        return _from_smaller(density, log_of(below * (2 / np.pi)), pt.log(above * (2 / np.pi)))

    return valid_if(beta > 0, _after(0.0, beta, law))


def pareto(alpha: Any, lower: Any) -> Law:
    """Give the Pareto law."""

    def law(x: TensorVariable) -> Tails:
        above = alpha * pt.log(lower / x)
        return Tails(pt.log(alpha / x) + above, _complement(above), above)

    return valid_if((alpha > 0) & (lower > 0), _after(lower, 2 * lower, law))


def mixture(weights: Sequence[Any], laws: Sequence[Law]) -> Law:
    """Give the law of a mixture."""
    total = sum(weights)

    def law(x: TensorVariable) -> Tails:
        parts = [[log_of(w / total) + y for y in f(x)] for w, f in zip(weights, laws, strict=True)]
        return _from_smaller(*map(_log_sum, zip(*parts, strict=True)))

    return valid_if((pt.min(pt.stack(weights)) >= 0) & (pt.abs(total - 1) < 1e-5), law)


def truncated(base: Law, lower: Any, upper: Any) -> Law:
    """Give the law between two bounds, either of which may be None."""
    first, last = BEFORE if lower is None else base(lower), BEYOND if upper is None else base(upper)

    def between(a: Tails, b: Tails) -> Any:
        if a is BEFORE or b is BEYOND:
            return b.below if a is BEFORE else a.above
        return pt.switch(a.above < LOG_HALF, _minus(a.above, b.above), _minus(b.below, a.below))

    mass = pt.as_tensor_variable(between(first, last))

    def law(x: TensorVariable) -> Tails:
        at = base(x)
        parts = at.density, between(first, at), between(at, last)
        tails = _from_smaller(*(part - mass for part in parts))
        tails = tails if lower is None else tails.where(x >= lower, BEFORE)
        return tails if upper is None else tails.where(x < upper, BEYOND)

    return valid_if(mass > -np.inf, law)


def affine(base: Law, shift: Any, scale: Any) -> Law:
    """Give the law of shift + scale X."""

    def law(x: TensorVariable) -> Tails:
        density, below, above = base((x - shift) / scale)
        density -= pt.log(pt.abs(scale))
        return Tails(density, below, above).where(scale > 0, (density, above, below))

    return law


def exponentiated(base: Law) -> Law:
    """Give the law of exp(X)."""

    def law(x: TensorVariable) -> Tails:
        log = pt.log(pt.switch(x > 0, x, 1.0))
        density, below, above = base(log)
        before = pt.switch(x < 0, -np.inf, np.nan), *BEFORE[1:]
        return Tails(density - log, below, above).where(x > 0, before)

    return law


def from_density(point: TensorVariable, log_density: Any, log_cdf: Any) -> Law:
    """Give a law from its log density and log CDF, which are expressions of `point`.

    Where the survival is below `THIN`, it is computed by integrating the density.
    """

    def at_nodes(nodes: Any) -> TensorVariable:
        return Lifter(None, {point: nodes})(log_density)

    def law(x: TensorVariable) -> Tails:
        density, below = substitute([log_density, log_cdf], {point: x})
        step = 1e-6 * pt.abs(x) + 1e-12
        decay = held((density - substitute([log_density], {point: x + step})[0]) / step)
        falls = (decay > 0) & (decay < np.inf)
        scale = pt.reciprocal(pt.switch(falls, decay, 1.0))
        counts = held(at_nodes(x + scale * TAIL_NODES)) > density - 200
        heights = at_nodes(x + pt.switch(counts, scale * TAIL_NODES, 0.0))
        level = held(pt.switch(falls, density, 0.0))
        area = (TAIL_WEIGHTS * pt.exp(pt.switch(counts & falls, heights - level, -np.inf))).sum()
        tail = level + log_of(scale * area)
        # Quadrature fails at the end of a bounded support, so use it only if it matches 1 - CDF.
        rough, plain = -pt.expm1(below), _complement(below)
        thin = falls & (pt.abs(pt.exp(tail) - rough) < 1e-13)
        above = pt.switch(rough < THIN, pt.switch(thin, tail, plain), plain)
        return Tails(density, below, above)

    return law
