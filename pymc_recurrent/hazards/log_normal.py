"""The log-normal hazard."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import erfcx

from pymc_recurrent.graph.expressions import Expression
from pymc_recurrent.hazards import generalized_gamma
from pymc_recurrent.hazards.base import Groups, Span
from pymc_recurrent.hazards.log_scale import LogScaleHazard
from pymc_recurrent.kernels import simd
from pymc_recurrent.ops.special import HALF_LOG_2PI

PIVOT = 4.0


def _scaled_mills(t: Any) -> Any:
    """Give (z + PIVOT) S(z) / f(z), which is smooth in t = (z - PIVOT) / (z + PIVOT) up to 1."""
    z = PIVOT * (1 + t) / (1 - t)
    return (z + PIVOT) * math.sqrt(math.pi / 2) * erfcx(z / math.sqrt(2))


_mills = simd.polynomial(
    np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(_scaled_mills, 21))
)


@simd.inlined
def _core(log_age: float, _: Any, precision: float, mu: float, log_precision: float) -> Any:
    centred = log_age - mu
    z = precision * centred
    inverse = 1.0 / (abs(z) + PIVOT)
    ratio = _mills(1.0 - 2.0 * PIVOT * inverse) * inverse
    log_density = -0.5 * z * z - HALF_LOG_2PI
    density = simd.exp(log_density)
    right, below = z >= 0, density * ratio
    # One log and one division serve both tails: of the ratio, or of the survival.
    either = ratio if right else 1.0 - below
    reciprocal = 1.0 / either
    log_either = simd.log(either) - (0.0 if right else (below + (either - 1.0)) * reciprocal)
    hazard = reciprocal if right else density * reciprocal
    integral = -log_either - (log_density if right else 0.0)
    log_hazard = (0.0 if right else log_density) - log_either + log_precision - log_age
    by_precision = 1.0 / precision + centred * (hazard - z)
    return (
        integral,
        centred * hazard,
        -precision * hazard,
        log_hazard,
        by_precision,
        precision * (z - hazard),
    )


class LogNormal(LogScaleHazard):
    """The hazard of a time whose log is normal.

    Parameters
    ----------
    mu, sigma : scalar expression
        The mean and standard deviation of log time.

    Examples
    --------
    >>> pr.LogNormal(4.9, 1.7)
    LogNormal(mu=4.9, sigma=1.7)
    """

    core = _core

    def __init__(self, mu: Expression, sigma: Expression) -> None:
        mu, sigma = self._read(mu=mu, sigma=sigma)
        super().__init__(shape=pt.reciprocal(sigma), log_scale=mu)

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return generalized_gamma.log_hazard(
            age, self["log_scale"], self["shape"], pt.constant(np.float64(0))
        )

    def integral(self, span: Span) -> TensorVariable:
        return generalized_gamma.integral(
            span, self["log_scale"], self["shape"], pt.constant(np.float64(0))
        )

    def summed_log_density(self, groups: Groups) -> TensorVariable:
        log_age = np.log(groups.age_out)
        mean = groups.mean_at_events(log_age)
        variance = groups.mean_at_events((log_age - mean[groups.group]) ** 2)
        precision, mu = groups.lift(self["shape"]), groups.lift(self["log_scale"])
        squares = pt.square(precision) * (variance + pt.square(mean - mu))
        return groups.events * (pt.log(precision) - mean - HALF_LOG_2PI - squares / 2)
