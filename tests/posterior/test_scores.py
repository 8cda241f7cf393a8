"""Scores of held-out periods, against closed forms, R, and data from a known process."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from helpers import (
    CGD,
    PYTHON,
    assert_mean,
    axes_of,
    constant,
    fixed_model,
    illness_death,
    loglik,
    posterior,
    rate,
    read,
    table,
    times,
    visits,
    windows,
)
from random_processes import RandomProcess
from random_processes import read as read_random
from reference_cases import FOLDER
from unseen_cases import METHODS

import pymc_recurrent as pr
from pymc_recurrent.replay import derived


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode=PYTHON):
        yield


def scored(process, data, since, horizon, windows=1, **options):
    fit = fixed_model(process, data)
    return pr.score(fit["idata"], data, since, horizon, windows, model=fit["model"], **options)


def test_a_frailty_is_conditioned_on_the_past():
    process = constant(0.5, frailty=pr.GammaFrailty(1))
    scores = scored(process, times([1, 1.5, 3], 4), 2, 2)
    assert scores["log_score"].item() == pytest.approx(-1.909543, abs=1e-6)
    assert scores["risk"].item() == pytest.approx(1 - (2 / 3) ** 3, abs=0.003)


def test_likelihoods_are_averaged_over_draws_before_the_log():
    with pm.Model():
        pr.RecurrentPath("path", constant(pm.HalfNormal("rate")), data=windows(1, 1))
        scores = pr.score(posterior(rate=np.array([1, 3])), times([1, 3], 4), 2, 2)
    assert scores["log_score"].item() == pytest.approx(np.log((np.exp(-2) + 3 * np.exp(-6)) / 2))
    assert scores["risk"].item() == pytest.approx(1 - (np.exp(-2) + np.exp(-6)) / 2)


@pytest.mark.parametrize("seed", range(400, 412))
@pytest.mark.slow
def test_windows_add_up_to_the_likelihood(seed, monkeypatch):
    # The random x is drawn afresh at events, for which a forecast rightly refuses it.
    monkeypatch.setattr(derived, "follows_history", lambda *_: {})
    model = RandomProcess.draw(seed)
    data, process = read_random(model.frame(seed)), model.process()
    scores = scored(process, data, 2.1, 14, 9, n_paths=1)["log_score"]
    own = data.subset(scores["subject"].values)
    expected = loglik(process, own) - loglik(process, own.until(2.1))
    np.testing.assert_allclose(scores.sum("window"), expected, atol=1e-6)


@pytest.mark.parametrize("name", METHODS)
def test_windows_add_up_where_something_is_unseen(name):
    build, design = METHODS[name]
    data = pr.simulate(build(0.4), design(12), 1)
    scores = scored(build(0.4), data, 0, 6, 4, n_paths=1)
    total = scores["log_score"].sum("window")
    np.testing.assert_allclose(total, loglik(build(0.4), data), atol=1e-5)
    assert ("brier" in scores) == (name in ("cure", "dropout", "Poisson", "birth", "death"))


def test_a_subject_with_later_visits_is_known_to_be_alive_at_the_landmark():
    process = pr.MultiState.from_moves({"well": "dead"}, rate(0.5))
    data = visits((1, 0, "well"), (1, 3, "dead"), (2, 0, "well"), (2, 9, "well"), exact="dead")
    scores = scored(process, data, 2, 4)["log_score"]
    np.testing.assert_allclose(scores[:, 0], [np.log(0.5) - 0.5, -2])


@pytest.mark.parametrize("row", list(pd.read_csv(FOLDER / "scores.csv").itertuples()))
def test_brier_and_auc_match_risk_regression(row):
    data, age = pr.EventData.from_events(pd.read_csv(FOLDER / "mgus2.csv")), pr.col("age") - 70
    clocks = [
        pr.Clock("1", rate(0.001), "well", "ill", log_hr=0.01 * age),
        pr.Clock("2", rate(0.006), "well", "dead", log_hr=0.06 * age),
    ]
    scores = scored(pr.MultiState(clocks), data, row.since, row.horizon).sel(event=str(row.event))
    for name in ("brier", "null_brier", "auc"):
        assert scores[name].item() == pytest.approx(getattr(row, name), abs=1e-9)


def test_who_is_scored_and_how_they_leave():
    frame = table(
        (1, 0, 1, "death"),
        (2, 0, 3, "death"),
        (3, 0, 2.5, None),
        (4, 0, 1, None),
        (4, 3, 9, None),
        (5, 0, 3.5, "fall"),
        (6, 0, 4, None),
        (7, 3, 9, None),
        (8, 0, 2, None),
    )
    clocks = [pr.Clock("fall", rate(1)), pr.Clock("death", rate(1), target="dead")]
    scores = scored(pr.MultiState(clocks), read(frame), 2, 2).sel(event="fall")
    assert scores["subject"].values.tolist() == [2, 3, 4, 5, 6]
    np.testing.assert_array_equal(scores["wait"], [1, 0.5, np.nan, 1.5, 2])
    assert scores["outcome"].values.tolist() == [2, 0, 0, 1, 0]
    risk = -np.expm1(-4) / 2
    assert scores["brier"].item() == pytest.approx((2 * risk**2 + (1 - risk) ** 2) / 3)


def joint(variance):
    clocks = [
        pr.Clock("fall", rate(0.5), log_hr=0.5 * pr.col("x")),
        pr.Clock("death", rate(0.1), target="dead"),
    ]
    return pr.MultiState(clocks, frailty=pr.GammaFrailty(variance) if variance else None)


def test_the_true_model_scores_best_and_is_calibrated():
    rng = np.random.default_rng(0)
    data = pr.simulate(joint(1), windows(4000, rng.uniform(2, 7, 4000), x=rng.normal(size=4000)), 1)
    scores = {x: scored(joint(x), data, 3, 2, n_paths=200) for x in (0, 1, 0.2)}
    ranking = pr.compare_scores(scores)
    assert ranking.index.tolist() == [1, 0.2, 0]
    assert (ranking["elpd_diff"] < -4 * ranking["dse"]).tolist() == [False, True, True]
    assert ranking["weight"].iloc[0] > 0.85
    falls = {name: x.sel(event="fall") for name, x in scores.items()}
    assert falls[1]["brier"] < falls[0]["brier"] and falls[1]["auc"] > falls[0]["auc"] + 0.03
    errors = []
    for name in (1, 0):
        ax = axes_of(pr.plot_calibration(scores[name], bins=5))[0]
        errors.append(abs(np.diff(ax.collections[0].get_offsets())).max())
    assert errors[0] < 0.06 and errors[1] > 0.12

    fit = fixed_model(joint(1), data, 30)
    for ax in axes_of(pr.plot_holdout(fit["idata"], data, 3, 2, model=fit["model"])):
        forecast, actual = (line.get_ydata()[-1] for line in ax.lines)
        assert abs(forecast - actual) < 4 * np.sqrt(actual)
    events = data.to_frame().query("3 < stop <= 5")["event"]
    assert actual == (events == "death").sum()


def test_excitation_is_told_apart_in_one_long_sequence():
    hawkes = pr.Hawkes(0.5, 1, 2)
    data = pr.simulate(hawkes, windows(1, 1000), 1)
    models = {"Poisson": constant(1), "Hawkes": hawkes}
    ranking = pr.compare_scores(
        {k: scored(x, data, 400, 600, 30, n_paths=1) for k, x in models.items()}
    )
    assert (
        ranking.index[0] == "Hawkes" and ranking["elpd_diff"].iloc[1] < -4 * ranking["dse"].iloc[1]
    )
    with pytest.raises(ValueError, match="windows=20"):
        pr.compare_scores({"one": scored(constant(1), data, 400, 600)})


def test_risks_of_a_hidden_state_are_calibrated():
    build, design = METHODS["dropout"]
    scores = scored(build(0.4), pr.simulate(build(0.4), design(400), 1), 2, 2, n_paths=20)
    own = scores.sel(event="purchase")
    assert_mean((own["outcome"] == 1) - own["risk"], 0)
    assert own["auc"] > 0.55 and np.isnan(scores["brier"].sel(event="dropout"))


def test_the_ranking_is_that_of_arviz():
    logs = np.random.default_rng(0).normal(-2, [[1], [0.6], [0.8]], (3, 200))
    coords = {"subject": range(200), "window": [0], "since": ("subject", np.zeros(200))}
    own = [xr.Dataset({"log_score": (("subject", "window"), x[:, None])}, coords) for x in logs]
    # With draws that hardly differ, LOO gives these scores back.
    noise = 1e-9 * np.random.default_rng(1).normal(size=(4, 100, 200))
    fits = [
        az.from_dict({"posterior": {"a": noise[..., 0]}, "log_likelihood": {"y": x + noise}})
        for x in logs
    ]
    ours = pr.compare_scores(dict(zip("abc", own, strict=True)))
    theirs = az.compare(dict(zip("abc", fits, strict=True)), round_to="none")
    pd.testing.assert_frame_equal(ours, theirs[ours.columns], atol=2e-3)
    with pytest.raises(ValueError, match="same data"):
        pr.compare_scores({"a": own[0], "b": own[1].isel(subject=slice(1, None))})


def test_a_period_that_the_fit_has_seen_is_refused():
    def call(fitted, data, since, **options):
        with pm.Model():
            pr.RecurrentPath("path", constant(pm.HalfNormal("rate")), observed=fitted)
            return pr.score(posterior(1, rate=0.003), data, since, 50, **options)

    with pytest.raises(pr.DataError, match=r"Subject 1 was fitted until time 200.*data.until"):
        call(CGD.until(200), CGD, 199)
    with pytest.raises(pr.DataError, match="Pass the whole records"):
        call(CGD.until(200), CGD.until(200), 200)
    xr.testing.assert_equal(call(CGD.until(200), CGD, 200), call(CGD, CGD, 200, in_sample=True))
    assert (
        call(CGD.subset(CGD.subjects[10:]), CGD.subset(CGD.subjects[:10]), 0).sizes["subject"] == 10
    )
    copies = CGD.assign(n=2).repeat("n")
    for pair in ((copies, CGD), (CGD, copies)):
        with pytest.raises(pr.DataError, match="was fitted until"):
            call(*pair, 100)
    others = pr.simulate(constant(0.003), CGD, 1)
    assert call(CGD, others, 0).sizes["subject"] == 128


def test_a_date_is_a_different_time_for_each_subject():
    frame = table((1, "2024-01-01", "2024-01-25", 1), (2, "2024-01-11", "2024-03-01", 0))
    scores = scored(constant(0.1), read(frame, unit="D"), "2024-01-21", pd.Timedelta(days=10))
    assert scores["since"].values.tolist() == [20, 10]
    np.testing.assert_allclose(scores["log_score"][:, 0], [np.log(0.1) - 0.4, -1])


def test_a_fitted_period_of_bounds_is_refused():
    frame = pd.DataFrame({"id": range(9), "lower": [1] + [9] * 8, "upper": [2] + [None] * 8})
    data = pr.EventData.from_bounds(frame)
    with pm.Model(), pytest.raises(pr.DataError, match="was fitted until"):
        pr.RecurrentPath("path", pr.SingleEvent(rate(pm.HalfNormal("x"))), observed=data.until(5))
        pr.score(posterior(1, x=0.1), data, 1, 2)


def test_scores_are_among_those_who_can_still_have_the_event():
    process = illness_death(rate(0.3), rate(0.1), rate(0.2))
    data = pr.simulate(process, windows(300, 6), 1)
    scores = pr.score(data=data, since=2, horizon=3, **fixed_model(process, data)).sel(event="ill")
    assert scores["auc"].item() == pytest.approx(0.5)
    counted = scores["risk"][scores["wait"].notnull()]
    np.testing.assert_allclose(counted, 0.75 * -np.expm1(-0.4 * 3))


@pytest.mark.parametrize("years", [2, 5])
def test_another_cohort_with_the_same_ids_and_visits_is_scored(years):
    def cohort(seed):
        truth = pr.MultiState.from_moves({"a": "b", "b": "a"}, rate(0.8))
        return pr.simulate(
            truth, visits(*((i, t, "a") for i in range(80) for t in range(years + 1))), seed
        )

    with pm.Model():
        process = pr.MultiState.from_moves({"a": "b", "b": "a"}, rate(pm.HalfNormal("rate")))
        pr.RecurrentPath("path", process, observed=cohort(1))
        assert pr.score(posterior(2, rate=0.8), cohort(2), 1, 1).sizes["subject"] == 80
        with pytest.raises(pr.DataError, match="the fit has seen"):
            pr.score(posterior(2, rate=0.8), cohort(1), 1, 1)
