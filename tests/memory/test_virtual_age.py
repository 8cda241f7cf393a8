"""Virtual age after imperfect repairs, from time 0 and at a late entry."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from helpers import both_evaluators, fixed_model, intervals, loglik, times

import pymc_recurrent as pr


def repairable(q, **options):
    clock = pr.Clock("fail", pr.Weibull(2, 3), time_scale=pr.VirtualAge(q, **options))
    return pr.MultiState([clock])


def from_age(age):
    """Give both results for one unit of time under Weibull(2, 3) that ends in a failure."""
    integral = (2 * age + 1) / 9
    return pytest.approx((np.log(2 * (age + 1) / 9) - integral, integral))


OLD = intervals((1, 8, 9, "fail"), last_event=7, prior_events=5)


def test_a_virtual_age_of_the_first_kind_follows_from_the_last_event():
    assert loglik(repairable(1), OLD) == pytest.approx(-1.195742, abs=1e-6)
    assert both_evaluators(repairable(0.3), OLD) == from_age(0.3 * 7 + 1)
    assert pr.spells(repairable(0.3), OLD)["age_in"].item() == pytest.approx(3.1)


def test_one_of_the_second_kind_must_be_given():
    with pytest.raises(pr.DataError, match=r"Subject 1 has a virtual age.*at_entry="):
        loglik(repairable(0.3, kind=2), OLD)
    given = repairable(0.3, kind=2, at_entry=pr.col("v"))
    assert both_evaluators(given, OLD.assign(v=2.5)) == from_age(3.5)
    once = intervals((1, 8, 9, "fail"), last_event=7, prior_events=1)
    assert both_evaluators(repairable(0.3, kind=2), once) == from_age(3.1)
    new = intervals((1, 8, 9, "fail"), last_event="start")
    assert both_evaluators(repairable(0.3, kind=2), new) == from_age(0)


def test_a_curve_from_time_zero_brings_no_age():
    mean = pr.mean_cumulative(times=3, **fixed_model(repairable(1, at_entry=50), OLD))
    assert mean.item() == pytest.approx(1, abs=0.02)


def test_an_age_from_the_rules_replaces_the_virtual_age():
    class Overhaul(pr.Rules):
        def start(self, run):
            run.enable("fail")

        def step(self, run, event):
            run.enable("fail", **({"age": 0} if run.time == 5 else {}))

    def process(q):
        return pr.ClockSystem({"fail": repairable(q).clocks[0]}, Overhaul())

    data = times([2, 5, 6], 7, "fail")
    ages = np.array([[0, 2], [1, 4], [0, 1], [0.5, 1.5]])
    np.testing.assert_allclose(pr.spells(process(0.5), data)[["age_in", "age_out"]], ages)
    integral = np.diff(ages**2).sum() / 9
    expected = np.log(2 * ages[:3, 1] / 9).sum() - integral, integral
    assert both_evaluators(process(0.5), data) == pytest.approx(expected)
    learned = pr.spells(process(pt.dscalar()), data)
    assert learned["age_is_learned"].tolist() == [False, True, False, True]
    assert learned["age_in"].isna().tolist() == [False, True, False, True]


def test_at_entry_spares_the_subjects_who_never_had_the_event():
    rows = pd.DataFrame({"id": range(3), "start": 8, "stop": 10, "event": 0})
    data = pr.EventData.from_intervals(
        rows.assign(last_event=["start", 0, 7], prior_events=[0, 0, 3])
    )
    ages = pr.spells(repairable(0.3, kind=2, at_entry=1.5), data)["age_in"]
    np.testing.assert_allclose(ages, [0, 8, 2.5])
    integral = 3 - 0.8 * np.expm1(-2)
    assert both_evaluators(pr.Hawkes(0.5, 0.4, 1, at_entry=2), data) == pytest.approx(
        (-integral, integral)
    )
