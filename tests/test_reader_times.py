"""Times keep their value and resolution, and those in disguise are refused."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pymc_recurrent as pr

read, from_events = pr.EventData.from_intervals, pr.EventData.from_events


def rows(start, stop, **columns):
    return pd.DataFrame({"id": 1, "start": start, "stop": stop, "event": 0} | columns)


def log(time):
    return pd.DataFrame({"id": 1, "time": time, "event": [1] * (len(time) - 1) + [0]})


def at_risk(data):
    return (data.rows.stop - data.rows.start).sum()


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


def january(days, zone=None, first="2023-01-01"):
    return (pd.Timestamp(first) + pd.to_timedelta(np.subtract(days, 1), "D")).tz_localize(zone)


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


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.from_pandas,
        lambda frame: frame.astype({"time": str}),
        lambda frame: frame.astype({"time": object}),
    ],
)
def test_nanoseconds_are_kept(convert):
    origin = pd.Timestamp("2023-01-01") + pd.Timedelta(7, "ns")
    for time in (origin + pd.to_timedelta([1900, 3100], "ns"), pd.to_timedelta([1900, 3100], "ns")):
        data = from_events(convert(log(time)), origin=origin, unit="ns")
        assert data.rows.stop.tolist() == [1900, 3100]
    stamps = log([origin.value + 1900, origin.value + 3100])
    assert from_events(convert(stamps), origin=origin.value).rows.stop.tolist() == [1900, 3100]


def test_nanosecond_dates_far_from_their_origin_do_not_overflow():
    time = pd.to_datetime(["2200-03-01"]).as_unit("ns")
    data = from_events(log(time), origin="1600-03-01", unit="D")
    assert at_risk(data) == (dt.date(2200, 3, 1) - dt.date(1600, 3, 1)).days


@pytest.mark.parametrize(
    ("unit", "days"),
    [("weeks", 7), ("W", 7), ("Q", 91.3125), ("quarters", 91.3125), ("Y", 365.25), ("30D", 30)],
)
def test_units(unit, days):
    data = read(rows(january([1]), january([29])), unit=unit)
    assert at_risk(data) == pytest.approx(28 / days, rel=1e-15)


@pytest.mark.parametrize(
    ("unit", "message"),
    [("m", "ambiguous"), ("M", "ambiguous"), ("MS", "ambiguous"), ("km", "not a length of time")],
)
def test_a_unit_for_dates_must_be_one_length_of_time(unit, message):
    with pytest.raises(pr.DataError, match=message):
        read(rows(january([1]), january([29])), unit=unit)
    assert at_risk(read(rows([0], [28]), unit=unit)) == 28


@pytest.mark.parametrize("option", ["end", "origin", "start", "follow_up"])
def test_an_ambiguous_date_in_an_argument(option):
    options = {"origin": "2022-01-01", "unit": "D", option: "30/11/2022"}
    with pytest.raises(pr.DataError, match=f"{option}='30/11/2022'.*ambiguous"):
        from_events(log(["2022-03-01"]), **options)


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


@pytest.mark.parametrize("convert", [list, january])
def test_an_event_before_the_start_has_its_own_message(convert):
    frame = log(convert([2, 6, 9])).assign(began=convert([4])[0])
    with pytest.raises(pr.DataError, match=r"^Subject 1 has an event .* before its start.*prior_"):
        from_events(frame, start="began", unit="D")
    assert at_risk(from_events(frame[1:], start="began", unit="D", prior_events=1)) == 5
