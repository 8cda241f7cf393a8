"""The piecewise-constant hazard."""

from collections.abc import Sequence

import numpy as np

from pymc_recurrent.graph.expressions import Expression
from pymc_recurrent.hazards.basis import BasisHazard, increasing


class PiecewiseConstant(BasisHazard):
    """The hazard rates[k] on ages (breaks[k - 1], breaks[k]], from 0 to infinity.

    Parameters
    ----------
    rates : vector expression
        One more than there are breaks.
    breaks : sequence of float
        An event on a break belongs to the earlier piece.

    Examples
    --------
    >>> pr.PiecewiseConstant([0.1, 0.3], breaks=[28])
    PiecewiseConstant(rates=[0.1 0.3])
    """

    def __init__(self, rates: Expression, breaks: Sequence[float]) -> None:
        ages = increasing(breaks, "breaks")
        if 0 in ages:
            raise ValueError("The first piece starts at age 0, so leave 0 out of the breaks.")
        super().__init__(self._read(ndim=1, rates=rates)[0], ages, np.eye(len(ages) + 1)[None])
