"""Tables of ratios."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from formula_cases import TABLE, model_of
from helpers import posterior
from scipy import stats

import pymc_recurrent as pr

NORMAL = stats.norm.ppf((np.arange(401) + 0.5) / 401)


def test_a_formula_has_a_row_for_each_coefficient():
    model = model_of(pr.GapTime(pr.Weibull(1, 2), "arm * treat + ns(x, df=3) + (1 | site)"))
    values = {x.name: np.zeros((401, *x.type.shape)) for x in model.free_RVs}
    values["flare_log_hr_arm"] += [-0.5, 1] + 0.5 * NORMAL[:, None]
    idata = posterior(dims=model.named_vars_to_dims, **values)
    table = pr.hazard_ratios(idata, ci_prob=0.9, model=model)
    assert list(table) == ["event", "term", "ratio", "lower", "upper", "probability_below_1"]
    assert table.columns.name == "90% interval"
    assert " ".join(table["term"]) == "arm[low] arm[high] treat arm[low]:treat arm[high]:treat"
    law = stats.lognorm(0.5, scale=np.exp(-0.5))
    expected = [*law.ppf([0.5, 0.05, 0.95]), law.cdf(1)]
    np.testing.assert_allclose(table.iloc[0, 2:].astype(float), expected, rtol=0.006)


def test_coefficients_written_by_hand_are_for_one_unit_of_the_column():
    with pm.Model() as model:
        b = pm.Normal("b")
        log_hr = b * (pr.col("x") - 3) / 10 + pr.cols(["dose", "ward"]) @ pt.stack([b, -b])
        # None of these has a constant ratio.
        log_hr += (
            b * pr.col("treat") * pr.time() + b * (pr.col("ph.ecog") > 1) + pr.col("body mass")
        )
        process = pr.GapTime(pr.Weibull(pr.col("body mass"), 2), log_hr)
        pr.RecurrentPath("path", process, data=pr.EventData.from_intervals(TABLE))
        table = pr.hazard_ratios(posterior(3, b=2.0))
    expected = {"dose": np.exp(2), "ward": np.exp(-2), "x": np.exp(0.2)}
    assert dict(zip(table["term"], table["ratio"], strict=True)) == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"Try pr\.hazard_ratios"):
        pr.time_ratios(posterior(3, b=2.0), model=model)


def test_only_what_is_added_to_an_effect_is_a_ratio():
    hazard = pr.Weibull(pt.exp(pr.formula("treat")), 2)
    model = model_of(pr.GapTime(hazard, 2 * pr.formula("dose"), "treat + x"))
    idata = posterior(2, **{x.name: 0.1 for x in model.free_RVs})
    assert pr.time_ratios(idata, model=model)["term"].tolist() == ["x"]
    with pytest.raises(ValueError, match="No clock has a constant hazard ratio"):
        pr.hazard_ratios(idata, model=model)


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ("high", ["arm[low]", "arm[high]", "treat", "arm[low]:treat"]),
        ("placebo", ["arm[low]", "arm[high]"]),
    ],
)
def test_what_only_the_prior_decides_has_no_row(missing, expected):
    first = TABLE[(TABLE["start"] == 0) & ((TABLE["arm"] != missing) | (TABLE["treat"] == 0))]
    model = model_of(pr.SingleEvent(pr.Weibull(1, 2), "arm * treat + count()"), first)
    values = {x.name: np.zeros((2, *x.type.shape)) for x in model.free_RVs}
    table = pr.hazard_ratios(posterior(dims=model.named_vars_to_dims, **values), model=model)
    assert table["term"].tolist() == expected
