"""Counts and paths, read from stored draws."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from helpers import CGD, QUIET, machine, windows

import pymc_recurrent as pr


def test_posterior_predictive_counts_and_paths(idata):
    counts, paths = pr.counts(idata), pr.paths(idata)
    replicated = counts.posterior_predictive["path"]
    assert counts.observed_data["path"].sum() == 76
    assert replicated.sum("subject").mean() == pytest.approx(76, abs=4)
    listed = paths.groupby(["chain", "draw", "subject"]).size()
    nonzero = replicated.to_series().loc[lambda n: n > 0]
    assert listed.to_dict() == nonzero.to_dict()
    ends = CGD.to_frame().groupby("id")["stop"].max()
    assert (paths["time"] <= paths["subject"].map(ends)).all()
    observed = pr.paths(idata, group="observed_data")
    assert observed["time"].tolist() == pr.load_data("cgd").dropna()["stop"].tolist()


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")
def test_counts_go_to_the_checks_of_arviz(idata):
    counts = pr.counts(idata)
    xr.testing.assert_equal(counts.posterior, idata.posterior)
    pit = az.loo_pit(counts)["path"]
    assert pit.dims == ("subject",) and pit.mean() == pytest.approx(0.5, abs=0.08)
    for plot in (az.plot_ppc_rootogram, az.plot_ppc_pit, az.plot_ppc_interval):
        assert isinstance(plot(counts), az.PlotCollection)


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")
def test_counts_of_one_event_among_several_go_to_the_checks_of_arviz():
    data = pr.simulate(machine(), windows(40, 8), 1)
    with pm.Model():
        pr.RecurrentPath("path", machine(scale=pm.LogNormal("scale")), observed=data)
        draws = np.random.default_rng(0).lognormal(np.log(2), 0.05, (2, 200))
        idata = az.from_dict({"posterior": {"scale": draws}})
        pm.compute_log_likelihood(idata, progressbar=False)
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, **QUIET)
    counts = pr.counts(idata).sel(event="fail")
    assert az.loo_pit(counts)["path"].sizes == {"subject": 40}
    for plot in (az.plot_ppc_rootogram, az.plot_ppc_pit, az.plot_ppc_interval):
        assert isinstance(plot(counts), az.PlotCollection)


def test_selecting_subjects_cannot_give_them_the_wrong_times(idata):
    with pytest.raises(ValueError, match="cannot be selected"):
        pr.paths(idata.isel(subject=[*range(126), 127, 126], draw=[0]))
    with pytest.raises(ValueError, match="cannot be selected"):
        pr.paths(idata.isel(subject=slice(1, 60), draw=[0]))
