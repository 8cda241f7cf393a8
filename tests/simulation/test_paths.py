"""Simulating whole paths."""

import numpy as np
import pytest
from helpers import UNIT, assert_mean, event_counts, intervals, loglik, machine, windows

import pymc_recurrent as pr


@pytest.mark.parametrize(
    "hazard", [pr.Gompertz(-0.5, 0.2), pr.Custom(lambda t: np.log(0.2) - t / 2)]
)
def test_a_finite_total_hazard_leaves_some_subjects_without_the_event(hazard):
    process = pr.MultiState([pr.Clock("once", hazard, "before", "after")])
    assert_mean(event_counts(pr.simulate(process, windows(20_000, 1e6), 1)) == 0, 0.670320)


def test_simulation_leaves_time_off_risk_empty_and_round_trips():
    blank = intervals(*((i, a, b, 0) for i in range(50) for a, b in [(0, 2), (5, 6)]))
    data = pr.simulate(machine(), blank, 1)
    frame = data.to_frame()
    assert not frame["stop"].between(2, 5, inclusive="right").any()
    again = pr.EventData.from_intervals(frame, state="state")
    np.testing.assert_array_equal(loglik(machine(), again), loglik(machine(), data))


def test_too_many_simulated_events_are_refused():
    with pytest.raises(ValueError, match="limit of 20,000,000 events"):
        pr.simulate(pr.GapTime(UNIT), windows(10_000, 1e5), 1)
