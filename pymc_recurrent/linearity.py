"""Recognise straight lines in an expression, and the points at which it switches branch."""

from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle

from pymc_recurrent.expressions import dependents, scalar_op
from pymc_recurrent.terms import Term, term_of

ZERO, ONE = pt.constant(np.float64(0)), pt.constant(np.float64(1))
BRANCHING = ps.LT | ps.LE | ps.GT | ps.GE | ps.Maximum | ps.Minimum | ps.Clip


def _slope(node: Apply, slopes: list[Any], locally: bool) -> Any:
    """Give a node's slope from those of its inputs, or None if it is not a straight line."""
    op, moving = scalar_op(node.outputs[0]), [i for i, s in enumerate(slopes) if s is not ZERO]
    keeps = isinstance(op, ps.Cast) and node.outputs[0].dtype == "float64"
    if isinstance(node.op, DimShuffle):
        return node.op(slopes[0]) if slopes[0].ndim else slopes[0]
    if keeps or (locally and isinstance(op, ps.Mod) and moving == [0]):
        return slopes[0]
    if isinstance(op, ps.Add | ps.Sub | ps.Neg):
        return node.op(*slopes)
    if (isinstance(op, ps.Mul) and len(moving) == 1) or (
        isinstance(op, ps.TrueDiv) and moving == [0]
    ):
        return node.op(*(x if s is ZERO else s for x, s in zip(node.inputs, slopes, strict=True)))
    return None


def _slopes(expression: Variable, root: Variable | Term, locally: bool) -> dict[Variable, Any]:
    """Give the slope in `root` of each variable that depends on it, or None where it is curved."""

    def is_root(x: Variable) -> bool:
        return x is root or term_of(x) == root

    slopes = {x: ONE if is_root(x) else None for x in dependents([expression], is_root)}
    for node in toposort([expression]):
        given = [slopes.get(x, ZERO) for x in node.inputs]
        if any(s is not ZERO for s in given) and not any(s is None for s in given):
            slopes[node.outputs[0]] = _slope(node, given, locally)
    return slopes


def is_affine(expression: Variable, root: Variable | Term) -> bool:
    """Tell whether an expression is a + b * root, by its form. A constant is."""
    return _slopes(expression, root, locally=False).get(expression, ZERO) is not None


def distances_to_switches(expression: Variable, root: Variable) -> list[TensorVariable]:
    """Give vectors of how far `root` must grow for a comparison, remainder or rounding to jump.

    Only those whose argument is locally a straight line are found. A distance may be negative.
    """
    slopes, found = _slopes(expression, root, locally=True), []
    for node in toposort([expression]):
        op, given = scalar_op(node.outputs[0]), [slopes.get(x, ZERO) for x in node.inputs]
        if op is None or any(s is None for s in given) or all(s is ZERO for s in given):
            continue
        x, slope = node.inputs[0].astype("float64"), given[0]
        if isinstance(op, BRANCHING):
            found += [
                (y - x) / (slope - s) for y, s in zip(node.inputs[1:], given[1:], strict=True)
            ]
        elif isinstance(op, ps.Abs | ps.Sign):
            found.append(-x / slope)
        elif isinstance(op, ps.Mod | ps.IntDiv) and given[1] is ZERO:
            found.append(_to_next_multiple(x, node.inputs[1], slope))
        elif isinstance(op, ps.RoundHalfToEven | ps.RoundHalfAwayFromZero):
            found.append(_to_next_multiple(x + 0.5, ONE, slope))
        elif isinstance(op, ps.Floor | ps.Ceil | ps.Trunc) or (
            isinstance(op, ps.Cast) and "int" in node.outputs[0].dtype
        ):
            found.append(_to_next_multiple(x, ONE, slope))
    return [pt.flatten(pt.atleast_1d(distance)) for distance in found]


def _to_next_multiple(x: Any, period: Any, slope: Any) -> TensorVariable:
    return (pt.switch(slope > 0, period, 0.0) - x % period) / slope
