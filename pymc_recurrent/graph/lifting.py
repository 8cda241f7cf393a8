"""Lifting: turn an expression for one subject at one moment into a graph over arrays of rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Variable, ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.math import Dot

from pymc_recurrent.graph.backends import batched_outputs
from pymc_recurrent.graph.expressions import (
    is_input,
    scalar_indices,
    scalar_op,
    substitute,
    unshuffled,
)
from pymc_recurrent.graph.identities import sealed
from pymc_recurrent.graph.permute import permuted
from pymc_recurrent.graph.terms import Term, col, term_of

MOST_UNROLLED = 12
"""The most columns for which `unroll_products` writes a product out."""


class Lifter:
    """Evaluate scalar expressions over rows, each part at the coarsest level that its terms allow.

    From coarse to fine, a part is computed once, for each subject, for each group of spells with
    equal terms, or for each point, such as a spell or a quadrature node.

    Parameters
    ----------
    coarse : callable
        From a term to its value in each group.
    fine : mapping, optional
        Terms or variables that have a value at each point.
    group : tensor, optional
        The group of each point. Without it, points and groups are the same.
    subjects : tuple, optional
        A function from a term to its value for each subject, or None; and each group's subject.
    """

    ONCE, SUBJECT, GROUP, POINT = range(4)

    def __init__(
        self,
        coarse: Callable[[Term], Any] | None,
        fine: Mapping[Any, Any] | None = None,
        group: Any = None,
        subjects: tuple[Callable[[Term], Any], Any] = (lambda term: None, None),
    ) -> None:
        self._coarse, (self._by_subject, subject) = coarse, subjects
        self._parent = {self.SUBJECT: subject, self.GROUP: group}
        self._known: dict[Any, tuple[Any, int]] = {
            key: (pt.as_tensor_variable(value), self.POINT) for key, value in (fine or {}).items()
        }
        self._summands: dict[Variable, list[tuple[Any, int]]] = {}

    def __call__(self, expression: Variable) -> TensorVariable:
        """Give the expression's value at each point, or a single value if all points share it."""
        return self._at(self._lift(expression), self.POINT)

    def _at(self, lifted: tuple[Any, int], level: int) -> Any:
        value, own = lifted
        for step in range(own, level) if own else ():
            if self._parent[step] is not None:
                value = _take(value, pt.as_tensor_variable(self._parent[step]))
        return value

    def _lift(self, expression: Variable) -> tuple[Any, int]:
        known = self._known
        for node in toposort([expression], blockers=[v for v in known if not isinstance(v, Term)]):
            if isinstance(node.op, Term):
                if node.op not in known and self._coarse is not None:
                    values = self._by_subject(node.op)
                    level = self.GROUP if values is None else self.SUBJECT
                    values = self._coarse(node.op) if values is None else values
                    known[node.op] = pt.as_tensor_variable(values), level
                if node.op in known:
                    known[node.outputs[0]] = known[node.op]
            elif any(variable in known for variable in node.inputs):
                inputs = [known.get(variable, (variable, self.ONCE)) for variable in node.inputs]
                level = max(own for _, own in inputs)
                if isinstance(scalar_op(node.outputs[0]), ps.Add) and node.outputs[0].ndim == 0:
                    outputs = [self._add(node, inputs)]
                else:
                    outputs = _lift_node(node, [self._at(item, level) for item in inputs])
                known |= {old: (new, level) for old, new in zip(node.outputs, outputs, strict=True)}
        return known.get(expression, (expression, self.ONCE))

    def _add(self, node: Apply, inputs: list[tuple[Any, int]]) -> Any:
        """Add a sum's coarse parts first, in whatever order it was written."""
        pairs = zip(node.inputs, inputs, strict=True)
        summands = [part for x, own in pairs for part in self._summands.get(x, [own])]
        self._summands[node.outputs[0]] = summands
        total, *rest = sorted(summands, key=lambda part: part[1])
        for value, level in rest:
            total = self._at(total, level).astype(node.outputs[0].dtype) + value, level
        return total[0]


def _take(x: Any, index: Any) -> Any:
    reordered = permuted(x, index.data) if isinstance(index, Constant) else None
    return x[index] if reordered is None else reordered


def _lift_node(node: Apply, inputs: list[Any]) -> list[Variable]:
    lifted = {old: new for old, new in zip(node.inputs, inputs, strict=True) if new is not old}
    if isinstance(node.op, ScalarFromTensor):
        return inputs
    indices = scalar_indices(node)
    if indices is not None and any(not isinstance(i, slice) and i in lifted for i in indices):
        return [_gather(inputs[0], node.inputs[0] in lifted, indices, lifted)]
    if isinstance(node.op, OpFromGraph):
        placeholders = [variable.type() for variable in node.inputs]
        pairs = list(zip(placeholders, node.inputs, strict=True))
        body = substitute(node.op.fgraph.bind(placeholders), dict(pairs))
        return list(map(Lifter(None, lifted), body))
    return batched_outputs(node, inputs)


def _gather(x: Any, x_is_lifted: bool, indices: list[Any], lifted: Mapping[Any, Any]) -> Any:
    """Index by advanced indexing. PyTensor's own rule has a gradient that is quadratic in rows."""
    indices = [i if isinstance(i, slice) else lifted.get(i, i) for i in indices]
    if x_is_lifted:
        indices.insert(0, pt.arange(x.shape[0]))
    else:
        x = sealed(x)
    x = x[tuple(i if isinstance(i, slice) else slice(None) for i in indices)]
    taken = [axis for axis, i in enumerate(indices) if not isinstance(i, slice)]
    x = x.transpose(*taken, *(axis for axis in range(x.ndim) if axis not in taken))
    arrays, inside = [pt.as_tensor_variable(indices[axis]) for axis in taken], []
    for axis, index in enumerate(arrays):
        # An index that depends on parameters cannot be checked beforehand, and JAX would clamp it.
        # So one that is out of range gives NaN.
        if axis >= x_is_lifted and x.dtype != "bool" and _is_learned(index):
            inside.append((index >= -x.shape[axis]) & (index < x.shape[axis]))
            arrays[axis] = pt.switch(inside[-1], index, 0).astype("int64")
    x = _take(x, *arrays) if len(arrays) == 1 else x[tuple(arrays)]
    for valid in inside:
        x = pt.switch(pt.shape_padright(valid, x.ndim - valid.ndim), x, np.float64("nan"))
    return x


def _is_learned(x: Variable) -> bool:
    return any(map(is_input, ancestors([x])))


def unroll_products(expressions: Sequence[Variable], most: float = MOST_UNROLLED) -> list[Any]:
    """Write each short ``cols @ beta`` as a sum, which fuses with its neighbours."""
    sums = {}
    for x in ancestors(expressions):
        node = unshuffled(x).owner if getattr(x.type, "shape", None) == () else None
        if node and isinstance(getattr(node.op, "core_op", node.op), Dot):
            for names, beta in (node.inputs, node.inputs[::-1]):
                term = term_of(unshuffled(names))
                if term and term.kind == "cols" and len(term.label) <= most:
                    beta = pt.specify_shape(
                        pt.squeeze(beta, int(beta is node.inputs[1])), len(term.label)
                    )
                    sums[x] = pt.add(*(col(name) * beta[k] for k, name in enumerate(term.label)))
    return substitute(expressions, sums)
