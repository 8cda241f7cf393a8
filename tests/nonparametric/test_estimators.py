"""The model-free estimators against plain loops and R, and in every layout of table."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_mean, rate, windows
from reference_cases import CURVES, data_of, table

import pymc_recurrent as pr

TARGETS = {"ill": "sick", "recover": "at risk", "die": "dead"}
TIMES = [0.5, 2, 4.5]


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


def test_the_marginal_mean_and_its_standard_error():
    clocks = [pr.Clock("visit", rate(0.5)), pr.Clock("death", rate(0.1), target="dead")]
    process, blank = pr.MultiState(clocks, frailty=None), windows(150, np.linspace(5, 15, 150))
    results = [
        pr.nelson_aalen(pr.simulate(process, blank, seed), 10, targets={"death": "dead"}).sel(
            event="visit"
        )
        for seed in range(300)
    ]
    estimate, se = (
        np.array([result[name].item() for result in results]) for name in ("estimate", "se")
    )
    assert_mean(estimate, 3.160603)
    assert se.mean() == pytest.approx(estimate.std(), rel=0.12)


@pytest.mark.parametrize("name", ["valveseat_mcf", "cgd_mcf_treat0", "cgd_mcf_treat1"])
def test_nelson_aalen(name):
    curve = CURVES[name]
    subset = curve["subset"] or {}
    data = pr.EventData.from_intervals(table(curve["data"]))
    result = (
        pr.nelson_aalen(data, curve["times"], by=next(iter(subset), None)).sel(subset).squeeze()
    )
    np.testing.assert_allclose(result["estimate"], curve["estimate"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(result["se"], curve["robust_se"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("targets", [None, {"well_dead": "dead", "bos_dead": "dead"}])
def test_aalen_johansen(targets):
    curve = CURVES["bosms3_aalen_johansen"]
    result = pr.aalen_johansen(data_of(curve), curve["times"], targets=targets)
    result = result.sel(state=curve["states"]).transpose("time", "state")
    np.testing.assert_allclose(result["estimate"], curve["estimate"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(result["se"], curve["robust_se"], rtol=0, atol=1e-9)
