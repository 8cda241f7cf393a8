"""RecurrentPath as a member of PyMC and ArviZ."""

import os
import subprocess
import sys
from pathlib import Path

import arviz as az
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from helpers import PYTHON, assert_mean, intervals, loglik, machine, machine_path, windows

import pymc_recurrent as pr

CGD = pr.EventData.from_intervals(pr.load_data("cgd"))
QUIET = {"progressbar": False, "random_seed": 1}


def cgd_model(process=pr.GapTime, **options):
    with pm.Model(coords=CGD.coords()) as model:
        hazard = pr.Weibull(pm.LogNormal("shape", 0, 0.3), pm.LogNormal("scale", 5.8, 0.5))
        log_hr = pm.Normal("treat") * pr.col("treat")
        pr.RecurrentPath("path", process(hazard, log_hr), observed=CGD, **options)
    return model


def fitted(model):
    with model:
        idata = pm.sample(500, chains=2, **QUIET)
        pm.compute_log_likelihood(idata, progressbar=False)
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, **QUIET)
    return idata


@pytest.fixture(scope="module")
def idata():
    return fitted(cgd_model())


@pytest.mark.parametrize(
    ("sampler", "cores"), [("pymc", 1), ("pymc", 2), ("nutpie", 2), ("numpyro", 1)]
)
@pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:There are not enough devices")
@pytest.mark.slow
def test_the_machine_example_agrees_with_a_grid_posterior(sampler, cores):
    with pm.Model():
        logs = pm.Normal("shape", 0, 0.5), pm.Normal("scale", 0, 1), pm.Normal("repair", 0, 1)
        pr.RecurrentPath("path", machine(*map(pt.exp, logs)), observed=machine_path())
        idata = pm.sample(2000, chains=2, cores=cores, nuts_sampler=sampler, **QUIET)
    assert idata.sample_stats["diverging"].mean() < 0.01
    grid = np.meshgrid(*(np.linspace(-a, a, 121) for a in (2.5, 5, 5)), indexing="ij")
    k, eta, mu = np.exp(grid)
    log_density = sum(np.log(k / eta) + (k - 1) * np.log(gap / eta) for gap in (1.2, 2.5))
    log_density -= sum((gap / eta) ** k for gap in (1.2, 2.5, 2.9)) + 2 * np.log(mu) + 1.4 / mu
    weights = np.exp(log_density - 2 * grid[0] ** 2 - grid[1] ** 2 / 2 - grid[2] ** 2 / 2)
    for name, x in zip(["shape", "scale", "repair"], grid, strict=True):
        mean, draws = np.average(x, weights=weights), idata.posterior[name]
        sd = np.average((x - mean) ** 2, weights=weights) ** 0.5
        assert abs(draws.mean() - mean) < 4 * az.mcse(draws.values)
        assert abs(draws.std() - sd) < 4 * az.mcse(draws.values, method="sd")


def test_the_log_likelihood_is_labelled_by_subject(idata):
    pointwise, point = idata.log_likelihood["path"], idata.posterior.isel(chain=1, draw=7)
    assert pointwise.dims == ("chain", "draw", "subject")
    assert pointwise["subject"].values.tolist() == CGD.subjects.tolist()
    shape, scale, treat = (point[name].item() for name in ("shape", "scale", "treat"))
    expected = loglik(pr.GapTime(pr.Weibull(shape, scale), treat * pr.col("treat")), CGD)
    np.testing.assert_allclose(pointwise[1, 7], expected)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_loo_and_compare(idata):
    loo = az.loo(idata, pointwise=True)
    assert loo.elpd_i.sizes == {"subject": 128}
    assert loo.elpd == pytest.approx(-542, abs=3)
    table = az.compare({"gap": idata, "calendar": fitted(cgd_model(pr.CalendarTime))})
    assert sorted(table.index) == ["calendar", "gap"]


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


def test_a_mixture_of_paths_is_refused_with_a_way_to_write_it():
    data, w = pr.EventData.from_times({"A": [1], "B": []}, 2), np.array([0.3, 0.7])
    processes = [pr.GapTime(pr.Exponential(rate=rate)) for rate in (1, 2)]
    with pm.Model() as model:
        with pytest.raises(NotImplementedError, match=r"pm\.Mixture") as error:
            pm.Mixture("mixed", w, [pr.RecurrentPath.dist(p, data) for p in processes])
        remedy = "\n".join(line.strip() for line in str(error.value).splitlines()[1:])
        exec(remedy, globals() | locals())
    expected = np.log([w @ np.exp([-2, np.log(2) - 4]), w @ np.exp([-2, -4])]).sum()
    assert model.logp().eval(mode=PYTHON) == pytest.approx(expected)


