"""The Gompertz hazard."""

from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.hazards.base import Groups, Hazard, Span
from pymc_recurrent.kernels import simd
from pymc_recurrent.ops.special import exprel, logrel
from pymc_recurrent.ops.spell_sums import Formula

_series_slope = simd.polynomial(
    [1 / 2, 1 / 3, 1 / 8, 1 / 30, 1 / 144, 1 / 840, 1 / 5760, 1 / 45360]
)


@simd.inlined
def _prepare(shape: float, log_rate: float, log_hr: float) -> Any:
    shape = shape if abs(shape) > 1e-150 else 1e-150
    return shape, 1.0 / shape, log_rate + log_hr


@simd.inlined
def _fresh_spell(_: float, width: float, shape: float, inverse: float, __: float) -> Any:
    """Integrate exp(shape t), and t times that, from 0."""
    grown, change = simd.exp_and_expm1(shape * width)
    area, near = change * inverse, width * width * _series_slope(shape * width)
    return area, near if abs(shape * width) < 0.03 else (width * grown - area) * inverse


@simd.inlined
def _spell(start: float, width: float, shape: float, inverse: float, log_rate: float) -> Any:
    # Integrate away from the larger end, so that nothing else can overflow.
    peak_age, sign = (start + width, -1.0) if shape > 0 else (start, 1.0)
    area, moment = _fresh_spell(0.0, width, sign * shape, sign * inverse, 0.0)
    peak = simd.exp(log_rate + shape * peak_age)
    return peak * area, peak * (peak_age * area + sign * moment)


@simd.inlined
def _fresh_finish(sums: Any, _: float, log_rate: float, log_hr: float) -> Any:
    rate = simd.exp(log_rate + log_hr)
    return rate * sums[0], rate * sums[1], rate * sums[0]


@simd.inlined
def _finish(sums: Any, shape: float, log_rate: float, log_hr: float) -> Any:
    return sums[0], sums[1], sums[0]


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
        steps = (_spell, _finish) if groups.age_in.any() else (_fresh_spell, _fresh_finish)
        formula = Formula(_prepare, *steps, _body)
        (integral,) = groups.fuse(
            formula, self["shape"], self["log_rate"], groups.age_in, groups.width
        )
        return integral, groups.linear_log_hazard(self, groups.age_out, pt.as_tensor_variable)
