"""Formulas and default priors: the model variables that fill a process's blanks."""

from pymc_recurrent.priors.completion import completed, completed_for_one_draw
from pymc_recurrent.priors.outline import outlined

__all__ = ["completed", "completed_for_one_draw", "outlined"]
