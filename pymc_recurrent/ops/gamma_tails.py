"""The tails of Gamma, LogNormal and GeneralizedGamma, without ever forming a small probability.

They come from the Mills ratio S(w) / f(w) of the standard generalised gamma, mirrored for w < 0.
The ratio is the integral over u > 0 of exp(-drop(u)), where

    drop(u) = log f(w) - log f(w + u) = slope u + bend u**2 exprel2(q u),
    slope = w exprel(q w),  bend = exp(q w).

That integrand is smooth for every q, 0 included, so one fixed Gauss-Legendre rule covers all cases
with no loop that depends on the arguments. The rule stops where the drop reaches `DEPTH`, or, for
negative q, where the integrand has become a pure exponential whose tail is known.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.replace import _vectorize_node
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.identities import held
from pymc_recurrent.kernels.caching import source_key
from pymc_recurrent.kernels.gamma_tails import (
    DEPTH,
    LARGEST_EXPONENT,
    NODES,
    WEIGHTS,
    tails_and_derivatives,
)
from pymc_recurrent.ops.special import (
    exprel,
    exprel2,
    log_gamma_kernel,
    log_gamma_norm,
    logrel,
)
from pymc_recurrent.ops.value_and_jacobian import ValueAndJacobian

STEP = 2.0**-15


def _symbolic_log_mills(w: TensorVariable, q: TensorVariable) -> TensorVariable:
    exponent = pt.switch(q * w > LARGEST_EXPONENT, LARGEST_EXPONENT, q * w)
    slope, bend = w * exprel(exponent), pt.exp(exponent)
    negative, positive = pt.maximum(-q, 0.0), pt.maximum(q, 0.0)
    linear = 2 * slope - DEPTH * negative
    root = pt.sqrt(pt.square(linear) + 8 * DEPTH * (slope * negative + bend))
    reach = 4 * DEPTH / pt.maximum(linear + root, 1e-300)
    reach = reach * (1 + positive * reach / 2)
    reach = reach * logrel(positive * reach)
    has_tail = negative * reach > DEPTH
    reach = held(pt.switch(has_tail, DEPTH / pt.switch(has_tail, negative, 1.0), reach))

    u = reach[..., None] * np.append(NODES, 1.0)
    drop = slope[..., None] * u + bend[..., None] * pt.square(u) * exprel2(q[..., None] * u)
    weights = reach[..., None] * np.append(WEIGHTS, 0.0)
    weights += pt.switch(has_tail, -q, 0.0)[..., None] * np.append(0 * WEIGHTS, 1.0)
    return pt.log((weights * pt.exp(-drop)).sum(-1))


class GammaTails(ValueAndJacobian):
    """The cumulative and the log hazard at w, from the nearer tail."""

    __props__ = ()
    n_values, n_varying = 2, 3
    instruction = "TAILS"
    """The register machine's opcode for its two values."""

    def make_node(self, *inputs: Variable) -> Apply:
        arrays = pt.broadcast_arrays(*inputs)
        return Apply(self, arrays, [arrays[0].type() for _ in range(8)])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][0]] * 8

    def kernel(self, node: Apply) -> tuple[Any, str | None]:
        return tails_and_derivatives, source_key(GammaTails, tails_and_derivatives)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        for storage, result in zip(
            output_storage,
            tails_and_derivatives(*(np.ravel(x).copy() for x in inputs)),
            strict=True,
        ):
            storage[0] = result.reshape(np.shape(inputs[0]))

    def second_order(self, node: Apply, cotangents: dict[int, Any]) -> list[Any]:
        # Differences of the exact first derivatives are good to about 1e-7. Differentiating the
        # body twice would take minutes to compile.
        result = []
        for i in range(3):
            moved = (
                [x + step if j == i else x for j, x in enumerate(node.inputs)]
                for step in (STEP, -STEP)
            )
            ahead, behind = (self(*inputs) for inputs in moved)
            result.append(
                sum(c * (ahead[k] - behind[k]) for k, c in cotangents.items()) / (2 * STEP)
            )
        return result

    def body(self, *inputs: Any) -> list[Any]:
        w, q, log_norm = inputs
        right = w >= 0
        log_ratio = _symbolic_log_mills(pt.switch(right, w, -w), pt.switch(right, q, -q))
        log_density = log_gamma_kernel(w, q) - log_norm
        log_tail = log_density + log_ratio
        left = -pt.log1p(-pt.switch(right, 0.0, pt.exp(log_tail)))
        return [pt.switch(right, -log_tail, left), pt.switch(right, -log_ratio, log_density + left)]


_vectorize_node.register(GammaTails, lambda op, node, *inputs: op.make_node(*inputs))


def gamma_tails(w: TensorVariable, q: TensorVariable) -> list[TensorVariable]:
    """Give the cumulative hazard and the log hazard of the standard generalised gamma."""
    return GammaTails()(w, q, log_gamma_norm(q))[:2]
