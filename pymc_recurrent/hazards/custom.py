"""A hazard that the user writes as a function of age."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import double_precision, substitute
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.terms import AGE, TIME, terms_in
from pymc_recurrent.hazards.base import NARROW_NODES, NARROW_WEIGHTS, Hazard, Span
from pymc_recurrent.hazards.consistency import age_to_subtract, always_agree, disagreement

ROUNDING = 1e-13
"""The rounding error allowed in a difference of two cumulative hazards, relative to their size."""


class Custom(Hazard):
    """Any hazard, written with PyTensor.

    Where the functions give NaN, the parameters count as invalid.

    Parameters
    ----------
    log_hazard : callable
        From a scalar age to the log hazard. It may use model variables and terms.
    cumulative_hazard : callable, optional
        From age to the integral of the hazard, up to a constant. One that does not match the hazard
        is refused. Without it, or with `time` in either function, the hazard is integrated by
        quadrature, which allows an integrable singularity at age 0.

    Examples
    --------
    >>> bathtub = pr.Custom(lambda age: pt.log(0.1 / pt.sqrt(age) + 0.01 * age**2))
    """

    _origin: float | None = None
    """The age at which the cumulative hazard's constant is read, if it has one."""

    @double_precision()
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
        self.has_integral = cumulative_hazard is not None
        if self.has_integral and TIME not in terms_in(self.expressions()):
            self._check()

    def _check(self) -> None:
        if fault := disagreement(self["log_hazard"], self["cumulative_hazard"]):
            raise ValueError(
                f"Custom's cumulative_hazard is not the integral of exp(log_hazard): {fault}. "
                "Correct it, or leave it out to have the hazard integrated by quadrature."
            )
        # A formula that matches for only some values may be right for this model. We cannot tell,
        # so it is accepted, but the hazard is integrated by quadrature.
        self.has_integral = always_agree(self["log_hazard"], self["cumulative_hazard"])
        self._origin = age_to_subtract(self["cumulative_hazard"])

    def _at(self, name: str, age: Any) -> TensorVariable:
        return substitute([self[name]], {AGE: pt.as_tensor_variable(age).astype("float64")})[0]

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return self._at("log_hazard", age)

    def integral(self, span: Span) -> TensorVariable:
        from_zero = at_stop = self._at("cumulative_hazard", span.stop)
        if self._origin is not None:
            from_zero = at_stop - self._at("cumulative_hazard", np.float64(self._origin))

        def aged() -> TensorVariable:
            start = pt.switch(span.fresh, span.stop, span.start)
            difference = at_stop - self._at("cumulative_hazard", start)
            at_nodes = Lifter(None, {AGE: span.start + span.width * NARROW_NODES})
            narrow = span.width * (pt.exp(at_nodes(self["log_hazard"])) * NARROW_WEIGHTS).sum()
            # Quadrature may miss a jump or a peak, so use it only if it agrees up to rounding.
            size = 1 + pt.abs(at_stop)
            refined = pt.switch(pt.abs(narrow - difference) <= ROUNDING * size, narrow, difference)
            return pt.switch(difference < 1e-4 * size, refined, difference)

        total = span.choose(from_zero, aged)
        return pt.switch(total < 0, pt.switch(total > -ROUNDING, 0.0, np.nan), total)

    def stretched(self, log_ratio: TensorVariable) -> Self:
        age = AGE.variable() * pt.exp(-log_ratio)
        stretched = {name: self._at(name, age) for name in self.parameters}
        return self._with(**stretched | {"log_hazard": stretched["log_hazard"] - log_ratio})

    def checked(self) -> tuple[Self, TensorVariable]:
        return self, pt.constant(True)
