"""Fits that a released version saved give the answers that they gave then."""

import json
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from formula_cases import model_of, random_values
from helpers import posterior

import pymc_recurrent as pr

FOLDER = Path(__file__).parent / "released"
ANSWERS = json.loads((FOLDER / "answers-5e514f7.json").read_text())


def formulas():
    data = pr.EventData.from_intervals(pr.load_data("cgd").query("id <= 40"), unit="days")
    effects = "treat + age + (1 | center)"
    return pr.CalendarTime(pr.Spline(), effects, frailty=pr.GammaFrailty()), data, 300


def visits():
    table = pr.load_data("cav")
    table = table[table["id"].isin(table["id"].unique()[:30])]
    moves = {"1": ["2", "4"], "2": ["1", "3", "4"], "3": ["2", "4"]}
    process = pr.MultiState.from_moves(moves, pr.Exponential(), {"1_2": "donor_age"})
    return process, pr.EventData.from_visits(table, exact="4", unit="years"), 5


def counts():
    data = pr.EventData.from_counts(pr.load_data("epil").query("20 < id <= 40"), unit="weeks")
    return pr.CalendarTime(pr.Weibull(), "progabide", frailty=pr.GammaFrailty()), data, 8


@pytest.mark.parametrize("case", [formulas, visits, counts])
def test_a_saved_fit_gives_its_recorded_answers(case):
    (process, data, time), known = case(), ANSWERS[case.__name__]
    idata = xr.load_datatree(FOLDER / f"{case.__name__}-5e514f7.nc", engine="h5netcdf")
    with pm.Model():
        pr.RecurrentPath("path", process, observed=data)
        ratios = pr.hazard_ratios(idata)["ratio"]
        curve = pr.mean_cumulative(idata, time, n_paths=500).mean(["chain", "draw"])
        again = pm.compute_log_likelihood(idata, extend_inferencedata=False, progressbar=False)
    assert ratios.tolist() == pytest.approx(known["ratios"], abs=1e-6)
    assert curve.values.ravel() == pytest.approx(known["mean_cumulative"], rel=0.03, abs=0.005)
    assert again["path"].sum() == pytest.approx(known["log_likelihood"], abs=1e-6)
    assert pr.counts(idata).posterior_predictive["path"].sum() == known["predictive_counts"]


RELEASED_NAMES = {
    "treat_x_x": "treat:x",
    "arm_x_x": "arm:x",
    "I(dose gt 2)": "I(dose > 2)",
    "ns(dose; df=3)": "ns(dose)",
    "bs(log(body mass); df=5)": "bs(log(body mass))",
    "poly(ph.ecog; 2)": "poly(ph.ecog)",
    "x_by_site": "x|site",
}


def test_names_that_were_respelled_are_migrated():
    text = (
        "(treat + arm) * x + I(dose > 2) + ns(dose, df=3) + bs(log(`body mass`), df=5)"
        " + poly(ph.ecog, 2) + (x | site)"
    )
    model = model_of(pr.CalendarTime(pr.Exponential(), text))
    values = {name: x[None] for name, x in random_values(model).items()}
    now = posterior(dims=model.named_vars_to_dims, **values)
    names = [*now.posterior.data_vars, *now.posterior.dims]
    back = {
        x: x.replace(new, old) for x in names for new, old in RELEASED_NAMES.items() if new in x
    }
    assert len(back) > len(RELEASED_NAMES)
    then = xr.DataTree.from_dict({"posterior": now.posterior.to_dataset().rename(back)})
    xr.testing.assert_identical(pr.migrate(then, model), now)
    xr.testing.assert_identical(pr.migrate(now, model), now)
    curves = (pr.mean_cumulative(idata, 2, model=model) for idata in (then, now))
    np.testing.assert_array_equal(*curves)
