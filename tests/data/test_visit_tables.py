"""Tables of visits, counts and bounds, as people keep them."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from helpers import loglik, rate, visits

import pymc_recurrent as pr

CLEAN = pd.DataFrame(
    {
        "id": [1, 1, 1, 2, 2, 3],
        "time": [0.0, 2, 5, 0, 4, 0],
        "state": ["well", "ill", "dead", "well", "well", "ill"],
        "x": [1.0, 2, 2, 3, 4, 5],
    }
)


def test_visits_as_they_are_kept():
    dated = CLEAN.assign(
        time=pd.Timestamp("2020-03-01") + pd.to_timedelta(CLEAN["time"] + 9 * CLEAN["id"], "D")
    )
    untidy = CLEAN.assign(
        state=["Well ", "ill", "dead", "well", "WELL", "ill"], x=[1, 2, None, 3, 4, 5]
    )
    repeated = pd.concat([CLEAN, CLEAN[3:4], CLEAN[2:3].assign(time=9)])
    for table in (CLEAN[::-1], dated, untidy, repeated, pl.from_pandas(CLEAN)):
        data = pr.EventData.from_visits(table, exact="Dead", unit="days")
        pd.testing.assert_frame_equal(data.to_frame(), CLEAN, check_dtype=False)
    assert "6 visits: dead (1), ill (2), well (3)" in repr(data)
    assert data.transitions().loc["well"].to_dict() == {"dead": 0, "ill": 1, "well": 1}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, 0, "a"), (1, 1, None)], "Subject 1 has a row with nothing"),
        ([(1, 0, "a"), (1, None, "a")], "Subject 1 has a missing time"),
        ([(1, 0, "a"), (1, 1, "a"), (1, 1, "b")], "two different rows at time 1"),
        ([(1, 0, "a"), (1, 1, "dead"), (1, 2, "a")], "visit at time 2.0, after entering"),
    ],
)
def test_ambiguous_visits_are_refused(rows, message):
    with pytest.raises(pr.DataError, match=message):
        visits(*rows, exact="dead")


COUNTS = pd.DataFrame(
    {
        "id": [1, 1, 2],
        "start": [0.0, 3, 0],
        "stop": [2.0, 5, 4],
        "falls": [2, 0, 1],
        "fits": [0, 7, 1],
    }
)


def test_counts_of_several_kinds():
    for count in (["falls", "fits"], {"falls": "falls", "fits": "fits"}):
        data = pr.EventData.from_counts(COUNTS[::-1], count=count)
        pd.testing.assert_frame_equal(data.to_frame(), COUNTS)
    assert data.summary()["rate"].to_dict() == {"falls": 3 / 8, "fits": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"falls": [2, -1, 1]}, "has -1 in 'falls'"),
        ({"falls": [2, 0.5, 1]}, "has 0.5 in 'falls'"),
        ({"falls": [2, None, 1]}, "has nan in 'falls'"),
        ({"stop": [0, 5, 4]}, "row of length 0"),
        ({"start": [0, 1, 0]}, "overlap"),
    ],
)
def test_impossible_counts_are_refused(change, message):
    with pytest.raises(pr.DataError, match=message):
        pr.EventData.from_counts(COUNTS.assign(**change), count="falls")


def test_bounds_are_read_back_and_checked():
    table = pd.DataFrame({"id": [1, 2, 3, 4], "lower": [2.0, 0, 3, 3], "upper": [5, 1, np.nan, 3]})
    pd.testing.assert_frame_equal(pr.EventData.from_bounds(table[::-1]).to_frame(), table)
    day = pd.Timestamp("2021-01-01")
    dated = table.assign(
        **{name: day + pd.to_timedelta(table[name], "D") for name in ("lower", "upper")}
    )
    pd.testing.assert_frame_equal(
        pr.EventData.from_bounds(dated, origin=day, unit="D").to_frame(), table
    )
    for change, message in [
        ({"upper": 1}, "in that order"),
        ({"id": 1}, "more than one row"),
        ({"lower": None}, "missing time"),
    ]:
        with pytest.raises(pr.DataError, match=message):
            pr.EventData.from_bounds(table.assign(**change))


def test_running_totals():
    table = pr.load_data("epil").query("id <= 40")
    totals = table.assign(count=table.groupby("id")["count"].cumsum()).sample(
        frac=1, random_state=0
    )
    with pytest.raises(pr.DataError, match="cumulative=True"):
        pr.EventData.from_counts(totals)
    found = pr.EventData.from_counts(totals, cumulative=True).to_frame()
    assert found.equals(pr.EventData.from_counts(table).to_frame())
    as_they_are = pr.EventData.from_counts(totals, cumulative=False).to_frame()
    assert as_they_are["count"].sum() == totals["count"].sum()
    with pytest.raises(pr.DataError, match=r"falls to.*cumulative=False"):
        pr.EventData.from_counts(table, cumulative=True)


def test_the_length_of_a_row_is_no_offset():
    table = pd.DataFrame({"id": range(4), "start": 0, "stop": [10, 20, 40, 35], "count": 2})
    data = pr.EventData.from_counts(table.assign(years=table["stop"] / 365, load=[2, 1, 4, 3]))
    with pm.Model(), pytest.raises(pr.DataError, match="'years' is the length of each interval"):
        pr.RecurrentPath("path", pr.CalendarTime(pr.Exponential(), "offset(log(years))"), data)
    assert np.isfinite(loglik(pr.CalendarTime(rate(1), np.log(pr.col("load"))), data)).all()


BOUNDS = pd.DataFrame({"lower": [6, 6, 2, -np.inf], "upper": [6, 6, 5, 1], "event": [0, 1, 1, 1]})
OF_BOUNDS = [-3, np.log(0.5) - 3, np.log(np.exp(-1) - np.exp(-2.5)), np.log(-np.expm1(-0.5))]


def test_equal_bounds_with_no_event_are_censored():
    def scored(table, **options):
        return loglik(pr.SingleEvent(rate(0.5)), pr.EventData.from_bounds(table, **options))

    np.testing.assert_allclose(scored(BOUNDS), OF_BOUNDS)
    np.testing.assert_allclose(scored(BOUNDS.assign(event=[0, 1, 0, 0])), OF_BOUNDS)
    renamed = BOUNDS.rename(columns={"event": "status"})
    with pytest.raises(pr.DataError, match=r"event='status'"):
        scored(renamed)
    np.testing.assert_allclose(scored(renamed, event="status"), OF_BOUNDS)
    assert scored(renamed, event=None)[0] == pytest.approx(OF_BOUNDS[1])
    with pytest.raises(pr.DataError, match="but no event"):
        scored(BOUNDS.assign(event=[0, 1, 0, 1]))


def test_a_status_beside_equal_bounds_is_questioned_though_some_lack_an_upper_bound():
    table = pd.DataFrame({"lower": [6, 6, 2, 4], "upper": [6, 6, 5, None], "status": [0, 1, 1, 0]})
    with pytest.raises(pr.DataError, match=r"Subject 0 has equal bounds.*event='status'"):
        pr.EventData.from_bounds(table)
    # No row with equal bounds has the status of the censored one.
    assert pr.EventData.from_bounds(table[1:]).to_frame()["upper"].count() == 2


def test_the_codes_of_intervals_in_r_are_not_all_taken_for_exact_events():
    table = pd.DataFrame({"lower": [2, 1, 6, 3], "upper": [5, 1, 6, 3], "event": [3, 2, 0, 1]})
    with pytest.raises(pr.DataError, match=r"Subject 1 has equal bounds.*empty the lower bound"):
        pr.EventData.from_bounds(table)


def test_running_totals_with_no_starts_are_read_as_the_message_says():
    df = pd.DataFrame({"id": [1, 1, 2], "time": [3, 6, 4], "count": [1, 3, 5]})
    with pytest.raises(pr.DataError, match=r"groupby\('id'\)\['time'\].shift\(fill_value=0\)"):
        pr.EventData.from_counts(df, stop="time", cumulative=True)
    df = df.assign(start=df.groupby("id")["time"].shift(fill_value=0))
    found = pr.EventData.from_counts(df, stop="time", cumulative=True).to_frame()
    assert found[["start", "stop"]].to_numpy().tolist() == [[0, 3], [3, 6], [0, 4]]


def test_equal_bounds_with_a_blank_event_are_refused():
    with pytest.raises(pr.DataError, match=r"Subject 0 has equal bounds, and nothing in 'event'"):
        pr.EventData.from_bounds(BOUNDS.assign(event=[None, 1, 1, 1]))
