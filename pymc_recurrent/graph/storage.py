"""Keep large tables out of compiled code."""

from typing import Any
from uuid import uuid4

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorConstant, TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum

from pymc_recurrent.graph.expressions import substitute

LARGEST_EMBEDDED = 64_000
"""Bytes. numba compiles slowly with larger constants, and past 1 MB it stops caching the graph."""


def stored_apart(graph: TensorVariable) -> TensorVariable:
    """Fold a graph's constant parts, and turn the large constants into shared variables."""
    values = {x: x.data for x in ancestors([graph]) if isinstance(x, TensorConstant)}
    for node in toposort([graph]):
        if isinstance(node.op, Elemwise | DimShuffle | Sum) and all(
            x in values for x in node.inputs
        ):
            result = [[None] for _ in node.outputs]
            with np.errstate(all="ignore"):
                node.op.perform(node, [values[x] for x in node.inputs], result)
            values[node.outputs[0]] = result[0][0]
    shared: dict[Any, Any] = {}
    replacements = {}
    for x in values.keys() & set(ancestors([graph], blockers=values)):
        constant = x if isinstance(x, TensorConstant) else pt.constant(values[x], dtype=x.dtype)
        if constant.data.nbytes > LARGEST_EMBEDDED:
            # nutpie tells shared variables apart by name.
            table = pytensor.shared(
                constant.data, f"table_{uuid4().hex}", borrow=True, shape=constant.data.shape
            )
            constant = shared.setdefault(constant.signature(), table)
        replacements[x] = constant
    return substitute([graph], replacements)[0]
