"""Kept ties are refused unless the hazard can score a gap of 0."""

import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import WEIBULL, loglik, times

import pymc_recurrent as pr


def test_ties_are_refused_by_name():
    with pytest.raises(pr.DataError, match=r"Subject 'A7'.*tied at time 3.*ties=\"keep\""):
        times({"A7": [3, 3]}, 10)
    with pytest.raises(pr.DataError, match=r"Subject 'A7'.*gap of 0"):
        loglik(WEIBULL, times({"A7": [3, 3]}, 10, ties="keep"))


def test_ties_are_kept_for_a_custom_hazard_that_is_finite_at_zero():
    data = times([3, 3], 10, ties="keep")
    flat = pr.GapTime(pr.Custom(lambda age: np.log(0.2) + 0 * age))
    assert loglik(flat, data) == pytest.approx(-5.218876, abs=1e-6)
    with pytest.raises(pr.DataError, match="gap of 0"):
        loglik(pr.GapTime(pr.Custom(pt.log)), data)
