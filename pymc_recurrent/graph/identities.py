"""Ops that return their first input unchanged, but alter its gradient or how it is compiled."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op, Variable, node_rewriter
from pytensor.tensor import TensorVariable
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize

from pymc_recurrent.graph.backends import batching_rule, jax_form, use_kernel


class _Identity(Op):
    __props__ = ()
    view_map = {0: [0]}  # noqa: RUF012

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = inputs[0]

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][0]]


class Held(_Identity):
    """Stop the gradient, on JAX too. It keeps quadrature nodes fixed under differentiation."""

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        return [disconnected_type()]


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


def finite_or_impossible(value: TensorVariable) -> TensorVariable:
    """Turn NaN and inf into -inf, without adding a test to every term of the gradient."""
    value = pt.as_tensor_variable(value)
    return Transparent()(pt.switch(value < np.inf, value, -np.inf), value)


def held(x: Any) -> TensorVariable:
    """Stop gradients at `x`."""
    return Held().make_node(x).outputs[0]


def with_total(vector: TensorVariable, total: TensorVariable) -> TensorVariable:
    """Return `vector`, and have the compiler put `total` in place of its sum."""
    return WithTotal().make_node(vector, total).outputs[0]


@register_canonicalize
@node_rewriter([Sum])
def use_total(fgraph: Any, node: Apply) -> list[Variable] | None:
    """Replace the sum of a vector by its known total."""
    owner = node.inputs[0].owner
    if owner and isinstance(owner.op, WithTotal) and node.outputs[0].ndim == 0:
        return [owner.inputs[1].astype(node.outputs[0].dtype)]
    return None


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
    return lambda first, second: first
