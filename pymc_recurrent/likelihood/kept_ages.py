"""Evaluate what `age_kept` has left of a clock's age, by one recurrence over its reductions."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks import Clock
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.permute import permuted
from pymc_recurrent.ops.recurrence import linear_recurrence
from pymc_recurrent.replay.spells import Spells


class KeptAges:
    """A reduction turns the kept age K into share * (K + elapsed). A restart makes it 0.

    Attributes
    ----------
    reductions : ndarray of REDUCTION
        Those of the timers of some spells.
    """

    def __init__(self, clock: Clock, spells: Spells) -> None:
        self._clock, self._history = clock, spells.history
        every = self._history.periods.reductions
        self._own = np.flatnonzero(np.isin(every["timer"], spells.timer) if clock.age_kept else ())
        self.reductions = every[self._own]

    @cached_property
    def shares(self) -> TensorVariable:
        """By reduction. An event's reads the row that it ends, and an action's the next."""
        structure, columns, kept = (
            self._history.structure,
            self._history.columns,
            self._clock.age_kept,
        )
        names = self.reductions["name"]
        rows, parts, places = self.reductions["row"] - (names < len(structure.events)), [], []
        for name in kept.parameters:
            if len(own := np.flatnonzero(names == structure.named(name))):
                share = kept.share(name)
                parts.append(Lifter(columns.in_rows(rows[own], share))(share) + np.zeros(len(own)))
                places.append(own)
        return permuted(pt.concatenate(parts), np.argsort(np.concatenate(places)))

    @cached_property
    def _after(self) -> TensorVariable:
        carry = self.shares * (~self.reductions["is_first"]).astype(np.float64)
        after = linear_recurrence(carry, self.shares * self.reductions["elapsed"].copy())
        return pt.concatenate([np.zeros(1), after])

    def of(self, spells: Spells) -> Any:
        """Give it in each spell."""
        if not len(self.reductions):
            return np.zeros(len(spells))
        reduced = self._history.periods.reduced[spells.period]
        return self._after[np.searchsorted(self._own, reduced, "right")]
