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
from pytensor.graph import Variable
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from pymc_recurrent.ops import simd
from pymc_recurrent.ops.backends import ValueAndJacobian, source_key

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
    formula: Formula
    n_groups: int

    def build_inner_graph(self, *inputs: Any) -> list[Variable]:
        p, q, log_hr, x, y, _, group = inputs
        p, q = (v + pt.zeros(self.n_groups, "float64") for v in (p, q))
        spells = self.formula.body(x, y, p[group], q[group])
        sums = [pt.zeros(self.n_groups, "float64")[group].inc(values) for values in spells]
        sums[0] = sums[0] * pt.exp(log_hr)
        return [*sums, *(slope for total in sums for slope in pt.grad(total.sum(), [p, q]))]

    def partials(self, outputs: Sequence[Variable]) -> list[Sequence[Variable]]:
        if self.formula.with_events:
            return [(*outputs[2:4], outputs[0]), outputs[4:]]
        return [(*outputs[1:], outputs[0])]


P, Q, LOG_P, H, H_P, H_Q, L, L_P, L_Q = (row * TILE for row in range(9))
_jit = numba.njit(fastmath={"contract"}, error_model="numpy")


@_jit
def _load(work: np.ndarray, row: int, values: np.ndarray, first: int, size: int) -> None:
    target = work[row:]
    if len(values) == 1:
        target[:size] = values[0]
    else:
        source = values[first:]
        for i in range(size):
            target[i] = source[i]


@_jit
def _store(result: np.ndarray, work: np.ndarray, row: int, size: int, scaled: bool) -> None:
    source = work[row:]
    for i in range(size):
        result[i] = source[i] * (work[i] if scaled else 1.0)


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

    @_jit
    def sums(p: Any, q: Any, log_hr: Any, x: Any, y: Any, runs: Any) -> tuple[np.ndarray, ...]:
        n = runs[:, 0].sum()
        m = n if with_events else 0
        out = np.empty(n), np.empty(n), np.empty(n), np.empty(m), np.empty(m), np.empty(m)
        x, y = np.ascontiguousarray(x), np.ascontiguousarray(y)
        work, position = np.empty(9 * TILE), 0
        for tile in range(len(runs)):
            first, size = tile * TILE, min(runs[tile, 0], TILE)
            _load(work, P, p, first, size)
            _load(work, Q, q, first, size)
            work[H : 9 * TILE if with_events else L] = 0.0
            if with_events:
                for i in range(size):
                    work[LOG_P + i] = simd.log(work[P + i])
            for length in runs[tile]:
                if length == 0:
                    break
                end = position + length
                add_run(work, x[position:end], y[position:end])
                position = end
            _load(work, P, log_hr, first, size)
            for i in range(size):
                work[i] = simd.exp(work[i])
            for k in range(6 if with_events else 3):
                _store(out[k][first:], work, H + k * TILE, size, k < 3)
        return out

    @_jit
    def integrals(p: Any, q: Any, log_hr: Any, x: Any, y: Any, runs: Any, group: Any) -> Any:
        return sums(p, q, log_hr, x, y, runs)[:3]

    @_jit
    def both(p: Any, q: Any, log_hr: Any, x: Any, y: Any, runs: Any, group: Any) -> Any:
        out = sums(p, q, log_hr, x, y, runs)
        return out[0], out[3], out[1], out[2], out[4], out[5]

    return both if with_events else integrals


@register_funcify_and_cache_key(SpellSums)
def _spell_sums_on_numba(op: SpellSums, **kwargs: Any) -> tuple[Any, str]:
    formula = op.formula
    return _kernel(formula.core, formula.with_events), source_key(formula.core.py_func)


def spell_sums(formula: Formula, parameters: Sequence[Any], *layout: np.ndarray) -> list[Any]:
    """Run the kernel on (p, q, log_hr) and (x, y, runs, group), and return its values."""
    op = SpellSums(formula=formula, n_groups=int(layout[2][:, 0].sum()))
    outputs = op(*map(pt.atleast_1d, parameters), *map(pt.as_tensor_variable, layout))
    return outputs[: 1 + formula.with_events]  # type: ignore[index]
