"""Clocks that run according to the subject's state, on a graph of moves that is known in full."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse.csgraph import shortest_path

from pymc_recurrent.clocks.course import REDUCTION, Periods, Walk
from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.past import Moves, Past, past_of
from pymc_recurrent.clocks.reductions import reduce_ages
from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.clocks.time_scales import (
    CALENDAR,
    ENABLED,
    first_ready,
    is_ready,
    next_ready,
    restarts,
)
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.moves import LOST, walk_states
from pymc_recurrent.data.problems import Problems, listing
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.data.state_labels import COLUMN, match_states
from pymc_recurrent.kernels.caching import cached


@cached()
def _ready_times(
    offsets: Any, stop: Any, event: Any, on: Any, since: Any, own: int, scale: int, delay: float
) -> np.ndarray:
    """Give for each row the time from which one timer, of the event `own`, can fire."""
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


def _never_at_risk(data: EventData) -> np.ndarray:
    rows = data.rows
    return rows.stop[rows.last] == rows.start[rows.first]


@dataclass(frozen=True, eq=False, kw_only=True)
class StateGraph(Structure):
    """It has one timer for each clock.

    Attributes
    ----------
    runs : ndarray of bool
        By state and timer.
    target : ndarray of int
        By state and event: the next state, or -1 if the event cannot happen.
    initial : int
        The first state, or -1 if the data must give it.
    """

    runs: np.ndarray
    target: np.ndarray
    initial: int = 0

    @property
    def absorbing(self) -> np.ndarray:
        return (self.target < 0).all(1)

    @property
    def changes_state(self) -> np.ndarray:
        """Mark, by state, the events that lead to another."""
        return (self.target >= 0) & (self.target != np.arange(self.n_states)[:, None])

    def reachable(self, allowed: Any = True) -> np.ndarray:
        """Mark, for each state, itself and those that the `allowed` events can lead to."""
        source, event = np.nonzero((self.target >= 0) & allowed)
        moves = np.zeros((self.n_states,) * 2)
        moves[source, self.target[source, event]] = 1
        return np.isfinite(shortest_path(moves))

    def can_run(self) -> np.ndarray:
        return self.reachable() @ self.runs

    def may_end(self) -> bool:
        return bool(self.absorbing.any())

    def ends_path(self) -> np.ndarray:
        return (self.target >= 0) & self.absorbing[self.target]

    def final_events(self) -> np.ndarray:
        return ((self.target < 0) | self.ends_path()).all(0)

    def leads_on(self) -> np.ndarray:
        return (self.changes_state & ~self.ends_path()).any(0)

    def recurring_events(self) -> np.ndarray:
        return np.unique(self.event[(self.runs & ~self.irreversible()).any(0)])

    def irreversible(self) -> np.ndarray:
        here = np.arange(self.n_states)[:, None]
        return self.runs & ~self.reachable()[self.target[:, self.event], here]

    def with_runs(self, runs: np.ndarray) -> Self:
        return replace(self, runs=runs)

    def past(self, state: int, allowed: np.ndarray, latest: int) -> Past:
        reach = self.reachable(allowed)
        visited = reach[:, state].copy()
        if self.initial >= 0 and reach[self.initial, state]:
            visited &= reach[self.initial]
        possible = (self.target >= 0) & allowed & visited[:, None] & visited[self.target]
        source, event = np.nonzero(possible)
        target = self.target[source, event]
        moves = Moves(source, event, target, (target == state) & ((event == latest) | (latest < 0)))
        return past_of(moves, state, self.runs, self.event, self.scale)

    def always_restarts(self, timer: int, event: int) -> bool:
        source, scale = np.flatnonzero(self.target[:, event] >= 0), self.scale[timer]
        before, after = self.runs[source, timer], self.runs[self.target[source, event], timer]
        return all(
            restarts(scale, on, on and event == self.event[timer])
            or (scale == ENABLED and not on_after)
            for on, on_after in zip(before, after, strict=True)
        )

    def step_cost(self, by_timer: np.ndarray) -> float:
        return (self.runs @ by_timer).max()

    def index_events(self, data: EventData) -> np.ndarray:
        names, problems = data.enrolment.index_event, Problems(data.subjects)
        event, named = np.full(len(names), NO_EVENT), names != ""
        if named.any():
            distinct, own = np.unique(names[named], return_inverse=True)
            event[named] = self.match_events(tuple(distinct.tolist()))[own]
        problems.add(
            "unknown index event",
            named & (event < 0),
            None,
            lambda i: f"has the index event {str(names[i])!r}, which no clock produces",
            "Add a Clock for it, or delete it if it only marks the entry.",
        )
        problems.raise_if_any()
        return event

    def recorded_states(self, data: EventData) -> np.ndarray | None:
        if not self.states:
            return None
        is_covariate = any(term.label == COLUMN for clock in self.clocks for term in clock.terms)
        return match_states(data, self.states, is_covariate)

    def first_states(self, data: EventData) -> np.ndarray:
        index_event, recorded = self.index_events(data), self.recorded_states(data)
        if recorded is None and self.initial < 0:
            raise DataError(
                f"The first state is not known. Give MultiState initial={self.states[0]!r}, or "
                "name the column of states when reading the data: "
                'from_intervals(df, state="state").'
            )
        first, problems = data.rows.first, Problems(data.subjects)
        state = np.full(len(first), self.initial) if recorded is None else recorded[first]
        moved = self.target[state, index_event]
        problems.add(
            "event impossible in its state",
            (index_event != NO_EVENT) & (recorded is None) & (moved < 0),
            None,
            lambda i: (
                f"has the index event {self.events[index_event[i]]!r}, which cannot happen in the "
                f"first state, {self.states[state[i]]!r}"
            ),
            "Check that row, or give the states in a column, with state=.",
        )
        problems.raise_if_any()
        # A recorded state is already the one after the index event, unless no row follows that.
        pending = (index_event != NO_EVENT) & ((recorded is None) | _never_at_risk(data))
        return np.where(pending & (moved >= 0), moved, state).astype(np.int32)

    def states_at(self, data: EventData, time: float, is_cohort: bool) -> np.ndarray:
        rows, state, passing = data.rows, self.first_states(data), np.flatnonzero(~self.absorbing)
        entry = rows.start[rows.first]
        # A row of a plain table has no time of its own.
        known = (entry == time) | (rows.stop[rows.last] == 0)
        if len(passing) == 1:
            return np.where(known, state, passing[0])
        if time == 0:
            known |= (state == self.initial) | (self.reachable().sum(0) == 1)[state]
            if is_cohort and (state == self.initial).any():
                return np.where(known, state, self.initial)
        problems, example = Problems(data.subjects), known.argmin()
        name, first = self.states[state[example]], self.states[max(self.initial, 0)]
        problems.add(
            "unknown first state",
            ~known,
            None,
            lambda i: (
                f"enters at time {entry[i]:g} in state {self.states[state[i]]!r}, which does not "
                f"give its state at time {time:g}"
            ),
            f"Say where all subjects start: since={entry[example]:g}, state={name!r} for such an "
            f"entry, or state={first!r}{f' with since={time:g}' if time else ''}. To carry on from "
            "the end of each record, use pr.forecast.",
        )
        problems.raise_if_any()
        return state

    def walk(self, data: EventData, entry: Entry, event: np.ndarray) -> Walk:
        state, final = walk_states(data.rows.offsets, event, self.target, entry.state)
        absorbing = np.append(self.absorbing, False)
        return Walk(state, absorbing[state], final, absorbing[final])

    def follow(self, data: EventData, entry: Entry, event: np.ndarray) -> tuple[Walk, Periods]:
        rows, walk, problems = data.rows, self.walk(data, entry, event), Problems(data.subjects)
        self._note_wrong_states(data, event, walk, problems)
        found, can_fire, new_subject = [], np.zeros(len(rows), bool), changes(rows.subject)
        settings = zip(self.event.tolist(), self.scale, self.delay, strict=True)
        reductions = np.zeros(0, REDUCTION)
        happenings = self.happenings_in(data, event) if self.reduces.any() else None
        for timer, (own, scale, delay) in enumerate(settings):
            on, since = np.append(self.runs[:, timer], False)[walk.state], entry.since(timer)
            ready = _ready_times(rows.offsets, rows.stop, event, on, since, own, scale, delay)
            fired = on & (event == own)
            can_fire |= fired & is_ready(rows.stop, ready) if delay else fired
            begins = new_subject | changes(on) | changes(ready) | np.roll(fired, 1)
            zero, reduced = np.zeros(len(rows)) if scale == CALENDAR else ready, None
            if happenings and (reduces := self.reduces[timer]).any():
                new, zero = np.zeros(reduces[happenings.name].sum(), REDUCTION), zero.copy()
                common = rows.offsets, happenings, reduces, len(self.events), own, scale
                reduced, new["timer"] = reduce_ages(*common, on, since, zero, new), timer
                reduced[reduced >= 0] += len(reductions)
                begins, reductions = begins | changes(reduced), np.append(reductions, new)
            first, last = np.flatnonzero(on & begins), np.flatnonzero(on & np.roll(begins, -1))
            reduced = np.full(len(first), -1, np.int32) if reduced is None else reduced[first]
            timers = np.full(len(first), timer, np.int32)
            found.append((timers, first, last, zero[first], ready[first], reduced))
        columns = map(np.concatenate, zip(*found, strict=True))
        periods = Periods._make([*columns, reductions, (), ()])
        possible = (
            (event != NO_EVENT) & (walk.state != LOST) & (self.target[walk.state, event] >= 0)
        )
        remedy = "Check that row, or shorten the delay."
        self._note_idle_clocks(data, event, periods, possible & ~can_fire, problems, remedy)
        self._note_rows_after_the_end(data, event, walk, problems)
        problems.raise_if_any()
        return walk, periods

    def destinations(self, source: np.ndarray, event: np.ndarray, target: np.ndarray) -> np.ndarray:
        return (self.target[..., None] == np.arange(self.n_states)).astype(np.float64)

    def _note_wrong_states(
        self, data: EventData, event: np.ndarray, walk: Walk, problems: Problems
    ) -> None:
        rows, states, events, state = data.rows, self.states, self.events, walk.state
        known = (state != LOST) & ~walk.over
        if (recorded := self.recorded_states(data)) is not None:
            # The one row of a subject who is never at risk may precede its index event.
            differs = known & (recorded != state) & ~_never_at_risk(data)[rows.subject]
            so_far = np.cumsum(differs)
            so_far -= (so_far - differs)[rows.first][rows.subject]
            known &= so_far == 0
            problems.add(
                "state does not follow",
                differs & (so_far == 1),
                rows.subject,
                lambda i: (
                    f"is in state {states[recorded[i]]!r} from time {rows.start[i]}, but its "
                    f"events so far leave it in {states[state[i]]!r}"
                ),
                "Every change of state needs an event. Check that row, and the clocks' targets.",
            )
        impossible = known & (event != NO_EVENT) & (self.target[state, event] < 0)
        if impossible.any():
            example = np.argmax(impossible)
            problems.add(
                "event impossible in its state",
                impossible,
                rows.subject,
                lambda i: (
                    f"has event {events[event[i]]!r} at time {rows.stop[i]}, but is in state "
                    f"{states[state[i]]!r}, where only "
                    f"{listing(np.array(events)[self.target[state[i]] >= 0])} can happen"
                ),
                f"Check that row, or add a Clock({events[event[example]]!r}, ..., "
                f"source={states[state[example]]!r}).",
            )

    def _note_rows_after_the_end(
        self, data: EventData, event: np.ndarray, walk: Walk, problems: Problems
    ) -> None:
        rows = data.rows
        first_over = changes(walk.over) | changes(rows.subject)
        may_run_on = (data.enrolment.planned_end | _never_at_risk(data))[rows.subject]
        problems.add(
            "row after an absorbing state",
            walk.over & ((first_over & ~may_run_on) | (event != NO_EVENT)),
            rows.subject,
            lambda i: (
                f"has the row ({rows.start[i]}, {rows.stop[i]}] after entering the absorbing "
                f"state {self.states[walk.state[i]]!r}"
            ),
            ("If each row is a unit, give each its own id. " if len(data.subjects) == 1 else "")
            + "If the record ends there, delete the row, and give the planned end of observation "
            "as follow_up=. If the path can go on from that state, add a Clock out of it or pass "
            "absorbing= to MultiState.",
        )
