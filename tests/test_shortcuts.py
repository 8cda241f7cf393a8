"""A shortcut gives the general method's answer, or is not taken."""

import numpy as np
import pytensor.tensor as pt
import pytest
from formula_cases import loglik_at, model_of, random_values
from helpers import (
    BACKENDS,
    assert_mean,
    event_counts,
    fixed_model,
    loglik,
    times,
    value_and_gradient,
    windows,
)
from scipy import stats

import pymc_recurrent as pr

DATA = times([2, 5, 9], end=10)


class Raised:
    """Adds 0.5 to a family's hazard."""

    def log_hazard(self, age):
        return pt.log(pt.exp(super().log_hazard(age)) + 0.5)


class RaisedWeibull(pr.Weibull):
    def log_hazard(self, age):
        return pt.log(pt.exp(super().log_hazard(age)) + 0.5)

    def integral(self, span):
        return super().integral(span) + 0.5 * span.width


def test_a_subclass_does_not_inherit_a_kernel():
    assert loglik(pr.GapTime(RaisedWeibull(2, 4)), DATA) == pytest.approx(-7.30, abs=0.005)


FAMILIES = {
    pr.Exponential: {"rate": 0.3},
    pr.Weibull: {"shape": 2, "scale": 4},
    pr.LogLogistic: {"shape": 2, "scale": 4},
    pr.Gamma: {"shape": 2, "rate": 1},
    pr.Gompertz: {"shape": 0.1, "rate": 0.2},
    pr.PiecewiseConstant: {"rates": [0.1, 0.4], "breaks": [2.5]},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_subclass_with_only_a_log_hazard_is_what_that_says(family):
    own = type("Own", (Raised, family), {})(**FAMILIES[family])
    # Times are twice as long, so the hazard is raised by a quarter.
    stretch = {"log_time_ratio": np.log(2)}
    both = [
        pr.Clock("event", family(**FAMILIES[family]), **stretch),
        pr.Clock("event", pr.Exponential(rate=0.25)),
    ]
    found, expected = pr.GapTime(own, **stretch), pr.MultiState(both)
    np.testing.assert_allclose(loglik(found, DATA), loglik(expected, DATA), rtol=1e-8)
    risks = (pr.cumulative_incidence(times=2, **fixed_model(x, DATA)) for x in (found, expected))
    np.testing.assert_allclose(*risks, atol=0.005)


def test_a_subclass_is_not_simulated_by_its_parents_formula():
    counts = event_counts(pr.simulate(pr.CalendarTime(RaisedWeibull(2, 4)), windows(2000, 4), 1))
    assert_mean(counts, 3)


def test_a_subclass_keeps_its_formula_under_default_priors():
    own, plain = (
        model_of(pr.GapTime(x())) for x in (type("Own", (Raised, pr.Spline), {}), pr.Spline)
    )
    values = random_values(plain)
    assert not np.isclose(loglik_at(own, values), loglik_at(plain, values)).any()


class Doubled(pr.GammaFrailty):
    """Its mean is 2."""

    @staticmethod
    def log_density(x, spread):
        shift = np.log(2) / pr.GammaFrailty.scale(spread)
        return pr.GammaFrailty.log_density(x - shift, spread)


def test_a_subclass_of_a_frailty_does_not_inherit_closed_forms():
    found = pr.CalendarTime(pr.Exponential(rate=0.2), frailty=Doubled(0.5))
    expected = pr.CalendarTime(pr.Exponential(rate=0.4), frailty=pr.GammaFrailty(0.5))
    np.testing.assert_allclose(loglik(found, DATA), loglik(expected, DATA), rtol=1e-6)
    assert pr.mean_cumulative(times=10, **fixed_model(found, DATA)).item() == pytest.approx(4)
    ahead = pr.forecast(horizon=1, **fixed_model(found, DATA, 500))["expected_count"]
    assert_mean(ahead.values.ravel(), 0.4 * stats.gamma(2 + 3, scale=1 / (2 + 4)).mean())


@pytest.mark.slow
@pytest.mark.parametrize("mode", BACKENDS)
def test_a_hypergeometric_function_far_below_zero(mode):
    """The hazard is 1 / (1 + (age / scale) ** 2), and its integral is an arctangent."""

    def process(theta):
        def cumulative(age):
            return age * pt.hyp2f1(0.5, 1.0, 1.5, -pt.square(age / theta[0]))

        return pr.GapTime(pr.Custom(lambda age: -pt.log1p(pt.square(age / theta[0])), cumulative))

    def expected(scale):
        gaps = np.array([2, 3, 4, 1]) / scale
        return -np.log1p(gaps[:3] ** 2).sum() - scale * np.arctan(gaps).sum()

    value, gradient = value_and_gradient(process, DATA, 1, mode)([0.05])
    assert value == pytest.approx(expected(0.05))
    assert gradient == pytest.approx((expected(0.050001) - expected(0.049999)) / 2e-6, rel=1e-5)


@pytest.mark.slow
def test_a_large_forecast_is_in_double_precision():
    fit = fixed_model(pr.CalendarTime(pr.Exponential(rate=0.5)), windows(5000, 1), 2000)
    chance = pr.forecast(horizon=[1, 4], **fit)["probability"]
    assert chance.nbytes * 3.5 > 2**29 and chance.dtype == np.float64
    found = chance.mean(["chain", "draw", "subject"]).squeeze()
    np.testing.assert_allclose(found, -np.expm1([-0.5, -2]))
