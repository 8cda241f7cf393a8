"""Replay observed paths, to find when each clock ran and to refuse paths that cannot happen."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numba
import numpy as np

from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.rules import Run, Setting
from pymc_recurrent.clocks.states import LOST, recorded_states, walk_states
from pymc_recurrent.clocks.structure import CALENDAR, Structure, first_ready, next_ready
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems, listing, suggestion
from pymc_recurrent.data.rows import NO_EVENT, changes, same_time
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.entry import entry_of


class Periods(NamedTuple):
    """Runs of rows, from `first` to `last`, through which a timer ran without a restart.

    Its age is 0 at time `zero`, and it can fire from time `ready`.
    """

    timer: np.ndarray
    first: np.ndarray
    last: np.ndarray
    zero: np.ndarray
    ready: np.ndarray


@dataclass(frozen=True, eq=False)
class Replay:
    """The data as a process sees them.

    Attributes
    ----------
    event, state : ndarray of int
        For each row, among the process's events and states.
    over : ndarray of bool
        The rows that come after the path has ended.
    final : ndarray of int
        Each subject's last state.
    ended : ndarray of bool
        The subjects to whom nothing more can happen.
    values : list of dict
        For each period, what the rules passed to its hazard.
    renewals : list of tuple
        The timer and the row from which the rules set an age, which ends any virtual age.
    """

    specification: Specification
    data: EventData
    entry: Entry
    event: np.ndarray
    state: np.ndarray
    over: np.ndarray
    final: np.ndarray
    ended: np.ndarray
    periods: Periods
    values: list[dict[str, Any]] = field(default_factory=list)
    renewals: list[tuple[int, int]] = field(default_factory=list)

    def states_after(self) -> np.ndarray:
        """Give the state that each row leads to."""
        after = np.roll(self.state, -1)
        after[self.data.rows.last] = self.final
        return after


def is_ready(time: Any, ready: Any) -> np.ndarray:
    """Tell whether a dead time is over, up to rounding."""
    return (time >= ready) | same_time(ready, time)


def event_codes(structure: Structure, data: EventData) -> np.ndarray:
    """Give each row's event among the process's, and refuse labels that no clock produces."""
    rows, problems = data.rows, Problems(data.subjects)
    codes = structure.match_events(data.events)
    for unknown in np.flatnonzero(codes < 0):
        name = data.events[unknown]
        problems.add(
            "unknown event",
            rows.event == unknown,
            rows.subject,
            lambda i, name=name: (  # type: ignore[misc]
                f"has event {name!r} at time {rows.stop[i]}, which no clock can produce"
            ),
            f"{suggestion(name, structure.events)} Add a clock for it, or if it means no event, "
            f"read the data with censored={name!r}. In a log of events, delete those rows instead.",
        )
    problems.raise_if_any()
    return np.append(codes, np.int32(NO_EVENT))[rows.event]


def replay(specification: Specification, data: EventData) -> Replay:
    """Follow every subject through its events."""
    event, entry = event_codes(specification.structure, data), entry_of(specification, data)
    follow = _follow_rules if specification.structure.ruled else _follow_states
    problems = Problems(data.subjects)
    result = follow(specification, data, entry, event, problems)
    rows = data.rows
    first_over = result.over & (changes(result.over) | changes(rows.subject))
    allowed = data.enrolment.planned_end | (rows.stop[rows.last] == rows.start[rows.first])
    if not specification.structure.ruled:
        problems.add(
            "row after an absorbing state",
            result.over & ((first_over & ~allowed[rows.subject]) | (event != NO_EVENT)),
            rows.subject,
            lambda i: (
                f"has the row ({rows.start[i]}, {rows.stop[i]}] after entering the absorbing "
                f"state {specification.structure.states[result.state[i]]!r}"
            ),
            "Delete the row, and give the planned end of observation as follow_up=. If the path "
            "can go on from that state, add a Clock out of it or pass absorbing= to MultiState.",
        )
    problems.raise_if_any()
    return result


@numba.njit(cache=True)
def _walk_clock(
    offsets: Any, stop: Any, event: Any, on: Any, since: Any, own: int, scale: int, delay: float
) -> np.ndarray:
    result = np.empty(len(stop))
    for subject in range(len(since)):
        before = since[subject]
        ready = first_ready(scale, delay, before)
        for row in range(offsets[subject], offsets[subject + 1]):
            result[row] = ready
            if event[row] != NO_EVENT:
                fired = on[row] and event[row] == own
                ready = next_ready(scale, delay, on[row], fired, ready, before, stop[row])
                before = stop[row]
    return result


def _follow_states(
    specification: Specification,
    data: EventData,
    entry: Entry,
    event: np.ndarray,
    problems: Problems,
) -> Replay:
    structure, rows = specification.structure, data.rows
    state, final = walk_states(rows.offsets, event, structure.target, entry.state)
    _check_states(structure, data, event, state, problems)
    found, can_fire, new_subject = [], np.zeros(len(rows), bool), changes(rows.subject)
    settings = zip(structure.event.tolist(), structure.scale, structure.delay, strict=True)
    for timer, (own, scale, delay) in enumerate(settings):
        on = np.append(structure.runs[:, timer], False)[state]
        ready = _walk_clock(
            rows.offsets, rows.stop, event, on, entry.since(timer), own, scale, delay
        )
        fired = on & (event == own)
        can_fire |= fired & is_ready(rows.stop, ready) if delay else fired
        begins = new_subject | changes(on) | changes(ready) | np.roll(fired, 1)
        first, last = np.flatnonzero(on & begins), np.flatnonzero(on & np.roll(begins, -1))
        ready = ready[first]
        zero = np.zeros(len(first)) if scale == CALENDAR else ready
        found.append((np.full(len(first), timer, np.int32), first, last, zero, ready))
    periods = Periods(*map(np.concatenate, zip(*found, strict=True)))
    possible = (event != NO_EVENT) & (state != LOST) & (structure.target[state, event] >= 0)
    _note_idle_clocks(structure, data, event, periods, possible & ~can_fire, problems)
    absorbing = np.append(structure.absorbing, False)
    return Replay(
        specification, data, entry, event, state, absorbing[state], final, absorbing[final], periods
    )


def _check_states(
    structure: Structure, data: EventData, event: np.ndarray, state: np.ndarray, problems: Problems
) -> None:
    rows, states, events = data.rows, structure.states, structure.events
    recorded = recorded_states(structure, data)
    known = (state != LOST) & ~structure.absorbing[state]
    if recorded is not None:
        # The one row of a subject who is never at risk may precede its index event.
        never_at_risk = (rows.stop[rows.last] == rows.start[rows.first])[rows.subject]
        differs = known & (recorded != state) & ~never_at_risk
        so_far = np.cumsum(differs)
        so_far -= (so_far - differs)[rows.first][rows.subject]
        known &= so_far == 0
        problems.add(
            "state does not follow",
            differs & (so_far == 1),
            rows.subject,
            lambda i: (
                f"is in state {states[recorded[i]]!r} from time {rows.start[i]}, but its events "
                f"so far leave it in {states[state[i]]!r}"
            ),
            "Every change of state needs an event. Check that row, and the clocks' targets.",
        )
    impossible = known & (event != NO_EVENT) & (structure.target[state, event] < 0)
    if impossible.any():
        example = np.argmax(impossible)
        problems.add(
            "event impossible in its state",
            impossible,
            rows.subject,
            lambda i: (
                f"has event {events[event[i]]!r} at time {rows.stop[i]}, but is in state "
                f"{states[state[i]]!r}, where only "
                f"{listing(np.array(events)[structure.target[state[i]] >= 0])} can happen"
            ),
            f"Check that row, or add a Clock({events[event[example]]!r}, ..., "
            f"source={states[state[example]]!r}).",
        )


def _note_idle_clocks(
    structure: Structure,
    data: EventData,
    event: np.ndarray,
    periods: Periods,
    where: np.ndarray,
    problems: Problems,
) -> None:
    def describe(row: int) -> str:
        time, names = (
            data.rows.stop[row],
            np.array(structure.events)[structure.event[periods.timer]],
        )
        on = (periods.first <= row) & (row <= periods.last)
        own = on & (structure.event[periods.timer] == event[row])
        why = f"in its dead time until {periods.ready[own].min()}" if own.any() else "off"
        running = listing(np.unique(names[on & is_ready(time, periods.ready)])) or "none"
        return (
            f"has event {structure.events[event[row]]!r} at time {time}, when its clock is {why}. "
            f"Clocks running then: {running}"
        )

    remedy = f"Check that row, or {'the rules' if structure.ruled else 'shorten the delay'}."
    problems.add(
        "event from a clock that is not running", where, data.rows.subject, describe, remedy
    )


def _follow_rules(
    specification: Specification,
    data: EventData,
    entry: Entry,
    event: np.ndarray,
    problems: Problems,
) -> Replay:
    structure, rows = specification.structure, data.rows
    assert structure.rules is not None
    closed: list[tuple[int, int, int, Setting]] = []
    running: dict[int, tuple[int, Setting]] = {}
    renewals: list[tuple[int, int]] = []
    state, (over, idle) = np.zeros(len(rows), np.int32), np.zeros((2, len(rows)), bool)
    final, ended = np.zeros_like(entry.state), np.zeros(len(data.subjects), bool)
    row = end = 0

    def on_change(timer: int, setting: Setting | None) -> None:
        first, old = running.pop(timer, (row, None))
        if old and first < row:
            closed.append((timer, first, row - 1, old))
        if setting:
            running[timer] = row, setting
            if setting.renews and row < end:
                renewals.append((timer, row))

    for subject, label in enumerate(data.subjects.tolist()):
        row, end = rows.offsets[subject : subject + 2]
        run = Run(structure.rules, structure.timers, label, float(entry.origin[subject]), on_change)
        while row < end:
            state[row], over[row] = run._state_code(), not running
            timer, time, row = int(event[row]), float(rows.stop[row]), row + 1
            if timer != NO_EVENT:
                if timer not in running or not is_ready(time, running[timer][1].ready):
                    idle[row - 1] = True
                    break
                run._fire(timer, time)
        final[subject], ended[subject] = run._state_code(), not running
        for timer in list(running):
            on_change(timer, None)
    closed.sort(key=lambda period: period[:2])
    places = np.array([period[:3] for period in closed], np.int64).reshape(-1, 3)
    times = np.array([period[3][:2] for period in closed], np.float64).reshape(-1, 2)
    periods = Periods(*places.T, *times.T)
    _note_idle_clocks(structure, data, event, periods, idle, problems)
    values = [period[3].values for period in closed]
    return Replay(
        specification, data, entry, event, state, over, final, ended, periods, values, renewals
    )
