"""The log-logistic hazard."""

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.hazards import fused
from pymc_recurrent.hazards.base import Groups, Span
from pymc_recurrent.hazards.log_scale import LogScaleHazard
from pymc_recurrent.kernels import log_logistic as kernel


class LogLogistic(LogScaleHazard):
    """The hazard with survival 1 / (1 + (age / scale) ** shape).

    Parameters
    ----------
    shape : scalar expression, optional
        Above 1 the hazard rises and then falls.
    scale : scalar expression, optional
        The median.

    Examples
    --------
    >>> pr.LogLogistic(3, 20)
    LogLogistic(shape=3, scale=20)
    """

    def __init__(self, shape: Expression | None = None, scale: Expression | None = None) -> None:
        shape, scale = self._read(shape=shape, scale=scale)
        super().__init__(shape=shape, log_scale=log_of(scale))

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return pt.log(self["shape"]) - log_of(age) - pt.softplus(-self.standardised(age))

    def integral(self, span: Span) -> TensorVariable:
        z = self.standardised(span.stop)

        def aged() -> TensorVariable:
            # log(1 + F(start) expm1(rise)), in logs so that neither factor overflows.
            rise = self["shape"] * span.log_ratio
            return pt.softplus(rise + log_of(-pt.expm1(-rise)) - pt.softplus(rise - z))

        return span.choose(pt.softplus(z), aged)

    def wait(self, age: TensorVariable, exposure: TensorVariable) -> TensorVariable:
        log_odds = exposure + pt.log(-pt.expm1(-exposure))
        growth = pt.softplus(log_odds + pt.softplus(-self.standardised(age))) / self["shape"]
        from_zero = pt.exp(self["log_scale"] + log_odds / self["shape"])
        return pt.switch(age > 0, age * pt.expm1(growth), from_zero)

    def grouped(self, groups: Groups) -> tuple[TensorVariable, TensorVariable]:
        return fused.log_scale_sums(kernel.spell, self, groups)
