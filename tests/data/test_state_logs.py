"""Logs with one row for each change of state."""

import pandas as pd
import pytest
from helpers import SPREAD

import pymc_recurrent as pr


def test_a_closing_row_ends_a_log_of_states_before_the_end():
    log = pd.DataFrame({"id": [1, 1, 2], "time": [0, 3, 0], "state": "up"})
    assert pr.EventData.from_states(log, end=10).to_frame()["stop"].tolist() == [3, 10]


from_states = pr.EventData.from_states
VISITS = pd.DataFrame(
    {"id": 1, "time": [0, 1, 2.1, 3, 4.3, 5, 7], "state": [1, 1, 1, 2, 2, 2, 3], "sex": "f"}
)


def test_visits_are_not_exact_times():
    for frame in (VISITS, VISITS.assign(age=VISITS["time"] + 52.5)):
        with pytest.raises(pr.DataError, match=r"looks like visits.*exact_times=True"):
            from_states(frame)
    for data in (
        from_states(VISITS, exact_times=True),
        from_states(VISITS.assign(dose=[1, 2, 3, 3, 1, 2, 2])),
        from_states(VISITS.iloc[[0, 1, 3, 6]]),
    ):
        assert data.to_frame().dropna()["stop"].tolist() == [3, 7]


def test_a_last_row_that_updates_a_covariate_may_not_close_follow_up():
    log = pd.DataFrame({"id": 1, "time": [0, 4, 10], "state": "up", "load": [1, 2, 2]})
    with pytest.raises(pr.DataError, match="add a last row"):
        from_states(log[:2], end=10)
    assert from_states(log, end=10).rows.stop.tolist() == [4, 10]
    assert from_states(log[:2], end=4).rows.stop.tolist() == [4]


def spread(frame, **options):
    with pytest.warns(UserWarning, match="1 tied events were spread"):
        data = from_states(frame, end=10, **SPREAD, **options)
    return data.to_frame().dropna()[["stop", "event"]].values.tolist()


def test_two_moves_on_one_day_are_spread():
    log = pd.DataFrame({"id": 1, "time": [0, 3, 3], "state": ["well", "ill", "dead"]})
    expected = [[2.5, "well_ill"], [3, "ill_dead"]]
    with pytest.raises(pr.DataError, match='ties="spread"'):
        from_states(log, end=10)
    assert spread(log) == expected
    with pytest.raises(pr.DataError, match="tie_order"):
        from_states(log[::-1], end=10, **SPREAD)
    for order in (["ill", "dead"], ["well_ill", "ill_dead"]):
        assert spread(log[::-1], tie_order=order) == expected
    machine = log.assign(state=["up", "down", "up"])
    assert spread(machine[::-1]) == [[2.5, "up_down"], [3, "down_up"]]


def test_the_written_order_of_tied_moves_is_doubted_if_others_never_make_them():
    states = ["well", "dead", "ill", "well", "ill", "dead"]
    log = pd.DataFrame({"id": [1] * 3 + [2] * 3, "time": [0, 3, 3, 0, 1, 2], "state": states})
    with pytest.raises(pr.DataError, match="tie_order"):
        from_states(log, end=10, **SPREAD)


def test_a_move_at_entry_is_an_index_event():
    log = pd.DataFrame({"time": [0, 0, 3], "state": ["home", "ward", "home"]})
    with pytest.raises(pr.DataError, match="index_event=True"):
        from_states(log, end=10)
    data = from_states(log, end=10, index_event=True)
    assert data.enrolment.index_event.tolist() == ["home_ward"]
    assert [data.states[state] for state in data.rows.state] == ["ward", "home"]
