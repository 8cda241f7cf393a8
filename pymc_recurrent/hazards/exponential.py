"""The constant hazard."""

from typing import Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.hazards.base import Groups, Hazard, Span


class Exponential(Hazard):
    """A hazard that does not depend on age.

    Give one of the two parameters, by keyword: libraries disagree on which comes first. With
    neither, the rate gets a default prior.

    Parameters
    ----------
    rate : scalar expression, optional
        The hazard. It may be 0.
    scale : scalar expression, optional
        The mean time to an event.

    Examples
    --------
    >>> pr.Exponential(rate=0.3)
    Exponential(rate=0.3)
    """

    non_negative = ("rate",)
    ageless = regular_at_zero = True

    def __init__(self, *, rate: Expression | None = None, scale: Expression | None = None) -> None:
        if rate is not None and scale is not None:
            raise TypeError("Exponential takes rate= or scale= (the mean time), not both.")
        if scale is None:
            super().__init__(rate=self._read(rate=rate)[0])
        else:
            super().__init__(rate=pt.reciprocal(self._read(scale=scale)[0]))

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return log_of(self["rate"])

    def integral(self, span: Span) -> TensorVariable:
        return self["rate"] * span.width

    def wait(self, age: TensorVariable, exposure: TensorVariable) -> TensorVariable:
        return exposure / self["rate"]

    def stretched(self, log_ratio: TensorVariable) -> Self:
        return self._with(rate=self["rate"] * pt.exp(-log_ratio))

    def grouped(self, groups: Groups) -> tuple[TensorVariable, TensorVariable]:
        rate, events = groups.lift(self["rate"]), groups.events
        log_rate = pt.switch(np.asarray(events > 0), log_of(rate), 0.0)
        return groups.scaled(rate * groups.sum(groups.width)), events * log_rate
