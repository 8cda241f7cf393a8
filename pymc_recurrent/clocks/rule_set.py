"""Clocks that a user's rules enable and disable. Only running them shows what they do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_recurrent.clocks.course import REDUCTION, Periods, Walk
from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.past import Past
from pymc_recurrent.clocks.rules import Rules, Run, Setting
from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.clocks.time_scales import is_ready
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT

CALL_COST = 100
"""A call of the rules, in steps of a clock with a closed form."""


class _TimerLog:
    """Notes what happens to the timers. A change holds from `row`, until the subject's `end`.

    Attributes
    ----------
    running : dict
        Each running timer's first row, its setting, and its latest reduction or -1.
    """

    def __init__(self, reduces: np.ndarray) -> None:
        self.running: dict[int, tuple[int, Setting, int]] = {}
        self._closed: list[tuple[int, int, int, int, Setting]] = []
        self._renewals: list[tuple[int, int]] = []
        self._reductions: list[tuple[int, int, int, float, bool]] = []
        self._void: list[int] = []
        self._reduced_by = [np.flatnonzero(own).tolist() for own in reduces.T]
        self.row = self.end = 0

    def _open(self, timer: int, setting: Setting | None, reduced: int) -> None:
        first, old, earlier = self.running.pop(timer, (self.row, None, -1))
        if old and first < self.row:
            self._closed.append((timer, first, self.row - 1, earlier, old))
        if setting:
            self.running[timer] = self.row, setting, reduced

    def set(self, timer: int, setting: Setting | None) -> None:
        """Start or stop a timer."""
        self._open(timer, setting, -1)
        if setting and setting.renews and self.row < self.end:
            self._renewals.append((timer, self.row))
            # A renewal discards what the reductions just before it left.
            k = len(self._reductions) - 1
            while k >= 0 and self._reductions[k][1] == self.row:
                self._void += [k] * (self._reductions[k][0] == timer)
                k -= 1

    def reduce(self, name: int, time: float) -> None:
        """Have timers keep their shares of their ages. One that is off has only a virtual age."""
        for timer in self._reduced_by[name] if self.row < self.end else ():
            _, setting, earlier = self.running.get(timer, (0, None, -1))
            elapsed = max(time, setting.ready) - setting.zero if setting else 0.0
            if setting:
                aged = setting._replace(zero=max(time, setting.ready))
                self._open(timer, aged, len(self._reductions))
            self._reductions.append((timer, self.row, name, elapsed, earlier < 0))

    def periods(self) -> Periods:
        """Give all that was noted."""
        closed, reductions = sorted(self._closed), np.array(self._reductions, REDUCTION)
        timer, first, last, reduced = np.array([x[:4] for x in closed], np.int64).reshape(-1, 4).T
        zero, ready = np.array([x[4][:2] for x in closed], np.float64).reshape(-1, 2).T
        order = np.argsort(reductions["timer"], kind="stable")
        order, place = order[~np.isin(order, self._void)], np.full(len(order) + 1, -1)
        place[order] = np.arange(len(order))
        own = place[reduced], reductions[order], [x[4].values for x in closed], self._renewals
        return Periods(timer, first, last, zero, ready, *own)


@dataclass(frozen=True, eq=False, kw_only=True)
class RuleSet(Structure):
    """It has one timer for each event, which the rules call by one of the `names`."""

    rules: Rules
    names: dict[Any, int]

    passes_values = True
    reads_origin = True
    sees_actions = True

    def start(
        self, subject: Any, time: float, on_change: Callable[[int, Setting | None], None]
    ) -> Run:
        """Start a subject's own copy of the rules, which reports each timer that it sets."""
        return Run(self.rules, self.names, subject, time, on_change)

    def can_run(self) -> np.ndarray:
        return np.ones((self.n_states, len(self.clock)), bool)

    def may_end(self) -> bool:
        return True

    @property
    def absorbing(self) -> np.ndarray:
        return np.zeros(self.n_states, bool)

    def ends_path(self) -> np.ndarray:
        return np.zeros((self.n_states, len(self.events)), bool)

    def final_events(self) -> np.ndarray:
        return np.zeros(len(self.events), bool)

    def leads_on(self) -> np.ndarray:
        return np.ones(len(self.events), bool)

    def recurring_events(self) -> np.ndarray:
        return np.arange(len(self.events))

    def irreversible(self) -> np.ndarray:
        raise ValueError(
            'population="origin" needs to know which events end a path, and rules do not '
            "say. Use pr.MultiState, or the default population."
        )

    def past(self, state: int, allowed: np.ndarray, latest: int) -> Past:
        # The rules' start method sets every clock at the subject's latest event.
        events, no = np.flatnonzero(allowed), np.zeros(len(self.clock), bool)
        return Past(events, events, np.arange(self.n_states), ~no, no, no, ~no, no)

    def always_restarts(self, timer: int, event: int) -> bool:
        return event == self.event[timer]

    def step_cost(self, by_timer: np.ndarray) -> float:
        return by_timer.sum() + CALL_COST

    def index_events(self, data: EventData) -> np.ndarray:
        names, problems = data.enrolment.index_event, Problems(data.subjects)
        problems.add(
            "unknown index event",
            names != "",
            None,
            lambda i: f"has the index event {str(names[i])!r}, which rules cannot replay",
            "Delete it, and let the rules' start method set the clocks as it leaves them.",
        )
        problems.raise_if_any()
        return np.full(len(names), NO_EVENT)

    def recorded_states(self, data: EventData) -> None:
        return None

    def first_states(self, data: EventData) -> np.ndarray:
        return np.zeros(len(data.subjects), np.int32)

    def states_at(self, data: EventData, time: float, is_cohort: bool) -> np.ndarray:
        return self.first_states(data)

    def walk(self, data: EventData, entry: Entry, event: np.ndarray) -> Walk:
        return self.follow(data, entry, event)[0]

    def follow(self, data: EventData, entry: Entry, event: np.ndarray) -> tuple[Walk, Periods]:
        rows, log, actions = data.rows, _TimerLog(self.reduces), self.actions_in(data)
        state, (over, idle) = np.zeros(len(rows), np.int32), np.zeros((2, len(rows)), bool)
        final, ended = np.zeros_like(entry.state), np.zeros(len(data.subjects), bool)
        due = np.searchsorted(actions.row, np.arange(len(rows) + 1)).tolist()
        for subject, label in enumerate(data.subjects.tolist()):
            log.row, log.end = rows.offsets[subject : subject + 2].tolist()
            origin, quiet_from = float(entry.origin[subject]), log.row
            run = self.start(label, origin, log.set)
            while (row := log.row) < log.end:
                for k in range(due[row], due[row + 1]):
                    if (time := float(actions.time[k])) >= origin:
                        log.reduce(actions.name[k], time)
                        run._act(self.happenings[actions.name[k]], time)
                # With no clock running, a path is over unless a later action starts one.
                state[row], quiet_from = run._state_code(), row + 1 if log.running else quiet_from
                timer, time, log.row = int(event[row]), float(rows.stop[row]), row + 1
                if timer != NO_EVENT:
                    if timer not in log.running or not is_ready(time, log.running[timer][1].ready):
                        idle[row] = True
                        break
                    log.reduce(timer, time)
                    run._fire(timer, time)
            over[quiet_from : log.row] = True
            final[subject], ended[subject] = run._state_code(), not log.running
            for timer in list(log.running):
                log.set(timer, None)
        periods, problems = log.periods(), Problems(data.subjects)
        self._note_idle_clocks(
            data, event, periods, idle, problems, "Check that row, or the rules."
        )
        problems.raise_if_any()
        return Walk(state, over, final, ended), periods

    def destinations(self, source: np.ndarray, event: np.ndarray, target: np.ndarray) -> np.ndarray:
        counts = np.zeros((self.n_states, len(self.events), self.n_states))
        np.add.at(counts, (source, event, target), 1)
        return counts / np.maximum(counts.sum(2, keepdims=True), 1)
