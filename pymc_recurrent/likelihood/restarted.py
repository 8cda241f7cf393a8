"""Score the spells whose ages count from an unseen move, for any time that it may have."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.likelihood.grading import StepsOf, may_be_infinite
from pymc_recurrent.likelihood.hazard_sums import log_of_sum
from pymc_recurrent.likelihood.routes import ClockSums
from pymc_recurrent.replay.stories import Candidates


class _Aged:
    """Some spells of one clock, with the ages that they would have if the move ended its piece.

    An earlier move adds to each age, by its `slope` times the time that is *left* of the piece.
    """

    def __init__(self, sums: ClockSums, slope: np.ndarray, chosen: Any, paths: Candidates) -> None:
        self.sums, self.spells, self.slope = sums, sums.spells[chosen], slope[chosen]
        spells, story = self.spells, self.spells.subject
        time, end = paths.time[story], paths.stories.stop[story]
        self.is_first = (spells.start == time) & (self.slope != 0)
        # In this order, an age that is 0 at the end of the piece is exactly 0.
        age_in, age_out = (
            np.maximum((x - self.slope * end) - (spells.zero - self.slope * time), 0.0)
            for x in (spells.start, spells.stop)
        )
        self.age_in = np.where(self.is_first, spells.age_in, age_in)
        self.age_out = np.where(self.slope == 0, spells.age_out, age_out)
        self.width = spells.stop - np.where(self.is_first, end, spells.start)

    def _at(self, value: np.ndarray, slope: np.ndarray, spell: Any, left: Any) -> TensorVariable:
        values, slopes = (pt.constant(x.astype(np.float64))[spell][:, None] for x in (value, slope))
        return pt.maximum(values + slopes * left, 0.0).ravel()

    def integrals(self, spell: Any, left: Any) -> TensorVariable:
        """Give the integral over each `spell`, for each of a row of times `left`."""
        ages = (
            self._at(self.age_in, self.slope * ~self.is_first, spell, left),
            self._at(self.age_out, self.slope, spell, left),
            self._at(self.width, self.is_first, spell, left),
        )
        each = pt.repeat(spell, left.shape[1])
        return self.sums.integrals_between(self.spells, each, *ages).reshape(left.shape)

    def log_hazards(self, spell: Any, left: Any) -> TensorVariable:
        """Give the log hazard at the end of each `spell` likewise."""
        each = pt.repeat(spell, left.shape[1])
        age, time = self._at(self.age_out, self.slope, spell, left), pt.constant(self.spells.stop)
        logs = self.sums.log_hazards_within(self.spells, each, age, time[each])
        return (logs + pt.zeros_like(age)).reshape(left.shape)


class Restarted:
    """What depends on the time of each candidate's unseen move, after that move.

    Parameters
    ----------
    slopes : list of ndarray
        For the spells of each clock: how the time at which the age is 0 follows that of the move.

    Attributes
    ----------
    rows : ndarray of bool
        The rows that end in an event whose hazard depends on that time.
    pole : ndarray
        By candidate, the next time for the move at which a later hazard may be infinite.
    """

    def __init__(self, clocks: list[ClockSums], slopes: list[Any], paths: Candidates) -> None:
        pairs = list(zip(clocks, slopes, strict=True))
        self._running = [_Aged(sums, x, x != 0, paths) for sums, x in pairs if x.any()]
        self.rows = np.zeros(len(paths.data.rows), bool)
        self.pole = np.full(len(paths.time), np.inf)
        for own in self._running:
            spells, story = own.spells, own.spells.subject
            self.rows[spells.last_row[spells.fired]] = True
            if may_be_infinite(own.sums.clock):
                age = np.where(own.is_first, own.age_out, own.age_in)
                np.minimum.at(self.pole, story, paths.stories.stop[story] + age)
        self._story = paths.data.rows.subject[self.rows]
        self._fired = [
            _Aged(sums, slope, fired, paths)
            for sums, slope in pairs
            if (fired := sums.spells.fired & self.rows[sums.spells.last_row]).any()
        ]

    def __bool__(self) -> bool:
        return bool(self._running)

    def exposures(self, steps: StepsOf, left: Any) -> list[tuple[int, TensorVariable]]:
        """Give for each clock its event, and its exposure by step and time `left`."""
        result = []
        for own in self._running:
            spell, step = steps.pairs(own.spells.subject)
            integrals = own.integrals(spell, left[step])
            result.append((own.spells.event[0], pt.zeros_like(left)[step].inc(integrals)))
        return result

    def log_hazards(self, steps: StepsOf, left: Any) -> TensorVariable:
        """Add up the log hazards of the events in `rows`, by step and time `left`."""
        if not self._fired:
            return pt.zeros_like(left)
        _, steps_of_rows = steps.pairs(self._story)
        off, columns = pt.full_like(left[steps_of_rows], -np.inf), []
        for own in self._fired:
            spell, step = steps.pairs(own.spells.subject)
            row = np.cumsum(self.rows)[own.spells.last_row] - 1
            place = steps.offsets(self._story)[row][spell] + step
            columns.append(off[place].set(own.log_hazards(spell, left[step])))
        return pt.zeros_like(left)[steps_of_rows].inc(log_of_sum(columns))
