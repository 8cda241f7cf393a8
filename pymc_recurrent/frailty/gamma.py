"""The gamma frailty."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import poch

from pymc_recurrent.frailty import fused
from pymc_recurrent.frailty.base import Frailty, Powers
from pymc_recurrent.frailty.numerical import Evidence
from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.ops.special import log_gamma_norm, logrel, stirling_remainder


class GammaFrailty(Frailty):
    """A gamma frailty with mean 1. Without `power` it is integrated out in closed form.

    Parameters
    ----------
    variance : scalar expression, optional
        It may be 0.
    events, power, population
        See `Frailty`.

    Examples
    --------
    >>> pr.GammaFrailty(0.8, power={"death": 0.5})
    GammaFrailty(variance=0.8, power={'death': 0.5})
    """

    spread_name = "variance"

    def __init__(
        self,
        variance: Expression | None = None,
        events: str | Iterable[str] | None = None,
        power: Powers = None,
        population: str = "entry",
    ) -> None:
        super().__init__(variance, events, power, population)

    @staticmethod
    def scale(spread: Any) -> Any:
        return pt.exp(log_of(spread) / 2)

    @staticmethod
    def log_density(x: Any, spread: Any) -> TensorVariable:
        return fused.gamma_log_density(x, GammaFrailty.scale(spread))

    @property
    def is_conjugate(self) -> bool:
        return not self.powered

    def log_marginal(self, spread: TensorVariable, evidence: Evidence) -> TensorVariable:
        if len(self.powers) > fused.MOST_POWERS:
            return super().log_marginal(spread, evidence)
        if not self.is_conjugate:
            scale = self.scale(spread)
            return fused.log_integral(scale, evidence, is_gamma=True) - log_gamma_norm(scale)
        (events,), (exposure,) = evidence.counts, evidence.exposures
        # The sum of log(1 + k variance) over k < events. Gamma functions would cancel near 0.
        if spread.ndim:
            grown = events * spread
            rising = (events - 0.5) * pt.log1p(grown) + events * (logrel(grown) - 1)
            rising += stirling_remainder(spread / (1 + grown)) - stirling_remainder(spread)
        else:
            earlier = pt.maximum(pt.arange(-1, events.max(), dtype="float64"), 0)
            rising = pt.cumsum(pt.log1p(spread * earlier))[events]
        return rising - (1 + events * spread) * exposure * logrel(spread * exposure)

    def draw_logs(
        self, rng: np.random.Generator, spread: np.ndarray, evidence: Evidence, replicates: int
    ) -> np.ndarray:
        (events, *other_events), (exposure, *other_exposures) = evidence.counts, evidence.exposures
        if np.any(other_events) or np.any(other_exposures):
            return super().draw_logs(rng, spread, evidence, replicates)
        shape = 1 / np.maximum(spread, 1e-300)
        size = len(spread), replicates
        u = rng.gamma((shape + events)[:, None], 1 / (shape + exposure)[:, None], size)
        return np.log(np.maximum(u, 1e-300))

    def moment(self, spread: np.ndarray, power: np.ndarray) -> np.ndarray:
        shape = 1 / np.maximum(spread, 1e-12)
        return np.where(shape + power > 0, poch(shape, power) / shape**power, np.inf)
