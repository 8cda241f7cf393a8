"""Blanks become named variables once, and the model then behaves as any other."""

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from formula_cases import TABLE, loglik_at, model_of, random_values
from helpers import CGD, QUIET, MachineRules, machine, windows

import pymc_recurrent as pr

LUNGS = pr.load_data("bosms3").assign(x=lambda f: f["id"] % 3)
MOVES = {"well": ["bos", "dead"], "bos": ["dead"]}


def names(model):
    return sorted(x.name for x in model.free_RVs)


def test_names_come_from_the_event_and_the_parameter():
    process = pr.GapTime(pr.Weibull(), "treat + (1 | site)", frailty=pr.GammaFrailty())
    model = model_of(process)
    ends = "log_hr_site", "log_hr_site_sd", "log_hr_treat", "scale", "shape"
    assert names(model) == [*(f"flare_{end}" for end in ends), "frailty_variance"]
    assert model.named_vars_to_dims["flare_log_hr_site"] == ("site",)
    assert names(model_of(pr.Hawkes())) == ["flare_branching", "flare_decay", "flare_rate"]
    assert names(model_of(pr.GapTime(pr.Weibull(shape=2)))) == ["flare_scale"]


def test_each_move_has_its_own_variables_unless_the_formula_is_named():
    log_hr = pr.formula("x") + pr.formula("I(x == 1)", name="shared")
    process = pr.MultiState.from_moves(MOVES, pr.Exponential(), log_hr)
    moves = "bos_dead", "well_bos", "well_dead"
    own = [f"{move}_{end}" for move in moves for end in ("log_hr_x", "rate")]
    assert names(model_of(process, LUNGS, state="state")) == sorted([*own, "shared_I(x == 1)"])


def test_clocks_of_one_event_are_told_apart():
    table = LUNGS.replace({"event": {"well_dead": "death", "bos_dead": "death"}})
    clocks = [pr.Clock("death", pr.Exponential(), source, "dead") for source in ("well", "bos")]
    clocks += [pr.Clock("well_bos", pr.Exponential(), "well", "bos") for _ in range(2)]
    assert names(model_of(pr.MultiState(clocks), table, state="state")) == [
        "death_from_bos_rate",
        "death_from_well_rate",
        "well_bos_1_rate",
        "well_bos_2_rate",
    ]


def test_a_process_is_completed_once_for_each_model_and_event():
    process, data = pr.GapTime(pr.Exponential()), pr.EventData.from_intervals(TABLE)
    with pm.Model() as model:
        pr.RecurrentPath("a", process, observed=data)
        pr.RecurrentPath("later", process, data=windows(3, 5))
        pr.RecurrentPath("b", process, observed=CGD)
        pr.RecurrentPath("c", pr.GapTime(pr.Exponential()), observed=data)
    assert names(model) == ["c_flare_rate", "flare_rate", "infection_rate", "later"]
    assert names(model_of(process)) == ["flare_rate"]


def test_outside_a_model():
    process = pr.GapTime(pr.Weibull(), "treat + arm")
    data = pr.EventData.from_intervals(TABLE)
    assert {"treat", "index_arm"} <= set(pr.spells(process, data))
    with pytest.raises(TypeError, match=r"inside `with pm\.Model"):
        pr.path_loglikelihood(process, data)
    with pm.Model() as model:
        assert pr.simulate(process, data, 1).events == ("flare",)
    assert not model.named_vars


def test_formulas_read_what_rules_pass():
    class Loaded(MachineRules):
        def start(self, run):
            run.enable("fail", load=1 + run.subject % 3)

        def step(self, run, event):
            run.enable("repair" if event == "fail" else "fail", load=2.5)

    def system(hazard, log_hr, repair):
        return pr.ClockSystem(
            {"fail": pr.Clock("fail", hazard, log_hr=log_hr), "repair": repair}, Loaded()
        )

    table = pr.simulate(machine(), windows(20, 6), 1).to_frame().drop(columns="state")
    model = model_of(system(pr.Weibull(2, 3), "load", pr.Exponential()), table)
    v = random_values(model)
    rate = pr.Exponential(rate=v["repair_rate"])
    by_hand = model_of(
        system(pr.Weibull(2, 3), v["fail_log_hr_load"] * pr.col("load"), rate), table
    )
    np.testing.assert_allclose(loglik_at(model, v), loglik_at(by_hand, {}), rtol=1e-12)


def spline_process():
    return pr.CalendarTime(pr.Spline(), "arm + scale(x) + ns(dose, df=2) + (1 | site)")


@pytest.fixture(scope="module")
def fit():
    with model_of(spline_process()) as model:
        idata = pm.sample_prior_predictive(5, var_names=names(model), random_seed=1)
    return {"idata": idata, "model": model}


