"""The parts of a clock's history that depend on parameters: excitation and virtual age."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.data.rows import changes
from pymc_recurrent.hazards import Excitation, Hazard
from pymc_recurrent.lifting import Lifter
from pymc_recurrent.ops.recurrence import linear_recurrence
from pymc_recurrent.processes.clock import Clock
from pymc_recurrent.processes.columns import stacked
from pymc_recurrent.processes.spells import Spells
from pymc_recurrent.terms import LEVEL, TIME, terms_in


def _latest(values: TensorVariable, position: np.ndarray) -> TensorVariable:
    """Look up values, with 0 at position -1."""
    return pt.concatenate([np.zeros(1), values])[position + 1]


class Memory:
    """What a clock's earlier events left behind, for any selection of its `spells`."""

    def __init__(self, clock: Clock, hazard: Hazard, spells: Spells) -> None:
        self._clock, self._hazard, self._spells = clock, hazard, spells

    def terms(self, spells: Spells) -> dict[Any, TensorVariable]:
        """Give the level of excitation at age 0 in each spell, if the hazard reads it."""
        if not isinstance(self._hazard, Excitation):
            return {}
        return {LEVEL: _latest(self._levels, spells.latest_exciting())}

    def age(self, spells: Spells) -> Any:
        """Give the virtual age that is added to each spell's ages."""
        repairs = self._spells[self._spells.fired] if self._clock.virtual_age else None
        if not repairs:
            return np.zeros(len(spells))
        n = np.int64(len(spells.history.rows))
        before = (
            np.searchsorted(repairs.slot * n + repairs.last_row, spells.slot * n + spells.row) - 1
        )
        own = (repairs.slot[before] == spells.slot) & (repairs.subject[before] == spells.subject)
        return _latest(self._virtual_ages, np.where(own, before, -1))

    @cached_property
    def _levels(self) -> TensorVariable:
        history, decay = self._spells.history, self._hazard["decay"]
        row = history.event_rows
        subject, time = history.rows.subject[row], history.rows.stop[row]
        follows = ~changes(subject) & ~changes(history.replay.event[row])
        fixed = history.columns.per_subject(terms_in([decay]), "An Excitation's decay")
        rate = Lifter(lambda term: stacked(term, fixed.__getitem__), group=subject)(decay)
        elapsed = np.where(follows, time - np.roll(time, 1), 0.0)
        return linear_recurrence(follows * pt.exp(-rate * elapsed), np.ones(len(row)))

    @cached_property
    def _virtual_ages(self) -> TensorVariable:
        repair, repairs = self._clock.virtual_age, self._spells[self._spells.fired]
        assert repair is not None
        q = Lifter(repairs.value, {TIME: repairs.stop})(repair["q"])
        follows = (~changes(repairs.subject) & ~changes(repairs.slot)).astype(np.float64)
        # A negative q is invalid, and must not give a finite likelihood through a large earlier V.
        q = pt.switch(q >= 0, q, np.nan)
        return linear_recurrence(follows * q if repair.kind == 2 else follows, q * repairs.age_out)
