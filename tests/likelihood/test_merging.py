"""Clocks of one form are scored together, and give what they do apart."""

import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import BACKENDS, loglik, value_and_gradient, windows
from pytensor.graph import ancestors, rewrite_graph

import pymc_recurrent as pr
from pymc_recurrent.likelihood import merging

FAMILIES = [pr.Weibull, pr.Gompertz, pr.LogLogistic, pr.Gamma, pr.LogNormal]


def process(theta, size=5, family=pr.Weibull, **options):
    table = pt.exp(pt.reshape(theta, (3, size)) / 4)
    clocks = [
        pr.Clock(
            f"e{k}",
            family(table[0, k], table[1][k] + 0.1 * (k % 2)),
            time_scale=["gap", "enabled", "calendar"][k % 3],
            log_hr=table[2, k] * pr.col("x") - 0.1 * (k + 1) * pr.count() - 1,
        )
        for k in range(size)
    ]
    return pr.MultiState(clocks, **options)


DATA = pr.simulate(process(np.zeros(15)), windows(20, 2, x=np.linspace(-1, 1, 20)), 1)
POINT = np.random.default_rng(0).normal(size=15)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("frailty", [None, pr.GammaFrailty(0.5, ["e0", "e1", "e2", "e4"])])
def test_the_likelihood_is_unchanged(family, frailty, monkeypatch):
    together = loglik(process(POINT, family=family, frailty=frailty), DATA)
    monkeypatch.setattr(merging, "MANY", 99)
    np.testing.assert_allclose(
        together, loglik(process(POINT, family=family, frailty=frailty), DATA)
    )


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.slow
def test_the_compiled_total_and_its_gradient(mode, monkeypatch):
    value, gradient = value_and_gradient(process, DATA, 15, mode)(POINT)
    monkeypatch.setattr(merging, "MANY", 99)
    step = 1e-5 * np.arange(15)
    behind, here, ahead = (loglik(process(POINT + k * step), DATA).sum() for k in (-1, 0, 1))
    assert value == pytest.approx(here) and gradient @ step == pytest.approx(
        (ahead - behind) / 2, rel=1e-5
    )


def test_the_graph_does_not_grow_with_the_clocks():
    def nodes(size):
        theta = pt.vector(shape=(size,), dtype="float64")
        clocks = [pr.Clock(f"e{k}", pr.Weibull(2, pt.exp(theta[k]))) for k in range(size)]
        return len(list(ancestors([pr.path_loglikelihood(pr.MultiState(clocks), DATA)])))

    assert nodes(40) < 1.2 * nodes(8)


def test_the_compiled_graph_does_not_grow_with_the_rows():
    def nodes(n):
        rates = pt.dscalars(4)
        x = np.random.default_rng(0).normal(size=n)
        clocks = [
            pr.Clock(f"e{k}", pr.Weibull(2, 3), log_hr=rates[k] * pr.col("x")) for k in range(4)
        ]
        total = pr.path_loglikelihood(pr.MultiState(clocks), windows(n, 1, x=x)).sum()
        return len(list(ancestors(pt.grad(rewrite_graph(total), rates))))

    assert nodes(200) == nodes(20)
