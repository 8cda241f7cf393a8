"""The Mills ratio S(w) / f(w) of the standard generalised gamma, for w >= 0.

It gives the tails of Gamma, LogNormal and GeneralizedGamma without ever forming a small
probability. The ratio is the integral over u > 0 of exp(-drop(u)), where

    drop(u) = log f(w) - log f(w + u) = slope u + bend u**2 exprel2(q u),
    slope = w exprel(q w),  bend = exp(q w).

That integrand is smooth for every q, 0 included, so one fixed Gauss-Legendre rule covers all cases
with no loop that depends on the arguments. The rule stops where the drop reaches `DEPTH`, or, for
negative q, where the integrand has become a pure exponential whose tail is known.
"""

import math
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.ops import simd
from pymc_recurrent.ops.backends import ValueAndJacobian, use_kernel
from pymc_recurrent.ops.identities import held
from pymc_recurrent.ops.special import exprel, exprel2, gauss_legendre, logrel

NODES, WEIGHTS = gauss_legendre(40)
DEPTH = 38.0
LARGEST_EXPONENT = 300.0
"""The cap on q w, which keeps squares finite. The log density there is below -1e120."""


def _symbolic(w: TensorVariable, q: TensorVariable) -> TensorVariable:
    exponent = pt.switch(q * w > LARGEST_EXPONENT, LARGEST_EXPONENT, q * w)
    slope, bend = w * exprel(exponent), pt.exp(exponent)
    negative, positive = pt.maximum(-q, 0.0), pt.maximum(q, 0.0)
    linear = 2 * slope - DEPTH * negative
    root = pt.sqrt(pt.square(linear) + 8 * DEPTH * (slope * negative + bend))
    reach = 4 * DEPTH / pt.maximum(linear + root, 1e-300)
    reach = reach * (1 + positive * reach / 2)
    reach = reach * logrel(positive * reach)
    has_tail = negative * reach > DEPTH
    reach = held(pt.switch(has_tail, DEPTH / pt.switch(has_tail, negative, 1.0), reach))

    u = reach[..., None] * np.append(NODES, 1.0)
    drop = slope[..., None] * u + bend[..., None] * pt.square(u) * exprel2(q[..., None] * u)
    weights = reach[..., None] * np.append(WEIGHTS, 0.0)
    weights += pt.switch(has_tail, -q, 0.0)[..., None] * np.append(0 * WEIGHTS, 1.0)
    return pt.log((weights * pt.exp(-drop)).sum(-1))


_series = simd.polynomial([1 / math.factorial(k + 2) for k in range(10)])
_series_slope = simd.polynomial([(k + 1) / math.factorial(k + 3) for k in range(10)])


@simd.inlined
def exprel2_and_slope(x: float) -> tuple[float, float]:
    """Compute (e**x - 1 - x) / x**2 and its derivative."""
    _, grown = simd.exp_and_expm1(x)
    inverse = 1.0 / x
    value = (grown - x) * inverse * inverse
    slope = (grown * inverse - 2.0 * value) * inverse
    near, near_slope = _series(x), _series_slope(x)
    small = abs(x) < 0.15
    return (near if small else value), (near_slope if small else slope)


@simd.inlined
def _node(u: float, q: float, slope: float, bend: float) -> tuple[float, float, float]:
    value, derivative = exprel2_and_slope(q * u)
    curve = bend * u * u * value
    return simd.exp(-slope * u - curve), curve, bend * u * u * u * derivative


@numba.njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy", _nrt=False)
def _moments(reach: float, q: float, slope: float, bend: float) -> tuple[float, ...]:
    mass = mean_u = mean_curve = mean_twist = 0.0
    for i in range(len(NODES)):
        u = reach * NODES[i]
        density, curve, twist = _node(u, q, slope, bend)
        weight = WEIGHTS[i] * density
        mass += weight
        mean_u += weight * u
        mean_curve += weight * curve
        mean_twist += weight * twist
    return mass * reach, mean_u * reach, mean_curve * reach, mean_twist * reach


@numba.njit(cache=True, fastmath=False, error_model="numpy", _nrt=False)
def log_mills_scalar(w: float, q: float) -> tuple[float, float, float]:
    """Compute the log ratio and its derivatives in w and in q."""
    x = min(q * w, LARGEST_EXPONENT)
    bend, grown = simd.exp_and_expm1(x)
    ratio = grown / x if x != 0 else 1.0
    ratio_slope = (bend - ratio) / x if abs(x) > 1 else ratio - exprel2_and_slope(x)[0]
    slope, negative = w * ratio, max(-q, 0.0)
    linear = 2 * slope - DEPTH * negative
    root = math.sqrt(linear * linear + 8 * DEPTH * (slope * negative + bend))
    reach = 4 * DEPTH / max(linear + root, 1e-300)
    if q > 1e-100:
        reach = simd.log1p(q * reach * (1 + q * reach / 2)) / q
    has_tail = negative * reach > DEPTH
    reach = DEPTH / negative if has_tail else reach

    mass, u, curve, twist = _moments(reach, q, slope, bend)
    if has_tail:
        density, end_curve, end_twist = _node(reach, q, slope, bend)
        tail = negative * density
        mass, u, curve = mass + tail, u + tail * reach, curve + tail * end_curve
        twist += tail * end_twist + density
    by_q = w * w * ratio_slope * u + w * curve + twist
    return math.log(mass), -(bend * u + q * curve) / mass, -by_q / mass


@numba.njit(cache=True, fastmath=False, error_model="numpy")
def _kernel(w: np.ndarray, q: np.ndarray) -> tuple[np.ndarray, ...]:
    value, by_w, by_q = np.empty(w.shape), np.empty(w.shape), np.empty(w.shape)
    for i in np.ndindex(w.shape):
        value[i], by_w[i], by_q[i] = log_mills_scalar(w[i], q[i])
    return value, by_w, by_q


class LogMills(ValueAndJacobian):
    """The log Mills ratio and its two derivatives, for arrays of one shape."""

    def build_inner_graph(self, w: Any, q: Any) -> list[Variable]:  # type: ignore[override]
        value = _symbolic(w, q)
        return [value, *pt.grad(value.sum(), [w, q])]

    def lifted(self, w: Any, q: Any) -> list[Variable]:
        """Apply the Op to inputs of any shapes that broadcast."""
        return LogMills()(*pt.broadcast_arrays(w, q))  # type: ignore[return-value]


def log_mills(w: TensorVariable, q: TensorVariable) -> TensorVariable:
    """Compute log(S(w) / f(w)) for w >= 0."""
    return LogMills().lifted(w, q)[0]  # type: ignore[return-value]


use_kernel(LogMills, _kernel)
