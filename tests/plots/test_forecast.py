"""The plot of a forecast."""

import numpy as np
import pytest
from helpers import axes_of, fixed_model, windows

import pymc_recurrent as pr


@pytest.mark.parametrize("hazard", [pr.Exponential(rate=1), pr.Weibull(1, 1)])
def test_the_forecast_plot_averages_over_frailty(hazard):
    fit = fixed_model(pr.GapTime(hazard, frailty=pr.GammaFrailty(2)), windows(2, 1), draws=5)
    ax = axes_of(pr.plot_forecast(horizon=1, **fit))[1]
    assert ax.collections[0].get_offsets()[0, 0] == pytest.approx(0.225403, abs=0.002)
    np.testing.assert_allclose(ax.lines[0].get_xdata()[:2], 0.225403, atol=0.003)


def test_the_forecast_plot_names_the_subjects_most_at_risk():
    counts = {"A": 0, "B": 3, "C": 0, "D": 1}
    data = pr.EventData.from_times({k: np.arange(1, n + 1) / 4 for k, n in counts.items()}, 1)
    fit = fixed_model(pr.GapTime(pr.Exponential(rate=1), frailty=pr.GammaFrailty(2)), data)
    ax = axes_of(pr.plot_forecast(horizon=1, max_subjects=2, **fit))[1]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["D", "B"]
    chances = ax.collections[0].get_offsets()[:, 0]
    np.testing.assert_allclose(chances, 1 - 0.6 ** np.array([1.5, 3.5]), atol=0.005)


def test_the_risk_curve_of_one_subject():
    data = pr.EventData.from_times({"A": [], "B": [0.2, 0.5]}, 1)
    fit = fixed_model(pr.GapTime(pr.Exponential(rate=1), frailty=pr.GammaFrailty(1)), data)
    ahead, risk = axes_of(pr.plot_forecast(horizon=2, subject="B", **fit))[0].lines[0].get_data()
    np.testing.assert_allclose(risk, 1 - (2 / (2 + ahead)) ** 3, atol=0.01)
    with pytest.raises(ValueError, match="no subject 'C'"):
        pr.plot_forecast(horizon=2, subject="C", **fit)
