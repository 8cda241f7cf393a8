"""Tables of rates and of moves, against plain pandas."""

import numpy as np
import pandas as pd
import pytest
from helpers import CGD, from_events, intervals, windows

import pymc_recurrent as pr

LUNGS = pr.load_data("bosms3").assign(
    odd=lambda f: f["id"] % 2, time=lambda f: f["stop"] - f["start"]
)


def test_a_move_is_at_risk_only_in_its_source():
    table = pr.EventData.from_intervals(LUNGS.drop(columns="time"), state="state").summary("odd")
    assert len(table) == 6
    for (odd, state, event), row in table.iterrows():
        own = LUNGS[(LUNGS["odd"] == odd) & (LUNGS["state"] == state)]
        events, time = (own["event"] == event).sum(), own["time"].sum()
        np.testing.assert_allclose(row, [own["id"].nunique(), events, time, events / time])


def test_a_group_may_change_or_have_no_events():
    rows = [("A", 0, 2, "fit", "off"), ("A", 2, 5, None, "on"), ("B", 0, 1, None, "on")]
    table = intervals(*rows, columns=["id", "start", "stop", "event", "drug"]).summary("drug")
    assert table.to_numpy().tolist() == [[1, 1, 2, 0.5], [2, 0, 4, 0]]
    assert windows(3, 2).summary().to_numpy().tolist() == [[3, 0, 6, 0]]
    assert CGD.summary().loc["infection", "events"] == 76
    with pytest.raises(pr.DataError, match="Subject 1 has a missing value of 'x'"):
        windows(2, 1, x=[1, np.nan]).summary("x")


def test_time_after_a_death_is_not_at_risk():
    log = pd.DataFrame({"id": [1, 1, 2], "time": [1, 3, 2], "event": ["visit", "death", "visit"]})
    data = from_events(log, end=10, subjects=pd.DataFrame({"id": [1, 2]}))
    assert data.summary(targets={"death": "dead"})["time_at_risk"].tolist() == [13, 13]
    assert data.transitions({"death": "dead"}).to_dict("index") == {
        "at risk": {"at risk": 2, "dead": 1}
    }


def test_moves_by_source_and_target():
    table = pr.EventData.from_intervals(LUNGS, state="state").transitions().stack()
    assert {f"{a}_{b}": n for (a, b), n in table.items() if n} == dict(
        LUNGS["event"].value_counts()
    )
    bladder = pr.EventData.from_intervals(frame := pr.load_data("bladder1"), state="state")
    assert bladder.transitions().loc["alive"].to_dict() == {
        "alive": (frame["event"] == "recurrence").sum(),
        "death": (frame["event"] == "death").sum(),
    }
