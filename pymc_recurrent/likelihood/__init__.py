"""From spells and parameters to a log-likelihood for each subject."""

from pymc_recurrent.likelihood.path import path_loglikelihood

__all__ = ["path_loglikelihood"]
