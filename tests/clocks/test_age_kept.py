"""Actions in the likelihood: what they leave of an age, and the logs that are refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import (
    BACKENDS,
    UNIT,
    actions,
    both_evaluators,
    intervals,
    january,
    loglik,
    rate,
    times,
    value_and_gradient,
    visits,
)

import pymc_recurrent as pr

WEAR, FAILURES = pr.Weibull(2, 100), times([100, 250], 300)


def failing(time_scale="calendar", **age_kept):
    return pr.MultiState([pr.Clock("fail", WEAR, time_scale=time_scale, age_kept=age_kept)])


def test_known_answers():
    serviced, overhauled = (
        FAILURES.with_actions(actions((180, x))) for x in ("service", "overhaul")
    )
    assert both_evaluators(failing(service=0.25), serviced) == pytest.approx((-13.444284, 5.76))
    process = failing(pr.VirtualAge(0.5), overhaul=0)
    assert both_evaluators(process, overhauled) == pytest.approx((-11.710721, 3.53))
    assert pr.spells(failing(service=0.25), serviced)["age_in"].tolist() == [0, 100, 45, 115]


@pytest.mark.parametrize(
    "scale", ["enabled", "calendar", pr.VirtualAge(0.5), pr.VirtualAge(0.5, 2)]
)
def test_a_share_of_one_changes_nothing(scale):
    data = FAILURES.with_actions(actions((50, "look"), (180, "look")))
    assert loglik(failing(scale, look=1), data) == pytest.approx(loglik(failing(scale), FAILURES))


def test_a_share_at_the_clocks_own_event_is_kijimas_second_model():
    expected = loglik(failing(pr.VirtualAge(0.3, kind=2)), FAILURES)
    assert loglik(failing(fail=0.3), FAILURES) == pytest.approx(expected)


def test_an_event_comes_before_an_action_at_the_same_time():
    data = times([100], 150).with_actions(actions((100, "service")))
    assert loglik(failing(service=0), data) == pytest.approx(np.log(0.02) - 1.25)
    by_day = intervals(
        (1, *january([1, 10]), 1), (1, *january([11, 15]), 0), unit="D", inclusive=True
    ).with_actions(actions((january([10])[0], "service")))
    assert pr.spells(failing(service=0), by_day)["age_out"].tolist() == [10, 5]


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.slow
def test_the_gradient_is_finite_where_an_overhaul_meets_an_infinite_hazard(mode):
    def build(theta):
        kept = {"service": theta[1], "overhaul": 0}
        scale = pr.VirtualAge(theta[2])
        return pr.MultiState(
            [pr.Clock("e", pr.Weibull(theta[0], 90), time_scale=scale, age_kept=kept)]
        )

    data = FAILURES.with_actions(
        actions((0, "service"), (120, "overhaul"), (120, "service"), (180, "service"))
    )
    point = np.array([0.6, 0.5, 0.3])
    function = value_and_gradient(build, data, 3, mode)
    slopes = [(function(point + h)[0] - function(point - h)[0]) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(function(point)[1], slopes, rtol=1e-6)
    assert function(np.array([0.6, -0.5, 0.3]))[0] == -np.inf


def test_defaults_and_formulas_read_actions():
    data = FAILURES.with_actions(actions((50, "service"), (180, "service")))
    with pm.Model() as model:
        process = pr.CalendarTime(pr.Weibull(), "count('service')", age_kept={"service": None})
        pr.RecurrentPath("path", process, observed=data)
    assert {"event_kept_service"} < {x.name for x in model.unobserved_RVs}
    assert pr.spells(process, data)["count_service"].tolist() == [0, 1, 1, 2, 2]


def test_actions_compose_with_a_cured_share():
    clock = pr.Clock("fail", WEAR, "weak", age_kept={"service": 0}, time_scale="calendar")
    process = pr.MultiState([clock], initial={"sound": 0.3, "weak": 0.7})
    data = times([], 200).with_actions(actions((100, "service")))
    assert loglik(process, data) == pytest.approx(np.log(0.3 + 0.7 * np.exp(-2)))


def test_a_table_as_people_keep_it():
    clean = FAILURES.with_actions(actions((50, "service"), (180, "service")))
    kept = pd.DataFrame({" Time": ["180", None, 50.0], "ACTION": ["Service ", None, "service"]})
    assert loglik(failing(service=0.5), FAILURES.with_actions(kept)) == loglik(
        failing(service=0.5), clean
    )
    assert "actions: service (1)" in repr(clean.until(179))
    none = loglik(failing(service=0.5), FAILURES.with_actions(actions()))
    assert none == pytest.approx(loglik(failing(), FAILURES))


SERVICED = FAILURES.with_actions(actions((180, "service")))
LATE = intervals((1, 200, 300, 0), last_event=150).with_actions(actions((100, "service")))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loglik(failing(servcie=0.5), SERVICED), "'servcie'.*Did you mean 'service'"),
        (lambda: loglik(failing(service=0.5), FAILURES), "no log of actions"),
        (lambda: loglik(pr.GapTime(UNIT, pr.count("paint")), SERVICED), "'paint'"),
        (
            lambda: loglik(failing(service=0), SERVICED.with_actions(actions((9, "servce")))),
            "the action 'servce'",
        ),
        (
            lambda: FAILURES.with_actions(actions((-5, "service"))),
            "Subject 0 has 'service' at time -5",
        ),
        (
            lambda: intervals((1, 200, 300, 0), last_event="start").with_actions(actions((9, "a"))),
            "before it was installed",
        ),
        (lambda: SERVICED.with_actions(actions((180, "service"))), "twice"),
        (lambda: SERVICED.with_actions(actions((9, "a")).assign(id=7)), "Subject 7 has actions"),
        (lambda: FAILURES.with_actions(actions((9, "event"))), "both an event and an action"),
        (lambda: loglik(failing("enabled", fail=0.5), FAILURES), "restarts at 'fail'"),
        (lambda: loglik(failing(fail=0.5), LATE), "what age_kept had left"),
        (lambda: loglik(failing(pr.VirtualAge(0.5), service=0.5), LATE), "what age_kept had left"),
        (lambda: failing(service=pr.count()), "can depend on covariates"),
        (lambda: failing(service=-1), "0 or more"),
        (lambda: pr.Clock("e", pr.Excitation(1, 1), age_kept={"a": 0}), "has no age"),
        (
            lambda: loglik(
                pr.MultiState.from_moves({"a": "b"}, rate(1), pr.count("dose")),
                visits((1, 0, "a"), (1, 2, "b")).with_actions(actions((1, "dose"))),
            ),
            "needs the time of every event",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_named_time_before_entry_is_known_or_refused():
    clocks = [pr.Clock(name, UNIT, log_hr=0.01 * pr.last_time("a")) for name in "ab"]
    with pytest.raises(pr.DataError, match="when it last had an event of a given name"):
        loglik(pr.MultiState(clocks), LATE)
    assert loglik(pr.MultiState(clocks[:1]), LATE) == pytest.approx(-100 * np.exp(1.5))
