"""Ops whose kernel gives values and their derivatives in one pass."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op, Variable, node_rewriter
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import in2out

from pymc_recurrent.graph.backends import batching_rule, numba_form, rewrite_first
from pymc_recurrent.graph.expressions import double_precision, substitute


class ValueAndJacobian(Op):
    """An Op whose outputs are some values, then the derivatives of each in the first inputs.

    Either the value is a single number, or each entry depends on only one entry of each input.
    The gradient reuses the node's own outputs, so a log density and its gradient call the kernel
    once. A `body` in plain PyTensor serves JAX and second derivatives. It is built only for those:
    as the inner graph of a ``SymbolicOp`` it would add seconds to every compilation.

    Attributes
    ----------
    n_values : int
        How many of the outputs are values.
    n_varying : int
        How many of the inputs are differentiable. They come first.
    """

    n_values: int
    n_varying: int

    def make_node(self, *inputs: Variable) -> Apply:
        """By default every output is like the first input."""
        outputs = self.n_values * (1 + self.n_varying)
        return Apply(self, list(inputs), [inputs[0].type() for _ in range(outputs)])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        node, shapes = arguments[-2:]
        return [shapes[0]] * len(node.outputs)

    def kernel(self, node: Apply) -> tuple[Any, str | None]:
        """Give the jitted function of the inputs, and a key that identifies its source."""
        raise NotImplementedError

    def widened(self, x: Any) -> Any:
        """Broadcast an input to the shape of the derivatives with respect to it."""
        return x

    def body(self, *inputs: Any) -> list[Any]:
        """Give the values as a graph."""
        raise NotImplementedError

    @double_precision()
    def expanded(self, node: Apply, derivatives: bool = True) -> tuple[list[Any], list[Any]]:
        """Give placeholders for the inputs, and the outputs as a plain PyTensor graph of them."""
        inputs = [x.type() for x in node.inputs]
        full = [self.widened(x) for x in inputs[: self.n_varying]]
        outputs = self.body(*full, *inputs[self.n_varying :])
        for value in outputs[:] if derivatives else ():
            outputs += pt.grad(value.sum(), full, disconnected_inputs="ignore")
        return inputs, outputs

    def second_order(self, node: Apply, cotangents: dict[int, Any]) -> list[Any]:
        """Pull the cotangents of some derivative outputs back to the differentiable inputs."""
        stand_ins, graphs = self.expanded(node)
        known = {graphs[k].copy(): cotangent for k, cotangent in cotangents.items()}
        second = pt.grad(
            None, stand_ins[: self.n_varying], known_grads=known, disconnected_inputs="ignore"
        )
        return substitute(second, dict(zip(stand_ins, node.inputs, strict=True)))

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i < self.n_varying] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(
        self, inputs: Sequence[Any], outputs: Sequence[Any], output_grads: Sequence[Any]
    ) -> list[Any]:
        given = {
            k: x for k, x in enumerate(output_grads) if not isinstance(x.type, DisconnectedType)
        }
        sums: list[Any] = [0.0] * self.n_varying
        for k in given.keys() & range(self.n_values):
            for i, x in enumerate(inputs[: self.n_varying]):
                product = given[k] * outputs[self.n_values + k * self.n_varying + i]
                spread = [axis for axis, one in enumerate(x.type.broadcastable) if one]
                sums[i] += product.sum(spread, keepdims=True) if spread else product
        if higher := {k: x for k, x in given.items() if k >= self.n_values}:
            second = self.second_order(outputs[0].owner, higher)
            sums = [first + more for first, more in zip(sums, second, strict=True)]
        return sums + [disconnected_type() for _ in inputs[self.n_varying :]]


@numba_form(ValueAndJacobian)
def _on_numba(op: ValueAndJacobian, node: Apply) -> tuple[Any, str | None]:
    return op.kernel(node)


@batching_rule(ValueAndJacobian)
def _batched(op: ValueAndJacobian, node: Apply, *inputs: Variable) -> Any:
    if all(new.ndim == old.ndim for new, old in zip(inputs, node.inputs, strict=True)):
        return op.make_node(*inputs)
    stand_ins, graphs = op.expanded(node)
    return vectorize_graph(graphs, dict(zip(stand_ins, inputs, strict=True)))


@node_rewriter([ValueAndJacobian])
def _expand(fgraph: Any, node: Apply) -> dict[Variable, Variable]:
    used = [k for k, output in enumerate(node.outputs) if fgraph.clients[output]]
    stand_ins, graphs = node.op.expanded(node, derivatives=max(used) >= node.op.n_values)
    graphs = substitute(graphs, dict(zip(stand_ins, node.inputs, strict=True)))
    return {node.outputs[k]: graphs[k] for k in used}


rewrite_first("jax", "pymc_recurrent_expand", in2out(_expand, ignore_newtrees=False))
