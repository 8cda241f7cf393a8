"""Waits that are found by a search, where floats run out."""

import numpy as np
from helpers import assert_mean, event_counts, windows
from scipy import integrate, stats

import pymc_recurrent as pr


def assert_chance(process, chance):
    assert_mean(event_counts(pr.simulate(process, windows(2000, 3), random_seed=1)), chance)


def test_a_wait_may_be_shorter_than_any_float():
    survival = stats.gamma(0.002).sf(3) ** np.exp(-2)
    assert_chance(pr.SingleEvent(pr.Gamma(0.002, 1), -2), 1 - survival)


def test_a_fading_hazard_may_send_the_search_close_to_age_zero():
    law = stats.lognorm(3, scale=np.e)
    exposure = integrate.quad(lambda t: law.pdf(t) / law.sf(t) * np.exp(-2 * t), 0, 3)[0]
    assert_chance(pr.SingleEvent(pr.LogNormal(1, 3), -2 * pr.time()), -np.expm1(-exposure))
