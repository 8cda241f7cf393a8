"""Clocks that a user's rules enable and disable. Only running them shows what they do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_recurrent.clocks.course import Periods, Walk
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


@dataclass(frozen=True, eq=False, kw_only=True)
class RuleSet(Structure):
    """It has one timer for each event, which the rules call by one of the `names`."""

    rules: Rules
    names: dict[Any, int]

    passes_values = True
    reads_origin = True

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
        rows = data.rows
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
            run = self.start(label, float(entry.origin[subject]), on_change)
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
        timers, first, last = np.array([x[:3] for x in closed], np.int64).reshape(-1, 3).T
        zero, ready = np.array([x[3][:2] for x in closed], np.float64).reshape(-1, 2).T
        periods = Periods(timers, first, last, zero, ready, [x[3].values for x in closed], renewals)
        problems = Problems(data.subjects)
        self._note_idle_clocks(
            data, event, periods, idle, problems, "Check that row, or the rules."
        )
        problems.raise_if_any()
        return Walk(state, over, final, ended), periods

    def destinations(self, source: np.ndarray, event: np.ndarray, target: np.ndarray) -> np.ndarray:
        counts = np.zeros((self.n_states, len(self.events), self.n_states))
        np.add.at(counts, (source, event, target), 1)
        return counts / np.maximum(counts.sum(2, keepdims=True), 1)
