"""PyMC distributions as hazards."""

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from helpers import (
    BACKENDS,
    PYTHON,
    fixed_model,
    intervals,
    loglik,
    posterior,
    value_and_gradient,
    windows,
)
from scipy import stats

import pymc_recurrent as pr


@pytest.mark.parametrize("mode", BACKENDS)
def test_a_pymc_distribution_takes_terms_and_invalid_values(mode):
    def build(x):
        return pr.GapTime(pm.HalfCauchy.dist(x[0] * (1 + pr.count())))

    f = value_and_gradient(build, intervals((1, 0, 1, 1), (1, 1, 3, 0)), 1, mode)
    assert f([2.0])[0] == pytest.approx(
        stats.halfcauchy.logpdf(1, 0, 2) + stats.halfcauchy.logsf(2, 0, 4)
    )
    assert f([-2.0])[0] == -np.inf


PATH = pr.EventData.from_times([1, 2.5], end=4)


def log_normal(mu, size):
    return pt.exp(pm.Normal.dist(mu, 1, size=size))


def log_logistic(mu, size):
    return pt.exp(pm.Logistic.dist(mu, 1, size=size))


DERIVED = {
    "graph": lambda mu: pm.CustomDist.dist(mu, dist=log_normal),
    "family": lambda mu: pm.CustomDist.dist(
        mu, dist=lambda mu, size: pm.LogNormal.dist(mu, 1, size=size)
    ),
    "scaled": lambda mu: pm.CustomDist.dist(
        mu, dist=lambda mu, size: pt.exp(mu) * pm.LogNormal.dist(0, 1, size=size)
    ),
    "powered": lambda mu: pm.CustomDist.dist(
        mu, dist=lambda mu, size: pm.LogNormal.dist(mu / 3, 1 / 3, size=size) ** 3
    ),
    "closure": lambda mu: pm.CustomDist.dist(dist=lambda size: log_normal(mu, size)),
    "terms": lambda mu: pm.CustomDist.dist(mu * pr.col("x"), dist=log_normal),
    "functions": lambda mu: pm.CustomDist.dist(
        mu,
        logp=lambda t, mu: pm.logp(pm.LogNormal.dist(mu, 1), t),
        logcdf=lambda t, mu: pm.logcdf(pm.LogNormal.dist(mu, 1), t),
    ),
    "by hand": lambda mu: pr.Custom(
        lambda t: (
            pm.logp(log_normal(mu, None), t, warn_rvs=False)
            - pm.logccdf(log_normal(mu, None), t, warn_rvs=False)
        )
    ),
}


@pytest.mark.parametrize("name", DERIVED)
def test_a_derived_distribution_reads_the_posterior(name):
    with pm.Model() as model:
        process = pr.CalendarTime(DERIVED[name](pm.Normal("mu")))
        pr.RecurrentPath("path", process, observed=windows(1, 5, x=1))
    expected = -stats.norm.logsf(np.log(5), [-2, 3])
    result = pr.residuals(posterior(mu=[-2, 3]), model=model)["expected"]
    np.testing.assert_allclose(result.values.ravel(), expected, 1e-7)
    logp = model.compile_logp(model["path"], mode=PYTHON)
    with np.errstate(all="ignore"):
        assert logp({"mu": -2}) == pytest.approx(-expected[0])


def test_a_variable_of_another_model_is_refused():
    with pm.Model():
        process = pr.GapTime(pr.Exponential(rate=pm.Exponential("rate", 1)))
    with pm.Model() as model:
        pm.Exponential("rate", 1)
        with pytest.raises(ValueError, match=r"model\['rate'\]"):
            pr.RecurrentPath("path", process, observed=PATH)
        pr.RecurrentPath("path", pr.GapTime(pr.Exponential(rate=model["rate"])), observed=PATH)
    result = pr.residuals(posterior(rate=[2.0]), model=model)["expected"]
    assert result.item() == pytest.approx(8)


def test_a_log_cdf_that_does_not_match_its_density_is_refused():
    wrong = pm.CustomDist.dist(logp=lambda t: -t, logcdf=lambda t: pt.log1mexp(-2 * t))
    with pytest.raises(ValueError, match="does not match its logp"):
        pr.GapTime(wrong)


def weibull_sf(t, k, s):
    return mp.exp(-((t / s) ** k))


def wald_sf(t, mu, lam):
    root = mp.sqrt(lam / t)
    return mp.ncdf(root * (1 - t / mu)) - mp.exp(2 * lam / mu) * mp.ncdf(-root * (t / mu + 1))


def cut(sf, lower, upper=None):
    def result(t, *p):
        end = sf(mp.mpf(upper), *p) if upper else 0
        return (sf(max(t, mp.mpf(lower)), *p) - end) / (sf(mp.mpf(lower), *p) - end)

    return result


def mixed_sf(t, a, b):
    return weibull_sf(t, a, 1) / 4 + 3 * weibull_sf(t, 1.5, b) / 4


def normal_sf(t, a, b):
    return mp.ncdf((a - t) / b)


