"""The M-spline hazard."""

import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import PYTHON, loglik
from slow_evaluator import KNOTS

import pymc_recurrent as pr


def test_spline_knots_never_move_with_the_data():
    frame = pr.load_data("cgd")
    full, alone = (pr.EventData.from_intervals(x) for x in (frame, frame[frame["id"] == 2]))
    knots = pr.spline_knots(full)
    process = pr.GapTime(pr.Spline(np.linspace(0.05, 0.3, len(knots) + 2), knots))
    assert loglik(process, full)[1] == pytest.approx(loglik(process, alone)[0], rel=1e-12)


def test_flat_weights_give_a_hazard_of_one():
    hazard = pr.Spline(pr.flat_weights(KNOTS, 2), KNOTS, degree=2)
    for age in (0, 0.4, 1, 2.9, 50):
        assert hazard.log_hazard(pt.constant(np.float64(age))).eval(mode=PYTHON) == pytest.approx(0)