NEW = pd.DataFrame({"arm": ["high", "low"], "x": [0, 9], "dose": [2, 7], "site": ["e", "b"]})


def predicted(data=NEW, **fit):
    return pr.mean_cumulative(times=[1, 6], by="subject", data=data, **fit)


def test_new_subjects_are_predicted_alone_as_they_are_together(fit):
    xr.testing.assert_allclose(predicted(NEW[1:], **fit), predicted(**fit).isel(subject=[1]))


def test_a_rebuilt_model_uses_the_fitted_centres_and_knots(fit, tmp_path):
    fit["idata"].to_netcdf(tmp_path / "fit.nc")
    saved, expected = xr.load_datatree(tmp_path / "fit.nc"), predicted(**fit)
    other = TABLE.assign(x=TABLE["x"] + 5, dose=TABLE["dose"] ** 2, start=2 * TABLE["start"])
    for table in (TABLE, other.assign(stop=2 * TABLE["stop"])):
        model = model_of(spline_process(), table)
        xr.testing.assert_allclose(predicted(idata=saved, model=model), expected, rtol=1e-10)
    for table, message in [(TABLE[TABLE["arm"] != "placebo"], ""), (TABLE[:30], "number of")]:
        with pytest.raises(ValueError, match=f"{message}.*Rebuild the model on the fitted data"):
            predicted(idata=saved, model=model_of(spline_process(), table))


def test_new_data_that_the_fit_cannot_speak_of_are_refused(fit):
    for change, message in [
        ({"arm": "never used"}, "arm 'never used', which is not a level"),
        ({"x": np.nan}, "missing or infinite value of 'x'"),
    ]:
        with pytest.raises(pr.DataError, match=message):
            predicted(NEW.assign(**change), new_levels="sample", **fit)
    with pytest.raises(pr.DataError, match="site 'z', which is not in the coordinate"):
        predicted(NEW.assign(site="z"), **fit)
    assert np.isfinite(predicted(NEW.assign(site="z"), new_levels="sample", **fit)).all()


def test_the_model_survives_pymc(fit):
    expected, idata = predicted(**fit), fit["idata"]
    for model in (fit["model"].copy(), cloudpickle.loads(cloudpickle.dumps(fit["model"]))):
        xr.testing.assert_allclose(predicted(idata=idata, model=model), expected)
    null = pm.do(fit["model"], {"flare_log_hr_arm": np.zeros(2)})
    assert pr.hazard_ratios(idata, model=null)["ratio"][:2].tolist() == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["nutpie", "pymc", "numpyro"])
def test_each_sampler_and_what_follows_it(sampler):
    with pm.Model():
        process = pr.GapTime(pr.Weibull(), "treat + age + (1 | center)")
        pr.RecurrentPath("path", process, observed=CGD)
        idata = pm.sample(300, chains=1, nuts_sampler=sampler, **QUIET)
        pm.compute_log_likelihood(idata, progressbar=False)
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, **QUIET)
        assert pr.hazard_ratios(idata)["ratio"][0] == pytest.approx(0.34, abs=0.04)
    assert pr.counts(idata).posterior_predictive["path"].sum("subject").median() == pytest.approx(
        76, abs=8
    )
    assert idata.log_likelihood["path"].sum("subject").mean() == pytest.approx(-534, abs=3)
    assert "infection_log_hr_age_centre" in idata.constant_data


def test_draws_of_variables_with_another_meaning_are_refused(tmp_path):
    with model_of(pr.GapTime(pr.Weibull(), "treat + x + (1 | site)"), unit="days") as model:
        pm.sample_prior_predictive(2, var_names=names(model)).to_netcdf(tmp_path / "fit.nc")
    saved = xr.load_datatree(tmp_path / "fit.nc")
    for process, unit, message in [
        (pr.GapTime(pr.Weibull(), "treat"), "days", "log_hr: treat \\+ x'"),
        (pr.GapTime(pr.LogLogistic(), "treat + x"), "days", "Weibull on gap time"),
        (pr.CalendarTime(pr.Weibull(), "treat + x"), "days", "Weibull on gap time"),
        (pr.GapTime(pr.Weibull(), "treat + x"), "years", "times in 'days'"),
    ]:
        with pytest.raises(ValueError, match=message):
            pr.hazard_ratios(saved, model=model_of(process, unit=unit))
    same = model_of(pr.GapTime(pr.Weibull(), "x + treat"), unit="D")
    assert pr.hazard_ratios(saved, model=same)["term"].tolist() == ["x", "treat"]
    stored = saved.constant_data["flare_defined_as"].values.tolist()
    assert stored == ["Weibull on gap time, log_hr: treat + x", "days"]
