"""The log-normal's tails, and its step of the fused kernel.

Both tails come from the normal's Mills ratio S(|z|) / f(z), where z = (log age - mu) / sigma. One
polynomial approximates it for all z, so the loop has no branch.
"""

import math
from typing import Any

import numpy as np
from scipy.special import erfcx

from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.caching import cached

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
PIVOT = 4.0
"""The z that maps to t = 0."""
SERIES_ABOVE = 30.0
"""Past this z, the hazard less z would cancel, and its asymptotic series is good to 1e-13."""
_slope_series = simd.polynomial([1, -2, 10, -74, 706, -8162, 110410])


def _scaled_mills(t: Any) -> Any:
    """Give (z + PIVOT) S(z) / f(z), which is smooth in t = (z - PIVOT) / (z + PIVOT) up to 1."""
    z = PIVOT * (1 + t) / (1 - t)
    return (z + PIVOT) * math.sqrt(math.pi / 2) * erfcx(z / math.sqrt(2))


_scaled_mills_fit = simd.polynomial(
    np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(_scaled_mills, 21))
)


@simd.vectorisable
def _standard(z: float) -> tuple[float, float, float]:
    """Give the standard normal's cumulative hazard, its hazard, and the log of that."""
    inverse = 1.0 / (abs(z) + PIVOT)
    mills = _scaled_mills_fit(1.0 - 2.0 * PIVOT * inverse) * inverse
    log_density = -0.5 * z * z - HALF_LOG_2PI
    density = simd.exp(log_density)
    right, below = z >= 0, density * mills
    # To share one log and one division, take the Mills ratio for z >= 0 and the survival for z < 0.
    # The survival's log is corrected for the rounding of 1 - below, as in log1p.
    either = mills if right else 1.0 - below
    reciprocal = 1.0 / either
    log_either = simd.log(either) - (0.0 if right else (below + (either - 1.0)) * reciprocal)
    hazard = reciprocal if right else density * reciprocal
    integral = -log_either - (log_density if right else 0.0)
    return integral, hazard, (0.0 if right else log_density) - log_either


@cached(error_model="numpy")
def tails_and_derivatives(z: np.ndarray, *_: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give the cumulative and the log hazard at an array of z, and then their derivatives."""
    flat, integral, log_hazard = z.ravel(), np.empty(z.size), np.empty(z.size)
    hazard, slope = np.empty(z.size), np.empty(z.size)
    for i in range(z.size):
        integral[i], own, log_hazard[i] = _standard(flat[i])
        far = _slope_series(1.0 / (flat[i] * flat[i])) / flat[i]
        hazard[i], slope[i] = own, far if flat[i] > SERIES_ABOVE else own - flat[i]
    shape = z.shape
    return (
        integral.reshape(shape),
        log_hazard.reshape(shape),
        hazard.reshape(shape),
        slope.reshape(shape),
    )


@simd.vectorisable
def spell(log_age: float, _: Any, precision: float, mu: float, log_precision: float) -> Any:
    """Give the six terms of a spell from age 0, in the order of `kernels.log_scale`."""
    centred = log_age - mu
    z = precision * centred
    integral, hazard, log_hazard = _standard(z)
    log_hazard += log_precision - log_age
    by_precision = 1.0 / precision + centred * (hazard - z)
    return (
        integral,
        centred * hazard,
        -precision * hazard,
        log_hazard,
        by_precision,
        precision * (z - hazard),
    )
