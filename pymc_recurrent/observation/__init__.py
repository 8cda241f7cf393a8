"""Ways of observing a process: one to a file, on the interface of `Observation`."""

from pymc_recurrent.data import EventData
from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.observation.at_visits import AtVisits
from pymc_recurrent.observation.base import Observation
from pymc_recurrent.observation.exact_times import ExactTimes
from pymc_recurrent.observation.hidden_events import HiddenEvents
from pymc_recurrent.observation.in_counts import InCounts
from pymc_recurrent.processes.specification import Specification

__all__ = ["ExactTimes", "Observation", "observe"]


def observe(
    specification: Specification, data: EventData, max_events: int | None = None
) -> Observation:
    """Choose the way of observing that some data call for."""
    if data.seen is not None:
        kind = AtVisits if isinstance(data.seen, Visits) else InCounts
        return kind(specification, data, max_events)
    is_whole = specification.structure.is_seen_whole(data)
    return (ExactTimes if is_whole else HiddenEvents)(specification, data, max_events)
