"""Rows that include both their first and their last day, or other step."""

import numpy as np
import pandas as pd
import pytest
from helpers import at_risk, intervals, january, loglik, read, rows

import pymc_recurrent as pr


@pytest.mark.parametrize(
    "convert",
    [january, lambda days: january(days).strftime("%Y-%m-%d"), list, lambda d: np.subtract(d, 1)],
)
def test_whole_weeks_need_inclusive(convert):
    frame = rows(convert([1, 8, 15]), convert([7, 14, 21]))
    with pytest.raises(pr.DataError, match=r"Subject 1.*inclusive=True.*inclusive=False"):
        read(frame, unit="D")
    whole = read(frame, unit="D", inclusive=True).rows
    assert (whole.start.tolist(), whole.stop.tolist()) == ([0, 7, 14], [7, 14, 21])
    apart = read(frame, unit="D", inclusive=False)
    assert at_risk(apart) == at_risk(read(apart.to_frame())) == 18


def test_inclusive_rows_across_a_clock_change_and_to_the_second():
    days = [january(d, "Europe/Paris", "2023-03-20") for d in ([1, 8], [7, 14])]
    data = read(rows(*days), unit="h", inclusive=True, follow_up="2023-04-02")
    assert data.rows.stop.tolist() == [167, 335] and data.rows.start.tolist() == [0, 167]
    assert data.enrolment.follow_up.tolist() == [335]
    frame = rows(january([1, 2]), january([2, 3]) - pd.Timedelta(seconds=1))
    with pytest.raises(pr.DataError, match="inclusive=True"):
        read(frame, unit="D")
    assert at_risk(read(frame, unit="D", inclusive=True)) == 2
    with pytest.raises(pr.DataError, match="whole numbers"):
        read(rows([0], [1.5]), inclusive=True)


def test_some_time_off_risk_is_ordinary():
    assert at_risk(read(rows([0, 3], [2, 5]))) == 4
    assert at_risk(read(rows(january([1, 8, 14, 20]), january([7, 14, 19, 30])), unit="D")) == 27


def test_whole_steps_place_the_last_event_and_a_measurement_alike_in_dates_and_numbers():
    process = pr.GapTime(pr.Weibull(2, 3), pr.col("z"))
    for written, options in [
        (lambda day: day, {}),
        (lambda day: f"2020-01-{day:02}", {"unit": "D", "origin": "2020-01-01"}),
    ]:
        data = intervals(
            (1, written(11), written(20), 0), inclusive=True, last_event=written(8), **options
        ).with_measurements(pd.DataFrame({"id": [1], "time": written(11), "z": 0}))
        assert loglik(process, data) == pytest.approx(-(12**2 - 2**2) / 9)
