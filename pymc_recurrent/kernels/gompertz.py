"""The Gompertz's steps of the fused kernel, as `ops.spell_sums.FusedFormula` defines them.

The two sums are the integral of the hazard, and that of age times the hazard, which is the first
one's derivative in the shape. Where all spells start at age 0, the rate is a common factor, so
`fresh_spell` leaves it to `fresh_finish`.
"""

from typing import Any

from pymc_recurrent.kernels import simd

_exprel_slope_series = simd.polynomial(
    [1 / 2, 1 / 3, 1 / 8, 1 / 30, 1 / 144, 1 / 840, 1 / 5760, 1 / 45360]
)


@simd.vectorisable
def prepare(shape: float, log_rate: float, log_hr: float) -> Any:
    """Give the shape, moved off 0, its reciprocal, and the log of the scaled rate."""
    shape = shape if abs(shape) > 1e-150 else 1e-150
    return shape, 1.0 / shape, log_rate + log_hr


@simd.vectorisable
def fresh_spell(_: float, width: float, shape: float, inverse: float, __: float) -> Any:
    """Integrate exp(shape t) and t exp(shape t) over (0, width)."""
    at_stop, rise = simd.exp_and_expm1(shape * width)
    area, series = rise * inverse, width * width * _exprel_slope_series(shape * width)
    return area, series if abs(shape * width) < 0.03 else (width * at_stop - area) * inverse


@simd.vectorisable
def spell(start: float, width: float, shape: float, inverse: float, log_rate: float) -> Any:
    """Give the two terms of a spell that starts at any age."""
    # Factor out the hazard at the end where it is larger, so that the rest cannot overflow.
    peak_age, sign = (start + width, -1.0) if shape > 0 else (start, 1.0)
    area, moment = fresh_spell(0.0, width, sign * shape, sign * inverse, 0.0)
    peak = simd.exp(log_rate + shape * peak_age)
    return peak * area, peak * (peak_age * area + sign * moment)


@simd.vectorisable
def fresh_finish(sums: Any, _: float, log_rate: float, log_hr: float) -> Any:
    """Multiply the sums of `fresh_spell` by the scaled rate, and order them as `finish` does."""
    rate = simd.exp(log_rate + log_hr)
    return rate * sums[0], rate * sums[1], rate * sums[0]


@simd.vectorisable
def finish(sums: Any, shape: float, log_rate: float, log_hr: float) -> Any:
    """Give the integral, and its derivatives in the shape and the log rate."""
    return sums[0], sums[1], sums[0]
