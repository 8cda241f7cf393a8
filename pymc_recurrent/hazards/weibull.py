"""The Weibull hazard."""

from typing import ClassVar

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.hazards import fused
from pymc_recurrent.hazards.base import Groups, Span
from pymc_recurrent.hazards.log_scale import LogScaleHazard


class Weibull(LogScaleHazard):
    """The hazard with integral (age / scale) ** shape. On calendar time, the power-law process.

    Parameters
    ----------
    shape : scalar expression, optional
        Above 1 the hazard rises with age, and below 1 it falls.
    scale : scalar expression, optional

    Examples
    --------
    >>> pr.Weibull(2, 4)
    Weibull(shape=2, scale=4)
    """

    fuses_aged_spells: ClassVar[bool] = True

    def __init__(self, shape: Expression | None = None, scale: Expression | None = None) -> None:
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
        return fused.weibull_sums(Weibull, self, groups)
