"""Adaptive quadrature as an Op: a sum over panels that are split anew for each parameter value.

A panel is an interval within a spell, stored as a row (spell, begin, end). Panels of length 0 are
ignored. The caller supplies two graphs of a matrix of panels. The cuts give the point at which to
split each panel, or its end if it is accepted as it is. The summand gives a result that is additive
over panels. The gradient of such a sum is another sum over the same panels, held fixed.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op, Variable, node_rewriter, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import jax_form, numba_form, rewrite_first
from pymc_recurrent.graph.expressions import (
    dependents,
    double_precision,
    is_input,
    substitute,
)
from pymc_recurrent.graph.inner import InnerGraph, independent_parts
from pymc_recurrent.kernels.caching import cached, source_key

BATCH = 4096
"""Panels tested at once."""
MOST_TESTS, MOST_TESTS_A_PANEL, ROUND_COST = 2_000_000, 80, 256
"""The budget of tests is `MOST_TESTS`, plus `MOST_TESTS_A_PANEL` for each initial panel.

Each round costs at least `ROUND_COST` tests, which limits the number of jumps in one spell.
"""
TOO_ROUGH = (
    "At these parameters a hazard changes too often to be integrated: it needs over a million "
    "panels, or has over 7,000 jumps in one spell. Check the unit of any period or width, and keep "
    "it away from 0 with its prior."
)


class TooRough(ValueError):
    """The budget of tests ran out before all panels were accepted."""


def panel_matrix() -> TensorVariable:
    """Make the input variable of the cuts and the summand: a matrix with a row for each panel."""
    return pt.tensor(dtype="float64", shape=(None, 3))


@cached()
def _with_length(panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the panels of positive length, and a single panel of length 0."""
    result, size = np.empty((len(panels) + 1, 3)), 0
    for i in range(len(panels)):
        for k in range(3):
            result[size, k] = panels[i, k]
        size += panels[i, 1] < panels[i, 2]
    result[size, 0] = panels[0, 0]
    result[size, 1] = result[size, 2] = (panels[0, 1] + panels[0, 2]) / 2
    return result[:size], result[size : size + 1]


