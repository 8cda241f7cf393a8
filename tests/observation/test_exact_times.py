"""Exact times, as the distribution and the predictions reach them."""

import pymc as pm
import pytest
from helpers import machine, machine_path, posterior

import pymc_recurrent as pr
from pymc_recurrent.clocks import StateGraph


@pytest.mark.parametrize("own", [True, False])
def test_a_fit_replays_its_data_once(own, monkeypatch):
    replayed, follow = [], StateGraph.follow
    monkeypatch.setattr(StateGraph, "follow", lambda *x: replayed.append(x[1]) or follow(*x))
    with pm.Model():
        process = machine(scale=pm.Exponential("scale", 1))
        pr.RecurrentPath("path", process, observed=machine_path())
        idata, options = posterior(3, scale=2.0), {} if own else {"data": machine_path()}
        for plot in (pr.plot_residuals, pr.plot_hazard, pr.plot_state_occupancy):
            plot(idata, n_paths=2, **options)
        pr.plot_forecast(idata, 1, n_paths=2, **options)
    # Other data are replayed once by each call that reads their paths, which a curve does not.
    assert len(replayed) == (1 if own else 4)