SHARES = [0.25, 0.75]
# A distribution and its survival, as functions of two parameters, and an age near exp(-700).
TAILS = {
    "mixture": (
        lambda a, b: pm.Mixture.dist(SHARES, [pm.Weibull.dist(a, 1), pm.Weibull.dist(1.5, b)]),
        mixed_sf, 235,
    ),
    "batched mixture": (
        lambda a, b: pm.Mixture.dist(SHARES, pm.Weibull.dist([a, 1.5], [1, b])), mixed_sf, 235
    ),
    "truncated normal": (
        lambda a, b: pm.TruncatedNormal.dist(a, b, lower=0), cut(normal_sf, 0), 113
    ),
    "two bounds": (
        lambda a, b: pm.TruncatedNormal.dist(a, b, lower=0.2, upper=113.1),
        cut(normal_sf, 0.2, 113.1), 113,
    ),
    "truncated weibull": (
        lambda a, b: pm.Truncated.dist(pm.Weibull.dist(a, b), lower=0.2), cut(weibull_sf, 0.2), 79
    ),
    "truncated logistic": (
        lambda a, b: pm.Truncated.dist(pm.Logistic.dist(a, b), lower=0),
        cut(lambda t, a, b: 1 / (1 + mp.exp((t - a) / b)), 0), 2100,
    ),
    "mixture of others": (
        lambda a, b: pm.Mixture.dist(
            [1 / a, 1 - 1 / a], [pm.TruncatedNormal.dist(2, b, lower=1), pm.Exponential.dist(b)]
        ),
        lambda t, a, b: cut(normal_sf, 1)(t, 2, b) / a + (1 - 1 / a) * mp.exp(-b * t), 233,
    ),
    "wald": (pm.Wald.dist, wald_sf, 1840),
    "pareto": (lambda a, b: pm.Pareto.dist(a, b / 30), lambda t, a, b: (b / 30 / t) ** a, 1e150),
    "half cauchy": (
        lambda a, b: pm.HalfCauchy.dist(a * b), lambda t, a, b: 2 * mp.atan(a * b / t) / mp.pi, 1e99
    ),
    "log-logistic": (
        lambda a, b: pm.CustomDist.dist(a * pt.log(b) / 3, dist=log_logistic),
        lambda t, a, b: 1 / (1 + t * mp.exp(-a * mp.log(b) / 3)), 1e300,
    ),
    "kumaraswamy": (
        lambda a, b: pm.Kumaraswamy.dist(a, 150 * b), lambda t, a, b: (1 - t**a) ** (150 * b), 0.88
    ),
}  # fmt: skip


def tail_case(name):
    """Give spells from the body to the far tail, and their log-likelihood as a function."""
    _, sf, far = TAILS[name]
    spells = [(0, 0.3, 1), (0, far / 3, 0), (0, far, 1), (0, far, 0), (far / 1.5, far, 1)]

    def exact(*p):
        def log_sf(t):
            return mp.log(sf(mp.mpf(t), *p)) if t else 0

        def log_hazard(t):
            return mp.log((log_sf(t) - log_sf(t * (1 + mp.mpf(1e-40)))) / (t * mp.mpf(1e-40)))

        return [log_sf(b) - log_sf(a) + (log_hazard(b) if fired else 0) for a, b, fired in spells]

    return intervals(*((i, *spell) for i, spell in enumerate(spells))), exact


@pytest.mark.parametrize("name", TAILS)
@mp.workdps(100)
def test_tails_of_pymc_distributions_against_mpmath(name):
    data, exact = tail_case(name)
    process, expected = pr.CalendarTime(TAILS[name][0](2.0, 3.0)), exact(mp.mpf(2), mp.mpf(3))
    np.testing.assert_allclose(loglik(process, data), np.array(expected, float), 1e-9)
    simulator = pr.residuals(**fixed_model(process, data))["expected"].values.ravel()
    np.testing.assert_allclose(-simulator[[1, 3]], np.array(expected, float)[[1, 3]], 1e-9)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("mixture", "JAX"), *((name, PYTHON) for name in ("two bounds", "wald", "kumaraswamy"))],
)
@mp.workdps(100)
@pytest.mark.slow
def test_gradients_in_those_tails(name, mode):
    data, exact = tail_case(name)

    def build(x):
        return pr.CalendarTime(TAILS[name][0](x[0], x[1]))

    if mode == "JAX":
        f = value_and_gradient(build, data, 2, mode)
    else:
        total = pr.path_loglikelihood(build(x := pt.dvector()), data).sum()
        f = np.errstate(all="ignore")(pytensor.function([x], [total, pt.grad(total, x)], mode=mode))
    a, b, h = mp.mpf(2), mp.mpf(3), mp.mpf(1e-15)
    slopes = [(sum(exact(*p)) - sum(exact(a, b))) / h for p in [(a + h, b), (a, b + h)]]
    np.testing.assert_allclose(f([2.0, 3.0])[1], np.array(slopes, float), 1e-7)
    assert f([2.0, -3.0])[0] == -np.inf


@pytest.mark.parametrize(
    ("build", "cdf"),
    [
        (lambda: TAILS["mixture"][0](2, 3), lambda t: 1 - mixed_sf(t, 2, 3)),
        (lambda: pm.Uniform.dist(1, 3), stats.uniform(1, 2).cdf),
        (lambda: pm.TruncatedNormal.dist(2, 1, lower=1, upper=4), stats.truncnorm(-1, 2, 2).cdf),
    ],
)
def test_simulation_from_mixed_and_bounded_distributions(build, cdf):
    once = pr.MultiState([pr.Clock("e", build(), "a", "b")])
    stop = pr.simulate(once, windows(500, 50), 1).to_frame()["stop"]
    assert stats.kstest(stop, np.vectorize(lambda t: float(cdf(t)))).pvalue > 1e-3
