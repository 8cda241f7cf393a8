"""The Weibull hazard."""

from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.hazards.base import Groups, Span
from pymc_recurrent.hazards.log_scale import LogScaleHazard
from pymc_recurrent.kernels import simd
from pymc_recurrent.ops.spell_sums import Formula

FRESH = 1e300
"""The kernel's log ratio for a spell that starts at age 0: as good as inf, but 0 times it is 0."""


@simd.inlined
def _prepare(shape: float, log_scale: float, log_hr: float) -> Any:
    return shape * simd.LOG2_E, (log_hr - shape * log_scale) * simd.LOG2_E, -shape


@simd.inlined
def _fresh_spell(log_stop: float, _: Any, slope: float, intercept: float, __: float) -> Any:
    total = simd.exp2(slope * log_stop + intercept)
    return total, log_stop * total


@simd.inlined
def _spell(log_stop: float, log_ratio: float, slope: float, intercept: float, fall: float) -> Any:
    total = simd.exp2(slope * log_stop + intercept)
    before, change = simd.exp_and_expm1(fall * log_ratio)
    integral = -total * change
    return integral, log_stop * integral + total * (log_ratio * before)


@simd.inlined
def _finish(sums: Any, shape: float, log_scale: float, _: float) -> Any:
    return sums[0], sums[1] - log_scale * sums[0], -shape * sums[0]


def _fresh_body(log_stop: Any, _: Any, shape: Any, log_scale: Any) -> list[Any]:
    span = Span.from_zero(pt.exp(log_stop))
    return [Weibull._bare(shape=shape, log_scale=log_scale).integral(span)]


def _body(log_stop: Any, log_ratio: Any, shape: Any, log_scale: Any) -> list[Any]:
    span = Span(
        None,
        pt.exp(log_stop),
        None,
        pt.switch(log_ratio < FRESH, log_ratio, 1.0),
        log_ratio >= FRESH,
    )
    return [Weibull._bare(shape=shape, log_scale=log_scale).integral(span)]


class Weibull(LogScaleHazard):
    """The hazard with integral (age / scale) ** shape. On calendar time, the power-law process.

    Parameters
    ----------
    shape : scalar expression
        Above 1 the hazard rises with age, and below 1 it falls.
    scale : scalar expression

    Examples
    --------
    >>> pr.Weibull(2, 4)
    Weibull(shape=2, scale=4)
    """

    fuses_aged_spells: ClassVar[bool] = True

    def __init__(self, shape: Expression, scale: Expression) -> None:
        shape, scale = self._read(shape=shape, scale=scale)
        super().__init__(shape=shape, log_scale=log_of(scale))

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return pt.log(self["shape"]) + self.standardised(age) - log_of(age)

    def integral(self, span: Span) -> TensorVariable:
        share = span.choose(1.0, lambda: -pt.expm1(-self["shape"] * span.log_ratio))
        return pt.exp(self.standardised(span.stop)) * share

    def wait(self, age: TensorVariable, exposure: TensorVariable) -> TensorVariable:
        growth = pt.softplus(pt.log(exposure) - self.standardised(age)) / self["shape"]
        from_zero = pt.exp(self["log_scale"] + pt.log(exposure) * pt.reciprocal(self["shape"]))
        return pt.switch(age > 0, age * pt.expm1(growth), from_zero)

    def grouped(self, groups: Groups) -> tuple[TensorVariable, TensorVariable]:
        log_stop, aged = np.log(groups.age_out), groups.age_in > 0
        formula, log_ratio = Formula(_prepare, _fresh_spell, _finish, _fresh_body), aged
        if aged.any():
            formula, log_ratio = (
                Formula(_prepare, _spell, _finish, _body),
                np.full(len(aged), FRESH),
            )
            log_ratio[aged] = np.log1p(groups.width[aged] / groups.age_in[aged])
        (integral,) = groups.fuse(formula, self["shape"], self["log_scale"], log_stop, log_ratio)
        return integral, groups.linear_log_hazard(self, log_stop, pt.exp)
