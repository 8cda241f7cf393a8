"""What an expression means: arithmetic on real numbers, whatever the dtypes of its parts.

By PyTensor's dtypes True + True is True, ``2 ** -n`` is an error and an int8 overflows, and its
back ends do not agree on such cases. So each expression is rewritten once, before any evaluator
sees it. Sums, products and functions then work in float64, where a condition counts as 0 or 1. A
cast to an integer rounds towards 0, and whole numbers are left only as indices and shapes.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Alloc, ARange, Join, MakeVector, Nonzero
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Repeat, Unique
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
    indices_from_subtensor,
)

from pymc_recurrent.graph.terms import Term

LOGICAL = ps.AND | ps.OR | ps.XOR | ps.Invert
MOVES_FIRST = DimShuffle | Reshape | Alloc | SpecifyShape | ViewOp | Subtensor | AdvancedSubtensor
"""Ops that only rearrange their first input, which may have any dtype."""
NUMBERS = {
    Dot: 2, CumOp: 1, Argmax: 1, SortOp: 1, ArgSortOp: 1, IncSubtensor: 2, AdvancedIncSubtensor: 2,
}  # fmt: skip
"""How many of an Op's first inputs are numbers to compute with. The others are positions."""


def is_random(variable: Variable) -> bool:
    """Tell whether a variable is a draw from a distribution."""
    tensor = isinstance(variable, TensorVariable)
    return tensor and variable.owner is not None and hasattr(variable.owner.op, "ndim_supp")


def real(expression: TensorVariable, name: str, kept: Iterable[Any] = ()) -> TensorVariable:
    """Rewrite an expression in float64, sharing each part that needs no change.

    The variables in `kept`, and the model's named ones, keep the value that PyTensor gives them.
    """
    rewriter = _Rewriter(name, [x for x in kept if isinstance(x, Variable)])
    return _number(rewriter(expression))


def _kind(x: Variable) -> str:
    return np.dtype(x.dtype).kind if isinstance(x, TensorVariable) else "O"


def _number(x: Any) -> Any:
    if isinstance(x, Constant) and x.dtype != "float64":
        return pt.constant(np.asarray(x.data, np.float64))
    return x if _kind(x) == "c" else x.astype("float64")


def _truth(x: Any) -> Any:
    return x if x.dtype == "bool" else pt.neq(x, 0)


def _whole(x: Any) -> Any:
    if x.owner and isinstance(getattr(x.owner.op, "scalar_op", None), ps.Trunc):
        x = x.owner.inputs[0]
    return x.astype("int64")


def _like(old: Variable, new: Any) -> Any:
    """Convert a rewritten input back to the kind of dtype that it had, for an unknown Op."""
    if _kind(old) == "f" and not isinstance(old, Constant):
        return _number(new)
    if new is old or _kind(old) in "fcO":
        return new
    return _truth(new) if _kind(old) == "b" else _whole(new)


