"""The processes that users write, and the `Specification` that is made of each."""

from pymc_recurrent.processes.clock_system import ClockSystem
from pymc_recurrent.processes.multi_state import MultiState
from pymc_recurrent.processes.process import Process
from pymc_recurrent.processes.recurrent import (
    CalendarTime,
    CountDependent,
    GapTime,
    Hawkes,
    SingleEvent,
)

__all__ = [
    "CalendarTime",
    "ClockSystem",
    "CountDependent",
    "GapTime",
    "Hawkes",
    "MultiState",
    "Process",
    "SingleEvent",
]
