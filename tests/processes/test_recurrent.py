"""The short spellings for one recurrent event."""

import numpy as np
import pytest
from helpers import fixed_model, loglik, times

import pymc_recurrent as pr


def test_an_intensity_that_rounding_would_make_negative_is_zero():
    process, data = pr.CountDependent(0.3, -0.1), times([1, 2, 3], 5)
    assert loglik(process, data) == pytest.approx(np.log(0.3 * 0.2 * 0.1) - 0.6)
    ahead = pr.forecast(horizon=10, **fixed_model(process, data))
    assert ahead["expected_count"].item() == pytest.approx(0, abs=1e-12)
