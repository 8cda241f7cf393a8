"""Find where a condition on an array turns false, by bisection in each entry."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op, Variable, vectorize_graph
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import batching_rule, jax_form, numba_form
from pymc_recurrent.graph.expressions import substitute
from pymc_recurrent.graph.inner import InnerGraph, independent_parts
from pymc_recurrent.kernels.caching import source_key


def _search(is_below: Callable, span: float, steps: int) -> Callable[..., np.ndarray]:
    """Make the search as a function of arrays. It also runs under numba."""

    def search(point: np.ndarray, *others: Any) -> np.ndarray:
        point, step = point.copy(), span
        for _ in range(steps):
            step /= 2
            point += np.where(is_below(point, *others), step, -step)
        return point

    return search


class Bisection(Op):
    """From the middle of a range, and the condition's other inputs, to the point found.

    No gradient passes through it.
    """

    def __init__(self, is_below: InnerGraph, span: float, steps: int) -> None:
        self.is_below, self.span, self.steps = is_below, span, steps

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        search = _search(lambda *x: self.is_below.evaluate(*x)[0], self.span, self.steps)
        output_storage[0][0] = search(*inputs)

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] for _ in node.inputs]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        return [disconnected_type() for _ in inputs]


def _of_any_length(x: TensorVariable) -> TensorVariable:
    """Make a stand-in with no fixed lengths, so that its compiled code serves other data too."""
    return pt.tensor(dtype=x.dtype, shape=[1 if one else None for one in x.type.broadcastable])


def bisect(is_below: Callable[[Any], Any], shape: Any, span: float, steps: int) -> TensorVariable:
    """Search (-span, span) for the point at which `is_below` turns false, to span / 2**steps.

    `is_below` is from an array of that `shape` to a graph whose entries are independent.
    """
    middle = pt.zeros(shape, "float64")
    condition = is_below(point := _of_any_length(middle))
    others = {x: _of_any_length(x) for x in independent_parts(point, condition)}
    graph = InnerGraph([point, *others.values()], substitute([condition], others))
    return Bisection(graph, span, steps)(middle, *others)


@batching_rule(Bisection)
def _batched(op: Bisection, node: Apply, middle: Any, *others: Any) -> list[Any]:
    point, *stand_ins = op.is_below.inputs

    def is_below(batch: Any) -> Any:
        return vectorize_graph(
            op.is_below.outputs[0], {point: batch} | dict(zip(stand_ins, others, strict=True))
        )

    return [bisect(is_below, tuple(is_below(middle).shape), op.span, op.steps)]


@numba_form(Bisection)
def _on_numba(op: Bisection, node: Apply) -> tuple[Any, str | None]:
    is_below, key = op.is_below.on_numba()
    search = numba.njit(_search(is_below, op.span, op.steps))
    return search, key and source_key(Bisection, _search, key, op.span, op.steps)


@jax_form(Bisection)
def _on_jax(op: Bisection) -> Callable:
    import jax
    import jax.numpy as jnp

    is_below = op.is_below.on_jax()

    def search(*inputs: Any) -> Any:
        middle, *others = map(jax.lax.stop_gradient, inputs)

        def halve(i: Any, point: Any) -> Any:
            step = op.span * 0.5 ** (i + 1)
            return point + jnp.where(is_below(point, *others)[0], step, -step)

        return jax.lax.fori_loop(0, op.steps, halve, middle)

    return search
