"""The Gompertz hazard."""

from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.hazards import fused
from pymc_recurrent.hazards.base import Groups, Hazard, Span
from pymc_recurrent.ops.special import exprel, logrel


def exponential_wait(hazard: Any, growth: Any, exposure: Any) -> TensorVariable:
    """Give the time at which the integral of hazard * exp(growth * t) reaches `exposure`.

    It is inf if growth is negative and the whole integral is smaller.
    """
    flat = exposure / hazard
    wait = pt.switch(growth * flat > -1, flat * logrel(growth * flat), np.inf)
    return pt.switch(flat < np.inf, wait, np.inf)


class Gompertz(Hazard):
    """The hazard rate * exp(shape * age).

    Parameters
    ----------
    shape : scalar expression, optional
        If it is negative the total hazard is finite, and some subjects never have the event.
    rate : scalar expression, optional
        The hazard at age 0.

    Examples
    --------
    >>> pr.Gompertz(-0.5, 0.2)
    Gompertz(shape=-0.5, rate=0.2)
    """

    regular_at_zero = uses_kernel = True

    def __init__(self, shape: Expression | None = None, rate: Expression | None = None) -> None:
        shape, rate = self._read(shape=shape, rate=rate)
        super().__init__(shape=shape, log_rate=log_of(rate))

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return self["log_rate"] + self["shape"] * age

    def integral(self, span: Span) -> TensorVariable:
        # Factor out the hazard at the end where it is larger, so that the rest cannot overflow.
        rising = self["shape"] > 0
        peak = pt.exp(self.log_hazard(pt.switch(rising, span.stop, span.start)))
        fall = pt.switch(rising, -self["shape"], self["shape"])
        return peak * span.width * exprel(fall * span.width)

    def wait(self, age: TensorVariable, exposure: TensorVariable) -> TensorVariable:
        return exponential_wait(pt.exp(self.log_hazard(age)), self["shape"], exposure)

    def stretched(self, log_ratio: TensorVariable) -> Self:
        shape = self["shape"] * pt.exp(-log_ratio)
        return self._with(shape=shape, log_rate=self["log_rate"] - log_ratio)

    def grouped(self, groups: Groups) -> tuple[TensorVariable, TensorVariable]:
        return fused.gompertz_sums(Gompertz, self, groups)
