"""Bayesian recurrent-event and multi-state models for PyMC."""

from pymc_recurrent.data import *
from pymc_recurrent.hazards import *
from pymc_recurrent.likelihood import *
from pymc_recurrent.processes import *
from pymc_recurrent.processes.spells import spells
from pymc_recurrent.terms import col, cols, count, index, last_gap, last_time, time
