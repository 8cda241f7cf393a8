"""Hidden events, unseen first states, visits and counts: their answers, draws and refusals."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import (
    RULED,
    assert_mean,
    axes_of,
    event_counts,
    fixed_model,
    intervals,
    loglik,
    machine,
    posterior,
    rate,
    times,
    visits,
    windows,
)
from scipy import integrate, linalg, stats
from unseen_cases import ILLNESS, METHODS, bounds, cure, customers, intervals_of, schedule
from visit_cases import CASES, data_of, process_of

import pymc_recurrent as pr


def test_a_cured_share():
    data = times({1: [], 2: [10]}, 10, "relapse")
    np.testing.assert_allclose(loglik(cure(), data), [-0.929541, np.log(0.7 * 0.2) - 2], atol=1e-6)
    fit = fixed_model(cure(), data)
    cured = pr.hidden_states(**fit).sel(state="cured").squeeze()
    np.testing.assert_allclose(cured, [0.760004, 0], atol=1e-6)
    risk = pr.forecast(horizon=5, **fit)["probability"].squeeze()
    np.testing.assert_allclose(risk, [0.239996 * -np.expm1(-1), 0], atol=1e-6)
    assert pr.cumulative_incidence(times=5, **fit).item() == pytest.approx(0.7 * -np.expm1(-1))


def test_a_hidden_dropout():
    data = times([1, 4], 10)
    assert loglik(customers(), data).item() == pytest.approx(-5.449996, abs=1e-6)
    fit = fixed_model(customers(), data, 2000)
    assert pr.hidden_states(draws=1, **fit).sel(state="active").item() == pytest.approx(
        0.144237, abs=1e-6
    )
    ahead = pr.forecast(horizon=5, **fit).sel(event="purchase").squeeze()
    np.testing.assert_allclose(ahead["expected_count"], 0.283764, atol=1e-6)
    assert_mean(ahead["simulated_count"], 0.283764)
    assert (pr.forecast_paths(horizon=5, draws=200, **fit).eval("time - ahead") == 10).all()


def test_a_hidden_dropout_with_a_frailty_and_a_weibull_clock():
    law, process = (
        stats.weibull_min(0.6, scale=8),
        customers(leave=pr.Weibull(0.6, 8), frailty=pr.GammaFrailty(2, "purchase")),
    )

    def purchases(time, n):
        return 0.5**n * np.prod(1 + 2 * np.arange(n)) * (1 + time) ** -(n + 0.5)

    expected = [
        law.sf(10) * purchases(10, n)
        + integrate.quad(lambda t, n=n: law.pdf(t) * purchases(t, n), last, 10)[0]
        for n, last in [(0, 0), (2, 4)]
    ]
    np.testing.assert_allclose(
        loglik(process, times({1: [], 2: [1, 4]}, 10)), np.log(expected), atol=1e-7
    )


@pytest.mark.parametrize("misread", [None, {"ill": {"well": 0.2}, "well": {"ill": 0.1}}])
def test_the_two_methods_for_visits_agree(misread):
    """A Weibull clock of shape 1 that restarts is Markov, but only the quadrature can score it."""
    options = {
        "misclassified": misread,
        "frailty": pr.GammaFrailty(0.5),
        "initial": {"well": 0.8, "ill": 0.2},
    }
    markov, other = (
        pr.MultiState.from_moves(ILLNESS, x, **options) for x in (rate(0.3), pr.Weibull(1, 1 / 0.3))
    )
    data = pr.simulate(markov, schedule(25, exact="dead", follow_up=4), 1)
    np.testing.assert_allclose(loglik(other, data), loglik(markov, data), atol=1e-6)
    fits = fixed_model(other, data), fixed_model(markov, data)
    xr.testing.assert_allclose(*(pr.hidden_states(at="visits", **fit) for fit in fits), atol=1e-6)


def test_hidden_states_match_msm():
    """Its viterbi.msm reads a death as seen at a visit, even where its likelihood times it."""
    case = CASES["cav_misclassified"] | {"exact": ()}
    fit = fixed_model(process_of(case), data_of(case))
    chances = pr.hidden_states(at="visits", **fit).squeeze()
    for row in case["state_given_all_visits"]:
        own = (chances["subject"] == row["id"]) & np.isclose(chances["time"], row["time"])
        np.testing.assert_allclose(chances[own][0], row["probability"], atol=1e-9)


def test_hidden_states_use_the_time_of_a_death():
    hazards = {"well_ill": rate(0.2), "well_dead": rate(0.1), "ill_dead": rate(0.5)}
    process = pr.MultiState.from_moves(ILLNESS, hazards, misclassified={"ill": {"well": 0.3}})
    data = visits((1, 0, "well"), (1, 1, "well"), (1, 3, "dead"), exact="dead")
    alive = np.array([[-0.3, 0.2], [0, -0.5]])
    joint = linalg.expm(alive)[0] * [1, 0.3] * (linalg.expm(2 * alive) @ [0.1, 0.5])
    chances = pr.hidden_states(at="visits", **fixed_model(process, data)).squeeze()
    np.testing.assert_allclose(chances[1].sel(state=["well", "ill"]), joint / joint.sum())


def test_a_forecast_starts_from_the_chances_of_each_state_and_frailty():
    process = pr.MultiState.from_moves(
        {"a": "b", "b": "a"},
        {"a_b": rate(1), "b_a": rate(0.2)},
        misclassified={"a": {"b": 0.3}},
        frailty=pr.GammaFrailty(1),
    )
    fit = fixed_model(process, visits((1, 0, "a"), (1, 1, "b")), 3000)

    def integral(then):
        def at(u):
            step = linalg.expm(u * np.array([[-1, 1], [0.2, -0.2]]))
            return np.exp(-u) * (step[0] * [0.3, 1]) @ then(u, step)

        return integrate.quad(at, 0, 40)[0]

    total = integral(lambda u, step: [1, 1])
    now = pr.hidden_states(**fit).sel(state="a").mean()
    assert now == pytest.approx(integral(lambda u, step: [1, 0]) / total, abs=1e-6)
    ahead = pr.forecast(horizon=1, **fit)["state_probability"].sel(state="a").squeeze()
    assert_mean(ahead, integral(lambda u, step: step[:, 0]) / total)
    assert_mean(pr.frailties(**fit).squeeze(), integral(lambda u, step: [u, u]) / total)


@pytest.mark.parametrize("name", METHODS)
def test_the_mean_score_of_what_is_seen_of_simulated_paths_is_zero(name):
    build, design = METHODS[name]
    data = pr.simulate(build(0.4), design(1500), 1)
    above, at, below = (loglik(build(0.4 + h), data) for h in (1e-4, 0, -1e-4))
    assert_mean((above - below) / 2e-4, 0)
    # The same data tell a wrong value apart, so the check has power.
    gain = at - loglik(build(0.25), data)
    assert gain.mean() > 3 * gain.std() / np.sqrt(len(gain))


@pytest.mark.parametrize("name", ["forward", "bounds", "dropout", "birth"])
def test_a_stored_value_is_labelled_and_gives_back_its_data(name, tmp_path):
    build, design = METHODS[name]
    data = pr.simulate(build(0.4), design(30), 1)
    with pm.Model():
        path = pr.RecurrentPath("path", build(pm.Uniform("x", 0.3, 0.5)), observed=data)
        pm.sample_prior_predictive(3, random_seed=1).to_netcdf(tmp_path / "fit.nc")
    saved = xr.load_datatree(tmp_path / "fit.nc")
    family = {"dropout": "path", "birth": "counts"}.get(name, "visits")
    assert saved.observed_data["path_slot"][0].item().startswith(f"{family}-v1:count:")
    pd.testing.assert_frame_equal(
        pr.as_data(path, saved.observed_data["path"]).to_frame(), data.to_frame()
    )
    value = saved.prior_predictive["path"][0, 0].values
    np.testing.assert_array_equal(pr.as_value(path, pr.as_data(path, value)), value)
    assert pr.counts(saved).prior_predictive["path"].sizes["subject"] == 30


def test_counts_forecast_as_the_same_events_with_times_do():
    counts = pr.EventData.from_counts(
        pd.DataFrame({"id": 0, "start": [0, 2], "stop": [2, 3], "count": [3, 1]})
    )
    for process in (
        pr.CountDependent(0.5, 0.2),
        pr.CalendarTime(pr.Weibull(2, 2), frailty=pr.GammaFrailty(1)),
    ):
        own, exact = (
            pr.forecast(horizon=1, **fixed_model(process, x, 5))
            for x in (counts, times([0.1, 1, 2, 3], 3))
        )
        assert own["expected_count"].shape == exact["expected_count"].shape
    ahead = pr.forecast(horizon=1, **fixed_model(process, counts, 2000))["expected_count"].squeeze()
    assert_mean(ahead, 5 / (1 + 9 / 4) * 7 / 4)
    ahead = pr.forecast(horizon=1, **fixed_model(pr.CountDependent(0.5, 0.2), counts))
    assert ahead["expected_count"].item() == pytest.approx(6.5 * np.expm1(0.2))


def test_curves_are_the_same_however_the_process_was_seen():
    process = pr.MultiState.from_moves(ILLNESS, rate(0.3))
    curves = (
        pr.state_occupancy(times=[1, 3], **fixed_model(process, x))
        for x in (schedule(3), windows(3, 4))
    )
    xr.testing.assert_allclose(*curves)


def test_formulas_and_defaults_in_what_is_not_seen():
    data = pr.simulate(cure(), windows(40, 10, x=np.arange(40) % 2), 1)
    with pm.Model() as model:
        pr.RecurrentPath(
            "path", cure(pm.math.sigmoid(pr.formula("x")), pr.Exponential()), observed=data
        )
        idata = posterior(1, initial_cured_x=np.log(3), relapse_rate=0.2)
        cured = pr.state_occupancy(idata, 1, by="x").sel(state="cured").squeeze()
    np.testing.assert_allclose(cured, [0.5, 0.75])
    assert len(model.free_RVs) == 2


def test_the_plots():
    process = pr.MultiState.from_moves(ILLNESS, rate(0.3), misclassified={"ill": {"well": 0.2}})
    data = pr.simulate(process, schedule(20_000, exact="dead"), 1)
    fit = fixed_model(process, data, 3)
    axes = axes_of(pr.plot_prevalence(**fit))
    assert [ax.get_title() for ax in axes] == ["seen in well", "seen in ill", "seen in dead"]
    for ax in axes:
        np.testing.assert_allclose(*(line.get_ydata() for line in ax.lines), atol=0.015)
    data = pr.simulate(process, schedule(30, exact="dead"), 1)
    fit, (ax,) = fixed_model(process, data, 3), axes_of(pr.plot_events(data))
    assert sum(len(marks.get_offsets()) for marks in ax.collections) == len(data.to_frame())
    for plot in (pr.plot_state_occupancy, pr.plot_hazard):
        assert len(axes_of(plot(**fit))) == 3
    assert len(axes_of(pr.plot_forecast(horizon=1, **fit))) == 6
    shoppers = fixed_model(customers(), pr.simulate(customers(), windows(50, 10), 1), 3)
    assert len(axes_of(pr.plot_ppc(**shoppers))) == 3


AB = visits((7, 0, "up"), (7, 1, "down"), (7, 2, "up"))
TWO_HIDDEN = [
    pr.Clock("x", rate(1), "a", "b", hidden=True),
    pr.Clock("y", rate(1), "b", "c", hidden=True),
]
STEP = pr.MultiState.from_moves({"up": "down", "down": "up"}, rate(1), pr.time() > 0.5)


@pytest.mark.parametrize(
    ("process", "data", "message"),
    [
        (
            pr.MultiState.from_moves({"up": "down"}, rate(1)),
            AB,
            r"Subject 7 .*'down' at time 1.*'up' at time 2",
        ),
        (machine(), AB, 'time_scale="calendar"'),
        (RULED, AB, "Write the process as a MultiState"),
        (STEP, AB, "PiecewiseConstant"),
        (
            pr.MultiState.from_moves({"up": "dwn"}, rate(1)),
            AB,
            "'down' at time 1.0, which no clock",
        ),
        (
            pr.MultiState.from_moves(ILLNESS, rate(1)),
            schedule(1, exact="ded"),
            "Did you mean 'dead'",
        ),
        (
            pr.MultiState.from_moves(ILLNESS, rate(1)),
            schedule(1, exact="ill"),
            "only a state that ends",
        ),
        (pr.MultiState.from_moves(ILLNESS, pr.Weibull(2, 2)), schedule(1), "exact= for death"),
        (customers(), schedule(1, "active"), "visits show nothing of it"),
        (pr.GapTime(pr.Weibull(2, 2)), intervals_of(1), "CalendarTime"),
        (pr.GapTime(pr.Weibull(2, 2)), bounds(1), "SingleEvent"),
        (pr.MultiState(TWO_HIDDEN, "a"), windows(1, 1), "two hidden events"),
        (customers(), times([1], 2, "dropout"), "whose clock is hidden"),
        (cure(), times([1, 2], 2, "relapse"), "no path of the process"),
        (machine(misclassified={"up": {"down": 0.1}}), windows(1, 1), "from_visits"),
    ],
)
def test_what_has_no_method_is_refused_with_the_nearest(process, data, message):
    with pytest.raises(pr.DataError, match=message):
        loglik(process, data)


def test_what_needs_exact_times_says_what_to_use():
    process = pr.MultiState.from_moves({"up": "down", "down": "up"}, rate(1))
    fit = fixed_model(process, AB)
    for call in (pr.residuals, pr.plot_residuals, pr.plot_ppc):
        with pytest.raises(pr.DataError, match="plot_prevalence"):
            call(**fit)
    for call in (
        lambda: pr.aalen_johansen(AB, 1),
        lambda: pr.spells(process, AB),
        lambda: pr.spline_knots(AB),
        AB.summary,
    ):
        with pytest.raises(ValueError, match=r"needs? (the times|every event)"):
            call()
    with pytest.raises(ValueError, match=r"add up to 0\.9"):
        pr.MultiState(TWO_HIDDEN, {"a": 0.5, "b": 0.4})


def with_cure(**options):
    relapse = pr.Clock("relapse", pr.Weibull(1.5, 10), "open", "done")
    return pr.MultiState([relapse], initial={"cured": 0.4, "open": 0.6}, **options)


def test_a_cured_share_is_at_time_zero_whenever_subjects_enter():
    rows = (1, 12, 15, "relapse"), (2, 12, 20, None)
    data = intervals(*rows, last_event=0)
    np.testing.assert_allclose(loglik(with_cure(), data), [-3.4646, -0.2536], atol=5e-5)
    bounds = pd.DataFrame({"lower": [15, 20], "upper": [15, None], "entry": 12})
    bounds = pr.EventData.from_bounds(bounds, start="entry", last_event=0)
    np.testing.assert_allclose(loglik(with_cure(), bounds), [-3.4646, -0.2536], atol=5e-5)
    late = windows(4000, 20).to_frame().assign(start=12)
    late = pr.EventData.from_intervals(late, last_event=0)
    assert_mean(event_counts(pr.simulate(with_cure(), late, 1)), -np.expm1(-0.2536))
    curve = pr.cumulative_incidence(times=1000, **fixed_model(with_cure(), data))
    assert curve.item() == pytest.approx(0.6)
    afresh = loglik(with_cure(), intervals(*rows, last_event="start"))
    assert afresh[1] == pytest.approx(np.log(0.4 + 0.6 * np.exp(-(0.8**1.5))))
    with pytest.raises(pr.DataError, match=r"frailty.*last_event=.start"):
        loglik(with_cure(frailty=pr.GammaFrailty(1)), data)
