"""What `data=` may be in a prediction, and what it may not."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import (
    UNIT,
    assert_mean,
    fixed_model,
    illness_death,
    intervals,
    posterior,
    rate,
    times,
    trial,
    windows,
    with_states,
)

import pymc_recurrent as pr


def test_scenarios_are_paired_and_take_plain_tables():
    idata, options = posterior(100, level=0.0, treat=-0.01), {"model": trial(), "n_paths": 20}
    treated, untreated = (
        pr.mean_cumulative(idata, 3, data=windows(100, 1, treat=0).assign(treat=value), **options)
        for value in (1, 0)
    )
    assert (untreated - treated).std() < treated.std() / 3
    assert_mean((untreated - treated).values.ravel(), -3 * np.expm1(-0.01))
    table = pd.DataFrame({"treat": np.ones(100)})
    np.testing.assert_array_equal(pr.mean_cumulative(idata, 3, data=table, **options), treated)


def test_data_in_another_unit_are_refused():
    frame = pd.DataFrame({"id": [1], "start": ["2020-01-01"], "stop": ["2020-01-15"], "event": [0]})
    days, weeks, spelt = (pr.EventData.from_intervals(frame, unit=u) for u in ("D", "W", "days"))
    fit = fixed_model(pr.CalendarTime(pr.Weibull(2, 10)), days)
    with pytest.raises(pr.DataError, match="Read them with unit='D'"):
        pr.forecast(horizon=1, data=weeks, **fit)
    assert pr.forecast(horizon=1, data=spelt, **fit)["expected_count"].item() == pytest.approx(0.29)


@pytest.mark.parametrize(
    ("index", "labels"),
    [
        ([2, 0, 1], [2, 0, 1]),
        (pd.Index(["c", "a", "b"], name="patient"), ["c", "a", "b"]),
        ([0, 1, 0], ["0 (row 0)", "1 (row 1)", "0 (row 2)"]),
    ],
)
def test_a_table_without_ids_is_labelled_by_its_index(index, labels):
    fit = fixed_model(pr.GapTime(rate(pr.col("x"))), windows(1, 1, x=1))
    result = pr.mean_cumulative(
        times=1, by="subject", data=pd.DataFrame({"x": [1, 2, 3]}, index), **fit
    )
    np.testing.assert_allclose(result.sel(subject=labels).squeeze(), [1, 2, 3])


def test_a_scenario_must_change_something_that_is_read():
    data = windows(2, 1, age=[40, 60], decades=[4, 6], treat=0)
    fit = fixed_model(pr.GapTime(rate(pr.col("decades")), pr.col("treat")), data) | {"times": 1}
    later = pd.DataFrame({"id": [0], "time": [5], "Treat": [1]})
    for scenario, message in [
        (data.assign(age=80), "only 'age'"),
        (data.assign(Treat=1), "only 'Treat'.*Did you mean 'treat'"),
        (data.with_measurements(later, planned=True), "only 'Treat'"),
        (pr.EventData.from_intervals(data.to_frame().assign(age=80)), "only 'age'"),
    ]:
        with pytest.raises(pr.DataError, match=message):
            pr.mean_cumulative(data=scenario, **fit)
    older = data.assign(age=80, decades=lambda table: table["age"] / 10)
    assert pr.mean_cumulative(data=older, **fit).item() == pytest.approx(8)
    assert pr.mean_cumulative(data=data.assign(treat=0), **fit).item() == pytest.approx(5)
    grouped = data.assign(old=lambda table: table["age"] > 50, young=lambda table: ~table["old"])
    np.testing.assert_allclose(pr.mean_cumulative(by="old", data=grouped, **fit).squeeze(), [4, 6])
    with pytest.raises(pr.DataError, match="only 'Treat'"):
        pr.mean_cumulative(by="old", data=grouped.assign(Treat=1), **fit)
    with pytest.warns(UserWarning, match="Did you mean 'treat'"):
        pr.mean_cumulative(data=older.assign(Treat=1), **fit)


def test_only_scenarios_of_the_same_subjects_share_random_numbers():
    fleet = windows(3, 1, x=0.0)
    with pm.Model() as model:
        pm.Normal("unused")
        process = pr.GapTime(rate(2), pr.col("x"), frailty=pr.GammaFrailty(1))
        (
            pr.RecurrentPath("north", process, data=fleet),
            pr.RecurrentPath("south", process, data=fleet),
        )

    def total(name, data=None):
        ahead = pr.forecast(posterior(400, unused=0.0), 1, model=model, var_name=name, data=data)
        return ahead["simulated_count"].sum("subject").values.ravel()

    north = total("north")
    renamed = pr.EventData.from_intervals(fleet.to_frame().assign(id=[7, 8, 9]))
    for other in (total("south"), total("north", renamed), total("north", windows(3, 1.1, x=0.0))):
        assert abs(np.corrcoef(north, other)[0, 1]) < 0.17
    assert np.corrcoef(north, total("north", fleet.assign(x=0.05)))[0, 1] > 0.9


@pytest.mark.parametrize("header", ["stage", "State"])
def test_a_plain_table_gives_its_first_state_under_the_fitted_name(header):
    data = pr.EventData.from_intervals(
        with_states("well").rename(columns={"state": "stage"}), state="stage"
    )
    fit = fixed_model(illness_death(UNIT, UNIT, UNIT), data)
    result = pr.state_occupancy(times=1, data=pd.DataFrame({header: ["ill"]}), **fit)
    np.testing.assert_allclose(result.squeeze(), [0, 1 / np.e, 1 - 1 / np.e])


def test_a_forecast_does_not_pass_over_the_history_in_a_plain_table():
    fit = fixed_model(pr.GapTime(pr.Weibull(2, 3)), times([2, 5], 10))
    table = pd.DataFrame({"id": [1], "start": 0, "stop": 3, "event": 0})
    with pytest.raises(pr.DataError, match=r"'stop'.*pr\.EventData"):
        pr.forecast(horizon=1, data=table, **fit)
    ahead = pr.forecast(horizon=1, data=pr.EventData.from_intervals(table), **fit)
    assert ahead["probability"].item() == pytest.approx(-np.expm1(-7 / 9))


def test_a_forecast_needs_the_past_of_a_subject_who_was_never_at_risk():
    def ahead(**history):
        data = intervals((1, 8, 8, 0), **history)
        return pr.forecast(horizon=1, **fixed_model(pr.GapTime(pr.Weibull(2, 3)), data))

    with pytest.raises(pr.DataError, match=r"Subject 1.*last_event"):
        ahead()
    assert ahead(last_event=5)["probability"].item() == pytest.approx(-np.expm1(-7 / 9))
