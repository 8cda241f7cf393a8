"""A sum over adaptive panels for JAX, whose arrays cannot change their length.

Panels wait on a stack. Each round tests a batch of them, adds up the accepted ones, and puts
back the parts of the others. JAX cannot differentiate such a loop in reverse, so the gradient is
a second loop over the same panels.
"""

from collections.abc import Callable
from typing import Any

FEWEST, MOST = 256, 4096
"""Bounds on the number of panels in a batch."""
DEPTH = 64
"""Batches that the stack can grow by. Each halving of a panel adds at most one."""


def streamed_sum(
    cuts: Callable, summand: Callable, limit: Callable[[int], int], round_cost: int
) -> Callable:
    """Make the sum as a function of the initial panels and the other inputs.

    It gives NaN if the stack overflows, or if the budget of tests, `limit`, runs out.
    """
    import jax
    import jax.numpy as jnp

    def stream(term: Callable, first: Any, *inputs: Any) -> Any:
        size = min(max(len(first) // 16, FEWEST), MOST)
        room = len(first) + DEPTH * size

        def one_round(state: Any) -> Any:
            stack, top, budget, total = state
            place = top - 1 - jnp.arange(size)
            batch = stack[jnp.maximum(place, 0)]
            (spell, begin, end), cut = batch.T, cuts(batch, *inputs)
            rough = (place >= 0) & (begin < cut) & (cut < end)
            # Rough panels and unused places are replaced by panels of length 0, which add nothing.
            empty = jnp.stack([spell, (begin + end) / 2, (begin + end) / 2], 1)
            added = term(jnp.where(((place >= 0) & ~rough)[:, None], batch, empty))
            kept = jnp.maximum(top - size, 0)
            to = jnp.where(rough, kept + 2 * jnp.cumsum(rough) - 2, room)
            stack = stack.at[to].set(batch.at[:, 1].set(cut), mode="drop")
            stack = stack.at[to + 1].set(batch.at[:, 2].set(cut), mode="drop")
            budget -= jnp.maximum(top - kept, round_cost)
            return stack, kept + 2 * rough.sum(), budget, jax.tree.map(jnp.add, total, added)

        def goes_on(state: Any) -> Any:
            return (state[1] > 0) & (state[1] <= room) & (state[2] >= 0)

        wanted = first[:, 1] < first[:, 2]
        shapes = jax.eval_shape(term, jax.ShapeDtypeStruct((size, 3), jnp.float64))
        zeros = jax.tree.map(jnp.zeros_like, shapes)

        def run() -> Any:
            to = jnp.where(wanted, jnp.cumsum(wanted) - 1, room)
            stack = jnp.zeros((room, 3)).at[to].set(first, mode="drop")
            start = stack, jnp.sum(wanted), jnp.int64(limit(len(first))), zeros
            _, left, _, total = jax.lax.while_loop(goes_on, one_round, start)
            return jax.tree.map(lambda x: jnp.where(left > 0, jnp.nan, x), total)

        return jax.lax.cond(wanted.any(), run, lambda: zeros)

    def total(*inputs: Any) -> Any:
        # Only traced values are arguments, so that lengths and tables stay concrete.
        traced = {k: x for k, x in enumerate(inputs) if isinstance(x, jax.core.Tracer)}
        fixed = [None if k in traced else x for k, x in enumerate(inputs)]

        def merged(values: dict[int, Any]) -> list[Any]:
            return [values.get(k, x) for k, x in enumerate(fixed)]

        @jax.custom_vjp
        def value(values: dict[int, Any]) -> Any:
            first, *others = merged(values)
            return stream(lambda panels: tuple(summand(panels, *others)), first, *others)

        def backward(values: dict[int, Any], weights: Any) -> Any:
            real = {k: x for k, x in values.items() if k and jnp.issubdtype(x.dtype, jnp.floating)}

            def slopes(panels: Any) -> Any:
                def term(own: dict[int, Any]) -> Any:
                    return tuple(summand(panels, *merged(values | own)[1:]))

                return jax.vjp(term, real)[1](weights)[0]

            return (dict.fromkeys(values) | stream(slopes, *merged(values)),)

        value.defvjp(lambda values: (value(values), values), backward)
        return value(traced)

    return total
