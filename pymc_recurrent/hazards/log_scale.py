"""Families in which shape * (log age - log scale) has a fixed distribution."""

from typing import Any, ClassVar, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import log_of
from pymc_recurrent.hazards.base import Groups, Hazard, Span
from pymc_recurrent.kernels import simd
from pymc_recurrent.ops.spell_sums import Formula


@simd.inlined
def _prepare(shape: float, log_scale: float, _: float) -> Any:
    return shape, log_scale, simd.log(shape)


@simd.inlined
def _finish(sums: Any, shape: float, log_scale: float, log_hr: float) -> Any:
    ratio = simd.exp(log_hr)
    return ratio * sums[0], ratio * sums[1], ratio * sums[2], sums[3], sums[4], sums[5]


class LogScaleHazard(Hazard):
    """A hazard with parameters ``shape`` and ``log_scale``, and a kernel for whole gaps."""

    positive = ("shape",)
    uses_kernel = True
    fuses_aged_spells: ClassVar[bool] = False
    core: ClassVar[Any]
    """The kernel's `Formula.spell`, of the log age and (shape, log scale, log shape)."""

    def standardised(self, age: TensorVariable) -> TensorVariable:
        """Give shape * (log age - log scale).

        :meta private:
        """
        return self["shape"] * (log_of(age) - self["log_scale"])

    def stretched(self, log_ratio: TensorVariable) -> Self:
        return self._with(log_scale=self["log_scale"] + log_ratio)

    @classmethod
    def _body(cls, log_age: Any, fired: Any, shape: Any, log_scale: Any) -> list[Any]:
        hazard, age = cls._bare(shape=shape, log_scale=log_scale), pt.exp(log_age)
        return [hazard.integral(Span.from_zero(age)), pt.switch(fired, hazard.log_hazard(age), 0.0)]

    def grouped(self, groups: Groups) -> tuple[TensorVariable, TensorVariable]:
        formula = Formula(_prepare, type(self).core, _finish, self._body, with_events=True)
        integral, log_hazard = groups.fuse(
            formula, self["shape"], self["log_scale"], np.log(groups.age_out), groups.fired
        )
        return integral, log_hazard
