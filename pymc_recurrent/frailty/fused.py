"""Compiled kernels for a gamma frailty's density, and for integrals with up to two powers."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from pymc_recurrent.frailty.numerical import Evidence, Joint
from pymc_recurrent.kernels.caching import source_key
from pymc_recurrent.kernels.frailty import gamma_heights, log_integrals
from pymc_recurrent.ops.special import log_gamma_kernel, log_gamma_norm
from pymc_recurrent.ops.value_and_jacobian import ValueAndJacobian

MOST_POWERS = 2


@cache
def _kernel(is_gamma: bool) -> Any:
    @numba.njit
    def run(c: Any, r1: Any, h1: Any, r2: Any, h2: Any) -> Any:
        inputs = np.empty((5, len(c)))
        for i in range(len(c)):
            inputs[0, i], inputs[1, i], inputs[2, i] = c[i], r1[i], h1[i]
            inputs[3, i], inputs[4, i] = r2[i], h2[i]
        out = log_integrals(inputs, bool(is_gamma))
        return out[0], out[1], out[2], out[3], out[4], out[5]

    return run


class LogIntegrals(ValueAndJacobian):
    """The log integral of `kernels.frailty`, from its five numbers for each subject.

    It is also the law that its own symbolic twin integrates.
    """

    __props__ = ("is_gamma",)
    n_values, n_varying = 1, 5

    def __init__(self, is_gamma: bool) -> None:
        self.is_gamma = is_gamma

    def scale(self, spread: Any) -> Any:
        """The rates include it."""
        return 1.0

    def log_density(self, x: Any, spread: Any) -> Any:
        """Leave out the constant."""
        return log_gamma_kernel(x, spread) if self.is_gamma else -pt.square(x) / 2

    def body(self, *inputs: Any) -> list[Any]:
        c, r1, h1, r2, h2 = inputs
        return [Joint(self, r1, Evidence([r1, r2], [0.0, 0.0], [h1, h2]), slope=c).log_integral()]

    def kernel(self, node: Apply) -> tuple[Any, str | None]:
        return _kernel(self.is_gamma), source_key(LogIntegrals, _kernel(self.is_gamma))

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        results = log_integrals(np.array(inputs), self.is_gamma)
        for storage, result in zip(output_storage, results, strict=True):
            storage[0] = result


class GammaHeights(ValueAndJacobian):
    """`log_gamma_kernel` of two vectors. As a graph, its gradient is too long to vectorise."""

    __props__ = ()
    n_values, n_varying = 1, 2

    def body(self, *inputs: Any) -> list[Any]:
        return [log_gamma_kernel(*inputs)]

    def kernel(self, node: Apply) -> tuple[Any, str | None]:
        return gamma_heights, source_key(GammaHeights, gamma_heights)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        for storage, result in zip(output_storage, gamma_heights(*inputs), strict=True):
            storage[0] = result


def gamma_log_density(x: Any, scale: Any) -> TensorVariable:
    """Give the log density of log(u) / scale. At a scale of 0 it is standard normal."""
    x, each = x + pt.zeros_like(scale, "float64"), scale + pt.zeros_like(x, "float64")
    heights = GammaHeights()(x.ravel(), each.ravel())[0].reshape(x.shape)
    return pt.specify_shape(heights, x.type.shape) - log_gamma_norm(scale)


def log_integral(scale: Any, evidence: Evidence, *, is_gamma: bool) -> TensorVariable:
    """Give each subject's log marginal, without the constant of the law's density."""
    zeros, rates = (
        pt.zeros_like(evidence.counts[0], "float64"),
        [scale * x for x in evidence.powers],
    )
    pairs = [x for pair in zip(rates, evidence.exposures, strict=True) for x in pair]
    inputs = [pt.add(*map(pt.mul, rates, evidence.counts)), *pairs, 0.0, 0.0][:5]
    return LogIntegrals(is_gamma)(*(x + zeros for x in inputs))[0]
