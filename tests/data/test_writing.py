"""What survives `to_frame` and reading the table back."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytensor.tensor as pt
import pytest
from helpers import COUNTING, illness_death, intervals, loglik, read, table

import pymc_recurrent as pr

TRIPS = {
    "merge": lambda frame: frame.merge(frame[["id"]].drop_duplicates().assign(more=1)),
    "csv": lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False))),
    "polars": pl.from_pandas,
    "polars csv": lambda frame: pl.read_csv(frame.to_csv(index=False).encode()),
}


@pytest.mark.parametrize("trip", TRIPS)
def test_history_survives_a_trip_through_a_table(trip):
    rows = [(1, 4, 6, "a"), (1, 6, 6, "a"), (2, 3, 5, "b"), (3, 1, 1, "b"), (3, 1, 2, "")]
    frame = table(*rows, (4, 2, 3, ""), last=["start", "start", 0.1 + 0.2, None, None, None])
    options = {"last_event": "last", "prior_events": {"a": 3, "b": 1}, "follow_up": 9}
    first = read(frame, ties="keep", index_event=True, **options).to_frame().drop(columns="last")
    assert not first.attrs
    data = read(TRIPS[trip](first))
    known = data.enrolment
    np.testing.assert_allclose(known.last_event, [4, 0.3, 1, np.nan])
    assert known.restarted.tolist() == [True, False, False, False]
    assert known.index_event.tolist() == ["", "", "b", ""]
    assert {name: n.tolist() for name, n in known.prior_events.items()} == {
        "a": [3] * 4,
        "b": [1] * 4,
    }
    assert known.follow_up.tolist() == [9] * 4
    assert data.rows.stop.tolist() == [6, 6, 5, 2, 3]


@pytest.mark.parametrize("trip", TRIPS)
def test_prior_events_survive_a_merge(trip):
    frame = TRIPS[trip](intervals((1, 4, 6, 1), prior_events=3).to_frame())
    assert loglik(COUNTING, read(frame)) == pytest.approx(np.log(0.5) - 1)
    assert loglik(COUNTING, read(frame, prior_events=None)) == pytest.approx(np.log(0.2) - 0.4)
    assert loglik(COUNTING, read(frame, prior_events=1)) == pytest.approx(np.log(0.3) - 0.6)


@pytest.mark.parametrize(("option", "count"), [(None, 0), (1, 1)])
def test_a_covariate_and_an_option_of_one_name_both_survive(option, count):
    data = read(read(table((1, 0, 2, 1), prior_events=3), prior_events=option).to_frame())
    rate = 0.2 + 0.1 * count
    assert loglik(COUNTING, data) == pytest.approx(np.log(rate) - 2 * rate)
    by_column = pr.GapTime(pr.Exponential(rate=1), pt.log(pr.col("prior_events")))
    assert loglik(by_column, data) == pytest.approx(np.log(3) - 6)


def test_states_survive_a_trip_through_a_table():
    unit = pr.Exponential(rate=1)
    frame = read(table((1, 0, 7, 0), stage="ill"), state="stage").to_frame()
    assert loglik(illness_death(unit, unit, unit), read(TRIPS["csv"](frame))) == -7
