"""Plots: what they draw, and that users' labels stay text."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import MachineRules, fixed_model, machine, windows

import pymc_recurrent as pr

NAME = r"<b>$\nope{x}$"


def axes_of(plot):
    figure = plot.viz["figure"].item()
    figure.canvas.draw()
    return [ax for ax in figure.axes if ax.get_title()]


@pytest.fixture(scope="module")
def prior():
    def process(scale):
        clocks = [
            pr.Clock(NAME, pr.Weibull(2, scale), NAME, "b"),
            pr.Clock("back", pr.Gamma(2, 2), "b", NAME),
        ]
        return pr.MultiState(clocks, NAME, pr.GammaFrailty(0.3))

    frame = windows(12, 6, **{NAME: [NAME, "_other"] * 6}).to_frame()
    blank = pr.EventData.from_intervals(frame.assign(id=[f"{NAME}{i}" for i in range(12)]))
    data = pr.simulate(process(2), blank, 1)
    with pm.Model() as model:
        pr.RecurrentPath("path", process(pm.LogNormal("scale", 0.7, 0.3)), observed=data)
        return data, {"idata": pm.sample_prior_predictive(10, random_seed=1), "model": model}


PLOTS = {
    "events": lambda data, idata, model, **kw: pr.plot_events(data, by=NAME, **kw),
    "hazard": lambda data, **kw: pr.plot_hazard(by=NAME, **kw),
    "mean": lambda data, **kw: pr.plot_mean_cumulative(by=NAME, **kw),
    "occupancy": lambda data, **kw: pr.plot_state_occupancy(by=NAME, **kw),
    "residuals": lambda data, **kw: pr.plot_residuals(**kw),
    "forecast": lambda data, **kw: pr.plot_forecast(horizon=2, **kw),
}


@pytest.mark.parametrize("name", PLOTS)
def test_plots_of_prior_draws_have_labelled_axes_and_plain_text(name, prior):
    """Matplotlib would raise if it read the labels as TeX."""
    axes = axes_of(PLOTS[name](prior[0], **prior[1]))
    assert all(ax.get_xlabel() and ax.get_ylabel() and ax.lines for ax in axes)
    assert any(NAME.replace("$", r"\$") in ax.get_title() for ax in axes)


@pytest.mark.parametrize("name", PLOTS)
def test_other_back_ends(name, prior):
    figure = PLOTS[name](prior[0], backend="plotly", **prior[1]).viz["figure"].item()
    titles = " ".join(note.text for note in figure.layout.annotations)
    assert "&lt;b&gt;" in titles and "$" not in titles
    plots = PLOTS[name](prior[0], backend="bokeh", **prior[1]).viz["plot"].values
    assert all(plot.renderers for plot in plots)


def test_bands_lie_over_the_estimate_of_the_same_quantity():
    clocks = [
        pr.Clock("visit", pr.Weibull(2, 1)),
        pr.Clock("death", pr.Weibull(2, 3), target="dead"),
    ]
    ruled = pr.ClockSystem(
        {"fail": pr.Weibull(1.5, 2), "repair": pr.Exponential(scale=1)}, MachineRules()
    )
    for process, n in [(pr.MultiState(clocks), 4000), (machine(), 4000), (ruled, 2000)]:
        fit = fixed_model(process, pr.simulate(process, windows(n, np.linspace(3, 9, n)), 1))
        for plot in (pr.plot_mean_cumulative, pr.plot_state_occupancy):
            for ax in axes_of(plot(times=np.linspace(0, 5, 6), **fit)):
                fitted, observed = (line.get_ydata()[-1] for line in ax.lines)
                assert fitted == pytest.approx(observed, rel=0.05, abs=0.03)


def test_the_hazard_plot_shows_the_hazard():
    fit = fixed_model(
        pr.GapTime(pr.Weibull(2, 4), np.log(3) * pr.col("x")), windows(2, 5, x=[0, 1])
    )
    (ax,) = axes_of(pr.plot_hazard(ages=[1, 4], **fit))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0.25, 1])


def test_many_subjects_are_thinned_and_the_title_says_so():
    data = pr.simulate(machine(), windows(10_000, np.linspace(1, 9, 10_000)), 1)
    (ax,) = axes_of(pr.plot_events(data))
    assert ax.get_title() == "80 of 10,000 subjects"
    assert pd.Series(ax.lines[0].get_ydata()).nunique() == 80
