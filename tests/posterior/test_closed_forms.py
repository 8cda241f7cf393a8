"""Closed forms, against outside formulas and against simulation."""

import time

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from helpers import assert_mean, event_counts, fixed_model, rate, times, windows
from scipy import linalg

import pymc_recurrent as pr
from pymc_recurrent.posterior import expectations
from pymc_recurrent.posterior.effort import Simulated


@pytest.fixture
def no_simulation(monkeypatch):
    monkeypatch.delattr(Simulated, "prepare")


def poisson(rng, frailty):
    a, b, c = rng.uniform(0.5, 1.5, 3)
    clocks = [
        pr.Clock("a", pr.Weibull(1.5 * a, 2), time_scale="calendar", log_hr=b * pr.col("x")),
        pr.Clock("b", rate(0.4 * c), time_scale="gap", log_hr=-pr.col("x")),
    ]
    return pr.MultiState(clocks, frailty=frailty)


def birth(rng, frailty):
    a, b = rng.uniform(0.5, 1.5, 2)
    return pr.CountDependent(0.4 * a, 0.1 * b, 0.5 * pr.col("x"), frailty)


def dwindling(rng, frailty):
    b = rng.integers(2, 5) / 16
    return pr.CountDependent(4 * b, -b, pr.col("x"), frailty)


def markov(rng, frailty):
    moves = [("up", "down"), ("down", "up"), ("up", "up"), ("down", "gone")]
    clocks = [
        pr.Clock(f"{a}_{b}", rate(rng.uniform(0.2, 0.8)), a, b, log_hr=rng.normal() * pr.col("x"))
        for a, b in moves
    ]
    return pr.MultiState(clocks, "up", frailty)


def design(rng, n=4):
    """Late entry, time off risk, and a covariate that changes before and after the end."""
    first = pd.DataFrame(
        {"id": range(n), "start": np.resize([0, 0.5], n), "stop": 1, "event": None}
    )
    second = first.assign(start=np.resize([1, 1, 1.4], n), stop=rng.uniform(2, 3, n))
    readings = pd.DataFrame({"id": np.repeat(range(n), 4), "time": [0, 0.7, 1.8, 3.5] * n})
    data = pr.EventData.from_intervals(pd.concat([first, second]), last_event=0)
    return data.with_measurements(readings.assign(x=rng.normal(0, 0.6, 4 * n)), planned=True)


def answers(fit, n_paths):
    options = fit | {"n_paths": n_paths}
    ahead = pr.forecast(horizon=[0.4, 2.5], **options)
    found = [ahead[name] for name in ahead if name not in ("simulated_count", "time_to_next")]
    has_states = "state_probability" in ahead
    for since in (0, 1.2):
        options |= {"times": [1.5, 4], "by": "subject", "since": since}
        found.append(pr.mean_cumulative(state="up" if has_states else None, **options))
        if has_states:
            found += [f(state="down", **options) for f in (pr.state_occupancy, pr.time_in_state)]
    return np.concatenate([x.values.ravel() for x in found])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("build", [poisson, birth, dwindling, markov])
