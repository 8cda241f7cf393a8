"""Time scales, delays and sources of clocks."""

import numpy as np
import pytest
from helpers import UNIT, loglik, times

import pymc_recurrent as pr

WEIBULL = pr.Weibull(2, 4)


@pytest.mark.parametrize(
    ("time_scale", "delay", "ages"),
    [
        ("enabled", 0, [(0, 3), (0, 2), (0, 3)]),
        ("gap", 0, [(0, 1), (0, 2), (0, 2), (0, 3)]),
        ("calendar", 0, [(0, 3), (5, 7), (7, 10)]),
        ("accumulated", 0, [(0, 3), (3, 5), (0, 3)]),
        ("enabled", 0.5, [(0, 2.5), (0, 1.5), (0, 2.5)]),
        ("accumulated", 0.5, [(0, 2.5), (2.5, 4.5), (0, 2.5)]),
        ("calendar", 0.5, [(0.5, 3), (5.5, 7), (7.5, 10)]),
    ],
)
def test_the_ages_of_each_time_scale(time_scale, delay, ages):
    clocks = [
        pr.Clock("fault", WEIBULL, "on", time_scale=time_scale, delay=delay),
        pr.Clock("noise", UNIT),
        pr.Clock("stop", UNIT, "on", "off"),
        pr.Clock("go", UNIT, "off", "on"),
    ]
    data = times([1, 3, 5, 7], 10, ["noise", "stop", "go", "fault"])
    table = pr.spells(pr.MultiState(clocks, "on"), data).query("clock == 'fault'")
    np.testing.assert_allclose(table[["age_in", "age_out"]], ages)
    assert table["fired"].tolist()[-2:] == [True, False]


def test_a_clock_with_no_source_leads_out_of_every_passing_state():
    clocks = [pr.Clock("ill", UNIT, "well", "ill"), pr.Clock("death", UNIT, target="dead")]
    data = times([1, 3], 9, ["ill", "death"])
    assert loglik(pr.MultiState(clocks, "well"), data) == -4
    with pytest.raises(pr.DataError, match="absorbing state 'ill'"):
        loglik(pr.MultiState(clocks, "well", absorbing=["ill", "dead"]), data)
