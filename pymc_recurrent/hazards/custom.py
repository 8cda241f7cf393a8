"""A hazard that the user writes as a function of age."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.expressions import substitute
from pymc_recurrent.hazards.base import NARROW_NODES, NARROW_WEIGHTS, Hazard, Span
from pymc_recurrent.lifting import Lifter
from pymc_recurrent.terms import AGE


class Custom(Hazard):
    """Any hazard, written with PyTensor.

    Where the functions give NaN, the parameters count as invalid.

    Parameters
    ----------
    log_hazard : callable
        From a scalar age to the log hazard. It may use model variables and terms.
    cumulative_hazard : callable, optional
        From age to the integral of the hazard since age 0. Without it the hazard is integrated by
        quadrature, which allows an integrable singularity at age 0.

    Examples
    --------
    >>> bathtub = pr.Custom(lambda age: pt.log(0.1 / pt.sqrt(age) + 0.01 * age**2))
    """

    def __init__(
        self,
        log_hazard: Callable[[TensorVariable], Any],
        cumulative_hazard: Callable[[TensorVariable], Any] | None = None,
    ) -> None:
        if not callable(log_hazard):
            raise TypeError("Custom takes a function of age, such as lambda age: a + b * age.")
        functions = {"log_hazard": log_hazard, "cumulative_hazard": cumulative_hazard}
        given = {name: f(AGE.variable()) for name, f in functions.items() if f is not None}
        super().__init__(**dict(zip(given, self._read(**given), strict=True)))
        self._spelling = self._spelling.replace(str(AGE), "age")
        self.closed_form = cumulative_hazard is not None

    def _at(self, name: str, age: Any) -> TensorVariable:
        return substitute([self[name]], {AGE: age})[0]

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return self._at("log_hazard", age)

    def integral(self, span: Span) -> TensorVariable:
        def narrow() -> TensorVariable:
            at_nodes = Lifter(None, {AGE: span.start + span.width * NARROW_NODES})
            return span.width * (pt.exp(at_nodes(self["log_hazard"])) * NARROW_WEIGHTS).sum()

        def at_start() -> TensorVariable:
            return self._at("cumulative_hazard", pt.switch(span.fresh, span.stop, span.start))

        total = span.increment(self._at("cumulative_hazard", span.stop), at_start, narrow)
        return pt.switch(total < 0, np.nan, total)

    def checked(self) -> tuple[Self, TensorVariable]:
        return self, pt.constant(True)
