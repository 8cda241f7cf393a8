"""The compiled form of `ops.gamma_tails`."""

import math
from typing import Any

import numba
import numpy as np

from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre

NODES, WEIGHTS = gauss_legendre(32)
DEPTH = 34.0
"""With these nodes, the ratio is good to about 1e-12."""
QUICK_ABOVE = 0.05
"""Above this size of q, dividing by its square costs fewer than three digits."""
LARGEST_EXPONENT = 300.0
"""The cap on q w, which keeps squares finite. The log density there is below -1e120."""


_series = simd.polynomial([1 / math.factorial(k + 2) for k in range(10)])
_series_slope = simd.polynomial([(k + 1) / math.factorial(k + 3) for k in range(10)])


@simd.inlined
def _exprel2_and_slope(x: float) -> tuple[float, float]:
    """Compute (e**x - 1 - x) / x**2 and its derivative."""
    _, grown = simd.exp_and_expm1(x)
    inverse = 1.0 / x
    value = (grown - x) * inverse * inverse
    slope = (grown * inverse - 2.0 * value) * inverse
    near, near_slope = _series(x), _series_slope(x)
    small = abs(x) < 0.15
    return (near if small else value), (near_slope if small else slope)


@simd.inlined
def _mirrored(w: float, q: float) -> tuple[float, ...]:
    """Give q on the side of the nearer tail, and the slope, bend and reach there."""
    q, x = (q if w >= 0 else -q), min(q * w, LARGEST_EXPONENT)
    bend, grown = simd.exp_and_expm1(x)
    slope, negative = abs(w) * (grown / x if x != 0 else 1.0), max(-q, 0.0)
    linear = 2 * slope - DEPTH * negative
    root = math.sqrt(linear * linear + 8 * DEPTH * (slope * negative + bend))
    reach = 4 * DEPTH / max(linear + root, 1e-300)
    shorter = simd.log1p(q * reach * (1 + q * reach / 2)) / q
    reach = shorter if q > 1e-100 else reach
    return q, slope, bend, DEPTH / negative if negative * reach > DEPTH else reach


@simd.inlined
def _node(u: float, q: float, slope: float, bend: float) -> tuple[float, float, float]:
    """Give the integrand at u, the curved part of the drop, and that part's derivative in q."""
    value, derivative = _exprel2_and_slope(q * u)
    curve = bend * u * u * value
    return simd.exp(-slope * u - curve), curve, bend * u * u * u * derivative


@simd.inlined
def _quick_node(
    u: float, grown: float, q: float, slope: float, scale: float, inverse: float
) -> Any:
    """Do the same from expm1(q u) and bend / q**2, where q is far enough from 0 to divide by."""
    curve = scale * (grown - q * u)
    return simd.exp(-slope * u - curve), curve, scale * u * grown - 2 * inverse * curve


@simd.inlined
def _quick_pair(k: int, reach: float, whole: Any, rest: Any) -> Any:
    """Evaluate a node and its mirror image, which `whole`, for q * reach, saves an exponential."""
    near, q = reach * NODES[k], rest[0]
    factor, grown = simd.exp_and_expm1(q * near)
    far = (whole[1] - grown if q > 0 else whole[0] - factor) / factor
    return _quick_node(near, grown, *rest), _quick_node(reach - near, far, *rest)


@simd.inlined
def _assemble(w: float, q: float, log_norm: float, side: Any, sums: Any) -> tuple[float, ...]:
    """Compute the cumulative and the log hazard, then the derivatives of each in the arguments."""
    (own_q, slope, bend, reach), x = side, min(q * w, 2 * LARGEST_EXPONENT)
    end, end_curve, end_twist = _node(reach, own_q, slope, bend)
    end = end if -own_q * reach > DEPTH * (1 - 1e-12) else 0.0
    tail = -own_q * end
    mass, u = sums[0] * reach + tail, (sums[1] + tail) * reach
    curve, twist = sums[2] * reach + tail * end_curve, sums[3] * reach + tail * end_twist + end

    curved, curved_slope = _exprel2_and_slope(x)
    log_density = -w * w * curved - log_norm
    by_w, by_q = -w * (1 + x * curved), -w * w * w * curved_slope
    slope_by_q = (
        (bend * abs(w) - slope) / own_q if abs(x) > 1 else w * w * (curved + x * curved_slope)
    )
    ratio, ratio_w = simd.log(mass), -(bend * u + own_q * curve) / mass
    ratio_q = -(slope_by_q * u + abs(w) * curve + twist) / mass

    below = simd.exp(log_density + ratio)
    left, odds = -simd.log1p(-below), below / (1 - below)
    left_w, left_q = odds * (by_w - ratio_w), odds * (by_q - ratio_q)
    if w >= 0:
        right = -log_density - ratio
        return right, -ratio, -by_w - ratio_w, -by_q - ratio_q, 1.0, -ratio_w, -ratio_q, 0.0
    return left, log_density + left, left_w, left_q, -odds, by_w + left_w, by_q + left_q, -1 - odds


