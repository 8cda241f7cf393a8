"""The words on axes and panels."""

from typing import Any

import numpy as np

from pymc_recurrent.clocks import Structure
from pymc_recurrent.data import EventData
from pymc_recurrent.data.units import in_words, with_words


def with_unit(name: str, data: EventData) -> str:
    """Label a time axis."""
    return f"{name} ({in_words(data.axis.unit)[1]})" if data.axis.unit else name


def per_unit(name: str, data: EventData) -> str:
    """Label an axis of rates."""
    return f"{name} (per {in_words(data.axis.unit)[0]})" if data.axis.unit else name


def duration(time: float, data: EventData) -> str:
    """Write a length of time."""
    return with_words(time, data.axis.unit)


def group_names(by: str | None, labels: np.ndarray) -> list[str]:
    """Name the groups of `by`, or else the one group of all subjects."""
    return [f"{by} = {label}" for label in labels.tolist()] if by else ["all"]


def _from(structure: Structure, name: str, sources: list[Any]) -> str:
    """Add an event's source states, unless there is no choice or its name already gives them."""
    if not all(sources) or (~structure.absorbing).sum() == 1:
        return name
    states = " or ".join(dict.fromkeys(x for own in sources for x in own))
    return name if name.startswith(f"{states}_") else f"{name}, from {states}"


def event_title(structure: Structure, event: int) -> str:
    """Name an event, with the states in which it happens unless that is all of them."""
    clocks = structure.clock[structure.event == event]
    return _from(structure, structure.events[event], [structure.clocks[k].source for k in clocks])


def clock_title(structure: Structure, index: int) -> str:
    """Name a clock by its events, its source and its family."""
    clock, events = structure.clocks[index], structure.event[structure.clock == index]
    name = structure.events[events[0]] + (f" and {len(events) - 1} more" if len(events) > 1 else "")
    return f"{_from(structure, name, [clock.source])}: {repr(clock.hazard).partition('(')[0]}"


def clock_time(structure: Structure, index: int) -> str:
    """Say what a clock's age measures. The word "age" would be taken for the patient's."""
    clock, event = structure.clocks[index], structure.event[structure.clock == index][0]
    if clock.memory and clock.keeps_time:
        return f"Time since {clock.memory.by or structure.events[event]}"
    if clock.memory_adds_age:
        return "Running time, with what repairs left"
    if clock.age_kept:
        return f"Time, less what {' and '.join(clock.age_kept.parameters)} removed"
    if structure.passes_values:
        return "Time on the clock"
    if clock.time_scale == "enabled" and clock.source and clock.target not in (None, *clock.source):
        return f"Time in {' or '.join(clock.source)}"
    names = {"calendar": "Time", "gap": "Time since the last event", "accumulated": "Running time"}
    stays = "Time" if structure.final_events()[event] else f"Time since {structure.events[event]}"
    return names.get(str(clock.time_scale), stays)
