"""From spells and parameters to a log-likelihood for each subject."""

from pymc_recurrent.likelihood.path import path_loglikelihood
from pymc_recurrent.likelihood.spell_table import spells

__all__ = ["path_loglikelihood", "spells"]
