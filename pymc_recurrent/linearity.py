"""Recognise straight lines in an expression, and the points at which it switches branch."""

from collections.abc import Iterator, Sequence

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle

from pymc_recurrent.expressions import dependents, scalar_op, substitute
from pymc_recurrent.terms import Term, term_of


def _affine_parts(expressions: Sequence[Variable], root: Variable | Term) -> tuple[set, set]:
    """Find the variables that depend on `root`, and those among them that are affine in it."""

    def is_root(x: Variable) -> bool:
        return x is root or term_of(x) == root

    varying = dependents(expressions, is_root)
    affine = set(filter(is_root, varying))
    for node in toposort(expressions):
        moving, op = [x for x in node.inputs if x in varying], scalar_op(node.outputs[0])
        linear = (
            isinstance(node.op, DimShuffle)
            or isinstance(op, ps.Add | ps.Sub | ps.Neg)
            or (isinstance(op, ps.Cast) and node.outputs[0].dtype == "float64")
            or (isinstance(op, ps.Mul) and len(moving) == 1)
            or (isinstance(op, ps.TrueDiv) and node.inputs[1] not in varying)
        )
        if moving and linear and affine.issuperset(moving):
            affine.add(node.outputs[0])
    return varying, affine


def is_affine(expression: Variable, root: Variable | Term) -> bool:
    """Tell whether an expression is a + b * root, by its form. A constant is."""
    varying, affine = _affine_parts([expression], root)
    return expression in affine or expression not in varying


def _differences(expression: Variable) -> Iterator[TensorVariable]:
    for node in toposort([expression]):
        op = scalar_op(node.outputs[0])
        if isinstance(op, ps.LT | ps.LE | ps.GT | ps.GE | ps.Maximum | ps.Minimum | ps.Clip):
            yield from (node.inputs[0].astype("float64") - other for other in node.inputs[1:])
        elif isinstance(op, ps.Abs | ps.Sign):
            yield node.inputs[0]


def switch_points(expression: Variable, offset: Variable, length: Variable) -> list[TensorVariable]:
    """Give the values of `offset` at which a comparison, maximum or absolute value changes branch.

    Only those that are linear in it are found. `length` is a typical size of the offset.
    """
    differences = list(_differences(expression))
    _, affine = _affine_parts(differences, offset)
    lines = [difference for difference in differences if difference in affine]
    at_zero = substitute(lines, {offset: pt.zeros_like(length)})
    at_length = substitute(lines, {offset: length})
    return [length * a / (a - b) for a, b in zip(at_zero, at_length, strict=True)]
