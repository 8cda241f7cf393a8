"""Signals: auxiliary functions that show quadrature where a hazard has a narrow feature.

Quadrature misses the bump exp(-z**2 / 2) if z is large at all of its nodes. But the log of z**2 / 2
dips sharply wherever z passes 0, and nodes on either side detect that. So each argument of a
nonlinear operation gives a signal on a logarithmic scale, and a panel is accepted only when a
polynomial fits those signals as well as the integrand.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import is_zero, scalar_op
from pymc_recurrent.graph.linearity import (
    BRANCHING,
    COMPARISON,
    ROUNDING,
    ZERO,
    slopes_in,
    truncates,
)

HARMLESS = ps.Add | ps.Sub | ps.Neg | ps.Mul | ps.Sqr | ps.Identity | ps.Second | ps.Switch
"""Operations that cannot make a feature narrower than those of their arguments."""
SCALE_FREE = ps.Log | ps.Log2 | ps.Log10 | ps.Sqrt | ps.Reciprocal
"""Operations that are singular at 0, however small their argument is elsewhere."""
GOLDEN_RATIO = (1 + 5**0.5) / 2


def _defined(x: Any, limit: float) -> TensorVariable:
    """Bound a value, and replace the NaN of a branch that is not taken."""
    return pt.switch(pt.eq(x, x), pt.clip(x, -limit, limit), 0.0)


def _compressed(x: Any) -> TensorVariable:
    """Give asinh(x / 4): nearly linear where exp(-|x|) is not negligible, logarithmic beyond."""
    x = _defined(x.astype("float64") / 4, 1e150)
    return pt.switch(x < 0, -1.0, 1.0) * pt.log(pt.abs(x) + pt.sqrt(pt.square(x) + 1))


def _magnitude(x: Any, noise: Any = 0.0) -> TensorVariable:
    return pt.log(_defined(pt.abs(x).astype("float64") + noise, 1e300) + 1e-300)


def _unguarded(x: Variable) -> Variable:
    """Give the x in ``switch(x > 0, x, 1)``, the safe argument of a log."""
    guarded = isinstance(scalar_op(x), ps.Switch) and isinstance(x.owner.inputs[2], Constant)
    return x.owner.inputs[1] if guarded else x


def _is_polynomial(node: Apply) -> bool:
    exponent = node.inputs[1]
    while exponent.owner and len(exponent.owner.inputs) == 1 and not scalar_op(exponent):
        (exponent,) = exponent.owner.inputs
    return isinstance(exponent, Constant) and bool(np.isin(exponent.data, range(9)).all())


def curved_switches(expression: Variable, root: Variable) -> list[TensorVariable]:
    """Give the difference across each comparison whose sides are not linear in `root`."""
    slopes = slopes_in(expression, root, locally=True)
    return [
        pt.flatten(pt.atleast_1d(node.inputs[0].astype("float64") - node.inputs[1]))
        for node in toposort([expression])
        if isinstance(scalar_op(node.outputs[0]), COMPARISON)
        and slopes.get(node.outputs[0], ZERO) is None
    ]


def _signals(node: Apply, slopes: dict[Variable, Any]) -> Iterator[TensorVariable]:
    op, x, result = scalar_op(node.outputs[0]), node.inputs, node.outputs[0]
    moves = [slopes.get(own, ZERO) is not ZERO and "float" in own.dtype for own in x]
    if not any(moves) or isinstance(op, HARMLESS):
        return
    if isinstance(op, BRANCHING):
        for y in x[1:]:
            # A comparison with 0 gets the same signal as a log, so the compiler merges the two.
            yield _magnitude(x[0]) if is_zero(y) else _magnitude(x[0] - y, 1e-12 * pt.abs(y))
    elif isinstance(op, ps.Abs | ps.Sign | SCALE_FREE):
        yield _magnitude(_unguarded(x[0]))
    elif isinstance(op, ps.TrueDiv):
        yield from [_magnitude(x[1])] if moves[1] else []
    elif isinstance(op, ps.Pow):
        yield from [_magnitude(x[0])] if moves[0] and not _is_polynomial(node) else []
        yield from [_compressed(x[1] * _magnitude(x[0]))] if moves[1] else []
    elif isinstance(op, ps.Mod):
        yield _defined(result / x[1], 1)
    elif isinstance(op, ps.Sin | ps.Cos):
        yield pt.exp(_defined(result.astype("float64"), 1))
    elif isinstance(op, ps.IntDiv | ROUNDING) or truncates(node):
        yield _defined(result.astype("float64"), 1e9)
    elif op is not None and not isinstance(op, ps.Cast):
        yield from (_compressed(own) for own, moving in zip(x, moves, strict=True) if moving)
    elif "int" in result.dtype:
        yield _defined(result.astype("float64"), 1e9)


def signals(log_hazard: Variable, root: Variable) -> list[TensorVariable]:
    """List the signals of a log hazard that varies with `root`, starting with its own.

    Switches that `distances_to_switches` locates exactly need none.
    """
    slopes, found = slopes_in(log_hazard, root, locally=True), [_compressed(log_hazard)]
    for node in toposort([log_hazard]):
        if slopes.get(node.outputs[0], ZERO) is None:
            found += _signals(node, slopes)
    return found


def combined(parts: Sequence[TensorVariable]) -> TensorVariable:
    """Add signals up into one number, with unequal weights so that mirror images do not cancel."""
    total = pt.constant(np.float64(0))
    for k, part in enumerate(parts):
        shape = [size or 1 for size in part.type.shape]
        order = k + len(parts) * np.arange(np.prod(shape, dtype=int)).reshape(shape)
        weighted = part * (1 + order * GOLDEN_RATIO % 1)
        total += weighted.sum() if part.ndim else weighted
    return total
