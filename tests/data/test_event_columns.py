"""Event columns are read as written, or refused."""

import pandas as pd
import pytest
from helpers import SPREAD, events_of, from_events, read, subjects

import pymc_recurrent as pr


@pytest.mark.parametrize(
    ("flag", "censored"),
    [([0, 1, 0], 1), ([False, True, False], True), (["0", "1", "0"], 1), ([0, 2, 0], [1, 2])],
)
def test_the_zeros_of_a_censoring_flag_are_events(flag, censored):
    assert events_of(read(subjects(flag), censored=censored)) == ["event", "", "event"]


def test_zero_is_refused_where_it_may_or_may_not_be_an_event():
    for flag, censored, kept in (([0, 1, 2], 1, "2"), ([0, 9, 9], 9, "")):
        with pytest.raises(pr.DataError, match=r"Subject 0 has 0.*censored=.*codes="):
            read(subjects(flag), censored=censored)
        assert events_of(read(subjects(flag), censored=[0, censored])) == ["", "", kept]
        assert events_of(read(subjects(flag), censored=censored, codes={0: "a"})) == ["a", "", kept]
    assert events_of(read(subjects([0, 1, 9]), censored=9)) == ["", "event", ""]


def test_a_column_named_for_censoring_must_say_which_way_it_runs():
    frame = subjects(CNSR=[0, 1])
    with pytest.raises(pr.DataError, match=r"censored=1.*censored=0"):
        read(frame, event="CNSR")
    assert read(frame, event="CNSR", censored=1).rows.event.tolist() == [0, -1]
    assert read(frame, event="CNSR", censored=0).rows.event.tolist() == [-1, 0]


def test_counts_are_not_events():
    tables = subjects([0, 2, 2]), subjects([*range(9), 12, 31]), subjects(n=[0, 1, 2])
    for frame, column in zip(tables, ("event", "event", "n"), strict=True):
        with pytest.raises(pr.DataError, match=r"looks like a count.*codes=\{2: \"2\"\}"):
            read(frame, event=column)
        assert "2" in read(frame, event=column, codes={2: "2"}).events
    assert events_of(read(subjects([0, 1, 2]))) == ["", "1", "2"]


def test_a_column_for_each_kind_of_event():
    frame = pd.DataFrame(
        {"id": [1, 1, 2], "start": [0, 2, 0], "stop": [2, 5, 4], "gap": [2, 3, 4]}
    ).assign(relapse=[1, 0, 0], death=[False, True, False])
    kinds = ["relapse", "death"]
    for data in (
        read(frame, event=kinds),
        from_events(frame, time="stop", event=kinds),
        pr.EventData.from_gaps(frame, event=kinds),
    ):
        assert events_of(data) == ["relapse", "death", ""]
        assert not data.has_column("death")
    with pytest.raises(pr.DataError, match="Subject 1 has 2 in column 'relapse'"):
        read(frame.assign(relapse=[2, 0, 0]), event=kinds)
    both = frame.assign(relapse=[1, 1, 0])
    with pytest.raises(pr.DataError, match="tie_order"):
        read(both, event=kinds)
    with pytest.raises(pr.DataError, match="tie_order"), pytest.warns(UserWarning):
        read(both, event=kinds, **SPREAD)
    with pytest.warns(UserWarning, match="spread"):
        data = read(both, event=kinds, tie_order=kinds, **SPREAD)
    assert events_of(data) == ["relapse", "relapse", "death", ""]
    assert data.rows.stop.tolist() == [2, 4.5, 5, 4]
