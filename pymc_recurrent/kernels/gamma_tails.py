"""The cumulative and the log hazard of the standard generalised gamma, by quadrature.

Write exprel(x) = (e**x - 1) / x and exprel2(x) = (e**x - 1 - x) / x**2. The density is

    log f(w) = -w**2 exprel2(q w) - log_norm,

which is the normal at q = 0. Its mode is at 0, and it is unchanged if both w and q change sign. So
the tail on the far side of w from the mode is always an upper tail at some w >= 0. That tail is
f(w) R, where the Mills ratio R is of moderate size even where the tail would underflow:

    R = the integral over u > 0 of exp(-drop(u)),
    drop(u) = log f(w) - log f(w + u) = slope u + excess(u),
    excess(u) = curvature u**2 exprel2(q u).

Here slope = w exprel(q w) and curvature = exp(q w) are the first two derivatives of -log f at w.
The integrand is smooth for every q, 0 included, so one Gauss-Legendre rule on (0, cutoff) covers
all cases, with no loop whose length depends on the arguments.

The cutoff is a point at which the drop is at least `DEPTH`:

- For q <= 0, exprel2(q u) >= 1 / (2 - q u). With that bound, drop(u) = DEPTH is a quadratic in u.
- For q > 0, take the root r of the quadratic for q = 0. The drop outgrows that parabola, and has
  passed DEPTH by u = log(1 + q r + (q r)**2 / 2) / q.
- For q < 0 the rule stops earlier, at u = DEPTH / |q|, if that comes first. There exp(q u) is
  negligible, so the integrand decays as exp(-u / |q|). The remainder of the integral is then |q|
  times the integrand at the cutoff.

Derivatives are taken under the integral sign, with the cutoff held fixed:

    d drop / d w = curvature u + q excess,
    d drop / d q = u (d slope / d q) + w excess + excess_by_q,

where excess_by_q = curvature u**3 exprel2'(q u). So they need the integrals of u, excess and
excess_by_q against the same integrand.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.kernels.jit import simd_loop
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre

NODES, WEIGHTS = gauss_legendre(32)
DEPTH = 34.0
"""The drop at which the integral is cut off. With these nodes, R is good to about 1e-12."""
DIRECT_ABOVE = 0.05
"""Above this |q| the excess is computed directly, by dividing by q**2, and loses under 3 digits."""
LARGEST_EXPONENT = 300.0
"""The cap on q w, which keeps squares finite. The log density there is below -1e120."""
N_OUTPUTS = 8
"""The cumulative hazard H, log h, the derivatives of H in (w, q, log_norm), then those of log h."""


class Tail(NamedTuple):
    """The integral R at one point, after reflection to w >= 0."""

    q: float
    slope: float
    curvature: float
    cutoff: float


class Direct(NamedTuple):
    """What all nodes of a tail share, when the excess is computed directly."""

    inverse_q: float
    curvature_over_q2: float
    exp_at_cutoff: float
    expm1_at_cutoff: float


class Node(NamedTuple):
    """The integrand exp(-drop) at one u, and the factors that its derivatives need."""

    integrand: float
    excess: float
    excess_by_q: float


class Moments(NamedTuple):
    """Weighted sums over the nodes: of the integrand, and of it times each named factor."""

    one: float
    u: float
    excess: float
    excess_by_q: float


_exprel2_series = simd.polynomial([1 / math.factorial(k + 2) for k in range(10)])
_exprel2_derivative_series = simd.polynomial([(k + 1) / math.factorial(k + 3) for k in range(10)])


@simd.vectorisable
def _exprel2_and_derivative(x: float) -> tuple[float, float]:
    _, expm1 = simd.exp_and_expm1(x)
    inverse = 1.0 / x
    value = (expm1 - x) * inverse * inverse
    derivative = (expm1 * inverse - 2.0 * value) * inverse
    series, derivative_series = _exprel2_series(x), _exprel2_derivative_series(x)
    small = abs(x) < 0.15
    return (series if small else value), (derivative_series if small else derivative)


@simd.vectorisable
def _cutoff(q: float, slope: float, curvature: float) -> float:
    """Give the end of the quadrature, by the three cases in the module's docstring."""
    decay_length = max(-q, 0.0)
    linear = 2 * slope - DEPTH * decay_length
    discriminant = linear * linear + 8 * DEPTH * (slope * decay_length + curvature)
    root = 4 * DEPTH / max(linear + math.sqrt(discriminant), 1e-300)
    shortened = simd.log1p(q * root * (1 + q * root / 2)) / q
    cutoff = shortened if q > 1e-100 else root
    return DEPTH / decay_length if decay_length * cutoff > DEPTH else cutoff


