"""Bayesian recurrent-event and multi-state models for PyMC."""

from importlib.metadata import version

# First, so that it covers all jitted code.
from pymc_recurrent.kernels import caching  # noqa: F401

# isort: split
from pymc_recurrent.clocks import Clock, Rules, RulesError, Run
from pymc_recurrent.data import DataError, EventData, load_data
from pymc_recurrent.distribution import (
    RecurrentPath,
    as_data,
    as_value,
    counts,
    path_loglikelihood,
    paths,
)
from pymc_recurrent.distribution.simulate import simulate
from pymc_recurrent.frailty import Frailty, GammaFrailty, LogNormalFrailty
from pymc_recurrent.graph.formulas import formula
from pymc_recurrent.graph.terms import col, cols, count, index, last_gap, last_time, time
from pymc_recurrent.hazards import (
    Custom,
    Exponential,
    Gamma,
    GeneralizedGamma,
    Gompertz,
    Hazard,
    LogLogistic,
    LogNormal,
    PiecewiseConstant,
    Spline,
    Weibull,
    flat_weights,
    spline_knots,
)
from pymc_recurrent.likelihood import spells
from pymc_recurrent.memory import VirtualAge
from pymc_recurrent.memory.excitation import Excitation
from pymc_recurrent.nonparametric import aalen_johansen, nelson_aalen
from pymc_recurrent.plots import (
    plot_calibration,
    plot_events,
    plot_forecast,
    plot_hazard,
    plot_holdout,
    plot_mean_cumulative,
    plot_ppc,
    plot_prevalence,
    plot_ratios,
    plot_residuals,
    plot_state_occupancy,
)
from pymc_recurrent.posterior import (
    compare_scores,
    contrast,
    cumulative_cost,
    cumulative_incidence,
    event_rate,
    forecast,
    forecast_paths,
    frailties,
    hazard_ratios,
    hidden_states,
    mean_cumulative,
    residuals,
    score,
    state_occupancy,
    time_in_state,
    time_ratios,
)
from pymc_recurrent.processes import (
    CalendarTime,
    ClockSystem,
    CountDependent,
    GapTime,
    Hawkes,
    MultiState,
    Process,
    SingleEvent,
)

__version__ = version("pymc_recurrent")

__all__ = [
    "CalendarTime",
    "Clock",
    "ClockSystem",
    "CountDependent",
    "Custom",
    "DataError",
    "EventData",
    "Excitation",
    "Exponential",
    "Frailty",
    "Gamma",
    "GammaFrailty",
    "GapTime",
    "GeneralizedGamma",
    "Gompertz",
    "Hawkes",
    "Hazard",
    "LogLogistic",
    "LogNormal",
    "LogNormalFrailty",
    "MultiState",
    "PiecewiseConstant",
    "Process",
    "RecurrentPath",
    "Rules",
    "RulesError",
    "Run",
    "SingleEvent",
    "Spline",
    "VirtualAge",
    "Weibull",
    "aalen_johansen",
    "as_data",
    "as_value",
    "col",
    "cols",
    "compare_scores",
    "contrast",
    "count",
    "counts",
    "cumulative_cost",
    "cumulative_incidence",
    "event_rate",
    "flat_weights",
    "forecast",
    "forecast_paths",
    "formula",
    "frailties",
    "hazard_ratios",
    "hidden_states",
    "index",
    "last_gap",
    "last_time",
    "load_data",
    "mean_cumulative",
    "nelson_aalen",
    "path_loglikelihood",
    "paths",
    "plot_calibration",
    "plot_events",
    "plot_forecast",
    "plot_hazard",
    "plot_holdout",
    "plot_mean_cumulative",
    "plot_ppc",
    "plot_prevalence",
    "plot_ratios",
    "plot_residuals",
    "plot_state_occupancy",
    "residuals",
    "score",
    "simulate",
    "spells",
    "spline_knots",
    "state_occupancy",
    "time",
    "time_in_state",
    "time_ratios",
]
