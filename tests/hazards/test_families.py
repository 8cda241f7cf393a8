"""One conformance suite for all families. A new family needs only an entry in FAMILIES."""

import mpmath
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import BACKENDS, intervals, loglik, value_and_gradient, windows
from reference_cases import SPELL_ROWS, score_spells
from scipy import integrate, stats
from slow_evaluator import BREAKS, HAZARDS, KNOTS

import pymc_recurrent as pr


def bathtub(a, b):
    return lambda age: pt.log(a / pt.sqrt(age) + b * age)


# Name: how to build it from a vector, valid values, and which of them must not be negative.
FAMILIES = {
    "Exponential": (lambda x: pr.Exponential(rate=x[0]), [0.6], [0]),
    "Weibull": (lambda x: pr.Weibull(x[0], x[1]), [0.7, 2], [0, 1]),
    "Gamma": (lambda x: pr.Gamma(x[0], x[1]), [2.5, 1.4], [0, 1]),
    "LogNormal": (lambda x: pr.LogNormal(x[0], x[1]), [0.3, 0.8], [1]),
    "LogLogistic": (lambda x: pr.LogLogistic(x[0], x[1]), [2.2, 1.5], [0, 1]),
    "Gompertz": (lambda x: pr.Gompertz(x[0], x[1]), [0.3, 0.4], [1]),
    "GeneralizedGamma": (lambda x: pr.GeneralizedGamma(x[0], x[1], x[2]), [0.4, 0.7, -0.6], [1]),
    "PiecewiseConstant": (lambda x: pr.PiecewiseConstant(x, BREAKS), [0.3, 0.9, 0.5], [0, 2]),
    "Spline": (lambda x: pr.Spline(x, KNOTS), [0.1, 0.5, 0.3, 0.7, 0.2], [0, 4]),
    "Custom": (lambda x: pr.Custom(bathtub(x[0], x[1])), [0.3, 0.2], [0, 1]),
}
each_family = pytest.mark.parametrize("name", FAMILIES)
SPELLS = intervals(
    (1, 0, 0.5, 1), (1, 0.5, 3, 0), (2, 0, 1, 0), (2, 1.5, 4, 1), (2, 4, 4.3, 1), (3, 0, 2, 1)
)


def true_hazard(name, values):
    whole = name in ("PiecewiseConstant", "Spline")
    return lambda age: HAZARDS[name](age, *([values] if whole else values))


def true_integral(hazard, a, b):
    kinks = [k for k in (*BREAKS, *KNOTS) if a < k < b]
    return integrate.quad(hazard, a, b, points=kinks or None, epsabs=1e-11)[0]


def test_every_family_is_in_the_suite():
    public = {name for name in pr.__all__ if isinstance(getattr(pr, name), type)}
    families = {name for name in public if issubclass(getattr(pr, name), pr.Hazard)}
    assert families == {*FAMILIES, "Hazard", "Excitation"}


@each_family
@pytest.mark.parametrize(("log_hr", "log_ratio"), [(0, 0), (0.4, 0), (0, -0.3)])
def test_value_with_each_kind_of_effect(name, log_hr, log_ratio):
    build, values, _ = FAMILIES[name]
    speed, base = np.exp(-log_ratio), true_hazard(name, values)
    spans = [(0, 0.5, 1), (0, 2.5, 0), (0, 1, 0), (1.5, 4, 1), (0, 0.3, 1), (0, 2, 1)]
    expected = sum(
        fired * (np.log(base(speed * b) * speed) + log_hr)
        - np.exp(log_hr) * true_integral(base, speed * a, speed * b)
        for a, b, fired in spans
    )
    process = pr.GapTime(build(np.array(values)), log_hr, log_ratio)
    assert loglik(process, SPELLS).sum() == pytest.approx(expected, abs=1e-8)


@each_family
@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.slow
def test_gradient_and_invalid_parameters(name, mode):
    build, values, restricted = FAMILIES[name]
    values, steps = np.array(values, float), np.eye(len(values))
    f = value_and_gradient(lambda x: pr.GapTime(build(x)), SPELLS, len(values), mode)
    differences = [(f(values + 1e-6 * e)[0] - f(values - 1e-6 * e)[0]) / 2e-6 for e in steps]
    np.testing.assert_allclose(f(values)[1], differences, rtol=1e-6, atol=1e-7)
    for k in range(len(values)):
        for bad in [np.nan, np.inf, *[-1.0] * (k in restricted)]:
            assert f(np.where(steps[k], bad, values))[0] == -np.inf, (k, bad)
        for extreme in (1e-300, 1e300, 0.0, -1e300):
            assert f(np.where(steps[k], extreme, values))[0] < np.inf, (k, extreme)


@each_family
def test_simulating_from_invalid_parameters_raises(name):
    build, values, restricted = FAMILIES[name]
    values = np.where(np.arange(len(values)) == restricted[0], -1.0, values)
    with pytest.raises(ValueError, match="Subject 0 has an invalid hazard"):
        pr.simulate(pr.GapTime(build(values)), windows(3, 5), 1)


