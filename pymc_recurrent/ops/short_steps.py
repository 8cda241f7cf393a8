"""Choose the steps of a quadrature over time, anew for each parameter value."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import numba_form
from pymc_recurrent.graph.expressions import substitute
from pymc_recurrent.graph.identities import Fixed
from pymc_recurrent.graph.inner import InnerGraph, independent_parts
from pymc_recurrent.kernels.caching import source_key
from pymc_recurrent.kernels.splitting import divided, in_order, parts_needed

TOLERANCE = 4e-6
"""Doubling stops when it changes a log-likelihood by less. The error left is about 1/15 of that."""
SUDDEN = 64
"""A change that is this many times smaller than the one before may be a coincidence."""
MOST_STEPS, MOST_FACTOR = 2**18, 16
"""Doubling ends before the steps exceed both that many, and that multiple of the first ones.

Samplers and optimisers try absurd rates early on. They need a quick value there, and not -inf.
"""
MOST_SPLIT, ROUND_COST = 2**15, 2**10
"""Splitting ends likewise, once it has scored that many steps. A round counts at least as these."""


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
                factor[k], changes[k], is_open[k] = tried[k], change, moves or not resolved[k]
            before = values
        return factor

    return double


def splitter(score: Callable) -> Callable[..., np.ndarray]:
    """Make the function that splits steps until none is rough. It also runs under numba."""

    def split(steps: np.ndarray, owner: np.ndarray, *inputs: Any) -> np.ndarray:
        budget = max(MOST_SPLIT, MOST_FACTOR * len(steps))
        done, pending = steps[:0].copy(), steps.copy()
        while len(pending) and budget > 0:
            budget -= max(len(pending), ROUND_COST)
            parts = parts_needed(pending, owner, *score(pending, *inputs))
            done, pending = divided(done, pending, parts, owner)
        return in_order(done, pending)

    return split


class Settle(Fixed):
    """Run a `loop` that calls `score` with its first input, and gives a better one."""

    def __init__(self, loop: Callable, score: InnerGraph) -> None:
        self.loop, self.score = loop, score

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [self.score.inputs[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = self.loop(self.score.evaluate)(*inputs)


@numba_form(Settle)
def _settle_on_numba(op: Settle, node: Apply) -> tuple[Any, str | None]:
    score, key = op.score.on_numba()
    key = key and source_key(Settle, op.loop, parts_needed, op.loop.__name__ + key)
    return numba.njit(op.loop(score)), key


def _settled(loop: Callable, variable: Any, score: Callable, *first: np.ndarray) -> TensorVariable:
    outputs = score(variable)
    stand_ins = {x: x.type() for x in independent_parts(variable, *outputs)}
    inner = InnerGraph([variable, *stand_ins.values()], substitute(outputs, stand_ins))
    return Settle(loop, inner)(*map(pt.constant, first), *stand_ins)


def settled_factors(
    steps: np.ndarray, score: Callable[[TensorVariable], Sequence[TensorVariable]]
) -> TensorVariable:
    """Give the factor by which each subject's `steps` must grow.

    `score` takes such factors. It gives each subject's log-likelihood, and whether its steps
    resolve the hazards. A factor of 0 marks a subject whose results are not needed.
    """
    factor = pt.tensor(dtype="int64", shape=steps.shape)
    return _settled(doubler, factor, score, steps.astype(np.int64))


def settled_steps(
    steps: np.ndarray, owner: np.ndarray, score: Callable[[TensorVariable], Sequence[Any]]
) -> TensorVariable:
    """Split the rough ones among some steps, whose stories each have an `owner`.

    `score` takes the steps of some subjects, and gives the other arguments of `parts_needed`.
    """
    matrix = pt.tensor(dtype="float64", shape=(None, 3))
    return _settled(splitter, matrix, score, steps, owner.astype(np.int64))
