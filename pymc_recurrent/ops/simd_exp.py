"""An exponential that numba can vectorise, for graphs that take it at many nodes."""

from typing import Any

import pytensor.scalar as ps
from pytensor.graph import Variable
from pytensor.tensor.elemwise import Elemwise

from pymc_recurrent.graph.backends import use_kernel
from pymc_recurrent.kernels import simd


class SimdExp(ps.Exp):
    """On other back ends it is the usual exponential."""

    def pullback(self, inputs: Any, outputs: Any, output_grads: Any) -> list[Variable]:
        return [output_grads[0] * self(inputs[0])]


use_kernel(SimdExp, simd.exp)
exp = Elemwise(SimdExp())
