"""Score steps between known states at all the nodes at once, where one frailty is on every move.

The chance of such a step is exp(-u L) times a power series in the frailty u, whose coefficients
come from the terms of exp(B). So one series serves all the nodes. It is taken at the last node,
and the others are fractions of that.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.jit import lane_loops
from pymc_recurrent.kernels.tiles import Inputs, Layout, Tile, at_node, expose, gather, scatter
from pymc_recurrent.kernels.transitions import (
    LANES,
    LONGEST,
    MOST_TERMS,
    Generators,
    fill_series,
    greatest,
    last_term,
    pull_back_series,
    put,
    shift,
)


class Series(NamedTuple):
    """Room for the lanes' series. The lane is the last axis.

    Attributes
    ----------
    coefficients, moments, slopes : ndarray
        By power: the coefficient, its product with the power, and the gradient in it.
    term_slopes : ndarray
        By term and state.
    per_top : ndarray
        1 over the frailty at the last node.
    fraction, decay, value, power, moment : ndarray
        At one node: its fraction of the last, u L, the series' value, a running power of the
        fraction, and the sum of the terms times their exponents.
    """

    coefficients: Any
    moments: Any
    slopes: Any
    term_slopes: Any
    per_top: Any
    fraction: Any
    decay: Any
    value: Any
    power: Any
    moment: Any


@numba.njit(cache=True)
def new_series(size: int) -> Series:
    """Make room for a graph of `size` states."""
    c, x = np.empty((3, MOST_TERMS + size + 8, LANES)), np.zeros((6, LANES))
    term_slopes = np.empty((MOST_TERMS + size, size, LANES))
    return Series(c[0], c[1], c[2], term_slopes, x[0], x[1], x[2], x[3], x[4], x[5])


@lane_loops
def expand(
    inputs: Inputs, layout: Layout, tile: Tile, g: Generators, s: Series, vector: Any, lanes: int
) -> int:
    """Find the coefficients. Give the last term of exp(B), or -1 if the series would overflow."""
    gather(inputs, layout, 0, tile, g, lanes)
    at_node(inputs, len(inputs.log_node) - 1, tile, lanes)
    expose(layout, tile, g, lanes)
    largest = shift(g, lanes)
    if largest > LONGEST:
        return -1
    last, c, top = last_term(largest, len(vector)), s.coefficients, tile.frailty[0]
    put(g.terms[0], vector, lanes)
    fill_series(g, last, g.reached, lanes)
    c[: last + 8].fill(0.0)
    for lane in range(lanes):
        s.per_top[lane] = 1 / top[lane]
    for i in range(len(vector)):
        frail, plain = tile.weight[0, i], tile.weight[1, i]
        for n in range(last + 1):
            term, own, following = g.terms[n, i], c[n], c[n + 1]
            for lane in range(lanes):
                own[lane] += term[lane] * plain[lane]
            for lane in range(lanes):
                following[lane] += term[lane] * frail[lane] * top[lane]
    return last


@lane_loops
def _add_four_terms(value: Any, x: Any, c: Any, lanes: int) -> None:
    """Take four steps of Horner's rule. One at a time, they would wait for memory."""
    c0, c1, c2, c3 = c[0], c[1], c[2], c[3]
    for lane in range(lanes):
        own = x[lane]
        value[lane] = c0[lane] + own * (
            c1[lane] + own * (c2[lane] + own * (c3[lane] + own * value[lane]))
        )


@lane_loops
def _add_four_powers(slopes: Any, power: Any, x: Any, lanes: int) -> None:
    """Add a running power of x to each of four rows."""
    s0, s1, s2, s3 = slopes[0], slopes[1], slopes[2], slopes[3]
    for lane in range(lanes):
        own, first = x[lane], power[lane]
        second = first * own
        s0[lane] += first
        s1[lane] += second
        s2[lane] += second * own
        s3[lane] += second * own * own
        power[lane] = second * own * own * own


