"""Attach numba kernels, JAX forms and batching rules to Ops."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from llvmlite import binding as llvm
from pytensor.compile.mode import optdb
from pytensor.graph import Apply, Op
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from pymc_recurrent.kernels.caching import source_key

_JAX_FORMS: dict[type[Op], Callable[[Any], Callable]] = {}


def use_kernel(op_type: type[Op], kernel: Callable) -> None:
    """Run an Op on numba with a jitted function of its inputs."""
    register_funcify_and_cache_key(op_type)(
        lambda op, **kwargs: (kernel, source_key(op_type, kernel))
    )


def batched_as_rows(op_type: type[Op]) -> Callable[[Callable], Callable]:
    """Declare how ``vectorize_graph`` treats an Op of one output.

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

        _vectorize_node.register(op_type, batched)
        return rule

    return register


def jax_form(op_type: type[Op]) -> Callable[[Callable], Callable]:
    """Declare how JAX runs an Op: with the function that the decorated one makes from the Op."""
    return lambda make: _JAX_FORMS.setdefault(op_type, make)


@graph_rewriter
def _register_jax_forms(fgraph: Any) -> None:
    # Importing JAX takes a second and it may be absent, so wait until a graph is bound for it.
    from pytensor.link.jax.dispatch import jax_funcify

    while _JAX_FORMS:
        op_type, make = _JAX_FORMS.popitem()
        jax_funcify.register(op_type)(lambda op, make=make, **kwargs: make(op))


optdb.register(
    "pymc_recurrent_jax_forms", _register_jax_forms, "jax", use_db_name_as_tag=False, position=-1
)


def _provide_whole_powers() -> Any:
    """Define what LLVM calls for ``x ** float(n)``. Where numba lacks it, the process aborts."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = llvm.parse_assembly("""
        declare double @pow(double, double)
        define double @whole_power(double %x, i32 %n) {
            %y = sitofp i32 %n to double
            %z = call double @pow(double %x, double %y) nobuiltin
            ret double %z
        }
    """)
    target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(module, target)
    llvm.add_symbol("__powidf2", engine.get_function_address("whole_power"))
    return engine


_WHOLE_POWERS = _provide_whole_powers()
