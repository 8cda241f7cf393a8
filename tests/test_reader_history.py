"""History at entry, measurements, and what survives a trip through a table."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import fixed_model, illness_death, intervals, loglik

import pymc_recurrent as pr
from pymc_recurrent.data.enrolment import UNREAD

read, times = pr.EventData.from_intervals, pr.EventData.from_times
COUNTING = pr.CountDependent(0.2, 0.1)
RENEWAL = pr.GapTime(pr.Weibull(2, 4))
BY_X = pr.GapTime(pr.Exponential(rate=1), pt.log(pr.col("x")))
TRIPS = {
    "merge": lambda frame: frame.merge(frame[["id"]].drop_duplicates().assign(more=1)),
    "csv": lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False))),
    "polars": pl.from_pandas,
    "polars csv": lambda frame: pl.read_csv(frame.to_csv(index=False).encode()),
}


def table(*rows, **columns):
    return pd.DataFrame(list(rows), columns=["id", "start", "stop", "event"]).assign(**columns)


def readings(at, x, **columns):
    return pd.DataFrame({"id": 0, "time": at, "x": x, **columns})


def test_an_index_event_is_history_in_every_layout():
    log = pd.DataFrame({"id": 0, "time": [0, 2], "event": "quake"})
    layouts = [
        lambda **options: times([0, 2], 5, "quake", **options),
        lambda **options: pr.EventData.from_events(
            log, end=5, subjects=pd.DataFrame({"id": [0]}), **options
        ),
        lambda **options: read(
            table((0, 0, 0, "quake"), (0, 0, 2, "quake"), (0, 2, 5, "")), **options
        ),
        lambda **options: pr.EventData.from_gaps(
            {"id": 0, "gap": [0, 2, 3], "event": ["quake", "quake", ""]}, **options
        ),
    ]
    for build in layouts:
        with pytest.raises(pr.DataError, match=r"Subject 0.*at time 0.*index_event=True"):
            build()
        data = build(index_event=True)
        assert data.enrolment.index_event.tolist() == ["quake"]
        assert data.rows.stop.tolist() == [2, 5]
        assert loglik(RENEWAL, data) == pytest.approx(np.log(2 / 8) - 13 / 16)


def test_an_index_event_sets_the_last_event_of_its_subject_alone():
    frame = table(
        *[("late", 4, 4, "a"), ("late", 4, 8, ""), ("off", 1, 1, "a"), ("off", 3, 6, "")],
        *[("only", 2, 2, "b"), ("plain", 5, 7, "a")],
    )
    data = read(frame, index_event=True, last_event="start")
    assert data.events == ("a", "b")
    assert data.enrolment.index_event.tolist() == ["a", "a", "b", ""]
    assert data.enrolment.last_event.tolist() == [4, 1, 2, 5]
    assert data.enrolment.restarted.all()
    pd.testing.assert_frame_equal(data.to_frame()[list(frame)].fillna(""), frame, check_dtype=False)


def test_rows_have_the_state_after_the_index_event_unless_none_follows():
    rows = (1, 0, 0, "admit"), (1, 2, 5, ""), (2, 0, 0, "admit")
    data = read(table(*rows, state=["home", "ward", "home"]), state="state", index_event=True)
    assert [data.states[state] for state in data.rows.state] == ["ward", "ward", "home"]


def test_only_one_event_can_be_the_index_event():
    with pytest.raises(pr.DataError, match="Only one event"):
        times([0, 0, 2], 5, index_event=True, ties="keep")
    assert times([0, 0, 2], 5, index_event=True, ties="merge").rows.stop.tolist() == [2, 5]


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


def test_a_running_count_gives_the_count_at_entry():
    data = read(table((1, 4, 6, 1), (1, 6, 7, 0), prior_events=[3, 4]))
    assert loglik(COUNTING, data) == pytest.approx(np.log(0.5) - 1.6)


@pytest.mark.parametrize(
    "column",
    [
        {"last_event": ["relapse", "relapse", "death"]},
        {"last_event": [False, True, True]},
        {"last_event": [0, 1, 1]},
        {"last_event": [2, 2, 4]},
        {"last_event": pd.Timestamp("2020-01-01")},
        {"prior_events": ["none", "none", "many"]},
        {"prior_events": [-0.7, -0.7, 0.7]},
        {"prior_events": [4, 1, 2]},
        {"prior_relapse": 3},
        {"follow_up": "phone"},
        {"follow_up": [1, 2, 1]},
        {"follow_up": [5, 5, 4]},
        {"index_event": "stroke"},
        {"ties": 2},
    ],
    ids=str,
)
def test_an_unrelated_column_with_an_options_name_is_only_a_covariate(column):
    frame = table((1, 0, 2, 1), (1, 2, 5, 0), (2, 0, 4, 1), **column)
    for data in (read(frame), read(read(frame).to_frame())):
        assert all((counts == UNREAD).all() for counts in data.enrolment.prior_events.values())
        assert np.isnan(data.enrolment.follow_up).all()
        assert not data.enrolment.last_event.any()
        pd.testing.assert_frame_equal(data.to_frame()[list(column)], frame[list(column)])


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


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("last", [1, 4])
def test_the_measurements_of_several_calls_all_hold(order, last):
    data, parts = times([], 10), [readings([0, 8], [1, last]), readings([5], [2])]
    for i in order:
        data = data.with_measurements(parts[i])
    assert loglik(BY_X, data) == pytest.approx(-(5 * 1 + 3 * 2 + 2 * last))


def test_a_change_in_the_tables_own_column_outlasts_an_earlier_measurement():
    data = read(table((0, 0, 8, 0), (0, 8, 10, 0), x=[1, 4])).with_measurements(readings([5], [2]))
    assert loglik(BY_X, data) == pytest.approx(-19)


def test_two_calls_cannot_disagree_on_one_measurement():
    data = times([], 10).with_measurements(readings([0], [1]))
    assert loglik(BY_X, data.with_measurements(readings([0], [1]))) == -10
    with pytest.raises(pr.DataError, match=r"two values of 'x' at time 0.*assign\(x=None\)"):
        data.with_measurements(readings([0], [2]))
    assert loglik(BY_X, data.assign(x=None).with_measurements(readings([0], [2]))) == -20


def expected_count(data, horizon):
    return pr.forecast(horizon=horizon, **fixed_model(BY_X, data))["expected_count"].item()


LABS = readings([0, 2, 3], [1, 2, 10])


def test_a_forecast_reads_later_measurements_only_if_they_were_planned():
    cut = times([1], 2)
    data = cut.with_measurements(LABS)
    assert loglik(BY_X, data) == -2
    assert expected_count(data, 1) == pytest.approx(2)
    for undecided in (data, data.assign(y=1), data.assign(x=lambda t: t["x"] + 1)):
        with pytest.raises(pr.DataError, match=r"Subject 0.*'x' from time 3.*planned=True"):
            expected_count(undecided, 2)
    for start in (cut, data):
        assert expected_count(start.with_measurements(LABS, planned=True), 2) == pytest.approx(12)
        assert expected_count(start.with_measurements(LABS, planned=False), 2) == pytest.approx(4)
    assert expected_count(data.assign(x=3), 2) == pytest.approx(6)


def test_each_column_and_each_call_says_whether_it_was_planned():
    data = times([1], 2).with_measurements(LABS, planned=True)
    other = data.with_measurements(LABS.rename(columns={"x": "y"}))
    assert expected_count(other.assign(x=lambda t: 2 * t["x"]), 2) == pytest.approx(24)
    with pytest.raises(pr.DataError, match="planned=True"):
        expected_count(other.assign(x=lambda t: t["y"]), 2)
    more = readings([4], [100])
    assert expected_count(data.with_measurements(more), 2) == pytest.approx(12)
    assert expected_count(data.with_measurements(more, planned=False), 3) == pytest.approx(22)
    with pytest.raises(pr.DataError, match="from time 4"):
        expected_count(data.with_measurements(more), 3)


def test_a_fit_never_needs_to_know_whether_measurements_were_planned():
    death = pr.Clock("death", pr.Exponential(rate=1), target="dead", log_hr=pt.log(pr.col("x")))
    data = times([2], 2, "death", follow_up=5).with_measurements(LABS)
    with pm.Model() as model:
        pr.RecurrentPath("path", pr.MultiState([death]), observed=data)
    assert model.compile_logp()({}) == pytest.approx(-2)
    with pytest.raises(pr.DataError, match="planned=True"):
        pr.simulate(pr.MultiState([death]), data)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("D", "days", True),
        ("7D", "Weeks", True),
        ("km", "KM", True),
        ("cycle", "cycles", True),
        (None, "km", True),
        ("D", "W", False),
        ("km", "miles", False),
        ("m", "M", False),
        ("ms", "MS", False),
        ("ms", "m", False),
    ],
)
def test_units_are_compared_by_length_or_by_label(one, other, same):
    first, second = (times([], 1, unit=unit).axis for unit in (one, other))
    assert first.has_unit_of(second) == second.has_unit_of(first) == same
