"""Replicates of bounds are seen at inspections that do not depend on what happened."""

import numpy as np
import pandas as pd
import pytest

import pymc_recurrent as pr


@pytest.mark.parametrize("rounds", ["shared", "own", "once"])
def test_replicates_of_bounds_have_the_law_of_the_data(rounds):
    rng, n = np.random.default_rng(0), 4000
    failure, due = 4 * rng.weibull(1.5, n)[:, None], np.tile([0.5, 1, 3, 4, 6], (n, 1))
    if rounds != "shared":
        due = np.arange(1, 7 if rounds == "own" else 2) * rng.uniform(0.9, 1.1, (n, 1))
    lower = np.where(due < failure, due, 0).max(1)
    upper = np.where(due >= failure, due, np.inf).min(1)
    data = pd.DataFrame({"id": range(n), "lower": lower, "upper": upper})
    again = pr.simulate(pr.SingleEvent(pr.Weibull(1.5, 4)), pr.EventData.from_bounds(data), 1)
    for time in (1.5, 3.5, 7):
        found = (again.to_frame()["upper"] < time).mean()
        assert found == pytest.approx((upper < time).mean(), abs=0.03)
