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

from pymc_recurrent.kernels.caching import source_key
from pymc_recurrent.ops.value_and_jacobian import ValueAndJacobian

TILE = 248
"""Groups in a tile. Its working rows fit the first-level cache, and do not alias in it."""

LONGEST_GROUP = 64
"""Longer groups must be cut up, or one long subject would leave the vector lanes empty."""


@dataclass(frozen=True)
class Formula:
    """What a family with two parameters (p, q) contributes to the kernel.

    Attributes
    ----------
    prepare : jitted function
        From a group's (p, q, log_hr) to three numbers (a, b, c).
    spell : jitted function
        From a spell's two columns (x, y) and (a, b, c) to two numbers, which are summed over the
        group. If `with_events` there are six, and y says whether the spell ended in an event.
    finish : jitted function
        From six sums and (p, q, log_hr) to the scaled integral and its derivatives in p and q. If
        `with_events`, the summed log hazard and its derivatives follow.
    body : function
        A spell's integral, and its log hazard if `with_events`, as a graph of (x, y, p, q).
    with_events : bool
    """

    prepare: Any
    spell: Any
    finish: Any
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
    `runs` and `group` of `jagged_order`. With `total`, the values are summed over the groups, and
    each derivative has the shape of its input.
    """

    __props__ = ("formula", "n_groups", "total")
    n_varying = 3

    def __init__(self, formula: Formula, n_groups: int, total: bool) -> None:
        self.formula, self.n_groups, self.total = formula, n_groups, total
        self.n_values = 1 + formula.with_events

    def make_node(self, *inputs: Variable) -> Apply:
        lengths = [self.n_groups] * 4 * self.n_values
        if self.total:
            own = [1 if x.type.shape == (1,) else self.n_groups for x in inputs[:3]]
            lengths = [1] * self.n_values + own * self.n_values
        return Apply(self, list(inputs), [pt.tensor(dtype="float64", shape=(n,)) for n in lengths])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [output.type.shape for output in arguments[-2].outputs]

    def widened(self, x: Any) -> Any:
        return x if self.total else x + pt.zeros(self.n_groups, "float64")

    def body(self, *inputs: Any) -> list[Any]:
        p, q, log_hr, x, y, _, group = inputs
        zeros = pt.zeros(self.n_groups, "float64")
        spells = self.formula.body(x, y, *(v if v.type.shape == (1,) else v[group] for v in (p, q)))
        sums = [zeros[group].inc(values) for values in spells]
        sums[0] *= pt.exp(log_hr)
        return [values.sum(keepdims=True) for values in sums] if self.total else sums

    def kernel(self, node: Apply) -> tuple[Any, str | None]:
        varies = tuple(x.type.shape != (1,) for x in node.inputs[:3])
        formula, flags = self.formula, (self.total, *varies)
        steps = formula.prepare, formula.spell, formula.finish
        return _kernel(formula, *flags), source_key(SpellSums, steps, formula.with_events, flags)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        # One general kernel serves here, to save compiling a special one.
        full = [np.broadcast_to(x, self.n_groups) for x in inputs[:3]] + list(inputs[3:])
        results = _kernel(self.formula, False, True, True, True)(*map(np.array, full))
        for storage, output, result in zip(output_storage, node.outputs, results, strict=True):
            storage[0] = result.sum(keepdims=True) if output.type.shape == (1,) else result


A, B, C, S0, S1, S2, S3, S4, S5 = (row * TILE for row in range(9))
"""Rows of one buffer. Fixed offsets let LLVM prove that they do not overlap."""


@cache
def _kernel(formula: Formula, total: bool, p_varies: bool, q_varies: bool, hr_varies: bool) -> Any:
    """Compile the kernel, with each flag a constant so that its loops have no branches."""
    prepare, spell, finish = formula.prepare, formula.spell, formula.finish
    with_events = formula.with_events
    keeps_p, keeps_q, keeps_hr = (varies or not total for varies in (p_varies, q_varies, hr_varies))
    # Only the sums over groups may be reordered: the inlined formulas carry their own flags.
    loop = numba.njit(fastmath={"contract", "reassoc"}, error_model="numpy", _nrt=False)

    @loop
    def begin_tile(work: Any, p: Any, q: Any, log_hr: Any, size: int) -> None:
        p0, q0, hr0 = p[0], q[0], log_hr[0]
        for i in range(min(size, TILE)):
            work[A + i], work[B + i], work[C + i] = prepare(
                p[i] if p_varies else p0, q[i] if q_varies else q0, log_hr[i] if hr_varies else hr0
            )
            work[S0 + i] = work[S1 + i] = 0.0
            if with_events:
                work[S2 + i] = work[S3 + i] = work[S4 + i] = work[S5 + i] = 0.0

    @loop
    def add_run(work: Any, x: Any, y: Any) -> None:
        for i in range(min(len(x), TILE)):
            terms = spell(x[i], y[i], work[A + i], work[B + i], work[C + i])
            work[S0 + i] += terms[0]
            work[S1 + i] += terms[1]
            if with_events:
                work[S2 + i] += terms[2]
                work[S3 + i] += terms[3] if y[i] else 0.0
                work[S4 + i] += terms[4] if y[i] else 0.0
                work[S5 + i] += terms[5] if y[i] else 0.0

    @loop
    def end_tile(work: Any, p: Any, q: Any, log_hr: Any, size: int, sums: Any) -> None:
        p0, q0, hr0 = p[0], q[0], log_hr[0]
        t0 = t1 = t2 = t3 = t4 = t5 = 0.0
        for i in range(min(size, TILE)):
            own = work[S0 + i], work[S1 + i], work[S2 + i], work[S3 + i], work[S4 + i], work[S5 + i]
            result = finish(
                own,
                p[i] if p_varies else p0,
                q[i] if q_varies else q0,
                log_hr[i] if hr_varies else hr0,
            )
            work[S0 + i], work[S1 + i], work[S2 + i] = result[0], result[1], result[2]
            t0, t1, t2 = t0 + result[0], t1 + result[1], t2 + result[2]
            if with_events:
                work[S3 + i], work[S4 + i], work[S5 + i] = result[3], result[4], result[5]
                t3, t4, t5 = t3 + result[3], t4 + result[4], t5 + result[5]
        for k, value in enumerate((t0, t1, t2, t3, t4, t5)):
            sums[k] += value

    @numba.njit(error_model="numpy")
    def run(p: Any, q: Any, log_hr: Any, x: Any, y: Any, runs: Any, group: Any) -> Any:
        p, q, log_hr = (
            np.ascontiguousarray(p),
            np.ascontiguousarray(q),
            np.ascontiguousarray(log_hr),
        )
        x, y, n = np.ascontiguousarray(x), np.ascontiguousarray(y), 0
        for tile in range(len(runs)):
            n += runs[tile, 0]
        # The integral, its three derivatives, then the log hazard and its own.
        kept = not total, keeps_p, keeps_q, keeps_hr
        out = [np.empty(n if kept[k % 4] else 1) for k in range(8 if with_events else 4)]
        work, sums, position = np.zeros(9 * TILE), np.zeros(7), 0
        for tile in range(len(runs)):
            first, size = tile * TILE, runs[tile, 0]
            own = p[first * p_varies :], q[first * q_varies :], log_hr[first * hr_varies :]
            begin_tile(work, own[0], own[1], own[2], size)
            for length in runs[tile]:
                if length == 0:
                    break
                add_run(work, x[position : position + length], y[position : position + length])
                position += length
            end_tile(work, own[0], own[1], own[2], size, sums)
            for k in range(len(out)):
                if kept[k % 4]:
                    _copy(out[k][first : first + size], work[S0 + SOURCES[k] * TILE :], k < 7)
        for k in range(len(out)):
            if not kept[k % 4]:
                out[k][0] = sums[SOURCES[k]] if k < 7 else 0.0
        if with_events:
            return out[0], out[4], out[1], out[2], out[3], out[5], out[6], out[7]
        return out[0], out[1], out[2], out[3]

    return run


SOURCES = (0, 1, 2, 0, 3, 4, 5, 0)
"""The result of `Formula.finish` behind each output. The last output is always 0."""


@numba.njit(cache=True, _nrt=False)
def _copy(target: np.ndarray, source: np.ndarray, used: bool) -> None:
    for i in range(len(target)):
        target[i] = source[i] if used else 0.0


def spell_sums(
    formula: Formula, parameters: Sequence[Any], *layout: np.ndarray, total: bool
) -> list[Any]:
    """Run the kernel on (p, q, log_hr) and (x, y, runs, group), and return its values."""
    op = SpellSums(formula, int(layout[2][:, 0].sum()), total)
    outputs = op(*map(pt.atleast_1d, parameters), *map(pt.as_tensor_variable, layout))
    return outputs[: op.n_values]
