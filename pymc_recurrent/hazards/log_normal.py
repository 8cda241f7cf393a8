"""The log-normal hazard."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression
from pymc_recurrent.hazards import fused, generalized_gamma
from pymc_recurrent.hazards.base import Groups, Span
from pymc_recurrent.hazards.log_scale import LogScaleHazard
from pymc_recurrent.kernels import log_normal as kernel
from pymc_recurrent.ops.special import HALF_LOG_2PI


def _upper_quantile(log_tail: TensorVariable) -> TensorVariable:
    """Invert a normal tail of at most 1/2: Abramowitz and Stegun's 26.2.23, and a Halley step."""
    t = pt.sqrt(-2 * log_tail)
    z = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (
        1 + t * (1.432788 + t * (0.189269 + t * 0.001308))
    )
    log_here = pt.log(pt.erfc(z * np.sqrt(0.5)) / 2)
    hazard = pt.exp(-z * z / 2 - HALF_LOG_2PI - log_here)
    step = (log_here - log_tail) / hazard
    return z + step / (1 + step * (hazard - z) / 2)


class LogNormal(LogScaleHazard):
    """The hazard of a time whose log is normal.

    Parameters
    ----------
    mu, sigma : scalar expression, optional
        The mean and standard deviation of log time.

    Examples
    --------
    >>> pr.LogNormal(4.9, 1.7)
    LogNormal(mu=4.9, sigma=1.7)
    """

    def __init__(self, mu: Expression | None = None, sigma: Expression | None = None) -> None:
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

    def wait(self, age: TensorVariable, exposure: TensorVariable) -> TensorVariable:
        late = exposure > np.log(2)
        z = _upper_quantile(pt.switch(late, -exposure, pt.log(-pt.expm1(-exposure))))
        time = pt.exp(self["log_scale"] + pt.switch(late, z, -z) / self["shape"])
        return pt.switch(pt.eq(age, 0) & (exposure > 1e-200) & (exposure < 400), time, -1.0)

    def grouped(self, groups: Groups) -> tuple[TensorVariable, TensorVariable]:
        return fused.log_scale_sums(kernel.spell, self, groups)

    def summed_log_density(self, groups: Groups) -> TensorVariable:
        log_age = np.log(groups.age_out)
        mean = groups.mean_at_events(log_age)
        variance = groups.mean_at_events((log_age - mean[groups.group]) ** 2)
        precision, mu = groups.lift(self["shape"]), groups.lift(self["log_scale"])
        squares = pt.square(precision) * (variance + pt.square(mean - mu))
        return groups.events * (pt.log(precision) - mean - HALF_LOG_2PI - squares / 2)
