"""Posterior predictive checks."""

import numpy as np
import pytest
from helpers import RULED, axes_of, fixed_model, illness_death, rate, windows
from scipy import stats

import pymc_recurrent as pr


def test_replicates_follow_the_model_and_not_the_data():
    data = pr.EventData.from_times({i: [0.5, 2] if i % 2 else [] for i in range(400)}, 2)
    process = pr.GapTime(rate(1), frailty=pr.GammaFrailty(1))
    counts, gaps, times = axes_of(pr.plot_ppc(**fixed_model(process, data, 50)))
    median, seen = (line.get_ydata()[::3] for line in counts.lines)
    law = stats.nbinom(1, 1 / 3)
    np.testing.assert_allclose(median, 400 * np.append(law.pmf(range(3)), law.sf(2)), rtol=0.07)
    assert seen.tolist() == [200, 0, 200, 0]
    assert np.interp([0.4, 1, 1.5], *gaps.lines[1].get_data()).tolist() == [0, 0.5, 1]
    at, total = times.lines[0].get_data()
    np.testing.assert_allclose(total, 400 * at, rtol=0.05, atol=4)


@pytest.mark.parametrize("process", [RULED, illness_death(*[pr.Weibull(2, 3)] * 3)])
def test_the_true_model_lies_over_its_data(process):
    data = pr.simulate(process, windows(1500, 4), 1)
    axes = axes_of(pr.plot_ppc(**fixed_model(process, data, 5)))
    for ax in axes[1::3] + axes[2::3]:
        fitted, seen = (line.get_ydata() for line in ax.lines)
        np.testing.assert_allclose(fitted, seen, atol=0.12 * seen.max())
