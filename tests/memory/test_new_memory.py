"""Kinds of memory from outside the package, each of them one class."""

import math

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from helpers import MachineRules, assert_mean, fixed_model, intervals, loglik, value_and_gradient
from slow_evaluator import SlowClock, Walk, loglikelihood, score

import pymc_recurrent as pr
from pymc_recurrent.memory import Memory
from pymc_recurrent.replay import derived


class Wear(Memory):
    """Each failure does damage, which heals with running time. Its root is added to the age."""

    def start(self):
        return self["new"]

    def update(self, elapsed):
        return pt.exp(-self["healing"] * elapsed), self["damage"]

    def read(self, value):
        return pt.sqrt(value)


class Jolts(Memory):
    """The age is the time since the latest shock, plus a faded count of shocks."""

    keeps_time, by = True, "shock"

    def update(self, elapsed):
        return self["kept"] / (1 + elapsed), 1.0


class Duration(pr.Hazard, Memory):
    """Engle and Russell's autoregressive conditional duration: the memory is the mean gap."""

    ageless = regular_at_zero = True

    def __init__(self, weight):
        super().__init__(weight=self._read(weight=weight)[0])

    def start(self):
        return 1.5

    def update(self, elapsed):
        return 0.5, 0.2 + self["weight"] * elapsed

    def log_hazard(self, age):
        return -pt.log(self.reading)

    def integral(self, span):
        return span.width / self.reading


def weibull(age):
    return 0.75 * math.sqrt(age / 2)


class Remembering(Walk):
    """The slow evaluator, with the first clock's memory written out in plain arithmetic."""

    def __init__(self, kind, row, theta=0.0):
        clocks = [
            SlowClock("fail", "Weibull", lambda t, m: (1.5, 2), ("s",)),
            SlowClock("shock", "Exponential", lambda t, m: (0.6,), ("s",)),
        ]
        super().__init__(clocks, "s")
        self.kind, self.theta, self.since = kind, theta, 0.0
        self.value = {"wear": 0.3 + row["z"] ** 2, "jolts": 0.0, "duration": 1.5}[kind]

    def hazard(self, clock, timer, row, time, age=None):
        if clock.event == "shock":
            return 0.6
        if self.kind == "duration":
            return 1 / self.value
        return weibull(time - self.since + self.value ** (0.5 if self.kind == "wear" else 1))

    def fire(self, event, row):
        if event == ("shock" if self.kind == "jolts" else "fail"):
            gap, self.since, factor = self.time - self.since, self.time, math.exp(self.theta)
            self.value = {
                "wear": self.value * math.exp(-0.4 * gap) + factor * (1 + row["x"] ** 2),
                "jolts": self.value * 0.8 * factor / (1 + gap) + 1,
                "duration": 0.5 * self.value + 0.2 + 0.3 * factor * gap,
            }[self.kind]
        super().fire(event, row)


def process(kind, theta=0.0):
    factor, hazard, scale = (
        pt.exp(pt.as_tensor(theta, dtype="float64")),
        pr.Weibull(1.5, 2),
        "enabled",
    )
    if kind == "wear":
        scale = Wear(
            new=0.3 + pr.col("z") ** 2, healing=0.4, damage=factor * (1 + pr.col("x") ** 2)
        )
    elif kind == "jolts":
        scale = Jolts(kept=0.8 * factor)
    else:
        hazard = Duration(0.3 * factor)
    shock = pr.Clock("shock", pr.Exponential(rate=0.6))
    return pr.MultiState([pr.Clock("fail", hazard, time_scale=scale), shock])


def paths():
    rng, subjects = np.random.default_rng(1), []
    for subject, size in enumerate([7, 1, 5]):
        stops = rng.uniform(0.2, 1.5, size).cumsum()
        own = {"id": subject, "start": np.append(0, stops[:-1]), "stop": stops, "z": rng.normal()}
        own |= {
            "event": rng.choice(["fail", "fail", "shock", ""], size),
            "x": rng.normal(size=size),
        }
        subjects.append(pd.DataFrame(own).to_dict("records"))
    frame = pd.DataFrame([row for rows in subjects for row in rows])
    return subjects, pr.EventData.from_intervals(frame)


def slow(kind, subjects, theta=0.0):
    return np.array([loglikelihood(Remembering(kind, rows[0], theta), rows) for rows in subjects])


KINDS = pytest.mark.parametrize("kind", ["wear", "jolts", "duration"])


@KINDS
def test_the_likelihood_matches_the_slow_evaluator(kind):
    subjects, data = paths()
    np.testing.assert_allclose(loglik(process(kind), data), slow(kind, subjects), atol=1e-7)


