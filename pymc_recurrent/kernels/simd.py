"""Exponentials and logarithms that LLVM can vectorise, unlike calls to libm.

They are plain arithmetic, so they run on any CPU. Each is good to a few units in the last place.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.polynomial import chebyshev

LN2_HIGH, LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
LOG2_E = 1 / math.log(2)
ROUNDER = 1.5 * 2.0**52
"""Adding this to a float rounds it to a whole number, held in the low bits of the sum."""


def vectorisable(function: Callable) -> Any:
    """Inline a scalar function into its callers' loops, with its own order of operations kept."""
    return numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)(function)


@intrinsic
def bits(typing_context: Any, x: Any) -> Any:
    """Reinterpret the bits of a float64 as an int64, or the reverse."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return (numba.int64 if x == numba.float64 else numba.float64)(x), generate


@intrinsic
def _clip(typing_context: Any, x: Any, low: Any, high: Any) -> Any:
    """Clip with one minimum and one maximum, keeping NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, low, high = arguments
        x = builder.select(builder.fcmp_ordered("<", high, x), high, x)
        return builder.select(builder.fcmp_ordered(">", low, x), low, x)

    return numba.float64(numba.float64, numba.float64, numba.float64), generate


def polynomial(coefficients: Any) -> Any:
    """Compile a polynomial from its coefficients, lowest power first.

    Horner's rule runs over blocks of four terms, which shortens the chain of dependent operations.
    """
    padded = np.append(np.asarray(coefficients, np.float64), np.zeros(-len(coefficients) % 4))
    table, last = padded.reshape(-1, 4), (len(coefficients) - 1) % 4
    blocks = len(table)

    @vectorisable
    def evaluate(x: float) -> float:
        square = x * x
        top = table[blocks - 1]
        value = top[0] + x * top[1] if last else top[0]
        if last > 1:
            value += square * (top[2] + x * top[3] if last > 2 else top[2])
        for i in range(blocks - 2, -1, -1):
            block = (table[i, 0] + x * table[i, 1]) + square * (table[i, 2] + x * table[i, 3])
            value = block + (square * square) * value
        return value

    return evaluate


def _exp2_coefficients() -> np.ndarray:
    """Fit (2**r - 1) / r on [-1/2, 1/2], by Chebyshev economisation of its Taylor series."""
    series = [math.log(2) ** (k + 1) / math.factorial(k + 1) / 2**k for k in range(20)]
    return chebyshev.cheb2poly(chebyshev.poly2cheb(series)[:10]) * 2.0 ** np.arange(10)


_exp2_remainder = polynomial(_exp2_coefficients())
_atanh_remainder = polynomial([2 / (2 * k + 3) for k in range(10)])


@vectorisable
def _reduce(y: float) -> tuple[float, float]:
    """Write 2**y as power * (1 + m). The power is 0 on underflow, and inf on overflow."""
    y = _clip(y, -1023.0, 1024.0)
    shifted = y + (ROUNDER + 1023)
    r = y - (shifted - (ROUNDER + 1023))
    return bits(bits(shifted) << 52), r * _exp2_remainder(r)


@vectorisable
def exp2(y: float) -> float:
    """Compute 2**y. It is 0 below 2**-1022.5, and inf above 2**1023.5."""
    power, m = _reduce(y)
    return power * (1.0 + m)


@vectorisable
def exp(x: float) -> float:
    """Compute e**x, as accurately as the rounding of x itself allows."""
    return exp2(x * LOG2_E)


@vectorisable
def exp_and_expm1(x: float) -> tuple[float, float]:
    """Compute e**x and e**x - 1. After overflow the second is NaN or inf."""
    power, m = _reduce(x * LOG2_E)
    return power * (1.0 + m), power * m + (power - 1.0)


@vectorisable
def expm1(x: float) -> float:
    """Compute e**x - 1 for one number. Near 0 it is faster than libm's, and elsewhere as exact."""
    y = x * LOG2_E
    return y * _exp2_remainder(y) if abs(y) < 0.5 else math.exp(x) - 1.0


@vectorisable
def log(x: float) -> float:
    """Compute the log of a finite, normal, positive number."""
    n = (bits(x) - bits(math.sqrt(0.5))) >> 52
    m = bits(bits(x) - (n << 52))
    s = (m - 1.0) / (m + 1.0)
    exponent = bits(bits(ROUNDER) + n) - ROUNDER
    return exponent * LN2_HIGH + (
        2.0 * s + (s * s * s * _atanh_remainder(s * s) + exponent * LN2_LOW)
    )


@vectorisable
def log1p(x: float) -> float:
    """Compute log(1 + x) for a finite x above -1."""
    u = 1.0 + x
    return log(u) + (x - (u - 1.0)) / u