@each_family
@pytest.mark.parametrize("age", [0, 2.5])
def test_simulation_from_any_age(name, age):
    build, values, _ = FAMILIES[name]
    clock = pr.Clock("e", build(np.array(values)), "a", "b", "calendar", 0.3, -0.2)
    data = intervals(*((i, age, 1e3, 0) for i in range(4000)))
    stop = pr.simulate(pr.MultiState([clock]), data, 2).to_frame()["stop"]
    edges = np.quantile(stop, np.linspace(0.1, 0.9, 9))
    hazard, speed = true_hazard(name, values), np.exp(0.2)
    survival = np.exp([-np.exp(0.3) * true_integral(hazard, speed * age, speed * t) for t in edges])
    assert stats.chisquare(np.full(10, 400), -4000 * np.diff([1, *survival, 0])).pvalue > 1e-3


def model_of(name):
    build, values, _ = FAMILIES[name]
    data = pr.simulate(pr.GapTime(build(np.array(values))), windows(40, 5), 1)
    with pm.Model() as model:
        z = pm.Normal("z", 0, 0.3, shape=len(values))
        pr.RecurrentPath("path", pr.GapTime(build(values * pt.exp(z))), observed=data)
    return model


@each_family
@pytest.mark.slow
def test_both_samplers_agree_with_the_laplace_approximation(name):
    """An object-mode fallback would warn, and warnings are errors."""
    with model_of(name):
        options = {"return_inferencedata": True, "jitter": False, "progressbar": False}
        found = pm.find_MAP(compute_hessian=True, **options)
        mode, sd = (
            found.posterior["z"].values.ravel(),
            np.diag(found.fit["covariance_matrix"]) ** 0.5,
        )
        for sampler in ("nutpie", "numpyro"):
            options = {"nuts_sampler": sampler, "progressbar": False, "random_seed": 1}
            z = pm.sample(400, tune=300, chains=1, **options).posterior["z"].values[0]
            np.testing.assert_allclose((z.mean(0) - mode) / sd, 0, atol=0.6)
            np.testing.assert_allclose(z.std(0) / sd, 1, atol=0.3)


