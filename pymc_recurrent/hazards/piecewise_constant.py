"""The piecewise-constant hazard."""

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression
from pymc_recurrent.hazards.basis import Ages, BasisHazard, increasing


class PiecewiseConstant(BasisHazard):
    """The hazard rates[k] on ages (breaks[k - 1], breaks[k]], from 0 to infinity.

    Parameters
    ----------
    rates : vector expression, optional
        One more than there are breaks. By default they get a smoothing prior.
    breaks : sequence of float, optional
        An event on a break belongs to the earlier piece. By default they are at quantiles of the
        clock's ages at its events.

    Examples
    --------
    >>> pr.PiecewiseConstant([0.1, 0.3], breaks=[28])
    PiecewiseConstant(rates=[0.1 0.3])
    """

    stepwise = True

    def __init__(self, rates: Expression | None = None, breaks: Ages | None = None) -> None:
        if breaks is None and rates is not None:
            raise TypeError("PiecewiseConstant needs the breaks that go with these rates.")
        ages = increasing([] if breaks is None else breaks, "breaks")
        self.ages = None if breaks is None else ages
        if 0 in ages:
            raise ValueError("The first piece starts at age 0, so leave 0 out of the breaks.")
        super().__init__(self._read(ndim=1, rates=rates)[0], ages, np.eye(len(ages) + 1)[None])

    def _place(self, weights: TensorVariable, ages: np.ndarray) -> None:
        PiecewiseConstant.__init__(self, weights, ages)
