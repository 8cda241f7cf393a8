"""Plots on ArviZ's `PlotCollection`, which follow its styles and back ends."""

from pymc_recurrent.plots.curves import plot_hazard, plot_mean_cumulative, plot_state_occupancy
from pymc_recurrent.plots.events import plot_events
from pymc_recurrent.plots.forecast import plot_forecast
from pymc_recurrent.plots.ppc import plot_ppc
from pymc_recurrent.plots.prevalence import plot_prevalence
from pymc_recurrent.plots.ratios import plot_ratios
from pymc_recurrent.plots.residuals import plot_residuals
from pymc_recurrent.plots.validation import plot_calibration, plot_holdout

__all__ = [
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
]