@simd.vectorisable
def _tail_at(w: float, q: float) -> Tail:
    """Set up the integral for the upper tail if w >= 0, and for the lower tail otherwise."""
    reflected_q, exponent = (q if w >= 0 else -q), min(q * w, LARGEST_EXPONENT)
    curvature, expm1 = simd.exp_and_expm1(exponent)
    slope = abs(w) * (expm1 / exponent if exponent != 0 else 1.0)
    return Tail(reflected_q, slope, curvature, _cutoff(reflected_q, slope, curvature))


@simd.vectorisable
def _node(u: float, tail: Tail) -> Node:
    """Evaluate the integrand at u, for any q."""
    exprel2, derivative = _exprel2_and_derivative(tail.q * u)
    excess = tail.curvature * u * u * exprel2
    excess_by_q = tail.curvature * u * u * u * derivative
    return Node(simd.exp(-tail.slope * u - excess), excess, excess_by_q)


@simd.vectorisable
def _direct_node(u: float, expm1: float, tail: Tail, direct: Direct) -> Node:
    """Evaluate the integrand at u from expm1(q u), for |q| above `DIRECT_ABOVE`."""
    excess = direct.curvature_over_q2 * (expm1 - tail.q * u)
    excess_by_q = direct.curvature_over_q2 * u * expm1 - 2 * direct.inverse_q * excess
    return Node(simd.exp(-tail.slope * u - excess), excess, excess_by_q)


@simd.vectorisable
def _direct_pair(k: int, tail: Tail, direct: Direct) -> tuple[Node, Node]:
    """Evaluate node k, at u, and the node opposite to it in the rule, at cutoff - u.

    The second saves an exponential, because exp(q (cutoff - u)) = exp(q cutoff) / exp(q u).
    """
    u = tail.cutoff * NODES[k]
    exp, expm1 = simd.exp_and_expm1(tail.q * u)
    # Both forms are exp(q cutoff) - exp(q u). Each is used where it keeps more digits.
    difference = direct.expm1_at_cutoff - expm1 if tail.q > 0 else direct.exp_at_cutoff - exp
    return (
        _direct_node(u, expm1, tail, direct),
        _direct_node(tail.cutoff - u, difference / exp, tail, direct),
    )


@simd.vectorisable
def _integrals(tail: Tail, sums: Moments) -> Moments:
    """Scale the sums to (0, cutoff), and add the exponential remainder if there is one."""
    cutoff, end = tail.cutoff, _node(tail.cutoff, tail)
    height = end.integrand if -tail.q * cutoff > DEPTH * (1 - 1e-12) else 0.0
    remainder = -tail.q * height
    return Moments(
        sums.one * cutoff + remainder,
        (sums.u + remainder) * cutoff,
        sums.excess * cutoff + remainder * end.excess,
        # The last term is from the derivative of the remainder's own factor -q.
        sums.excess_by_q * cutoff + remainder * end.excess_by_q + height,
    )


