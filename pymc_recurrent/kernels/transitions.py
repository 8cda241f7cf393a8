"""Carry a row vector through the exponential of a generator, and carry its gradient back.

A generator G is given by the exposure e of each move. With L the largest total out of a state,
B = G + L I has no negative entry. So the series of exp(B) has no cancellation, and tiny
probabilities keep their digits. The gradient holds L fixed, which changes nothing.

Every array has many *lanes* as its last axis, each with a generator of its own, so that the loops
vectorise. The series grows with L, so stiff generators are scaled and squared instead.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.jit import lane_loops

LANES = 64
STIFF, LONGEST = 64.0, 600.0
"""The L beyond which squaring is faster than the series, and that at which the series overflows."""
MOST_TERMS, MOST_HALVINGS = 820, 48
"""Room for the series at `LONGEST`, and for squaring up to any total of the largest exposures."""
LARGEST_EXPOSURE = 1e11
"""Squaring multiplies a rounding error by the exposure, so a greater one is cut to this."""


class Generators(NamedTuple):
    """The generators of the lanes, and room for the work on them.

    Attributes
    ----------
    source, target : ndarray of int
        For each move.
    on_path : ndarray
        By state: 1 if it is kept, and otherwise 0. The others' exposures must be 0.
    exposure, slopes : ndarray
        By move: its exposure, and the gradient in that.
    stay, reached : ndarray
        By state: the diagonal of B, and the vector after the exponential.
    largest, log_scale : ndarray
        L, and the log of the factor that `reached` lacks.
    terms : ndarray
        Those of the series, by term and state. The first is the vector before the exponential.
    vectors, matrices : ndarray
        Room for two of each.
    halvings, stages, factors : ndarray
        The number of squarings, and by squaring the matrix before it and the factor after it.
    """

    source: Any
    target: Any
    on_path: Any
    exposure: Any
    slopes: Any
    stay: Any
    reached: Any
    largest: Any
    log_scale: Any
    terms: Any
    vectors: Any
    matrices: Any
    halvings: Any
    stages: Any
    factors: Any


@numba.njit(cache=True)
def new_generators(source: Any, target: Any, size: int) -> Generators:
    """Make room for a graph of `size` states."""
    by_state, by_move = np.zeros((3, size, LANES)), np.zeros((2, len(source), LANES))
    return Generators(
        source.astype(np.uint64),
        target.astype(np.uint64),
        by_state[0],
        by_move[0],
        by_move[1],
        by_state[1],
        by_state[2],
        np.zeros(LANES),
        np.zeros(LANES),
        np.empty((MOST_TERMS + size, size, LANES)),
        np.empty((2, size, LANES)),
        np.empty((2, size, size, LANES)),
        np.zeros(LANES),
        np.empty((MOST_HALVINGS + 1, size, size, LANES)),
        np.empty((MOST_HALVINGS, LANES)),
    )


@lane_loops
def put(target: Any, source: Any, lanes: int) -> None:
    """Copy a vector of each lane. As a slice, this would take seconds to compile."""
    for i in range(len(source)):
        for lane in range(lanes):
            target[i, lane] = source[i, lane]


@lane_loops
def greatest(values: Any, lanes: int) -> float:
    """Give the greatest of the lanes' values, which are 0 or more."""
    # Their bits are in the same order, and a maximum of integers vectorises.
    result = 0
    for lane in range(lanes):
        result = max(result, simd.bits(values[lane]))
    return simd.bits(result)


@lane_loops
def last_term(largest: float, size: int) -> int:
    """Give the last term needed. The rest add under 1e-14 of the first that is not 0."""
    return int(largest + 7.8 * math.sqrt(largest)) + 6 + size


@lane_loops
def shift(g: Generators, lanes: int) -> float:
    """From the exposures, find L and the diagonal of B. Give the greatest L."""
    stay, largest, exposure, on_path = g.stay, g.largest, g.exposure, g.on_path
    stay.fill(0.0)
    largest.fill(0.0)
    for k in range(len(exposure)):
        i = g.source[k]
        for lane in range(lanes):
            stay[i, lane] += exposure[k, lane]
    for i in range(len(stay)):
        for lane in range(lanes):
            largest[lane] = stay[i, lane] if stay[i, lane] > largest[lane] else largest[lane]
    for i in range(len(stay)):
        for lane in range(lanes):
            stay[i, lane] = (largest[lane] - stay[i, lane]) * on_path[i, lane]
    return greatest(largest, lanes)


@lane_loops
def fill_series(g: Generators, last: int, result: Any, lanes: int) -> None:
    """Fill in the terms v B^n / n! from the first, and put their sum in `result`."""
    terms, stay, exposure = g.terms, g.stay, g.exposure
    put(result, terms[0], lanes)
    for n in range(last):
        share, before, after = 1 / (n + 1), terms[n], terms[n + 1]
        for i in range(len(stay)):
            for lane in range(lanes):
                after[i, lane] = before[i, lane] * stay[i, lane] * share
        for k in range(len(exposure)):
            i, j = g.source[k], g.target[k]
            for lane in range(lanes):
                after[j, lane] += before[i, lane] * exposure[k, lane] * share
        for i in range(len(stay)):
            for lane in range(lanes):
                result[i, lane] += after[i, lane]


