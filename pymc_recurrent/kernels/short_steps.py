"""The forward algorithm on short steps, whose number the parameters decide.

A step is taken as two *halves*, each with one generator that comes from a Gauss node.
"""

from typing import Any

import numpy as np

from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.kernels.forward import forward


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
