"""Have JAX call out to numba, for a graph that it cannot run or gets wrong."""

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op, Variable, ancestors, node_rewriter, rewrite_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.scalar.math import Hyp2F1
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import jax_form, numba_form, rewrite_first
from pymc_recurrent.graph.expressions import double_precision, is_input, scalar_op, substitute
from pymc_recurrent.graph.inner import InnerGraph

_LOCK = Lock()


class OnHost(Op):
    """An inner graph. Its gradient is another such Op.

    The outputs have fixed shapes, or else those of the inputs at the positions `shaped_like`.
    """

    def __init__(self, graph: InnerGraph, shaped_like: Sequence[int] = ()) -> None:
        self.graph, self.shaped_like = graph, shaped_like

    def output_shapes(self, inputs: Sequence[Any]) -> list[tuple[int, ...]]:
        """Give them for some arrays."""
        fixed = [x.type.shape for x in self.graph.outputs]
        return [np.shape(inputs[k]) for k in self.shaped_like] or fixed

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [x.type() for x in self.graph.outputs])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        for storage, result in zip(output_storage, self.graph.evaluate(*inputs), strict=True):
            storage[0] = result

    @cached_property
    def varies(self) -> list[bool]:
        """Mark the inputs that have a gradient."""
        return ["float" in x.dtype for x in self.graph.inputs]

    @cached_property
    @double_precision()
    def stable(self) -> InnerGraph:
        """The graph as PyMC would differentiate it, so that log(1 + exp(x)) does not overflow.

        The value is taken from it too, so that the compiler finds what the two share.
        """
        if self.shaped_like:
            return self.graph
        outputs = rewrite_graph(self.graph.outputs, ("canonicalize", "stabilize"), clone=True)
        return InnerGraph(self.graph.inputs, outputs)

    @cached_property
    @double_precision()
    def backwards(self) -> "OnHost":
        """The Op from the inputs and the outputs' cotangents to the gradients."""
        inputs, weights = self.graph.inputs, [x.type() for x in self.graph.outputs]
        total = sum((x * y).sum() for x, y in zip(self.stable.outputs, weights, strict=True))
        varying = np.flatnonzero(self.varies).tolist()
        slopes = pt.grad(total, [inputs[k] for k in varying], disconnected_inputs="ignore")
        return OnHost(InnerGraph([*inputs, *weights], slopes), varying)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[varies] * len(node.outputs) for varies in self.varies]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        slopes = iter(self.backwards.make_node(*inputs, *output_grads).outputs)
        return [next(slopes) if varies else disconnected_type() for varies in self.varies]


def on_host(output: TensorVariable, size: int) -> TensorVariable:
    """Keep a vector of that `size` from being computed by JAX."""
    stand_ins = {x: x.type() for x in ancestors([output]) if is_input(x)}
    outputs = substitute([pt.specify_shape(output, size)], stand_ins)
    return OnHost(InnerGraph(list(stand_ins.values()), outputs))(*stand_ins)


def is_wrong_on_jax(outputs: Sequence[Variable]) -> bool:
    """Tell whether a graph has a function whose JAX form differs from SciPy's."""
    return any(isinstance(scalar_op(x), Hyp2F1) for x in ancestors(outputs))


@node_rewriter([OnHost])
def _inline(fgraph: Any, node: Apply) -> list[Variable]:
    return node.op.stable.at(node.inputs)


rewrite_first("numba", "pymc_recurrent_on_host", in2out(_inline), position=-3)


@numba_form(OnHost)
def _on_numba(op: OnHost, node: Apply) -> tuple[Any, str | None]:
    return op.graph.on_numba()


def _call_out(op: OnHost, inputs: Sequence[Any]) -> list[Any]:
    import jax

    dtype = jax.dtypes.canonicalize_dtype(np.float64)
    shapes = [jax.ShapeDtypeStruct(shape, dtype) for shape in op.output_shapes(inputs)]
    function = op.graph.compiled

    def call(*values: Any) -> list[np.ndarray]:
        # Chains call from several threads, and a compiled function has one set of buffers.
        with _LOCK:
            return [np.asarray(x, dtype) for x in function(*map(np.array, values))]

    return jax.pure_callback(call, shapes, *inputs, vmap_method="sequential")


@jax_form(OnHost)
def _on_jax(op: OnHost) -> Callable:
    import jax

    def run(*inputs: Any) -> list[Any]:
        return _call_out(op, inputs)

    def pull_back(inputs: Any, cotangents: Any) -> tuple[Any, ...]:
        slopes = iter(_call_out(op.backwards, [*inputs, *cotangents]))
        return tuple(next(slopes) if varies else None for varies in op.varies)

    function = jax.custom_vjp(run)
    function.defvjp(lambda *inputs: (run(*inputs), inputs), pull_back)
    return function if len(op.graph.outputs) > 1 else lambda *inputs: function(*inputs)[0]