@simd.vectorisable
def _outputs(w: float, q: float, log_norm: float, tail: Tail, sums: Moments) -> tuple[float, ...]:
    """Compute the `N_OUTPUTS` results at a point, from the sums over its nodes."""
    exponent, integrals = min(q * w, 2 * LARGEST_EXPONENT), _integrals(tail, sums)

    # log f, and its derivatives.
    exprel2, derivative = _exprel2_and_derivative(exponent)
    log_f = -w * w * exprel2 - log_norm
    log_f_by_w, log_f_by_q = -w * (1 + exponent * exprel2), -w * w * w * derivative

    # log R, and its derivatives in the reflected w and q.
    slope_by_q = (
        (tail.curvature * abs(w) - tail.slope) / tail.q
        if abs(exponent) > 1
        else w * w * (exprel2 + exponent * derivative)
    )
    drop_by_w = tail.curvature * integrals.u + tail.q * integrals.excess
    drop_by_q = slope_by_q * integrals.u + abs(w) * integrals.excess + integrals.excess_by_q
    log_r = simd.log(integrals.one)
    log_r_by_w, log_r_by_q = -drop_by_w / integrals.one, -drop_by_q / integrals.one

    # For w < 0, f R is the CDF, and the reflection changes the sign of the derivatives of log R.
    cdf = simd.exp(log_f + log_r)
    cumulative, odds = -simd.log1p(-cdf), cdf / (1 - cdf)
    by_w, by_q = odds * (log_f_by_w - log_r_by_w), odds * (log_f_by_q - log_r_by_q)
    if w >= 0:
        # Here f R is the survival, so H = -log f - log R and log h = -log R.
        return (
            -log_f - log_r, -log_r,
            -log_f_by_w - log_r_by_w, -log_f_by_q - log_r_by_q, 1.0,
            -log_r_by_w, -log_r_by_q, 0.0,
        )  # fmt: skip
    return (
        cumulative, log_f + cumulative,
        by_w, by_q, -odds,
        log_f_by_w + by_w, log_f_by_q + by_q, -1 - odds,
    )  # fmt: skip


