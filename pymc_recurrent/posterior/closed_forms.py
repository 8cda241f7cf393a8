"""Exact predictions for Poisson, linear birth and time-homogeneous Markov processes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import exprel

from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.data.rows import NO_EVENT, changes, timeline_key
from pymc_recurrent.ops.recurrence import recur
from pymc_recurrent.posterior.birth import Growth
from pymc_recurrent.posterior.markov import follow_chain
from pymc_recurrent.posterior.question import Prediction, Question
from pymc_recurrent.processes.kinds import closed_form
from pymc_recurrent.simulation.simulator import Simulator


class ClosedForm:
    """Predicts from the integrals of each clock between the times of a question's grid."""

    def __init__(self, question: Question) -> None:
        timeline, grid, group = question.timeline, question.grid, question.group
        specification, subjects = timeline.specification, timeline.data.subjects
        assert isinstance(specification.structure, StateGraph)
        self._form, self._structure = closed_form(specification), specification.structure
        self._power = specification.power[self._structure.event]
        self._grid, self._probability = grid, "probability" in question.fields
        timeline, self._kept, kind = timeline.open_part().distinct(merge=not self._probability)
        share = 1 / np.bincount(group)[group]
        self._average = sparse.csr_array((share, (group, kind)))

        rows = timeline.data.rows
        subject, begins = np.repeat(np.arange(len(rows.first)), len(grid)), rows.start[rows.first]
        time = (begins[:, None] * (not question.study_clock) + grid).ravel()
        row = rows.locate(subject, time)
        self._rows = rows = rows.cut(row[row >= 0], time[row >= 0], NO_EVENT)
        last = np.searchsorted(
            timeline_key(rows.subject, rows.stop), timeline_key(subject, time), "right"
        )
        self._reached = (last - 1).reshape(-1, len(grid))
        self._started = (time > begins[subject]).reshape(-1, len(grid), 1)
        self._first, self._state = changes(rows.subject), timeline.entry.state
        timeline = timeline.with_rows(rows, open_rows=False)
        if self._form == "markov":
            # The simulator sees no moves here, so enable every clock that a subject may reach.
            always_on = self._structure.with_runs(self._structure.can_run())
            timeline = replace(timeline, specification=specification.with_structure(always_on))
        self._simulator = Simulator(timeline)
        if self._form == "birth":
            self._growth = Growth(timeline, subjects[self._kept])

    def _totals(self, added: np.ndarray, carry: Any = 1.0) -> np.ndarray:
        """Sum each column along every subject's rows."""
        carry = np.where(self._first, 0.0, carry)
        return np.stack([recur(carry, np.array(column)) for column in added.T], axis=1)

    def _on_grid(self, by_row: np.ndarray, initial: Any = 0.0) -> np.ndarray:
        return np.where(self._started, by_row[self._reached], initial)

    @np.errstate(over="ignore")
    def __call__(self, values: Sequence[np.ndarray], multiplier: np.ndarray) -> Prediction:
        """Predict, where `multiplier` is each subject's frailty by power."""
        structure, rows = self._structure, self._rows
        frailty = multiplier[self._kept][rows.subject][:, self._power]
        self._simulator.load(values)
        exposure = self._simulator.exposures() * frailty
        by_event = structure.event[:, None] == np.arange(len(structure.events))
        initial = np.eye(len(structure.runs))[self._state, None]
        if self._form == "markov":
            target = np.where(structure.runs, structure.target[:, structure.event], -1)
            count, end, mean = self._flows(exposure, target, by_event)
            occupancy = self._on_grid(end, initial)
            time_in_state = self._on_grid(self._totals(mean * (rows.stop - rows.start)[:, None]))
            probability = np.zeros_like(count)
            for event in range(len(structure.events) if self._probability else 0):
                # The first such event leads to a state of its own, so it is counted only once.
                once = np.where((target >= 0) & by_event[:, event], len(target), target)
                probability[..., event] = self._flows(exposure, once, by_event)[0][..., event]
        else:
            count = self._on_grid(self._totals(exposure @ by_event))
            probability = -np.expm1(-count)
            if self._form == "birth":
                count = self._on_grid(self._births(exposure, self._growth(values) * frailty))
            occupancy = initial + 0 * self._grid[:, None]
            time_in_state = initial * self._grid[:, None]
        alive = time_in_state[..., ~structure.absorbing].sum(-1, keepdims=True)
        parts = count, probability, occupancy, time_in_state, alive
        return Prediction(
            *((self._average @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:]) for x in parts)
        )

    def _births(self, exposure: np.ndarray, growth: np.ndarray) -> np.ndarray:
        total = np.minimum(growth.sum(1), 700)
        mean = self._totals((exposure.sum(1) * exprel(total))[:, None], np.exp(total))
        self._growth.check(exposure, growth, mean[:, 0])
        return mean

    def _flows(
        self, exposure: np.ndarray, target: np.ndarray, by_event: np.ndarray
    ) -> tuple[Any, ...]:
        initial, exposure = np.eye(len(target) + 1)[self._state], np.minimum(exposure, 1e300)
        end, mean = (x[:, :-1] for x in follow_chain(self._first, initial, exposure, target))
        return self._on_grid(self._totals((mean @ (target >= 0) * exposure) @ by_event)), end, mean
