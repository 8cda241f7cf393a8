"""Hazard families: one to a file, on the interface of `Hazard`."""

from pymc_recurrent.hazards.base import Hazard, Span
from pymc_recurrent.hazards.custom import Custom
from pymc_recurrent.hazards.exponential import Exponential
from pymc_recurrent.hazards.from_pymc import as_hazard
from pymc_recurrent.hazards.gamma import Gamma
from pymc_recurrent.hazards.generalized_gamma import GeneralizedGamma
from pymc_recurrent.hazards.gompertz import Gompertz
from pymc_recurrent.hazards.log_logistic import LogLogistic
from pymc_recurrent.hazards.log_normal import LogNormal
from pymc_recurrent.hazards.piecewise_constant import PiecewiseConstant
from pymc_recurrent.hazards.spline import Spline, flat_weights, spline_knots
from pymc_recurrent.hazards.weibull import Weibull

__all__ = [
    "Custom",
    "Exponential",
    "Gamma",
    "GeneralizedGamma",
    "Gompertz",
    "Hazard",
    "LogLogistic",
    "LogNormal",
    "PiecewiseConstant",
    "Span",
    "Spline",
    "Weibull",
    "as_hazard",
    "flat_weights",
    "spline_knots",
]
