"""Ways of observing a process: one to a file, on the interface of `Observation`."""

from pymc_recurrent.data import EventData
from pymc_recurrent.observation.base import Observation
from pymc_recurrent.observation.exact_times import ExactTimes
from pymc_recurrent.processes.specification import Specification

__all__ = ["ExactTimes", "Observation", "observe"]


def observe(
    specification: Specification, data: EventData, max_events: int | None = None
) -> Observation:
    """Choose the way of observing that some data call for."""
    return ExactTimes(specification, data, max_events)
