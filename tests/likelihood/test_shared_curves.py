"""Spells that share a curve in time get the integrals that they would get alone."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from helpers import BACKENDS, loglik, read, value_and_gradient

import pymc_recurrent as pr
from pymc_recurrent.likelihood import quadrature

RNG, KNOTS = np.random.default_rng(0), [0, 1, 4, 9]
START = RNG.choice([0, 0, 1, 2.5], 100)
TABLE = pd.DataFrame({"id": range(100), "start": START, "event": RNG.integers(2, size=100)})
TABLE["stop"] = START + RNG.choice([1e-9, 3, 10], 100) * RNG.uniform(0.5, 1, 100)
DATA = read(TABLE.assign(arm=np.arange(100) % 2, x=RNG.normal(size=100)))


def process(theta):
    weights = pt.exp(theta[0] * np.array([1, -2, 0.5, 2, -1, 0]))
    bump = 3 * pt.exp(-pt.square((pr.time() - 3.3) * theta[2]))
    log_hr = theta[1] * pr.col("x") + (theta[1] * pr.time() / 5 + bump) * pr.col("arm")
    return pr.CalendarTime(pr.Spline(weights, KNOTS), log_hr)


@pytest.mark.parametrize("sharpness", [0.5, 300])
def test_each_subject_is_unchanged(sharpness, monkeypatch):
    used, own = [], quadrature._on_curves
    monkeypatch.setattr(quadrature, "_on_curves", lambda *x: used.append(1) or own(*x))
    shared = loglik(process([0.7, 0.4, sharpness]), DATA)
    monkeypatch.setattr(quadrature, "shared_curves", lambda *_: None)
    np.testing.assert_allclose(shared, loglik(process([0.7, 0.4, sharpness]), DATA), rtol=1e-9)
    assert used


@pytest.mark.slow
@pytest.mark.parametrize("mode", BACKENDS)
def test_a_learned_bump_that_outgrows_the_curves_panels(mode, monkeypatch):
    function = value_and_gradient(process, DATA, 3, mode)
    monkeypatch.setattr(quadrature, "shared_curves", lambda *_: None)
    for point in np.array([[0.7, 0.4, 0.5], [0.7, 0.4, 300]]):
        step, (value, gradient) = 1e-6 * point, function(point)
        ahead, behind = (loglik(process(point + k * step), DATA).sum() for k in (1, -1))
        assert value == pytest.approx((ahead + behind) / 2, rel=1e-9)
        assert gradient @ step == pytest.approx((ahead - behind) / 2, rel=1e-4)
