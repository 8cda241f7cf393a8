"""The log-normal frailty."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.frailty import fused
from pymc_recurrent.frailty.base import Frailty, Powers
from pymc_recurrent.frailty.numerical import Evidence
from pymc_recurrent.graph.expressions import Expression
from pymc_recurrent.ops.special import HALF_LOG_2PI


class LogNormalFrailty(Frailty):
    """A frailty whose log is normal with mean 0. It is integrated out by adaptive quadrature.

    Parameters
    ----------
    sigma : scalar expression, optional
        The standard deviation of the log. It may be 0.
    events, power, population
        See `Frailty`.

    Examples
    --------
    >>> pr.LogNormalFrailty(0.9, events="infection")
    LogNormalFrailty(sigma=0.9, events=['infection'])
    """

    spread_name = "sigma"

    def __init__(
        self,
        sigma: Expression | None = None,
        events: str | Iterable[str] | None = None,
        power: Powers = None,
        population: str = "entry",
    ) -> None:
        super().__init__(sigma, events, power, population)

    @staticmethod
    def scale(spread: Any) -> Any:
        return spread

    @staticmethod
    def log_density(x: Any, spread: Any) -> TensorVariable:
        return -pt.square(x) / 2 - HALF_LOG_2PI

    def log_marginal(self, spread: TensorVariable, evidence: Evidence) -> TensorVariable:
        if len(self.powers) > fused.MOST_POWERS:
            return super().log_marginal(spread, evidence)
        return fused.log_integral(spread, evidence, is_gamma=False) - HALF_LOG_2PI

    def draw_logs(
        self, rng: np.random.Generator, spread: np.ndarray, evidence: Evidence, replicates: int
    ) -> np.ndarray:
        if np.any(evidence.counts) or np.any(evidence.exposures):
            return super().draw_logs(rng, spread, evidence, replicates)
        return spread[:, None] * rng.standard_normal((len(spread), replicates))

    def moment(self, spread: np.ndarray, power: np.ndarray) -> np.ndarray:
        return np.exp((spread * power) ** 2 / 2)
