"""Integrate a gamma or log-normal frailty out, for a tile of subjects at a time.

A subject's log integrand is concave in x:

    f(x) = -x**2 exprel2(q x) + c x - H1 exp(r1 x) - H2 exp(r2 x),

where q is r1 for a gamma frailty and 0 for a log-normal one. The nodes are those of
`frailty.numerical.Grid`, and they are doubled until the result stands still.
"""

import math
from typing import Any

import numpy as np

from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.kernels.jit import lane_loops

TILE, N_ROWS = 64, 24
C, R1, H1, R2, H2, Q, INVERSE_Q, X, LOW, HIGH, STEP, PEAK = (row * TILE for row in range(12))
WIDTH, LEFT, RIGHT, FIRST, GROWTH, AT, SUMS = (row * TILE for row in range(12, 19))
"""Offsets of the rows of the work buffer. Six rows of `SUMS` come last."""
LARGEST_EXPONENT, DEPTH = 600.0, 30.0
FEWEST_STEPS, MOST_STEPS, SETTLED = 20, 640, 2e-6
"""A change under `SETTLED` leaves about 1e-10 for a usual subject, and under 1e-6 at worst."""

_exprel2 = simd.polynomial([1 / math.factorial(k + 2) for k in range(5)])
_exprel2_slope = simd.polynomial([(k + 1) / math.factorial(k + 3) for k in range(4)])


@simd.vectorisable
def _law(x: float, q: float, inverse: float, less_one: float) -> Any:
    """Give x**2 exprel2(q x) and its derivative in q, from 1 / q and expm1(q x)."""
    z = min(q * x, LARGEST_EXPONENT)
    law = (less_one - z) * inverse * inverse
    by_q = (x * less_one * inverse - 2 * law) * inverse
    near, series, slope = abs(z) < 0.01, x * x * _exprel2(z), x * x * x * _exprel2_slope(z)
    return series if near else law, slope if near else by_q


@cached(error_model="numpy", fastmath={"contract"})
def gamma_heights(x: np.ndarray, q: np.ndarray) -> Any:
    """Give the first term of f, and its derivatives in x and in q."""
    height, by_x, by_q = np.empty(len(x)), np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        less_one = simd.exp_and_expm1(min(q[i] * x[i], LARGEST_EXPONENT))[1]
        law, slope = _law(x[i], q[i], 1 / q[i], less_one)
        height[i], by_x[i], by_q[i] = -law, -x[i] - q[i] * law, -slope
    return height, by_x, by_q


@simd.vectorisable
def _at(work: Any, i: int, x: float) -> Any:
    """Give f, its first two derivatives, its two exponentials, and the law's derivative in q."""
    q, inverse, r1, r2 = work[Q + i], work[INVERSE_Q + i], work[R1 + i], work[R2 + i]
    one, less_one = simd.exp_and_expm1(min(r1 * x, LARGEST_EXPONENT))
    two, (law, by_q) = simd.exp(min(r2 * x, LARGEST_EXPONENT)), _law(x, q, inverse, less_one)
    first, second = work[H1 + i] * one, work[H2 + i] * two
    return (
        work[C + i] * x - law - first - second,
        work[C + i] - x - q * law - r1 * first - r2 * second,
        (one if q else 1.0) + r1 * r1 * first + r2 * r2 * second,
        one,
        two,
        by_q,
    )


@lane_loops
def _towards_the_mode(work: Any) -> int:
    """Take a Newton step, or bisect where those do not shrink. Count who is still far away."""
    far = 0
    for i in range(TILE):
        x, last = work[X + i], work[STEP + i]
        value, slope, curvature, _, _, _ = _at(work, i, x)
        low, high = x if slope > 0 else work[LOW + i], work[HIGH + i] if slope > 0 else x
        newton = slope / curvature
        is_safe = (abs(newton) < 0.7 * last) & (low < x + newton) & (x + newton < high)
        outwards = math.copysign(2 * last if last < np.inf else 1.0, slope)
        other = (low + high) / 2 - x if high - low < np.inf else outwards
        is_far = (newton * slope > 1e-3) | (curvature == np.inf)
        step = (newton if is_safe else other) if is_far else 0.0
        work[X + i], work[STEP + i], work[LOW + i], work[HIGH + i] = x + step, abs(step), low, high
        work[PEAK + i], work[WIDTH + i] = value, 1 / math.sqrt(curvature)
        far += is_far
    return far


