"""Answers from a fitted model: ratios, curves, forecasts, frailties and residuals."""

from pymc_recurrent.posterior.contrasts import contrast
from pymc_recurrent.posterior.curves import (
    cumulative_cost,
    cumulative_incidence,
    event_rate,
    mean_cumulative,
    state_occupancy,
    time_in_state,
)
from pymc_recurrent.posterior.forecasts import forecast, forecast_paths
from pymc_recurrent.posterior.hidden import hidden_states
from pymc_recurrent.posterior.migration import migrate
from pymc_recurrent.posterior.ratios import hazard_ratios, time_ratios
from pymc_recurrent.posterior.residuals import frailties, residuals
from pymc_recurrent.posterior.scores import compare_scores, score

__all__ = [
    "compare_scores",
    "contrast",
    "cumulative_cost",
    "cumulative_incidence",
    "event_rate",
    "forecast",
    "forecast_paths",
    "frailties",
    "hazard_ratios",
    "hidden_states",
    "mean_cumulative",
    "migrate",
    "residuals",
    "score",
    "state_occupancy",
    "time_in_state",
    "time_ratios",
]
