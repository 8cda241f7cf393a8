"""A process's structure as arrays, which the replay and the simulator both follow."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numba
import numpy as np
from scipy.sparse.csgraph import shortest_path

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.clocks.rules import Rules
from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.table import UNNAMED_EVENT

ENABLED, GAP, CALENDAR, ACCUMULATED = range(4)


def scale_of(clock: Clock, true_ages: bool = False) -> int:
    """Say how a clock restarts. One whose hazard ignores its own age need never do so."""
    ignores_age = clock.excitation or (clock.hazard.ageless and not true_ages)
    if ignores_age and not clock.delay:
        return CALENDAR
    scales = {"enabled": ENABLED, "gap": GAP, "calendar": CALENDAR}
    return scales.get(str(clock.time_scale), ACCUMULATED)


@numba.njit(cache=True, inline="always")
def first_ready(scale: int, delay: float, origin: float) -> float:
    """Give the time from which a clock can first fire. Off calendar time, its age is 0 then."""
    return -np.inf if scale == CALENDAR and delay == 0 else origin + delay


@numba.njit(cache=True, inline="always")
def next_ready(
    scale: int, delay: float, was_on: bool, fired: bool, ready: float, before: float, now: float
) -> float:
    """Update that time for an event at `now`, where the previous event was at `before`."""
    if fired or scale == GAP:
        return now + delay
    if was_on:
        return ready
    return now + (ready - before if scale == ACCUMULATED else delay)


def find(names: Any, among: Any) -> np.ndarray:
    """Match names of events or states, whatever their case and spacing. -1 where absent."""
    position = {name_key(name): i for i, name in enumerate(among)}
    return np.array([position.get(name_key(name), -1) for name in names], np.int32)


@dataclass(frozen=True, eq=False)
class Structure:
    """Which clocks run when. A timer is one running copy of a clock: under rules, a name.

    Attributes
    ----------
    events, states : tuple of str
        A process with no named states has one state, which is not listed.
    clocks : tuple of Clock
    clock, event : ndarray of int
        For each timer.
    runs : ndarray of bool
        By state and timer. Under rules it is not used.
    target : ndarray of int
        By state and event: the next state, or -1 if the event cannot happen.
    initial : int
        The first state, or -1 if the data must give it.
    rules : Rules, optional
    timers : dict
        The timer of each name that the rules use.
    takes_any_name : bool
        Its one event was to be named by data that had none.
    true_ages : bool
        Keep even the ages that no hazard reads, to show them.
    """

    events: tuple[str, ...]
    states: tuple[str, ...]
    clocks: tuple[Clock, ...]
    clock: np.ndarray
    event: np.ndarray
    runs: np.ndarray
    target: np.ndarray
    initial: int = 0
    rules: Rules | None = None
    timers: dict[Any, int] = field(default_factory=dict)
    takes_any_name: bool = False
    true_ages: bool = False

    @property
    def ruled(self) -> bool:
        """Rules run the clocks. A user's `Rules` may define its own truth value, so ask this."""
        return self.rules is not None

    @cached_property
    def scale(self) -> np.ndarray:
        """How each timer restarts."""
        return np.array([scale_of(clock, self.true_ages) for clock in self.clocks])[self.clock]

    @property
    def delay(self) -> np.ndarray:
        """Each timer's dead time."""
        return np.array([clock.delay for clock in self.clocks])[self.clock]

    @property
    def absorbing(self) -> np.ndarray:
        """Mark the states in which nothing can happen."""
        return (self.target < 0).all(1)

    def reachable(self, allowed: Any = True) -> np.ndarray:
        """Mark, for each state, itself and those that the `allowed` events can lead to."""
        source, event = np.nonzero((self.target >= 0) & allowed)
        moves = np.zeros((len(self.target),) * 2)
        moves[source, self.target[source, event]] = 1
        return np.isfinite(shortest_path(moves))

    def can_run(self) -> np.ndarray:
        """Mark, by state, the timers that run in it or can run later."""
        return self.reachable() @ self.runs

    def irreversible(self) -> np.ndarray:
        """Mark, by state and timer, the moves after which the subject cannot return."""
        here = np.arange(len(self.target))[:, None]
        return self.runs & ~self.reachable()[self.target[:, self.event], here]

    def match_events(self, names: tuple[str, ...]) -> np.ndarray:
        """Find the data's events among these. Events marked only as true match a sole one."""
        found = find(names, self.events)
        if self.takes_any_name and len(names) == 1:
            return np.zeros(1, np.int32)
        if names == (UNNAMED_EVENT,) and found[0] < 0:
            return find(["1"], self.events) if len(self.events) > 1 else np.zeros(1, np.int32)
        return found
