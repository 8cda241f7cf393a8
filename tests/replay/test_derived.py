"""Covariates that were computed from the events."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import fixed_model, loglik, posterior, rate, times, windows

import pymc_recurrent as pr

CGD = pr.load_data("cgd")[["id", "start", "stop", "event"]]


def process(term):
    return pr.GapTime(pr.Exponential(rate=0.002), 0.001 * term)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (CGD["stop"] - CGD["start"], "length of its own row"),
        (CGD["stop"], "time at which its row stops"),
        (CGD.groupby("id")["event"].transform("count"), "total number of events"),
    ],
)
def test_a_rows_own_outcome_is_no_covariate(column, message):
    with pytest.raises(pr.DataError, match=f"'x' is the.*{message}"):
        loglik(process(pr.col("x")), pr.EventData.from_intervals(CGD.assign(x=column)))


@pytest.mark.parametrize(
    "use",
    [
        pr.simulate,
        lambda *both: pr.mean_cumulative(times=300, **fixed_model(*both)),
        lambda *both: pr.forecast(horizon=300, **fixed_model(*both)),
    ],
    ids=["simulate", "curve", "forecast"],
)
def test_a_column_of_earlier_events_is_scored_but_never_replayed(use):
    frame = CGD.assign(earlier=CGD.groupby("id").cumcount())
    data, derived = pr.EventData.from_intervals(frame), process(pr.col("earlier"))
    np.testing.assert_allclose(loglik(derived, data), loglik(process(pr.count()), data))
    with pytest.raises(pr.DataError, match=r"'earlier' at an event.*pr\.count"):
        use(derived, data)
    measured = frame[["id", "start", "earlier"]]
    external = pr.EventData.from_intervals(CGD).with_measurements(measured, time="start")
    for remedy in (external, data.assign(earlier=0)):
        use(derived, remedy)


@pytest.mark.parametrize("deaths", [1, 9, 40])
@pytest.mark.parametrize("transform", [lambda t: t, np.log, lambda t: 12 * t + 3])
def test_the_time_of_death_is_no_covariate_in_any_form(deaths, transform):
    stop = np.random.default_rng(0).uniform(1, 9, 40)
    frame = pd.DataFrame({"id": range(40), "time": stop, "event": np.arange(40) < deaths})
    with pytest.raises(pr.DataError, match="'x' is the"):
        data = pr.EventData.from_events(frame.assign(x=transform(stop)))
        loglik(pr.SingleEvent(rate(1), 0.1 * pr.col("x")), data)


def test_a_rounded_time_of_death_is_no_covariate():
    frame = pd.DataFrame({"time": np.random.default_rng(0).uniform(1, 9, 9), "event": 1})
    data = pr.EventData.from_events(frame.assign(months=(12 * frame["time"]).round()))
    with pytest.raises(pr.DataError, match="'months' is the"):
        loglik(pr.SingleEvent(rate(1), 0.1 * pr.col("months")), data)


def test_what_was_known_at_the_start_may_follow_the_outcome_closely():
    rng = np.random.default_rng(0)
    age, stress = rng.uniform(0, 90, 50), np.arange(1, 51)
    short = {"start": age, "stop": age + rng.uniform(0, 0.5, 50), "x": age}
    steep = {"start": 0, "stop": rng.weibull(8, 50) / stress**2, "x": np.log(stress)}
    for columns in (short, steep):
        data = pr.EventData.from_intervals(pd.DataFrame(columns).assign(id=range(50), event=1))
        assert np.isfinite(loglik(pr.SingleEvent(rate(1), 0.01 * pr.col("x")), data)).all()


@pytest.mark.parametrize("lags", [(0, 0.5), (0.3, 0.5)])
def test_a_column_for_a_recent_event_is_never_replayed(lags):
    frame = pr.simulate(pr.GapTime(rate(0.5)), windows(8, 10), 1).to_frame()
    events = frame.dropna(subset="event")
    marks = [
        events.assign(time=events["stop"] + lag, recent=k)
        for lag, k in zip(lags, (1, 0), strict=True)
    ]
    marks = pd.concat([frame.assign(time=0, recent=0), *marks])[["id", "time", "recent"]]
    frame = pr.EventData.from_intervals(frame).with_measurements(marks, planned=False).to_frame()
    with pytest.raises(pr.DataError, match="'recent' at an event or a set time after"):
        pr.forecast(
            horizon=5, **fixed_model(process(pr.col("recent")), pr.EventData.from_intervals(frame))
        )


def test_a_column_that_changes_at_visits_where_events_are_found_is_replayed():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(300) // 6, "start": np.arange(300) % 6})
    frame = frame.assign(stop=frame["start"] + 1, event=rng.random(300) < 0.5, x=rng.random(300))
    data = pr.EventData.from_intervals(frame)
    assert len(pr.simulate(process(pr.col("x")), data, 1).subjects) == 50


@pytest.mark.parametrize("use", [loglik, pr.simulate])
def test_a_magnitude_in_a_jump_is_refused(use):
    sizes = pd.DataFrame({"time": [0, 1, 1.1], "magnitude": [0, 4, 0]})
    data = times([1, 1.1, 1.2], end=3).with_measurements(sizes)
    with pytest.raises(pr.DataError, match=r"'magnitude' that changes.*its own jump"):
        use(pr.Hawkes(0.5, 0.1 * pt.exp(pr.col("magnitude")), 1), data)


@pytest.mark.parametrize("deaths", [1, 19])
def test_any_number_of_deaths_with_no_target_is_refused(deaths):
    frame = pd.DataFrame({"id": range(30), "time": np.arange(1, 31), "event": None})
    frame.loc[: deaths - 1, "event"] = "death"
    with pm.Model():
        process = pr.MultiState([pr.Clock("death", rate(pm.HalfNormal("rate")))])
        pr.RecurrentPath("path", process, observed=pr.EventData.from_events(frame))
        with pytest.raises(pr.DataError, match="No record goes on after 'death'"):
            pr.mean_cumulative(posterior(1, rate=0.1), 24)
