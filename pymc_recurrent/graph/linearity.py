"""Find the parts of an expression that are linear in a variable, and where it switches branch."""

from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import SearchsortedOp

from pymc_recurrent.graph.expressions import dependents, is_finite, scalar_op, substitute
from pymc_recurrent.graph.terms import Term, term_of

ZERO, ONE = pt.constant(np.float64(0)), pt.constant(np.float64(1))
COMPARISON = ps.LT | ps.LE | ps.GT | ps.GE
BRANCHING = COMPARISON | ps.Maximum | ps.Minimum | ps.Clip
ROUNDING = ps.RoundHalfToEven | ps.RoundHalfAwayFromZero


def opened(expression: Variable) -> TensorVariable:
    """Replace each Op that only wraps a graph by that graph, so that it can be analysed."""
    for node in toposort([expression]):
        if isinstance(node.op, OpFromGraph):
            inputs = [x.type() for x in node.inputs]
            pairs = zip(inputs, node.inputs, strict=True)
            body = substitute(node.op.fgraph.bind(inputs), dict(pairs))
            return opened(substitute([expression], dict(zip(node.outputs, body, strict=True)))[0])
    return expression


def truncates(node: Apply) -> bool:
    """Tell whether a node drops the fraction of a number."""
    op = scalar_op(node.outputs[0])
    to_integer = isinstance(op, ps.Cast) and "int" in node.outputs[0].dtype
    return to_integer or isinstance(op, ps.Floor | ps.Ceil | ps.Trunc)


def _slope(node: Apply, slopes: list[Any]) -> Any:
    """Give a node's slope from those of its inputs, or None if it is not linear."""
    op, moving = scalar_op(node.outputs[0]), [i for i, s in enumerate(slopes) if s is not ZERO]
    if isinstance(node.op, DimShuffle):
        return node.op(slopes[0]) if slopes[0].ndim else slopes[0]
    if isinstance(op, ps.Identity | ps.Cast) and node.outputs[0].dtype == "float64":
        return slopes[0]
    if isinstance(op, ps.Add | ps.Sub | ps.Neg):
        return node.op(*slopes)
    if (isinstance(op, ps.Mul) and len(moving) == 1) or (
        isinstance(op, ps.TrueDiv) and moving == [0]
    ):
        return node.op(*(x if s is ZERO else s for x, s in zip(node.inputs, slopes, strict=True)))
    return None


def _slope_between_switches(node: Apply, slopes: list[Any]) -> Any:
    """Give a node's slope up to the next switch, or None if it is not piecewise linear."""
    op, x = scalar_op(node.outputs[0]), node.inputs
    if isinstance(op, COMPARISON | ROUNDING | ps.Sign) or truncates(node):
        return ZERO
    if isinstance(op, ps.Mod | ps.IntDiv) and slopes[1] is ZERO:
        return slopes[0] if isinstance(op, ps.Mod) else ZERO
    if isinstance(node.op, SearchsortedOp) and len(x) == 2 and slopes[0] is ZERO:
        return ZERO
    if isinstance(op, ps.Abs):
        return pt.switch(x[0] < 0, -slopes[0], slopes[0])
    if isinstance(op, ps.Maximum | ps.Minimum):
        return pt.switch(pt.eq(node.outputs[0], x[0]), *slopes)
    if isinstance(op, ps.Clip):
        return pt.switch(x[0] < x[1], slopes[1], pt.switch(x[0] > x[2], slopes[2], slopes[0]))
    if isinstance(op, ps.Switch) and slopes[0] is ZERO:
        return pt.switch(x[0], *slopes[1:])
    return _slope(node, slopes)


def slopes_in(expression: Variable, root: Variable | Term, locally: bool) -> dict[Variable, Any]:
    """Give the slope in `root` of each variable that depends on it, or None where it is curved.

    With `locally`, a variable need only be linear between the switches that
    `distances_to_switches` finds.
    """

    def is_root(x: Variable) -> bool:
        return x is root or term_of(x) == root

    slopes = {x: ONE if is_root(x) else None for x in dependents([expression], is_root)}
    for node in toposort([expression]):
        given = [slopes.get(x, ZERO) for x in node.inputs]
        if any(x in slopes for x in node.inputs) and not any(s is None for s in given):
            if all(s is ZERO for s in given):
                slopes |= dict.fromkeys(node.outputs, ZERO)
            else:
                rule = _slope_between_switches if locally else _slope
                slopes[node.outputs[0]] = rule(node, given)
    return slopes


def is_affine(expression: Variable, root: Variable | Term) -> bool:
    """Tell whether an expression is a + b * root, by its form. A constant is."""
    return slopes_in(expression, root, locally=False).get(expression, ZERO) is not None


def distances_to_switches(expression: Variable, root: Variable) -> list[TensorVariable]:
    """Give vectors of how far `root` must grow for a comparison, remainder or rounding to jump.

    Only those whose argument is piecewise linear are found. A distance may be negative.
    """
    slopes, found = slopes_in(expression, root, locally=True), []
    for node in toposort([expression]):
        op, given = scalar_op(node.outputs[0]), [slopes.get(x, ZERO) for x in node.inputs]
        if any(s is None for s in given) or all(s is ZERO for s in given):
            continue
        x, slope = node.inputs[0], given[0]
        if isinstance(op, BRANCHING):
            pairs = zip(node.inputs[1:], given[1:], strict=True)
            found += [_distance(y - x, slope - s) for y, s in pairs]
        elif isinstance(op, ps.Abs | ps.Sign):
            found.append(_distance(-x, slope))
        elif isinstance(op, ps.Mod | ps.IntDiv) and given[1] is ZERO:
            found.append(_to_next_multiple(x, pt.abs(node.inputs[1]), slope))
        elif isinstance(op, ROUNDING):
            found.append(_to_next_multiple(x + 0.5, ONE, slope))
        elif truncates(node):
            found.append(_to_next_multiple(x, ONE, slope))
        elif isinstance(node.op, SearchsortedOp) and slopes[node.outputs[0]] is ZERO:
            table = pt.concatenate([[-np.inf], x, [np.inf]])
            ahead = table[node.outputs[0] + (given[1] > 0)]
            found.append(_distance(ahead - node.inputs[1], given[1]))
    return [pt.flatten(pt.atleast_1d(distance)) for distance in found]


def _distance(gap: Any, slope: Any) -> TensorVariable:
    """Give gap / slope, or inf with a gradient of 0 if the gap is infinite or the slope is 0."""
    closes = is_finite(gap) & pt.neq(slope, 0)
    return pt.switch(closes, pt.switch(closes, gap, 0.0) / pt.switch(closes, slope, 1.0), np.inf)


def _to_next_multiple(x: Any, period: Any, slope: Any) -> TensorVariable:
    return _distance(pt.switch(slope > 0, period, 0.0) - x % period, slope)
