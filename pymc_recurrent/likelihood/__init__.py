"""The log-likelihood of exactly observed paths. Start at `formula.loglikelihood`."""

from pymc_recurrent.likelihood.formula import loglikelihood
from pymc_recurrent.likelihood.spell_table import spells

__all__ = ["loglikelihood", "spells"]
