"""The generalised gamma hazard, whose formulas also serve Gamma and LogNormal."""

from typing import Any, Self

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.hazards.base import NARROW_NODES, NARROW_WEIGHTS, Hazard, Span
from pymc_recurrent.ops.gamma_tails import gamma_tails


def log_hazard(age: Any, mu: Any, precision: Any, q: Any) -> TensorVariable:
    """Give the log hazard, where `precision` is 1 / sigma."""
    return gamma_tails(precision * (log_of(age) - mu), q)[1] + pt.log(precision) - log_of(age)


def integral(span: Span, mu: Any, precision: Any, q: Any) -> TensorVariable:
    """Give the integrated hazard, where `precision` is 1 / sigma."""
    w = precision * (log_of(span.stop) - mu)

    def narrow() -> TensorVariable:
        rise = precision * span.log_ratio
        inside = w[..., None] - rise[..., None] * NARROW_NODES
        logs = gamma_tails(inside, q[..., None] if q.ndim else q)[1]
        return rise * (pt.exp(logs) * NARROW_WEIGHTS).sum(-1)

    return span.increment(
        gamma_tails(w, q)[0], lambda: gamma_tails(w - precision * span.log_ratio, q)[0], narrow
    )


class GeneralizedGamma(Hazard):
    """Prentice's generalised gamma: log T = mu + sigma log(q**2 G) / q, with G ~ Gamma(q**-2).

    Parameters
    ----------
    mu, sigma : scalar expression, optional
        The location and scale of log time.
    q : scalar expression, optional
        0 gives the log-normal, 1 the Weibull, and sigma the gamma. It may be negative.

    Examples
    --------
    >>> pr.GeneralizedGamma(5.1, 1.5, 0.4)
    GeneralizedGamma(mu=5.1, sigma=1.5, q=0.4)
    """

    positive = ("sigma",)

    def __init__(
        self,
        mu: Expression | None = None,
        sigma: Expression | None = None,
        q: Expression | None = None,
    ) -> None:
        mu, sigma, q = self._read(mu=mu, sigma=sigma, q=q)
        super().__init__(mu=mu, sigma=sigma, q=q)

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return log_hazard(age, self["mu"], 1 / self["sigma"], self["q"])

    def integral(self, span: Span) -> TensorVariable:
        return integral(span, self["mu"], 1 / self["sigma"], self["q"])

    def stretched(self, log_ratio: TensorVariable) -> Self:
        return self._with(mu=self["mu"] + log_ratio)
