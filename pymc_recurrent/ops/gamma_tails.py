"""The tails of Gamma, LogNormal and GeneralizedGamma, without ever forming a small probability.

`kernels.gamma_tails` states the mathematics, and is the compiled form. This module has the Op, and
the same quadrature as a graph for JAX, under the same names.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.backends import batching_rule
from pymc_recurrent.graph.expressions import is_zero
from pymc_recurrent.graph.identities import held
from pymc_recurrent.kernels import log_normal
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
"""The step of the central differences that give second derivatives."""


def _cutoff(q: Any, slope: Any, curvature: Any) -> tuple[TensorVariable, TensorVariable]:
    """Give the end of the quadrature, and whether an exponential remainder lies beyond it."""
    decay_length, growth_rate = pt.maximum(-q, 0.0), pt.maximum(q, 0.0)
    linear = 2 * slope - DEPTH * decay_length
    discriminant = pt.square(linear) + 8 * DEPTH * (slope * decay_length + curvature)
    root = 4 * DEPTH / pt.maximum(linear + pt.sqrt(discriminant), 1e-300)
    # log(1 + q root + (q root)**2 / 2) / q for q > 0, in a form that is `root` for q <= 0.
    argument_over_q = root * (1 + growth_rate * root / 2)
    cutoff = argument_over_q * logrel(growth_rate * argument_over_q)
    has_remainder = decay_length * cutoff > DEPTH
    safe_length = pt.switch(has_remainder, decay_length, 1.0)
    return held(pt.switch(has_remainder, DEPTH / safe_length, cutoff)), has_remainder


def _log_mills_ratio(w: TensorVariable, q: TensorVariable) -> TensorVariable:
    """Give log R = log(S(w) / f(w)), for w >= 0."""
    exponent = pt.switch(q * w > LARGEST_EXPONENT, LARGEST_EXPONENT, q * w)
    slope, curvature = w * exprel(exponent), pt.exp(exponent)
    cutoff, has_remainder = _cutoff(q, slope, curvature)

    # The remainder is one more node, at the cutoff, with weight -q.
    u = cutoff[..., None] * np.append(NODES, 1.0)
    weights = cutoff[..., None] * np.append(WEIGHTS, 0.0)
    weights += pt.switch(has_remainder, -q, 0.0)[..., None] * np.append(0 * WEIGHTS, 1.0)
    excess = curvature[..., None] * pt.square(u) * exprel2(q[..., None] * u)
    drop = slope[..., None] * u + excess
    return pt.log((weights * pt.exp(-drop)).sum(-1))


class GammaTails(ValueAndJacobian):
    """The cumulative and the log hazard of the standard generalised gamma, from (w, q, log_norm).

    It works elementwise. The derivatives of each value in the three inputs follow the values.
    """

    __props__ = ()
    n_values, n_varying = 2, 3
    instruction = "TAILS"
    """The register machine's opcode for its two values."""
    compiled = staticmethod(tails_and_derivatives)

    def make_node(self, *inputs: Variable) -> Apply:
        return super().make_node(*pt.broadcast_arrays(*inputs))

    def kernel(self, node: Apply) -> tuple[Any, str | None]:
        return self.compiled, source_key(type(self), self.compiled)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        results = self.compiled(*(np.ravel(x).copy() for x in inputs))
        for storage, result in zip(output_storage, results, strict=True):
            storage[0] = result.reshape(np.shape(inputs[0]))

    def second_order(self, node: Apply, cotangents: dict[int, Any]) -> list[Any]:
        # Central differences of the exact first derivatives are good to about 1e-7. Differentiating
        # the body twice would take minutes to compile.
        result = []
        for i in range(self.n_varying):
            moved = (
                [x + step if j == i else x for j, x in enumerate(node.inputs)]
                for step in (STEP, -STEP)
            )
            above, below = (self(*inputs) for inputs in moved)
            result.append(
                sum(c * (above[k] - below[k]) for k, c in cotangents.items()) / (2 * STEP)
            )
        return result

    def body(self, *inputs: Any) -> list[Any]:
        w, q, log_norm = inputs
        upper = w >= 0
        log_r = _log_mills_ratio(pt.switch(upper, w, -w), pt.switch(upper, q, -q))
        log_f = log_gamma_kernel(w, q) - log_norm
        log_tail = log_f + log_r  # The log survival if `upper`, and otherwise the log CDF.
        from_cdf = -pt.log1p(-pt.switch(upper, 0.0, pt.exp(log_tail)))
        return [pt.switch(upper, -log_tail, from_cdf), pt.switch(upper, -log_r, log_f + from_cdf)]


class NormalTails(GammaTails):
    """The same where q is fixed at 0, from a polynomial that is far cheaper than the quadrature."""

    n_varying = 1
    compiled = staticmethod(log_normal.tails_and_derivatives)


@batching_rule(GammaTails)
def _batched(op: GammaTails, node: Apply, *inputs: Variable) -> Apply:
    return op.make_node(*inputs)


def gamma_tails(w: TensorVariable, q: TensorVariable) -> list[TensorVariable]:
    """Give the cumulative hazard and the log hazard of the standard generalised gamma."""
    op = NormalTails() if is_zero(q) else GammaTails()
    return op(w, q, log_gamma_norm(q))[:2]
