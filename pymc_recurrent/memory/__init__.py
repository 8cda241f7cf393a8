"""What a clock remembers of earlier events: one kind to a file, on the interface of `Memory`."""

from pymc_recurrent.memory.base import ELAPSED, MEMORY, Memory
from pymc_recurrent.memory.excitation import Excitation
from pymc_recurrent.memory.virtual_age import VirtualAge

__all__ = ["ELAPSED", "MEMORY", "Excitation", "Memory", "VirtualAge"]
