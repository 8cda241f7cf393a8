"""Carry a row vector through the exponential of a generator, and carry its gradient back.

A generator G is given by the exposure e of each move. With L the largest total out of a state,
B = G + L I has no negative entry. So the series of exp(B) has no cancellation, and tiny
probabilities keep their digits. The gradient holds L fixed, which changes nothing.

Every array has the lanes as its last axis, each with a generator of its own. A lane that is not in
use has exposures of 0. The series grows with L, so stiff generators are scaled and squared instead.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.kernels.jit import lane_loops
from pymc_recurrent.kernels.lanes import LANES, load, room, store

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
        For each move. The sources are in order.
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


@cached()
def new_generators(source: Any, target: Any, size: int) -> Generators:
    """Make room for a graph of `size` states."""
    by_lane, by_state, by_move = room(1, 3)[0], room(3, size), room(2, len(source))
    matrices = room(MOST_HALVINGS + 3, size * size).reshape((-1, size, size, LANES))
    return Generators(
        source.astype(np.uint64),
        target.astype(np.uint64),
        by_state[0],
        by_move[0],
        by_move[1],
        by_state[1],
        by_state[2],
        by_lane[0],
        by_lane[1],
        room(MOST_TERMS + size, size),
        room(2, size),
        matrices[:2],
        by_lane[2],
        matrices[2:],
        room(1, MOST_HALVINGS)[0],
    )


@lane_loops
def put(target: Any, source: Any) -> None:
    """Copy a vector of each lane. As a slice, this would take seconds to compile."""
    for i in range(len(source)):
        store(target[i], load(source[i]))


@lane_loops
def greatest(values: Any) -> float:
    """Give the greatest of the lanes' values, which are 0 or more."""
    # Their bits are in the same order, and a maximum of integers vectorises.
    result = 0
    for lane in range(LANES):
        result = max(result, simd.bits(values[lane]))
    return simd.bits(result)


@lane_loops
def last_term(largest: float, size: int) -> int:
    """Give the last term needed. The rest add under 1e-14 of the first that is not 0."""
    return int(largest + 7.8 * math.sqrt(largest)) + 6 + size


@lane_loops
def shift(g: Generators) -> float:
    """From the exposures, find L and the diagonal of B. Give the greatest L."""
    stay, largest = g.stay, g.largest
    stay.fill(0.0)
    store(largest, 0.0)
    for k in range(len(g.exposure)):
        store(stay[g.source[k]], load(stay[g.source[k]]) + load(g.exposure[k]))
    for i in range(len(stay)):
        for lane in range(LANES):
            largest[lane] = stay[i, lane] if stay[i, lane] > largest[lane] else largest[lane]
    for i in range(len(stay)):
        store(stay[i], (load(largest) - load(stay[i])) * load(g.on_path[i]))
    return greatest(largest)


@lane_loops
def fill_series(g: Generators, last: int, result: Any) -> None:
    """Fill in the terms v B^n / n! from the first, and put their sum in `result`."""
    terms, stay, exposure = g.terms, g.stay, g.exposure
    put(result, terms[0])
    for n in range(last):
        share, before, after = 1 / (n + 1), terms[n], terms[n + 1]
        for j in range(len(stay)):
            total = load(before[j]) * load(stay[j])
            for k in range(len(exposure)):
                if g.target[k] == np.uint64(j):
                    total += load(before[g.source[k]]) * load(exposure[k])
            store(after[j], total * share)
            store(result[j], load(result[j]) + total * share)


@lane_loops
def pull_back_series(g: Generators, last: int, outer: Any) -> None:
    """From the terms' gradients, add to the `slopes`. The first term's is left in `vectors[0]`.

    `outer` is by term and state. If it has only one term, that stands for all.
    """
    stay, exposure, slopes, varies = g.stay, g.exposure, g.slopes, len(outer) > 1
    put(g.vectors[last % 2], outer[last * varies])
    for n in range(last - 1, -1, -1):
        later, now = g.vectors[(n + 1) % 2], g.vectors[n % 2]
        share, own, k = 1 / (n + 1), outer[n * varies], 0
        for i in range(len(stay)):
            total, term = load(stay[i]) * load(later[i]), load(g.terms[n, i]) * share
            while k < len(exposure) and g.source[k] == np.uint64(i):
                there = load(later[g.target[k]])
                total += load(exposure[k]) * there
                store(slopes[k], load(slopes[k]) + term * (there - load(later[i])))
                k += 1
            store(now[i], load(own[i]) + total * share)


