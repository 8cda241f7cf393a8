"""The short spellings for one recurrent event."""

import numpy as np
import pandas as pd
import pytest
from helpers import event_counts, fixed_model, loglik, times, windows
from scipy import stats

import pymc_recurrent as pr


def test_an_intensity_that_rounding_would_make_negative_is_zero():
    process, data = pr.CountDependent(0.3, -0.1), times([1, 2, 3], 5)
    assert loglik(process, data) == pytest.approx(np.log(0.3 * 0.2 * 0.1) - 0.6)
    ahead = pr.forecast(horizon=10, **fixed_model(process, data))
    assert ahead["expected_count"].item() == pytest.approx(0, abs=1e-12)


def test_a_single_event_is_plain_survival_in_every_layout():
    process, law = pr.SingleEvent(pr.Weibull(2, 4)), stats.weibull_min(2, scale=4)
    table = pd.DataFrame({"id": [1, 2], "time": [3, 5], "status": [1, 0]})
    log = pd.DataFrame({"id": [1, 1, 2, 2], "time": [0, 3, 0, 5], "state": "alive"})
    log.loc[1, "state"] = "dead"
    expected = np.array([law.logpdf(3), law.logsf(5)])
    for data in (
        pr.EventData.from_events(table, event="status"),
        pr.EventData.from_gaps(table, gap="time", event="status"),
        pr.EventData.from_states(log, exact_times=True),
    ):
        np.testing.assert_allclose(loglik(process, data), expected)
    late = pr.EventData.from_intervals(table.assign(start=2), stop="time", event="status")
    np.testing.assert_allclose(loglik(process, late), expected - law.logsf(2))


def test_a_single_event_ends_the_path():
    process = pr.SingleEvent(pr.Weibull(2, 4))
    assert event_counts(pr.simulate(process, windows(200, 50), 1)).tolist() == [1] * 200
    occupancy = pr.state_occupancy(times=4, **fixed_model(process, windows(1, 1)), n_paths=100)
    assert occupancy.sel(state="at risk").item() == pytest.approx(np.exp(-1))
    with pytest.raises(pr.DataError, match="absorbing"):
        loglik(process, pr.EventData.from_times([1, 2], 2))
