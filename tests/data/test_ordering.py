"""Tied events, and events with no time at risk."""

import numpy as np
import pytest
from helpers import from_events, loglik, read, times
from reference_cases import CASES, process_of, table

import pymc_recurrent as pr


def test_an_event_at_time_zero_is_refused_with_its_remedy():
    with pytest.raises(pr.DataError, match=r"at time 0.*only starts the clock"):
        times([0, 2], 5)


def test_raw_valve_seats_under_each_policy_for_ties():
    raw, power_law = table("valveSeat_raw.csv"), pr.CalendarTime(pr.Weibull(1.39958, 553.643))
    with pytest.raises(pr.DataError, match=r"Subject 328.*tied at time 653.*402"):
        from_events(raw, event="status")
    kept = from_events(raw, event="status", ties="keep")
    assert loglik(power_law, kept).sum() == pytest.approx(-346.490299, abs=1e-6)
    assert from_events(raw, event="status", ties="merge").to_frame()["event"].count() == 46
    with pytest.warns(UserWarning, match="2 tied events were spread"):
        spread = from_events(raw, event="status", ties="spread", resolution=0.2)
    np.testing.assert_allclose(spread.to_frame()["stop"], pr.load_data("valveSeat")["stop"])


def test_raw_bladder1_after_following_the_remedy():
    raw = table("bladder1_raw.csv")
    raw = raw.assign(**{arm: raw["treatment"] == arm for arm in ("pyridoxine", "thiotepa")})
    options = {"event": "status", "codes": {1: "recurrence", 2: "death", 3: "death"}}
    with pytest.raises(
        pr.DataError, match=r"Subject 1 has event 'death' at time 0.*drop the subject"
    ):
        read(raw, **options)
    case = CASES["bladder1_terminal"]
    total = loglik(process_of(case), read(raw[raw["id"] != 1], **options)).sum()
    assert total == pytest.approx(case["loglik"], abs=1e-6)


def test_ties_of_different_events_need_their_order():
    arguments = [3, 3], 5, ["death", "relapse"]
    with pytest.raises(pr.DataError, match="tie_order"):
        pr.EventData.from_times(*arguments, ties="keep")
    with pytest.warns(UserWarning, match="spread"):
        data = pr.EventData.from_times(
            *arguments, ties="spread", resolution=1, tie_order=["relapse", "death"]
        )
    assert data.to_frame()[["stop", "event"]][:2].values.tolist() == [
        [2.5, "relapse"],
        [3, "death"],
    ]
