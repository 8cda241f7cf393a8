"""Write many expressions of one form as one, so that the graph does not grow with their number."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import Subtensor

from pymc_recurrent.graph.expressions import dependents, scalar_indices, substitute
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.terms import term_of

MANY = 4
"""Fewer expressions than this compile quickly enough, and run faster, as they are."""


def parts_of(expressions: Sequence[Variable]) -> tuple[Hashable, list[Variable]]:
    """Give the form of some expressions, and their largest parts that have no terms."""
    varying = dependents(expressions, lambda x: term_of(x) is not None)
    place: dict[Variable, Any] = {}
    parts: list[Variable] = []

    def name(x: Variable) -> Any:
        if x not in place:
            if x in varying:
                form = x.owner.op, x.index, *map(name, x.owner.inputs)
            else:
                # A constant that is not a real number may be an axis or an index.
                is_fixed = isinstance(x, Constant) and "float" not in getattr(x, "dtype", "")
                form = (repr(x.data),) if is_fixed else (x.type, len(parts))
                parts.extend([] if is_fixed else [x])
            place[x] = len(forms)
            forms.append(form)
        return place[x]

    forms: list[Any] = []
    return (tuple(map(name, expressions)), tuple(forms)), parts


def stacked(variables: Sequence[Any]) -> Any:
    """Stack variables along a new first axis, doing once whatever they all do."""
    first, node = variables[0], variables[0].owner
    if all(isinstance(x, Constant) for x in variables):
        return pt.constant(np.array([x.data for x in variables]))
    is_simple = node and isinstance(node.op, Elemwise | DimShuffle | SpecifyShape | Subtensor)
    if is_simple and all(
        x.owner and x.owner.op == node.op and x.type == first.type for x in variables
    ):
        columns = list(zip(*(x.owner.inputs for x in variables), strict=False))
        differing = [k for k, own in enumerate(columns) if not all(is_same(x, own[0]) for x in own)]
        indexes = isinstance(node.op, Subtensor) and scalar_indices(node) is not None
        can_vary = (
            isinstance(node.op, Elemwise) or differing == [0] or (indexes and _are_whole(node))
        )
        same_types = all(x.type == own[0].type for own in columns for x in own)
        if (
            differing
            and can_vary
            and same_types
            and len({len(x.owner.inputs) for x in variables}) == 1
        ):
            inputs = [x.type() if k in differing else x for k, x in enumerate(node.inputs)]
            lift = Lifter(None, {inputs[k]: stacked(columns[k]) for k in differing})
            return lift(node.clone_with_new_inputs(inputs).outputs[first.index])
    return pt.stack([pt.as_tensor_variable(x) for x in variables])


def _are_whole(node: Any) -> bool:
    """Tell whether a node's indices are constants, with no slice that has an end."""
    slices = [x for x in scalar_indices(node) or () if isinstance(x, slice)]
    return all(x == slice(None) for x in slices) and all(
        isinstance(x, Constant) for x in node.inputs[1:]
    )


def is_same(a: Variable, b: Variable) -> bool:
    """Tell whether two variables are one, or are equal constants."""
    return a is b or (isinstance(a, Constant) and isinstance(b, Constant) and a.equals(b))


def with_vectors(graph: Any) -> Any:
    """Compute each long vector of scalars in a graph as a vector."""
    long = [x for x in toposort([graph]) if isinstance(x.op, MakeVector) and len(x.inputs) >= MANY]
    vectors = {x.outputs[0]: stacked(x.inputs).astype(x.op.dtype) for x in long}
    return substitute([graph], {x: pt.specify_shape(y, x.type.shape) for x, y in vectors.items()})[
        0
    ]
