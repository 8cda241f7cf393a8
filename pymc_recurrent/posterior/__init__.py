"""Answers from a fitted model: curves, forecasts, frailties and residuals."""

from pymc_recurrent.posterior.curves import mean_cumulative, state_occupancy, time_in_state
from pymc_recurrent.posterior.forecasts import forecast, forecast_paths
from pymc_recurrent.posterior.residuals import frailties, residuals

__all__ = [
    "forecast",
    "forecast_paths",
    "frailties",
    "mean_cumulative",
    "residuals",
    "state_occupancy",
    "time_in_state",
]
