"""Times that differ only by rounding are equal."""

import numpy as np
from helpers import WEIBULL, intervals, read, rows, times

import pymc_recurrent as pr


def test_rounding_does_not_open_a_gap_and_tiny_times_stay_distinct():
    rounded = intervals((1, 0, 0.1 + 0.2, 0), (1, 0.3, 1, 1))
    assert len(pr.spells(WEIBULL, rounded)) == 1
    assert pr.spells(WEIBULL, times([1e-10, 2e-10], 1))["fired"].sum() == 2


def test_times_that_differ_by_rounding_are_equal_across_subjects():
    ages = rows([61.4, 50.0], [61.7, 50.3], id=[1, 2], event=[1, 0])
    days = rows([61.4, 50.0], np.add([61.4, 50.0], 100 / 365.25), id=[1, 2], event=[1, 0])
    sums = rows(0, [0.1 + 0.2, 0.3], id=[1, 2], event=[1, 0])
    gaps = {"id": [1, 1, 2], "gap": [0.1, 0.2, 0.3], "event": [1, 1, 0]}
    for data in (read(ages, origin="start"), read(sums), pr.EventData.from_gaps(gaps)):
        assert data.rows.stop[data.rows.last].tolist() == [0.3, 0.3]
    assert np.ptp(read(days, origin="start").rows.stop) == 0
    estimate = pr.nelson_aalen(read(ages, origin="start"), [0.3, 1])
    np.testing.assert_allclose(estimate["estimate"].squeeze(), 0.5)


def test_rounding_does_not_part_a_measurement_or_a_last_event_from_entry():
    data = read(rows([0.3], [1]), last_event=0.1 + 0.2)
    assert data.enrolment.last_event.tolist() == [0.3]
    measured = data.with_measurements({"time": [0.1 + 0.2], "x": [5]})
    assert measured.to_frame()["x"].tolist() == [5]
