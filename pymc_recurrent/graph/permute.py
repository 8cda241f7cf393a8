"""Reorder a vector. The gradient is another reordering, where plain indexing would scatter."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op, Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import batching_rule, jax_form, use_kernel
from pymc_recurrent.kernels.caching import cached


@cached()
def _gather(x: np.ndarray, order: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    result = np.empty(len(order))
    for i in range(len(order)):
        result[i] = x[order[i]]
    return result


class Permute(Op):
    """x[order], given the inverse of that order too."""

    __props__ = ()

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = inputs[0][inputs[1]]

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False], [False]]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        return [self(output_grads[0], *inputs[:0:-1]), disconnected_type(), disconnected_type()]


def permuted(x: TensorVariable, index: np.ndarray) -> TensorVariable | None:
    """Give x[index] if the index is a permutation that `Permute` can apply, and otherwise None."""
    size = x.type.shape[0]
    if index.shape != (size,) or not size:
        return None
    if np.array_equal(index, np.arange(size)):
        return x
    if (
        x.ndim > 1
        or x.dtype != "float64"
        or index.min() < 0
        or not np.bincount(index, minlength=size)[:size].all()
    ):
        return None
    inverse = np.empty(size, np.uint32)
    inverse[index] = np.arange(size)
    return Permute()(x, pt.constant(index.astype(np.uint32)), pt.constant(inverse))


use_kernel(Permute, _gather)


@batching_rule(Permute)
def _batched(op: Permute, node: Apply, x: Any, order: Any, inverse: Any) -> Any:
    return op.make_node(x, order, inverse) if x.ndim == 1 else [x[..., order]]


@jax_form(Permute)
def _permute_on_jax(op: Permute) -> Callable:
    import jax.numpy as jnp

    return lambda x, order, inverse: jnp.asarray(x)[order]
