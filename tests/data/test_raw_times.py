"""Dates keep their resolution, and ambiguous ones are refused."""

import datetime as dt

import pandas as pd
import polars as pl
import pytest
from helpers import at_risk, from_events, log

import pymc_recurrent as pr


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


@pytest.mark.parametrize("option", ["end", "origin", "start", "follow_up"])
def test_an_ambiguous_date_in_an_argument(option):
    options = {"origin": "2022-01-01", "unit": "D", option: "30/11/2022"}
    with pytest.raises(pr.DataError, match=f"{option}='30/11/2022'.*ambiguous"):
        from_events(log(["2022-03-01"]), **options)
