"""The interface behind which a graph of states and a user's rules both stand."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from pymc_recurrent.clocks.chances import Chances
from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.clocks.course import Happenings, Periods, Walk
from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.past import Past
from pymc_recurrent.clocks.time_scales import is_ready, scale_of
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.actions import Actions
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import Problems, listing, suggestion
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.data.table import UNNAMED_EVENT
from pymc_recurrent.graph.terms import HISTORY_KINDS, Term


@dataclass(frozen=True, eq=False, kw_only=True)
class Structure(ABC):
    """A process's events, states and clocks, and what decides which clocks run.

    A timer is one running copy of a clock. Under rules, many timers can share one clock.

    Attributes
    ----------
    events, states : tuple of str
        A process with no named states has one state, which is not listed.
    actions : tuple of str
        Those that the clocks name or the data have.
    clocks : tuple of Clock
    clock, event : ndarray of int
        For each timer.
    takes_any_name : bool
        Its one event was to be named by data that had none.
    true_ages : bool
        Keep even the ages that no hazard reads, to show them.
    chances : dict
        Under "initial" those of each first state, and under "misclassified" those of misreading.
    """

    events: tuple[str, ...]
    states: tuple[str, ...]
    clocks: tuple[Clock, ...]
    clock: np.ndarray
    event: np.ndarray
    actions: tuple[str, ...] = ()
    takes_any_name: bool = False
    true_ages: bool = False
    chances: dict[str, Chances] = field(default_factory=dict)

    passes_values: ClassVar[bool] = False
    """It can give each timer its own values of `col` and `index`."""
    reads_origin: ClassVar[bool] = False
    """It needs each subject's ``last_event``, whatever the clocks are."""
    sees_actions: ClassVar[bool] = False
    """It is told of every action, whatever the clocks name."""

    @property
    def happenings(self) -> tuple[str, ...]:
        """The names of the events, and then of the actions."""
        return self.events + self.actions

    def named(self, name: str) -> int:
        """Find an event or an action among the `happenings`."""
        return int(find([name], self.happenings)[0])

    def is_planned(self, term: Term) -> bool:
        """Tell whether a term depends only on actions."""
        return term.kind in HISTORY_KINDS and self.named(term.label or "") >= len(self.events)

    @property
    def mentioned(self) -> list[str]:
        """The events and actions that the clocks' terms and shares name."""
        terms = (x for clock in self.clocks for x in clock.terms if x.kind in HISTORY_KINDS)
        shares = (name for clock in self.clocks for name in clock.age_kept.parameters)
        return list(dict.fromkeys([*shares, *(x.label for x in terms if x.label is not None)]))

    @cached_property
    def actions_read(self) -> tuple[str, ...]:
        """The actions that can change a hazard."""
        read = find(self.actions, self.mentioned if self.actions else ()) >= 0
        return tuple(
            x for x, own in zip(self.actions, read, strict=True) if own or self.sees_actions
        )

    @cached_property
    def reduces(self) -> np.ndarray:
        """Mark, by timer, the `happenings` at which it keeps a share of its age."""
        names = (clock.age_kept.parameters for clock in self.clocks)
        return self.by_timer(find(self.happenings, own) >= 0 for own in names)

    def actions_in(self, data: EventData) -> Happenings:
        """Place the actions that bear on some rows, and refuse data that lack their log."""
        rows, log = data.rows, data.actions or Actions.none()
        if data.actions is None and self.actions_read and (rows.stop > rows.start).any():
            raise DataError(
                f"The process refers to {listing(self.actions_read)}, which no clock produces, and "
                "the data have no log of actions. Attach one with data.with_actions(table), which "
                f"may be empty. The events are {listing(self.events)}."
            )
        name = find(log.names, self.actions)[log.kind]
        if self.actions_read and (name < 0).any():
            unknown = log.names[log.kind[name.argmin()]]
            raise DataError(
                f"The data have the action {unknown!r}, which the model was not built with. "
                + suggestion(unknown, self.actions)
            )
        is_read = np.append(find(self.actions, self.actions_read) >= 0, False)[name]
        log, name = log[is_read | log.is_new], name[is_read | log.is_new]
        row = log.rows_after(rows) if len(name) else name.astype(np.int64)
        own = row, log.time, name.astype(np.int64) + len(self.events), log.is_new
        return Happenings(*(x[row >= 0] for x in own))

    def happenings_in(self, data: EventData, event: np.ndarray) -> Happenings:
        """List the events and the actions that some row follows."""
        rows = data.rows
        row = np.setdiff1d(np.flatnonzero(event != NO_EVENT), rows.last, assume_unique=True)
        events = row + 1, rows.stop[row], event[row], np.zeros(len(row), bool)
        both = Happenings(*map(np.append, events, self.actions_in(data)))
        order = np.argsort(both.row, kind="stable")
        return Happenings(*(x[order] for x in both))

    @property
    def n_states(self) -> int:
        """How many states there are, counting an unnamed one."""
        return max(len(self.states), 1)

    @property
    def clock_names(self) -> list[str]:
        """Each clock's first event, with its source if that event has clocks in other states."""
        events = [self.events[self.event[self.clock == k][0]] for k in range(len(self.clocks))]
        pairs = list(zip(events, (clock.source for clock in self.clocks), strict=True))
        return [
            f"{event} from {', '.join(source)}"
            if source and any(e == event and other != source for e, other in pairs)
            else event
            for event, source in pairs
        ]

    @property
    def distinct_clock_names(self) -> list[str]:
        """The same, numbered where they are equal, and saying if other events share the clock."""
        names, result = self.clock_names, []
        for k, name in enumerate(names):
            others = np.count_nonzero(self.clock == k) - 1
            number = f" ({names[: k + 1].count(name)})" if names.count(name) > 1 else ""
            result.append(name + number + (f" and {others} more" if others else ""))
        return result

    @property
    def hidden(self) -> np.ndarray:
        """Mark the events that are never seen."""
        hidden = self.by_timer(clock.hidden for clock in self.clocks)
        return np.bincount(self.event, hidden, len(self.events)) > 0

    def is_seen_whole(self, data: EventData) -> bool:
        """Tell whether some data show every event, its time, and the first state."""
        return data.seen is None and not self.hidden.any() and "initial" not in self.chances

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        """Copy it with `change` applied to every expression."""
        clocks = tuple(clock.mapped(change) for clock in self.clocks)
        chances = {name: own.mapped(change) for name, own in self.chances.items()}
        return replace(self, clocks=clocks, chances=chances)

    def by_timer(self, by_clock: Any) -> np.ndarray:
        """Give each timer its clock's value."""
        return np.array(list(by_clock))[self.clock]

    @cached_property
    def scale(self) -> np.ndarray:
        """How each timer restarts."""
        return self.by_timer(scale_of(clock, self.true_ages) for clock in self.clocks)

    @property
    def delay(self) -> np.ndarray:
        """Each timer's dead time."""
        return self.by_timer(clock.delay for clock in self.clocks)

    @cached_property
    def trigger(self) -> np.ndarray:
        """The event that updates each timer's memory, if that keeps time, or else -1."""
        events = np.full(len(self.clock), NO_EVENT)
        for i, clock in enumerate(self.clocks):
            if clock.memory and clock.keeps_time:
                own, by = self.clock == i, clock.memory.by
                events[own] = self.event[own] if by is None else self.event_named(by)
        return events

    def event_named(self, name: str) -> int:
        """Find the event that a memory names."""
        (event,) = find([name], self.events)
        if event < 0:
            raise ValueError(
                f"The process refers to the event {name!r}, which no clock produces. "
                + suggestion(name, self.events)
            )
        return int(event)

    def match_events(self, names: tuple[str, ...]) -> np.ndarray:
        """Find the data's events among these. Events marked only as true match a sole one."""
        found = find(names, self.events)
        if self.takes_any_name and len(names) == 1:
            return np.zeros(1, np.int32)
        if names == (UNNAMED_EVENT,) and found[0] < 0:
            visible = np.flatnonzero(~self.hidden).astype(np.int32)
            return visible if len(visible) == 1 else find(["1"], self.events)
        return found

    # What is known before any data are seen. Where it cannot be known, the answer is the safe one.

    @abstractmethod
    def can_run(self) -> np.ndarray:
        """Mark, by state, the timers that may run in it or later."""

    @abstractmethod
    def may_end(self) -> bool:
        """Tell whether a path may come to an end."""

    @property
    @abstractmethod
    def absorbing(self) -> np.ndarray:
        """Mark the states in which it is certain that nothing can happen."""

    @abstractmethod
    def ends_path(self) -> np.ndarray:
        """Mark, by state, the events that are certain to end the path."""

    @abstractmethod
    def final_events(self) -> np.ndarray:
        """Mark the events that are certain to end the path, in whatever state they happen."""

    @abstractmethod
    def leads_on(self) -> np.ndarray:
        """Mark the events that may lead to another state, in which more can happen."""

    @abstractmethod
    def recurring_events(self) -> np.ndarray:
        """List the events that may happen more than once."""

    @abstractmethod
    def irreversible(self) -> np.ndarray:
        """Mark, by state and timer, the moves from which there is no way back, or refuse."""

    def with_runs(self, runs: np.ndarray) -> Self:
        """Run the timers marked for each state instead. Only a graph can, as for `irreversible`."""
        raise NotImplementedError

    @abstractmethod
    def past(self, state: int, allowed: np.ndarray, latest: int) -> Past:
        """Trace the way to a state by the `allowed` events, ending in `latest` unless it is -1."""

    @abstractmethod
    def always_restarts(self, timer: int, event: int) -> bool:
        """Tell whether a timer's own age is certain to be 0 after an event."""

    @abstractmethod
    def step_cost(self, by_timer: np.ndarray) -> float:
        """Give the most work that one simulated event takes, from that of each timer."""

    # How it reads data. `event` is each row's position among its own events.

    @abstractmethod
    def index_events(self, data: EventData) -> np.ndarray:
        """Give the event at each subject's entry, or -1."""

    @abstractmethod
    def recorded_states(self, data: EventData) -> np.ndarray | None:
        """Give the state that the data record in each row, if it reads them."""

    @abstractmethod
    def first_states(self, data: EventData) -> np.ndarray:
        """Give each subject's state at entry."""

    @abstractmethod
    def states_at(self, data: EventData, time: float, is_cohort: bool) -> np.ndarray:
        """Give the state in which each subject starts a curve at `time`, or refuse.

        With `is_cohort`, the subjects are those of the fit and are not told apart.
        """

    @abstractmethod
    def walk(self, data: EventData, entry: Entry, event: np.ndarray) -> Walk:
        """Follow possible paths through their states. This alone decides that a path has ended."""

    @abstractmethod
    def follow(self, data: EventData, entry: Entry, event: np.ndarray) -> tuple[Walk, Periods]:
        """Also find when each timer ran, and refuse paths that cannot happen."""

    @abstractmethod
    def destinations(self, source: np.ndarray, event: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Give the share of each state's events that lead to each state, given some such moves."""

    def _note_idle_clocks(
        self,
        data: EventData,
        event: np.ndarray,
        periods: Periods,
        where: np.ndarray,
        problems: Problems,
        remedy: str,
    ) -> None:
        """Note the rows that end in an event whose clock could not fire then."""

        def describe(row: int) -> str:
            time, names = data.rows.stop[row], np.array(self.events)[self.event[periods.timer]]
            on = (periods.first <= row) & (row <= periods.last)
            own = on & (self.event[periods.timer] == event[row])
            why = f"in its dead time until {periods.ready[own].min()}" if own.any() else "off"
            running = listing(np.unique(names[on & is_ready(time, periods.ready)])) or "none"
            return (
                f"has event {self.events[event[row]]!r} at time {time}, when its clock is {why}. "
                f"Clocks running then: {running}"
            )

        problems.add(
            "event from a clock that is not running", where, data.rows.subject, describe, remedy
        )
