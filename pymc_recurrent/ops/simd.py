"""Exponentials and logarithms that LLVM can vectorise, which libm's it cannot.

They are plain arithmetic, so they run on any CPU. Each is good to about 2 units in the last place.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

LN2_HIGH, LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
ROUNDER = 1.5 * 2.0**52
"""Adding this rounds to a whole number, which is then in the low bits."""


def inlined(function: Callable) -> Any:
    """Compile a scalar function into its callers' loops, safe from their reassociation."""
    return numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)(function)


@intrinsic
def _bits(typing_context: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return (numba.int64 if x == numba.float64 else numba.float64)(x), generate


def polynomial(coefficients: Any) -> Any:
    """Compile a polynomial, lowest power first, as two interleaved Horner chains."""
    padded = [*map(float, coefficients), 0.0][: (len(coefficients) + 1) // 2 * 2]
    even, odd = np.array(padded[-2::-2]), np.array(padded[::-2])
    size = len(even)

    @inlined
    def evaluate(x: float) -> float:
        square, low, high = x * x, even[0], odd[0]
        for i in range(1, size):
            low, high = low * square + even[i], high * square + odd[i]
        return low + x * high

    return evaluate


_exp_remainder = polynomial([1 / math.factorial(k + 2) for k in range(12)])
_atanh_remainder = polynomial([2 / (2 * k + 3) for k in range(10)])


@inlined
def _reduce(x: float) -> tuple[float, int]:
    """Write exp(x) as (1 + m) 2**n."""
    shifted = x * (1 / math.log(2)) + ROUNDER
    n = shifted - ROUNDER
    r = (x - n * LN2_HIGH) - n * LN2_LOW
    return r + r * r * _exp_remainder(r), _bits(shifted) - _bits(ROUNDER)


@inlined
def exp(x: float) -> float:
    """Compute e**x, with overflow, gradual underflow and NaN as in libm."""
    x = 710.0 if x > 710.0 else x
    m, n = _reduce(-746.0 if x < -746.0 else x)
    half = n >> 1
    return (1.0 + m) * _bits((half + 1023) << 52) * _bits((n - half + 1023) << 52)


@inlined
def exp_and_expm1(x: float) -> tuple[float, float]:
    """Compute e**x and e**x - 1, with x held between -708 and 709."""
    x = 709.0 if x > 709.0 else x
    m, n = _reduce(-708.0 if x < -708.0 else x)
    power = _bits((n + 1023) << 52)
    return power * m + power, power * m + (power - 1.0)


@inlined
def log(x: float) -> float:
    """Compute the log of a finite, normal, positive number."""
    n = (_bits(x) - _bits(math.sqrt(0.5))) >> 52
    m = _bits(_bits(x) - (n << 52))
    s = (m - 1.0) / (m + 1.0)
    exponent = _bits(_bits(ROUNDER) + n) - ROUNDER
    return exponent * LN2_HIGH + (
        2.0 * s + (s * s * s * _atanh_remainder(s * s) + exponent * LN2_LOW)
    )


@inlined
def log1p(x: float) -> float:
    """Compute log(1 + x) for a finite x above -1."""
    u = 1.0 + x
    return log(u) + (x - (u - 1.0)) / u
