"""The Weibull's steps of the fused kernel, as `ops.spell_sums.FusedFormula` defines them.

With H(t) = exp(log_hr) (t / scale) ** shape, a spell's integral is
H(stop) (1 - exp(-shape log_ratio)), where log_ratio = log(stop / start). The two sums are the
integral, and its derivative in the shape at a fixed log H(1).
"""

from typing import Any

from pymc_recurrent.kernels import simd

FRESH = 1e300
"""The log ratio of a spell that starts at age 0. It acts as inf, except that 0 times it is 0."""


@simd.vectorisable
def prepare(shape: float, log_scale: float, log_hr: float) -> Any:
    """Give the slope and intercept of log2 H as a line in log age, and -shape."""
    return shape * simd.LOG2_E, (log_hr - shape * log_scale) * simd.LOG2_E, -shape


@simd.vectorisable
def fresh_spell(log_stop: float, _: Any, slope: float, intercept: float, __: float) -> Any:
    """Give the two terms of a spell that starts at age 0."""
    at_stop = simd.exp2(slope * log_stop + intercept)
    return at_stop, log_stop * at_stop


@simd.vectorisable
def spell(
    log_stop: float, log_ratio: float, slope: float, intercept: float, minus_shape: float
) -> Any:
    """Give the two terms of a spell that starts at any age."""
    at_stop = simd.exp2(slope * log_stop + intercept)
    share_before, minus_share_within = simd.exp_and_expm1(minus_shape * log_ratio)
    integral = -at_stop * minus_share_within
    return integral, log_stop * integral + at_stop * (log_ratio * share_before)


@simd.vectorisable
def finish(sums: Any, shape: float, log_scale: float, _: float) -> Any:
    """Give the integral, and its derivatives in the shape and the log scale."""
    return sums[0], sums[1] - log_scale * sums[0], -shape * sums[0]
