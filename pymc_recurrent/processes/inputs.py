"""The model's variables that a process uses: finding them, their shapes and their dims."""

from collections.abc import Sequence

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import dependents, is_input, scalar_op
from pymc_recurrent.graph.terms import term_of
from pymc_recurrent.graph.unknowns import known_shape


def model_inputs(expressions: Sequence[Variable]) -> list[TensorVariable]:
    """Find the largest parts of some expressions that use no term and are not constant."""
    with_terms = dependents(expressions, lambda x: term_of(x) is not None)
    unknown = dependents(expressions, is_input)
    candidates = {x for x in unknown - with_terms if isinstance(x, TensorVariable)}
    return [x for x in ancestors(expressions, blockers=candidates) if x in candidates]


def with_known_shape(variable: TensorVariable) -> TensorVariable:
    """State a variable's shape, wherever the model's coordinates fix it."""
    if None not in variable.type.shape:
        return variable
    return pt.specify_shape(variable, known_shape(variable))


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
