"""The Gompertz hazard."""

from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.expressions import Expression, log_of
from pymc_recurrent.hazards.base import Groups, Hazard, Span
from pymc_recurrent.ops import simd
from pymc_recurrent.ops.special import exprel, logrel
from pymc_recurrent.ops.spell_sums import Formula

_series_slope = simd.polynomial(
    [1 / 2, 1 / 3, 1 / 8, 1 / 30, 1 / 144, 1 / 840, 1 / 5760, 1 / 45360]
)


@simd.inlined
def _core(start: float, width: float, shape: float, log_rate: float, _: float) -> Any:
    peak_age = start + width if shape > 0 else start
    x = -abs(shape) * width
    shrunk, change = simd.exp_and_expm1(x)
    inverse, near = 1.0 / x, _series_slope(x)
    ratio = change * inverse if x < -1e-300 else 1.0
    slope = (shrunk - ratio) * inverse if x < -0.03 else near
    area = simd.exp(log_rate + shape * peak_age) * width
    return (
        area * ratio,
        area * (peak_age * ratio + (-width if shape > 0 else width) * slope),
        area * ratio,
    )


def _body(start: Any, width: Any, shape: Any, log_rate: Any) -> list[Any]:
    span = Span(start, start + width, width, None, None)
    return [Gompertz._bare(shape=shape, log_rate=log_rate).integral(span)]


def exponential_wait(hazard: Any, growth: Any, exposure: Any) -> TensorVariable:
    """Invert the integral of hazard * exp(growth * t). One that fades may never get there."""
    flat = exposure / hazard
    wait = pt.switch(growth * flat > -1, flat * logrel(growth * flat), np.inf)
    return pt.switch(flat < np.inf, wait, np.inf)


class Gompertz(Hazard):
    """The hazard rate * exp(shape * age).

    Parameters
    ----------
    shape : scalar expression
        If it is negative the total hazard is finite, and some subjects never have the event.
    rate : scalar expression
        The hazard at age 0.

    Examples
    --------
    >>> pr.Gompertz(-0.5, 0.2)
    Gompertz(shape=-0.5, rate=0.2)
    """

    regular_at_zero = uses_kernel = True

    def __init__(self, shape: Expression, rate: Expression) -> None:
        shape, rate = self._read(shape=shape, rate=rate)
        super().__init__(shape=shape, log_rate=log_of(rate))

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return self["log_rate"] + self["shape"] * age

    def integral(self, span: Span) -> TensorVariable:
        # Factor out the larger end, so that the rest cannot overflow.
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
        (integral,) = groups.fuse(
            Formula(_core, _body), self["shape"], self["log_rate"], groups.age_in, groups.width
        )
        typical = pt.constant(groups.mean_at_events(groups.age_out))
        return integral, groups.events * self.mapped(groups.lift).log_hazard(typical)
