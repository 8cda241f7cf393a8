"""The forward algorithm as an Op. `kernels/forward.py` describes it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Op, Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import jax_form, use_kernel
from pymc_recurrent.kernels.forward import forward
from pymc_recurrent.kernels.short_steps import forward_in_halves
from pymc_recurrent.kernels.tiles import Inputs, Layout


class Forward(NamedTuple):
    """What `forward` gives, with its gradients as `slopes`."""

    values: TensorVariable
    slopes: Inputs
    ends: TensorVariable


class ForwardAlgorithm(Op):
    """Its inputs are those of `forward`. No chain has over `most` steps."""

    __props__ = ("most",)
    kernel = staticmethod(forward)

    def __init__(self, most: int) -> None:
        self.most = most

    def make_node(self, *inputs: Variable) -> Apply:
        (nodes, n), size = inputs[3].type.shape, inputs[1].type.shape[-1]
        values, ends = (pt.tensor(dtype="float64", shape=x) for x in [(n,), (nodes, size, n)])
        return Apply(self, list(inputs), [values, *(x.type() for x in inputs[:4]), ends])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        node, shapes = arguments[-2:]
        return [node.outputs[0].type.shape, *shapes[:4], node.outputs[-1].type.shape]

    def piece_of(self, inputs: Sequence[Any]) -> Any:
        """Give the step of the layout to which each exposure belongs."""
        return slice(None)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        results = self.kernel(*(np.array(x, order="C") for x in inputs))
        for storage, result in zip(output_storage, results, strict=True):
            storage[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i < 4] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        given, *others = output_grads
        if not all(isinstance(x.type, DisconnectedType) for x in others):
            raise NotImplementedError("The likelihood of visits has no second derivatives.")
        slopes = Inputs(*outputs[1:5])
        layout = Layout(*(x.data for x in inputs[4 : 4 + len(Layout._fields)]))
        by_step = given[np.repeat(layout.subject, np.diff(layout.offsets))]
        return [
            slopes.exposure * by_step[self.piece_of(inputs)],
            slopes.weight * by_step[:, None],
            slopes.frailty / inputs[2] * given,
            slopes.log_node * given,
            *(disconnected_type() for _ in inputs[4:]),
        ]


class ForwardInHalves(ForwardAlgorithm):
    """Its inputs are those of `forward_in_halves`. Their lengths vary, so it has no JAX form."""

    kernel = staticmethod(forward_in_halves)

    def piece_of(self, inputs: Sequence[Any]) -> Any:
        return inputs[-1]


def forward_algorithm(
    inputs: Inputs, layout: Layout, nodes: int, with_slopes: bool, piece: Any = None
) -> Forward:
    """Run the chains of a layout, at that many nodes of each subject's frailty.

    With `piece`, the exposures are those of shorter steps, each within that step of the layout.
    """
    (steps, size), n = layout.on_path.shape, int(layout.subject[-1]) + 1
    tensors = [pt.as_tensor_variable(x) for x in inputs]
    powers, exposures = tensors[1].type.shape[0], steps if piece is None else None
    shapes = (len(layout.source), exposures), (powers, steps, size), (powers, nodes, n), (nodes, n)
    arguments = list(map(pt.specify_shape, tensors, shapes))
    # One type for all positions, so that the kernel is compiled only once.
    arguments += [pt.constant(x if x.dtype == bool else x.astype(np.int64)) for x in layout]
    arguments.append(pt.constant(np.array([with_slopes])))
    most = int(np.diff(layout.offsets).max())
    if piece is None:
        values, *slopes, ends = ForwardAlgorithm(most)(*arguments)
    else:
        values, *slopes, ends = ForwardInHalves(most)(*arguments, piece)
    return Forward(values, Inputs(*slopes), ends)


use_kernel(ForwardAlgorithm, forward)
use_kernel(ForwardInHalves, forward_in_halves)


@jax_form(ForwardAlgorithm)
def _on_jax(op: ForwardAlgorithm) -> Callable:
    from pymc_recurrent.ops.forward_on_jax import forward_on_jax

    return lambda *inputs: forward_on_jax(op.most, *inputs)
