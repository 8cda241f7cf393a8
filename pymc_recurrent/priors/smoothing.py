"""The default knots and prior of a spline or piecewise-constant hazard.

The logs of its heights follow a random walk, whose mean over the events is the log of ``rate``. The
walk's steps are independent and alike, so any rotation of them has the same prior. The ``waves``
are the rotation in which they are also nearly independent given the data.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.interpolate import BSpline

from pymc_recurrent.hazards import Spline, flat_weights
from pymc_recurrent.hazards.basis import BasisHazard
from pymc_recurrent.priors import scaled
from pymc_recurrent.priors.defaults import LEVEL_SD
from pymc_recurrent.priors.typical import Typical
from pymc_recurrent.priors.variables import Variables

ROUGHNESS = 1.5
"""The scale of the prior of how far the walk strays from one end to the other."""


def _waves(knots: np.ndarray, degree: int, data: Typical) -> tuple[np.ndarray, np.ndarray]:
    """Give the matrix from waves to log heights, and the precision that the data give each wave."""
    ages = np.clip(data.ages, knots[0], knots[-1])
    splines = BSpline.design_matrix(ages, np.pad(knots, degree, mode="edge"), degree)
    size = splines.shape[1]
    walk = np.tri(size, size - 1, -1)
    walk -= data.weights @ splines @ walk / data.weights.sum()
    # The ridge keeps the rotation well defined where some pieces have no events.
    gram = (splines.T @ splines.multiply(data.weights[:, None])).toarray() + np.eye(size) / 100
    information, rotation = (x[..., ::-1] for x in np.linalg.eigh(walk.T @ gram @ walk))
    return walk @ (rotation * np.sign(np.sqrt(np.arange(1, size)) @ rotation)), information


def smoothed(hazard: BasisHazard, data: Typical, variables: Variables) -> BasisHazard:
    """Give the hazard with its knots placed, and with variables for its heights."""
    is_spline, ages, record = isinstance(hazard, Spline), hazard.ages, None
    if ages is None:
        ages = data.knots() if is_spline else data.knots()[1:-1]
        record = variables.fixed("knots" if is_spline else "breaks", ages)
    knots = ages if is_spline else np.array([0, *ages, 2 * max([*ages, data.ages.max()])])
    size = len(knots) + hazard.degree - 1
    heights = variables.random(
        "rate", scaled.LogStudentT7.rv_op(data.log_rate, LEVEL_SD)
    ) * np.ones(size)
    if size > 1:
        basis, information = _waves(knots, hazard.degree, data)
        roughness = variables.random(
            "roughness", pm.HalfStudentT.dist(nu=scaled.TAILS, sigma=ROUGHNESS)
        )
        prior, dim = (
            scaled.Normal.rv_op(0, roughness / np.sqrt(size - 1)),
            variables.dim("wave", range(1, size)),
        )
        waves = variables.random("waves", prior, dim, information=information)
        heights *= pt.exp((variables.fixed("wave_basis", basis) * waves).sum(-1))
    if is_spline:
        heights *= variables.fixed("flat_weights", flat_weights(knots, hazard.degree))
    word, dim = "weights" if is_spline else "rates", variables.dim("piece", range(size))
    result = hazard.placed(variables.derived(word, heights, dim), ages)
    result.ages_name = None if record is None else record.name
    return result
