"""Hierarchical effects that PyMC samples."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import QUIET, illness_death, nested

import pymc_recurrent as pr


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