def test_closed_forms_agree_with_simulation(build, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    frailty = [None, pr.GammaFrailty(0.2), pr.LogNormalFrailty(0.3)][seed]
    process, forms = build(rng, frailty), []
    fit = fixed_model(process, pr.simulate(process, design(rng), seed))
    call = expectations.ClosedForm.__call__
    monkeypatch.setattr(expectations.ClosedForm, "__call__", lambda *x: forms.append(1) or call(*x))
    exact = answers(fit, 20_000)
    # Curves average over the frailty, which only a Poisson count does in closed form.
    assert len(forms) >= (3 if frailty is None or build is poisson else 1)
    monkeypatch.setattr(expectations, "form_for", lambda question: None)
    np.testing.assert_allclose(answers(fit, 20_000), exact, rtol=0.015, atol=0.008)


@pytest.mark.usefixtures("no_simulation")
@pytest.mark.parametrize(
    ("process", "expected"),
    [
        (pr.CalendarTime(pr.Custom(lambda t: pt.log(3 * t**2))), 1000),
        (pr.CalendarTime(pr.Custom(lambda t: pt.log(3 * t**2), lambda t: t**3)), 1000),
        (pr.CalendarTime(pr.Gompertz(0.1, 2)), 20 * np.expm1(1)),
        (pr.GapTime(pr.Custom(lambda age: pt.log(2 * pr.time()))), 100),
        (pr.GapTime(rate(2 + pt.cos(pr.time()))), 20 + np.sin(10)),
        (pr.MultiState([pr.Clock("e", rate(2), time_scale=pr.VirtualAge(0.5))]), 20),
    ],
)
def test_a_poisson_mean_is_an_integral_whatever_the_hazard(process, expected):
    result = pr.mean_cumulative(times=10, **fixed_model(process, windows(2, 1)))
    assert result.item() == pytest.approx(expected, rel=1e-7)


@pytest.mark.usefixtures("no_simulation")
@pytest.mark.parametrize("end", [1e3, 1e10, 1e100])
def test_competing_moves_at_a_vast_time(end):
    clocks = [pr.Clock("b", rate(0.1), "a", "b"), pr.Clock("c", rate(0.3), "a", "c")]
    fit = fixed_model(pr.MultiState(clocks), windows(1, 1)) | {"times": end}
    np.testing.assert_allclose(pr.state_occupancy(**fit).squeeze(), [0, 0.25, 0.75], atol=1e-13)
    np.testing.assert_allclose(pr.mean_cumulative(**fit).squeeze(), [0.25, 0.75], rtol=1e-12)
    spent = [2.5, 0.25 * (end - 2.5), 0.75 * (end - 2.5)]
    np.testing.assert_allclose(pr.time_in_state(**fit).squeeze(), spent, rtol=1e-12)


@pytest.mark.usefixtures("no_simulation")
@pytest.mark.parametrize("end", [150_000, 1e12])
def test_availability_with_rates_far_apart(end):
    clocks = [
        pr.Clock("fail", rate(0.001), "up", "down"),
        pr.Clock("reset", rate(3600), "down", "up"),
        pr.Clock("scrap", rate(1e-12), target="gone"),
    ]
    fit = fixed_model(pr.MultiState(clocks, "up"), windows(1, 1))
    pr.state_occupancy(times=1, **fit)
    began, shares = time.process_time(), np.array([3600, 0.001]) / 3600.001
    result = pr.state_occupancy(times=end, **fit).squeeze()
    assert time.process_time() - began < 2
    expected = [*(shares * np.exp(-1e-12 * end)), -np.expm1(-1e-12 * end)]
    np.testing.assert_allclose(result, expected, rtol=1e-10)


@pytest.mark.usefixtures("no_simulation")
@pytest.mark.parametrize("end", [1e-9, 0.5, 4, 300])
def test_a_random_chain_against_the_matrix_exponential(end):
    rates = np.random.default_rng(0).lognormal(-2, 2, (4, 4)) * (1 - np.eye(4))
    clocks = [
        pr.Clock(f"s{i}_s{j}", rate(rates[i, j]), f"s{i}", f"s{j}") for i, j in np.argwhere(rates)
    ]
    fit = fixed_model(pr.MultiState(clocks, "s0"), windows(1, 1)) | {"times": end}
    block = np.block([[rates - np.diag(rates.sum(1)), np.eye(4)], [np.zeros((4, 8))]])
    moved, spent = linalg.expm(end * block)[0].reshape(2, 4)
    np.testing.assert_allclose(pr.state_occupancy(**fit).squeeze(), moved, rtol=1e-9)
    np.testing.assert_allclose(pr.time_in_state(**fit).squeeze(), spent, rtol=1e-9)


def test_a_birth_process_stops_where_its_intensity_is_zero():
    data = times({"A": [1, 2], "B": [1], "C": []}, 3)
    ahead = pr.forecast(horizon=4, **fixed_model(pr.CountDependent(0.5, -0.25), data, 20)).squeeze()
    np.testing.assert_allclose(ahead["expected_count"][0], -np.expm1(-1) * np.arange(3))
    np.testing.assert_allclose(ahead["probability"][0], -np.expm1(-np.arange(3)))
    assert ahead["simulated_count"].max("draw").values.tolist() == [0, 1, 2]


def test_a_birth_process_that_can_turn_negative_is_refused():
    blank = windows(1, 1)
    with pytest.raises(ValueError, match=r"negative after 3 more events.*pt\.maximum"):
        pr.mean_cumulative(times=10, **fixed_model(pr.CountDependent(0.5, -0.2), blank))
    stopped = pr.GapTime(rate(pt.maximum(0.5 - 0.2 * pr.count(), 0)))
    generator = np.diag([-0.5, -0.3, -0.1, 0]) + np.diag([0.5, 0.3, 0.1], 1)
    assert pr.mean_cumulative(times=10, **fixed_model(stopped, blank)).item() == pytest.approx(
        linalg.expm(10 * generator)[0] @ np.arange(4), rel=0.01
    )
    # Each limit is a whole number, but the second is below what the first allows.
    limits = pd.DataFrame({"id": 0, "time": [0, 5], "x": [1, 0.5]})
    falling = pr.CountDependent(pr.col("x"), -0.25), times([], 9).with_measurements(limits)
    with pytest.raises(ValueError, match="negative after 3 more events"):
        pr.mean_cumulative(times=9, **fixed_model(*falling))


def test_a_negative_intensity_that_is_out_of_reach_does_no_harm():
    result = pr.mean_cumulative(
        times=10, **fixed_model(pr.CountDependent(1, -0.013), windows(1, 1))
    )
    assert result.item() == pytest.approx(-np.expm1(-0.13) / 0.013)


def test_the_mean_of_a_linear_birth_process():
    process = pr.CountDependent(0.2, 0.1)
    mean = pr.mean_cumulative(times=[5, 100], **fixed_model(process, windows(1, 5)))
    np.testing.assert_allclose(mean.squeeze(), [1.297443, 2 * np.expm1(10)], rtol=1e-6)
    counts = event_counts(pr.simulate(process, windows(20_000, [100] + [5] * 19_999), 1))
    assert counts[0] > 1000
    assert_mean(counts[1:], 1.297443)
