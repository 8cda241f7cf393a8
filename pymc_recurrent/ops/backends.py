"""Attach numba kernels and JAX forms to Ops."""

import inspect
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from pytensor.compile.mode import optdb
from pytensor.graph import Op
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

_JAX_FORMS: dict[type[Op], Callable[[Any], Callable]] = {}


@cache
def _source_hash(*paths: Path) -> str:
    return sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def source_key(*objects: Any) -> str:
    """Hash the source of these Ops and of `objects`, so that no cache serves an older kernel."""
    own = sorted(Path(__file__).parent.glob("*.py"))
    names = "".join(item.__qualname__ for item in objects)
    files = [Path(inspect.getfile(item)) for item in objects]
    return sha256((names + _source_hash(*own, *files)).encode()).hexdigest()


def use_kernel(op_type: type[Op], kernel: Callable) -> None:
    """Run an Op on numba with a jitted function of its inputs."""
    register_funcify_and_cache_key(op_type)(lambda op, **kwargs: (kernel, source_key(op_type)))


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
