"""Names that the examples in docstrings use. docs/api.md shows the two models."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr

import pymc_recurrent as pr

matplotlib.use("Agg")


def _draws(**medians):
    noise = np.random.default_rng(0).lognormal(0, 0.1, (len(medians), 2, 10))
    variables = {
        name: (("chain", "draw"), median * own)
        for (name, median), own in zip(medians.items(), noise, strict=True)
    }
    coords = {"chain": range(2), "draw": range(10)}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords)})


@pytest.fixture(scope="session")
def example_models():
    with pm.Model() as model:
        process = pr.GapTime(
            pr.Weibull(pm.LogNormal("shape", 0, 0.2), pm.LogNormal("scale", 6, 0.5)),
            log_hr=pm.Normal("treat", 0, 0.5) * pr.col("treat"),
            frailty=pr.GammaFrailty(pm.Exponential("variance", 2)),
        )
        pr.RecurrentPath("infections", process, pr.EventData.from_intervals(pr.load_data("cgd")))
    with pm.Model() as illness_model:
        moves = [("well", "bos"), ("well", "dead"), ("bos", "dead")]
        clocks = [
            pr.Clock(f"{a}_{b}", pr.Exponential(rate=pm.Exponential(f"{a}_{b}", 1)), a, b)
            for a, b in moves
        ]
        lungs = pr.EventData.from_intervals(pr.load_data("bosms3"), state="state")
        pr.RecurrentPath("lungs", pr.MultiState(clocks), lungs)
    return {
        "model": model,
        "idata": _draws(shape=1.05, scale=330, treat=-1, variance=1),
        "illness_model": illness_model,
        "illness_idata": _draws(well_bos=0.2, well_dead=0.05, bos_dead=0.3),
    }


@pytest.fixture(autouse=True)
def _example_names(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(pr=pr, pm=pm, pt=pt, np=np, pd=pd)
        doctest_namespace.update(request.getfixturevalue("example_models"))
    yield
    plt.close("all")