def test_predictive_draws_that_fill_the_memory_say_so(monkeypatch):
    monkeypatch.setattr("pymc_recurrent.distribution.law.MANY_BYTES", 100_000)
    path = pr.RecurrentPath.dist(pr.GapTime(pr.Weibull(2, 4)), windows(1, 1), max_events=999)
    pm.draw(path, 12, mode="FAST_COMPILE")
    with pytest.warns(UserWarning, match="first 13 draws.*thin"):
        pm.draw(path, 13, mode="FAST_COMPILE")


def test_a_file_of_the_first_release_reads_back_whole():
    folder = Path(__file__).parent / "released"
    with xr.open_datatree(folder / "path-v1.nc", engine="h5netcdf") as opened:
        stored = opened.load()
    table, paths = (
        pd.read_csv(folder / "path-v1-paths.csv"),
        pr.paths(stored),
    )
    pd.testing.assert_frame_equal(paths, table, check_dtype=False, rtol=1e-12)
    counted = pr.counts(stored).posterior_predictive["path"].to_series()
    listed = table.groupby(["chain", "draw", "subject", "event"]).size()
    assert counted[counted > 0].to_dict() == listed.to_dict()

    frame = pr.load_data("bosms3").query("id <= 12")
    observed = pr.paths(stored, group="observed_data")[["subject", "event", "time"]]
    assert observed.values.tolist() == frame.dropna()[["id", "event", "stop"]].values.tolist()
    moves = [("well", "bos"), ("well", "dead"), ("bos", "dead")]
    with pm.Model():
        rate = pm.LogNormal("rate", -2, 1, shape=3)
        clocks = [
            pr.Clock(f"{a}_{b}", pr.Exponential(rate=rate[k]), a, b)
            for k, (a, b) in enumerate(moves)
        ]
        data = pr.EventData.from_intervals(frame, state="state")
        path = pr.RecurrentPath("path", pr.MultiState(clocks, "well"), data, max_events=48)
        np.testing.assert_array_equal(pr.as_value(path, data), stored.observed_data["path"])
        again = pm.compute_log_likelihood(stored, extend_inferencedata=False, progressbar=False)
        well = pr.state_occupancy(stored, 2).sel(state="well", time=2)
        ahead = pr.forecast(stored, 1)["state_probability"].sel(state="well", horizon=1)
    np.testing.assert_allclose(again["path"], stored.log_likelihood["path"], rtol=1e-10)
    leaving = stored.posterior["rate"].values[..., :2].sum(-1)
    np.testing.assert_allclose(well, np.exp(-2 * leaving))
    still_well = frame.groupby("id")["event"].count().to_numpy() == 0
    np.testing.assert_allclose(ahead, np.exp(-leaving)[..., None] * still_well)


def test_a_netcdf_round_trip(idata, tmp_path):
    idata.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as stored:
        assert pr.paths(stored).equals(pr.paths(idata))
        xr.testing.assert_equal(pr.counts(stored), pr.counts(idata))


def test_the_released_layout_still_opens():
    """This value is written out by hand, and must never be updated."""
    slots = ["path-v1:count:fail", "path-v1:count:repair", "path-v1:pool:0", "path-v1:pool:1"]
    value = [[2, 1, 1.0, 4.0], [0, 0, 2.5, np.inf]]
    array = xr.DataArray(value, {"subject": ["A", "B"], "path_slot": slots}, name="path")
    tree = xr.DataTree.from_dict({"observed_data": array.to_dataset()})
    expected = [["A", "fail", 1], ["A", "repair", 2.5], ["A", "fail", 4]]
    assert pr.paths(tree).values.tolist() == expected
    newer = array.assign_coords(path_slot=[slot.replace("v1", "v2") for slot in slots])
    with pytest.raises(ValueError, match="Upgrade"):
        pr.counts(xr.DataTree.from_dict({"observed_data": newer.to_dataset()}))


def test_selecting_subjects_cannot_give_them_the_wrong_times(idata):
    with pytest.raises(ValueError, match="cannot be selected"):
        pr.paths(idata.isel(subject=[*range(126), 127, 126], draw=[0]))
    with pytest.raises(ValueError, match="cannot be selected"):
        pr.paths(idata.isel(subject=slice(1, 60), draw=[0]))


