"""Ids, names, levels and event columns are read as written, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytensor.tensor as pt
import pytest
from helpers import loglik

import pymc_recurrent as pr

read, from_events = pr.EventData.from_intervals, pr.EventData.from_events
from_states = pr.EventData.from_states
RATE_2 = pr.GapTime(pr.Exponential(rate=2))
SPREAD = {"ties": "spread", "resolution": 1}


def subjects(event=0, **columns):
    size = max(np.size(x) for x in (event, *columns.values()))
    return pd.DataFrame({"id": range(size), "start": 0, "stop": 1, "event": event} | columns)


def events_of(data):
    return data.to_frame()["event"].fillna("").tolist()


def by(column):
    return pr.GapTime(pr.Exponential(rate=1), pt.log(column))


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


def test_names_stay_as_written():
    names = ["1_2", "12", "007", "7", "1e3", "250.10", "250.1", "9007199254740993"]
    assert events_of(read(subjects(names))) == names
    assert read(subjects(["1.0", 1, " 1", 2, 0])).events == ("1", "2")
    long = {"id": [1, 1, 2, 2], "Tstart": 0, "Tstop": [4, 4, 6, 6], "from": 1, "to": [2, 3] * 2}
    data = pr.EventData.from_transitions(pd.DataFrame(long).assign(status=[1, 0, 0, 0]))
    occupancy = pr.aalen_johansen(data, 5)["estimate"].squeeze()
    assert occupancy.sel(state=["1", "2"]).values.tolist() == [0.5, 0.5]
    with pytest.raises(pr.DataError, match="'1_2', not a number"):
        loglik(by(pr.col("x")), read(subjects(x=["1_2"])))


@pytest.mark.parametrize("ids", [[2**60 + 1, 2**60 + 2], [1, 2**64 - 1], [-(2**63), 1 - 2**63]])
def test_wide_ids_are_exact(ids):
    columns = {"id": [*ids, None], "start": [0, 0, None], "stop": [1, 2, None]}
    columns |= {"event": [1, 0, None]}
    kind = "UInt64" if max(ids) > 2**63 else "Int64"
    frame = pl.DataFrame(columns, schema_overrides={"id": getattr(pl, kind)})
    nullable = pd.DataFrame(columns | {"id": pd.array(columns["id"], kind)})
    for table in (frame, frame.to_arrow(), nullable):
        assert read(table).to_frame()["id"].tolist() == ids
    log = frame[:1].with_columns(site=pl.col("id"))
    data = from_events(log, time="stop", end=5, subjects=frame.select("id"))
    assert data.coords("site") == {"subject": ids, "site": ids[:1]}
    with pytest.raises(pr.DataError, match="ids as floats"):
        read(nullable.astype({"id": float}))


@pytest.mark.parametrize("ids", [["ANA", "Ana"], ["a  b", "a b"]])
def test_ids_that_look_alike_are_refused_unless_declared(ids):
    frame = subjects(id=ids)
    with pytest.raises(pr.DataError, match=r"looks like subject.*categorical"):
        read(frame)
    with pytest.raises(pr.DataError, match="looks like subject"):
        from_events({"id": ids[:1], "time": 1, "event": 1}, end=2, subjects=frame[["id"]])
    declared = frame.assign(id=pd.Categorical(ids, ids[::-1]))
    polars = pl.from_pandas(frame).cast({"id": pl.Categorical})
    for data in (read(declared), read(polars), read(read(declared).to_frame())):
        assert data.subjects.tolist() == ids


def test_a_row_of_totals_is_not_a_subject():
    frame = subjects(id=["Esso", "Total"])
    with pytest.raises(pr.DataError, match=r"'Total' looks like a row of totals.*categorical"):
        read(frame)
    data = read(frame.astype({"id": "category"}))
    assert read(data.to_frame()).subjects.tolist() == ["Esso", "Total"]


def test_subjects_keep_the_order_of_stored_draws():
    assert read(subjects(id=["10_1", "2_1"])).subjects.tolist() == ["2_1", "10_1"]


def test_headers_are_read_where_only_one_matches():
    frame = subjects([1, 0], x=[2, 3]).set_axis(["ID", " start", "Stop ", "EVENT", " x"], axis=1)
    data = read(frame, subjects=pd.DataFrame({"Id": [0, 1]}))
    np.testing.assert_allclose(loglik(by(pr.col("x")), data), [np.log(2) - 2, -3])
    assert list(data.to_frame()) == ["id", "start", "stop", "event", " x"]
    with pytest.raises(pr.DataError, match="'Stop ', 'STOP' could each be 'stop'"):
        read(frame.assign(STOP=5))
    assert read(frame.assign(STOP=5), stop="STOP").rows.stop.tolist() == [5, 5]


LEVELS = ["low", "mid", "high"]
DOSES = subjects(dose=pd.Categorical(["high", "low", "mid"], LEVELS))
PLAIN = DOSES.drop(columns="dose")
READINGS = DOSES[["id", "dose"]].assign(time=0)
DECLARED = {
    "unordered": lambda: read(DOSES),
    "ordered": lambda: read(DOSES.assign(dose=DOSES["dose"].cat.as_ordered())),
    "Enum": lambda: read(pl.from_pandas(DOSES.astype(str)).cast({"dose": pl.Enum(LEVELS)})),
    "pyarrow": lambda: read(pa.Table.from_pandas(DOSES)),
    "arrow types": lambda: read(pa.Table.from_pandas(DOSES).to_pandas(types_mapper=pd.ArrowDtype)),
    "subjects": lambda: read(PLAIN, subjects=DOSES[["id", "dose"]]),
    "both tables": lambda: read(DOSES, subjects=DOSES[["id", "dose"]].astype(str)),
    "log": lambda: from_events(DOSES, time="stop"),
    "measured": lambda: read(PLAIN).with_measurements(READINGS),
    "measured as text": lambda: read(DOSES).with_measurements(READINGS[:1].astype({"dose": str})),
    "measured over text": lambda: read(DOSES.astype(str)).with_measurements(READINGS[:1]),
    "assigned": lambda: read(DOSES).assign(dose=lambda table: table["dose"].astype(str)),
    "to_frame": lambda: read(read(DOSES).to_frame()),
}
BY_DOSE = by(pt.constant([1, 2, 3], dtype="float64")[pr.index("dose")])


@pytest.mark.parametrize("form", DECLARED)
def test_declared_levels_keep_their_order(form):
    data = DECLARED[form]()
    assert data.coords("dose")["dose"] == data.groups("dose")[1].tolist() == LEVELS
    np.testing.assert_allclose(loglik(BY_DOSE, data), [-3, -1, -2])


def test_an_unused_level_keeps_its_place_but_makes_no_group():
    data = read(DOSES[:2])
    np.testing.assert_allclose(loglik(BY_DOSE, data), [-3, -1])
    np.testing.assert_allclose(loglik(BY_DOSE, data.assign(dose="mid")), [-2, -2])
    assert data.groups("dose")[1].tolist() == ["low", "high"]


@pytest.mark.parametrize("ids", [["A", "A"], ["A", "B"]])
@pytest.mark.parametrize("closing", [False, True])
def test_what_comes_with_an_event_cannot_predict_it(ids, closing):
    log = pd.DataFrame({"id": ids, "time": [2, 5], "event": "leak", "cost": [100, 900]})
    fleet = pd.DataFrame({"id": sorted(set(ids))})
    full = pd.concat([log, fleet.assign(time=10)]) if closing else log
    data = from_events(full, end=10, subjects=fleet)
    assert loglik(RATE_2, data).sum() == pytest.approx(2 * np.log(2) - 20 * len(fleet))
    for leaked in (data, data.assign(cost=lambda table: table["cost"] / 2)):
        with pytest.raises(pr.DataError, match=r"Subject 'A'.*known only afterwards"):
            loglik(by(pr.col("cost")), leaked)
    assert "cost" not in data.to_frame()
    costs = pd.concat([fleet.assign(time=0, cost=1), log.drop(columns="event")])
    total = loglik(by(pr.col("cost")), data.with_measurements(costs)).sum()
    expected = np.log(100) - 4802 if len(fleet) == 1 else -(2 + 800) - (5 + 4500)
    assert total == pytest.approx(expected)
    with pytest.raises(pr.DataError, match="missing"):
        loglik(by(pr.col("cost")), data.with_measurements(costs[len(fleet) :]))


@pytest.mark.parametrize("x", [[2, 2, 2, 3, 3], [2, None, None, 3, None], [None, None, 2, None, 3]])
def test_a_subjects_own_value_in_a_log_is_a_covariate(x):
    log = {"id": [1, 1, 1, 2, 2], "time": [1, 2, 4, 1, 4], "event": [1, 1, 0, 1, 0], "x": x}
    expected = [2 * np.log(2) - 8, np.log(3) - 12]
    np.testing.assert_allclose(loglik(by(pr.col("x")), from_events(log)), expected)


def test_a_label_that_is_no_event_does_not_silently_end_follow_up():
    log = pd.DataFrame({"id": 1, "time": [2, 4], "event": ["leak", "pm"]})
    with pytest.raises(pr.DataError, match=r"'pm' at time 4.*delete such rows.*empty"):
        from_events(log, censored="pm", end=10)
    with pytest.raises(pr.DataError, match="'pm' at time 4"):
        pr.EventData.from_times([2, 4], 10, ["leak", "pm"], censored="pm")
    assert from_events(log[:1], end=10).rows.stop.tolist() == [2, 10]
    for label in ("", "withdrawn", "Dropout"):
        data = from_events(log.replace("pm", label), censored=label, end=10)
        assert data.rows.stop.tolist() == [2, 4]


def test_a_single_sequence_needs_neither_subjects_nor_ids():
    log = pd.DataFrame({"time": [2, 5], "event": "quake"})
    for data in (
        from_events(log, end=10),
        from_events(log.assign(id="Tohoku"), end=10),
        from_events(log[["time"]], event=None, end=10),
        from_events(log.assign(id=[7, 8]), subject=None, end=10),
        pr.EventData.from_gaps({"gap": [2, 3, 5], "event": [1, 1, 0]}, subject=None),
    ):
        assert loglik(RATE_2, data) == pytest.approx([2 * np.log(2) - 20])
    with pytest.raises(pr.DataError, match="subject=None"):
        from_events(log.assign(pump=["A", "B"]), end=10)
    with pytest.raises(pr.DataError, match="Pass end="):
        from_events(log)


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
