"""Residuals pass under the true model, and fail under a wrong one."""

import numpy as np
import pytest
from helpers import assert_mean, event_counts, fixed_model, rate, windows
from scipy import stats

import pymc_recurrent as pr


def residual_p_value(process, data):
    result = pr.residuals(**fixed_model(process, data))
    gaps = stats.CensoredData.right_censored(result["rescaled"].values.ravel(), result["censored"])
    x = np.array([0.1, 0.3, 0.6])
    distance = np.abs(stats.ecdf(gaps).sf.evaluate(x) - np.exp(-x)).max()
    return stats.kstest(result["completed"].values.ravel(), "expon").pvalue, distance, result


@pytest.mark.parametrize("frailty", [None, pr.GammaFrailty(1)])
def test_residuals_pass_under_the_true_model_with_heavy_censoring(frailty):
    process = pr.GapTime(pr.Weibull(3, 1), frailty=frailty)
    data = pr.simulate(process, windows(8000, np.random.default_rng(0).uniform(0.1, 1.2, 8000)), 1)
    p_value, distance, result = residual_p_value(process, data)
    assert result["censored"].mean() > 0.7
    assert p_value > 0.01 and distance < 0.03
    assert_mean(result["martingale"].values.ravel(), 0)
    assert result["observed"].values.ravel().tolist() == event_counts(data).tolist()


def test_residuals_fail_for_a_poisson_model_of_weibull_gaps():
    data = pr.simulate(pr.GapTime(pr.Weibull(3, 1)), windows(200, 3), 1)
    p_value, distance, _ = residual_p_value(pr.GapTime(rate(event_counts(data).mean() / 3)), data)
    assert p_value < 1e-10 and distance > 0.15
