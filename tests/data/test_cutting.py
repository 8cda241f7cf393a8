"""`until`, `subset` and `repeat` give what the table would, had it been cut or copied by hand."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import by, fixed_model, loglik, read, table, times, visits
from random_processes import RandomProcess
from random_processes import read as read_random

import pymc_recurrent as pr
from pymc_recurrent.replay import derived

same = pd.testing.assert_frame_equal


def cut_by_hand(frame, at):
    frame = frame[frame["start"] < at]
    event = frame["event"].where(frame["stop"] <= at, None)
    return frame.assign(stop=frame["stop"].clip(upper=at), event=event)


@pytest.mark.parametrize("seed", range(304, 312))
def test_nothing_after_the_cut_changes_a_forecast_made_at_it(seed, monkeypatch):
    # Each row has a random x, and in a small table all the rows may end in events.
    monkeypatch.setattr(derived, "follows_history", lambda *_: {})
    model, rng = RandomProcess.draw(seed), np.random.default_rng(seed)
    frame = model.frame(seed)
    at = rng.choice(frame["stop"][frame["stop"].between(1, 4)]) + rng.choice([0, 0.1])
    later = frame["start"] >= at
    other = frame.assign(event=frame["event"].where(frame["stop"] <= at, None))
    other.loc[later, ["x", "group"]] = 9.0, "a"
    other = other[~later | (rng.random(len(frame)) < 0.5)]
    # A jump may read z, which then must not change.
    lab = "x" if any(clock.family == "Excitation" for clock in model.clocks) else "z"
    labs = pd.DataFrame({"id": frame["id"], "time": rng.uniform(0, 2 * at, len(frame)), lab: 0.3})
    labs = labs[(labs["time"] > at) | (~later & (labs["time"] <= frame["stop"]))]
    labs = labs[labs["id"].isin(frame["id"][~later])]
    past = labs[labs["time"] <= at]
    changed = labs.assign(**{lab: labs[lab] + (labs["time"] > at)})
    forecasts = [
        pr.forecast(horizon=1, n_paths=5, **fixed_model(model.process(), x, 2))
        for x in (
            read_random(cut_by_hand(frame, at)).with_measurements(past),
            read_random(frame).with_measurements(labs).until(at),
            read_random(other).with_measurements(changed, planned=False).until(at),
        )
    ]
    for own in forecasts[1:]:
        xr.testing.assert_allclose(own, forecasts[0], rtol=1e-12)


def test_what_is_dated_at_the_cut_is_known_and_what_starts_then_is_not():
    data = read(table((1, 0, 2, 1), (1, 2, 5, 1), x=[1, 7]))
    data = data.with_measurements(pd.DataFrame({"id": 1, "time": [0, 2, 3], "y": [1, 2, 50]}))
    past = data.until(2)
    assert past.to_frame()[["stop", "x", "y"]].to_numpy().tolist() == [[2, 1, 1]]
    ahead = pr.forecast(horizon=4, **fixed_model(by(pr.col("x") * pr.col("y")), past))
    assert ahead["expected_count"].item() == pytest.approx(8)
    assert past.covariates.frame[["x", "y"]].max().tolist() == [1, 2]


def test_a_date_cuts_each_subject_at_its_own_time():
    log = pd.DataFrame({"id": [1, 1, 2], "time": ["2024-01-05", "2024-02-20", "2024-02-01"]})
    units = pd.DataFrame({"id": [1, 2, 3], "from": ["2024-01-01", "2024-01-21", "2024-03-01"]})
    options = {"origin": "from", "unit": "D", "event": None}
    data = pr.EventData.from_events(log, end="2024-06-01", subjects=units, **options)
    then = pr.EventData.from_events(log.drop(1), end="2024-02-01", subjects=units[:2], **options)
    for cut in ("2024-02-01", pd.Timestamp("2024-02-01"), np.datetime64("2024-02-01")):
        same(data.until(cut).to_frame(), then.to_frame())
    same(data.subset([2, 1]).until("2024-02-01").to_frame(), then.to_frame())
    assert data.subset(2).until("2024-01-31").to_frame()["stop"].tolist() == [10]
    same(data.until("2 weeks").to_frame(), data.until(14).to_frame())
    for unclear in (20240201, "2024"):
        with pytest.raises(pr.DataError, match="date"):
            data.until(unclear)
    same(data.until(pd.Timedelta(days=9)).to_frame(), data.until(9).to_frame())


def test_the_date_of_inclusive_rows_is_a_whole_day():
    frame = table((1, "2024-01-01", "2024-01-07", 1), (2, "2024-01-08", "2024-01-09", 0))
    data = read(frame, unit="D", inclusive=True, origin="2024-01-01").until("2024-01-07")
    assert data.to_frame()[["id", "stop", "event"]].to_numpy().tolist() == [[1, 7, "event"]]


def test_a_cut_within_rounding_of_an_event_keeps_it():
    assert times([0.1 + 0.2], 1).until(0.3).to_frame()["event"].tolist() == ["event"]


def test_visits_counts_and_bounds():
    cav, epil = pr.load_data("cav"), pr.load_data("epil")
    for reader, frame, column in [
        (lambda x: pr.EventData.from_visits(x, exact="4"), cav, "time"),
        (pr.EventData.from_counts, epil, "stop"),
    ]:
        same(
            reader(frame).until(5).to_frame(),
            reader(frame[frame[column] <= 5]).to_frame(),
        )
        some = frame["id"].unique()[::7]
        own = reader(frame[frame["id"].isin(some)])
        same(reader(frame).subset(some).to_frame(), own.to_frame())
    frame = pd.DataFrame({"id": range(5), "lower": [1, 1, 4, 5, 2], "upper": [2, 6, None, 5, 2]})
    then = frame.assign(lower=[1, 1, 3, 3, 2], upper=[2, None, None, None, 2])
    data, then = map(pr.EventData.from_bounds, (frame, then))
    same(data.until(3).to_frame(), then.to_frame())


def test_a_cut_between_visits_can_keep_the_survivors_time():
    rows = [(k, time, "well") for k in range(20) for time in (0, 1)]
    rows += [(k, 1.5, "dead") if k < 10 else (k, 2, "well") for k in range(20)]
    data = visits(*rows, exact="dead")
    process = pr.MultiState.from_moves({"well": "dead"}, pr.Exponential(rate=1))
    assert loglik(process, data.until(1.9)).sum() == pytest.approx(-25)
    assert loglik(process, data.until(1.9, alive=True)).sum() == pytest.approx(-34)
    for biased in (data.until(1.9), data.until(1.9).subset(range(15)), data.until(1.9).until(1.8)):
        with pm.Model(), pytest.raises(pr.DataError, match="alive=True"):
            pr.RecurrentPath("path", process, observed=biased)
    for cut in (data.until(1.9, alive=True), data.until(1.9, alive=False), data.until(2)):
        with pm.Model() as model:
            pr.RecurrentPath("path", process, observed=cut)
        assert len(model.observed_RVs) == 1


def test_the_covariates_of_the_last_visit_hold_after_a_cut():
    data = visits(
        (1, 0, "a", 1), (1, 1, "a", 2), (1, 3, "b", 9), columns=["id", "time", "state", "x"]
    )
    process = pr.MultiState.from_moves({"a": "b"}, pr.Exponential(rate=pr.col("x")))
    risk = pr.forecast(horizon=4, **fixed_model(process, data.until(2)))["probability"]
    assert risk.item() == pytest.approx(-np.expm1(-8))


def test_a_subset_forgets_the_labels_of_the_others():
    cgd = pr.load_data("cgd")
    own = cgd[cgd["center"] < 3]
    assert read(cgd).subset(own["id"]).coords("center") == read(own).coords("center")


def test_copies_have_their_own_frailties():
    process = pr.GapTime(pr.Weibull(2, 2), frailty=pr.GammaFrailty(1))
    data = read(table((2, 0, 1, 1), (2, 1, 3, 0), (10, 0, 2, 0), (3, 0, 1, 0), n=[2, 2, 11, 0]))
    copies = data.repeat("n")
    assert copies.subjects[[0, 10, 12]].tolist() == ["10#01", "10#11", "2#02"]
    each = loglik(process, data)
    np.testing.assert_allclose(loglik(process, copies), [each[2]] * 11 + [each[0]] * 2)
    cracks = pd.DataFrame({"id": [1, 2], "lower": [1, 4], "upper": [3, None], "n": [3, 2]})
    data, process = pr.EventData.from_bounds(cracks), pr.SingleEvent(pr.Weibull(2, 2))
    assert loglik(process, data.repeat("n")).sum() == pytest.approx(loglik(process, data) @ [3, 2])


ONE = read(table((1, 2, 3, 1), (1, 3, 4, 0), half=0.5, varies=[1, 2], many=4e7), last_event=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ONE.until(1), "No subject had entered"),
        (lambda: ONE.until("2024-01-01"), "must be a number"),
        (lambda: ONE.until("03/04/2021"), "ambiguous"),
        (lambda: ONE.until(np.nan), "Give one number"),
        (lambda: ONE.until([1, 2]), "Give one number"),
        (lambda: ONE.subset([1, 5]), "no subject 5"),
        (lambda: ONE.subset([True]), "For a mask"),
        (lambda: ONE.repeat("half"), "Subject 1 has 0.5"),
        (lambda: ONE.repeat("varies"), "one weight"),
        (lambda: ONE.repeat("many"), "80,000,000 rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_whole_design_can_be_repeated():
    labs = pd.DataFrame({"id": [0, 1], "time": 0.5, "y": [3, 4]})
    frame = times({0: [1], 1: []}, 2).with_measurements(labs).repeat(11).to_frame()
    assert (frame["id"].str[-2:].astype(int) == frame["replicate"]).all()
    assert frame.groupby("replicate")["y"].sum().tolist() == [10] * 11


@pytest.mark.parametrize("end", [10, 11, 30])
def test_planned_measurements_outlast_a_cut_and_others_do_not(end):
    plan = pd.DataFrame({"time": [0, 12], "load": [1, 5]})
    labs = pd.DataFrame({"time": [0, 10.5], "wear": [1, 9]})
    data = times([], end=end).with_measurements(plan, planned=True)
    data = data.with_measurements(labs, planned=False)
    fit = fixed_model(by(0.1 * pr.col("load") * pr.col("wear")), data)
    ahead = pr.forecast(between=(10, 20), data=data.until(10), **fit)
    assert ahead["expected_count"].item() == pytest.approx(4.2)


def test_a_day_whose_midnight_was_skipped():
    dates = pd.to_datetime(["2024-09-01", "2024-09-20"]).tz_localize("America/Santiago")
    data = read(table((1, *dates, 0)), unit="D")
    assert data.until("2024-09-08").to_frame()["stop"].item() == 7
