"""RecurrentPath as a member of PyMC and ArviZ."""

import os
import subprocess
import sys
import tracemalloc

import arviz as az
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from helpers import (
    CGD,
    PYTHON,
    QUIET,
    assert_mean,
    cgd_model,
    fitted,
    intervals,
    loglik,
    machine,
    machine_path,
    times,
    windows,
)

import pymc_recurrent as pr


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


def test_a_change_of_unit_shifts_the_value_and_both_sample():
    values, means = [], []
    for unit in (1, 365.25):
        data = times(np.array([2, 5, 9]) * unit, 10 * unit)
        values.append(loglik(pr.GapTime(pr.Weibull(2, 4 * unit)), data))
        with pm.Model():
            shape, scale = pm.LogNormal("shape", 0, 0.5), pm.LogNormal("scale", np.log(4 * unit), 1)
            pr.RecurrentPath("path", pr.GapTime(pr.Weibull(shape, scale)), observed=data)
            idata = pm.sample(chains=2, random_seed=1, progressbar=False)
        means.append(float(idata.posterior["shape"].mean()))
    assert values[0] - values[1] == pytest.approx(3 * np.log(365.25))
    assert means[0] == pytest.approx(means[1], abs=0.12)


def test_float32_keeps_a_narrow_late_window():
    data = intervals((1, 1.7e9, 1.7e9 + 30, 0))
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        process = pr.CalendarTime(pr.Weibull(pm.HalfFlat("shape", default_transform=None), 1e5))
        pr.RecurrentPath("path", process, observed=data)
        value = model.compile_logp()({"shape": np.float32(2)})
    assert value == pytest.approx(-30 * (3.4e9 + 30) / 1e10, rel=1e-6)


def test_memory_is_linear_on_skewed_data():
    n = 100_000
    long = pd.DataFrame({"id": 0, "start": np.arange(n), "stop": np.arange(n) + 1, "event": 1})
    short = pd.DataFrame({"id": np.arange(n) + 1, "start": 0, "stop": 1, "event": 1})
    frame, scale = pd.concat([long, short]), pt.dscalar()
    tracemalloc.start()
    path = pr.RecurrentPath.dist(
        pr.GapTime(pr.Weibull(2, scale)), data := pr.EventData.from_intervals(frame)
    )
    graph = pm.logp(path, pr.as_value(path, data))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    np.testing.assert_allclose(
        graph.eval({scale: 1}, mode=PYTHON)[:2], np.array([n, 1]) * (np.log(2) - 1)
    )
