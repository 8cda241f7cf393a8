"""The state before and after each row, where there is no process to say so."""

import numpy as np
import pandas as pd
import pytest
from helpers import intervals
from scipy import stats

import pymc_recurrent as pr


def test_states_follow_from_the_events_where_there_is_no_column():
    rows = (1, 0, 1, "ill"), (1, 1, 2, "die"), (2, 0, 3, "die"), (3, 0, 9, None), (4, 0, 9, None)
    data, targets = intervals(*rows), {"ill": "sick", "die": "dead"}
    result = pr.aalen_johansen(data, 5, targets=targets)["estimate"].squeeze().to_series()
    assert result.to_dict() == pytest.approx({"at risk": 0.5, "sick": 0, "dead": 0.5})
    means = pr.nelson_aalen(data, 5, targets=targets)["estimate"].squeeze().to_series()
    assert means.to_dict() == pytest.approx({"ill": 0.25, "die": 0.5})


def test_time_after_a_death_in_a_log_of_states_is_not_time_at_risk():
    log = pd.DataFrame(
        {
            "id": [1, 1, 2, 2, 3],
            "time": [0, 1, 0, 2, 0],
            "state": ["up", "dead", "up", "dead", "up"],
        }
    )
    result = pr.nelson_aalen(pr.EventData.from_states(log, end=10), 5)
    assert result["estimate"].item() == pytest.approx(1 / 3 + 1 / 2)


def test_an_event_that_nothing_follows_needs_its_target():
    data = pr.EventData.from_times({"A": [2], "B": []}, 10, "death")
    with pytest.raises(pr.DataError, match=r"Subject 'A'.*targets="):
        pr.aalen_johansen(data, 5)
    assert pr.aalen_johansen(data, 5, targets={"death": "dead"})["estimate"][1] == 0.5
    assert pr.aalen_johansen(data, 5, targets={"death": None})["estimate"] == 1
    with pytest.raises(TypeError, match="maps each event"):
        pr.aalen_johansen(data, 5, targets=["death"])


def test_an_event_after_a_death_is_refused():
    data = intervals((1, 0, 1, "death"), (1, 1, 2, "visit"), (2, 0, 3, "visit"))
    with pytest.raises(pr.DataError, match=r"Subject 1 has event 'visit'.*'dead'.*None"):
        pr.nelson_aalen(data, 5, targets={"death": "dead"})
    result = pr.nelson_aalen(data, 5, targets={"death": None})["estimate"]
    assert result.sel(event="visit").item() == 1.5


def test_a_change_of_state_needs_an_event():
    columns = ["id", "start", "stop", "event", "state"]
    data = intervals((1, 0, 1, None, "a"), (1, 1, 2, None, "b"), columns=columns, state="state")
    with pytest.raises(pr.DataError, match=r"Subject 1 is in state 'b' from time 1\.0"):
        pr.aalen_johansen(data, 5)


def test_an_index_event_sets_the_first_state():
    paths, events = {"A": [0, 2], "B": []}, {"A": ["ill", "recover"]}
    data = pr.EventData.from_times(paths, 5, events, index_event=True)
    result = pr.aalen_johansen(data, [1, 3], targets={"ill": "sick", "recover": "at risk"})
    np.testing.assert_allclose(result["estimate"].sel(state="sick"), [0.5, 0])


def test_aalen_johansen_asks_where_a_final_event_leads():
    data = pr.EventData.from_intervals(pr.load_data("bladder1"), state="state")
    with pytest.raises(pr.DataError, match=r"'death'.*targets="):
        pr.aalen_johansen(data, 30)
    last = pr.load_data("bladder1").groupby("id").last(skipna=False)
    kaplan_meier = stats.ecdf(
        stats.CensoredData.right_censored(last["stop"], last["event"] != "death")
    )
    result = pr.aalen_johansen(data, [10, 30], targets={"death": "dead"})
    np.testing.assert_allclose(
        result["estimate"].sel(state="alive"), kaplan_meier.sf.evaluate([10, 30])
    )
