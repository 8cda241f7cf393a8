"""Contrasts between values of a column."""

import numpy as np
import pytest
from helpers import fixed_model, machine, windows

import pymc_recurrent as pr

X = np.array([0, 0, 1, 2])
DATA = windows(4, 3, treat=[0, 1, 1, 1], x=X, unread=1)
LOG_HR = -0.7 * pr.col("treat") + 0.5 * pr.col("x")


def test_a_contrast_averages_over_the_same_subjects():
    fit = fixed_model(pr.SingleEvent(pr.Exponential(rate=0.2), LOG_HR), DATA)
    result = pr.contrast(
        quantity=pr.cumulative_incidence, times=2, column="treat", values=[0, 2, 1], **fit
    )
    risk = [np.mean(1 - np.exp(-0.4 * np.exp(0.5 * X - 0.7 * treat))) for treat in (0, 2, 1)]
    assert result["value"].dims == ("chain", "draw", "treat", "event", "time")
    np.testing.assert_allclose(result["value"].squeeze(), risk)
    assert result["difference"].item() == pytest.approx(risk[2] - risk[0])
    assert result["ratio"].item() == pytest.approx(risk[2] / risk[0])


def test_simulated_values_share_their_random_numbers():
    fit = fixed_model(machine(scale=2 + 1e-9 * pr.col("treat"), frailty=pr.GammaFrailty(1)), DATA)
    options = {"by": "x", "n_paths": 5, "random_seed": np.random.default_rng(1)}
    result = pr.contrast(
        fit["idata"], pr.time_in_state, 3, "treat", [0, 1], model=fit["model"], **options
    )
    assert result["difference"].sizes["x"] == 3
    np.testing.assert_allclose(result["difference"], 0, atol=1e-7)


@pytest.mark.parametrize(
    ("column", "values", "options", "message"),
    [
        ("unread", [0, 1], {}, "never reads a column 'unread'"),
        ("treat", [1], {}, "two or more"),
        ("treat", [0, 1], {"by": "treat"}, "leave out by="),
    ],
)
def test_a_contrast_that_would_mean_nothing_is_refused(column, values, options, message):
    idata, model = fixed_model(pr.GapTime(pr.Weibull(1, 2), LOG_HR), DATA).values()
    with pytest.raises(ValueError, match=message):
        pr.contrast(idata, pr.mean_cumulative, 2, column, values, model=model, **options)
