"""The parts of a clock's history that depend on parameters: excitation and virtual age."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import changes
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.terms import LEVEL, TIME, terms_in
from pymc_recurrent.hazards import Hazard
from pymc_recurrent.ops.recurrence import linear_recurrence
from pymc_recurrent.replay.columns import scalar_terms, stacked
from pymc_recurrent.replay.spells import Spells


def _latest(values: TensorVariable, position: np.ndarray) -> TensorVariable:
    """Look up values, with 0 at position -1."""
    return pt.concatenate([np.zeros(1), values])[position + 1]


def _valid(value: Any) -> TensorVariable:
    """Keep a negative share or age from giving a finite likelihood through a larger one."""
    return pt.switch(value >= 0, value, np.nan)


class Memory:
    """What a clock's earlier events left behind, for any selection of its `spells`."""

    def __init__(self, clock: Clock, hazard: Hazard, spells: Spells) -> None:
        self._clock, self._hazard, self._spells = clock, hazard, spells
        self._history, self._entry = spells.history, spells.history.replay.entry

    def terms(self, spells: Spells) -> dict[Any, TensorVariable]:
        """Give the level of excitation at age 0 in each spell, if the hazard reads it."""
        if not self._clock.excitation:
            return {}
        latest, exciting = spells.latest_exciting(), self._history.replay.specification.exciting()
        level = _latest(self._levels, latest)
        brought = self._level_at_entry(spells.subject, exciting[spells.timer], latest < 0)
        return {LEVEL: level + brought}

    def age(self, spells: Spells) -> Any:
        """Give the virtual age that is added to each spell's ages."""
        if not self._clock.virtual_age:
            return np.zeros(len(spells))
        repairs, n = self._spells[self._spells.fired], np.int64(len(self._history.rows))
        before = (
            np.searchsorted(repairs.timer * n + repairs.last_row, spells.timer * n + spells.row) - 1
        )
        own = np.append(self._life(repairs), -1)[before] == self._life(spells)
        age = _latest(self._virtual_ages, np.where(own, before, -1)) if repairs else 0 * own
        return age + self._age_at_entry(spells, ~own)

    @cached_property
    def _renewals(self) -> np.ndarray:
        timer, row = np.array(self._history.replay.renewals, np.int64).reshape(-1, 2).T
        return np.unique(timer * len(self._history.rows) + row)

    def _life(self, spells: Spells) -> np.ndarray:
        """Give the timer and the row, as one number, at which each spell's virtual age began."""
        rows = self._history.rows
        here = spells.timer * np.int64(len(rows))
        renewed = np.append(-1, self._renewals)[
            np.searchsorted(self._renewals, here + spells.row, "right")
        ]
        return np.maximum(renewed, here + rows.first[spells.subject])

    def _at_entry(self, expression: Any, subject: np.ndarray, where: np.ndarray) -> Any:
        """Evaluate an expression in the first rows of some subjects, and give 0 elsewhere."""
        if expression is None or not where.any():
            return np.zeros(len(where))
        columns, row = self._history.columns, self._history.rows.first[subject[where]]
        problems = Problems(self._history.replay.data.subjects)
        for term in scalar_terms(terms_in([expression])):
            columns.check(term, columns[term][row], row, problems)
        problems.raise_if_any()
        lift = Lifter(lambda term: stacked(term, lambda scalar: columns[scalar][row]))
        return pt.zeros(len(where), "float64")[np.flatnonzero(where)].set(_valid(lift(expression)))

    def _level_at_entry(self, subject: np.ndarray, event: np.ndarray, where: np.ndarray) -> Any:
        timers = np.unique(self._spells.timer)
        by = self._history.replay.specification.exciting()[timers]
        # Any of the clock's timers that an event excites will do.
        timer = timers[np.argmax(by == np.arange(event.max(initial=0) + 1)[:, None], axis=1)[event]]
        given = self._at_entry(
            self._clock.at_entry, subject, where & self._entry.brings[subject, timer]
        )
        return given + (where & (self._entry.index_event[subject] == event))

    def _age_at_entry(self, spells: Spells, where: np.ndarray) -> Any:
        assert self._clock.virtual_age is not None
        entry, subject = self._entry, spells.subject
        where = where & ~np.isin(self._life(spells), self._renewals)
        if self._clock.at_entry is not None:
            return self._at_entry(
                self._clock.at_entry, subject, where & entry.brings[subject, spells.timer]
            )
        repaired = where & entry.repaired[subject, spells.timer]
        return (
            self._at_entry(self._clock.virtual_age["q"], subject, repaired) * entry.origin[subject]
        )

    @cached_property
    def _levels(self) -> TensorVariable:
        history, decay, rows = self._history, self._hazard["decay"], self._history.rows
        row = history.event_rows
        subject, time, event = rows.subject[row], rows.stop[row], history.replay.event[row]
        follows = ~changes(subject) & ~changes(event)
        fixed = history.columns.per_subject(terms_in([decay]), "An Excitation's decay")
        rate = Lifter(lambda term: stacked(term, fixed.__getitem__), group=subject)(decay)
        elapsed = time - np.where(follows, np.roll(time, 1), rows.start[rows.first][subject])
        left, brought = pt.exp(-rate * elapsed), self._level_at_entry(subject, event, ~follows)
        has_none = isinstance(brought, np.ndarray) and not brought.any()
        return linear_recurrence(
            follows * left, np.ones(len(row)) if has_none else 1 + brought * left
        )

    @cached_property
    def _virtual_ages(self) -> TensorVariable:
        repair, repairs = self._clock.virtual_age, self._spells[self._spells.fired]
        assert repair is not None
        q = _valid(Lifter(repairs.value, {TIME: repairs.stop})(repair["q"]))
        follows, kept = ~changes(self._life(repairs)), q if repair.kind == 2 else 1.0
        added = q * repairs.age_out + kept * self._age_at_entry(repairs, ~follows)
        return linear_recurrence(follows.astype(np.float64) * kept, added)
