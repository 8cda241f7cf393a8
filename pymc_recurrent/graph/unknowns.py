"""The unknown quantities in an expression: their shapes, their copies, and values to try."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, Variable, ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from pymc_recurrent.graph.arithmetic import is_random
from pymc_recurrent.graph.expressions import UNCOMPILED, substitute
from pymc_recurrent.graph.terms import terms_in

RANGES = (0.15, 0.85), (1.1, 2.4), (0.02, 3.0), (-2.0, 2.0)
"""The ranges from which guesses are drawn. Nearly any parameter is valid in one of them."""
LONG = 1000
"""A vector of unknown length is guessed this long, so that an index into it works."""


def _is_unknown(x: Variable) -> bool:
    is_free = x.owner is None and not isinstance(x, Constant | SharedVariable)
    return is_free or is_random(x)


def _length(variable: TensorVariable, axis: int) -> int | None:
    (length,) = constant_fold([variable.shape[axis]], raise_not_constant=False)
    if not isinstance(length, Variable):
        return int(length)
    if any(map(_is_unknown, ancestors([length]))) or terms_in([length]):
        return None
    return int(length.eval(mode=UNCOMPILED))


def known_shape(variable: TensorVariable) -> list[int | None]:
    """Give a variable's lengths, wherever its type or the model's coordinates fix them."""
    shape = variable.type.shape
    return [_length(variable, axis) if n is None else n for axis, n in enumerate(shape)]


def guessed(expressions: Sequence[Variable]) -> Iterator[list[Any]]:
    """Yield some expressions with trial values in place of their unknowns, from a fixed seed.

    These guesses are for checking a formula. They do not come from the prior, which may be
    impossible to draw from, so some of them may be invalid.
    """
    unknown = [x for x in ancestors(expressions) if _is_unknown(x)]
    nearest = [x for x in ancestors(expressions, blockers=unknown) if _is_unknown(x)]
    widths = [len(term.label) for term in terms_in(expressions) if term.kind == "cols"]
    shapes = {x: known_shape(x) for x in nearest}
    is_vague = any(None in shape for shape in shapes.values())
    rng = np.random.default_rng(0)
    for length in [LONG, *dict.fromkeys(widths)] if is_vague else [LONG]:
        for low, high in RANGES if nearest else RANGES[:1]:
            values = {}
            for x, shape in shapes.items():
                value = rng.uniform(low, high, [length if n is None else n for n in shape])
                if isinstance(x.owner and x.owner.op, pm.Dirichlet):
                    value = abs(value) / abs(value).sum(-1, keepdims=True)
                values[x] = pt.constant(value.astype(x.dtype))
            try:
                yield substitute(expressions, values)
            except (AssertionError, ValueError):  # The guessed length does not fit.
                break


def _generators(x: Variable) -> frozenset[Variable]:
    return frozenset(y for y in x.owner.inputs if isinstance(y.type, RandomType))


def uncloned(expressions: Sequence[Variable], strict: bool = True) -> list[Any]:
    """Put the model's own variables back in place of copies, which a prediction would draw afresh.

    PyMC makes such copies when it derives a density. Each shares its original's generator. With
    `strict`, a named variable that has no original in the model is refused.
    """
    model = pm.Model.get_context(error_if_none=False)
    if model is None:
        return list(expressions)
    own = model.root.basic_RVs
    originals, swaps = {(type(x.owner.op), _generators(x)): x for x in own if is_random(x)}, {}
    for x in set(filter(is_random, ancestors(expressions, blockers=own))).difference(own):
        if (key := (type(x.owner.op), _generators(x))) in originals:
            swaps[x] = originals[key]
    expressions = substitute(expressions, swaps)
    for x in ancestors(expressions, blockers=own) if strict else ():
        if x.name and is_random(x) and x not in own:
            raise ValueError(
                f"The process uses a variable {x.name!r} that is not in this model, so its draws "
                "would be ignored. Build the process from the variables of the model in context, "
                f"as in model[{x.name!r}]."
            )
    return list(expressions)
