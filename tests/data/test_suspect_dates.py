"""Dates written as numbers, and placeholder dates, are refused."""

import datetime as dt

import pandas as pd
import pytest
from helpers import at_risk, from_events, log, read, rows

import pymc_recurrent as pr


@pytest.mark.parametrize("unit", ["D", None])
@pytest.mark.parametrize(
    ("dates", "form"),
    [
        ([20230125, 20230130, 20230202], "%Y%m%d"),
        (["20230125", "20230130", "20230202"], "%Y%m%d"),
        ([202301250930, 202301300930, 202302020930], "%Y%m%d%H%M"),
    ],
)
def test_dates_without_dashes_are_refused(dates, form, unit):
    frame = rows(dates[:2], dates[1:])
    with pytest.raises(pr.DataError, match=f"looks like a date.*{form}'"):
        read(frame, unit=unit, origin="start" if unit else None)
    for name in ("start", "stop"):
        frame[name] = pd.to_datetime(frame[name].astype(str), format=form)
    assert read(frame, unit="D").rows.stop.tolist() == [5, 8]


def test_large_numbers_are_not_taken_for_dates():
    assert at_risk(read(rows([0], [20230125]), unit="cycles")) == 20230125
    assert at_risk(read(rows([0, 20230125], [20230125, 20235000]))) == 20235000
    assert at_risk(read(rows([0], [200_010]))) == 200_010
    with pytest.raises(pr.DataError, match="20230202 as end="):
        from_events(log(["2023-01-30"]), end=20230202, origin="2023-01-25", unit="D")


@pytest.mark.parametrize("unit", ["D", None, "h"])
@pytest.mark.parametrize(
    "serials", [[45027, 45292], [23111, 23376], [19458, 19723], [1681171200, 1704067200]]
)
def test_serial_dates_cannot_be_measured_from_a_date(serials, unit):
    with pytest.raises(pr.DataError, match="origin would be ignored"):
        from_events(log(serials), origin="2023-01-01", unit=unit)


def test_serial_dates_are_not_days_since_time_0():
    serials = log([45027, 45292])
    with pytest.raises(pr.DataError, match=r"spreadsheet's dates.*origin=0"):
        from_events(serials, unit="days")
    assert from_events(serials, unit="days", origin=44927).rows.stop.tolist() == [100, 365]
    assert at_risk(from_events(serials, unit="days", origin=0)) == 45292
    assert at_risk(from_events(serials, unit="h")) == 45292


def test_the_remedies_for_numbers_beside_a_date():
    dates = pd.to_datetime([45027, 45292], unit="D", origin="1899-12-30")
    for time in (dates, pd.to_timedelta([100, 365], "D"), [100, 365]):
        data = from_events(log(time), origin="2023-01-01", unit="D")
        assert data.rows.stop.tolist() == [100, 365]
    with pytest.raises(pr.DataError, match="45100 in column 'time'"):
        data.with_measurements({"id": [1], "time": [45100], "x": [1]})


@pytest.mark.parametrize("convert", [str, dt.date.fromisoformat])
@pytest.mark.parametrize(
    ("start", "stop"),
    [
        ("2023-01-05", "9999-12-31"),
        ("2023-01-05", "2099-12-31"),
        ("2023-01-05", "2262-04-11"),
        ("1900-01-01", "2023-02-01"),
        ("1899-12-30", "2023-02-01"),
        ("1970-01-01", "2023-02-01"),
        ("0001-01-01", "2023-02-01"),
    ],
)
def test_placeholder_dates_are_refused(start, stop, convert):
    frame = rows(["2022-03-01", start], ["2022-03-11", stop], id=[1, 2])
    frame[["start", "stop"]] = frame[["start", "stop"]].map(convert)
    with pytest.raises(pr.DataError, match=r"Subject 2 has .*placeholder.*real date"):
        read(frame, unit="D")


def test_placeholders_are_refused_in_arguments_and_measurements():
    events = pd.DataFrame({"time": ["2023-03-01"], "event": "leak"})
    options = {"origin": "2023-01-01", "unit": "D"}
    with pytest.raises(pr.DataError, match="9999-12-31 as end="):
        from_events(events, end="9999-12-31", **options)
    data = from_events(events, end="2024-01-01", **options)
    with pytest.raises(pr.DataError, match="placeholder"):
        data.with_measurements({"time": ["1900-01-01"], "x": [1]})
    with pytest.raises(pr.DataError, match="1900-01-01 in column 'born'"):
        read(rows(["2020-01-01"], ["2021-01-01"], born="1900-01-01"), origin="born", unit="D")


@pytest.mark.parametrize(
    ("start", "stop", "origin"),
    [
        ("1900-01-01", "1930-06-01", None),
        ("1970-01-01", "1992-06-01", None),
        ("1500-01-01", "2400-03-01", None),
        ("2020-01-01", "2021-01-01", "born"),
        ("2020-01-01", "2021-01-01", "1900-01-01"),
    ],
)
def test_real_dates_are_read_however_far(start, stop, origin):
    data = read(rows([start], [stop], born="1970-01-01"), unit="D", origin=origin)
    assert at_risk(data) == (dt.date.fromisoformat(stop) - dt.date.fromisoformat(start)).days
