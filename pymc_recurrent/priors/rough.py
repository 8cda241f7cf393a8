"""A rough guess at a clock's spells, where the data do not show them. It only scales priors."""

import numpy as np

from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.data import EventData
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.priors.typical import Typical
from pymc_recurrent.replay.readings import Readings
from pymc_recurrent.replay.windows import possible_first_states


def _between_visits(graph: StateGraph, data: EventData, timer: int) -> tuple[np.ndarray, ...]:
    """Take each move to be direct, and halfway between the visits that show it."""
    readings, runs = Readings(graph, data), graph.runs[:, timer]
    visits, shown = readings.visits, readings.members[readings.visits.label]
    before, after = shown[~visits.last], shown[~visits.first]
    start, stop = visits.time[~visits.last], visits.time[~visits.first]
    moved, at_risk = ~(before & after).any(1), before[:, runs].any(1)
    fired = moved & after[:, graph.target[runs, graph.event[timer]]].any(1)
    stop = np.where(moved & (readings.entered[~visits.first] < 0), (start + stop) / 2, stop)
    return visits.subject[~visits.last], start, stop, moved, fired & at_risk, at_risk


def _has_immune(graph: StateGraph, timer: int) -> bool:
    """Tell whether a subject may start in a state from which the clock can never run."""
    if "initial" not in graph.chances:
        return False
    return not graph.can_run()[possible_first_states(graph), timer].all()


def roughly_typical(graph: StateGraph, data: EventData, timer: int, everyone: bool) -> Typical:
    """Measure a clock as if nothing unseen had happened.

    Where some may be immune, only the subjects who had its event count, unless `everyone` is to.
    """
    rows, clock, n = data.rows, graph.clocks[timer], len(data.subjects)
    if isinstance(data.seen, Visits):
        subject, start, stop, moved, fired, at_risk = _between_visits(graph, data, timer)
    else:
        event = np.append(graph.match_events(data.events), NO_EVENT)[rows.event]
        subject, start, stop, moved = rows.subject, rows.start, rows.stop, event != NO_EVENT
        fired, at_risk = event == graph.event[timer], np.ones(len(rows), bool)
        # A clock that is hidden, or that ends the path, is mostly not restarted by other events.
        moved &= not (clock.hidden or graph.final_events()[graph.event[timer]])
    if not everyone and _has_immune(graph, timer) and (fired & (stop > start)).any():
        at_risk = at_risk & np.isin(subject, subject[fired])
    if not (stop > start)[at_risk].any():
        return Typical.of_windows(data, 0.5)
    restart = np.where(changes(subject) | np.roll(moved, 1), np.arange(len(start)), 0)
    zero = 0.0 if clock.time_scale == "calendar" else start[np.maximum.accumulate(restart)]
    expected = n / 2 if clock.hidden else fired.sum() + 0.5
    return Typical.of_ages(
        (start - zero)[at_risk], (stop - zero)[at_risk], fired[at_risk], expected
    )