@lane_loops
def pull_back_series(g: Generators, last: int, outer: Any, lanes: int) -> None:
    """From the terms' gradients, add to the `slopes`. The first term's is left in `vectors[0]`.

    `outer` is by term and state. If it has only one term, that stands for all.
    """
    stay, exposure, slopes, varies = g.stay, g.exposure, g.slopes, len(outer) > 1
    put(g.vectors[last % 2], outer[last * varies], lanes)
    for n in range(last - 1, -1, -1):
        later, now = g.vectors[(n + 1) % 2], g.vectors[n % 2]
        share, own, term = 1 / (n + 1), outer[n * varies], g.terms[n]
        for i in range(len(stay)):
            for lane in range(lanes):
                now[i, lane] = own[i, lane] + stay[i, lane] * later[i, lane] * share
        for k in range(len(exposure)):
            i, j = g.source[k], g.target[k]
            for lane in range(lanes):
                there, here = later[j, lane] * share, later[i, lane] * share
                now[i, lane] += exposure[k, lane] * there
                slopes[k, lane] += term[i, lane] * (there - here)


@lane_loops
def _add_product(a: Any, b: Any, turned: int, result: Any, lanes: int) -> None:
    """Add a b to the result. If `turned` is 1 or 2, that factor is transposed."""
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(len(a)):
                left, right = (
                    a[j, i] if turned == 1 else a[i, j],
                    b[k, j] if turned == 2 else b[j, k],
                )
                for lane in range(lanes):
                    result[i, k, lane] += left[lane] * right[lane]


@lane_loops
def _fill_row(g: Generators, row: int, result: Any, lanes: int) -> int:
    """Give one row of exp(B) for an L of at most 1, and the last term of its series."""
    last, on_path = last_term(1.0, len(g.stay)), g.on_path
    g.terms[0].fill(0.0)
    put(g.terms[0, row : row + 1], on_path[row : row + 1], lanes)
    fill_series(g, last, result, lanes)
    for i in range(len(result)):
        for lane in range(lanes):
            result[i, lane] *= on_path[i, lane]
    return last


@lane_loops
def _halve(g: Generators, values: Any, lanes: int) -> None:
    for i in range(len(values)):
        for lane in range(lanes):
            values[i, lane] *= simd.exp2(-g.halvings[lane])


@lane_loops
def _square_up(g: Generators, lanes: int) -> int:
    """Scale the generators down in place, and square up. Give the stage that has the result."""
    halvings, size = g.halvings, len(g.stay)
    for lane in range(lanes):
        halvings[lane] = math.ceil(math.log2(max(g.largest[lane], 1.0)))
        g.log_scale[lane] = -g.largest[lane] * 0.5 ** halvings[lane]
    _halve(g, g.exposure, lanes)
    _halve(g, g.stay, lanes)
    for row in range(size):
        _fill_row(g, row, g.stages[0, row], lanes)
    most = int(greatest(halvings, lanes))
    for h in range(most):
        before, after, factor = g.stages[h], g.stages[h + 1], g.factors[h]
        after.fill(0.0)
        factor.fill(1e-300)
        _add_product(before, before, 0, after, lanes)
        for i in range(size):
            for j in range(size):
                for lane in range(lanes):
                    factor[lane] += after[i, j, lane]
        for lane in range(lanes):
            doubled = 2 * g.log_scale[lane] + simd.log(factor[lane])
            g.log_scale[lane] = doubled if h < halvings[lane] else g.log_scale[lane]
            factor[lane] = 1 / factor[lane]
        for i in range(size):
            for j in range(size):
                for lane in range(lanes):
                    squared, kept = after[i, j, lane] * factor[lane], before[i, j, lane]
                    after[i, j, lane] = squared if h < halvings[lane] else kept
    return most


@lane_loops
def _pull_back_squaring(g: Generators, vector: Any, outer: Any, lanes: int) -> None:
    later, now, halvings, size = g.matrices[0], g.matrices[1], g.halvings, len(vector)
    most = int(greatest(halvings, lanes))
    g.reached.fill(0.0)
    for i in range(size):
        for j in range(size):
            for lane in range(lanes):
                later[i, j, lane] = vector[i, lane] * outer[j, lane]
                g.reached[i, lane] += g.stages[most, i, j, lane] * outer[j, lane]
    put(outer, g.reached, lanes)
    for h in range(most - 1, -1, -1):
        now.fill(0.0)
        _add_product(later, g.stages[h], 2, now, lanes)
        _add_product(g.stages[h], later, 1, now, lanes)
        for i in range(size):
            for j in range(size):
                for lane in range(lanes):
                    squared, kept = now[i, j, lane] * g.factors[h, lane], later[i, j, lane]
                    now[i, j, lane] = (squared if h < halvings[lane] else kept) * g.on_path[j, lane]
        later, now = now, later
    for row in range(size):
        pull_back_series(g, _fill_row(g, row, g.reached, lanes), later[row : row + 1], lanes)
    _halve(g, g.slopes, lanes)


@lane_loops
def advance(g: Generators, vector: Any, lanes: int) -> int:
    """Set `reached` and `log_scale`. Give the series' last term, or -1 after squaring."""
    largest = shift(g, lanes)
    if largest <= STIFF:
        last = last_term(largest, len(vector))
        put(g.terms[0], vector, lanes)
        fill_series(g, last, g.reached, lanes)
        for lane in range(lanes):
            g.log_scale[lane] = -g.largest[lane]
        return last
    matrix = g.stages[_square_up(g, lanes)]
    g.reached.fill(0.0)
    for i in range(len(vector)):
        for j in range(len(vector)):
            for lane in range(lanes):
                g.reached[j, lane] += vector[i, lane] * matrix[i, j, lane]
    return -1


@lane_loops
def pull_back(g: Generators, vector: Any, last: int, outer: Any, lanes: int) -> None:
    """After `advance`, set the `slopes`, and turn the gradient of `reached` into the vector's.

    That gradient is the only entry of `outer`.
    """
    g.slopes.fill(0.0)
    if last < 0:
        _pull_back_squaring(g, vector, outer[0], lanes)
    else:
        pull_back_series(g, last, outer, lanes)
        put(outer[0], g.vectors[0], lanes)