@simd.vectorisable
def _towards_an_end(work: Any, i: int, distance: float) -> Any:
    """Take a Newton step in logs towards a fall of `DEPTH`, unless the fall is near enough."""
    value, slope, _, _, _, _ = _at(work, i, work[X + i] + distance)
    fall = min(work[PEAK + i] - value, 1e300)
    is_far, power = (fall < 0.9 * DEPTH) | (fall > 1.5 * DEPTH), fall / -(slope * distance)
    change = simd.log(DEPTH / max(fall, 1e-3)) * power
    change = max(min(change, 2.0), -2.0) if power > 0 else -1.0
    return distance * simd.exp(change) if is_far else distance, is_far


@lane_loops
def _towards_the_ends(work: Any) -> int:
    far = 0
    for i in range(TILE):
        left, is_far = _towards_an_end(work, i, work[LEFT + i])
        right, is_also = _towards_an_end(work, i, work[RIGHT + i])
        work[LEFT + i], work[RIGHT + i] = left, right
        far += is_far | is_also
    return far


@lane_loops
def _place(work: Any) -> None:
    """Set exp(t) at the first node, and the range of t."""
    for i in range(TILE):
        width = min(work[WIDTH + i], min(-work[LEFT + i], work[RIGHT + i]) / 4)
        left, right = -work[LEFT + i] / width, work[RIGHT + i] / width
        left, right = left + math.sqrt(left * left + 1), right + math.sqrt(right * right + 1)
        work[WIDTH + i], work[FIRST + i], work[STEP + i] = width, 1 / left, simd.log(left * right)


@lane_loops
def _add_nodes(work: Any, steps: int, shift: float) -> int:
    """Add evenly spaced nodes to the sums, and count the subjects whose integral that changed."""
    for i in range(TILE):
        step = work[STEP + i] / steps
        work[GROWTH + i], work[AT + i] = simd.exp(step), work[FIRST + i] * simd.exp(shift * step)
        work[LOW + i], work[HIGH + i] = simd.exp(-step), 1 / work[AT + i]
        work[LEFT + i] = work[SUMS + i]
    for _ in range(steps):
        for i in range(TILE):
            up, down = work[AT + i], work[HIGH + i]
            work[AT + i], work[HIGH + i] = up * work[GROWTH + i], down * work[LOW + i]
            x = work[X + i] + work[WIDTH + i] * (up - down) / 2
            value, _, _, one, two, by_q = _at(work, i, x)
            weight = simd.exp(value - work[PEAK + i]) * (up + down)
            work[SUMS + i] += weight
            work[SUMS + TILE + i] += weight * x
            work[SUMS + 2 * TILE + i] += weight * (
                x * one * work[H1 + i] + (by_q if work[Q + i] else 0.0)
            )
            work[SUMS + 3 * TILE + i] += weight * one
            work[SUMS + 4 * TILE + i] += weight * (x * two * work[H2 + i])
            work[SUMS + 5 * TILE + i] += weight * two
    changed = 0
    for i in range(TILE):
        changed += abs(work[SUMS + i] - 2 * work[LEFT + i]) > SETTLED * work[SUMS + i]
    return changed


@cached(error_model="numpy")
def log_integrals(inputs: np.ndarray, is_gamma: bool) -> np.ndarray:
    """From rows of c, r1, H1, r2 and H2, give the log integrals and their five derivatives."""
    n = inputs.shape[1]
    out, work = np.empty((6, n)), np.empty(N_ROWS * TILE)
    for first in range(0, n, TILE):
        for i in range(TILE):
            for row in range(5):
                work[row * TILE + i] = inputs[row, min(first + i, n - 1)]
            # A q of exactly 0 marks the log-normal law.
            work[Q + i] = max(work[R1 + i], 1e-150) if is_gamma else 0.0
            work[INVERSE_Q + i] = 1 / max(work[R1 + i], 1e-150)
            work[X + i], work[LOW + i], work[HIGH + i], work[STEP + i] = 0, -np.inf, np.inf, np.inf
        for _ in range(200):
            if not _towards_the_mode(work):
                break
        for i in range(TILE):
            work[LEFT + i], work[RIGHT + i] = -8 * work[WIDTH + i], 8 * work[WIDTH + i]
        for _ in range(40):
            if not _towards_the_ends(work):
                break
        _place(work)
        for i in range(6 * TILE):
            work[SUMS + i] = 0.0
        steps, shift = FEWEST_STEPS, 0.0
        while _add_nodes(work, steps, shift) and steps < MOST_STEPS:
            steps, shift = 2 * steps if shift else steps, 0.5
        for i in range(min(TILE, n - first)):
            total = work[SUMS + i]
            area = total * work[WIDTH + i] * work[STEP + i] / (4 * steps)
            out[0, first + i] = work[PEAK + i] + math.log(area)
            for row in range(1, 6):
                out[row, first + i] = work[SUMS + row * TILE + i] / (total if row == 1 else -total)
    return out
