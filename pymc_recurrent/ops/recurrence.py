"""The linear recurrence behind excitation and virtual age."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import batched_as_rows, jax_form, use_kernel
from pymc_recurrent.kernels.caching import cached


@cached(fastmath=False, error_model="numpy")
def recur(carry: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Run the recurrence on arrays."""
    result = np.empty(len(added))
    value = 0.0
    for j in range(len(added)):
        # A carry of 0 starts a new subject. Skip the product, which is NaN after an overflow.
        value = added[j] + (carry[j] * value if carry[j] != 0 else 0.0)
        result[j] = value
    return result


class LinearRecurrence(Op):
    """x[j] = carry[j] x[j - 1] + added[j], from 0. Its gradient is the same Op run backwards."""

    __props__ = ()

    def make_node(self, carry: Variable, added: Variable) -> Apply:
        return Apply(self, [carry, added], [pt.tensor(dtype="float64", shape=added.type.shape)])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = recur(*(np.array(x, order="C") for x in inputs))

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][1]]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        zero = np.zeros(1)
        next_carry = pt.concatenate([inputs[0][1:], zero])
        total = linear_recurrence(next_carry[::-1], output_grads[0][::-1])[::-1]
        return [total * pt.concatenate([zero, outputs[0][:-1]]), total]


def linear_recurrence(carry: Any, added: Any) -> TensorVariable:
    """Run x[j] = carry[j] x[j - 1] + added[j] along two vectors of one length."""
    return LinearRecurrence().make_node(*map(pt.as_tensor_variable, (carry, added))).outputs[0]


use_kernel(LinearRecurrence, recur)


@batched_as_rows(LinearRecurrence)
def _batched(op: LinearRecurrence, batch: Any, carry: Any, added: Any) -> TensorVariable:
    # Join the rows into one vector, with a carry of 0 at the start of each.
    carry = pt.switch(pt.arange(carry.shape[1]) > 0, carry, 0.0)
    return op(carry.ravel(), added.ravel()).reshape((*batch, added.shape[1]))


@jax_form(LinearRecurrence)
def _recurrence_on_jax(op: LinearRecurrence) -> Callable:
    import jax
    import jax.numpy as jnp

    def compose(earlier: Any, later: Any) -> Any:
        carry, added = later
        kept = (jnp.where(carry != 0, x, 0.0) * carry for x in earlier)
        return next(kept), next(kept) + added

    return lambda *inputs: jax.lax.associative_scan(compose, tuple(map(jnp.asarray, inputs)))[1]
