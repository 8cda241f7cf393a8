"""A graph inside an Op, in a form for each back end."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor
from pytensor.graph import Constant, Variable, ancestors
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import UNCOMPILED, dependents, double_precision, substitute


class InnerGraph:
    """Outputs as a function of inputs, which an Op calls from a loop of its own."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)

    def __getstate__(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "outputs": self.outputs}

    def at(self, values: Sequence[Any]) -> list[Any]:
        """Give the outputs as graphs of other variables."""
        return substitute(self.outputs, dict(zip(self.inputs, values, strict=True)))

    @double_precision()
    def function(self, mode: Any) -> Any:
        """Compile it."""
        return pytensor.function(self.inputs, self.outputs, mode=mode, on_unused_input="ignore")

    @cached_property
    def evaluate(self) -> Callable[..., list[np.ndarray]]:
        """It as a function that costs nothing to compile."""
        return np.errstate(all="ignore")(self.function(UNCOMPILED))

    @cached_property
    def compiled(self) -> Any:
        """It as a function that numba runs."""
        return self.function("NUMBA")

    def on_numba(self) -> tuple[Any, str | None]:
        """Give it as a jitted function, with its cache key."""
        fgraph = self.compiled.maker.fgraph
        return numba_funcify_and_cache_key(fgraph, squeeze_output=True)

    def on_jax(self) -> Callable:
        """Give it as a JAX function."""
        from pytensor.link.jax.dispatch import jax_funcify

        return jax_funcify(self.function("JAX").maker.fgraph)


def independent_parts(variable: TensorVariable, *outputs: TensorVariable) -> list[TensorVariable]:
    """Find the largest parts of a graph that do not use a variable, except small constants."""

    def is_data(x: Variable) -> bool:
        return x.owner is None and not (isinstance(x, Constant) and np.size(x.data) <= 100)

    outside = dependents(outputs, is_data) - dependents(outputs, lambda x: x is variable)
    outside = {x for x in outside if isinstance(x, TensorVariable)}
    return [x for x in ancestors(outputs, blockers=outside) if x in outside]
