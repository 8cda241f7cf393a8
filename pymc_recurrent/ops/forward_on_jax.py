"""The forward algorithm in JAX: every step's matrix at once, and then a scan along the chains."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from pymc_recurrent.kernels.tiles import Inputs, Layout
from pymc_recurrent.kernels.transitions import LARGEST_EXPOSURE

TERMS = 16
"""Of the series after the first that is not 0, for a largest total of 1."""
HALVINGS = 0, 3, 10, 44
"""A loop needs a fixed length to be differentiated, so the shortest that will do is run."""


def _product(a: Any, b: Any) -> Any:
    # For such small matrices this is faster than a batched matmul.
    return (a[..., :, :, None] * b[..., None, :, :]).sum(-2)


def _halvings(largest: Any) -> Any:
    return jnp.ceil(jnp.log2(jnp.maximum(largest, 1.0)))


def _squared_up(most: int, shifted: Any, largest: Any) -> tuple[Any, Any]:
    """Give exp(G) as a matrix and the log of a factor, from B = G + L I and L."""
    halvings, identity = _halvings(largest), jnp.eye(shifted.shape[-1])
    small, length = shifted * (0.5**halvings)[..., None, None], TERMS + len(identity)

    def add_term(total: Any, n: Any) -> tuple[Any, None]:
        return identity + _product(small, total) / n, None

    def square(carry: tuple[Any, Any], h: Any) -> tuple[tuple[Any, Any], None]:
        (matrix, log_scale), squared = carry, _product(carry[0], carry[0])
        peak, wanted = lax.stop_gradient(squared.max((-2, -1))), h < halvings
        matrix = jnp.where(wanted[..., None, None], squared / peak[..., None, None], matrix)
        return (matrix, jnp.where(wanted, 2 * log_scale + jnp.log(peak), log_scale)), None

    start = jnp.broadcast_to(identity, small.shape)
    series = lax.scan(add_term, start, jnp.arange(length, 0.0, -1))[0]
    return lax.scan(square, (series, -largest * 0.5**halvings), jnp.arange(most))[0]


def _by_stiffness(function: Callable, largest: Any, *arguments: Any) -> Any:
    choice = jnp.searchsorted(jnp.array(HALVINGS), _halvings(largest).max(initial=0))
    return lax.switch(choice, [partial(function, most) for most in HALVINGS], *arguments)


@jax.custom_vjp
def _exponential(shifted: Any, largest: Any) -> tuple[Any, Any]:
    return _by_stiffness(_squared_up, largest, shifted, largest)


def _pull_back(inputs: tuple[Any, Any], outer: tuple[Any, Any]) -> tuple[Any, Any]:
    """Differentiate inside the switch. Outside it, JAX would make room for the longest loop."""

    def slopes(most: int, shifted: Any, largest: Any, outer: Any) -> Any:
        return jax.vjp(lambda x: _squared_up(most, x, largest)[0], shifted)[1](outer)[0]

    return _by_stiffness(slopes, inputs[1], *inputs, outer[0]), jnp.zeros_like(inputs[1])


_exponential.defvjp(lambda *inputs: (_exponential(*inputs), inputs), _pull_back)


def _steps(inputs: Inputs, layout: Layout) -> tuple[Any, Any]:
    """Give each step's matrix with its weights, and the log of its factor, by step and node."""
    on_path, size = layout.on_path, layout.on_path.shape[1]
    chain = jnp.searchsorted(layout.offsets, jnp.arange(len(on_path)), "right") - 1
    frailty = inputs.frailty.T[layout.subject[chain]]
    exposure = jnp.where(on_path[:, layout.source], inputs.exposure.T, 0.0)
    valid = ((exposure >= 0) & (exposure < jnp.inf)).all(1)
    exposure = jnp.where(valid[:, None], exposure, 0.0)[:, None] * frailty[..., layout.power]
    exposure = jnp.minimum(exposure, LARGEST_EXPOSURE)
    moves = jnp.zeros((*exposure.shape[:2], size, size))
    moves = moves.at[..., layout.source, layout.target].add(exposure)
    largest = lax.stop_gradient(moves.sum(-1).max(-1))
    shifted = moves + (largest[..., None] - moves.sum(-1))[..., None] * jnp.eye(size)
    kept = (on_path[:, :, None] & on_path[:, None])[:, None]
    matrix, log_scale = _exponential(jnp.where(kept, shifted, 0.0), largest)
    weight = jnp.where(on_path & valid[:, None], inputs.weight, 0.0)
    return matrix * jnp.einsum("pts,tjp->tjs", weight, frailty)[:, :, None], log_scale


def _chains(most: int, inputs: Inputs, layout: Layout) -> tuple[Any, Any]:
    matrices, log_scales = _steps(inputs, layout)

    def advance(carry: tuple[Any, Any], position: Any) -> tuple[tuple[Any, Any], None]:
        (vector, log_total), step = carry, layout.offsets[:-1] + position
        live = (step < layout.offsets[1:])[:, None]
        step = jnp.minimum(step, len(matrices) - 1)
        reached = (vector[..., None] * matrices[step]).sum(-2)
        possible = (reached.sum(-1) > 1e-300) & (reached.sum(-1) < jnp.inf)
        total = jnp.where(possible, reached.sum(-1), 1.0)
        added = jnp.where(possible, jnp.log(total) + log_scales[step], -jnp.inf)
        vector = jnp.where(live[..., None], reached / total[..., None], vector)
        return (vector, log_total + jnp.where(live, added, 0.0)), None

    zeros = jnp.zeros((len(layout.start), len(inputs.log_node)))
    start = layout.start[:, None] + zeros[..., None]
    (ends, log_total), _ = lax.scan(advance, (start, zeros), jnp.arange(most))
    logs = inputs.log_node.T.at[layout.subject].add(log_total)
    last = jnp.searchsorted(layout.subject, jnp.arange(len(logs)), "right") - 1
    return jax.nn.logsumexp(logs, axis=1), jnp.moveaxis(ends[last], 0, -1)


def forward_on_jax(most: int, *arguments: Any) -> tuple[Any, ...]:
    """Give what the kernel gives, where no chain has over `most` steps."""
    arrays = list(map(jnp.asarray, arguments))
    inputs, run = Inputs(*arrays[:4]), partial(_chains, most, layout=Layout(*arrays[4:-1]))
    # Those that are not used are never computed.
    slopes = jax.grad(lambda x: run(x)[0].sum())(lax.stop_gradient(inputs))
    values, ends = run(inputs)
    return values, *slopes._replace(frailty=slopes.frailty * inputs.frailty), ends