@simd_loop(reorder_sums=True)
def tails_scalar(w: float, q: float, log_norm: float) -> tuple[float, float]:
    """Compute the cumulative and the log hazard at one point, vectorised over the nodes."""
    tail, total = _tail_at(w, q), 0.0
    if abs(q) > DIRECT_ABOVE:
        inverse_q, (exp, expm1) = 1 / tail.q, simd.exp_and_expm1(tail.q * tail.cutoff)
        direct = Direct(inverse_q, tail.curvature * inverse_q**2, exp, expm1)
        for k in range(len(NODES) // 2):
            node, opposite = _direct_pair(k, tail, direct)
            total += WEIGHTS[k] * (node.integrand + opposite.integrand)
    else:
        for k in range(len(NODES)):
            total += WEIGHTS[k] * _node(tail.cutoff * NODES[k], tail).integrand
    return _outputs(w, q, log_norm, tail, Moments(total, 0.0, 0.0, 0.0))[:2]


# Arrays are worked a tile of points at a time, in one buffer with a row for each quantity. Fixed
# offsets let LLVM prove that the rows do not overlap, so that it vectorises over the points.
TILE, N_ROWS = 120, 14
W, Q, LOG_NORM = (row * TILE for row in range(3))
TAIL_Q, SLOPE, CURVATURE, CUTOFF = (row * TILE for row in range(3, 7))
INVERSE_Q, EXP_AT_CUTOFF, EXPM1_AT_CUTOFF = (row * TILE for row in range(7, 10))
SUM_ONE, SUM_U, SUM_EXCESS, SUM_EXCESS_BY_Q = (row * TILE for row in range(10, N_ROWS))


@simd.vectorisable
def _stored_tail(work: np.ndarray, i: int) -> Tail:
    return Tail(work[TAIL_Q + i], work[SLOPE + i], work[CURVATURE + i], work[CUTOFF + i])


@simd.vectorisable
def _add_node(work: np.ndarray, i: int, k: int, tail: Tail, node: Node) -> None:
    """Add node k to the sums of point i."""
    weighted, u = WEIGHTS[k] * node.integrand, tail.cutoff * NODES[k]
    work[SUM_ONE + i] += weighted
    work[SUM_U + i] += weighted * u
    work[SUM_EXCESS + i] += weighted * node.excess
    work[SUM_EXCESS_BY_Q + i] += weighted * node.excess_by_q


@simd_loop(reorder_sums=False)
def _evaluate_tile(work: np.ndarray, size: int) -> None:
    """Read the rows `W`, `Q` and `LOG_NORM`, and leave the results in the first rows."""
    size, last = min(size, TILE), len(NODES) - 1
    for i in range(size):
        tail = _tail_at(work[W + i], work[Q + i])
        work[TAIL_Q + i], work[SLOPE + i], work[CURVATURE + i], work[CUTOFF + i] = tail
        work[INVERSE_Q + i] = 1 / tail.q
        work[EXP_AT_CUTOFF + i], work[EXPM1_AT_CUTOFF + i] = simd.exp_and_expm1(
            tail.q * tail.cutoff
        )
        work[SUM_ONE + i] = work[SUM_U + i] = work[SUM_EXCESS + i] = work[SUM_EXCESS_BY_Q + i] = 0.0

    all_direct = True
    for i in range(size):
        all_direct &= abs(work[Q + i]) > DIRECT_ABOVE
    if all_direct:
        # Two pairs at a time, so that the CPU can overlap their long chains of operations.
        for k in range(0, len(NODES) // 2, 2):
            for i in range(size):
                tail, inverse_q = _stored_tail(work, i), work[INVERSE_Q + i]
                exp, expm1 = work[EXP_AT_CUTOFF + i], work[EXPM1_AT_CUTOFF + i]
                direct = Direct(inverse_q, tail.curvature * inverse_q * inverse_q, exp, expm1)
                first, first_opposite = _direct_pair(k, tail, direct)
                second, second_opposite = _direct_pair(k + 1, tail, direct)
                _add_node(work, i, k, tail, first)
                _add_node(work, i, k + 1, tail, second)
                _add_node(work, i, last - k, tail, first_opposite)
                _add_node(work, i, last - 1 - k, tail, second_opposite)
    else:
        for k in range(len(NODES)):
            for i in range(size):
                tail = _stored_tail(work, i)
                _add_node(work, i, k, tail, _node(tail.cutoff * NODES[k], tail))

    for i in range(size):
        sums = Moments(
            work[SUM_ONE + i], work[SUM_U + i], work[SUM_EXCESS + i], work[SUM_EXCESS_BY_Q + i]
        )
        results = _outputs(
            work[W + i], work[Q + i], work[LOG_NORM + i], _stored_tail(work, i), sums
        )
        for row in range(N_OUTPUTS):
            work[row * TILE + i] = results[row]


@cached(error_model="numpy")
def tails_and_derivatives(
    w: np.ndarray, q: np.ndarray, log_norm: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Compute the `N_OUTPUTS` results for arrays of one shape, vectorised over the points."""
    out, work, shape = np.empty((N_OUTPUTS, w.size)), np.empty(N_ROWS * TILE), w.shape
    flat_w, flat_q, flat_log_norm = w.ravel(), q.ravel(), log_norm.ravel()
    for first in range(0, w.size, TILE):
        size = min(TILE, w.size - first)
        for i in range(size):
            work[W + i], work[Q + i] = flat_w[first + i], flat_q[first + i]
            work[LOG_NORM + i] = flat_log_norm[first + i]
        _evaluate_tile(work, size)
        for row in range(N_OUTPUTS):
            for i in range(size):
                out[row, first + i] = work[row * TILE + i]
    # numba cannot make a tuple from a list.
    rows = [out[row].reshape(shape) for row in range(N_OUTPUTS)]
    return rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7]
