"""Data as time at risk alone, from first states that are given."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_recurrent.clocks import Structure
from pymc_recurrent.data import EventData
from pymc_recurrent.data.names import find
from pymc_recurrent.data.rows import NO_EVENT, Rows


def with_paths(structure: Structure, data: EventData, rows: Rows, **enrolment: Any) -> EventData:
    """Give exact data whose `rows` hold the process's own events and states.

    A row may run on in an absorbing state.
    """
    planned_end = np.ones(len(data.subjects), bool)
    return replace(
        data,
        rows=rows,
        events=structure.events,
        states=structure.states,
        enrolment=replace(data.enrolment, planned_end=planned_end, **enrolment),
        seen=None,
    )


def as_windows(structure: Structure, data: EventData, state: np.ndarray) -> EventData:
    """Have each subject stay in a state, with no events, through all its rows."""
    rows = data.rows
    blank = np.full_like(rows.event, NO_EVENT)
    return with_paths(structure, data, replace(rows, event=blank, state=state[rows.subject]))


def possible_first_states(structure: Structure) -> np.ndarray:
    """List the states to which ``initial`` gives a chance."""
    return find([name for (name,) in structure.chances["initial"].cells], structure.states)
