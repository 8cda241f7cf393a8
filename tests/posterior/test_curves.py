"""Mean counts and state probabilities over time."""

import inspect

import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import (
    MachineRules,
    assert_mean,
    event_counts,
    fixed_model,
    illness_death,
    intervals,
    rate,
    times,
    windows,
)
from reference_cases import CASES, CURVES, data_of, process_of
from scipy import integrate, linalg

import pymc_recurrent as pr


def test_death_stops_the_count():
    process = pr.MultiState(
        [
            pr.Clock("visit", pr.Exponential(rate=0.5)),
            pr.Clock("death", pr.Exponential(rate=0.1), target="dead"),
        ]
    )
    mean = pr.mean_cumulative(times=10, **fixed_model(process, windows(1, 10)))
    assert mean.sel(event="visit").item() == pytest.approx(3.160603, abs=1e-6)
    assert_mean(event_counts(pr.simulate(process, windows(20_000, 10), 1), "visit"), 3.160603)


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


def test_an_exploding_mean_is_infinite_and_not_censored():
    fit = fixed_model(pr.GapTime(rate((1 + pr.count()) ** 2)), windows(1, 1))
    with pytest.warns(UserWarning, match="exploded"):
        early, late = pr.mean_cumulative(times=[0.01, 50], n_paths=2000, **fit).squeeze().values
    assert early == pytest.approx(0.01, abs=0.005) and late == np.inf


@pytest.mark.parametrize(
    ("function", "key"),
    [(pr.state_occupancy, "estimate"), (pr.time_in_state, "expected_time_in_state")],
)
def test_model_occupancy(function, key):
    curve = CURVES["bosms3_clock_forward_occupancy"]
    fit = fixed_model(process_of(CASES[curve["case"]]), data_of(curve), draws=30)
    result = function(times=curve["times"], **fit).sel(chain=0, state=curve["states"])
    error = result.std("draw") / np.sqrt(30)
    # Staying well to the last time is computed exactly, which leaves only the reference's rounding.
    assert (abs(result.mean("draw") - np.transpose(curve[key])) < 4.5 * error + 1e-11).all()
    assert error.max() < 1e-3 * result.max()


class UntilDeath(pr.Rules):
    def start(self, run):
        run.enable("visit")
        run.enable("death")

    def step(self, run, event):
        (run.enable if event == "visit" else run.disable)("visit")


def visits_until_death(how, death=0.1, frailty=None):
    """Events at 0.5 and death: in closed form, simulated, or by rules with no states."""
    family = (
        (lambda rate: pr.Exponential(rate=rate))
        if how == "exact"
        else lambda r: pr.Weibull(1, 1 / r)
    )
    if how == "rules":
        return pr.ClockSystem({"visit": family(0.5), "death": family(death)}, UntilDeath(), frailty)
    clocks = [pr.Clock("visit", family(0.5)), pr.Clock("death", family(death), target="dead")]
    return pr.MultiState(clocks, frailty=frailty)


@pytest.mark.parametrize("death", [0.1, 0.002])
@pytest.mark.parametrize("how", ["exact", "simulated", "rules"])
def test_the_while_alive_rate_and_the_incidence_under_a_competing_death(how, death):
    fit = fixed_model(visits_until_death(how, death), windows(1, 1)) | {"n_paths": 20_000}
    tolerance = 1e-9 if how == "exact" else 0.02
    rate = pr.event_rate(times=[1, 3, 9], since=1, **fit).sel(event="visit").squeeze()
    np.testing.assert_allclose(rate, [np.nan, 0.5, 0.5], rtol=tolerance)
    first = 0.5 / (0.5 + death) * -np.expm1(-2 * (0.5 + death))
    risks = pr.cumulative_incidence(times=2, **fit).squeeze()
    np.testing.assert_allclose(risks, [first, -np.expm1(-2 * death)], rtol=tolerance)


@pytest.mark.parametrize("how", ["exact", "rules"])
def test_both_average_over_a_frailty(how):
    """With variance 1, the chance of no event at a total rate r is 1 / (1 + r t)."""
    process = visits_until_death(how, 0.4, pr.GammaFrailty(1))
    fit = fixed_model(process, windows(1, 1)) | {"n_paths": 30_000}
    rate, risk = (
        f(times=5, **fit).sel(event="visit") for f in (pr.event_rate, pr.cumulative_incidence)
    )
    assert rate.item() == pytest.approx(0.5 / 0.4 * (2 / 3) / (np.log(3) / 0.4), rel=0.025)
    assert risk.item() == pytest.approx(0.5 / 0.9 * 4.5 / 5.5, rel=0.02)


WITH_OPTIONS = [
    name
    for name in pr.__all__
    if inspect.isfunction(x := getattr(pr, name)) and "options" in inspect.signature(x).parameters
]


@pytest.mark.parametrize("name", sorted({*WITH_OPTIONS} - {"contrast"}))
def test_a_misnamed_option_is_refused_in_the_name_of_the_call(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) got .* 'drawz'. Did you mean 'draws'"):
        getattr(pr, name)(None, drawz=3)
