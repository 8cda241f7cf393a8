"""What users call to score and simulate paths: `RecurrentPath`, and the same outside a model."""

from pymc_recurrent.distribution.loglikelihood import path_loglikelihood
from pymc_recurrent.distribution.predictive import counts, paths
from pymc_recurrent.distribution.recurrent_path import RecurrentPath, as_data, as_value
from pymc_recurrent.distribution.simulate import simulate

__all__ = [
    "RecurrentPath",
    "as_data",
    "as_value",
    "counts",
    "path_loglikelihood",
    "paths",
    "simulate",
]