@numba.njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy", _nrt=False)
def tails_scalar(w: float, q: float, log_norm: float) -> tuple[float, float]:
    """Compute the cumulative and the log hazard at one point, vectorised over the nodes."""
    own_q, slope, bend, reach = side = _mirrored(w, q)
    mass, inverse = 0.0, 1 / own_q
    if abs(q) > QUICK_ABOVE:
        whole, rest = simd.exp_and_expm1(own_q * reach), (own_q, slope, bend * inverse**2, inverse)
        for k in range(len(NODES) // 2):
            near, far = _quick_pair(k, reach, whole, rest)
            mass += WEIGHTS[k] * (near[0] + far[0])
    else:
        for k in range(len(NODES)):
            mass += WEIGHTS[k] * _node(reach * NODES[k], own_q, slope, bend)[0]
    return _assemble(w, q, log_norm, side, (mass, 0.0, 0.0, 0.0))[:2]


TILE = 120
W, Q, NORM, OWN_Q, SLOPE, BEND, REACH, INVERSE = (k * TILE for k in range(8))
FACTOR, GROWN, MASS, U, CURVE, TWIST = (k * TILE for k in range(8, 14))
"""Rows of one buffer, as in `spell_sums`. The first eight end up holding the results."""


@simd.inlined
def _accumulate(t: np.ndarray, i: int, k: int, reach: float, node: Any) -> None:
    weight, u = WEIGHTS[k] * node[0], reach * NODES[k]
    t[MASS + i] += weight
    t[U + i] += weight * u
    t[CURVE + i] += weight * node[1]
    t[TWIST + i] += weight * node[2]


@numba.njit(cache=True, fastmath={"contract"}, error_model="numpy", _nrt=False)
def _tile(t: np.ndarray, size: int) -> None:
    """Do the same with derivatives, vectorised over points."""
    size, quick = min(size, TILE), True
    for i in range(size):
        t[OWN_Q + i], t[SLOPE + i], t[BEND + i], t[REACH + i] = _mirrored(t[W + i], t[Q + i])
        t[INVERSE + i] = 1 / t[OWN_Q + i]
        t[FACTOR + i], t[GROWN + i] = simd.exp_and_expm1(t[OWN_Q + i] * t[REACH + i])
        t[MASS + i] = t[U + i] = t[CURVE + i] = t[TWIST + i] = 0.0
    for i in range(size):
        quick &= abs(t[Q + i]) > QUICK_ABOVE
    for k in range(0, len(NODES) // 2 if quick else 0, 2):
        # Four nodes at a time, or the CPU waits on each one's long chain of operations.
        for i in range(size):
            reach, whole, inverse = t[REACH + i], (t[FACTOR + i], t[GROWN + i]), t[INVERSE + i]
            rest = t[OWN_Q + i], t[SLOPE + i], t[BEND + i] * inverse * inverse, inverse
            first, second = (
                _quick_pair(k, reach, whole, rest),
                _quick_pair(k + 1, reach, whole, rest),
            )
            _accumulate(t, i, k, reach, first[0])
            _accumulate(t, i, k + 1, reach, second[0])
            _accumulate(t, i, len(NODES) - 1 - k, reach, first[1])
            _accumulate(t, i, len(NODES) - 2 - k, reach, second[1])
    for k in range(0 if quick else len(NODES)):
        for i in range(size):
            reach = t[REACH + i]
            _accumulate(
                t, i, k, reach, _node(reach * NODES[k], t[OWN_Q + i], t[SLOPE + i], t[BEND + i])
            )
    for i in range(size):
        side = t[OWN_Q + i], t[SLOPE + i], t[BEND + i], t[REACH + i]
        sums = t[MASS + i], t[U + i], t[CURVE + i], t[TWIST + i]
        a, b, c, d, e, f, g, h = _assemble(t[W + i], t[Q + i], t[NORM + i], side, sums)
        t[W + i], t[Q + i], t[NORM + i], t[OWN_Q + i] = a, b, c, d
        t[SLOPE + i], t[BEND + i], t[REACH + i], t[INVERSE + i] = e, f, g, h


@numba.njit(cache=True, error_model="numpy")
def tails_and_derivatives(
    w: np.ndarray, q: np.ndarray, log_norm: np.ndarray
) -> tuple[np.ndarray, ...]:
    out, work, shape = np.empty((8, w.size)), np.empty(14 * TILE), w.shape
    flat_w, flat_q, flat_norm = w.ravel(), q.ravel(), log_norm.ravel()
    for first in range(0, w.size, TILE):
        size = min(TILE, w.size - first)
        for i in range(size):
            work[W + i], work[Q + i] = flat_w[first + i], flat_q[first + i]
            work[NORM + i] = flat_norm[first + i]
        _tile(work, size)
        for k in range(8):
            for i in range(size):
                out[k, first + i] = work[k * TILE + i]
    a, b, c, d, e, f, g, h = [out[k].reshape(shape) for k in range(8)]
    return a, b, c, d, e, f, g, h
