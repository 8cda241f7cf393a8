"""Estimates that need no model, with standard errors robust to dependence within subjects."""

from pymc_recurrent.nonparametric.estimators import aalen_johansen, nelson_aalen

__all__ = ["aalen_johansen", "nelson_aalen"]
