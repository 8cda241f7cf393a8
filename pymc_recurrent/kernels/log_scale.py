"""The steps of the fused kernel that the log-logistic and the log-normal share.

Such a family adds only ``spell(log_age, fired, shape, log_scale, log_shape)``, for a spell from age
0. That gives six terms: the cumulative hazard and its derivatives in the shape and the log scale,
then the log hazard and its derivatives in the same two.
"""

from typing import Any

from pymc_recurrent.kernels import simd


@simd.vectorisable
def prepare(shape: float, log_scale: float, _: float) -> Any:
    """Give the shape, the log scale and the log shape."""
    return shape, log_scale, simd.log(shape)


@simd.vectorisable
def finish(sums: Any, shape: float, log_scale: float, log_hr: float) -> Any:
    """Multiply the integral and its derivatives by the hazard ratio."""
    ratio = simd.exp(log_hr)
    return ratio * sums[0], ratio * sums[1], ratio * sums[2], sums[3], sums[4], sums[5]