def check_rows(rows, mode):
    (values, truth), gradients = score_spells(rows, mode)
    narrow = [row["regime"] == "narrow_window" for row in rows]
    np.testing.assert_allclose(values, truth, rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(*gradients, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(values[narrow], truth[narrow], rtol=1e-8)


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.parametrize("family", SPELL_ROWS)
@pytest.mark.slow
def test_single_spells_against_mpmath(family, mode):
    check_rows(SPELL_ROWS[family], mode)


def mp_loglik(family, start, stop, fired, *p):
    def log_density_and_survival(t):
        if family == "LogNormal":
            w = (mpmath.log(t) - p[0]) / p[1]
            return mpmath.log(mpmath.npdf(w) / p[1] / t), mpmath.log(mpmath.ncdf(-w))
        if family == "Gamma":
            k, x, slope, upper = p[0], p[1] * t, 1, True
        else:
            k, slope, upper = p[2] ** -2, abs(p[2]) / p[1], p[2] > 0
            x = k * mpmath.exp(p[2] * (mpmath.log(t) - p[0]) / p[1])
        tail = mpmath.gammainc(k, *((x, mpmath.inf) if upper else (0, x)), regularized=True)
        return k * mpmath.log(x) - x - mpmath.loggamma(k) + mpmath.log(slope / t), mpmath.log(tail)

    density, survival = log_density_and_survival(mpmath.mpf(stop))
    before = log_density_and_survival(mpmath.mpf(start))[1] if start else 0
    return (density if fired else survival) - before


@pytest.mark.parametrize("family", ["Gamma", "LogNormal", "GeneralizedGamma"])
@pytest.mark.slow
def test_random_hard_spells_against_mpmath(family):
    rng, rows = np.random.default_rng(1), []
    for _ in range(60):
        mu, sigma, q = (
            rng.normal(0, 3),
            np.exp(rng.normal()),
            rng.choice([-1, 1]) * np.exp(rng.normal(-0.5)),
        )
        params = {"mu": mu, "sigma": sigma} | ({"q": q} if family == "GeneralizedGamma" else {})
        stop = np.exp(mu + sigma * rng.normal(0, 3) / max(1, abs(q)))
        if family == "Gamma":
            params = {"shape": np.exp(rng.normal(0, 2.5)), "rate": np.exp(-mu)}
            stop = (
                np.exp(mu)
                * max(params["shape"], 1)
                * np.exp(rng.normal(0, 2) / max(params["shape"], 1) ** 0.5)
            )
        start = stop * rng.choice([0, rng.random(), 1 - 10 ** rng.uniform(-10, -1)])
        spell, p = (family, start, stop, rng.random() < 0.5), list(map(mpmath.mpf, params.values()))
        with mpmath.workdps(60):
            value, grad = mp_loglik(*spell, *p), {}
            for k, name in enumerate(params):
                moved = [x + 1e-25 * abs(x) * (i == k) for i, x in enumerate(p)]
                grad[name] = float((mp_loglik(*spell, *moved) - value) / (moved[k] - p[k]))
        regime = "narrow_window" if start > 0.9 * stop and abs(value) > 1e-30 else "other"
        row = dict(zip(["family", "age_in", "age_out", "fired"], spell, strict=True))
        rows.append(
            row | {"params": params, "loglik": float(value), "grad": grad, "regime": regime}
        )
    check_rows(rows, "NUMBA")


@pytest.mark.parametrize(
    ("general", "special"),
    [
        (pr.Weibull(1, 2), pr.Exponential(scale=2)),
        (pr.Gamma(1, 0.5), pr.Exponential(scale=2)),
        (pr.Gompertz(0, 0.5), pr.Exponential(rate=0.5)),
        (pr.PiecewiseConstant([0.5] * 3, BREAKS), pr.Exponential(rate=0.5)),
        (pr.Spline(0.5 * pr.flat_weights([0.4, 1, 3]), [0.4, 1, 3]), pr.Exponential(rate=0.5)),
        (pr.GeneralizedGamma(0.3, 0.8, 0), pr.LogNormal(0.3, 0.8)),
        (pr.GeneralizedGamma(np.log(2), 0.5, 1), pr.Weibull(2, 2)),
        (pr.GeneralizedGamma(np.log(2), 0.5, 0.5), pr.Gamma(4, 2)),
        (pr.Custom(lambda t: pt.log(0.1) - 0.9 * pt.log(t)), pr.Weibull(0.1, 1)),
        (pr.Custom(lambda t: pt.log(2 * t), lambda t: t**2), pr.Weibull(2, 1)),
    ],
    ids=repr,
)
def test_general_families_reduce_to_special_ones(general, special):
    np.testing.assert_allclose(
        *(loglik(pr.GapTime(h), SPELLS) for h in (general, special)), rtol=1e-9
    )


@pytest.mark.parametrize(
    ("build", "truth"),
    [
        (lambda: pm.Exponential.dist(0.5), stats.expon(scale=2)),
        (lambda: pm.Weibull.dist(1.5, 2), stats.weibull_min(1.5, scale=2)),
        (lambda: pm.Gamma.dist(2.5, 1.5), stats.gamma(2.5, scale=1 / 1.5)),
        (lambda: pm.LogNormal.dist(0.25, 0.75), stats.lognorm(0.75, scale=np.exp(0.25))),
        (lambda: pm.InverseGamma.dist(3, 2), stats.invgamma(3, scale=2)),
        (lambda: pm.HalfNormal.dist(2), stats.halfnorm(scale=2)),
        (lambda: pm.HalfCauchy.dist(2), stats.halfcauchy(scale=2)),
        (lambda: pm.Wald.dist(2, 3), stats.invgauss(2 / 3, scale=3)),
        (lambda: pm.TruncatedNormal.dist(1, 2, lower=0), stats.truncnorm(-0.5, np.inf, 1, 2)),
    ],
)
def test_a_pymc_distribution_serves_as_a_hazard(build, truth):
    expected = truth.logpdf([0.5, 4, 0.3, 2]).sum() + truth.logsf([2.5, 1]).sum() - truth.logsf(1.5)
    assert loglik(pr.GapTime(build()), SPELLS).sum() == pytest.approx(expected, abs=1e-7)
    once = pr.MultiState([pr.Clock("e", build(), "a", "b")])
    stop = pr.simulate(once, windows(500, 30), 1).to_frame()["stop"]
    assert stats.kstest(stop[stop < 30], lambda t: truth.cdf(t) / truth.cdf(30)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pr.GapTime(pm.Normal.dist()), "positive times"),
        (lambda: pr.GapTime(pm.Poisson.dist(2)), "positive times"),
        (lambda: pr.GapTime(0.3), "Exponential"),
        (lambda: pr.Exponential(0.3), "positional"),
        (lambda: pr.Weibull(2, np.ones((5, 2)) @ pt.dvector()), r"pr\.cols"),
        (lambda: pr.Weibull(2, pr.col("x") - pr.col("x").mean()), "one subject's"),
        (lambda: pr.Weibull(2, pr.col("x") / (2 * pr.col("x")).std()), "one subject's"),
        (lambda: pr.Weibull(2, pr.count() / pr.count().max()), "one subject's"),
        (lambda: pr.Weibull(2, ((x := pr.cols(["a", "b"])) - x.mean(0)).sum()), "one subject's"),
        (lambda: pr.GapTime(pr.Weibull(2, 1), pr.col("x") == 1), r"pt\.eq"),
        (lambda: pr.Weibull(2, "age"), r"pr\.col\('age'\)"),
        (lambda: pr.PiecewiseConstant([1, 2], [1, 2]), "needs 3 values"),
        (lambda: pr.Spline(np.ones(5), [0, 2, 1]), "increasing"),
        (lambda: pr.Hawkes(1, 1, pr.count()), "constant"),
    ],
)
def test_misuse_is_refused_with_the_spelling_that_works(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
