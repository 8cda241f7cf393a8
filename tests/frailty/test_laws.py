"""Frailty laws, integrated out of the likelihood and drawn by the simulator."""

from functools import cache

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import (
    BACKENDS,
    CGD,
    QUIET,
    assert_mean,
    by_subject,
    event_counts,
    fixed_model,
    intervals,
    loglik,
    value_and_gradient,
    windows,
)
from scipy import special, stats

import pymc_recurrent as pr


@cache
def dense_marginal(law, spread, n, exposure):
    """Give the log marginal and its derivatives in spread and log exposure, on a very fine grid."""
    log_u = np.linspace(-30, 30, 60_001) if law == "LogNormal" else np.linspace(-400, 20, 100_001)
    if law == "LogNormal":
        prior, by_spread = stats.norm.logpdf(log_u, 0, spread), (log_u**2 / spread**2 - 1) / spread
    else:
        k = 1 / spread
        prior = stats.loggamma.logpdf(log_u, k, np.log(spread))
        by_spread = -k * k * (np.log(k) + 1 - special.digamma(k) + log_u - np.exp(log_u))
    terms = prior + n * log_u - exposure * np.exp(log_u)
    weights = special.softmax(terms)
    value = special.logsumexp(terms) + np.log(log_u[1] - log_u[0])
    return value, weights @ by_spread, -exposure * weights @ np.exp(log_u)


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.parametrize(
    ("law", "spreads"), [("LogNormal", [0.01, 0.4, 1.5, 3]), ("Gamma", [0.01, 1, 9])]
)
@pytest.mark.slow
def test_quadrature_for_each_subject(law, spreads, mode):
    cells = [(s, n, h) for s in spreads for n in (0, 1, 30, 1000) for h in (1e-4, 0.02, 1, 1000)]
    paths = {i: np.arange(1, n + 1) / (n + 1) * h for i, (_, n, h) in enumerate(cells)}
    data = pr.EventData.from_times(paths, {i: cell[2] for i, cell in enumerate(cells)}, "e")

    def build(own):
        frailty = getattr(pr, f"{law}Frailty")(own[0], power={"e": 1})
        return pr.GapTime(pr.Exponential(rate=1), own[1], frailty=frailty)

    values, slopes = by_subject(build, data, [[cell[0], 0] for cell in cells], mode)
    truth = np.array([dense_marginal(law, *cell) for cell in cells])
    truth[:, 2] += [cell[1] for cell in cells]
    np.testing.assert_allclose(values, truth[:, 0], rtol=0, atol=1e-6)
    np.testing.assert_allclose(slopes, truth[:, 1:], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("mode", BACKENDS)
def test_gamma_frailty_is_stable_as_its_variance_vanishes(mode):
    def build(x):
        return pr.GapTime(pr.Exponential(rate=0.5), frailty=pr.GammaFrailty(x[0]))

    f = value_and_gradient(build, pr.EventData.from_times([1, 2, 3], 10), 1, mode)
    for variance in (0, 1e-300, 1e-14, 1e-10):
        value, slope = f([variance])
        assert value == pytest.approx(3 * np.log(0.5) - 5, abs=1e-9)
        assert slope[0] == pytest.approx(((3 - 5) ** 2 - 3) / 2, abs=1e-7)
    assert f([-0.1])[0] == f([np.nan])[0] == -np.inf


def test_a_variance_for_each_group():
    columns = ["id", "start", "stop", "event", "v"]
    data = intervals((1, 0, 1, 1, 1), (1, 1, 2, 1, 1), (2, 0, 2, 0, 0.5), columns=columns)
    process = pr.GapTime(pr.Exponential(rate=0.5), frailty=pr.GammaFrailty(pr.col("v")))
    np.testing.assert_allclose(loglik(process, data), np.log([1 / 16, 1 / 1.5**2]))
    with pytest.raises(pr.DataError, match=r"Subject 1.*constant within each subject"):
        loglik(process, intervals((1, 0, 1, 1, 1), (1, 1, 2, 1, 2), columns=columns))


@pytest.mark.parametrize(("population", "survival"), [("entry", 1 / 2), ("origin", 2 / 3)])
def test_the_simulator_follows_the_population(population, survival):
    death = pr.Clock("death", pr.Exponential(rate=0.5), "alive", "dead")
    process = pr.MultiState([death], frailty=pr.GammaFrailty(1, population=population))
    data = pr.EventData.from_intervals(windows(10_000, 4).to_frame().assign(start=2))
    assert_mean(event_counts(pr.simulate(process, data, 1)) == 0, survival)


@pytest.mark.parametrize("power", [None, {"event": 1}])
def test_frailties_follow_their_conditional_law(power):
    process = pr.GapTime(pr.Exponential(rate=0.5), frailty=pr.GammaFrailty(4, power=power))
    data = pr.EventData.from_times({"A": [1, 2, 3], "B": []}, 4)
    draws = pr.frailties(**fixed_model(process, data, draws=2000))[0]
    for subject, events in [("A", 3), ("B", 0)]:
        law = stats.gamma(0.25 + events, scale=1 / 2.25)
        assert stats.kstest(draws.sel(subject=subject), law.cdf).pvalue > 1e-3


@pytest.mark.slow
def test_integrated_and_latent_models_agree_on_cgd():
    fits = {}
    for kind in ("integrated", "latent"):
        with pm.Model(coords=CGD.coords()):
            hazard = pr.Weibull(pm.LogNormal("shape", 0, 0.5), pm.LogNormal("scale", 5.5, 1))
            log_hr, variance = pm.Normal("treat") * pr.col("treat"), pm.Gamma("variance", 4, 4)
            frailty = pr.GammaFrailty(variance)
            if kind == "latent":
                u = pm.Gamma("frailty", 1 / variance, 1 / variance, dims="subject")
                log_hr, frailty = log_hr + pt.log(u)[pr.index("subject")], None
            pr.RecurrentPath("path", pr.GapTime(hazard, log_hr, frailty=frailty), observed=CGD)
            idata = pm.sample(2000, chains=2, target_accept=0.9, **QUIET)
            fits[kind] = idata.posterior.to_dataset()
            if kind == "integrated":
                fits[kind]["frailty"] = pr.frailties(idata)
                pm.compute_log_likelihood(idata, progressbar=False)
                assert az.loo(idata, pointwise=True).pareto_k.max() < 0.7
    a, b = fits.values()
    z = (a.mean(["chain", "draw"]) - b.mean(["chain", "draw"])) / np.hypot(az.mcse(a), az.mcse(b))
    assert max(abs(z[name]).max() for name in z) < 4
