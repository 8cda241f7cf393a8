"""A formula has the likelihood of its terms written out in NumPy."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from formula_cases import TABLE, loglik_at, model_of, over_time, poisson_loglik, random_values
from helpers import UNIT, loglik
from scipy.interpolate import BSpline, CubicSpline

import pymc_recurrent as pr
from pymc_recurrent.graph.terms import Term
from pymc_recurrent.priors.bases import BASES
from pymc_recurrent.priors.samples import Sample
from pymc_recurrent.priors.variables import Variables

T = TABLE
ARM, SITE = T["arm"].cat.codes.to_numpy(), T["site"].map("abcde".index).to_numpy()
MALE, COUNT = (T["sex"] == "m").to_numpy(int), T["event"].notna().groupby(T["id"]).cumsum()
COUNT = COUNT - T["event"].notna()
X = T["x"] - over_time(T["x"])


def against_first(effects):
    return np.append(0, effects)


WRITTEN_OUT = {
    "treat + x + dose": lambda b: b["treat"] * T["treat"] + b["x"] * T["x"] + b["dose"] * T["dose"],
    "arm + sex": lambda b: against_first(b["arm"])[ARM] + b["sex"] * MALE,
    "C(arm, ref='low') + C(ph.ecog)": lambda b: (
        np.insert(b["arm"], 1, 0)[ARM] + against_first(b["ph.ecog"])[T["ph.ecog"]]
    ),
    "arm * x": lambda b: (
        against_first(b["arm"])[ARM] + (b["x"] + against_first(b["arm_x_x"])[ARM]) * T["x"]
    ),
    "arm:x": lambda b: b["arm_x_x"][ARM] * T["x"],
    "arm * sex": lambda b: (
        against_first(b["arm"])[ARM] + MALE * (b["sex"] + against_first(b["arm_x_sex"])[ARM])
    ),
    "arm / sex": lambda b: against_first(b["arm"])[ARM] + MALE * b["arm_x_sex"][ARM],
    "arm:sex": lambda b: against_first(b["arm_x_sex"])[2 * ARM + MALE],
    "log(`body mass`) + I(x ** 2 / 9) + offset(log(dose))": lambda b: (
        b["log(body mass)"] * np.log(T["body mass"])
        + b["I(x ^ 2 over 9)"] * T["x"] ** 2 / 9
        + np.log(T["dose"])
    ),
    "I(x > 3) + I(arm == 'high')": lambda b: (
        b["I(x gt 3)"] * (T["x"] > 3) + b["I(arm == 'high')"] * (ARM == 2)
    ),
    "scale(x) + center(x):treat": lambda b: (
        X * (b["scale(x)"] / np.sqrt(over_time(X**2)) + b["center(x)_x_treat"] * T["treat"])
    ),
    "minimum(count(), 1)": lambda b: b["minimum(count(); 1)"] * np.minimum(COUNT, 1),
    "(1 + x | site)": lambda b: b["site"][SITE] + b["x_by_site"][SITE] * T["x"],
    "(0 + sex | site)": lambda b: np.where(
        MALE, b["sex[m]_by_site"][SITE], b["sex[f]_by_site"][SITE]
    ),
    "(1 | site/ward)": lambda b: b["site"][SITE] + b["site_x_ward"][SITE, T["ward"] - 1],
    "(1 | site/id)": lambda b: b["site"][SITE] + b["site_x_id"][T["id"]],
}


def coefficients(values):
    return {name.removeprefix("flare_log_hr_"): value for name, value in values.items()}


@pytest.mark.parametrize("text", WRITTEN_OUT)
def test_beside_a_given_baseline_a_formula_is_as_written(text):
    model = model_of(pr.CalendarTime(UNIT, text))
    values = random_values(model)
    expected = poisson_loglik(WRITTEN_OUT[text](coefficients(values)))
    np.testing.assert_allclose(loglik_at(model, values), expected, rtol=1e-10)


def test_a_default_baseline_is_that_of_the_reference_subject():
    model = model_of(pr.CalendarTime(pr.Exponential(), "treat * x + arm + (x | site)"))
    b = coefficients(values := random_values(model))
    log_rate = np.log(b["flare_rate"]) + against_first(b["arm"])[ARM] + b["site"][SITE]
    log_rate += (b["treat"] + b["treat_x_x"] * T["x"]) * T["treat"] + (
        b["x"] + b["x_by_site"][SITE]
    ) * X
    np.testing.assert_allclose(loglik_at(model, values), poisson_loglik(log_rate), rtol=1e-10)


def test_a_formula_in_any_parameter_and_in_time():
    def process(shape, ratio, log_hr, variance):
        frailty = pr.GammaFrailty(pt.exp(variance))
        return pr.GapTime(pr.Weibull(pt.exp(shape), 2), log_hr, ratio, frailty)

    texts = "treat", "x", "treat:sin(2 * pi * time())", "ph.ecog"
    model = model_of(process(*map(pr.formula, texts)))
    values = random_values(model)
    terms = {
        "flare_shape_treat": pr.col("treat"),
        "flare_log_time_ratio_x": pr.col("x"),
        "flare_log_hr_treat_x_sin(2 times pi times time())": pr.col("treat")
        * pt.sin(2 * np.pi * pr.time()),
        "frailty_variance_ph.ecog": pr.col("ph.ecog"),
    }
    by_hand = process(*(values[name] * term for name, term in terms.items()))
    expected = loglik(by_hand, pr.EventData.from_intervals(T))
    np.testing.assert_allclose(loglik_at(model, values), expected, rtol=1e-8)


@pytest.mark.parametrize("name", BASES)
def test_a_basis_is_orthonormal_and_spans_its_curves(name):
    x, new = np.random.default_rng(0).gamma(2, size=200) + 1e6, 1e6 + np.linspace(-1, 12, 50)

    def sample(values):
        size = len(values)
        return Sample(
            {Term("col", "x"): values}.get, np.arange(size), np.ones(size), np.zeros(size)
        )

    basis = BASES[name](3) if name == "poly" else BASES[name](knots=[1e6 + 1, 1e6 + 2.5])
    functions = basis.fitted(pr.col("x"), name, sample(x), Variables(pm.Model(), "path"))
    design = np.column_stack([np.ones(200), *map(sample(x).of, functions)])
    np.testing.assert_allclose(design.T @ design / 200, np.eye(design.shape[1]), atol=1e-8)
    knots, inside = [x.min(), 1e6 + 1, 1e6 + 2.5, x.max()], np.clip(new, x.min(), x.max())
    natural = CubicSpline(knots, [1, -2, 0.5, 3], bc_type="natural")
    curve = {
        "poly": (new - 1e6 - 2) ** 3,
        "bs": BSpline(np.pad(knots, 3, mode="edge"), [1, -2, 0.5, 3, 0, 1], 3)(inside),
        "ns": natural(inside) + natural(inside, 1) * (new - inside),
    }[name]
    design = np.column_stack([np.ones(50), *map(sample(new).of, functions)])
    assert design.shape[1] == (6 if name == "bs" else 4)
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, curve)[0], curve, atol=1e-6)


def test_levels_keep_their_declared_order_and_name_their_reference():
    model = model_of(pr.GapTime(pr.Weibull(), "arm + site"))
    assert model.coords["flare_log_hr_arm_level"] == ("low vs placebo", "high vs placebo")
    assert model.coords["flare_log_hr_site_level"][0] == "b vs a"


def test_a_table_as_it_is_kept_gives_the_same_model():
    process = lambda: pr.GapTime(pr.Weibull(), "treat + x + sex")  # noqa: E731
    kept = T.assign(treat=T["treat"].astype(bool), x=T["x"].map(repr), sex=T["sex"] + " ")
    clean, other = model_of(process()), model_of(process(), kept.sample(frac=1, random_state=0))
    values = random_values(clean)
    np.testing.assert_allclose(loglik_at(other, values), loglik_at(clean, values), rtol=1e-12)


def test_priors_replace_the_defaults():
    priors = {
        "x": pm.Normal.dist(0.3, 0.01),
        "arm": pm.Normal.dist([1, 2], 0.01),
        "1 | site": pm.Uniform.dist(5, 5.01),
    }
    model = model_of(pr.GapTime(pr.Weibull(), pr.formula("x + arm + (1 | site)", "b", priors)))
    drawn = pm.draw([model[name] for name in ("b_x", "b_arm", "b_site_sd")], mode="FAST_COMPILE")
    np.testing.assert_allclose(np.hstack(drawn), [0.3, 1, 2, 5], atol=0.06)


BAD = {
    "x": (T.assign(x=T["x"].mask(T["id"] == 7)), "Subject 7 has a missing.*'x'"),
    "sex": (T.assign(sex=T["sex"].mask(T["id"] == 7)), "Subject 7 has a missing.*'sex'"),
    "(1 | site)": (T.assign(site=T["site"].mask(T["id"] == 7)), "Subject 7 has a missing.*'site'"),
    "treet": (T, "no covariate 'treet'. Did you mean 'treat'"),
    "log(dosee)": (T, "Did you mean 'dose'"),
    "dose": (
        T.assign(dose=T["dose"].astype(object).mask(T["id"] == 7, "<1")),
        "Subject 7 has '<1'",
    ),
    "a": (T.assign(a=T["x"].map("{:.1f}".format).str.replace(".", ",")), "decimal=','"),
    "b": (T.assign(b=pd.Timestamp("2020-01-01") + pd.to_timedelta(T["id"], "D")), "holds dates"),
    "c": (T.assign(c=T["id"].map("{} kg".format)), "60 different texts"),
    "log(ph.ecog)": (T, r"has log\(ph.ecog\) = -inf"),
    "x + d": (T.assign(d=1), "d is the same for everyone"),
    "e": (T.assign(e="only"), "e is the same for everyone"),
    "sex + x + male": (T.assign(male=MALE), "male follows from the terms before it"),
    "bs(ph.ecog, df=5)": (T, "too few distinct values"),
    "C(arm, ref='Placbo')": (T, "Did you mean 'placebo'"),
    "id": (T, "names the subjects"),
    "lg(x)": (T, "Did you mean 'log'"),
    "cluster(id)": (T, "GammaFrailty"),
    "ns(x, dof=3)": (T, "wrong arguments"),
    "I(-x ** 2)": (T, "Add brackets"),
    "log(ns(x))": (T, "inside another"),
}


@pytest.mark.parametrize("text", BAD)
def test_what_cannot_be_read_is_refused_by_name(text):
    with pytest.raises(ValueError, match=BAD[text][1]):
        model_of(pr.GapTime(pr.Weibull(), text), BAD[text][0])


def test_what_a_given_baseline_would_make_wrong_is_refused():
    years = T.assign(year=2000 + T["x"])
    with pytest.raises(pr.DataError, match=r"center\(year\)"):
        model_of(pr.GapTime(pr.Weibull(1, 2), "year"), years)
    assert model_of(pr.GapTime(pr.Weibull(1, 2), "center(year)"), years).free_RVs
    with pytest.raises(ValueError, match="has no intercept"):
        model_of(pr.GapTime(pr.Weibull(1, pt.exp(pr.formula("1 + x")))))
    with pytest.raises(ValueError, match="fixed for each subject"):
        model_of(pr.GapTime(pr.Weibull(), frailty=pr.GammaFrailty(pt.exp(pr.formula("count()")))))
