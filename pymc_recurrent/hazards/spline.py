"""The M-spline hazard, and helpers for its knots and its prior."""

import math

import numpy as np
from pytensor.tensor import TensorVariable
from scipy.interpolate import BSpline

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.data.sightings import require_exact_times
from pymc_recurrent.graph.expressions import Expression
from pymc_recurrent.hazards.basis import Ages, BasisHazard, increasing


def _padded(knots: Ages, degree: int) -> np.ndarray:
    ages = increasing(knots, "knots")
    if len(ages) < 2:
        raise ValueError("knots must hold at least the two boundary knots.")
    return np.pad(ages, degree, mode="edge")


class Spline(BasisHazard):
    """A weighted sum of M-splines, constant beyond its first and last knots.

    Each M-spline integrates to 1, so the weights add up to the cumulative hazard across the knots.

    Parameters
    ----------
    weights : vector expression, optional
        ``len(knots) + degree - 1`` values, none negative. By default they get a smoothing prior.
    knots : sequence of float, optional
        Increasing ages, with both boundaries. By default they are at quantiles of the clock's ages
        at its events. For weights of your own, `spline_knots` places them.
    degree : int

    Examples
    --------
    >>> hazard = pr.Spline()
    >>> knots = [0, 100, 200, 400]
    >>> hazard = pr.Spline(0.003 * pr.flat_weights(knots), knots)
    """

    def __init__(
        self, weights: Expression | None = None, knots: Ages | None = None, degree: int = 3
    ) -> None:
        if knots is None and weights is not None:
            raise TypeError("Spline needs the knots that go with these weights. See spline_knots.")
        ages = increasing([0, 1] if knots is None else knots, "knots")
        self.ages, self.degree = None if knots is None else ages, degree
        areas = flat_weights(ages, degree)
        splines = BSpline(_padded(ages, degree), np.diag(1 / areas), degree)
        basis = np.zeros((degree + 1, len(ages) + 1, len(areas)))
        for power in range(degree + 1):
            basis[power, 1:-1] = splines(ages[:-1], nu=power) / math.factorial(power)
        basis[0, [0, -1]] = splines(ages[[0, -1]])
        first = int(ages[0] == 0)
        super().__init__(self._read(ndim=1, weights=weights)[0], ages[first:], basis[:, first:])

    def _place(self, weights: TensorVariable, ages: np.ndarray) -> None:
        Spline.__init__(self, weights, ages, self.degree)


def flat_weights(knots: Ages, degree: int = 3) -> np.ndarray:
    """Give the `Spline` weights of a constant hazard of 1, on which to centre a prior.

    Parameters
    ----------
    knots : sequence of float
    degree : int

    Examples
    --------
    >>> pr.flat_weights([0, 4, 8])
    array([1., 2., 2., 2., 1.])
    """
    padded = _padded(knots, degree)
    return (padded[degree + 1 :] - padded[: -degree - 1]) / (degree + 1)


def spline_knots(
    data: EventData, interior: int = 3, time_scale: str = "gap", event: str | None = None
) -> np.ndarray:
    """Place knots at 0, at quantiles of the ages at which events happened, and at the greatest.

    Parameters
    ----------
    data : EventData
    interior : int
        How many knots lie between the boundaries. Equal quantiles give one knot.
    time_scale : {"gap", "calendar"}
    event : str, optional
        Use only the ages of this event. By default, those of all events.

    Examples
    --------
    >>> pr.spline_knots(pr.EventData.from_times([1, 3, 6], end=10), interior=1)
    array([0., 2., 3.])
    """
    require_exact_times(data, "spline_knots", "Use pr.Spline(), or choose the knots by hand.")
    if time_scale not in ("gap", "calendar"):
        raise ValueError(f'time_scale is "gap" or "calendar" here, not {time_scale!r}.')
    events = data.rows[data.rows.event != NO_EVENT]
    ages = events.stop
    if time_scale == "gap":
        restart = data.enrolment.last_event[events.subject]
        ages = ages - np.where(changes(events.subject), restart, np.roll(ages, 1))
    if event is not None:
        keys = list(map(name_key, data.events))
        if name_key(event) not in keys:
            raise DataError(f"The data have no event {event!r}. {suggestion(event, data.events)}")
        ages = ages[events.event == keys.index(name_key(event))]
    if not (ages > 0).any():
        raise DataError("Knots cannot be placed in data with no events. Choose them by hand.")
    quantiles = np.quantile(ages[ages > 0], np.linspace(0, 1, interior + 2)[1:])
    return np.unique(np.append(0.0, quantiles))
