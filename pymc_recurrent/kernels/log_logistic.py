"""The log-logistic's step of the fused kernel."""

from typing import Any

from pymc_recurrent.kernels import simd


@simd.vectorisable
def spell(log_age: float, _: Any, shape: float, log_scale: float, log_shape: float) -> Any:
    """Give the six terms of a spell from age 0, in the order of `kernels.log_scale`."""
    centred = log_age - log_scale
    z = shape * centred
    # The odds of the less likely of failure and survival, which cannot overflow.
    odds = simd.exp(-abs(z))
    excess, likely = simd.log1p(odds), 1.0 / (1.0 + odds)
    failed, alive = (likely, odds * likely) if z > 0 else (odds * likely, likely)
    integral = max(z, 0.0) + excess
    log_hazard = log_shape - log_age - max(-z, 0.0) - excess
    by_shape = 1.0 / shape + centred * alive
    return integral, centred * failed, -shape * failed, log_hazard, by_shape, -shape * alive
