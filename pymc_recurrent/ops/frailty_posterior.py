"""The log-concave density of a subject's standardised log frailty x, given its path.

Up to a constant, its log is

    -x**2 exprel2(q x) + drift x - sum over k of exposure[k] exp(rate[k] x),

where q is 0 for a log-normal frailty. Quadrature and exact draws both start from its mode.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op, Variable

from pymc_recurrent.graph.backends import batched_as_rows, jax_form, use_kernel

LARGEST_EXPONENT = 600.0
DEPTH = 30.0
"""How far the log density falls at the ends of the quadrature."""
MODE_RANGE, MODE_STEPS = 12.0, 34
"""The mode is found by bisection in asinh(x), which cannot fail as Newton's method can."""
REACH_RANGE, REACH_STEPS = 14.0, 12
"""Distances from it are found by bisection in their log."""

_jit = numba.njit(cache=True, fastmath=False, error_model="numpy")


@_jit
def _height(x: float, q: float, drift: float, rate: Any, exposure: Any) -> float:
    y = min(q * x, LARGEST_EXPONENT)
    value = drift * x - x * x * ((math.expm1(y) - y) / (y * y) if abs(y) > 1e-4 else 0.5 + y / 6)
    for k in range(len(rate)):
        value -= exposure[k] * math.exp(min(rate[k] * x, LARGEST_EXPONENT))
    return value


@_jit
def _mode(q: float, drift: float, rate: Any, exposure: Any) -> float:
    t, step = 0.0, MODE_RANGE / 2
    for _ in range(MODE_STEPS):
        x = math.sinh(t)
        slope = drift - (math.expm1(min(q * x, LARGEST_EXPONENT)) / q if q > 0 else x)
        for k in range(len(rate)):
            slope -= exposure[k] * rate[k] * math.exp(min(rate[k] * x, LARGEST_EXPONENT))
        t, step = t + (step if slope > 0 else -step), step / 2
    return math.sinh(t)


@_jit
def _reach(mode: float, side: float, drop: float, density: Any) -> float:
    """Give a distance from the mode, on one side, at which the log density has just lost `drop`."""
    floor, t, step = _height(mode, *density) - drop, 0.0, REACH_RANGE / 2
    for _ in range(REACH_STEPS):
        above = _height(mode + side * math.exp(t), *density) > floor
        t, step = t + (step if above else -step), step / 2
    return math.exp(t + 2 * step)


@_jit
def _place(q: Any, drift: Any, rate: Any, exposure: Any) -> np.ndarray:
    result = np.empty((4, len(q)))
    for i in range(len(q)):
        density = q[i], drift[i], rate[i], exposure[i]
        result[0, i] = mode = _mode(*density)
        result[1, i] = min(_reach(mode, -1.0, 0.5, density), _reach(mode, 1.0, 0.5, density))
        result[2, i] = _reach(mode, -1.0, DEPTH, density)
        result[3, i] = _reach(mode, 1.0, DEPTH, density)
    return result


@_jit
def draw_standardised(rng: Any, q: Any, drift: Any, rate: Any, exposure: Any) -> np.ndarray:
    """Draw x for each subject exactly, by rejection under a flat top with exponential tails."""
    result = np.full(len(q), np.nan)
    for i in range(len(q)):
        density = q[i], drift[i], rate[i], exposure[i]
        mode = _mode(*density)
        peak = _height(mode, *density)
        left, right = _reach(mode, -1.0, 1.0, density), _reach(mode, 1.0, 1.0, density)
        while np.isfinite(peak):
            reach = -left if rng.random() * (left + right) < left else right
            distance = rng.random() * (1 + 1 / math.e)
            distance = distance if distance < 1 else 1 + rng.exponential()
            cover = peak - (distance if distance >= 1 else 0.0)
            if cover - rng.exponential() < _height(mode + reach * distance, *density):
                result[i] = mode + reach * distance
                break
    return result


class Placement(Op):
    """Each subject's mode, its width there, and its reach to the left and to the right.

    No gradient passes: an accurate integral does not depend on where its nodes are.
    """

    __props__ = ()

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(
            self, list(inputs), [pt.tensor(dtype="float64", shape=(4, inputs[0].type.shape[0]))]
        )

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        output_storage[0][0] = _place(*(np.array(x, order="C") for x in inputs))

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [(4, arguments[-1][0][0])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] for _ in node.inputs]

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        return [disconnected_type() for _ in inputs]


use_kernel(Placement, _place)


@batched_as_rows(Placement)
def _batched(op: Placement, batch: Any, *inputs: Any) -> Variable:
    subjects = [x.reshape((-1, *tuple(x.shape)[2:])) for x in inputs]
    return pt.moveaxis(op(*subjects).reshape((4, *batch, inputs[0].shape[1])), 0, -2)


@jax_form(Placement)
def _placement_on_jax(op: Placement) -> Callable:
    import jax
    import jax.numpy as jnp

    def bisect(goes_up: Callable, span: float, steps: int) -> Any:
        def halve(i: Any, t: Any) -> Any:
            return t + jnp.where(goes_up(t), span, -span) * 0.5 ** (i + 1)

        return jax.lax.fori_loop(0, steps, halve, jnp.zeros(()))

    def place(q: Any, drift: Any, rate: Any, exposure: Any) -> Any:
        def grown(x: Any) -> Any:
            return jnp.exp(jnp.minimum(rate * x, LARGEST_EXPONENT))

        def height(x: Any) -> Any:
            y = jnp.minimum(q * x, LARGEST_EXPONENT)
            far = jnp.where(abs(y) > 1e-4, y, 1.0)
            bend = jnp.where(abs(y) > 1e-4, (jnp.expm1(far) - far) / far**2, 0.5 + y / 6)
            return drift * x - x * x * bend - exposure @ grown(x)

        def rises(t: Any) -> Any:
            x = jnp.sinh(t)
            prior = jnp.where(q > 0, jnp.expm1(jnp.minimum(q * x, LARGEST_EXPONENT)) / q, x)
            return drift > prior + (exposure * rate) @ grown(x)

        mode = jnp.sinh(bisect(rises, MODE_RANGE, MODE_STEPS))

        def reach(side: Any, drop: Any) -> Any:
            floor = height(mode) - drop
            t = bisect(lambda t: height(mode + side * jnp.exp(t)) > floor, REACH_RANGE, REACH_STEPS)
            return jnp.exp(t + REACH_RANGE * 0.5**REACH_STEPS)

        reaches = jax.vmap(reach)(jnp.array([-1.0, 1, -1, 1]), jnp.array([0.5, 0.5, DEPTH, DEPTH]))
        return jnp.stack([mode, reaches[:2].min(), *reaches[2:]])

    return lambda *inputs: jax.vmap(place, out_axes=1)(*map(jax.lax.stop_gradient, inputs))
