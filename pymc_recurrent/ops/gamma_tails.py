"""The tails of Gamma, LogNormal and GeneralizedGamma, without ever forming a small probability.

They come from the Mills ratio S(w) / f(w) of the standard generalised gamma, mirrored for w < 0.
The ratio is the integral over u > 0 of exp(-drop(u)), where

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
from pytensor.graph import Apply, Variable
from pytensor.graph.replace import _vectorize_node
from pytensor.tensor import TensorVariable

from pymc_recurrent.ops import simd
from pymc_recurrent.ops.identities import held
from pymc_recurrent.ops.special import (
    exprel,
    exprel2,
    gauss_legendre,
    log_gamma_kernel,
    log_gamma_norm,
    logrel,
)
from pymc_recurrent.ops.value_and_jacobian import ValueAndJacobian

NODES, WEIGHTS = gauss_legendre(40)
DEPTH = 38.0
LARGEST_EXPONENT = 300.0
"""The cap on q w, which keeps squares finite. The log density there is below -1e120."""


def _symbolic_log_mills(w: TensorVariable, q: TensorVariable) -> TensorVariable:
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
def _log_mills(w: float, q: float) -> tuple[float, float, float]:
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


@numba.njit(cache=True, fastmath=False, error_model="numpy", _nrt=False)
def tails_scalar(w: float, q: float, log_norm: float) -> tuple[float, ...]:
    """Compute the cumulative and the log hazard, then the derivatives of each in the arguments."""
    x = min(q * w, 2 * LARGEST_EXPONENT)
    bend, bend_slope = exprel2_and_slope(x)
    log_density = -w * w * bend - log_norm
    by_w, by_q = -w * (1 + x * bend), -w * w * w * bend_slope
    side = 1.0 if w >= 0 else -1.0
    ratio, ratio_w, ratio_q = _log_mills(side * w, side * q)
    if w >= 0:
        tail = -log_density - ratio
        return tail, -ratio, -by_w - ratio_w, -by_q - ratio_q, 1.0, -ratio_w, -ratio_q, 0.0
    below = math.exp(log_density + ratio)
    total, odds = -math.log1p(-below), below / (1 - below)
    total_w, total_q = odds * (by_w - ratio_w), odds * (by_q - ratio_q)
    slopes = by_w + total_w, by_q + total_q, -1 - odds
    return total, log_density + total, total_w, total_q, -odds, slopes[0], slopes[1], slopes[2]


@numba.njit(cache=True, fastmath=False, error_model="numpy")
def _kernel(w: np.ndarray, q: np.ndarray, log_norm: np.ndarray) -> tuple[np.ndarray, ...]:
    out, shape = np.empty((8, w.size)), w.shape
    for i, place in enumerate(np.ndindex(shape)):
        values = tails_scalar(w[place], q[place], log_norm[place])
        for k in range(8):
            out[k, i] = values[k]
    a, b, c, d, e, f, g, h = [out[k].reshape(shape) for k in range(8)]
    return a, b, c, d, e, f, g, h


class GammaTails(ValueAndJacobian):
    """The cumulative and the log hazard at w, from the nearer tail."""

    __props__ = ()
    n_values, n_varying = 2, 3

    def make_node(self, *inputs: Variable) -> Apply:
        arrays = pt.broadcast_arrays(*inputs)
        return Apply(self, arrays, [arrays[0].type() for _ in range(8)])

    def output_shape(self, *inputs: Any) -> Any:
        return inputs[0].shape

    def kernel(self) -> Any:
        return _kernel

    def body(self, *inputs: Any) -> list[Any]:
        w, q, log_norm = inputs
        right = w >= 0
        log_ratio = _symbolic_log_mills(pt.switch(right, w, -w), pt.switch(right, q, -q))
        log_density = log_gamma_kernel(w, q) - log_norm
        log_tail = log_density + log_ratio
        left = -pt.log1p(-pt.switch(right, 0.0, pt.exp(log_tail)))
        return [pt.switch(right, -log_tail, left), pt.switch(right, -log_ratio, log_density + left)]


_vectorize_node.register(GammaTails, lambda op, node, *inputs: op.make_node(*inputs))


def gamma_tails(w: TensorVariable, q: TensorVariable) -> list[TensorVariable]:
    """Give the cumulative hazard and the log hazard of the standard generalised gamma."""
    return GammaTails()(w, q, log_gamma_norm(q))[:2]
