"""The fused kernel: a hazard's sums over groups of spells, with their gradient, in one pass.

A group is a set of spells with equal parameters. Spells are stored jagged-diagonally: groups are
sorted by size and taken a tile at a time, and a tile holds all its first spells, then all its
second ones, and so on. The inner loop thus runs across groups, so that the sums vectorise along
with the exponentials.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable

from pymc_recurrent.kernels.caching import source_key
from pymc_recurrent.kernels.spell_sums import TILE, fused_kernel
from pymc_recurrent.ops.value_and_jacobian import ValueAndJacobian

LONGEST_GROUP = 64
"""The most spells in a group. Longer ones are split, or they would leave SIMD lanes idle."""


@dataclass(frozen=True)
class FusedFormula:
    """What a family with two parameters (p, q) contributes to the kernel.

    Attributes
    ----------
    prepare : jitted function
        Runs once for each group. From (p, q, log_hr), it computes three constants (a, b, c).
    spell : jitted function
        Runs for each spell. From its two data columns (x, y) and (a, b, c), it computes two numbers
        that are summed over the group. If `with_events` there are six, and the last three count
        only where y is true, which marks a spell that ended in an event.
    finish : jitted function
        Runs once for each group. From the six sums and (p, q, log_hr), it computes exp(log_hr)
        times the integral, and the derivatives of that in p and q. If `with_events`, the summed log
        hazard and its two derivatives follow.
    body : function
        The symbolic twin, for JAX and second derivatives. From (x, y, p, q), it builds the graph of
        a spell's integral, and of its log hazard if `with_events`.
    with_events : bool
        The kernel sums the log hazard at events too.
    """

    prepare: Any
    spell: Any
    finish: Any
    body: Callable[..., list[Any]]
    with_events: bool = False

    @property
    def steps(self) -> tuple[Any, Any, Any]:
        """The three jitted functions."""
        return self.prepare, self.spell, self.finish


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

    def __init__(self, formula: FusedFormula, n_groups: int, total: bool) -> None:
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
        kernel = fused_kernel(self.formula.steps, self.formula.with_events, self.total, varies)
        # The kernel closes over the steps and the flags, so the key covers them.
        return kernel, source_key(SpellSums, kernel)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        # Use the kernel in which everything varies, to save compiling one for these shapes.
        full = [np.broadcast_to(x, self.n_groups) for x in inputs[:3]] + list(inputs[3:])
        kernel = fused_kernel(self.formula.steps, self.formula.with_events, False, (True,) * 3)
        results = kernel(*map(np.array, full))
        for storage, output, result in zip(output_storage, node.outputs, results, strict=True):
            storage[0] = result.sum(keepdims=True) if output.type.shape == (1,) else result


def spell_sums(
    formula: FusedFormula, parameters: Sequence[Any], *layout: np.ndarray, total: bool
) -> list[Any]:
    """Give the values of `SpellSums` for parameters (p, q, log_hr), layout (x, y, runs, group)."""
    op = SpellSums(formula, int(layout[2][:, 0].sum()), total)
    outputs = op(*map(pt.atleast_1d, parameters), *map(pt.as_tensor_variable, layout))
    return outputs[: op.n_values]
