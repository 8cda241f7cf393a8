"""Cut the pieces of time between visits into short steps, whose number the parameters decide.

A step is taken as two *halves*, each with one generator that comes from a Gauss node.
"""

from typing import Any

import numpy as np

from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.kernels.forward import forward

LEAST_LOG = -600.0
"""The earliest node is at the exponential of this, as a share of its piece's last age."""


@cached(error_model="numpy")
def nodes_of(steps: Any, first: Any, last: Any, rule: Any) -> tuple[Any, Any, Any]:
    """Give each node's piece, age and weight, for pieces with ages from `first` to `last`.

    Each step has the nodes and the weights that are the two rows of the `rule`.

    The steps are even in s, where age = last * exp(2 - 2 / s). Any power of the age is smooth in s,
    so a hazard that is infinite at age 0 keeps the method's order. Far from 0, s is nearly linear.
    """
    order = rule.shape[1]
    size = order * steps.sum()
    piece, age, weight = np.empty(size, np.int64), np.empty(size), np.zeros(size)
    begin = 0
    for k in range(len(steps)):
        end, width = begin + order * steps[k], last[k] - first[k]
        piece[begin:end] = k
        age[begin:end] = last[k]
        if width > 0:
            lowest = 2 / (2 + np.log1p(width / first[k])) if first[k] > 0 else 0.0
            length = (1 - lowest) / steps[k]
            for step in range(steps[k]):
                for j in range(order):
                    node, s = begin + order * step + j, lowest + length * (step + rule[0, j])
                    age[node] = last[k] * np.exp(max(2 - 2 / s, LEAST_LOG))
                    weight[node] = age[node] * 2 / s**2 * length * rule[1, j]
        begin = end
    return piece, age, weight


@cached(error_model="numpy")
def forward_in_halves(*arrays: Any) -> Any:
    """Run `forward` with an exposure for each half, and with all else given by piece.

    The arguments are those of `forward`, and then each half's piece.
    """
    exposure, by_piece, frailty, log_node, source, target, power = arrays[:7]
    piece_on_path, start, subject, piece_offsets, order, tiles, is_series = arrays[7:-2]
    with_slopes, piece = arrays[-2:]
    powers, pieces, states = by_piece.shape
    ends, on_path = np.zeros(pieces + 1, np.int64), np.empty((len(piece), states), np.bool_)
    weight = np.zeros((powers, len(piece), states))
    for half in range(len(piece)):
        ends[piece[half] + 1] = half + 1
        for state in range(states):
            on_path[half, state] = piece_on_path[piece[half], state]
            weight[-1, half, state] = on_path[half, state]
    # What a visit shows weighs the last half of its piece.
    for a, k, state in np.ndindex(powers, pieces, states):
        weight[a, ends[k + 1] - 1, state] = by_piece[a, k, state]
    offsets = ends[piece_offsets]
    longest_first = order[np.argsort(offsets[order] - offsets[order + 1], kind="mergesort")]
    values, in_exposure, in_weight, in_frailty, in_node, last = forward(
        exposure, weight, frailty, log_node, source, target, power,
        on_path, start, subject, offsets, longest_first, tiles, is_series, with_slopes,
    )  # fmt: skip
    in_pieces = np.empty((powers, pieces, states))
    for a, k, state in np.ndindex(powers, pieces, states):
        in_pieces[a, k, state] = in_weight[a, ends[k + 1] - 1, state]
    return values, in_exposure, in_pieces, in_frailty, in_node, last