class _Rewriter:
    """Rewrite a graph node by node. A variable is "varying" if it depends on a term."""

    def __init__(self, name: str, kept: list[Variable]) -> None:
        self._name = name
        self._new: dict[Variable, Any] = {x: x for x in kept}
        self._varying: set[Variable] = set()

    def __call__(self, expression: Variable) -> Any:
        for node in toposort([expression], blockers=list(self._new)):
            varies = not self._varying.isdisjoint(node.inputs)
            outputs = node.outputs
            if varies:
                self._check(node)
            if varies or not any(x.name or is_random(x) for x in outputs):
                outputs = self._rebuilt(node, [self._new.get(x, x) for x in node.inputs], varies)
            if isinstance(node.op, Term) or (varies and not isinstance(node.op, Shape | Shape_i)):
                self._varying.update(node.outputs, outputs)
            self._new |= zip(node.outputs, outputs, strict=True)
        return self._new.get(expression, expression)

    def _check(self, node: Apply) -> None:
        if any(map(is_random, node.outputs)):
            raise ValueError(
                f"{self._name} holds a distribution whose parameters use a term. Give the "
                "distribution dims, and index its draws, as in u[pr.index('subject')]."
            )
        op, sizes = node.op, []
        if isinstance(op, ARange | Nonzero | Unique):
            sizes = node.inputs
        elif isinstance(op, Alloc | Reshape | Repeat):
            sizes = node.inputs[1:]
        elif isinstance(op, Subtensor | AdvancedSubtensor):
            for index in indices_from_subtensor(node.inputs[1:], op.idx_list):
                if isinstance(index, slice):
                    sizes += [index.start, index.stop, index.step]
                elif _kind(index) == "b":
                    sizes.append(index)
        if not self._varying.isdisjoint(sizes):
            raise ValueError(
                f"{self._name} holds an array whose length depends on a term. Keep the whole "
                "array and mask it: in place of x[:pr.count()].sum(), write "
                "(x * (np.arange(n) < pr.count())).sum(), where n is the length of x."
            )

    def _rebuilt(self, node: Apply, inputs: list[Any], varies: bool) -> list[Any]:
        op, old = node.op, node.inputs
        core = op.core_op if isinstance(op, Blockwise) else op
        if isinstance(op, Shape | Shape_i):
            known = old[0].type.shape[op.i] if isinstance(op, Shape_i) else old[0].type.shape
            if varies and None not in np.atleast_1d(known):
                return [pt.constant(np.array(known, np.int64))]
        if not varies and inputs == old and _is_exact(node):
            return node.outputs
        if isinstance(op, OpFromGraph) and varies:
            return [self(output) for output in op.fgraph.bind(old)]
        if isinstance(op, IfElse) and varies:
            branches = list(map(_number, inputs[1:]))
            pairs = zip(branches[: op.n_outs], branches[op.n_outs :], strict=True)
            return [pt.switch(_truth(inputs[0]), *pair) for pair in pairs]
        if isinstance(op, Elemwise):
            return _elementwise(node, inputs)
        if isinstance(op, CAReduce):
            return [_reduced(node, inputs[0])]
        if isinstance(op, MakeVector | Join):
            if inputs == old and all(x.dtype == node.outputs[0].dtype for x in old):
                return node.outputs
            join = MakeVector("float64") if isinstance(op, MakeVector) else op
            return [join(*map(_number, inputs))]
        given = list(map(_like, old, inputs))
        if isinstance(core, MOVES_FIRST | Shape | Shape_i):
            given[0] = inputs[0]
        numbers = NUMBERS.get(type(core), 0)
        given[:numbers] = map(_number, inputs[:numbers])
        if hasattr(op, "fgraph"):  # Its inner dtypes are fixed.
            pairs = zip(old, given, strict=True)
            given = [x if new is x else new.astype(x.dtype) for x, new in pairs]
        return node.outputs if given == old else op.make_node(*given).outputs


def _is_exact(node: Apply) -> bool:
    """Tell whether a node is int64 arithmetic on shapes or indices, which needs no rewriting."""
    is_power = isinstance(getattr(node.op, "scalar_op", None), ps.Pow)
    dtypes = {getattr(x, "dtype", "int64") for x in (*node.inputs, *node.outputs)}
    return dtypes == {"int64"} and not is_power


def _elementwise(node: Apply, inputs: list[Any]) -> list[Any]:
    op, old, (output, *_) = node.op.scalar_op, node.inputs, node.outputs
    if isinstance(op, ps.Cast) and _kind(output) != "c":
        (x,) = inputs
        if _kind(output) == "b":
            return [output if x is old[0] else _truth(x)]
        if _kind(output) in "iu" and _kind(old[0]) == "f":
            return [pt.trunc(_number(x))]
        return [output if x is old[0] and output.dtype == "float64" else _number(x)]
    if isinstance(op, LOGICAL):
        given = list(map(_truth if _kind(output) == "b" else _whole, inputs))
    else:
        # PyTensor already promotes an integer constant that is paired with a float64.
        promoted = any(x.dtype == "float64" for x in inputs[isinstance(op, ps.Switch) :])
        promoted &= len(inputs) <= 2 + isinstance(op, ps.Switch) and not isinstance(op, ps.Second)
        given = [
            x if promoted and isinstance(x, Constant) and _kind(x) == "i" else _number(x)
            for x in inputs
        ]
        if isinstance(op, ps.Switch):
            given[0] = _truth(inputs[0])
        elif isinstance(op, ps.PolyGamma):
            given[0] = _like(old[0], inputs[0])
    return node.outputs if given == old else node.op.make_node(*given).outputs


def _reduced(node: Apply, x: Any) -> Any:
    op, (old,), (output,) = node.op, node.inputs, node.outputs
    if isinstance(op.scalar_op, LOGICAL):
        return output if x is old else op(_truth(x))
    if x is old and x.dtype == output.dtype == "float64":
        return output
    reduce = {ps.Add: pt.sum, ps.Mul: pt.prod, ps.Maximum: pt.max, ps.Minimum: pt.min}
    return reduce.get(type(op.scalar_op), lambda x, axis: op(x))(_number(x), axis=op.axis)