@cached()
def _divide(panels: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the accepted panels, and the two parts of each of the others."""
    fine, parts, kept, made = np.empty((len(cuts), 3)), np.empty((2 * len(cuts), 3)), 0, 0
    for i in range(len(cuts)):
        if panels[i, 1] < cuts[i] < panels[i, 2]:
            for k in range(3):
                parts[made, k] = parts[made + 1, k] = panels[i, k]
            parts[made, 2] = parts[made + 1, 1] = cuts[i]
            made += 2
        else:
            for k in range(3):
                fine[kept, k] = panels[i, k]
            kept += 1
    return fine[:kept].copy(), parts[:made]


@cached()
def _joined(blocks: Any) -> np.ndarray:
    size = 0
    for block in blocks:
        size += len(block)
    result, size = np.empty((size, 3)), 0
    for block in blocks:
        for i in range(len(block)):
            for k in range(3):
                result[size + i, k] = block[i, k]
        size += len(block)
    return result


def refiner(cut: Callable, joined: Callable = np.concatenate) -> Callable[..., np.ndarray]:
    """Make the function that splits panels until all are accepted. It also runs under numba."""

    def refine(panels: np.ndarray, *inputs: Any) -> np.ndarray:
        # The empty panel is kept because some Ops fail on an array of no rows.
        wanted, empty = _with_length(panels)
        pending, done = [wanted], [empty]
        budget = MOST_TESTS + MOST_TESTS_A_PANEL * len(panels)
        while len(pending):
            batch = pending.pop()
            if not len(batch):
                continue
            if len(batch) > BATCH:
                pending.append(batch[BATCH:])
                batch = batch[:BATCH]
            budget -= max(len(batch), ROUND_COST)
            if budget < 0:
                raise TooRough(TOO_ROUGH)
            fine, parts = _divide(batch, cut(batch, *inputs))
            done.append(fine)
            pending.append(parts)
        return joined(done)

    return refine


class Refine(Op):
    """Split the initial panels until all are accepted. The number of output rows varies."""

    def __init__(self, cuts: InnerGraph) -> None:
        self.cuts = cuts

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [panel_matrix()])

    def run(self, *inputs: Any) -> np.ndarray:
        """Refine the panels in Python, without compiling the cuts."""
        return refiner(lambda *values: self.cuts.evaluate(*values)[0])(*inputs)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = self.run(*inputs)


@numba_form(Refine)
def _refine_on_numba(op: Refine, node: Apply) -> tuple[Any, str | None]:
    cut, key = op.cuts.on_numba()
    return numba.njit(refiner(cut, _joined)), key and source_key(Refine, refiner, key)


class PanelSum(Op):
    """Sum a graph over refined panels. Its first inputs are those of `refine`."""

    def __init__(self, refine: Refine, summand: InnerGraph, varying: Sequence[bool]) -> None:
        self.refine, self.summand, self.varying = refine, summand, list(varying)
        self.tested = len(refine.cuts.inputs)

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [x.type() for x in self.summand.outputs])

    def expanded(self, inputs: Sequence[Any]) -> list[Any]:
        """Give the sum as the summand of `Refine`'s output, for a back end with dynamic shapes."""
        return self.summand.at([self.refine(*inputs[: self.tested]), *inputs[1:]])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        results = self.summand.evaluate(self.refine.run(*inputs[: self.tested]), *inputs[1:])
        for storage, result in zip(output_storage, results, strict=True):
            storage[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[varies] * len(node.outputs) for varies in self.varying]

    @double_precision()
    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        given = [k for k, x in enumerate(output_grads) if not isinstance(x.type, DisconnectedType)]
        weights = [self.summand.outputs[k].type() for k in given]
        total = pt.add(
            *((self.summand.outputs[k] * x).sum() for k, x in zip(given, weights, strict=True))
        )
        # PyMC does the same before it differentiates, so that log(1 + exp(x)) does not overflow.
        (total,) = rewrite_graph([total], include=("canonicalize", "stabilize"), clone=True)
        own = [x for x, varies in zip(self.summand.inputs, self.varying, strict=True) if varies]
        slopes = pt.grad(total, own, disconnected_inputs="ignore")
        summand = InnerGraph([*self.summand.inputs, *weights], slopes)
        op = PanelSum(self.refine, summand, self.varying + [True] * len(given))
        cotangents = (output_grads[k].astype("float64") for k in given)
        results = iter(op.make_node(*inputs, *cotangents).outputs)
        return [next(results) if varies else disconnected_type() for varies in self.varying]


def panel_sum(
    first: TensorVariable, panels: TensorVariable, cuts: TensorVariable, summand: TensorVariable
) -> TensorVariable:
    """Sum `summand` over the `first` panels, after cutting them wherever `cuts` says."""
    tested, summed = independent_parts(panels, cuts), independent_parts(panels, summand)
    others = list(dict.fromkeys(tested + summed))
    stand_ins = {x: x.type() for x in others}
    inputs, (cuts, summand) = [panels, *stand_ins.values()], substitute([cuts, summand], stand_ins)
    learned = dependents(summed, is_input)
    op = PanelSum(
        Refine(InnerGraph(inputs[: 1 + len(tested)], [cuts])),
        InnerGraph(inputs, [summand]),
        [False, *(x in learned and x in summed and "float" in x.dtype for x in others)],
    )
    return op(first, *others)


@node_rewriter([PanelSum])
def _expand(fgraph: Any, node: Apply) -> list[Variable]:
    """Inline the sum, so that a value and its gradient share their panels and their work."""
    return node.op.expanded(node.inputs)


rewrite_first("numba", "pymc_recurrent_panels", in2out(_expand))


@numba_form(PanelSum)
def _sum_on_numba(op: PanelSum, node: Apply) -> tuple[Any, str | None]:
    return InnerGraph(op.summand.inputs, op.expanded(op.summand.inputs)).on_numba()


@jax_form(PanelSum)
def _sum_on_jax(op: PanelSum) -> Callable:
    from pymc_recurrent.ops.panels_on_jax import streamed_sum

    def limit(first: int) -> int:
        return MOST_TESTS + MOST_TESTS_A_PANEL * first

    cuts, summand = op.refine.cuts.on_jax(), op.summand.on_jax()
    total = streamed_sum(lambda *x: cuts(*x[: op.tested])[0], summand, limit, ROUND_COST)
    return total if len(op.summand.outputs) > 1 else lambda *inputs: total(*inputs)[0]