@pytest.mark.slow
def test_predictions_work_in_a_new_process_from_netcdf(idata, tmp_path):
    idata.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    script = f"""
import matplotlib, xarray as xr, pymc_recurrent as pr
from test_pymc import cgd_model
matplotlib.use("Agg")
idata = xr.open_datatree({str(tmp_path / "fit.nc")!r}, engine="h5netcdf")
with cgd_model():
    pr.residuals(idata, draws=4), pr.plot_mean_cumulative(idata, draws=4)
    print(pr.mean_cumulative(idata, 300, draws=20).mean().item())
    print(pr.forecast(idata, 30, draws=20)["probability"].mean().item())
"""
    folder = Path(__file__).parent
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    with cgd_model():
        mean = pr.mean_cumulative(idata, 300, draws=20).mean()
        chance = pr.forecast(idata, 30, draws=20)["probability"].mean()
    assert list(map(float, printed.split())) == pytest.approx([mean.item(), chance.item()])


def test_prior_predictive_draws_follow_the_prior():
    with pm.Model():
        rate = pm.Gamma("rate", 4, 2)
        pr.RecurrentPath("path", pr.GapTime(pr.Exponential(rate=rate)), data=windows(30, 5))
        prior = pm.sample_prior_predictive(300, random_seed=1)
        with pytest.raises(NotImplementedError, match="MCMC cannot sample an unobserved"):
            pm.sample(**QUIET)
    totals = pr.counts(prior).prior["path"].sum("subject")
    assert_mean(((totals - 150 * prior.prior["rate"]) ** 2 / (150 * prior.prior["rate"]))[0], 1)


@pytest.mark.parametrize("mode", ["NUMBA", "JAX", "FAST_COMPILE"])
@pytest.mark.filterwarnings("ignore:The RandomType SharedVariables")
def test_draw_is_seeded_and_can_be_scored(mode):
    process, blank = machine(scale=pt.exp(pm.Normal.dist(np.log(2), 1e-9))), windows(5, 8)
    path = pr.RecurrentPath.dist(process, data=blank)
    first, again = (pm.draw(path, 2, random_seed=3, mode=mode) for _ in range(2))
    assert np.array_equal(first, again)
    assert not np.array_equal(*first)
    np.testing.assert_allclose(
        pm.logp(path, first[0]).eval(), loglik(machine(), pr.as_data(path, first[0])), 1e-6
    )


def test_logp_of_another_path():
    path = pr.RecurrentPath.dist(machine(), data=pr.EventData.from_times([], 8))
    assert pm.logp(path, pr.as_value(path, machine_path())).eval() == pytest.approx(
        -5.727537, abs=1e-6
    )
    for other in (pr.EventData.from_times([1], 7, "fail"), pr.EventData.from_times([9], 9, "fail")):
        with pytest.raises(pr.DataError, match=r"Subject 0.*path_loglikelihood"):
            pr.as_value(path, other)


def test_a_path_on_blank_windows_scores_events_of_any_name():
    path = pr.RecurrentPath.dist(pr.GapTime(pr.Weibull(2, 4)), pr.EventData.from_times([], 10))
    value = pr.as_value(path, pr.EventData.from_times([2, 5, 9], 10, "leak"))
    assert pm.logp(path, value).eval() == pytest.approx(-4.935271, abs=1e-6)


def test_logp_of_a_path_that_ends_early_or_has_ties():
    clocks = [
        pr.Clock("visit", pr.Exponential(rate=1)),
        pr.Clock("death", pr.Exponential(rate=0.5), target="dead"),
    ]
    path = pr.RecurrentPath.dist(pr.MultiState(clocks), data=windows(1, 10))
    other = intervals((0, 0, 2, "visit"), (0, 2, 2, "visit"), (0, 2, 3, "death"), ties="keep")
    assert pm.logp(path, pr.as_value(path, other)).eval() == pytest.approx(np.log(0.5) - 4.5)


