"""Frailty laws: one to a file, on the interface of `Frailty`."""

from pymc_recurrent.frailty.base import NOT_FRAIL, Frailty
from pymc_recurrent.frailty.gamma import GammaFrailty
from pymc_recurrent.frailty.log_normal import LogNormalFrailty

__all__ = ["NOT_FRAIL", "Frailty", "GammaFrailty", "LogNormalFrailty"]
