"""`RecurrentPath`, the layout of its value, and reading that value back."""

from pymc_recurrent.distribution.predictive import counts, paths
from pymc_recurrent.distribution.recurrent_path import RecurrentPath, as_data, as_value

__all__ = ["RecurrentPath", "as_data", "as_value", "counts", "paths"]
