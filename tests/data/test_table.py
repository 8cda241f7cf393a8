"""Subjects' ids, names and headers are read as written, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import by, constant, events_of, from_events, loglik, read, subjects

import pymc_recurrent as pr


def test_labels_keep_their_values_when_rows_are_shuffled():
    frame = pd.DataFrame({"id": ["10", "2", "7"], "start": 0, "stop": [1, 2, 3], "event": 0})
    data = pr.EventData.from_intervals(frame.iloc[[2, 0, 1]])
    result = dict(zip(data.subjects, loglik(constant(1), data), strict=True))
    assert result == {"10": -1, "2": -2, "7": -3}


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
