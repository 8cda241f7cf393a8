"""Small functions whose value and gradient stay exact near 0.

Each branch gets a safe argument, because JAX differentiates the branch that is not taken too.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

SERIES_BELOW = 0.03
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def horner(x: Any, coefficients: Sequence[Any]) -> Any:
    """Evaluate a polynomial, lowest power first."""
    result = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        result = result * x + coefficient
    return result


def _exp_tail(x: TensorVariable, order: int) -> TensorVariable:
    small = pt.abs(x) < SERIES_BELOW
    near, far = pt.switch(small, x, 0.0), pt.switch(small, 1.0, x)
    direct = pt.expm1(far) / far if order == 1 else (pt.expm1(far) - far) / pt.square(far)
    series = horner(near, [1 / math.factorial(k + order) for k in range(8)])
    return pt.switch(small, series, direct)


def exprel(x: TensorVariable) -> TensorVariable:
    """Compute (e**x - 1) / x."""
    return _exp_tail(x, 1)


def exprel2(x: TensorVariable) -> TensorVariable:
    """Compute (e**x - 1 - x) / x**2."""
    return _exp_tail(x, 2)


def logrel(x: TensorVariable) -> TensorVariable:
    """Compute log(1 + x) / x."""
    small = pt.abs(x) < SERIES_BELOW / 10
    near, far = pt.switch(small, x, 0.0), pt.switch(small, 1.0, x)
    series = horner(near, [(-1) ** k / (k + 1) for k in range(7)])
    return pt.switch(small, series, pt.log1p(far) / far)


def stirling_remainder(inverse: TensorVariable) -> TensorVariable:
    """Compute log Gamma(k) minus Stirling's approximation, from 1 / k.

    The series needs a large k, so a small one is shifted by 10 with the recurrence of Gamma.
    ``gammaln`` is avoided because numba lacks its second derivative.
    """
    large = inverse < 0.1
    k = pt.reciprocal(pt.switch(large, 1.0, inverse))
    near = pt.switch(large, inverse, pt.reciprocal(k + 10))
    bernoulli = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]
    rising = horner(k, np.poly(-np.arange(1.0, 10))[::-1].tolist())
    shift = (k + 9.5) * pt.log(k + 10) - (k + 0.5) * pt.log(k) - pt.log(rising) - 10
    return near * horner(pt.square(near), bernoulli) + pt.switch(large, 0.0, shift)


def log_gamma_kernel(w: TensorVariable, q: TensorVariable) -> TensorVariable:
    """Compute the log density of log(q**2 G) / q for G ~ Gamma(q**-2), up to its constant."""
    return -pt.square(w) * exprel2(pt.switch(q * w > 600, 600.0, q * w))


def log_gamma_norm(q: TensorVariable) -> TensorVariable:
    """Compute the log normalising constant of `log_gamma_kernel`."""
    return stirling_remainder(pt.square(q)) + HALF_LOG_2PI
