"""Every plot has labelled axes, keeps users' labels as text, and takes the common options."""

import pandas as pd
import pymc as pm
import pytest
from helpers import axes_of, windows

import pymc_recurrent as pr
from pymc_recurrent.posterior.effort import Simulated

NAME = r"<b>$\nope{x}$"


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
    "ppc": lambda data, **kw: pr.plot_ppc(by=NAME, **kw),
    "risk": lambda data, **kw: pr.plot_forecast(horizon=2, subject=f"{NAME}3", **kw),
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


@pytest.mark.parametrize("name", list(PLOTS)[1:])
def test_plots_take_the_number_of_paths(name, prior, monkeypatch):
    monkeypatch.delattr(Simulated, "_raise_paths")
    assert axes_of(PLOTS[name](prior[0], n_paths=3, **prior[1]))


@pytest.mark.parametrize("backend", ["matplotlib", "plotly", "bokeh"])
def test_a_forest_plot_keeps_terms_as_text(backend):
    table = pd.DataFrame({"event": NAME, "term": [NAME], "ratio": 2, "lower": 1, "upper": 3})
    figure = pr.plot_ratios(table, backend=backend).viz["figure"].item()
    if backend == "matplotlib":
        figure.canvas.draw()
        assert figure.axes[0].get_yticklabels()[0].get_text() == NAME.replace("$", r"\$")
    elif backend == "plotly":
        assert figure.layout.yaxis.ticktext[0].startswith("&lt;b&gt;")
    else:
        assert figure.children
