"""What a prediction reads from the model and its draws is right, or refused."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import cgd_model, poisson, posterior, trial, windows

import pymc_recurrent as pr


def test_an_observed_variable_gives_its_value():
    with pm.Model() as model:
        poisson(pm.Normal("a") + pm.Deterministic("twice", 2 * pm.Normal("b")), windows(1, 1))
    observed = pm.observe(model, {"b": 0.5})
    for idata in (posterior(2, a=1.0), posterior(2, a=1.0, b=7.0, twice=14.0)):
        np.testing.assert_allclose(pr.mean_cumulative(idata, 1, model=observed), np.exp(2))


def test_a_copy_of_a_variable_gives_the_draws_of_the_original():
    with pm.Model():
        poisson(pm.Normal("b").owner.clone().outputs[1], windows(1, 1))
        np.testing.assert_allclose(
            pr.mean_cumulative(posterior(b=[1, 2]), 1).squeeze(), np.exp([1, 2])
        )


def test_a_stored_deterministic_is_used_only_with_the_data_that_made_it():
    with pm.Model() as model:
        poisson(pm.Deterministic("eta", pm.Normal("b") * pm.Data("x", 0.0)), windows(1, 1))
    part, whole = posterior(2, eta=0.0), posterior(2, eta=0.0, b=np.log(7.5))
    with pytest.raises(ValueError, match=r"'eta' depend on 'x'.*whole DataTree"):
        pr.mean_cumulative(part, 1, model=model)
    part["constant_data"] = xr.Dataset({"x": 0.0})
    np.testing.assert_allclose(pr.mean_cumulative(part, 1, model=model), 1)
    pm.set_data({"x": 1.0}, model=model)
    with pytest.raises(ValueError, match=r"'eta' depend on 'x'.*keep 'b'"):
        pr.mean_cumulative(part, 1, model=model)
    np.testing.assert_allclose(pr.mean_cumulative(whole, 1, model=model), 7.5)


def test_a_stored_deterministic_does_not_hide_an_intervention():
    with pm.Model() as model:
        poisson(pm.Deterministic("eta", pm.Normal("a") + pm.Normal("b")), windows(1, 1))
    np.testing.assert_allclose(pr.mean_cumulative(posterior(1, eta=1.0), 1, model=model), np.e)
    for changed in (pm.do(model, {"a": 3.0}), pm.observe(model, {"a": 3.0})):
        with pytest.raises(ValueError, match="'eta' depend on 'a'"):
            pr.mean_cumulative(posterior(1, eta=1.0), 1, model=changed)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (lambda: pm.Normal.dist(), "normal, that is not one of the model's"),
        (lambda: pm.Truncated.dist(pm.Gamma.dist(1, 1), upper=1), "not one of the model's"),
        (lambda: pm.Normal("c"), "no draws of 'c'"),
    ],
)
def test_no_variable_is_drawn_in_place_of_being_read(noise, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        poisson(pm.Normal("a") + noise(), windows(1, 1))
        pr.mean_cumulative(posterior(1, a=0.0), 1)


@pytest.mark.parametrize("indexed", [True, False])
def test_a_coordinate_that_is_reordered_after_the_build_is_refused(indexed):
    def build(labels, size):
        with pm.Model(coords={"site": labels}) as model:
            effect = pm.Normal("u", dims="site") + pm.Data("size", size, dims="site")
            place = pr.index("site") if indexed else labels.index("a")
            poisson(effect[place], windows(1, 1, site="a"))
        return model

    idata = posterior(u=[[1, 2]], dims={"u": ["site"]}, coords={"site": ["a", "b"]})
    model = build(["a", "b"], [0.0, 0.0])
    pm.set_data({"size": [5.0, 0.5]}, coords={"site": ["b", "a"]}, model=model)
    with pytest.raises(ValueError, match=r"'site' have changed.*first order"):
        pr.mean_cumulative(idata, 1, model=model)
    pm.set_data({"size": [0.5, 5.0]}, coords={"site": ["a", "b"]}, model=model)
    for remedy in (model, build(["b", "a"], [5.0, 0.5])):
        assert pr.mean_cumulative(idata, 1, model=remedy).item() == pytest.approx(np.exp(1.5))


def test_draws_follow_a_coordinate_of_dates():
    days = pd.date_range("2020-01-01", periods=2)
    with pm.Model(coords={"day": days[::-1]}):
        poisson(pm.Normal("u", dims="day")[0], windows(1, 1))
        idata = posterior(u=[[1, 2]], dims={"u": ["day"]}, coords={"day": days})
        assert pr.mean_cumulative(idata, 1).item() == pytest.approx(np.exp(2))


def test_draws_are_thinned_with_their_labels():
    result = pr.mean_cumulative(
        posterior(100, level=0.0, treat=0.0), 1, model=trial(), draws=4, n_paths=1
    )
    assert result["draw"].values.tolist() == [0, 25, 50, 75]


@pytest.mark.slow
def test_predictions_work_in_a_new_process_from_netcdf(idata, tmp_path):
    idata.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    script = f"""
import matplotlib, xarray as xr, pymc_recurrent as pr
from helpers import cgd_model
matplotlib.use("Agg")
idata = xr.open_datatree({str(tmp_path / "fit.nc")!r}, engine="h5netcdf")
with cgd_model():
    pr.residuals(idata, draws=4), pr.plot_mean_cumulative(idata, draws=4)
    print(pr.mean_cumulative(idata, 300, draws=20).mean().item())
    print(pr.forecast(idata, 30, draws=20)["probability"].mean().item())
"""
    folder = Path(__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    with cgd_model():
        mean = pr.mean_cumulative(idata, 300, draws=20).mean()
        chance = pr.forecast(idata, 30, draws=20)["probability"].mean()
    assert list(map(float, printed.split())) == pytest.approx([mean.item(), chance.item()])
