"""Blanks: terms that stand for a formula, or for a parameter that was left out.

They hold the place of model variables that can be made only once the data are known. `priors/`
fills them in.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import as_parameter
from pymc_recurrent.graph.terms import Term, terms_in

BLANK_KINDS = frozenset({"default", "formula"})
NO_UNIT = "no unit"


@dataclass(frozen=True, eq=False)
class LeftOut:
    """A parameter of some class that is to get a default prior, beside those that were `given`."""

    owner: type
    name: str
    given: dict[str, TensorVariable]


def parameters_of(owner: type, arguments: dict[str, Any], ndim: int = 0) -> dict[str, Any]:
    """Read the arguments of a class as parameters, with a blank for each that is None."""
    given = {
        name: as_parameter(value, f"{owner.__name__}'s {name}", ndim)
        for name, value in arguments.items()
        if value is not None
    }
    return {
        name: given[name] if name in given else left_out(owner, name, given) for name in arguments
    }


def left_out(owner: type, name: str, given: dict[str, TensorVariable]) -> TensorVariable:
    """Make the blank of a parameter."""
    return Term("default", LeftOut(owner, name, given)).variable()


def data_constant(name: str, value: Any) -> TensorVariable:
    """Make a vector of numbers that were taken from the data to fill a blank, such as knots."""
    constant = pt.constant(np.array(value, np.float64, ndmin=1), name)
    constant.tag.is_from_data = True
    return constant


def is_data_constant(variable: Variable) -> bool:
    """Tell whether `data_constant` made a variable."""
    return getattr(variable.tag, "is_from_data", False)


def blanks_in(expressions: Iterable[Variable], kind: str | None = None) -> list[Term]:
    """List the blanks of some expressions, or only those of one kind."""
    kinds = BLANK_KINDS if kind is None else {kind}
    return [term for term in terms_in(expressions) if term.kind in kinds]
