"""Hazards that the user writes."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import PYTHON, fixed_model, intervals, loglik, windows

import pymc_recurrent as pr


def step(age):
    return pt.log(pt.switch(age > 365, 0.3, 0.1))


@pytest.mark.parametrize(
    ("log_hazard", "cumulative", "message"),
    [
        (lambda t: pt.log(2 * t), lambda t: t**2 / 2, "slope is 0.5 times"),
        (lambda t: pt.log(2 * t), lambda t: -(t**2), "slope is -1 times"),
        (lambda t: pt.log(2 * t), lambda t: 1.001 * t**2, "slope is 1.001 times"),
        (lambda t: pr.col("x") + 0 * t, lambda t: t, "slope"),
        (lambda t: pt.log(2 * t / 1e12), lambda t: t**2 / 2e12, "slope"),
        (lambda t: pt.log(pr.col("x")), lambda t: t, "slope"),
        (lambda t: pr.col("x"), lambda t: t * pt.exp(pr.col("y")), "slope"),
        (lambda t: pt.constant([0.0, 1.0])[pr.index("g")], lambda t: t, "slope"),
        (step, lambda t: 0.1 * t, "slope is 0.333333 times"),
        (step, lambda t: pt.switch(t > 365, 0.3, 0.1) * t, "jumps at age 365"),
    ],
)
def test_a_cumulative_hazard_that_does_not_match_is_refused(log_hazard, cumulative, message):
    with pytest.raises(ValueError, match=message):
        pr.Custom(log_hazard, cumulative)


def test_a_mismatch_is_found_whatever_the_prior_and_the_remedy_works():
    with pm.Model():
        k, beta = pm.HalfFlat("k"), pm.Normal("beta", shape=2)

        def log_hazard(t):
            return pt.log(k) + (k - 1) * pt.log(t) + pr.cols(["a", "b"]) @ beta

        with pytest.raises(ValueError, match="leave it out"):
            pr.Custom(log_hazard, lambda t: t**k)
        for cumulative in (None, lambda t: t**k * pt.exp(pr.cols(["a", "b"]) @ beta)):
            process = pr.GapTime(pr.Custom(log_hazard, cumulative))
            graph = pr.path_loglikelihood(process, windows(1, 3, a=1, b=2))
            assert graph.eval({k: 2, beta: [1, -1]}, mode=PYTHON) == pytest.approx(-9 / np.e)


@pytest.mark.parametrize(
    ("log_hazard", "cumulative", "exact"),
    [
        (lambda t: pt.log(2 * t), lambda t: t**2 + 3, lambda t: t**2),
        (lambda t: 0.01 * t, lambda t: 100 * pt.exp(0.01 * t), lambda t: 100 * np.expm1(t / 100)),
        (lambda t: -t, lambda t: -pt.exp(-t), lambda t: -np.expm1(-t)),
        (lambda t: pt.log(2 + pt.sin(t)), lambda t: 2 * t - pt.cos(t),
         lambda t: 2 * t + 1 - np.cos(t)),
        (lambda t: pt.log(0.01) + 0 * t, lambda t: -pt.log(1 - (1 - pt.exp(-0.01 * t))),
         lambda t: 0.01 * t),
        (step, lambda t: 0.1 * t + 0.2 * pt.maximum(t - 365, 0),
         lambda t: 0.1 * t + 0.2 * np.maximum(t - 365, 0)),
    ],
)  # fmt: skip
def test_a_matching_cumulative_hazard_is_used_up_to_its_constant(log_hazard, cumulative, exact):
    start, stop = np.array([0, 1, 364.7, 0]), np.array([2, 3, 365.9, 400])
    data = intervals(*zip(range(4), start, stop, [0] * 4, strict=True))
    process, expected = (
        pr.CalendarTime(pr.Custom(log_hazard, cumulative)),
        exact(stop) - exact(start),
    )
    np.testing.assert_allclose(-loglik(process, data), expected, 1e-11, 1e-15)
    simulator = pr.residuals(**fixed_model(process, data))["expected"].values.ravel()
    np.testing.assert_allclose(simulator, expected, 1e-11, 1e-15)


def test_a_cumulative_hazard_that_holds_only_for_flags_never_decides():
    x = pr.col("x")
    process = pr.GapTime(pr.Custom(lambda t: x, lambda t: t * (1 + x * (np.e - 1))))
    assert loglik(process, windows(3, 1, x=[0, 1, 2])) == pytest.approx(-np.exp([0, 1, 2]))


def test_a_hazard_with_no_finite_integral_from_zero_is_impossible_there():
    process = pr.CalendarTime(pr.Custom(lambda t: -pt.log(t), pt.log))
    assert loglik(process, intervals((1, 0, 2, 0), (2, 1, 2, 0))) == pytest.approx(
        [-np.inf, -np.log(2)]
    )


def test_custom_with_a_time_ratio_scores_kept_ties():
    data, ratio = pr.EventData.from_times([1, 1, 3], end=4, ties="keep"), pt.dscalar()
    process = pr.GapTime(pr.Custom(lambda t: pt.log(0.5 + t)), log_time_ratio=ratio)
    ages = np.array([1, 0, 2, 1]) / 2
    expected = np.log((0.5 + ages[:3]) / 2).sum() - (0.5 * ages + ages**2 / 2).sum()
    graph = pr.path_loglikelihood(process, data)
    assert graph.eval({ratio: np.log(2)}, mode=PYTHON) == pytest.approx(expected)
    with pytest.raises(pr.DataError, match="0 or infinite"):
        loglik(pr.GapTime(pr.Custom(pt.log), log_time_ratio=ratio), data)


@pytest.mark.parametrize("kind", ["time", "custom", "cumulative"])
def test_a_prior_that_cannot_be_drawn(kind):
    with pm.Model():
        u = pm.ICAR("u", W=np.array([[0, 1], [1, 0]]))
        own = u[pr.index("subject")]
        cumulative = (lambda t: pt.exp(own) * pt.expm1(t)) if kind == "cumulative" else None
        process = pr.CalendarTime(pr.Custom(lambda t: own + t, cumulative))
        if kind == "time":
            process = pr.CalendarTime(pr.Exponential(rate=1), own + pr.time())
        graph = pr.path_loglikelihood(process, windows(2, 1))
    assert graph.eval({u: [1, -1]}, mode=PYTHON) == pytest.approx((1 - np.e) * np.exp([1, -1]))
