"""The gamma hazard."""

from typing import Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.hazards import generalized_gamma
from pymc_recurrent.hazards.base import Groups, Hazard, Span
from pymc_recurrent.ops.special import log_gamma_norm


class Gamma(Hazard):
    """The hazard of a gamma distribution.

    Parameters
    ----------
    shape : scalar expression, optional
        Above 1 the hazard rises to `rate`, and below 1 it falls to it.
    rate : scalar expression, optional

    Examples
    --------
    >>> pr.Gamma(2, 0.5)
    Gamma(shape=2, rate=0.5)
    """

    positive = ("shape",)

    def __init__(self, shape: Expression | None = None, rate: Expression | None = None) -> None:
        shape, rate = self._read(shape=shape, rate=rate)
        super().__init__(shape=shape, log_rate=log_of(rate))

    def _as_generalized(self) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
        root = pt.sqrt(self["shape"])
        return pt.log(self["shape"]) - self["log_rate"], root, 1 / root

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return generalized_gamma.log_hazard(age, *self._as_generalized())

    def integral(self, span: Span) -> TensorVariable:
        return generalized_gamma.integral(span, *self._as_generalized())

    def stretched(self, log_ratio: TensorVariable) -> Self:
        return self._with(log_rate=self["log_rate"] - log_ratio)

    def summed_log_density(self, groups: Groups) -> TensorVariable:
        # The density at the mean age, corrected by the ratio of geometric to arithmetic mean.
        log_mean = np.log(groups.mean_at_events(groups.age_out))
        log_ratio = groups.mean_at_events(np.log(groups.age_out)) - log_mean
        shape, excess = self["shape"], self["log_rate"] - pt.log(self["shape"])
        constant = pt.log(shape) / 2 - log_gamma_norm(1 / pt.sqrt(shape))
        shape, excess, constant = (
            groups.lift(shape),
            groups.lift(excess) + log_mean,
            groups.lift(constant),
        )
        at_mean = constant - shape * (pt.expm1(excess) - excess) - log_mean
        return groups.events * (at_mean + (shape - 1) * log_ratio)
