"""Add up numbers that are known by their logs, within bins."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import jax_form, use_kernel
from pymc_recurrent.graph.expressions import is_finite, log_of
from pymc_recurrent.graph.identities import Fixed
from pymc_recurrent.kernels.caching import cached


@cached()
def _raised(floor: np.ndarray, values: np.ndarray, index: np.ndarray) -> np.ndarray:
    result = floor.copy()
    for k in range(len(values)):
        result[index[k]] = max(result[index[k]], values[k])
    return result


class Raised(Fixed):
    """Raise each entry of a floor to the largest of the values that an index sends there."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        tensors = list(map(pt.as_tensor_variable, inputs))
        return Apply(self, tensors, [tensors[0].type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = _raised(*inputs)


use_kernel(Raised, _raised)


@jax_form(Raised)
def _on_jax(op: Raised) -> Callable:
    import jax

    def raised(floor: Any, values: Any, index: Any) -> Any:
        return jax.numpy.asarray(floor).at[index].max(jax.lax.stop_gradient(values))

    return raised


def log_sums(logs: TensorVariable, index: Any, size: int) -> tuple[TensorVariable, TensorVariable]:
    """Give the log of the sum in each of `size` bins, and each number's share of its bin."""
    peak = Raised()(np.full(size, -np.inf), logs, index)
    peak = pt.switch(is_finite(peak), peak, 0.0)
    shares = pt.exp(logs - peak[index])
    totals = pt.zeros(size, "float64")[index].inc(shares)
    return peak + log_of(totals), shares / totals[index]
