"""The Op that simulates a path from a seed and parameter values."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.distribution.law import PathLaw, ValueSampler
from pymc_recurrent.graph.backends import jax_form, numba_form


class Simulate(Op):
    """Draw a path's value from a seed, the flattened parameters and their shapes.

    The simulator is compiled already, so every back end calls out to it.
    """

    def __init__(self, law: PathLaw) -> None:
        self.law = law

    def __str__(self) -> str:
        return "Simulate"

    def make_node(self, *inputs: Variable) -> Apply:
        tensors = list(map(pt.as_tensor_variable, inputs))
        return Apply(self, tensors, [pt.tensor(dtype="float64", shape=self.law.shape)])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [self.law.shape]

    def sampler(self) -> Callable[..., np.ndarray]:
        """Make the function that the Op computes."""
        draw = ValueSampler(self.law)
        ranks = np.cumsum([x.ndim for x in self.law.specification.inputs], dtype=int)

        def sample(seed: Any, flat: Any, lengths: Any) -> np.ndarray:
            shapes = np.split(np.asarray(lengths), ranks)[:-1]
            ends = np.cumsum([shape.prod() for shape in shapes], dtype=int)
            return draw(seed, list(map(np.reshape, np.split(np.asarray(flat), ends), shapes)))

        return sample

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = self.sampler()(*inputs)

    def make_thunk(
        self, node: Apply, storage_map: Any, compute_map: Any, *_: Any, **__: Any
    ) -> Any:
        sample, (output,) = self.sampler(), node.outputs

        def thunk() -> None:
            storage_map[output][0] = sample(*(storage_map[x][0] for x in node.inputs))
            if compute_map is not None:
                compute_map[output][0] = True

        thunk.lazy = False  # type: ignore[attr-defined]
        return thunk


def simulated(
    law: PathLaw, seed: TensorVariable, values: Sequence[TensorVariable]
) -> TensorVariable:
    """Give the graph of a path's value, drawn with this seed at these parameter `values`."""
    flat = pt.concatenate(
        [np.zeros(0), *(pt.atleast_1d(x).ravel().astype("float64") for x in values)]
    )
    lengths = pt.concatenate([np.zeros(0, np.int64), *(x.shape for x in values if x.ndim)])
    return Simulate(law)(seed, flat, lengths)


_SAMPLERS: WeakValueDictionary[int, Callable] = WeakValueDictionary()


def _call_sampler(key: int, *inputs: Any) -> np.ndarray:
    return _SAMPLERS[key](*inputs)


@numba_form(Simulate)
def _simulate_on_numba(op: Simulate, node: Apply) -> tuple[Any, None]:
    # numba pickles whatever an object-mode block refers to, so the block finds the sampler by key.
    sampler = op.sampler()
    _SAMPLERS[key := id(sampler)] = sampler

    @numba.njit
    def simulate(seed: Any, flat: Any, lengths: Any) -> np.ndarray:
        with numba.objmode(value="float64[:, ::1]"):
            value = _call_sampler(key, seed, flat, lengths)
        return value

    simulate.sampler = sampler  # `_SAMPLERS` is weak, so this keeps the sampler alive.
    return simulate, None


@jax_form(Simulate)
def _simulate_on_jax(op: Simulate) -> Callable:
    import jax

    sampler = op.sampler()
    result = jax.ShapeDtypeStruct(op.law.shape, jax.dtypes.canonicalize_dtype(np.float64))
    return lambda *inputs: jax.pure_callback(sampler, result, *inputs, vmap_method="sequential")
