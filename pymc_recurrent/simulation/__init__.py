"""From a process and its parameters to paths."""

from pymc_recurrent.simulation.paths import simulate

__all__ = ["simulate"]
