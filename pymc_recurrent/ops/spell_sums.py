"""The fused kernel: a hazard's sums over groups of spells, with their gradient, in one pass.

A group is a set of spells with equal parameters. Spells are stored jagged-diagonally: groups are
sorted by size and taken a tile at a time, and a tile holds all its first spells, then all its
second ones, and so on. The inner loop thus runs across groups, so that the sums vectorise along
with the exponentials.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable

from pymc_recurrent.ops import simd
from pymc_recurrent.ops.backends import source_key
from pymc_recurrent.ops.value_and_jacobian import ValueAndJacobian

TILE = 248
"""Groups in a tile. Its working rows fit the first-level cache, and do not alias in it."""

LONGEST_GROUP = 64
"""Longer groups must be cut up, or one long subject would leave the vector lanes empty."""


@dataclass(frozen=True)
class Formula:
    """What a two-parameter family contributes to the kernel.

    Attributes
    ----------
    core : jitted function
        From a spell's two columns (x, y) and the parameters (p, q, log p) to the integrated hazard
        and its derivatives in p and q. If `with_events`, the log hazard and its derivatives
        follow, and y says whether the spell ended in an event.
    body : function
        The same values, without derivatives, as a graph of (x, y, p, q).
    with_events : bool
    """

    core: Any
    body: Callable[..., list[Any]]
    with_events: bool = False


def jagged_order(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lay out groups whose `sizes` do not increase.

    Returns
    -------
    runs : ndarray
        For each tile and rank, how many of the tile's groups have a spell of that rank.
    group, rank : ndarray
        The spell at each position.
    """
    tiles = np.pad(sizes, (0, -len(sizes) % TILE)).reshape(-1, TILE)
    runs = np.stack([(tiles > rank).sum(1) for rank in range(sizes[0])], axis=1)
    tile, rank = np.nonzero(runs)
    lengths = runs[tile, rank]
    offset = (tile * TILE - (np.cumsum(lengths) - lengths)).astype(np.int32)
    group = np.repeat(offset, lengths) + np.arange(lengths.sum(), dtype=np.int32)
    return runs, group, np.repeat(rank.astype(np.int8), lengths)


class SpellSums(ValueAndJacobian):
    """Per group: exp(log_hr) times the integrated hazard and, with events, the summed log hazard.

    The inputs are p, q and log_hr (per group, or of length 1), x and y (per spell), and the
    `runs` and `group` of `jagged_order`. The outputs are the values and then their derivatives.
    """

    __props__ = ("formula", "n_groups")
    n_varying = 3

    def __init__(self, formula: Formula, n_groups: int) -> None:
        self.formula, self.n_groups, self.n_values = formula, n_groups, 1 + formula.with_events

    def make_node(self, *inputs: Variable) -> Apply:
        outputs = [
            pt.tensor(dtype="float64", shape=(self.n_groups,)) for _ in range(4 * self.n_values)
        ]
        return Apply(self, list(inputs), outputs)

    def output_shape(self, *inputs: Any) -> Any:
        return (self.n_groups,)

    def kernel(self) -> Any:
        return _kernel(self.formula.core, self.formula.with_events)

    def kernel_key(self) -> str:
        return source_key(self.formula.core.py_func)

    def body(self, *inputs: Any) -> list[Any]:
        p, q, log_hr, x, y, _, group = inputs
        spells = self.formula.body(x, y, p[group], q[group])
        integral, *rest = (
            pt.zeros(self.n_groups, "float64")[group].inc(values) for values in spells
        )
        return [integral * pt.exp(log_hr), *rest]


P, Q, LOG_P, H, H_P, H_Q, L, L_P, L_Q = (row * TILE for row in range(9))


@numba.njit(cache=True, error_model="numpy", _nrt=False)
def _load(work: np.ndarray, row: int, values: np.ndarray, first: int, size: int) -> None:
    target, source = work[row:], values[min(first, len(values) - 1) :]
    if len(values) == 1:
        for i in range(size):
            target[i] = source[0]
    else:
        for i in range(size):
            target[i] = source[i]


@numba.njit(cache=True, fastmath={"contract"}, error_model="numpy", _nrt=False)
def _begin_tile(work: np.ndarray, p: Any, q: Any, first: int, size: int, with_events: bool) -> None:
    _load(work, P, p, first, size)
    _load(work, Q, q, first, size)
    for i in range(H, 9 * TILE if with_events else L):
        work[i] = 0.0
    for i in range(size if with_events else 0):
        work[LOG_P + i] = simd.log(work[P + i])


@numba.njit(cache=True, fastmath={"contract"}, error_model="numpy", _nrt=False)
def _end_tile(work: np.ndarray, log_hr: Any, first: int, size: int, out: np.ndarray) -> None:
    _load(work, P, log_hr, first, size)
    for i in range(size):
        work[i] = simd.exp(work[i])
    for k in range(len(out)):
        # Each sum, its two derivatives, and that in log_hr: the integral itself, or 0.
        target, source = out[k, first:], work[(H if k < 4 else L) + k % 4 % 3 * TILE :]
        for i in range(size):
            target[i] = 0.0 if k == 7 else source[i] * (work[i] if k < 4 else 1.0)


@cache
def _kernel(core: Any, with_events: bool) -> Any:
    @numba.njit(fastmath={"contract"}, error_model="numpy", _nrt=False)
    def add_run(work: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
        # One buffer with fixed offsets lets LLVM prove that the rows do not overlap.
        for i in range(min(len(x), TILE)):
            spell = core(x[i], y[i], work[P + i], work[Q + i], work[LOG_P + i])
            work[H + i] += spell[0]
            work[H_P + i] += spell[1]
            work[H_Q + i] += spell[2]
            if with_events:
                work[L + i] += spell[-3] if y[i] else 0.0
                work[L_P + i] += spell[-2] if y[i] else 0.0
                work[L_Q + i] += spell[-1] if y[i] else 0.0

    @numba.njit(error_model="numpy")
    def sums(p: Any, q: Any, log_hr: Any, x: Any, y: Any, runs: Any, group: Any) -> Any:
        n = 0
        for tile in range(len(runs)):
            n += runs[tile, 0]
        out, work, position = np.empty((8 if with_events else 4, n)), np.empty(9 * TILE), 0
        x, y = np.ascontiguousarray(x), np.ascontiguousarray(y)
        for tile in range(len(runs)):
            first, size = tile * TILE, min(runs[tile, 0], TILE)
            _begin_tile(work, p, q, first, size, with_events)
            for length in runs[tile]:
                if length == 0:
                    break
                end = position + length
                add_run(work, x[position:end], y[position:end])
                position = end
            _end_tile(work, log_hr, first, size, out)
        if with_events:
            return out[0], out[4], out[1], out[2], out[3], out[5], out[6], out[7]
        return out[0], out[1], out[2], out[3]

    return sums


def spell_sums(formula: Formula, parameters: Sequence[Any], *layout: np.ndarray) -> list[Any]:
    """Run the kernel on (p, q, log_hr) and (x, y, runs, group), and return its values."""
    op = SpellSums(formula=formula, n_groups=int(layout[2][:, 0].sum()))
    outputs = op(*map(pt.atleast_1d, parameters), *map(pt.as_tensor_variable, layout))
    return outputs[: 1 + formula.with_events]
