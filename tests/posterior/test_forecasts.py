"""Forecasts from each subject's last observed moment."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import (
    WEIBULL,
    assert_mean,
    event_counts,
    fixed_model,
    illness_death,
    intervals,
    machine,
    posterior,
    rate,
    times,
    windows,
)

import pymc_recurrent as pr


def test_a_forecast_starts_in_the_middle_of_a_spell():
    ahead = pr.forecast(horizon=2, **fixed_model(WEIBULL, times([2], 5)))
    assert 1 - ahead["probability"].item() == pytest.approx(0.367879, abs=1e-6)


def test_forecasts_remember_counts_excitation_and_virtual_age():
    data = times([1, 2], 3)
    birth = pr.forecast(horizon=5, **fixed_model(pr.CountDependent(0.2, 0.1), data))
    assert birth["expected_count"].item() == pytest.approx(4 * np.expm1(0.5))
    assert birth["probability"].item() == pytest.approx(1 - np.exp(-2))
    hawkes = pr.forecast(horizon=1, **fixed_model(pr.Hawkes(0.1, 0.4, 1), data))
    now, settled = 0.1 + 0.4 * (np.exp(-1) + np.exp(-2)), 0.1 / 0.6
    assert hawkes["probability"].item() == pytest.approx(
        1 - np.exp(-0.1 + (now - 0.1) * np.expm1(-1))
    )
    expected = settled - (now - settled) * np.expm1(-0.6) / 0.6
    assert hawkes["expected_count"].item() == pytest.approx(expected, rel=0.01)
    worn = pr.MultiState([pr.Clock("e", pr.Weibull(2, 4), time_scale=pr.VirtualAge(0.5))])
    assert pr.forecast(horizon=1, **fixed_model(worn, data))["probability"].item() == pytest.approx(
        1 - np.exp(-(9 - 4) / 16)
    )


@pytest.mark.parametrize("hazard", [rate(1), pr.Weibull(1, 1)])
def test_predictions_follow_later_measurements_only_if_they_were_planned(hazard):
    readings = pd.DataFrame({"id": 0, "time": [0, 5, 6], "x": [0.1, 0.2, 0.7]})
    unread = readings.rename(columns={"x": "y"})

    def fit(**planned):
        data = times([1], 5).with_measurements(readings, **planned).with_measurements(unread)
        return fixed_model(pr.GapTime(hazard, pt.log(pr.col("x"))), data)

    for planned, count in [(True, np.array([0.2, 0.9])), (False, np.array([0.2, 0.4]))]:
        ahead = pr.forecast(horizon=[1, 2], **fit(planned=planned)).squeeze()
        np.testing.assert_allclose(ahead["expected_count"], count, atol=0.01)
        np.testing.assert_allclose(ahead["probability"], -np.expm1(-count), atol=0.01)
        mean = pr.mean_cumulative(times=7, **fit(planned=planned)).item()
        assert mean == pytest.approx(0.5 + count[1], abs=0.015)
    for predict in (pr.forecast, pr.forecast_paths, pr.plot_forecast):
        with pytest.raises(pr.DataError, match=r"planned=True.*planned=False"):
            predict(horizon=2, **fit())
    with pytest.raises(pr.DataError, match="planned=True"):
        pr.mean_cumulative(times=7, **fit())
    # These end before the first value that is in doubt.
    assert pr.mean_cumulative(times=6, **fit()).item() == pytest.approx(0.7, abs=0.015)
    soon = pr.forecast(horizon=1, **fit())["probability"].item()
    assert soon == pytest.approx(-np.expm1(-0.2))


def test_forecasts_use_the_learned_frailty():
    fit = fixed_model(
        pr.GapTime(rate(0.5), frailty=pr.GammaFrailty(1)), times([1, 2], 2), draws=1000
    )
    expected = pr.forecast(horizon=4, **fit)["expected_count"].squeeze()
    np.testing.assert_allclose(expected, 2 * pr.frailties(**fit).squeeze())
    assert_mean(expected, 2 * 3 / 2)


@pytest.mark.parametrize(
    "process",
    [
        pr.GapTime(pr.Weibull(2, 1.5), frailty=pr.GammaFrailty(0.7)),
        illness_death(pr.Weibull(2, 4), pr.Weibull(1, 15), pr.Weibull(3, 3)),
    ],
    ids=["renewal with frailty", "illness-death"],
)
def test_forecast_intervals_cover_held_out_futures(process):
    n, now, rng = 1500, 3, np.random.default_rng(0)
    whole = pr.simulate(process, windows(n, 5), 1).to_frame()
    past = whole[whole["start"] < now].copy()
    past.loc[past["stop"] > now, ["stop", "event"]] = now, None
    past = pr.EventData.from_intervals(past)
    actual = event_counts(pr.EventData.from_intervals(whole)) - event_counts(past)
    ahead = pr.forecast(horizon=2, n_paths=2, **fixed_model(process, past, draws=199))
    simulated = ahead["simulated_count"].sum("event").squeeze().values
    # Counts are discrete, so ties are broken at random.
    rank = (simulated + rng.random(simulated.shape) < actual + rng.random(n)).sum(0)
    assert_mean((rank >= 10) & (rank < 190), 0.9)
    expected = ahead["expected_count"].sum("event").mean("draw").squeeze().values
    assert_mean(actual - expected, 0)
    assert_mean((actual - expected) * expected, 0)


def test_future_paths_are_the_futures_that_are_counted():
    fit = fixed_model(machine(), times({"A": [1], "B": []}, {"A": 2, "B": 7}, "fail"), draws=30)
    ahead, paths = pr.forecast(horizon=3, n_paths=1, **fit), pr.forecast_paths(horizon=3, **fit)
    by_cell = paths.groupby(["chain", "draw", "subject", "event"])["ahead"]
    counted, waits = (
        ahead["simulated_count"].squeeze("horizon").to_series(),
        ahead["time_to_next"].to_series(),
    )
    assert by_cell.size().to_dict() == counted[counted > 0].to_dict()
    assert by_cell.min().to_dict() == waits[counted > 0].to_dict()
    assert np.isinf(waits[counted == 0]).all()
    np.testing.assert_allclose(
        paths["time"] - paths["ahead"], paths["subject"].map({"A": 2, "B": 7})
    )


@pytest.mark.parametrize("hazard", [rate, lambda value: pr.Weibull(1, 1 / value)])
@pytest.mark.parametrize("frailty", [None, pr.GammaFrailty(1e-9)])
def test_a_forecast_needs_no_covariate_that_cannot_matter(hazard, frailty):
    process = illness_death(hazard(pr.col("x")), hazard(0.1), hazard(pr.col("y")), frailty=frailty)
    columns = ["id", "start", "stop", "event", "x", "y"]
    rows = [("dead", 0, 1, "well_death", None, None), ("well", 0, 1, None, 0.4, 0.5)]
    ill = [("ill", 0, 1, "ill", 0.4, None), ("ill", 1, 2, None, None, 0.5)]
    fit = fixed_model(process, intervals(*rows, *ill, columns=columns))
    ahead = pr.forecast(horizon=2, **fit)["state_probability"].squeeze()
    expected = np.array([[0, 0, np.e], [0, 1, np.e - 1], [1, 0.8, np.e - 1.8]]) / np.e
    np.testing.assert_allclose(ahead, expected, atol=0.005)
    lacking = intervals(("well", 0, 1, None, 0.4, None), columns=columns)
    with pytest.raises(pr.DataError, match=r"Subject 'well' has a missing.*'y'"):
        pr.forecast(horizon=2, data=lacking, **fit)


def test_later_measurements_of_the_dead_need_no_decision():
    readings = pd.DataFrame({"id": ["A", "A", "B"], "time": [0, 2, 0], "x": [1, 5, 1]})
    data = intervals(("A", 0, 1, "death"), ("B", 0, 1, None)).with_measurements(readings)
    process = pr.MultiState([pr.Clock("death", rate(pr.col("x")), target="dead")])
    ahead = pr.forecast(horizon=3, **fixed_model(process, data))
    np.testing.assert_allclose(ahead["probability"].squeeze(), [0, -np.expm1(-3)])


def test_a_death_with_no_target_or_its_time_as_a_covariate_is_refused():
    frame = pd.DataFrame({"id": range(30), "start": 0, "stop": np.arange(1, 31), "event": "death"})
    frame["fu"] = frame["stop"]
    data = pr.EventData.from_intervals(
        pd.concat([frame.assign(start=0.5), frame.assign(stop=0.5, event=None)])
    )

    def forecast(**death):
        with pm.Model():
            hazard = pr.Exponential(rate=pm.HalfNormal("rate"))
            clocks = [pr.Clock("fall", hazard), pr.Clock("death", hazard, **death)]
            pr.RecurrentPath("path", pr.MultiState(clocks), observed=data)
            return pr.forecast(posterior(1, rate=0.1), 1)["expected_count"].sum().item()

    with pytest.raises(pr.DataError, match="No record goes on after 'death'"):
        forecast()
    assert forecast(target="dead") == 0
    assert forecast(source="alive", target="alive") == pytest.approx(6)
    with pytest.raises(pr.DataError, match="'fu' is the"):
        forecast(target="dead", log_hr=0.01 * pr.col("fu"))
