"""Hazards over pieces of time in which it is not known what happened."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks import Clock
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.graph.terms import scalar_terms
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.likelihood.routes import ClockSums
from pymc_recurrent.ops.simd_exp import exp
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.spells import Spells
from pymc_recurrent.replay.steps import zero_of


class Pieces:
    """Stretches (start, stop] within some `row` of the `windows`, for clocks that never restart."""

    def __init__(
        self, windows: Replay, row: np.ndarray, start: np.ndarray, stop: np.ndarray
    ) -> None:
        self._windows, self._row, self._start, self._stop = windows, row, start, stop

    def _sums(self, clock: Clock, timer: int, chosen: np.ndarray) -> ClockSums:
        windows, row, terms = self._windows, self._row[chosen], scalar_terms(clock.terms)
        subject, problems = windows.data.rows.subject[row], Problems(windows.data.subjects)
        for term in terms:
            windows.columns.check(term, windows.columns[term][row], row, problems)
        problems.raise_if_any()
        spells = Spells(
            history=windows.history,
            terms=terms,
            breaks=np.array(clock.hazard.breaks),
            timer=np.full(len(row), timer),
            period=subject,
            row=row,
            last_row=row,
            start=self._start[chosen],
            stop=self._stop[chosen],
            zero=zero_of(windows, timer)[subject],
            fired=np.zeros(len(row), bool),
        )
        return ClockSums(clock, spells)

    def exposures(
        self, clock: Clock, timer: int, needed: np.ndarray | bool = True
    ) -> TensorVariable:
        """Integrate a hazard over each piece that is `needed`. Invalid parameters give inf."""
        chosen = np.flatnonzero(needed & (self._stop > self._start))
        if not len(chosen):
            return pt.zeros(len(self._row), "float64")
        sums = self._sums(clock, timer, chosen)
        return add_up(sums.integrals(sums.spells), chosen, len(self._row))

    def hazards(self, clock: Clock, timer: int, chosen: np.ndarray) -> TensorVariable:
        """Give the hazard at the end of the pieces at some positions."""
        sums = self._sums(clock, timer, chosen)
        return pt.exp(sums.log_hazards(sums.spells))

    def hazards_within(
        self, clock: Clock, timer: int, chosen: np.ndarray, which: Any, age: Any, time: Any
    ) -> TensorVariable:
        """Give the hazard at some ages and times, each within the piece `chosen[which]`."""
        sums = self._sums(clock, timer, chosen)
        return exp(sums.log_hazards_within(sums.spells, which, age, time))
