"""Event tables: reading them, checking them, and holding them."""

from pymc_recurrent.data.bundled import load_data
from pymc_recurrent.data.event_data import EventData
from pymc_recurrent.data.problems import DataError

__all__ = ["DataError", "EventData", "load_data"]