@lane_loops
def _add_product(a: Any, b: Any, turned: int, result: Any) -> None:
    """Add a b to the result. If `turned` is 1 or 2, that factor is transposed."""
    for i in range(len(result)):
        for k in range(len(b)):
            total = load(result[i, k])
            for j in range(len(b)):
                left = a[j, i] if turned == 1 else a[i, j]
                total += load(left) * load(b[k, j] if turned == 2 else b[j, k])
            store(result[i, k], total)


@lane_loops
def _fill_row(g: Generators, row: int, result: Any) -> int:
    """Give one row of exp(B) for an L of at most 1, and the last term of its series."""
    last = last_term(1.0, len(g.stay))
    g.terms[0].fill(0.0)
    store(g.terms[0, row], load(g.on_path[row]))
    fill_series(g, last, result)
    for i in range(len(result)):
        store(result[i], load(result[i]) * load(g.on_path[i]))
    return last


@lane_loops
def _halve(g: Generators, values: Any) -> None:
    for i in range(len(values)):
        for lane in range(LANES):
            values[i, lane] *= simd.exp2(-g.halvings[lane])


@lane_loops
def _finish_squaring(g: Generators, h: int, before: Any, after: Any) -> None:
    """Rescale the result of a squaring. A lane that needs no more keeps what it had before."""
    factor, halvings = g.factors[h], g.halvings
    for i in range(len(after)):
        for j in range(len(after)):
            own, kept = after[i, j], before[i, j]
            for lane in range(LANES):
                own[lane] = own[lane] * factor[lane] if h < halvings[lane] else kept[lane]


@lane_loops
def _square_up(g: Generators) -> int:
    """Scale the generators down in place, and square up. Give the stage that has the result."""
    halvings, size = g.halvings, len(g.stay)
    for lane in range(LANES):
        halvings[lane] = math.ceil(math.log2(max(g.largest[lane], 1.0)))
        g.log_scale[lane] = -g.largest[lane] * simd.exp2(-halvings[lane])
    _halve(g, g.exposure)
    _halve(g, g.stay)
    for row in range(size):
        _fill_row(g, row, g.stages[0, row])
    most = int(greatest(halvings))
    for h in range(most):
        before, after, factor = g.stages[h], g.stages[h + 1], g.factors[h]
        after.fill(0.0)
        store(factor, 1e-300)
        _add_product(before, before, np.int64(0), after)
        for i in range(size):
            for j in range(size):
                store(factor, load(factor) + load(after[i, j]))
        for lane in range(LANES):
            doubled = 2 * g.log_scale[lane] + simd.log(factor[lane])
            g.log_scale[lane] = doubled if h < halvings[lane] else g.log_scale[lane]
            factor[lane] = 1 / factor[lane]
        _finish_squaring(g, h, before, after)
    return most


@lane_loops
def _pull_back_squaring(g: Generators, vector: Any, outer: Any) -> None:
    later, now, size = g.matrices[0], g.matrices[1], len(vector)
    most = int(greatest(g.halvings))
    g.reached.fill(0.0)
    for i in range(size):
        for j in range(size):
            store(later[i, j], load(vector[i]) * load(outer[j]))
            store(g.reached[i], load(g.reached[i]) + load(g.stages[most, i, j]) * load(outer[j]))
    put(outer, g.reached)
    for h in range(most - 1, -1, -1):
        now.fill(0.0)
        _add_product(later, g.stages[h], np.int64(2), now)
        _add_product(g.stages[h], later, np.int64(1), now)
        _finish_squaring(g, h, later, now)
        for i in range(size):
            for j in range(size):
                store(now[i, j], load(now[i, j]) * load(g.on_path[j]))
        later, now = now, later
    for row in range(size):
        pull_back_series(g, _fill_row(g, row, g.reached), later[row : row + 1])
    _halve(g, g.slopes)


@lane_loops
def advance(g: Generators, vector: Any) -> int:
    """Set `reached` and `log_scale`. Give the series' last term, or -1 after squaring."""
    largest = shift(g)
    if largest <= STIFF:
        last = last_term(largest, len(vector))
        put(g.terms[0], vector)
        fill_series(g, last, g.reached)
        store(g.log_scale, load(g.largest) * -1.0)
        return last
    matrix = g.stages[_square_up(g)]
    g.reached.fill(0.0)
    for i in range(len(vector)):
        for j in range(len(vector)):
            store(g.reached[j], load(g.reached[j]) + load(vector[i]) * load(matrix[i, j]))
    return -1


@lane_loops
def pull_back(g: Generators, vector: Any, last: int, outer: Any) -> None:
    """After `advance`, set the `slopes`, and turn the gradient of `reached` into the vector's.

    That gradient is the only entry of `outer`.
    """
    g.slopes.fill(0.0)
    if last < 0:
        _pull_back_squaring(g, vector, outer[0])
    else:
        pull_back_series(g, last, outer)
        put(outer[0], g.vectors[0])
