"""The forward algorithm of a Markov process, and its gradient by the backward one.

`tiles.py` describes its arrays. With a frailty it goes through them twice, since a node's gradient
counts by its share of the subject's likelihood, which is known only after the first pass.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from pymc_recurrent.kernels import power_series, simd
from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.kernels.jit import lane_loops, read_only
from pymc_recurrent.kernels.lanes import LANES, load, room, store
from pymc_recurrent.kernels.tiles import (
    Inputs,
    Layout,
    Tile,
    at_node,
    begin,
    expose,
    gather,
    new_tile,
    scatter,
)
from pymc_recurrent.kernels.transitions import Generators, advance, new_generators, pull_back


class Trail(NamedTuple):
    """What a tile's pass leaves for its way back. The lane is the last axis.

    Attributes
    ----------
    vectors, inverses : ndarray
        By step: the vector before it, and the factor that gave the next one a sum of 1.
    log_total : ndarray
    weight, outer : ndarray
        By state, at the latest step: its weight, and the gradient in its vector.
    """

    vectors: Any
    inverses: Any
    log_total: Any
    weight: Any
    outer: Any


@lane_loops
def _step(layout: Layout, position: int, tile: Tile, g: Generators, t: Trail) -> int:
    """Take the vectors through the exponentials of a step just gathered, and find its weights."""
    expose(layout, tile, g)
    t.weight.fill(0.0)
    for power in range(len(tile.weight)):
        for i in range(len(t.weight)):
            own = load(tile.weight[power, i]) * load(tile.frailty[power])
            store(t.weight[i], load(t.weight[i]) + own)
    return advance(g, t.vectors[position])


@lane_loops
def _weigh(position: int, g: Generators, t: Trail) -> None:
    """Apply the weights, and rescale each vector to a sum of 1."""
    vector, inverse = t.vectors[position + 1], t.inverses[position]
    store(inverse, 0.0)
    for i in range(len(vector)):
        store(vector[i], load(g.reached[i]) * load(t.weight[i]))
        store(inverse, load(inverse) + load(vector[i]))
    for lane in range(LANES):
        total = inverse[lane]
        possible, log = (total > 1e-300) & (total < np.inf), g.log_scale[lane] + simd.log(total)
        inverse[lane] = 1 / total if possible else 0.0
        t.log_total[lane] += log if possible else -np.inf
    for i in range(len(vector)):
        for lane in range(LANES):
            own = vector[i, lane] * inverse[lane]
            vector[i, lane] = own if inverse[lane] else 0.0


@lane_loops
def _step_back(position: int, last: int, tile: Tile, g: Generators, t: Trail) -> None:
    """Find a step's gradients, and turn `outer` into that of the vector before it."""
    outer = t.outer[0]
    for i in range(len(outer)):
        own = load(outer[i]) * load(t.inverses[position])
        for power in range(len(tile.weight)):
            slope = own * load(g.reached[i]) * load(tile.frailty[power])
            store(tile.weight_slopes[power, i], slope)
        store(outer[i], own * load(t.weight[i]))
    pull_back(g, t.vectors[position], last, t.outer)


@lane_loops
def _add_frailty_slopes(layout: Layout, tile: Tile, g: Generators, result: Any, lanes: int) -> None:
    """Add a step's gradient in the log of each power of the frailty, by power and subject."""
    for power in range(len(tile.frailty) - 1):
        frailty = load(tile.frailty[power])
        total = frailty * 0.0
        for k in range(len(g.slopes)):
            if layout.power[k] == power:
                total += load(g.slopes[k]) * load(tile.exposure[k]) * frailty
        for i in range(len(g.stay)):
            total += load(tile.weight_slopes[power, i]) * load(tile.weight[power, i])
        store(g.log_scale, total)
        for lane in range(lanes):
            result[power, tile.subject[lane]] += g.log_scale[lane]


@lane_loops
def _go_back(
    inputs: Inputs,
    layout: Layout,
    node: int,
    steps: int,
    last: int,
    work: tuple[Tile, Generators, Trail],
    result: Inputs,
    lanes: int,
) -> None:
    tile, g, t = work
    t.outer.fill(0.0)
    for lane in range(lanes):
        for i in range(len(g.stay)):
            t.outer[0, i, lane] = result.log_node[node, tile.subject[lane]]
    for position in range(steps - 1, -1, -1):
        # The terms of only the latest step are kept.
        if position < steps - 1:
            gather(inputs, layout, position, tile, g, lanes)
            last = _step(layout, position, tile, g, t)
        _step_back(position, last, tile, g, t)
        scatter(layout, tile, g, result, lanes)
        _add_frailty_slopes(layout, tile, g, result.frailty[:, node], lanes)


