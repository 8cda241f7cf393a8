"""Ops that return their first input unchanged, but alter its gradient or how it is compiled."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Constant, Op, Variable, node_rewriter
from pytensor.tensor import TensorVariable
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize

from pymc_recurrent.graph.backends import batching_rule, jax_form, use_kernel


class Fixed(Op):
    """An Op whose outputs the gradient treats as constants."""

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] * len(node.outputs) for _ in node.inputs]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        return [disconnected_type() for _ in inputs]


class _Identity(Op):
    __props__ = ()
    view_map = {0: [0]}  # noqa: RUF012

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = inputs[0]

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][0]]


class Held(Fixed, _Identity):
    """Stop the gradient, on JAX too. It keeps quadrature nodes fixed under differentiation."""


class WithTotal(_Identity):
    """A vector, together with a cheaper way to compute its sum.

    Model comparison needs a log-likelihood per subject. The sampler needs only their total, in
    which the equal spells of different subjects collapse.
    """

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        return [output_grads[0], disconnected_type()]


class Transparent(_Identity):
    """Return the first input, but send the gradient to the second.

    The two must be equal wherever the gradient is used.
    """

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False], [True]]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        return [disconnected_type(), output_grads[0]]


class Sealed(_Identity):
    """Hide how a table was built, so that reading it for each row stays one node.

    PyTensor rewrites ``stack([a, b])[rows]`` as a stack with an input for each row. A few hundred
    rows then take longer to compile than anyone waits.
    """

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        return [output_grads[0]]


def finite_or_impossible(value: TensorVariable) -> TensorVariable:
    """Turn NaN and inf into -inf, without adding a test to every term of the gradient."""
    value = pt.as_tensor_variable(value)
    return Transparent()(pt.switch(value < np.inf, value, -np.inf), value)


def held(x: Any) -> TensorVariable:
    """Stop gradients at `x`."""
    return Held().make_node(x).outputs[0]


def sealed(table: Any) -> TensorVariable:
    """Keep the compiler from taking a table apart."""
    return table if isinstance(table, Constant) else Sealed()(table)


def with_total(vector: TensorVariable, total: TensorVariable) -> TensorVariable:
    """Return `vector`, and have the compiler put `total` in place of its sum."""
    return WithTotal().make_node(vector, total).outputs[0]


@register_canonicalize
@node_rewriter([WithTotal])
def use_total(fgraph: Any, node: Apply) -> dict[Variable, Variable]:
    """Replace each sum of the vector by its known total."""
    readers = (reader for reader, _ in fgraph.clients[node.outputs[0]])
    sums = (reader.outputs[0] for reader in readers if isinstance(reader.op, Sum))
    return {x: node.inputs[1].astype(x.dtype) for x in sums if x.ndim == 0}


@register_specialize
@node_rewriter([WithTotal])
def drop_total(fgraph: Any, node: Apply) -> list[Variable]:
    """Remove a `WithTotal` that is left after `use_total` has run."""
    return [node.inputs[0]]


@numba.njit
def _first(*inputs: Any) -> Any:
    return inputs[0]


use_kernel(_Identity, _first)


@batching_rule(_Identity)
def _batched(op: _Identity, node: Apply, *inputs: Any) -> Any:
    if isinstance(op, WithTotal) and inputs[0].ndim > 1:
        return [inputs[0]]
    return op.make_node(*inputs)


@jax_form(Held)
def _held_on_jax(op: Held) -> Callable:
    import jax

    return jax.lax.stop_gradient


@jax_form(_Identity)
def _first_on_jax(op: _Identity) -> Callable:
    return lambda first, *others: first
