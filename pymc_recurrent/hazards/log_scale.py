"""Families in which shape * (log age - log scale) has a fixed distribution."""

from typing import ClassVar, Self

from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import log_of
from pymc_recurrent.hazards.base import Hazard


class LogScaleHazard(Hazard):
    """A hazard with parameters ``shape`` and ``log_scale``, and a kernel for spells from age 0."""

    positive = ("shape",)
    uses_kernel = True
    fuses_aged_spells: ClassVar[bool] = False

    def standardised(self, age: TensorVariable) -> TensorVariable:
        """Give shape * (log age - log scale).

        :meta private:
        """
        return self["shape"] * (log_of(age) - self["log_scale"])

    def stretched(self, log_ratio: TensorVariable) -> Self:
        return self._with(log_scale=self["log_scale"] + log_ratio)
