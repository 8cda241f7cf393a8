"""Hazards that vary with calendar time inside a spell."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import (
    BACKENDS,
    assert_mean,
    event_counts,
    intervals,
    loglik,
    value_and_gradient,
    windows,
)
from scipy import integrate, special

import pymc_recurrent as pr

UNIT = pr.Exponential(rate=1)


def season(amplitude, period=1):
    return amplitude * pt.sin(2 * np.pi * pr.time() / period)


@pytest.mark.parametrize("mode", BACKENDS)
def test_a_spell_over_many_seasons(mode):
    f = value_and_gradient(lambda x: pr.CalendarTime(UNIT, season(x[0])), windows(1, 200), 1, mode)
    for amplitude in (0.0, 0.8, 3.0):
        value, slope = f([amplitude])
        assert value == pytest.approx(-200 * special.i0(amplitude), rel=1e-9)
        assert slope[0] == pytest.approx(-200 * special.i1(amplitude), rel=1e-8, abs=1e-9)


def test_a_value_that_the_panels_cannot_resolve_is_impossible_and_not_wrong():
    with pm.Model() as model:
        period = pm.Normal("period", 10, 0.1)
        pr.RecurrentPath("path", pr.CalendarTime(UNIT, season(1, period)), observed=windows(1, 40))
    f = model.compile_logp(model.observed_RVs)
    for period in (10, 8, 4, 2, 1, 0.5, 0.1):
        value = f({"period": period})
        assert value == pytest.approx(-40 * special.i0(1), rel=1e-6) or value == -np.inf
        assert period < 8 or np.isfinite(value)


JUMPS = {
    "weekends": (lambda t: np.log(3) * (t % 7 >= 5), 700 + 2 * 200),
    "one day a year": (lambda t: np.log(101) * (abs(t % 350 - 100.3) < 0.5), 700 + 200),
    "a table of months": (lambda t: pt.log([1, 3])[(t // 35).astype("int64") % 2], 1400),
    "the sign of a wave": (lambda t: np.log(3) * (pt.sin(2 * np.pi * t / 140) > 0), 1400),
}


@pytest.mark.parametrize("name", JUMPS)
def test_jumps_are_integrated_and_simulated_exactly(name):
    effect, total = JUMPS[name]
    process = pr.CalendarTime(pr.Exponential(rate=0.002), effect(pr.time()))
    assert loglik(process, windows(1, 700)) == pytest.approx(-0.002 * total, rel=1e-8)
    assert_mean(event_counts(pr.simulate(process, windows(2000, 700), 1)), 0.002 * total)


@pytest.mark.parametrize("mode", BACKENDS)
def test_a_learned_kink(mode):
    def build(x):
        return pr.CalendarTime(UNIT, -pt.maximum(pr.time() - x[0], 0))

    value, slope = value_and_gradient(build, windows(1, 10), 1, mode)([6.3])
    assert value == pytest.approx(-6.3 + np.expm1(-3.7), rel=1e-9)
    assert slope[0] == pytest.approx(np.expm1(-3.7), rel=1e-7)


def test_gap_and_calendar_time_in_one_hazard():
    def hazard(t, since):
        return 0.3 * (t - since) ** -0.7 * np.exp(-0.1 * t)

    expected = np.log(hazard(2, 0)) - sum(
        integrate.quad(lambda t: 0.3 * np.exp(-0.1 * t), a, b, weight="alg", wvar=(-0.7, 0))[0]
        for a, b in [(0, 2), (2, 30)]
    )
    process = pr.GapTime(pr.Weibull(0.3, 1), log_hr=-0.1 * pr.time())
    assert loglik(process, intervals((1, 0, 2, 1), (1, 2, 30, 0))) == pytest.approx(
        expected, rel=1e-9
    )


def test_a_hazard_that_cannot_be_resolved_is_refused():
    with pytest.raises(pr.DataError, match="Subject 0 has a hazard that changes too often"):
        loglik(pr.CalendarTime(UNIT, pr.time() % 1e-3), windows(1, 100))
