"""The log-likelihood of exactly observed paths. Start at `exact.loglikelihood`."""

from pymc_recurrent.likelihood.exact import loglikelihood
from pymc_recurrent.likelihood.spell_table import spells

__all__ = ["loglikelihood", "spells"]
