"""Exact predictions for Poisson, linear birth and time-homogeneous Markov processes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import exprel

from pymc_recurrent.clocks import Clock, StateGraph
from pymc_recurrent.data.rows import changes, timeline_key
from pymc_recurrent.graph.expressions import double_precision
from pymc_recurrent.graph.terms import terms_in, time
from pymc_recurrent.ops.recurrence import recur
from pymc_recurrent.posterior.birth import Growth
from pymc_recurrent.posterior.markov import follow_chain
from pymc_recurrent.posterior.question import Prediction, Question, discounted
from pymc_recurrent.processes.kinds import closed_form, is_single_move
from pymc_recurrent.simulation.arrays import Prices
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.tally import JUST_BEFORE

DEEPEST_DISCOUNT = 500
"""The log of the smallest discount factor, from time 0, that may be put into a hazard."""


@double_precision()
def _discounting(clock: Clock, discount: float) -> Clock:
    """Multiply a hazard by the discount factor, so that its integral is a present value."""
    return clock.with_effect(clock["log_hr"] - discount * time())


def form_for(question: Question) -> str | None:
    """Name the closed form that answers a question, given the frailties."""
    timeline, discount = question.timeline, question.prices and question.prices.discount
    specification, rows = timeline.specification, timeline.data.rows
    form = closed_form(specification)
    shares = (x for clock in specification.clocks for x in clock.age_kept.expressions())
    # The observed rows are dropped, with the covariates that earlier shares read.
    if terms_in(shares) and (timeline.split > rows.first).any():
        return None
    if form == "birth" and (discount or (timeline.tallied_from > timeline.opens).any()):
        return None
    if not form and set(question.fields) <= {"events", "probability", "occupancy"}:
        # The chance of a single move depends only on its integrated hazard, whatever its shape.
        return "markov" if is_single_move(specification) else None
    return None if discount and discount * rows.stop.max() > DEEPEST_DISCOUNT else form


class ClosedForm:
    """Predicts from the integrals of each clock between the times of a question's grid."""

    def __init__(self, question: Question) -> None:
        timeline, grid, group = question.timeline, question.grid, question.group
        specification, subjects = timeline.specification, timeline.data.subjects
        assert isinstance(specification.structure, StateGraph)
        self._form, self._structure = form_for(question), specification.structure
        self._power, self._prices = specification.power[self._structure.event], question.prices
        self._grid, self._probability = grid, "probability" in question.fields
        self._by_event = self._structure.event[:, None] == np.arange(len(self._structure.events))
        self._target = np.where(
            self._structure.runs, self._structure.target[:, self._structure.event], -1
        )
        timeline, self._kept, kind = timeline.open_part().distinct(merge=not self._probability)
        share = 1 / np.bincount(group)[group]
        self._average = sparse.csr_array((share, (group, kind)))

        self._zero, begins = timeline.tallied_from, timeline.opens
        subject = np.repeat(np.arange(len(begins)), len(grid))
        times = (self._zero[:, None] + grid).ravel()
        rows = timeline.data.rows.cut_at(subject, times)
        self._rows = rows = rows.cut_at(np.arange(len(begins)), self._zero)
        last = np.searchsorted(
            timeline_key(rows.subject, rows.stop), timeline_key(subject, times), "right"
        )
        self._reached = np.maximum(last - 1, rows.first[subject]).reshape(-1, len(grid))
        self._started = (times > begins[subject]).reshape(-1, len(grid), 1)
        self._joined = (times >= begins[subject]).reshape(-1, len(grid), 1)
        self._delay = np.maximum(begins - self._zero, 0)
        # Rows before the tally starts only move the states on.
        self._counted = (rows.start >= self._zero[rows.subject])[:, None]
        self._width = (rows.stop - rows.start)[:, None] * self._counted
        self._first, self._state = changes(rows.subject), timeline.entry.state
        timeline = replace(timeline.with_rows(rows, open_rows=False), zero=self._zero)
        if self._form == "markov":
            # The simulator sees no moves here, so enable every clock that a subject may reach.
            always_on = self._structure.with_runs(self._structure.can_run())
            timeline = replace(timeline, specification=specification.with_structure(always_on))
        self._simulator = Simulator(timeline)
        if self._form == "birth":
            self._growth = Growth(timeline, subjects[self._kept])
        if self._form == "poisson" and (prices := question.prices) and prices.discount:
            clocks = tuple(_discounting(x, prices.discount) for x in specification.clocks)
            own = specification.with_structure(replace(self._structure, clocks=clocks))
            self._discounting = Simulator(replace(timeline, specification=own))

    def _totals(self, added: np.ndarray, carry: Any = 1.0) -> np.ndarray:
        """Sum each column along every subject's rows."""
        carry = np.where(self._first, 0.0, carry)
        return np.stack([recur(carry, np.array(column)) for column in added.T], axis=1)

    def _on_grid(self, by_row: np.ndarray, initial: Any = 0.0) -> np.ndarray:
        return np.where(self._started, by_row[self._reached], initial)

    def _summed(self, by_row: np.ndarray) -> np.ndarray:
        return self._on_grid(self._totals(by_row))

    @np.errstate(over="ignore")
    def __call__(self, values: Sequence[np.ndarray], multiplier: np.ndarray) -> Prediction:
        """Predict, where `multiplier` is each subject's frailty by power."""
        structure, rows = self._structure, self._rows
        frailty = multiplier[self._kept][rows.subject][:, self._power]
        self._simulator.load(values)
        exposure = self._simulator.exposures() * frailty
        initial, end = np.eye(len(structure.runs))[self._state], None
        if self._form == "markov":
            if not self._counted.all():
                initial = self._flows(exposure * ~self._counted, self._target, initial)[1][
                    rows.last
                ]
            exposure = np.where(self._counted, exposure, 0.0)
            flow, end, mean = self._flows(exposure, self._target, initial)
            count = self._summed(flow @ self._by_event)
            occupancy = self._on_grid(end, initial[:, None] * self._joined)
            time_in_state, probability = self._summed(mean * self._width), np.zeros_like(count)
            for event, own in enumerate(self._by_event.T if self._probability else ()):
                # The first such event leads to a state of its own, so it is counted only once.
                once = np.where((self._target >= 0) & own, len(self._target), self._target)
                flow = self._flows(exposure, once, initial)[0]
                probability[..., event] = self._summed(flow @ own[:, None])[..., 0]
        else:
            count = self._summed(np.where(self._counted, exposure, 0.0) @ self._by_event)
            probability = -np.expm1(-count)
            if self._form == "birth":
                count = self._on_grid(self._births(exposure, self._growth(values) * frailty))
            occupancy = initial[:, None] * self._joined
            time_in_state = occupancy * (self._grid - self._delay[:, None])[..., None]
        alive = time_in_state[..., ~structure.absorbing].sum(-1, keepdims=True)
        cost = np.zeros_like(alive)
        if prices := self._prices:
            paid = count, time_in_state
            if prices.discount and self._form == "markov":
                paid = self._discounted_chain(exposure, initial, prices.discount)
            elif prices.discount:
                paid = self._discounted_poisson(values, frailty, occupancy, prices)
            cost = (
                paid[0] @ prices.each[: len(structure.events), None]
                + paid[1] @ prices.rates[:-1, None]
            )
            cost += self._cost_of_actions(initial, end, prices)
        parts = count, probability, occupancy, time_in_state, alive, cost
        return Prediction(
            *((self._average @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:]) for x in parts)
        )

    def _births(self, exposure: np.ndarray, growth: np.ndarray) -> np.ndarray:
        total = np.minimum(growth.sum(1), 700)
        mean = self._totals((exposure.sum(1) * exprel(total))[:, None], np.exp(total))
        self._growth.check(exposure, growth, mean[:, 0])
        return mean

    def _flows(
        self, exposure: np.ndarray, target: np.ndarray, initial: np.ndarray
    ) -> tuple[Any, ...]:
        """Give by row the events of each timer, and the occupancy at the end and on average."""
        initial, exposure = np.pad(initial, [(0, 0), (0, 1)]), np.minimum(exposure, 1e300)
        end, mean = (x[:, :-1] for x in follow_chain(self._first, initial, exposure, target))
        return mean @ (target >= 0) * exposure, end, mean

    def _discounted_chain(self, exposure: np.ndarray, initial: np.ndarray, discount: float) -> Any:
        """Give the discounted events and times. Discounting is an exit from every state."""
        target = np.column_stack([self._target, np.full(len(self._target), len(self._target))])
        initial = initial * np.exp(-discount * self._delay)[:, None]
        flow, _, mean = self._flows(np.hstack([exposure, discount * self._width]), target, initial)
        return self._summed(flow[:, :-1] @ self._by_event), self._summed(mean * self._width)

    def _discounted_poisson(self, values: Any, frailty: Any, occupancy: Any, prices: Prices) -> Any:
        self._discounting.load(values)
        back = np.exp(prices.discount * self._zero)[self._rows.subject, None] * self._counted
        count = self._summed(self._discounting.exposures() * frailty * back @ self._by_event)
        span = discounted(self._grid, prices) - discounted(self._delay, prices)[:, None]
        return count, occupancy * span[..., None]

    def _cost_of_actions(self, initial: np.ndarray, end: Any, prices: Prices) -> np.ndarray:
        """Add up the planned actions, each times the chance that the path has not ended."""
        row, when, name, is_new = self._simulator.timeline.arrays.actions
        who, rows = self._rows.subject[row], self._rows
        before = (
            initial[who]
            if end is None
            else np.where(self._first[row, None], initial[who], end[row - 1])
        )
        since, zero = when * JUST_BEFORE - self._zero[who], self._zero[who]
        charged = is_new & ((since > 0) | (zero <= rows.start[rows.first][who]))
        price = prices.each[name] * np.exp(-prices.discount * (when - zero)) * charged
        costs = np.zeros((len(initial), len(self._grid) + 1))
        np.add.at(
            costs,
            (who, np.searchsorted(self._grid, since)),
            price * (before @ ~self._structure.absorbing),
        )
        return costs[:, :-1].cumsum(1)[..., None]