def test_do_observe_graphviz_and_cloudpickle():
    model = cloudpickle.loads(cloudpickle.dumps(cgd_model()))
    fixed = pm.do(model, {"shape": 1.0, "scale": 100.0, "treat": 0.0})
    exposure = CGD.to_frame().eval("stop - start").sum()
    assert fixed.compile_logp()({}) == pytest.approx(-76 * np.log(100) - exposure / 100)
    assert_mean(pm.draw(fixed["path"], 100, random_seed=1)[..., 0].sum(1), exposure / 100)
    other = pm.draw(fixed["path"], random_seed=2)
    expected = -other[:, 0].sum() * np.log(100) - exposure / 100
    assert pm.observe(fixed, {"path": other}).compile_logp()({}) == pytest.approx(expected)
    source = pm.model_to_graphviz(model).source
    assert all(f"{name} -> path" in source for name in ("shape", "scale", "treat"))
    assert "RecurrentPath" in model.str_repr()


def test_two_paths_in_one_model():
    with pm.Model(coords=CGD.coords()) as model:
        process = pr.GapTime(pr.Exponential(rate=pm.Gamma("rate", 2, 1000)))
        pr.RecurrentPath("trial", process, observed=CGD)
        pr.RecurrentPath(
            "fleet", process, observed=pr.EventData.from_intervals(pr.load_data("valveSeat"))
        )
    idata = fitted(model)
    assert idata.posterior["rate"].mean() == pytest.approx(
        (2 + 76 + 48) / (1000 + 37477 + 25363), rel=0.02
    )
    assert idata.log_likelihood["fleet"].sizes["fleet_subject"] == 41
    assert set(pr.counts(idata).posterior_predictive) == {"trial", "fleet"}
    with pytest.raises(ValueError, match="var_name"):
        pr.mean_cumulative(idata, 1, model=model)
    assert pr.mean_cumulative(idata, 1, model=model, var_name="fleet")["event"] == "replacement"


def test_a_draw_that_outgrows_the_pool_keeps_its_counts():
    with pm.Model(), pytest.warns(UserWarning, match="max_events") as caught:
        pr.RecurrentPath(
            "path", pr.GapTime(pr.Exponential(rate=10)), data=windows(4, 10), max_events=20
        )
        prior = pm.sample_prior_predictive(50, random_seed=1)
    assert len(caught) == 1
    assert_mean(pr.counts(prior).prior["path"].values.ravel(), 100)
    with pytest.raises(ValueError, match=r"50 of 50 draws.*max_events"):
        pr.paths(prior)
    with pytest.raises(ValueError, match="max_events"):
        cgd_model(max_events=10**9)


def test_an_exploded_subject_is_flagged_and_spares_the_rest():
    process = pr.GapTime(pr.Exponential(rate=(1 + pr.count()) ** 2))
    blank = windows(3, [1e-9, 100, 1e-9])
    with pytest.warns(UserWarning, match="exploded"):
        assert pm.draw(pr.RecurrentPath.dist(process, blank), random_seed=1)[:, 0].tolist() == [
            0,
            np.inf,
            0,
        ]
    with pytest.warns(UserWarning, match="Subjects 1 exploded"):
        data = pr.simulate(process, blank, 1)
    assert data.exploded.tolist() == [1]
    with pytest.raises(pr.DataError, match="Subject 1 exploded"):
        loglik(process, data)


@pytest.mark.slow
def test_large_data_sample_without_warnings():
    data = pr.simulate(pr.GapTime(pr.Weibull(2, 1)), windows(200, 600), 1)
    with pm.Model():
        pr.RecurrentPath("path", pr.GapTime(pr.Weibull(pm.LogNormal("shape"), 1)), observed=data)
        idata = pm.sample(100, tune=100, chains=1, **QUIET)
    assert idata.posterior["shape"].mean() == pytest.approx(2, abs=0.02)


@pytest.mark.slow
def test_draws_in_single_precision():
    script = """
import pymc as pm, pymc_recurrent as pr
blank = pr.EventData.from_times({i: [] for i in range(2000)}, 10)
path = pr.RecurrentPath.dist(pr.GapTime(pr.Exponential(rate=pm.Normal.dist(0.5, 1e-4))), blank)
for mode in ("JAX", "NUMBA"):
    print(pm.draw(path, random_seed=1, mode=mode)[:, 0].mean())
"""
    flags = os.environ | {
        "PYTENSOR_FLAGS": os.environ.get("PYTENSOR_FLAGS", "") + ",floatX=float32"
    }
    printed = subprocess.check_output([sys.executable, "-c", script], env=flags, text=True)
    assert list(map(float, printed.split())) == pytest.approx([5, 5], abs=0.2)
