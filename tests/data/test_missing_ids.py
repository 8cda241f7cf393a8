"""Tables with no ids, or with ids in several columns."""

import numpy as np
import pandas as pd
import pytest
from helpers import CLEAN, by, fixed_model, from_events, loglik, read, windows

import pymc_recurrent as pr

LIVES = pd.DataFrame({"T": [5, 2, 7, 7, 3], "E": [1, 0, 1, 0, 1], "x": [1, 2, 1, 3, 2]})
NUMBERED = from_events(LIVES.assign(id=range(5)), time="T", event="E").to_frame()


@pytest.mark.parametrize("subject", ["id", None])
def test_one_row_for_each_subject(subject):
    assert from_events(LIVES, subject, "T", "E").to_frame().equals(NUMBERED)
    labelled = from_events(LIVES.set_axis(list("edcba")), subject, "T", "E")
    assert labelled.to_frame()["stop"].tolist() == [3, 7, 7, 2, 5]


def test_the_same_in_other_layouts():
    rows = LIVES.assign(start=0)
    assert read(rows, stop="T", event="E").to_frame().equals(NUMBERED)
    assert len(pr.EventData.from_counts(rows, stop="T", count="E").subjects) == 5
    assert len(pr.EventData.from_bounds(rows, lower="start", upper="T").subjects) == 5


def test_every_unit_failed():
    for table in (LIVES[["T"]], LIVES[["T"]].assign(id=range(5))):
        data = from_events(table, time="T", event=None)
        assert data.to_frame()["stop"].tolist() == LIVES["T"].tolist()
    with pytest.raises(pr.DataError, match=r"end=.*assign\(id="):
        from_events(pd.DataFrame({"time": [1, 2, 4]}), event=None)


@pytest.mark.parametrize("name", ["patient", "rat"])
def test_ids_under_another_name_are_not_taken_for_a_covariate(name):
    table = pr.load_data("cgd").rename(columns={"id": name})
    with pytest.raises(pr.DataError, match="subject="):
        read(table)
    with pytest.raises(pr.DataError, match="subject="):
        from_events(table.drop(columns="start"), time="stop")


def test_ids_in_two_columns():
    table = CLEAN.drop(columns="id").assign(plant=list("nnnnss"), pump=[1, 1, 1, 2, 1, 1])
    data = read(table, ["plant", "pump"])
    assert data.subjects.tolist() == ["n, 1", "n, 2", "s, 1"]
    np.testing.assert_array_equal(
        loglik(by(pr.col("x")), data), loglik(by(pr.col("x")), read(CLEAN))
    )
    units = table.groupby(["plant", "pump"], as_index=False).agg(end=("stop", "max"))
    log = table.loc[table["event"] == 1, ["plant", "pump", "stop"]]
    logged = from_events(log, ["plant", "pump"], "stop", None, "end", units)
    logged = logged.with_measurements(units[["plant", "pump"]].assign(time=0, load=[1, 2, 3]))
    assert logged.coords("plant") == {"subject": data.subjects.tolist(), "plant": ["n", "s"]}
    fit = fixed_model(by(pr.col("load")), logged)
    plan = units[["plant", "pump"]][:1].assign(time=9.5, action="oil")
    ahead = pr.forecast(horizon=1, actions=plan, per_event={"event": 1, "oil": 10}, **fit)
    np.testing.assert_allclose(ahead["expected_cost"].squeeze(), [11, 2, 3])


def test_measurements_with_no_ids_are_for_everyone():
    prices = pd.DataFrame({"time": [0, 1], "price": [1.0, 3.0]})
    data = windows(3, [2, 2, 3]).with_measurements(prices)
    np.testing.assert_allclose(loglik(by(pr.col("price")), data), [-4, -4, -7])
    with pytest.raises(pr.DataError, match="subject="):
        windows(3, 2).with_measurements(prices.assign(patient=[0, 1]))


PURCHASES = pd.DataFrame({"id": [1, 1, 2, 3, 3], "day": [0, 4, 2, 5, 6]})
PURCHASES["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(PURCHASES.pop("day"), "D")


@pytest.mark.parametrize("origin", [None, "2024-01-01", "2023-12-25"])
def test_each_first_purchase_is_the_index_event(origin):
    options = {"event": None, "end": "2024-01-11", "index_event": True, "unit": "D"}
    data = from_events(PURCHASES, origin=origin, **options)
    expected = np.log(0.5) * np.array([1, 0, 1]) - 0.5 * np.array([10, 8, 5])
    np.testing.assert_allclose(loglik(pr.GapTime(pr.Weibull(1, 2)), data), expected)


def test_an_index_event_that_is_unclear_is_refused():
    options = {"event": None, "end": "2024-01-11", "index_event": True, "unit": "D"}
    options |= {"origin": "2024-01-01", "subjects": pd.DataFrame({"id": [1, 2, 3]})}
    with pytest.raises(pr.DataError, match=r"Subject 2.*start=0"):
        from_events(PURCHASES, **options)
    assert from_events(PURCHASES, start=0, **options).summary()["events"].item() == 4


def test_a_column_of_times_for_each_event_is_refused_with_the_reshaping():
    with pytest.raises(pr.DataError, match=r"stack them.*pandas\.concat"):
        from_events(LIVES.assign(id=range(5), U=1, F=0), time=["T", "U"], event=["E", "F"])