@lane_loops
def _record(
    layout: Layout, tile: Tile, t: Trail, steps: int, logs: Any, ends: Any, lanes: int
) -> None:
    for lane in range(lanes):
        subject, following = tile.subject[lane], np.int64(tile.chain[lane]) + 1
        logs[subject] += t.log_total[lane]
        if following == len(layout.subject) or layout.subject[following] != np.int64(subject):
            for i in range(len(ends)):
                ends[i, subject] = t.vectors[steps, i, lane]


@lane_loops
def _sum_nodes(logs: Any, values: Any, shares: Any) -> None:
    """Add up each subject's nodes, and give each node its share."""
    values.fill(-1e300)
    for node in range(len(logs)):
        for i in range(len(values)):
            values[i] = logs[node, i] if logs[node, i] > values[i] else values[i]
    for node in range(len(logs)):
        for i in range(len(values)):
            shares[node, i] = simd.exp(logs[node, i] - values[i])
    total = logs[0]
    total.fill(0.0)
    for node in range(len(logs)):
        for i in range(len(values)):
            total[i] += shares[node, i]
    for i in range(len(values)):
        values[i] = values[i] + simd.log(total[i]) if total[i] > 0 else -np.inf
        total[i] = 1 / total[i] if total[i] > 0 else 0.0
    for node in range(len(logs)):
        for i in range(len(values)):
            shares[node, i] *= total[i]


@numba.njit
def _named(arrays: Any) -> tuple[Inputs, Layout, int]:
    """Give the arguments of `forward` their names, and find the most steps in a chain."""
    a, b, c, d, source, target, power = arrays[:7]
    on_path, start, subject, offsets, order, tiles, flags = arrays[7:-1]
    moves = read_only(source), read_only(target), read_only(power)
    chains = read_only(on_path), read_only(start), read_only(subject), read_only(offsets)
    layout = Layout(*moves, *chains, read_only(order), read_only(tiles), read_only(flags))
    most = 1
    for first in tiles[:-1]:
        most = max(most, offsets[order[first] + 1] - offsets[order[first]])
    return Inputs(read_only(a), read_only(b), read_only(c), read_only(d)), layout, most


@cached(error_model="numpy")
def forward(*arrays: Any) -> Any:
    """Give each subject's log-likelihood, its gradients, and its last vector by node and state.

    The arguments are the fields of `Inputs` and of `Layout`, and an array of one flag. If that is
    false, only the gradient in `log_node` is found. The gradient for the frailty is in its log. The
    last vector is not found in tiles that a power series scores.
    """
    (inputs, layout, most), with_slopes = _named(arrays), arrays[-1][0]
    exposure, weight, frailty, log_node = inputs
    (powers, nodes, subjects), size = frailty.shape, weight.shape[2]
    zeros = np.zeros(exposure.shape), np.zeros(weight.shape), np.zeros(frailty.shape)
    result, logs = Inputs(*zeros, np.ones(log_node.shape)), log_node.copy()
    values, ends = np.empty(subjects), np.zeros((nodes, size, subjects))
    tile, g = (
        new_tile(len(exposure), size, powers),
        new_generators(layout.source, layout.target, size),
    )
    by_lane, by_state = room(1, most + 1)[0], room(2, size)
    t = Trail(room(most + 1, size), by_lane[1:], by_lane[0], by_state[0], by_state[1:])
    series, passes = power_series.new_series(size), min(nodes, 2)
    for turn in range(passes if with_slopes else 1):
        forwards, backwards = turn == 0, turn == passes - 1
        for index in range(len(layout.is_series)):
            lanes, last = begin(layout, index, tile, g, t.vectors[0]), -1
            if nodes > 1 and layout.is_series[index]:
                last = power_series.expand(inputs, layout, tile, g, series, t.vectors[0], lanes)
            if last >= 0:
                if forwards:
                    power_series.add_logs(inputs, tile, g, series, last, logs, lanes)
                else:
                    power_series.add_slopes(inputs, layout, tile, g, series, last, result, lanes)
                continue
            chain = np.int64(tile.chain[0])
            steps = layout.offsets[chain + 1] - layout.offsets[chain]
            for node in range(nodes):
                at_node(inputs, node, tile, lanes)
                t.log_total.fill(0.0)
                for position in range(steps):
                    if steps > 1 or node == 0:
                        gather(inputs, layout, position, tile, g, lanes)
                    last = _step(layout, position, tile, g, t)
                    _weigh(position, g, t)
                if forwards:
                    _record(layout, tile, t, steps, logs[node], ends[node], lanes)
                if backwards:
                    _go_back(inputs, layout, node, steps, last, (tile, g, t), result, lanes)
        if forwards:
            _sum_nodes(logs, values, result.log_node)
    return values, result.exposure, result.weight, result.frailty, result.log_node, ends
