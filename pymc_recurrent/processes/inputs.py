"""The model's variables that a process uses: finding them, their shapes and plausible values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, Variable, ancestors
from pytensor.tensor import TensorVariable

from pymc_recurrent.expressions import UNCOMPILED, dependents, scalar_op, substitute
from pymc_recurrent.terms import term_of

PROBES = 4


def is_random(variable: Variable) -> bool:
    """Tell whether a variable is a draw from a distribution."""
    tensor = isinstance(variable, TensorVariable)
    return tensor and variable.owner is not None and hasattr(variable.owner.op, "ndim_supp")


def _is_free(variable: Variable) -> bool:
    return variable.owner is None and not isinstance(variable, Constant | SharedVariable)


def model_inputs(expressions: Sequence[Variable]) -> list[TensorVariable]:
    """Find the largest parts of some expressions that use no term and are not constant."""
    with_terms = dependents(expressions, lambda x: term_of(x) is not None)
    unknown = dependents(expressions, lambda x: x.owner is None and not isinstance(x, Constant))
    candidates = {x for x in unknown - with_terms if isinstance(x, TensorVariable)}
    return [x for x in ancestors(expressions, blockers=candidates) if x in candidates]


def _length(variable: TensorVariable, axis: int) -> int | None:
    (length,) = constant_fold([variable.shape[axis]], raise_not_constant=False)
    if not isinstance(length, Variable):
        return int(length)
    if any(_is_free(x) or is_random(x) for x in ancestors([length])):
        return None
    return int(length.eval(mode=UNCOMPILED))


def with_known_shape(variable: TensorVariable) -> TensorVariable:
    """State a variable's shape, wherever the model's coordinates fix it."""
    if None not in variable.type.shape:
        return variable
    shape = [n or _length(variable, axis) for axis, n in enumerate(variable.type.shape)]
    return pt.specify_shape(variable, shape)


def declared_dims(variable: Variable, axis: int) -> set[str]:
    """Find the dims that the model in context gives to one axis of an elementwise expression."""
    model = pm.Model.get_context(error_if_none=False)
    if model is None or variable.type.broadcastable[axis]:
        return set()
    if (
        model.named_vars.get(variable.name) is variable
        and variable.name in model.named_vars_to_dims
    ):
        return {model.named_vars_to_dims[variable.name][axis]} - {None}
    parts = variable.owner.inputs if scalar_op(variable) else ()
    return set().union(*(declared_dims(part, axis) for part in parts))


class Probes(NamedTuple):
    """Values for the inputs: draws from the prior, and guesses near 1 in case those fail."""

    drawn: list[list[np.ndarray]]
    guessed: list[list[np.ndarray]]


def probe(inputs: Sequence[TensorVariable]) -> Probes:
    """Find plausible values of the inputs, the same each time."""
    unknown = [x for x in ancestors(inputs) if _is_free(x) or is_random(x)]
    if not unknown:
        return Probes([[x.eval(mode=UNCOMPILED) for x in inputs]], [])
    improper = [x for x in unknown if _is_free(x) or isinstance(x.owner.op, pm.Flat | pm.HalfFlat)]
    return Probes(_draw(inputs, improper), _draw(inputs, unknown))


def _draw(inputs: Sequence[TensorVariable], guessed: list[Any]) -> list[list[np.ndarray]]:
    # A vector of unknown length is guessed long, so that any index into it works.
    shapes = {x: [n or 1000 for n in with_known_shape(x).type.shape] for x in guessed}
    guesses = {x: pm.Uniform.dist(0.3, 1.7, shape=shapes[x]).astype(x.dtype) for x in guessed}
    with np.errstate(all="ignore"):
        draws = pm.draw(substitute(inputs, guesses), PROBES, random_seed=0, mode="FAST_COMPILE")
    return [list(values) for values in zip(*draws, strict=True)]
