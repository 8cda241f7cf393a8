"""Keep large tables out of compiled code."""

from uuid import uuid4

import pytensor
from pytensor.graph import Constant, ancestors
from pytensor.tensor import TensorVariable

from pymc_recurrent.expressions import substitute

LARGEST_EMBEDDED = 64_000
"""Bytes. numba compiles slowly with larger constants, and past 1 MB it stops caching the graph."""


def stored_apart(graph: TensorVariable) -> TensorVariable:
    """Turn a graph's large constants into shared variables."""
    large = [
        x
        for x in ancestors([graph])
        if isinstance(x, Constant) and getattr(x.data, "nbytes", 0) > LARGEST_EMBEDDED
    ]
    # nutpie tells shared variables apart by name.
    shared = {
        x.signature(): pytensor.shared(
            x.data, f"table_{uuid4().hex}", borrow=True, shape=x.data.shape
        )
        for x in large
    }
    return substitute([graph], {x: shared[x.signature()] for x in large})[0]
