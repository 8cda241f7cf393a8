"""The hazard that earlier events leave behind."""

import numpy as np
import pytest
from helpers import UNIT, both_evaluators, intervals, loglik, read, table, times, value_and_gradient

import pymc_recurrent as pr
from pymc_recurrent.likelihood import hazard_sums


@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
def test_hawkes_against_the_quadratic_sum(mode):
    t = np.sort(np.random.default_rng(0).uniform(0, 100, 300))

    def quadratic(rate, jump, decay):
        excited = np.tril(np.exp(-decay * abs(t[:, None] - t)), -1).sum(1)
        return (
            np.log(rate + jump * excited).sum()
            - 100 * rate
            + jump / decay * np.expm1(-decay * (100 - t)).sum()
        )

    point = np.array([1.5, 0.8, 2.0])
    value, slope = value_and_gradient(
        lambda x: pr.Hawkes(x[0], x[1], x[2]), times(t, 100), 3, mode
    )(point)
    assert value == pytest.approx(quadratic(*point), rel=1e-12)
    np.testing.assert_allclose(
        slope, [quadratic(*point + 1e-20j * e).imag * 1e20 for e in np.eye(3)], 1e-9
    )


@pytest.mark.parametrize("history", [{}, {"last_event": 7}, {"last_event": 7, "prior_events": 5}])
def test_excitation_with_an_unknown_past_is_refused_until_it_is_given(history):
    data = intervals((1, 8, 9, 1), (1, 9, 10, 0), **history)
    with pytest.raises(pr.DataError, match=r"Subject 1.*excitation.*at_entry=0"):
        loglik(pr.Hawkes(0.5, 0.4, 1), data)
    for level in (0, 2):
        integral = 1 - 0.4 * (level * np.expm1(-2) + np.expm1(-1))
        expected = np.log(0.5 + 0.4 * level / np.e) - integral, integral
        process = pr.Hawkes(0.5, 0.4, 1, at_entry=level)
        assert both_evaluators(process, data) == pytest.approx(expected)


@pytest.mark.parametrize("last_event", [0, "start"])
def test_a_subject_with_no_earlier_event_has_no_excitation(last_event):
    data = intervals((1, 8, 10, 0), last_event=last_event)
    assert loglik(pr.Hawkes(0.5, 0.4, 1), data) == pytest.approx(-1)


def test_the_delay_of_an_excitation_follows_its_time_scale():
    clocks = [
        pr.Clock("shock", UNIT),
        pr.Clock("echo", pr.Excitation(1, 1, by="shock"), time_scale="gap", delay=1),
    ]
    integral = 5 + np.exp(-1) - np.exp(-3)
    assert both_evaluators(pr.MultiState(clocks), times([2], 5, "shock")) == pytest.approx(
        (-integral, integral)
    )


@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
def test_the_hawkes_kernel_matches_the_general_route(mode, monkeypatch):
    def build(theta):
        return pr.Hawkes(theta[0] + pr.col("x"), theta[1], theta[2], pr.GammaFrailty(0.5))

    rows = (1, 0, 1, 1), (1, 1, 1.001, 1), (1, 2, 3, 1), (1, 3, 9, 0), (2, 0, 4, 0), (3, 0, 2, 1)
    data, point = read(table(*rows, x=[0.1] * 4 + [0.2, 0.3])), np.array([0.4, 0.7, 1.3])
    value, gradient = value_and_gradient(build, data, 3, mode)(point)
    monkeypatch.setattr(hazard_sums, "is_plain_hawkes", lambda replay: False)
    slopes = [
        loglik(build(point + h), data) - loglik(build(point - h), data) for h in 1e-6 * np.eye(3)
    ]
    assert value == pytest.approx(loglik(build(point), data).sum(), rel=1e-12)
    np.testing.assert_allclose(gradient, np.sum(slopes, 1) / 2e-6, rtol=1e-6)
