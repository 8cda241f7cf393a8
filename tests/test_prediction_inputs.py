"""What a prediction reads from the model, the draws and `data=`: each is right, or refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import (
    MachineRules,
    assert_mean,
    fixed_model,
    illness_death,
    intervals,
    posterior,
    windows,
)
from scipy import stats

import pymc_recurrent as pr

times = pr.EventData.from_times
WITH_STATE = {"columns": ["id", "start", "stop", "event", "state"], "state": "state"}


def rate(value):
    return pr.Exponential(rate=value)


def poisson(log_rate, data):
    return pr.RecurrentPath("path", pr.GapTime(rate(1), log_rate), data=data)


def test_an_observed_variable_gives_its_value():
    with pm.Model() as model:
        poisson(pm.Normal("a") + pm.Deterministic("twice", 2 * pm.Normal("b")), windows(1, 1))
    observed = pm.observe(model, {"b": 0.5})
    for idata in (posterior(2, a=1.0), posterior(2, a=1.0, b=7.0, twice=14.0)):
        np.testing.assert_allclose(pr.mean_cumulative(idata, 1, model=observed), np.exp(2))


def test_a_copy_of_a_variable_gives_the_draws_of_the_original():
    with pm.Model():
        poisson(pm.Normal("b").owner.clone().outputs[1], windows(1, 1))
        np.testing.assert_allclose(
            pr.mean_cumulative(posterior(b=[1, 2]), 1).squeeze(), np.exp([1, 2])
        )


def test_a_stored_deterministic_is_used_only_with_the_data_that_made_it():
    with pm.Model() as model:
        poisson(pm.Deterministic("eta", pm.Normal("b") * pm.Data("x", 0.0)), windows(1, 1))
    part, whole = posterior(2, eta=0.0), posterior(2, eta=0.0, b=np.log(7.5))
    with pytest.raises(ValueError, match=r"'eta' depend on 'x'.*whole DataTree"):
        pr.mean_cumulative(part, 1, model=model)
    part["constant_data"] = xr.Dataset({"x": 0.0})
    np.testing.assert_allclose(pr.mean_cumulative(part, 1, model=model), 1)
    pm.set_data({"x": 1.0}, model=model)
    with pytest.raises(ValueError, match=r"'eta' depend on 'x'.*keep 'b'"):
        pr.mean_cumulative(part, 1, model=model)
    np.testing.assert_allclose(pr.mean_cumulative(whole, 1, model=model), 7.5)


def test_a_stored_deterministic_does_not_hide_an_intervention():
    with pm.Model() as model:
        poisson(pm.Deterministic("eta", pm.Normal("a") + pm.Normal("b")), windows(1, 1))
    np.testing.assert_allclose(pr.mean_cumulative(posterior(1, eta=1.0), 1, model=model), np.e)
    for changed in (pm.do(model, {"a": 3.0}), pm.observe(model, {"a": 3.0})):
        with pytest.raises(ValueError, match="'eta' depend on 'a'"):
            pr.mean_cumulative(posterior(1, eta=1.0), 1, model=changed)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (lambda: pm.Normal.dist(), "normal, that is not one of the model's"),
        (lambda: pm.Truncated.dist(pm.Gamma.dist(1, 1), upper=1), "not one of the model's"),
        (lambda: pm.Normal("c"), "no draws of 'c'"),
    ],
)
def test_no_variable_is_drawn_in_place_of_being_read(noise, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        poisson(pm.Normal("a") + noise(), windows(1, 1))
        pr.mean_cumulative(posterior(1, a=0.0), 1)


@pytest.mark.parametrize("indexed", [True, False])
def test_a_coordinate_that_is_reordered_after_the_build_is_refused(indexed):
    def build(labels, size):
        with pm.Model(coords={"site": labels}) as model:
            effect = pm.Normal("u", dims="site") + pm.Data("size", size, dims="site")
            place = pr.index("site") if indexed else labels.index("a")
            poisson(effect[place], windows(1, 1, site="a"))
        return model

    idata = posterior(u=[[1, 2]], dims={"u": ["site"]}, coords={"site": ["a", "b"]})
    model = build(["a", "b"], [0.0, 0.0])
    pm.set_data({"size": [5.0, 0.5]}, coords={"site": ["b", "a"]}, model=model)
    with pytest.raises(ValueError, match=r"'site' have changed.*first order"):
        pr.mean_cumulative(idata, 1, model=model)
    pm.set_data({"size": [0.5, 5.0]}, coords={"site": ["a", "b"]}, model=model)
    for remedy in (model, build(["b", "a"], [5.0, 0.5])):
        assert pr.mean_cumulative(idata, 1, model=remedy).item() == pytest.approx(np.exp(1.5))


def test_draws_follow_a_coordinate_of_dates():
    days = pd.date_range("2020-01-01", periods=2)
    with pm.Model(coords={"day": days[::-1]}):
        poisson(pm.Normal("u", dims="day")[0], windows(1, 1))
        idata = posterior(u=[[1, 2]], dims={"u": ["day"]}, coords={"day": days})
        assert pr.mean_cumulative(idata, 1).item() == pytest.approx(np.exp(2))


CENTRES, NEWCOMER = windows(4, 1, centre=[0, 0, 1, 1]), pd.DataFrame({"id": [9], "centre": [1]})
NESTED = posterior(
    site=np.tile([2, -2], (400, 1)),
    u=np.zeros((400, 4)),
    sd=0.1,
    dims={"site": ["centre"], "u": ["subject"]},
)


def softly_centred(site):
    u = pm.Normal("u", dims="subject")
    pm.Potential("centred", -(u.sum() ** 2))
    return u


@pytest.mark.parametrize(
    "effect",
    [
        lambda site: pm.Normal("u", site[[0, 0, 1, 1]], 0.1, dims="subject"),
        lambda site: pm.Normal("u", 0, [1, 1, 1, 2], dims="subject"),
        lambda site: pm.Normal("u", pm.Data("x", [0.0, 1, 0, 1], dims="subject"), dims="subject"),
        lambda site: pm.Normal("u", dims="subject") + site[[0, 0, 1, 1]],
        lambda site: pm.Normal("u", dims="subject").cumsum(),
        lambda site: (u := pm.Normal("u", dims="subject")) - u.mean(),
        lambda site: pm.ZeroSumNormal("u", dims="subject"),
        lambda site: pm.MvNormal("u", np.zeros(4), np.eye(4) + 1, dims="subject"),
        lambda site: pm.GaussianRandomWalk("u", init_dist=pm.Normal.dist(), dims="subject"),
        lambda site: pm.Normal("u", dims="subject", transform=pm.distributions.transforms.ordered),
        softly_centred,
    ],
)
def test_effects_that_are_not_alike_and_independent_cannot_be_sampled(effect):
    with pm.Model(coords=CENTRES.coords("centre")):
        poisson(effect(pm.Normal("site", dims="centre"))[pr.index("subject")], CENTRES)
        with pytest.raises(ValueError, match=r"'subject' cannot be drawn.*through pr\.index"):
            pr.mean_cumulative(NESTED, 1, data=NEWCOMER, new_levels="sample")


@pytest.mark.parametrize(
    "effect",
    [
        lambda sd: pm.Normal("u", 0, sd, dims="subject"),
        lambda sd: pm.Deterministic("u", sd * pm.Normal("z", dims="subject"), dims="subject"),
        lambda sd: pm.NormalMixture("u", [0.5, 0.5], [0, 0], sd, dims="subject"),
    ],
)
def test_a_new_patient_gets_the_effect_of_its_own_centre(effect):
    with pm.Model(coords=CENTRES.coords("centre")):
        own = effect(pm.HalfNormal("sd"))[pr.index("subject")]
        poisson(pm.Normal("site", dims="centre")[pr.index("centre")] + own, CENTRES)
        result = pr.mean_cumulative(NESTED, 1, data=NEWCOMER, new_levels="sample")
        assert stats.kstest(np.log(result.values.ravel()), stats.norm(-2, 0.1).cdf).pvalue > 1e-3
        partial = xr.DataTree.from_dict(
            {"posterior": NESTED.posterior.to_dataset().drop_vars("sd")}
        )
        with pytest.raises(ValueError, match="no draws of 'sd'"):
            pr.mean_cumulative(partial, 1, data=NEWCOMER, new_levels="sample")


def test_paths_share_a_fresh_effect_only_if_they_share_its_variable():
    with pm.Model(coords=CENTRES.coords("centre")):
        site, other = (pm.Normal(name, dims="centre") for name in ("site", "other"))
        for name, effect in [("a", site), ("b", site), ("c", other)]:
            pr.RecurrentPath(name, pr.GapTime(rate(1), effect[pr.index("centre")]), data=CENTRES)
        idata = posterior(
            site=np.zeros((200, 2)),
            other=np.zeros((200, 2)),
            dims=dict.fromkeys(["site", "other"], ("centre",)),
        )
        options = {"data": pd.DataFrame({"centre": [7]}), "new_levels": "sample"}
        a, b, c = (
            np.log(pr.mean_cumulative(idata, 1, var_name=name, **options).values.ravel())
            for name in "abc"
        )
    np.testing.assert_array_equal(a, b)
    assert abs(np.corrcoef(a, c)[0, 1]) < 0.25


def test_a_record_is_not_ignored_for_a_subject_whose_effect_is_drawn():
    new = times({"A": [], "B": np.arange(1, 51) / 51}, 1)
    with pm.Model(coords=CENTRES.coords()):
        poisson(pm.Normal("u", dims="subject")[pr.index("subject")], CENTRES)
        options = {"new_levels": "sample", "draws": 3}
        for predict in (pr.forecast, pr.forecast_paths, pr.plot_forecast):
            with pytest.raises(pr.DataError, match=r"Subject 'A'.*never saw.*frailty"):
                predict(NESTED, 1, data=new, **options)
        with pytest.raises(pr.DataError, match="never saw"):
            pr.residuals(NESTED, data=new, **options)
        assert pr.forecast(NESTED, 1, data=NEWCOMER, **options)["subject"] == 9
    frail = fixed_model(pr.GapTime(rate(1), frailty=pr.GammaFrailty(1)), CENTRES, draws=300)
    assert_mean(pr.forecast(horizon=1, data=new, **frail)["expected_count"].squeeze(), [0.5, 25.5])


def test_a_known_label_does_not_excuse_a_record_that_was_never_fitted():
    data = times({"A": [0.5], "B": []}, 1).assign(centre=0)
    idata = posterior(u=[[0, 1]], dims={"u": ["x"]})

    def forecast(column, new, effect=lambda: pm.Normal("u", dims="x")):
        with pm.Model(coords={"x": ["A", "B"] if column == "subject" else [0, 1]}):
            process = pr.GapTime(rate(1), effect()[pr.index(column, dim="x")])
            pr.RecurrentPath("path", process, observed=data)
            return pr.forecast(idata, 1, data=new)["expected_count"].values.ravel()

    later = times({"B": [1.2, 1.4]}, 2)
    for column, new in [("subject", later), ("centre", later.assign(centre=1))]:
        with pytest.raises(pr.DataError, match=r"Subject 'B'.*never saw"):
            forecast(column, new)
    assert forecast("subject", times({"B": []}, 1)) == pytest.approx(np.e)
    assert forecast("centre", later.assign(centre=0)) == pytest.approx(1)
    assert forecast("subject", later, lambda: pm.Data("known", [0.0, 1])) == pytest.approx(np.e)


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


def test_row_numbers_are_not_taken_for_the_ids_of_fitted_subjects():
    with pm.Model(coords=CENTRES.coords()):
        poisson(pm.Normal("u", dims="subject")[pr.index("subject")], CENTRES)
        table = pd.DataFrame({"centre": [0, 1]}, [3, 1])
        result = pr.mean_cumulative(NESTED, 1, "subject", data=table, new_levels="sample", draws=1)
    assert result["subject"].values.tolist() == ["new 1", "new 3"]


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


@pytest.mark.parametrize("hazard", [rate, lambda value: pr.Weibull(1, 1 / value)])
@pytest.mark.parametrize("frailty", [None, pr.GammaFrailty(1e-9)])
def test_a_forecast_needs_no_covariate_that_cannot_matter(hazard, frailty):
    process = illness_death(hazard(pr.col("x")), hazard(0.1), hazard(pr.col("y")), frailty=frailty)
    columns = ["id", "start", "stop", "event", "x", "y"]
    rows = [("dead", 0, 1, "well_death", None, None), ("well", 0, 1, None, 0.4, 0.5)]
    ill = [("ill", 0, 1, "ill", 0.4, None), ("ill", 1, 2, None, None, 0.5)]
    fit = fixed_model(process, intervals(*rows, *ill, columns=columns))
    ahead = pr.forecast(horizon=2, **fit)["state_probability"].squeeze()
    expected = np.array([[0, 0, np.e], [0, 1, np.e - 1], [1, 0.8, np.e - 1.8]]) / np.e
    np.testing.assert_allclose(ahead, expected, atol=0.005)
    lacking = intervals(("well", 0, 1, None, 0.4, None), columns=columns)
    with pytest.raises(pr.DataError, match=r"Subject 'well' has a missing.*'y'"):
        pr.forecast(horizon=2, data=lacking, **fit)


def test_later_measurements_of_the_dead_need_no_decision():
    readings = pd.DataFrame({"id": ["A", "A", "B"], "time": [0, 2, 0], "x": [1, 5, 1]})
    data = intervals(("A", 0, 1, "death"), ("B", 0, 1, None)).with_measurements(readings)
    process = pr.MultiState([pr.Clock("death", rate(pr.col("x")), target="dead")])
    ahead = pr.forecast(horizon=3, **fixed_model(process, data))
    np.testing.assert_allclose(ahead["probability"].squeeze(), [0, -np.expm1(-3)])


@pytest.mark.parametrize("initial", ["well", None])
def test_a_state_at_late_entry_is_not_the_state_at_time_zero(initial):
    clocks = [
        pr.Clock("fall", rate(0.2), "well", "ill"),
        pr.Clock("heal", rate(0.3), "ill", "well"),
    ]
    late = intervals(("L", 2, 3, None, "ill"), **WITH_STATE)
    cohort = intervals(("A", 0, 3, None, "well"), ("L", 2, 3, None, "ill"), **WITH_STATE)
    fit = fixed_model(pr.MultiState(clocks, initial), cohort)

    def ill(**options):
        return pr.state_occupancy(times=4, **fit, **options).sel(state="ill").item()

    for options in ({"data": late}, {"by": "subject"}, *[{}] * (initial is None)):
        with pytest.raises(pr.DataError, match=r"Subject 'L'.*since=2, state='ill'.*state='well'"):
            ill(**options)
    from_well, from_ill = -0.4 * np.expm1(-2), 0.4 + 0.6 * np.exp(-1)
    assert (
        ill(data=late, since=2, state="ill") == ill(data=late, since=2) == pytest.approx(from_ill)
    )
    assert ill(data=pd.DataFrame({"state": ["ill"]}), since=2) == pytest.approx(from_ill)
    assert ill(data=late, state="well") == pytest.approx(from_well)
    if initial:
        assert ill() == pytest.approx(from_well)
    with pytest.raises(pr.DataError, match=r"Subject 'A'.*state at time 2"):
        ill(since=2)


def test_a_late_entrant_in_a_state_with_no_way_in_was_always_there():
    clocks = [pr.Clock("fall", rate(0.2), "well", "ill"), pr.Clock("die", rate(1), "ill", "dead")]
    fit = fixed_model(pr.MultiState(clocks), intervals(("L", 2, 3, None, "well"), **WITH_STATE))
    assert pr.state_occupancy(times=2, **fit).sel(state="well").item() == pytest.approx(
        np.exp(-0.4)
    )


def test_rules_start_at_since_and_choose_their_own_state():
    ruled = pr.ClockSystem({"fail": pr.Weibull(2, 4), "repair": rate(0)}, MachineRules())
    fit = fixed_model(ruled, windows(1, 1)) | {"times": 5, "since": 2}
    up = pr.state_occupancy(state="up", **fit).sel(state="up").item()
    assert up == pytest.approx(np.exp(-9 / 16))
    with pytest.raises(ValueError, match="The rules decide"):
        pr.state_occupancy(state="down", **fit)


def test_a_curve_keeps_an_index_event_only_at_time_zero():
    rows = [("A", 0, 0, "quake"), ("A", 0, 3, None), ("L", 2, 2, "quake"), ("L", 2, 3, None)]
    data = intervals(*rows, index_event=True)
    fit = fixed_model(pr.CountDependent(0.2, 0.1), data) | {"times": 5, "by": "subject"}
    np.testing.assert_allclose(
        pr.mean_cumulative(**fit).squeeze(), np.array([3, 2]) * np.expm1(0.5)
    )
    np.testing.assert_allclose(pr.mean_cumulative(since=2, **fit).squeeze(), 2 * np.expm1(0.3))


@pytest.mark.parametrize(
    "process",
    [
        pr.Hawkes(0.5, 0.4, 1),
        pr.GapTime(pr.Weibull(2, 1), 0.3 * pr.last_gap() - 0.1 * pr.count()),
        pr.MultiState([pr.Clock("e", pr.Weibull(2, 1), time_scale=pr.VirtualAge(0.5, kind=1))]),
        pr.MultiState([pr.Clock("e", pr.Weibull(2, 1), time_scale=pr.VirtualAge(0.5, kind=2))]),
        pr.MultiState([pr.Clock("e", pr.Weibull(2, 1), time_scale="accumulated", delay=0.3)]),
    ],
)
def test_no_clock_remembers_anything_from_before_since(process):
    late = intervals(("L", 4, 5, None), last_event=3, prior_events=2)
    fit = fixed_model(process, windows(1, 1)) | {"n_paths": 200, "data": late}
    np.testing.assert_allclose(
        pr.mean_cumulative(times=9, since=7, **fit), pr.mean_cumulative(times=2, **fit)
    )


@pytest.mark.parametrize(("population", "alive"), [("entry", 1 / 2), ("origin", 2 / 3)])
def test_a_subject_who_starts_at_since_is_a_late_entrant_to_its_frailty(population, alive):
    death = pr.Clock("death", rate(0.5), "alive", "dead", "calendar")
    process = pr.MultiState([death], frailty=pr.GammaFrailty(1, population=population))
    result = pr.state_occupancy(times=4, since=2, **fixed_model(process, windows(1, 1)))
    assert result.sel(state="alive").item() == pytest.approx(alive, abs=0.005)
