"""One specification on one set of data, with each step of the replay done at most once."""

from functools import cached_property

import numpy as np

from pymc_recurrent.clocks import Entry
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.rows import NO_EVENT, Rows
from pymc_recurrent.data.sightings import require_exact_times
from pymc_recurrent.frailty import NOT_FRAIL
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import Columns
from pymc_recurrent.replay.derived import refuse_marks
from pymc_recurrent.replay.entry import entry_of
from pymc_recurrent.replay.history import History, event_codes
from pymc_recurrent.replay.selection import before_entry
from pymc_recurrent.replay.spells import Spells, cut_into_spells


class Replay:
    """Takes exactly observed paths to spells. Each step refuses what it finds impossible.

    The steps are taken when first needed, since data that serve only as the windows of a simulation
    may hold the events of another process.
    """

    def __init__(self, specification: Specification, data: EventData) -> None:
        self.specification, self.structure, self.data = specification, specification.structure, data
        self.columns = Columns(specification, data)

    @cached_property
    def entry(self) -> Entry:
        """How each subject stands at entry."""
        refuse_marks(self.specification, self.data)
        return entry_of(self.structure, self.data)

    @cached_property
    def history(self) -> History:
        """The state in each row, and when each timer ran."""
        require_exact_times(self.data, "A replay of the paths")
        event, entry = event_codes(self.structure, self.data), self.entry
        if self.structure.actions_read:
            self.structure.actions_in(self.data)
        walk, periods = self.structure.follow(self.data, entry, event)
        return History(self.structure, self.data, self.columns, entry, event, walk, periods)

    @cached_property
    def spells(self) -> list[Spells]:
        """The spells of each clock."""
        return cut_into_spells(self.history)

    @cached_property
    def before_entry(self) -> "Replay | None":
        """The time that the subjects survived in order to enter, if that selects on frailty."""
        earlier = before_entry(self.specification, self.data, self.entry)
        return None if earlier is None else Replay(*earlier)

    @cached_property
    def ends_in_event(self) -> np.ndarray:
        """Mark the records that stop at an event after which nothing more can happen."""
        structure, event = self.structure, self.data.rows.event[self.data.rows.last]
        if (event == NO_EVENT).all() or not structure.may_end():
            return np.zeros(len(event), bool)
        try:
            return self.history.walk.ended & (event != NO_EVENT)
        except DataError:
            # The paths are of another process, so only the name of the last event can tell.
            event = np.append(structure.match_events(self.data.events), NO_EVENT)[event]
            return np.append(structure.final_events(), False)[event]


def frail_counts(specification: Specification, rows: Rows, event: np.ndarray) -> list[np.ndarray]:
    """Count each subject's events for each power of the frailty, from each row's event."""
    power = np.append(specification.power, NOT_FRAIL)[event]
    powers = range(len(specification.frailty.powers) if specification.frailty else 0)
    return [np.bincount(rows.subject[power == k], minlength=len(rows.first)) for k in powers]
