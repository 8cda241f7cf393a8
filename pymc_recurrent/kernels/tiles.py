"""The arrays of the forward algorithm, and how they pass to and from the lanes.

A *chain* is a run of a subject's steps that, given the frailty, depends on no other. At each step
its row vector goes through the exponential of a generator, and each entry is multiplied by a
weight: the chance of what was seen. A *tile* is the chains that go through their steps together,
one in each lane.
"""

from typing import Any, NamedTuple

import numpy as np

from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.kernels.jit import lane_loops
from pymc_recurrent.kernels.lanes import LANES, room
from pymc_recurrent.kernels.transitions import LARGEST_EXPOSURE, Generators


class Inputs(NamedTuple):
    """What the forward algorithm differentiates.

    Attributes
    ----------
    exposure : ndarray
        By move and step.
    weight : ndarray
        By power of the frailty, step and state. The weight is the sum over powers of this times
        that power. The last power is 0.
    frailty : ndarray
        Each power of the frailty, by power, node and subject. The nodes are in rising order.
    log_node : ndarray
        The log weight of each node, by node and subject.
    """

    exposure: Any
    weight: Any
    frailty: Any
    log_node: Any


class Layout(NamedTuple):
    """What is fixed.

    Attributes
    ----------
    source, target, power : ndarray of int
        For each move, in order of source.
    on_path : ndarray of bool
        By step and state: a path that fits the data can be in it during that step.
    start : ndarray of bool
        By chain and state: where its vector is 1 at first.
    subject : ndarray of int
        For each chain.
    offsets : ndarray of int
        Each chain's first step, and then the number of steps.
    order, tiles : ndarray of int
        The chains whose likelihood may not be 1, and the bounds of the tiles among them. A tile's
        first chain has the most steps.
    is_series : ndarray of bool
        For each tile: `power_series` can score it.
    """

    source: Any
    target: Any
    power: Any
    on_path: Any
    start: Any
    subject: Any
    offsets: Any
    order: Any
    tiles: Any
    is_series: Any


class Tile(NamedTuple):
    """One step of some chains. The lane is the last axis.

    Attributes
    ----------
    chain, subject, step : ndarray of int
    live : ndarray
        It is 0 in a lane that has run out of steps, and otherwise 1.
    exposure, weight, frailty : ndarray
        As in `Inputs`.
    weight_slopes : ndarray
        The gradient in `weight`.
    """

    chain: Any
    subject: Any
    step: Any
    live: Any
    exposure: Any
    weight: Any
    frailty: Any
    weight_slopes: Any


@cached()
def new_tile(moves: int, size: int, powers: int) -> Tile:
    """Make room for one."""
    indices, rest = np.zeros((3, LANES), np.uint64), room(1, 1 + moves + powers)[0]
    weight, weight_slopes = room(powers, size), room(powers, size)
    live, exposure, frailty = rest[0], rest[1 : 1 + moves], rest[1 + moves :]
    frailty.fill(1.0)
    return Tile(indices[0], indices[1], indices[2], live, exposure, weight, frailty, weight_slopes)


@lane_loops
def begin(layout: Layout, index: int, tile: Tile, g: Generators, vector: Any) -> int:
    """Put a tile's chains in the lanes, with their first vectors. Give their number."""
    first, lanes = layout.tiles[index], layout.tiles[index + 1] - layout.tiles[index]
    if lanes < LANES:
        for unused in (tile.exposure, g.on_path, vector):
            unused.fill(0.0)
        tile.weight.fill(0.0)
    for lane in range(lanes):
        chain = tile.chain[lane] = np.uint64(layout.order[first + lane])
        tile.subject[lane] = layout.subject[chain]
        for i in range(len(vector)):
            vector[i, lane] = layout.start[chain, i]
    return lanes


@lane_loops
def gather(
    inputs: Inputs, layout: Layout, position: int, tile: Tile, g: Generators, lanes: int
) -> None:
    """Fetch each chain's step at a position. An invalid exposure makes its weights 0."""
    step, live, weight, on_path, valid = tile.step, tile.live, tile.weight, g.on_path, g.log_scale
    for lane in range(lanes):
        chain = np.int64(tile.chain[lane])
        own, end = layout.offsets[chain] + position, layout.offsets[chain + 1]
        step[lane], live[lane], valid[lane] = min(own, end - 1), own < end, 1.0
        for i in range(len(on_path)):
            on_path[i, lane] = layout.on_path[step[lane], i] | (own >= end)
    for k in range(len(g.source)):
        i, row, exposure = g.source[k], inputs.exposure[k], tile.exposure[k]
        for lane in range(lanes):
            exposure[lane] = row[step[lane]]
        for lane in range(lanes):
            own = exposure[lane] if on_path[i, lane] * live[lane] else 0.0
            is_valid = (own >= 0) & (own < np.inf)
            exposure[lane], valid[lane] = own if is_valid else 0.0, valid[lane] * is_valid
    for power in range(len(weight)):
        at_rest = 1.0 if power == len(weight) - 1 else 0.0
        for i in range(len(on_path)):
            for lane in range(lanes):
                weight[power, i, lane] = inputs.weight[power, step[lane], i]
            for lane in range(lanes):
                own = weight[power, i, lane] if on_path[i, lane] * valid[lane] else 0.0
                weight[power, i, lane] = own if live[lane] else at_rest


@lane_loops
def at_node(inputs: Inputs, node: int, tile: Tile, lanes: int) -> None:
    """Fetch each lane's frailty at a node."""
    for power in range(len(tile.frailty) - 1):
        for lane in range(lanes):
            tile.frailty[power, lane] = inputs.frailty[power, node, tile.subject[lane]]


@lane_loops
def expose(layout: Layout, tile: Tile, g: Generators) -> None:
    """Give the generators the tile's exposures, times its frailties."""
    for k in range(len(g.exposure)):
        frailty = tile.frailty[layout.power[k]]
        for lane in range(LANES):
            own = tile.exposure[k, lane] * frailty[lane]
            g.exposure[k, lane] = own if own < LARGEST_EXPOSURE else LARGEST_EXPOSURE


@lane_loops
def scatter(layout: Layout, tile: Tile, g: Generators, result: Inputs, lanes: int) -> None:
    """Add the gradients in the generators' exposures, and in the weights, to the `result`."""
    step, live, on_path = tile.step, tile.live, g.on_path
    for k in range(len(g.slopes)):
        i, row, frailty = g.source[k], result.exposure[k], tile.frailty[layout.power[k]]
        for lane in range(lanes):
            row[step[lane]] += g.slopes[k, lane] * frailty[lane] * (on_path[i, lane] * live[lane])
    for power in range(len(tile.weight)):
        for i in range(len(on_path)):
            for lane in range(lanes):
                slope = tile.weight_slopes[power, i, lane] * (on_path[i, lane] * live[lane])
                result.weight[power, step[lane], i] += slope
