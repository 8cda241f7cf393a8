"""Curves, forecasts and residuals."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import (
    MachineRules,
    assert_mean,
    event_counts,
    fixed_model,
    illness_death,
    intervals,
    machine,
    posterior,
    windows,
)
from scipy import integrate, linalg, stats

import pymc_recurrent as pr

times = pr.EventData.from_times


def rate(value):
    return pr.Exponential(rate=value)


@pytest.mark.parametrize(
    ("frailty", "mean"),
    [
        (None, 1),
        (pr.GammaFrailty(0.5), 1),
        (pr.GammaFrailty(0.5, power={"event": 2}), 1.5),
        (pr.LogNormalFrailty(0.8), np.exp(0.32)),
    ],
)
def test_poisson_means_are_exact_and_carry_covariates_forward(frailty, mean):
    columns = ["id", "start", "stop", "event", "x"]
    data = intervals(
        ("A", 1, 2, 1, 1), ("A", 3, 4, 0, 2), ("B", 0, 1, 0, 3), ("C", 0, 9, 0, 3), columns=columns
    )
    fit = fixed_model(pr.CalendarTime(pr.Weibull(2, 1), pt.log(pr.col("x")), frailty=frailty), data)
    expected = mean * np.array([[9 + 2 * 27, 0, 4], [108, 0, 12], [108, 0, 12]])
    result = pr.mean_cumulative(times=[6, 0, 2], by="subject", **fit)
    assert result.dims == ("chain", "draw", "subject", "event", "time")
    np.testing.assert_allclose(result.squeeze(), expected)
    np.testing.assert_allclose(
        pr.mean_cumulative(times=[6, 0, 2], **fit).squeeze(), expected.mean(0)
    )


@pytest.mark.parametrize("pace", [1, 300])
@pytest.mark.parametrize("exact", [True, False])
def test_markov_predictions_against_the_matrix_exponential(exact, pace):
    hazard = rate if exact else lambda value: pr.Weibull(1, 1 / value)
    process = illness_death(hazard(0.3 * pace), hazard(0.1), hazard(0.5))
    generator = np.array([[-0.3 * pace - 0.1, 0.3 * pace, 0.1], [0, -0.5, 0.5], [0, 0, 0]])
    fit = fixed_model(
        process, times({"A": [], "B": [1], "C": [1]}, 2, {"B": "ill", "C": "well_death"})
    )
    tolerance = {"atol": 1e-10 if exact else 0.006}
    moved = linalg.expm(3 * generator)
    spent = integrate.quad_vec(lambda t: linalg.expm(t * generator), 0, 3, epsabs=1e-12)[0]
    flows = spent[:, [0, 0, 1]] * [0.3 * pace, 0.1, 0.5]
    np.testing.assert_allclose(pr.state_occupancy(times=3, **fit).squeeze(), moved[0], **tolerance)
    np.testing.assert_allclose(pr.time_in_state(times=3, **fit).squeeze(), spent[0], **tolerance)
    np.testing.assert_allclose(pr.mean_cumulative(times=3, **fit).squeeze(), flows[0], **tolerance)
    ahead = pr.forecast(horizon=[1, 3], **fit).sel(horizon=3).squeeze()
    np.testing.assert_allclose(ahead["state_probability"], moved, **tolerance)
    np.testing.assert_allclose(ahead["expected_count"], flows, **tolerance)
    np.testing.assert_allclose(ahead["probability"], flows, **tolerance)


def test_rules_and_states_give_the_same_predictions():
    ruled = pr.ClockSystem({"fail": rate(0.5), "repair": rate(1)}, MachineRules())
    clocks = [pr.Clock("fail", rate(0.5), "up", "down"), pr.Clock("repair", rate(1), "down", "up")]
    fits = [fixed_model(p, times([1], 2, "fail")) for p in (ruled, pr.MultiState(clocks, "up"))]
    up = pr.state_occupancy(times=2, n_paths=5000, **fits[0]).sel(state="up").item()
    assert up == pytest.approx(2 / 3 + np.exp(-3) / 3, abs=0.015)
    simulated, exact = (pr.forecast(horizon=2, n_paths=5000, **fit) for fit in fits)
    assert exact["probability"].sel(event="repair").item() == pytest.approx(1 - np.exp(-2))
    for name in ("expected_count", "probability", "state_probability"):
        np.testing.assert_allclose(simulated[name], exact[name], atol=0.015)


def test_the_renewal_function_with_frailty_averaged():
    fit = fixed_model(pr.GapTime(pr.Gamma(2, 1)), windows(3, 1))
    np.testing.assert_allclose(
        pr.mean_cumulative(times=[1, 5], **fit).squeeze(), [0.25 + np.exp(-2) / 4, 2.25], atol=0.015
    )
    fit = fixed_model(pr.GapTime(pr.Weibull(1, 1), frailty=pr.LogNormalFrailty(0.5)), windows(3, 1))
    assert pr.mean_cumulative(times=2, **fit).item() == pytest.approx(2 * np.exp(0.125), rel=0.01)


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


def trial(n=100):
    with pm.Model() as model:
        process = pr.GapTime(
            pr.Weibull(1.0, 1), pm.Normal("treat") * pr.col("treat") + pm.Normal("level")
        )
        pr.RecurrentPath("path", process, data=windows(n, 1, treat=np.arange(n) % 2))
    return model


def test_simulation_noise_does_not_widen_an_interval():
    level = np.random.default_rng(0).normal(0, 0.03, 200)
    result = pr.mean_cumulative(posterior(level=level, treat=0.0), [1, 3], model=trial()).squeeze()
    truth = np.exp(level)[:, None] * [1, 3]
    assert ((result - truth).var("draw") < 0.08 * truth.var(0)).all()


def test_scenarios_are_paired_and_take_plain_tables():
    idata, options = posterior(100, level=0.0, treat=-0.01), {"model": trial(), "n_paths": 20}
    treated, untreated = (
        pr.mean_cumulative(idata, 3, data=windows(100, 1, treat=0).assign(treat=value), **options)
        for value in (1, 0)
    )
    assert (untreated - treated).std() < treated.std() / 3
    assert_mean((untreated - treated).values.ravel(), -3 * np.expm1(-0.01))
    table = pd.DataFrame({"treat": np.ones(100)})
    np.testing.assert_array_equal(pr.mean_cumulative(idata, 3, data=table, **options), treated)


def test_draws_are_thinned_with_their_labels():
    result = pr.mean_cumulative(
        posterior(100, level=0.0, treat=0.0), 1, model=trial(), draws=4, n_paths=1
    )
    assert result["draw"].values.tolist() == [0, 25, 50, 75]


def test_a_request_too_large_for_memory_names_the_draws_that_fit():
    with pytest.raises(MemoryError, match="draws=268,"):
        pr.mean_cumulative(
            posterior(1000, level=0.0, treat=0.0), np.arange(100), "subject", model=trial(10_000)
        )


def test_an_exploding_mean_is_infinite_and_not_censored():
    fit = fixed_model(pr.GapTime(rate((1 + pr.count()) ** 2)), windows(1, 1))
    with pytest.warns(UserWarning, match="exploded"):
        early, late = pr.mean_cumulative(times=[0.01, 50], n_paths=2000, **fit).squeeze().values
    assert early == pytest.approx(0.01, abs=0.005) and late == np.inf


def residual_p_value(process, data):
    result = pr.residuals(**fixed_model(process, data))
    gaps = stats.CensoredData.right_censored(result["rescaled"].values.ravel(), result["censored"])
    x = np.array([0.1, 0.3, 0.6])
    distance = np.abs(stats.ecdf(gaps).sf.evaluate(x) - np.exp(-x)).max()
    return stats.kstest(result["completed"].values.ravel(), "expon").pvalue, distance, result


@pytest.mark.parametrize("frailty", [None, pr.GammaFrailty(1)])
def test_residuals_pass_under_the_true_model_with_heavy_censoring(frailty):
    process = pr.GapTime(pr.Weibull(3, 1), frailty=frailty)
    data = pr.simulate(process, windows(8000, np.random.default_rng(0).uniform(0.1, 1.2, 8000)), 1)
    p_value, distance, result = residual_p_value(process, data)
    assert result["censored"].mean() > 0.7
    assert p_value > 0.01 and distance < 0.03
    assert_mean(result["martingale"].values.ravel(), 0)
    assert result["observed"].values.ravel().tolist() == event_counts(data).tolist()


def test_residuals_fail_for_a_poisson_model_of_weibull_gaps():
    data = pr.simulate(pr.GapTime(pr.Weibull(3, 1)), windows(200, 3), 1)
    p_value, distance, _ = residual_p_value(pr.GapTime(rate(event_counts(data).mean() / 3)), data)
    assert p_value < 1e-10 and distance > 0.15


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
