"""Score chains of one step at all the nodes at once, where one frailty is on every move.

The chance of such a step is exp(-u L) times a power series in the frailty u, whose coefficients
come from the terms of exp(B). So one series serves all the nodes. It is taken at the last node,
and the others are fractions of that.
"""

from typing import Any, NamedTuple

import numpy as np

from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.kernels.jit import lane_loops
from pymc_recurrent.kernels.lanes import LANES, load, room, store
from pymc_recurrent.kernels.tiles import Inputs, Layout, Tile, at_node, expose, gather, scatter
from pymc_recurrent.kernels.transitions import (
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
    coefficients, slopes : ndarray
        By power: the coefficient, and the gradient in it.
    term_slopes : ndarray
        By term and state.
    per_top : ndarray
        1 over the frailty at the last node.
    fraction, decay, value, share, slope : ndarray
        At one node: its fraction of the last, u L, the series' value, its share of the subject's
        likelihood, and the gradient in log u.
    """

    coefficients: Any
    slopes: Any
    term_slopes: Any
    per_top: Any
    fraction: Any
    decay: Any
    value: Any
    share: Any
    slope: Any


@cached()
def new_series(size: int) -> Series:
    """Make room for a graph of `size` states."""
    c, x = room(2, MOST_TERMS + size + 1), room(1, 6)[0]
    x.fill(0.0)
    return Series(c[0], c[1], room(MOST_TERMS + size, size), x[0], x[1], x[2], x[3], x[4], x[5])


@lane_loops
def expand(
    inputs: Inputs, layout: Layout, tile: Tile, g: Generators, s: Series, vector: Any, lanes: int
) -> int:
    """Find the coefficients. Give the last term of exp(B), or -1 if the series would overflow."""
    gather(inputs, layout, np.int64(0), tile, g, lanes)
    at_node(inputs, len(inputs.log_node) - 1, tile, lanes)
    expose(layout, tile, g)
    largest = shift(g)
    if largest > LONGEST:
        return -1
    last, c, top = last_term(largest, len(vector)), s.coefficients, tile.frailty[0]
    put(g.terms[0], vector)
    fill_series(g, last, g.reached)
    store(s.fraction, 0.0)
    for lane in range(LANES):
        s.per_top[lane] = 1 / top[lane]
    store(c[0], 0.0)
    for n in range(last + 1):
        plain, frail = load(c[n]), load(top) * 0.0
        for i in range(len(vector)):
            term = load(g.terms[n, i])
            plain += term * load(tile.weight[1, i])
            frail += term * load(tile.weight[0, i])
        store(c[n], plain)
        store(c[n + 1], frail * load(top))
    return last


@lane_loops
def _move_to(frailty: Any, subject: Any, g: Generators, s: Series, last: int, lanes: int) -> int:
    """Go to a node, where the subjects have that `frailty`. Give the highest power needed."""
    for lane in range(lanes):
        s.fraction[lane] = frailty[subject[lane]]
    store(s.fraction, load(s.fraction) * load(s.per_top))
    store(s.decay, load(s.fraction) * load(g.largest))
    return min(last_term(greatest(s.decay), len(g.stay)), last) + 1


@lane_loops
def add_logs(
    inputs: Inputs, tile: Tile, g: Generators, s: Series, last: int, logs: Any, lanes: int
) -> None:
    """After `expand`, add the log of each chance to `logs`, by node and subject."""
    c, value, subject = s.coefficients, s.value, tile.subject
    for node in range(len(logs)):
        highest = _move_to(inputs.frailty[0, node], subject, g, s, last, lanes)
        x, total = load(s.fraction), load(c[highest])
        for n in range(highest - 1, -1, -1):
            total = total * x + load(c[n])
        store(value, total)
        for lane in range(LANES):
            own = simd.log(value[lane]) - s.decay[lane]
            value[lane] = own if (value[lane] > 1e-300) & (value[lane] < np.inf) else -np.inf
        row = logs[node]
        for lane in range(lanes):
            row[subject[lane]] += value[lane]


@lane_loops
def _pull_back_node(highest: int, s: Series) -> None:
    """From a node's `share`, add to the series' `slopes`, and set the node's `slope`."""
    c, x = s.coefficients, load(s.fraction)
    total, derivative = load(c[highest]), x * 0.0
    for n in range(highest - 1, -1, -1):
        total, derivative = total * x + load(c[n]), derivative * x + total
    store(s.value, total)
    for lane in range(LANES):
        s.value[lane] = s.share[lane] / s.value[lane] if s.value[lane] > 1e-300 else 0.0
    power = load(s.value)
    store(s.slope, derivative * x * power - load(s.decay) * load(s.share))
    for n in range(highest + 1):
        store(s.slopes[n], load(s.slopes[n]) + power)
        power *= x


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
    s.slopes[: last + 2].fill(0.0)
    subject = tile.subject
    for node in range(len(inputs.log_node)):
        shares, slopes = result.log_node[node], result.frailty[0, node]
        for lane in range(lanes):
            s.share[lane] = shares[subject[lane]]
        _pull_back_node(_move_to(inputs.frailty[0, node], subject, g, s, last, lanes), s)
        for lane in range(lanes):
            slopes[subject[lane]] += s.slope[lane]
    tile.weight_slopes.fill(0.0)
    for n in range(last + 1):
        own, following = load(s.slopes[n]), load(s.slopes[n + 1]) * load(tile.frailty[0])
        for i in range(len(g.stay)):
            frail, plain, term = tile.weight[0, i], tile.weight[1, i], load(g.terms[n, i])
            of_frail, of_plain = tile.weight_slopes[0, i], tile.weight_slopes[1, i]
            store(of_plain, load(of_plain) + own * term)
            store(of_frail, load(of_frail) + following * term)
            store(s.term_slopes[n, i], own * load(plain) + following * load(frail))
    g.slopes.fill(0.0)
    pull_back_series(g, last, s.term_slopes)
    scatter(layout, tile, g, result, lanes)
