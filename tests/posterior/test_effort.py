"""How much is simulated, and what a call says before it takes long."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import MachineRules, fixed_model, illness_death, posterior, trial, windows
from scipy import integrate, linalg

import pymc_recurrent as pr
from pymc_recurrent.posterior import effort, patience
from pymc_recurrent.simulation.simulator import Simulator


@pytest.fixture
def simulated(monkeypatch):
    """List the paths and the events of each run of the simulator."""
    runs, run = [], Simulator.run

    def counted(self, plan, *arguments, **options):
        out = run(self, plan, *arguments, **options)
        runs.append((plan.replicates * len(out.counts), out.counts.sum()))
        return out

    monkeypatch.setattr(Simulator, "run", counted)
    return runs


def fitted(build, data, scale):
    with pm.Model() as model:
        pr.RecurrentPath("path", build(pm.LogNormal("scale")), data=data)
    return {"idata": posterior(scale=scale), "model": model}


SCALES = np.random.default_rng(0).lognormal(0, 0.1, 40)


@pytest.mark.parametrize("frailty", [None, pr.GammaFrailty(0.5)])
def test_a_rare_first_event_is_right_at_little_cost(frailty, simulated):
    readings = pd.DataFrame({"id": 0, "time": [0, 0.5], "x": [1, 3]})
    data = windows(1, 1).with_measurements(readings)
    fit = fitted(
        lambda s: pr.GapTime(pr.Weibull(2, s), pt.log(pr.col("x")), 0, frailty), data, 1e3 * SCALES
    )
    result = pr.mean_cumulative(times=[0.5, 1], **fit).squeeze()
    np.testing.assert_allclose(
        result.mean("draw"), np.mean(SCALES**-2) * np.array([0.25e-6, 2.5e-6]), 0.02
    )
    np.testing.assert_allclose(result[:, 1], 2.5e-6 / SCALES**2, rtol=0.07)
    assert np.sum(simulated, 0)[0] < 1e6


def test_a_rare_event_among_common_ones_is_right_at_little_cost(simulated):
    def build(scale):
        return illness_death(pr.Weibull(2, 1), pr.Exponential(rate=0.1), pr.Weibull(2, scale))

    def density(t):
        return 2 * t * np.exp(-(t**2) - 0.1 * t) * (2 - t) ** 2

    fit, chance = fitted(build, windows(1, 1), 1e3 * SCALES), integrate.quad(density, 0, 2)[0]
    result = pr.mean_cumulative(times=2, **fit).sel(event="ill_death").squeeze()
    np.testing.assert_allclose(result, chance * 1e-6 / SCALES**2, rtol=0.02)
    assert np.sum(simulated, 0)[0] < 2e7


def test_a_rare_death_is_right_in_every_answer():
    def build(visit):
        death = pr.Clock("death", pr.Exponential(rate=1e-6), target="dead")
        return fixed_model(pr.MultiState([pr.Clock("visit", visit), death]), windows(1, 1))

    for fit in (build(pr.Weibull(2, 1)), build(pr.Weibull(2, 10))):
        dead = pr.state_occupancy(times=[1, 3], **fit).sel(state="dead").squeeze()
        np.testing.assert_allclose(dead, [1e-6, 3e-6], rtol=0.01)
        spent = pr.time_in_state(times=3, **fit).sel(state="dead").item()
        assert spent == pytest.approx(4.5e-6, rel=0.01)
        chance = pr.forecast(horizon=2, **fit)["probability"].sel(event="death").item()
        assert chance == pytest.approx(2e-6, rel=0.01)


@pytest.mark.parametrize("ill", [1e-6, 0.004])
@pytest.mark.parametrize("death", [0.2, 1])
def test_what_follows_a_rare_event_agrees_with_the_matrix_exponential(ill, death):
    moves = {
        "fall": ("well", "ill", ill),
        "heal": ("ill", "well", 0.5),
    }
    moves |= {"die": ("well", "dead", death), "succumb": ("ill", "lost", 1)}
    clocks = [pr.Clock("visit", pr.Weibull(1, 1 / death), "well", log_hr=pr.col("x"))]
    clocks += [pr.Clock(name, pr.Weibull(1, 1 / x), a, b) for name, (a, b, x) in moves.items()]
    readings = pd.DataFrame({"id": 0, "time": [0, 0.7], "x": [0, 1]})
    fit = fixed_model(pr.MultiState(clocks, "well"), windows(1, 1).with_measurements(readings))
    generator = np.zeros((8, 8))
    generator[:2, :4], generator[:4, 4:] = (
        [[-ill - death, ill, death, 0], [0.5, -1.5, 0, 1]],
        np.eye(4),
    )
    moved, spent = linalg.expm(2 * generator)[0].reshape(2, 4)
    options = fit | {"times": 2, "n_paths": 100_000}
    np.testing.assert_allclose(pr.state_occupancy(**options).squeeze(), moved, rtol=0.025)
    np.testing.assert_allclose(pr.time_in_state(**options).squeeze(), spent, rtol=0.025)
    counts = pr.mean_cumulative(**options).squeeze()[1:]
    np.testing.assert_allclose(counts, spent[[0, 1, 0, 1]] * [ill, 0.5, death, 1], rtol=0.025)


def test_what_follows_a_rare_event_under_rules():
    class Noisy(MachineRules):
        def start(self, run):
            run.enable("fail"), run.enable("noise")

        def step(self, run, event):
            run.enable("noise") if event == "noise" else super().step(run, event)

    rates = {"fail": 1e-6, "repair": 1, "noise": 1}
    process = pr.ClockSystem({k: pr.Exponential(rate=x) for k, x in rates.items()}, Noisy())
    result = pr.state_occupancy(times=1, n_paths=4000, **fixed_model(process, windows(1, 1)))
    assert result.sel(state="down").item() == pytest.approx(-1e-6 * np.expm1(-1), rel=0.05)


def test_paths_with_many_events_are_few(simulated):
    scale = np.random.default_rng(0).lognormal(-3, 0.5, 20)
    fit = fitted(lambda s: pr.GapTime(pr.Weibull(1, s)), windows(10, 365), scale)
    np.testing.assert_allclose(
        pr.mean_cumulative(times=365, **fit).squeeze(), 365 / scale, rtol=0.02
    )
    assert simulated[-1][0] < 200


def test_a_long_simulation_says_so_before_it_starts(simulated):
    fit = fitted(lambda s: pr.GapTime(pr.Weibull(1, s)), windows(1000, 365), np.full(4000, 0.01))
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(UserWarning, match=r"min\. Pass draws=\d"),
    ):
        pr.mean_cumulative(times=365, **fit)
    assert np.sum(simulated, 0)[1] < 2 * effort.PILOT_DRAWS * effort.PROBE_STEPS


def test_any_long_pass_over_the_draws_says_so_early(monkeypatch):
    seconds = itertools.count(1)
    monkeypatch.setattr(patience, "monotonic", lambda: next(seconds))
    fit = fixed_model(pr.GapTime(pr.Weibull(2, 1)), windows(1, 1), draws=600)
    with warnings.catch_warnings(action="error"):
        with pytest.raises(UserWarning, match=r"about 10 min\. Pass draws=30 "):
            pr.residuals(**fit)
        assert next(seconds) < 10
        assert pr.residuals(draws=30, **fit).sizes["draw"] == 30


def test_simulation_noise_does_not_widen_an_interval():
    level = np.random.default_rng(0).normal(0, 0.03, 200)
    result = pr.mean_cumulative(posterior(level=level, treat=0.0), [1, 3], model=trial()).squeeze()
    truth = np.exp(level)[:, None] * [1, 3]
    assert ((result - truth).var("draw") < 0.08 * truth.var(0)).all()


def test_a_request_too_large_for_memory_names_the_draws_that_fit():
    with pytest.raises(MemoryError, match="draws=536,"):
        pr.mean_cumulative(
            posterior(1000, level=0.0, treat=0.0), np.arange(100), "subject", model=trial(10_000)
        )
