"""Ops that choose and place the short steps between visits, anew for each parameter value."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import numba_form, use_kernel
from pymc_recurrent.graph.expressions import substitute
from pymc_recurrent.graph.identities import Fixed
from pymc_recurrent.graph.inner import InnerGraph, independent_parts
from pymc_recurrent.kernels.caching import source_key
from pymc_recurrent.kernels.short_steps import nodes_of

TOLERANCE = 4e-6
"""Doubling stops when it changes a log-likelihood by less. The error left is about 1/15 of that."""
NEEDLESS = 2e-8
"""A doubling that changed less than this is undone, since the gradient costs most."""
SUDDEN = 64
"""A change that is this many times smaller than the one before may be a coincidence."""
MOST_STEPS, MOST_FACTOR = 2**18, 16
"""Doubling ends before the steps exceed both that many, and that multiple of the first ones.

Samplers and optimisers try absurd rates early on. They need a quick value there, and not -inf.
"""


class Nodes(Fixed):
    """`nodes_of` as an Op."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        tensors = list(map(pt.as_tensor_variable, inputs))
        return Apply(self, tensors, [pt.lvector(), pt.dvector(), pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        for storage, result in zip(output_storage, nodes_of(*inputs), strict=True):
            storage[0] = result


use_kernel(Nodes, nodes_of)


def doubler(score: Callable) -> Callable[..., np.ndarray]:
    """Make the function that finds each subject's factor. It also runs under numba."""

    def double(steps: np.ndarray, *inputs: Any) -> np.ndarray:
        most, n = max(MOST_STEPS, MOST_FACTOR * steps.sum()), len(steps)
        factor, tried = np.ones(n, np.int64), np.ones(n, np.int64)
        is_open, changes = np.ones(n, np.bool_), np.zeros(n)
        before = score(tried, *inputs)[0]
        while is_open.any():
            total = 0
            for k in range(n):
                tried[k] = 2 * factor[k] if is_open[k] else 0
                total += tried[k] * steps[k]
            if total > most:
                break
            values, resolved = score(tried, *inputs)
            for k in range(n):
                if not is_open[k]:
                    continue
                # An impossible record gives NaN here, which settles it too.
                change = abs(values[k] - before[k])
                moves = change > TOLERANCE or changes[k] > SUDDEN * TOLERANCE
                changes[k], is_open[k] = change, moves or not resolved[k]
                if is_open[k] or change > NEEDLESS:
                    factor[k] = tried[k]
            before = values
        return factor

    return double


class Double(Fixed):
    """Double each subject's steps until its log-likelihood settles. See `settled_factors`."""

    def __init__(self, score: InnerGraph) -> None:
        self.score = score

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [self.score.inputs[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = doubler(self.score.evaluate)(*inputs)


@numba_form(Double)
def _double_on_numba(op: Double, node: Apply) -> tuple[Any, str | None]:
    score, key = op.score.on_numba()
    return numba.njit(doubler(score)), key and source_key(Double, doubler, key)


def settled_factors(
    steps: np.ndarray, score: Callable[[TensorVariable], Sequence[TensorVariable]]
) -> TensorVariable:
    """Give the factor by which each subject's `steps` must grow.

    `score` takes such factors. It gives each subject's log-likelihood, and whether its steps
    resolve the hazards. A factor of 0 marks a subject whose results are not needed.
    """
    factor = pt.tensor(dtype="int64", shape=steps.shape)
    outputs = score(factor)
    stand_ins = {x: x.type() for x in independent_parts(factor, *outputs)}
    inner = InnerGraph([factor, *stand_ins.values()], substitute(outputs, stand_ins))
    return Double(inner)(pt.constant(steps.astype(np.int64)), *stand_ins)
