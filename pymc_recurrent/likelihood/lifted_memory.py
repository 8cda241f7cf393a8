"""Evaluate a clock's memory in each of its spells, by one recurrence over all its updates."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks import Clock
from pymc_recurrent.data.rows import changes
from pymc_recurrent.graph.expressions import is_zero
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.permute import permuted
from pymc_recurrent.graph.terms import TIME, Term
from pymc_recurrent.likelihood.kept_ages import KeptAges
from pymc_recurrent.memory import ELAPSED, MEMORY, Memory
from pymc_recurrent.memory.base import Declaration
from pymc_recurrent.ops.recurrence import linear_recurrence
from pymc_recurrent.replay.spells import Spells


class Updates(NamedTuple):
    """The updates of a clock's memory, by timer and then in order.

    Each comes at the start of a `row`, or `at_the_end`, and makes ``kept * value + added``.
    """

    timer: np.ndarray
    row: np.ndarray
    at_the_end: np.ndarray
    kept: Any
    added: Any


class LiftedMemory:
    """The memory of a clock, if it has one, for any selection of its `spells`.

    A timer's memory lasts from entry, or from when rules set an age that it would add to.
    """

    def __init__(self, clock: Clock, spells: Spells) -> None:
        self._clock, self._spells, self._history = clock, spells, spells.history
        self._kept = KeptAges(clock, spells)

    def terms(self, spells: Spells) -> dict[Term, Any]:
        """Give the memory's value in each spell, if the hazard reads it."""
        return {MEMORY: self._values(spells)} if self._clock.hazard_remembers else {}

    def added_age(self, spells: Spells) -> Any:
        """Give what the memory and `age_kept` add to each spell's ages."""
        if not self._clock.memory_adds_age:
            return self._kept.of(spells)
        lift = Lifter(spells.value, {MEMORY: self._values(spells)})
        return lift(self._declared.reading) + self._kept.of(spells)

    @property
    def _memory(self) -> Memory:
        assert self._clock.memory is not None
        return self._clock.memory

    @cached_property
    def _declared(self) -> Declaration:
        return self._memory.declaration()

    def _values(self, spells: Spells) -> TensorVariable:
        """Take the value after the latest update, or the first value where there has been none."""
        timer, row, at_the_end, _, _ = self._updates
        keys = 2 * self._key(timer, row) + at_the_end
        latest = np.searchsorted(keys, 2 * self._key(spells.timer, spells.row), "right") - 1
        began = np.append(self._began(timer, row), -1)[latest]
        updated = began == self._began(spells.timer, spells.row)
        values = self._first_values(spells.timer, spells.row, ~updated)
        if updated.any():
            after = pt.concatenate([np.zeros(1), self._after_updates])
            values = values + after[np.where(updated, latest + 1, 0)]
        return pt.as_tensor_variable(values)

    @cached_property
    def _after_updates(self) -> TensorVariable:
        timer, row, _, kept, added = self._updates
        is_first = changes(self._began(timer, row))
        first_values = self._first_values(timer, row, is_first)
        if not isinstance(first_values, np.ndarray):
            added += kept * first_values
        return linear_recurrence((~is_first).astype(np.float64) * kept, added)

    @cached_property
    def _updates(self) -> Updates:
        timer, row, lift = self._at_events()
        kept, added = lift(self._declared.kept), lift(self._declared.added) + np.zeros(len(row))
        own, reductions = (
            Updates(timer, row, np.ones(len(row), bool), kept, added),
            self._kept.reductions,
        )
        if not (self._clock.memory_adds_age and len(reductions)):
            return own
        timer, row = np.append(timer, reductions["timer"]), np.append(row, reductions["row"])
        at_the_end = np.arange(len(row)) < len(own.row)
        order = np.lexsort((at_the_end, row, timer))
        kept = pt.concatenate([kept + np.zeros(len(own.row)), self._kept.shares])
        added = pt.concatenate([added, np.zeros(len(reductions))])
        places = timer[order], row[order], at_the_end[order]
        return Updates(*places, permuted(kept, order), permuted(added, order))

    def _at_events(self) -> tuple[np.ndarray, np.ndarray, Lifter]:
        """Give the timer and the row of each event's update, and a lifter to them."""
        history, rows = self._history, self._history.rows
        if not self._memory.keeps_time:
            fired = self._spells[self._spells.fired]
            moments = {ELAPSED: fired.age_out + self._kept.of(fired), TIME: fired.stop}
            return fired.timer, fired.last_row, Lifter(fired.value, moments)
        timers = np.unique(self._spells.timer)
        row, sizes = history.rows_ending_in(history.structure.trigger[timers])
        timer, formulas = np.repeat(timers, sizes), (self._declared.kept, self._declared.added)
        elapsed = rows.stop[row] - history.latest_time(history.event[row], row)
        by_subject = history.columns.per_subject(formulas, self._memory.names_in(*formulas))
        return timer, row, Lifter(by_subject, {ELAPSED: elapsed}, rows.subject[row])

    def _key(self, timer: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Join timers and rows into numbers that sort by timer and then by row."""
        return timer * np.int64(len(self._history.rows)) + row

    @cached_property
    def _renewals(self) -> np.ndarray:
        renewals = self._history.periods.renewals if self._clock.memory_adds_age else ()
        return np.unique(self._key(*np.array(renewals, np.int64).reshape(-1, 2).T))

    def _began(self, timer: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Give the key of the row in which the memory that holds in each row began."""
        rows, renewals = self._history.rows, self._renewals
        renewed = np.append(-1, renewals)[np.searchsorted(renewals, self._key(timer, row), "right")]
        return np.maximum(renewed, self._key(timer, rows.first[rows.subject[row]]))

    def _first_values(self, timer: np.ndarray, row: np.ndarray, where: np.ndarray) -> Any:
        """Give the value with which the memory began, in the rows marked in `where`, or else 0."""
        entry, subject = self._history.entry, self._history.rows.subject[row]
        start, at_entry, kept, added, _ = self._declared
        from_entry = where & ~np.isin(self._began(timer, row), self._renewals)
        brings, updated = (from_entry & x[subject, timer] for x in (entry.brings, entry.updated))
        elapsed = entry.origin * (not self._memory.keeps_time)
        values: Any = np.zeros(len(row))
        for value, own in ((start, where & ~brings), (at_entry, brings)):
            if value is not None:
                after = added if is_zero(value) else kept * value + added
                values = values + self._at_entry(value, subject, own & ~updated, elapsed)
                values = values + self._at_entry(after, subject, own & updated, elapsed)
        return values

    def _at_entry(
        self, formula: TensorVariable, subject: np.ndarray, where: np.ndarray, elapsed: np.ndarray
    ) -> Any:
        """Evaluate a formula in the first rows of some subjects, and give 0 elsewhere."""
        if is_zero(formula) or not where.any():
            return np.zeros(len(where))
        first = self._history.rows.first[subject[where]]
        lift = Lifter(
            self._history.columns.in_rows(first, formula), {ELAPSED: elapsed[subject[where]]}
        )
        return pt.zeros(len(where), "float64")[np.flatnonzero(where)].set(lift(formula))