@KINDS
@pytest.mark.slow
def test_the_gradient_matches_the_slow_evaluator(kind):
    subjects, data = paths()
    gradient = value_and_gradient(lambda x: process(kind, x[0]), data, 1)([0.0])[1]
    ahead, behind = (slow(kind, subjects, theta).sum() for theta in (1e-4, -1e-4))
    assert gradient[0] == pytest.approx((ahead - behind) / 2e-4, abs=1e-5)


@KINDS
def test_residuals_and_forecasts_match_the_slow_evaluator(kind, monkeypatch):
    # Each row has a random x, and all the rows end in events.
    monkeypatch.setattr(derived, "follows_history", lambda *_: {})
    subjects, data = paths()
    fit, observed, ahead = fixed_model(process(kind), data), [], []
    for rows in subjects:
        walk, last = Remembering(kind, rows[0]), rows[-1]
        observed.append(score(walk, rows)[1]["fail"])
        quiet = last | {"start": last["stop"], "stop": last["stop"] + 0.7, "event": None}
        ahead.append(sum(score(walk, [quiet])[1].values()))
    expected = pr.residuals(**fit)["expected"].sel(event="fail")
    np.testing.assert_allclose(expected[0, 0], observed, atol=1e-7)
    wait = pr.forecast(horizon=0.7, n_paths=1, **fixed_model(process(kind), data, draws=3000))
    assert_mean(np.isinf(wait["time_to_next"][0]).all("event"), np.exp(-np.array(ahead)))


@KINDS
def test_simulated_paths_have_a_mean_score_of_zero_only_at_the_truth(kind):
    x, z = np.random.default_rng(0).normal(size=(2, 8000))
    blank = intervals(
        *zip(range(8000), 0 * x, 0 * x + 8, 0 * x, x, z, strict=True), columns=COLUMNS
    )

    def scores(theta):
        data = pr.simulate(process(kind, theta), blank, random_seed=1)
        return loglik(process(kind, 1e-5), data) - loglik(process(kind, -1e-5), data)

    assert_mean(scores(0.0), 0)
    with pytest.raises(AssertionError):
        assert_mean(scores(0.2), 0)


COLUMNS = ["id", "start", "stop", "event", "x", "z"]


def test_rules_that_set_an_age_take_the_memory_back_to_its_start():
    class Replacing(MachineRules):
        def step(self, run, event):
            run.enable("fail", age=0 if run.time > 2 else None)

    clock = pr.Clock("fail", pr.Weibull(2, 1), time_scale=Wear(new=1, healing=0, damage=3))
    system = pr.ClockSystem({"fail": clock}, Replacing())
    data = pr.EventData.from_times([1, 2.5], end=3, events="fail")
    # The ages run from 1 to 2, from 2 to 3.5, and from 1 to 1.5.
    exposure = (4 - 1) + (3.5**2 - 4) + (1.5**2 - 1)
    assert loglik(system, data) == pytest.approx(np.log(4 * 7) - exposure)
    assert pr.residuals(**fixed_model(system, data))["expected"].item() == pytest.approx(exposure)


def test_one_event_before_entry_is_replayed_and_more_are_refused():
    def late(count):
        return intervals((1, 3, 4, 0), last_event=2, prior_events=count)

    renewal, mean = pr.GapTime(Duration(0.3)), 0.5 * 1.5 + 0.2 + 0.3 * 2
    alone = pr.MultiState([pr.Clock("e", Duration(0.3))])
    assert loglik(alone, late(1)) == pytest.approx(-1 / mean)
    assert pr.residuals(**fixed_model(alone, late(1)))["expected"].item() == pytest.approx(1 / mean)
    with pytest.raises(pr.DataError, match=r"Subject 1 has prior events.*memory.*at_entry"):
        loglik(renewal, late(2))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Wear(new=pr.count(), healing=0, damage=1), "Wear's new must stay constant"),
        (lambda: Jolts(kept=pr.last_gap()), "Jolts's kept must stay constant"),
        (lambda: type("Own", (Memory,), {"update": lambda *_: (1, pr.col("x"))})(), "only its own"),
    ],
)
def test_terms_that_the_evaluators_would_read_differently_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        pr.Clock("fail", pr.Weibull(2, 1), time_scale=build())


def test_a_clock_has_one_memory():
    with pytest.raises(ValueError, match="one memory"):
        pr.Clock("fail", Duration(0.3), time_scale=pr.VirtualAge(0.5))
