"""Exact predictions for Poisson, linear birth and time-homogeneous Markov processes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numba
import numpy as np
from scipy import sparse
from scipy.special import exprel

from pymc_recurrent.data.rows import NO_EVENT, changes, timeline_key
from pymc_recurrent.hazards import Excitation, Exponential
from pymc_recurrent.linearity import is_affine
from pymc_recurrent.ops.recurrence import recur
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.processes.wiring import CALENDAR
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline
from pymc_recurrent.terms import ROW_KINDS, TIME, terms_in


class Prediction(NamedTuple):
    """Expectations by group of subjects, time, and event or state."""

    events: np.ndarray
    probability: np.ndarray
    occupancy: np.ndarray
    time_in_state: np.ndarray


def closed_form(specification: Specification) -> str | None:
    """Name the closed form that a process has, given its frailties."""
    wiring, clocks = specification.wiring, specification.clocks
    excited = any(isinstance(clock.hazard, Excitation) for clock in clocks)
    if wiring.ruled or excited or wiring.delay.any() or (wiring.scale != CALENDAR).any():
        return None
    terms = {term for clock in clocks for term in clock.terms if term.kind not in ROW_KINDS}
    stays = ((wiring.target < 0) | (wiring.target == np.arange(len(wiring.target))[:, None])).all()
    if stays and terms <= {TIME}:
        return "poisson"
    if not all(isinstance(clock.hazard, Exponential) for clock in clocks):
        return None
    if not terms:
        return "markov"
    counts_only = all(term.kind == "count" for term in terms) and len(terms) == 1
    linear = counts_only and all(
        is_affine(clock.hazard["rate"], *terms) and terms.isdisjoint(terms_in([clock["log_hr"]]))
        for clock in clocks
    )
    return "birth" if stays and linear and len(wiring.events) == 1 else None


@numba.njit(cache=True, error_model="numpy")
def _markov(first: Any, state: Any, exposure: Any, target: Any, states: int) -> tuple[Any, Any]:
    """Give the occupancy at the end of each row and its mean over the row, by uniformisation."""
    end, mean = np.zeros((len(first), states)), np.zeros((len(first), states))
    p, term, moved = np.zeros(states), np.zeros(states), np.zeros(states)
    for row in range(len(first)):
        if first[row]:
            p[:] = 0.0
            p[state[row]] = 1.0
        pace = max(exposure[row].sum(), 1e-100)
        steps = int(min(pace / 20 + 1, 1e7))
        for step in range(steps):
            term[:], before = p, p.copy()
            p[:] = 0.0
            weight, beyond = math.exp(-pace / steps), -math.expm1(-pace / steps)
            for jumps in range(1, 100):
                for s in range(states):
                    p[s] += weight * term[s]
                    mean[row, s] += beyond * term[s] / pace
                    moved[s] = term[s]
                if weight < 1e-17 and jumps > pace / steps:
                    break
                for s in range(len(target)):
                    for slot in range(target.shape[1]):
                        if target[s, slot] >= 0:
                            flow = term[s] * exposure[row, slot] / pace
                            moved[s] -= flow
                            moved[target[s, slot]] += flow
                term[:] = moved
                weight *= pace / steps / jumps
                beyond = max(beyond - weight, 0.0)
            if step + 1 < steps and np.abs(p - before).max() < 1e-15:
                mean[row] += p * (steps - step - 1) / steps
                break
        end[row] = p
    return end, mean


class ClosedForm:
    """Predicts from the integrals of each clock between the times of a grid."""

    def __init__(
        self, timeline: Timeline, grid: np.ndarray, group: np.ndarray, probability: bool
    ) -> None:
        specification = timeline.specification
        self._form, self._wiring = closed_form(specification), specification.wiring
        self._power, self._grid, self._probability = (
            specification.power[self._wiring.event],
            grid,
            probability,
        )
        timeline, self._kept, kind = timeline.open_part().distinct(merge=not probability)
        share = 1 / np.bincount(group)[group]
        self._average = sparse.csr_array((share, (group, kind)))

        rows = timeline.data.rows
        subject = np.repeat(np.arange(len(rows.first)), len(grid))
        time = (rows.start[rows.first, None] + grid).ravel()
        row = rows.locate(subject, time)
        self._rows = rows = rows.cut(row[row >= 0], time[row >= 0], NO_EVENT)
        last = np.searchsorted(
            timeline_key(rows.subject, rows.stop), timeline_key(subject, time), "right"
        )
        self._reached, self._started = (
            (last - 1).reshape(-1, len(grid)),
            (row >= 0).reshape(-1, len(grid), 1),
        )
        self._first, self._state = changes(rows.subject), timeline.entry.state[rows.subject]
        timeline = timeline.with_rows(rows, open_rows=False)
        if self._form == "markov":
            always_on = replace(self._wiring, runs=np.ones_like(self._wiring.runs))
            timeline = replace(timeline, specification=replace(specification, wiring=always_on))
        self._simulators = [Simulator(timeline)]
        if self._form == "birth":
            one_more = timeline.entry._replace(counts=timeline.entry.counts + 1)
            self._simulators.append(Simulator(replace(timeline, entry=one_more)))

    def _accumulated(self, added: np.ndarray, carry: Any = 1.0) -> np.ndarray:
        """Sum each column along every subject's rows, and read it on the grid."""
        carry = np.where(self._first, 0.0, carry)
        totals = np.stack([recur(carry, np.array(column)) for column in added.T], axis=1)
        return np.where(self._started, totals[self._reached], 0.0)

    @np.errstate(over="ignore")
    def __call__(self, values: Sequence[np.ndarray], multiplier: np.ndarray) -> Prediction:
        """Predict, where `multiplier` is each subject's frailty by power."""
        wiring, exposures = self._wiring, []
        for simulator in self._simulators:
            simulator.load(values)
            exposures.append(
                simulator.exposures() * multiplier[self._kept][self._rows.subject][:, self._power]
            )
        by_event = wiring.event[:, None] == np.arange(len(wiring.events))
        initial = np.eye(len(wiring.runs))[self._state[self._first], None]
        if self._form == "markov":
            target = np.where(wiring.runs, wiring.target[:, wiring.event], -1)
            count, end, mean = self._flows(exposures[0], target, by_event)
            occupancy = np.where(self._started, end[self._reached], initial)
            time_in_state = self._accumulated(mean * (self._rows.stop - self._rows.start)[:, None])
            probability = np.zeros_like(count)
            for event in range(len(wiring.events) if self._probability else 0):
                # The first such event leads to a state of its own, so it is counted only once.
                once = np.where((target >= 0) & by_event[:, event], len(target), target)
                probability[..., event] = self._flows(exposures[0], once, by_event)[0][..., event]
        else:
            count = self._accumulated(exposures[0] @ by_event)
            probability = -np.expm1(-count)
            if self._form == "birth":
                growth = np.minimum((exposures[1] - exposures[0]).sum(1), 700)
                count = self._accumulated(
                    (exposures[0].sum(1) * exprel(growth))[:, None], np.exp(growth)
                )
            occupancy = initial + 0 * self._grid[:, None]
            time_in_state = initial * self._grid[:, None]
        parts = count, probability, occupancy, time_in_state
        return Prediction(
            *((self._average @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:]) for x in parts)
        )

    def _flows(
        self, exposure: np.ndarray, target: np.ndarray, by_event: np.ndarray
    ) -> tuple[Any, ...]:
        end, mean = (
            x[:, :-1] for x in _markov(self._first, self._state, exposure, target, len(target) + 1)
        )
        return self._accumulated((mean @ (target >= 0) * exposure) @ by_event), end, mean
