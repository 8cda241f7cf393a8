"""Covariates that were measured at their own times."""

import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import CLEAN, fixed_model, loglik, read, table, times

import pymc_recurrent as pr


def test_measurements_are_carried_forward_as_in_tmerge():
    visits = pd.DataFrame(
        {"id": [1, 1, 1, 1, 10], "time": [3, 5, 7, 20, -1], "x": [1, 2, None, 9, 4]}
    )
    frame = read(CLEAN).with_measurements(visits).to_frame()
    assert frame["stop"].tolist() == [2, 3, 5, 7, 9, 7, 4, 6]
    assert frame["x"].tolist() == [0.5, 0.5, 1, 2, 2, 1, 4, 4]
    assert frame["event"].notna().tolist() == [1, 0, 1, 0, 0, 0, 1, 1]


BY_X = pr.GapTime(pr.Exponential(rate=1), pt.log(pr.col("x")))


def readings(at, x, **columns):
    return pd.DataFrame({"id": 0, "time": at, "x": x, **columns})


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("last", [1, 4])
def test_the_measurements_of_several_calls_all_hold(order, last):
    data, parts = times([], 10), [readings([0, 8], [1, last]), readings([5], [2])]
    for i in order:
        data = data.with_measurements(parts[i])
    assert loglik(BY_X, data) == pytest.approx(-(5 * 1 + 3 * 2 + 2 * last))


def test_a_change_in_the_tables_own_column_outlasts_an_earlier_measurement():
    data = read(table((0, 0, 8, 0), (0, 8, 10, 0), x=[1, 4])).with_measurements(readings([5], [2]))
    assert loglik(BY_X, data) == pytest.approx(-19)


def test_two_calls_cannot_disagree_on_one_measurement():
    data = times([], 10).with_measurements(readings([0], [1]))
    assert loglik(BY_X, data.with_measurements(readings([0], [1]))) == -10
    with pytest.raises(pr.DataError, match=r"two values of 'x' at time 0.*assign\(x=None\)"):
        data.with_measurements(readings([0], [2]))
    assert loglik(BY_X, data.assign(x=None).with_measurements(readings([0], [2]))) == -20


def expected_count(data, horizon):
    return pr.forecast(horizon=horizon, **fixed_model(BY_X, data))["expected_count"].item()


LABS = readings([0, 2, 3], [1, 2, 10])


def test_a_forecast_reads_later_measurements_only_if_they_were_planned():
    cut = times([1], 2)
    data = cut.with_measurements(LABS)
    assert loglik(BY_X, data) == -2
    assert expected_count(data, 1) == pytest.approx(2)
    for undecided in (data, data.assign(y=1), data.assign(x=lambda t: t["x"] + 1)):
        with pytest.raises(pr.DataError, match=r"Subject 0.*'x' from time 3.*planned=True"):
            expected_count(undecided, 2)
    for start in (cut, data):
        assert expected_count(start.with_measurements(LABS, planned=True), 2) == pytest.approx(12)
        assert expected_count(start.with_measurements(LABS, planned=False), 2) == pytest.approx(4)
    assert expected_count(data.assign(x=3), 2) == pytest.approx(6)


def test_each_column_and_each_call_says_whether_it_was_planned():
    data = times([1], 2).with_measurements(LABS, planned=True)
    other = data.with_measurements(LABS.rename(columns={"x": "y"}))
    assert expected_count(other.assign(x=lambda t: 2 * t["x"]), 2) == pytest.approx(24)
    with pytest.raises(pr.DataError, match="planned=True"):
        expected_count(other.assign(x=lambda t: t["y"]), 2)
    more = readings([4], [100])
    assert expected_count(data.with_measurements(more), 2) == pytest.approx(12)
    assert expected_count(data.with_measurements(more, planned=False), 3) == pytest.approx(22)
    with pytest.raises(pr.DataError, match="from time 4"):
        expected_count(data.with_measurements(more), 3)


def test_a_fit_never_needs_to_know_whether_measurements_were_planned():
    death = pr.Clock("death", pr.Exponential(rate=1), target="dead", log_hr=pt.log(pr.col("x")))
    data = times([2], 2, "death", follow_up=5).with_measurements(LABS)
    with pm.Model() as model:
        pr.RecurrentPath("path", pr.MultiState([death]), observed=data)
    assert model.compile_logp()({}) == pytest.approx(-2)
    with pytest.raises(pr.DataError, match="planned=True"):
        pr.simulate(pr.MultiState([death]), data)
