"""Logs with one row for each event."""

import numpy as np
import pandas as pd
import pytest
from helpers import at_risk, by, from_events, illness_death, january, log, loglik

import pymc_recurrent as pr


def test_a_planned_end_after_a_death_is_not_time_at_risk():
    unit = pr.Exponential(rate=1)
    data = pr.EventData.from_times([2], 10, "well_death")
    assert loglik(illness_death(unit, unit, unit), data) == -4


RATE_2 = pr.GapTime(pr.Exponential(rate=2))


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


@pytest.mark.parametrize("convert", [list, january])
def test_an_event_before_the_start_has_its_own_message(convert):
    frame = log(convert([2, 6, 9])).assign(began=convert([4])[0])
    with pytest.raises(pr.DataError, match=r"^Subject 1 has an event .* before its start.*prior_"):
        from_events(frame, start="began", unit="D")
    assert at_risk(from_events(frame[1:], start="began", unit="D", prior_events=1)) == 5
