"""Frailty integrated out, and hierarchies that are sampled."""

from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import (
    BACKENDS,
    assert_mean,
    by_subject,
    event_counts,
    fixed_model,
    illness_death,
    intervals,
    loglik,
    posterior,
    value_and_gradient,
    windows,
)
from scipy import special, stats

import pymc_recurrent as pr

QUIET = {"progressbar": False, "random_seed": 1}
CGD = pr.EventData.from_intervals(pr.load_data("cgd"))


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


def nested(n, centres, end):
    return windows(n, end, centre=np.arange(n) % centres, x=np.random.default_rng(0).normal(size=n))


def subjects_within_centres():
    effects = pm.Normal("truth", 0, 0.7, dims="centre")[pr.index("centre")]
    effects += 0.3 * pm.Normal("z", dims="subject")[pr.index("subject")]
    return pr.GapTime(pr.Weibull(1.5, 1), effects)


def a_shape_for_each_unit():
    log_shape = pm.Normal("truth", 0.5, 0.4, dims="centre")
    return pr.GapTime(pr.Weibull(pt.exp(log_shape)[pr.index("centre")], 1))


def random_slopes():
    slope = pm.Normal("truth", 0.3, 0.5, dims="centre")
    return pr.GapTime(pr.Weibull(1.5, 1), slope[pr.index("centre")] * pr.col("x"))


def correlated_across_transitions():
    chol, *_ = pm.LKJCholeskyCov("cov", n=3, eta=2, sd_dist=pm.Gamma.dist(20, 25))
    z = pm.Normal("z", dims=("centre", "move"))
    u = pm.Deterministic("truth", z @ chol.T, dims=("centre", "move"))[pr.index("centre")]
    return illness_death(
        *(pr.Weibull(1.5, scale * pt.exp(u[k])) for k, scale in enumerate([1, 2, 1]))
    )


@pytest.mark.parametrize(
    "build",
    [subjects_within_centres, a_shape_for_each_unit, random_slopes, correlated_across_transitions],
)
@pytest.mark.slow
def test_sampled_hierarchies_recover_their_effects(build):
    blank = nested(400, 8, 4)
    coords = blank.coords("centre") | {"move": range(3)}
    with pm.Model(coords=coords) as generator:
        path = pr.RecurrentPath("path", build(), data=blank)
        value, truth = pm.draw([path, generator["truth"]], random_seed=2)
    with pm.Model(coords=coords):
        pr.RecurrentPath("path", build(), observed=pr.as_data(path, value))
        draws = pm.sample(400, tune=400, chains=1, **QUIET).posterior["truth"].values[0]
    assert np.abs((draws.mean(0) - truth) / draws.std(0)).max() < 4
    assert draws.std(0).mean() < truth.std() / 3


def test_index_follows_the_models_coordinate():
    data = nested(4, 2, 1)
    with pm.Model(coords={"site": [5, 1, 0]}) as model:
        log_rate = pm.Normal("u", dims="site")[pr.index("centre", dim="site")]
        process = pr.GapTime(pr.Exponential(rate=1), log_rate)
        with pytest.raises(
            ValueError, match="counts among 2 labels, but indexes a variable of length 3"
        ):
            pr.path_loglikelihood(
                pr.GapTime(pr.Exponential(rate=1), model["u"][pr.index("centre")]), data
            )
    value = pr.path_loglikelihood(process, data).eval({model["u"]: np.log([9, 2, 3])})
    np.testing.assert_allclose(value, [-3, -2, -3, -2])
    with pytest.raises(
        pr.DataError, match="Subject 2 has centre 2, which is not in the coordinate"
    ):
        pr.path_loglikelihood(process, nested(4, 3, 1))


def test_index_refuses_a_variable_along_other_labels():
    with pm.Model(coords={"site": [1, 0]}), pytest.raises(ValueError, match="dim='site'"):
        log_hr = (2 * pm.Normal("u", dims="site"))[pr.index("centre")]
        pr.path_loglikelihood(pr.GapTime(pr.Exponential(rate=1), log_hr), nested(4, 2, 1))


def test_new_labels_are_refused_or_sampled():
    data, new = nested(4, 2, 1), pd.DataFrame({"centre": [0, 7, 8, 9]})
    with pm.Model(coords=data.coords("centre")):
        effect = pm.HalfNormal("sd") * pm.Normal("z", dims="centre")
        pr.RecurrentPath(
            "path", pr.GapTime(pr.Exponential(rate=1), effect[pr.index("centre")]), data
        )
        idata = posterior(
            z=np.tile([3, 1], (1000, 1)), sd=0.5, dims={"z": ["centre"]}, coords={"centre": [1, 0]}
        )
        with pytest.raises(pr.DataError, match='new_levels="sample"'):
            pr.mean_cumulative(idata, 1, data=new)
        effects = np.log(
            pr.mean_cumulative(idata, 1, "centre", data=new, new_levels="sample").squeeze()
        )
    np.testing.assert_allclose(effects[:, 0], 0.5)
    assert stats.kstest(effects[:, 1:].values.ravel(), stats.norm(0, 0.5).cdf).pvalue > 1e-3
    assert np.abs(np.corrcoef(effects[:, 1:].T) - np.eye(3)).max() < 0.13


def test_effects_that_use_data_about_their_label_cannot_be_sampled():
    data = nested(4, 2, 1)
    with (
        pm.Model(coords=data.coords("centre")),
        pytest.raises(ValueError, match="depend on the label"),
    ):
        effect = pm.Normal("z", dims="centre") + np.array([0, 5])
        pr.RecurrentPath(
            "path", pr.GapTime(pr.Exponential(rate=1), effect[pr.index("centre")]), data
        )
        idata = posterior(z=np.zeros((2, 2)), dims={"z": ["centre"]})
        pr.mean_cumulative(idata, 1, data=pd.DataFrame({"centre": [7]}), new_levels="sample")
