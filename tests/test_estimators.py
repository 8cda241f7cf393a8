"""The model-free estimators against plain loops, and in every layout of table."""

import numpy as np
import pandas as pd
import pytest
from helpers import intervals, windows

import pymc_recurrent as pr

TARGETS = {"ill": "sick", "recover": "at risk", "die": "dead"}
TIMES = [0.5, 2, 4.5]


def test_states_follow_from_the_events_where_there_is_no_column():
    rows = (1, 0, 1, "ill"), (1, 1, 2, "die"), (2, 0, 3, "die"), (3, 0, 9, None), (4, 0, 9, None)
    data, targets = intervals(*rows), {"ill": "sick", "die": "dead"}
    result = pr.aalen_johansen(data, 5, targets=targets)["estimate"].squeeze().to_series()
    assert result.to_dict() == pytest.approx({"at risk": 0.5, "sick": 0, "dead": 0.5})
    means = pr.nelson_aalen(data, 5, targets=targets)["estimate"].squeeze().to_series()
    assert means.to_dict() == pytest.approx({"ill": 0.25, "die": 0.5})


def history(seed, late):
    """Give rows with their true states, some of which enter late or have tied times."""
    rng, n = np.random.default_rng(seed), 60
    clocks = [
        pr.Clock("ill", pr.Weibull(1.3, 3), "at risk", "sick"),
        pr.Clock("recover", pr.Exponential(rate=0.6), "sick", "at risk"),
        pr.Clock("visit", pr.Exponential(rate=0.5)),
        pr.Clock("die", pr.Exponential(rate=0.15), target="dead"),
    ]
    blank = windows(n, rng.integers(3, 7, n)).to_frame()
    blank["start"] = late * rng.choice([0, 0, 1], n)
    blank = pr.EventData.from_intervals(blank, last_event="start")
    frame = pr.simulate(pr.MultiState(clocks, "at risk"), blank, seed).to_frame()
    twins = frame[frame["id"] < 5].assign(id=lambda f: f["id"] + n)
    return pd.concat([frame, twins])[["id", "start", "stop", "event", "state", "follow_up"]]


def by_loop(frame, time):
    """Give the occupancy and the marginal mean counts."""
    occupancy = {"at risk": 1.0, "sick": 0.0, "dead": 0.0}
    counts, alive = dict.fromkeys(["die", "ill", "recover", "visit"], 0.0), 1.0
    for now in sorted(set(frame["stop"][frame["event"].notna() & (frame["stop"] <= time)])):
        at_risk = frame[(frame["start"] < now) & (now <= frame["stop"])]
        before, alive_before = dict(occupancy), alive
        for row in at_risk[(at_risk["stop"] == now) & at_risk["event"].notna()].itertuples():
            moved = before[row.state] / (at_risk["state"] == row.state).sum()
            occupancy[row.state] -= moved
            occupancy[TARGETS.get(row.event, row.state)] += moved
            counts[row.event] += alive_before / len(at_risk)
            alive -= alive_before / len(at_risk) * (row.event == "die")
    return occupancy, counts


def layouts(frame):
    first = frame.groupby("id").first()
    people = pd.DataFrame({"id": first.index, "entry": first["start"], "end": first["follow_up"]})
    frame = frame.drop(columns="follow_up")
    log = frame.dropna(subset="event")[["id", "stop", "event"]]
    yield pr.EventData.from_intervals(frame, state="state")
    yield pr.EventData.from_intervals(frame)
    yield pr.EventData.from_intervals(frame.drop(columns="state"))
    # Here the planned end lies beyond each death.
    yield pr.EventData.from_events(
        log, time="stop", end="end", start="entry", subjects=people.reset_index(drop=True)
    )


@pytest.mark.parametrize(("seed", "late"), [(0, 0), (1, 0), (2, 1), (3, 1)])
def test_both_estimators_match_a_plain_loop_in_every_layout(seed, late):
    frame = history(seed, late)
    occupancy, counts = (
        pd.DataFrame(x) for x in zip(*(by_loop(frame, t) for t in TIMES), strict=True)
    )
    errors = []
    for data in layouts(frame):
        states = pr.aalen_johansen(data, TIMES, targets=TARGETS).sel(state=list(occupancy))
        np.testing.assert_allclose(states["estimate"].T, occupancy, atol=1e-12)
        for targets in (TARGETS, {"die": "dead"}):
            means = pr.nelson_aalen(data, TIMES, targets=targets).sel(event=list(counts))
            np.testing.assert_allclose(means["estimate"].T, counts, atol=1e-12)
        errors.append(np.vstack([states["se"], means["se"]]))
    np.testing.assert_allclose(errors, [errors[0]] * len(errors), atol=1e-12)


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
