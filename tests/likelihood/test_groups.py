"""Spells with equal parameters are evaluated once."""

import numpy as np
import pytest
from helpers import loglik, value_and_gradient, windows

import pymc_recurrent as pr


@pytest.mark.parametrize(
    "hazard",
    [lambda x: pr.Exponential(rate=x + pr.count()), lambda x: pr.PiecewiseConstant([x, 2], [1])],
)
def test_equal_spells_collapse_in_the_total(hazard):
    def largest_array(n):
        data = pr.simulate(pr.CalendarTime(hazard(0.5)), windows(n, 2, x=np.arange(n) % 2), 1)
        f = value_and_gradient(lambda x: pr.CalendarTime(hazard(x[0]), x[1] * pr.col("x")), data, 2)
        assert f([0.4, 0.2])[0] == pytest.approx(
            loglik(pr.CalendarTime(hazard(0.4), 0.2 * pr.col("x")), data).sum()
        )
        return max(
            np.size(x.data) for x in f.maker.fgraph.variables if hasattr(x, "data")
        ), f.get_shared()

    size, shared = largest_array(5000)
    assert size < 200 and not shared
