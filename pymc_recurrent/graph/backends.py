"""Register numba kernels, JAX forms, batching rules and rewrites with PyTensor.

PyTensor has no public interface for most of this. The private names that it takes are used only
here, and ``tests/test_private_names.py`` pins their behaviour.
"""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.mode import optdb
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from pymc_recurrent.kernels.caching import source_key
from pymc_recurrent.kernels.whole_powers import provide_whole_powers

_JAX_FORMS: dict[type[Op], Callable[[Any], Callable]] = {}


def numba_form(op_type: type[Op]) -> Callable[[Callable], Callable]:
    """Declare how numba runs an Op.

    The decorated function gets the Op and its node. It returns a jitted function of the inputs, and
    a key for the disk cache that changes whenever that function's code does, or None for no cache.
    """

    def register(make: Callable) -> Callable:
        @register_funcify_and_cache_key(op_type)
        def funcify(op: Op, node: Apply | None = None, **kwargs: Any) -> Any:
            # A sampler's worker may unpickle a graph, and so never have built one.
            provide_whole_powers()
            return make(op, node)

        return make

    return register


def use_kernel(op_type: type[Op], kernel: Callable) -> None:
    """Run an Op on numba with a jitted function of its inputs."""
    numba_form(op_type)(lambda op, node: (kernel, source_key(op_type, kernel)))


def batching_rule(op_type: type[Op]) -> Callable[[Callable], Callable]:
    """Declare how ``vectorize_graph`` and `batched_outputs` treat an Op.

    The decorated function gets the Op, its node, and inputs that may have new leading axes. It
    returns a new node, or a list of outputs.
    """
    return _vectorize_node.register(op_type)


def batched_outputs(node: Apply, inputs: list[Any]) -> list[Variable]:
    """Apply a node's Op to inputs that may have new leading axes."""
    result = _vectorize_node(node.op, node, *inputs)
    return result.outputs if isinstance(result, Apply) else result


def batched_as_rows(op_type: type[Op]) -> Callable[[Callable], Callable]:
    """Declare the batching rule of an Op with one output, for a batch flattened into rows.

    The decorated function gets the Op, the shape of the batch, and the inputs with the batch as one
    leading axis.
    """

    def register(rule: Callable) -> Callable:
        def batched(op: Op, node: Apply, *inputs: Any) -> Any:
            extra = [new.ndim - old.ndim for new, old in zip(inputs, node.inputs, strict=True)]
            if not any(extra):
                return op.make_node(*inputs)
            shapes = [tuple(x.shape) for x in inputs]
            batch = pt.broadcast_shape(
                *(shape[:n] for shape, n in zip(shapes, extra, strict=True)), arrays_are_shapes=True
            )
            rows = [
                pt.broadcast_to(x, (*batch, *shape[n:])).reshape((-1, *shape[n:]))
                for x, shape, n in zip(inputs, shapes, extra, strict=True)
            ]
            return [rule(op, batch, *rows)]

        batching_rule(op_type)(batched)
        return rule

    return register


def jax_form(op_type: type[Op]) -> Callable[[Callable], Callable]:
    """Declare how JAX runs an Op. The decorated function gets the Op, and returns a function."""
    return lambda make: _JAX_FORMS.setdefault(op_type, make)


def rewrite_first(backend: str, name: str, rewriter: Any, position: int = -2) -> None:
    """Run a graph rewriter before PyTensor's own, when compiling for "numba" or for "jax".

    Rewriters run in order of `position`. The default is below all of PyTensor's.
    """
    optdb.register(name, rewriter, backend, use_db_name_as_tag=False, position=position)


@graph_rewriter
def _register_jax_forms(fgraph: Any) -> None:
    # Importing JAX takes a second and it may be absent, so wait until a graph is compiled for it.
    from pytensor.link.jax.dispatch import jax_funcify

    while _JAX_FORMS:
        op_type, make = _JAX_FORMS.popitem()
        jax_funcify.register(op_type)(lambda op, make=make, **kwargs: make(op))


rewrite_first("jax", "pymc_recurrent_jax_forms", _register_jax_forms, position=-1)


def printed_name(op: Op) -> str:
    """Give the name under which PyMC prints a distribution's Op, such as "Weibull"."""
    return str(getattr(op, "_print_name", [op])[0])
