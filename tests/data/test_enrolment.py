"""History at entry: index events, the last event and prior counts."""

import numpy as np
import pandas as pd
import pytest
from helpers import COUNTING, intervals, loglik, read, table, times

import pymc_recurrent as pr
from pymc_recurrent.data.enrolment import UNREAD

RENEWAL = pr.GapTime(pr.Weibull(2, 4))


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


def test_no_earlier_event_is_written_as_zero_whatever_the_origin():
    rows = pd.DataFrame({"id": [1], "start": 50, "stop": 55, "event": 1, "began": 45, "none": 0})
    for last_event in (0, "none", 45):
        data = pr.EventData.from_intervals(rows, origin="began", last_event=last_event)
        assert loglik(pr.GapTime(pr.Weibull(2, 3)), data) == pytest.approx(np.log(20 / 9) - 75 / 9)


@pytest.mark.parametrize("remedy", [{"prior_events": 0}, {"last_event": "start"}])
def test_a_late_index_event_that_was_the_first(remedy):
    rows = (1, 8, 8, 1), (1, 8, 10, 0)
    with pytest.raises(pr.DataError, match="prior_events=0"):
        loglik(pr.Hawkes(0.5, 0.4, 1), intervals(*rows, index_event=True))
    value = loglik(pr.Hawkes(0.5, 0.4, 1), intervals(*rows, index_event=True, **remedy))
    assert value == pytest.approx(-1 + 0.4 * np.expm1(-2))
