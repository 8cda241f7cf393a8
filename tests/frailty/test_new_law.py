"""A frailty law from outside the package, which gives nothing but its density."""

import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import (
    BACKENDS,
    assert_mean,
    event_counts,
    fixed_model,
    loglik,
    value_and_gradient,
    windows,
)
from random_processes import RandomProcess, read
from scipy import stats
from slow_evaluator import loglikelihood

import pymc_recurrent as pr


class InverseGaussian(pr.Frailty):
    @staticmethod
    def log_density(x, variance):
        return -(pt.log(2 * np.pi * variance) + x) / 2 - (pt.cosh(x) - 1) / variance


def laplace(variance, exposure):
    """Give E[exp(-u exposure)]."""
    return np.exp((1 - np.sqrt(1 + 2 * variance * exposure)) / variance)


def poisson(rate, variance, **options):
    return pr.GapTime(pr.Exponential(rate=rate), frailty=InverseGaussian(variance, **options))


@pytest.mark.parametrize("seed", [1, 2, 3, 7])
def test_the_likelihood_matches_the_slow_evaluator(seed):
    model = RandomProcess.draw(seed)
    frame, process = model.frame(seed, whole=True), model.process()
    power = {clock.event: -0.5 if clock.event == "q" else 1.0 for clock in model.clocks}
    process.frailty = InverseGaussian(0.7, power={"q": -0.5} if "q" in power else None)
    truth = [
        loglikelihood(model.walk(), own.to_dict("records"), ("InverseGaussian", 0.7, power))
        for _, own in frame.groupby("id")
    ]
    np.testing.assert_allclose(loglik(process, read(frame)), truth, rtol=0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("mode", BACKENDS)
def test_the_gradient_matches_the_laplace_transform(mode):
    value, gradient = value_and_gradient(lambda x: poisson(x[0], x[1]), windows(2, 3), 2, mode)(
        point := np.array([0.5, 0.8])
    )

    def truth(x):
        return 2 * np.log(laplace(x[1], 3 * x[0]))

    assert value == pytest.approx(truth(point), abs=1e-7)
    slopes = [(truth(point + h) - truth(point - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(gradient, slopes, atol=1e-6)


def test_simulated_counts_have_its_moments():
    counts = event_counts(pr.simulate(poisson(2, 0.8), windows(40_000, 1), random_seed=1))
    assert_mean(counts, 2)
    assert_mean(counts * (counts - 1), 4 * 1.8)
    # A gamma frailty of this variance gives 0.303, which is 16 standard errors away.
    assert_mean(counts == 0, laplace(0.8, 2))


def test_forecasts_draw_it_given_each_path():
    data = pr.EventData.from_times({"A": [0.5, 1, 2.5], "B": []}, end=3)
    fit, variance = fixed_model(poisson(0.5, 0.8), data, draws=1500), 0.8
    # Given n events and an exposure H, it is a generalised inverse Gaussian.
    a, b = 1 / variance + 2 * 1.5, 1 / variance
    laws = [stats.geninvgauss(n - 0.5, np.sqrt(a * b), scale=np.sqrt(b / a)) for n in (3, 0)]
    for draws, law in zip(pr.frailties(**fit).values[0].T, laws, strict=True):
        assert stats.kstest(draws, law.cdf).pvalue > 0.001
    ahead = pr.forecast(horizon=2, **fit).squeeze()
    assert_mean(ahead["expected_count"], [law.mean() for law in laws])
    assert_mean(ahead["probability"][:, 1], 1 - laplace(variance, 2.5) / laplace(variance, 1.5))


@pytest.mark.slow
def test_curves_use_its_moments():
    data = pr.EventData.from_times([1], end=3, events="e")
    mean = pr.mean_cumulative(times=4, **fixed_model(poisson(0.5, 0.8, power={"e": 2}), data))
    assert mean.item() == pytest.approx(2 * 1.8, rel=1e-6)


@pytest.mark.parametrize(
    ("density", "message"),
    [
        (lambda x, s: -pt.square(x / s) / 2, r"integrates to 5\.01.*, not 1"),
        (lambda x, s: -pt.log(np.pi * s * (1 + pt.square(x / s))), "not concave"),
    ],
)
def test_a_density_that_would_give_wrong_answers_is_refused(density, message):
    with pytest.raises(ValueError, match=message):
        type("Wrong", (pr.Frailty,), {"log_density": staticmethod(density)})(0.5)