@lane_loops
def _at_node(frailty: Any, subject: Any, largest: Any, size: int, s: Series, lanes: int) -> int:
    """Sum the series at a node, where the subjects have that `frailty`. Give the terms used."""
    fraction, value = s.fraction, s.value
    for lane in range(lanes):
        fraction[lane] = frailty[subject[lane]]
    for lane in range(lanes):
        own = fraction[lane] * s.per_top[lane]
        fraction[lane], s.decay[lane], value[lane] = own, own * largest[lane], 0.0
    used = (last_term(greatest(s.decay, lanes), size) + 5) // 4 * 4
    for n in range(used - 4, -1, -4):
        _add_four_terms(value, fraction, s.coefficients[n:], lanes)
    return used


@lane_loops
def add_logs(inputs: Inputs, tile: Tile, g: Generators, s: Series, logs: Any, lanes: int) -> None:
    """After `expand`, add the log of each chance to `logs`, by node and subject."""
    value, subject = s.value, tile.subject
    for node in range(len(logs)):
        _at_node(inputs.frailty[0, node], subject, g.largest, len(g.stay), s, lanes)
        for lane in range(lanes):
            own = simd.log(value[lane]) - s.decay[lane]
            value[lane] = own if (value[lane] > 1e-300) & (value[lane] < np.inf) else -np.inf
        row = logs[node]
        for lane in range(lanes):
            row[subject[lane]] += value[lane]


@lane_loops
def _pull_back_node(
    shares: Any, subject: Any, used: int, s: Series, result: Any, lanes: int
) -> None:
    """Add to the series' `slopes`, and to the `result` the slope in each subject's log u."""
    power, moment = s.power, s.moment
    for lane in range(lanes):
        power[lane] = shares[subject[lane]]
    moment.fill(0.0)
    for n in range(used - 4, -1, -4):
        _add_four_terms(moment, s.fraction, s.moments[n:], lanes)
    for lane in range(lanes):
        own = power[lane] / s.value[lane] if s.value[lane] > 1e-300 else 0.0
        moment[lane], power[lane] = moment[lane] * own - s.decay[lane] * power[lane], own
    for n in range(0, used, 4):
        _add_four_powers(s.slopes[n:], power, s.fraction, lanes)
    for lane in range(lanes):
        result[subject[lane]] += moment[lane]


@lane_loops
def add_slopes(
    inputs: Inputs,
    layout: Layout,
    tile: Tile,
    g: Generators,
    s: Series,
    last: int,
    result: Inputs,
    lanes: int,
) -> None:
    """After `expand`, add the gradients to the `result`, which has each node's share."""
    s.slopes[: last + 8].fill(0.0)
    for n in range(last + 8):
        for lane in range(lanes):
            s.moments[n, lane] = n * s.coefficients[n, lane]
    for node in range(len(inputs.log_node)):
        used = _at_node(inputs.frailty[0, node], tile.subject, g.largest, len(g.stay), s, lanes)
        _pull_back_node(
            result.log_node[node], tile.subject, used, s, result.frailty[0, node], lanes
        )
    tile.weight_slopes.fill(0.0)
    top = tile.frailty[0]
    for i in range(len(g.stay)):
        frail, plain = tile.weight[0, i], tile.weight[1, i]
        of_frail, of_plain = tile.weight_slopes[0, i], tile.weight_slopes[1, i]
        for n in range(last + 1):
            term, of_term = g.terms[n, i], s.term_slopes[n, i]
            for lane in range(lanes):
                own, following = s.slopes[n, lane], s.slopes[n + 1, lane] * top[lane]
                of_term[lane] = own * plain[lane] + following * frail[lane]
                of_plain[lane] += own * term[lane]
                of_frail[lane] += following * term[lane]
    g.slopes.fill(0.0)
    pull_back_series(g, last, s.term_slopes, lanes)
    scatter(layout, tile, g, result, lanes)
