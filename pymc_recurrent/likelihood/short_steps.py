"""The exposures of short steps between visits, for hazards that change smoothly.

It is the commutator-free Magnus method of order 4: a step is two
exponentials, whose generators mix the hazards at its two Gauss nodes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.likelihood.grading import Grading, may_be_infinite, runs_of
from pymc_recurrent.likelihood.pieces import Pieces
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.steps import Steps, zero_of

MIXING = np.sqrt(3) / 3 - 0.5
FROM_ZERO = 12
"""The first number of steps in a piece that starts where a hazard may be infinite."""
MISSED, MISSED_BY_A_FAMILY = 1e-6, 1e-2
"""The share of a piece's exposure that the nodes may miss. A family can hide no small peak."""
TINY = 1e-200


class Halves(NamedTuple):
    """Each half step's `piece`, and for each timer its share of that piece's exposure.

    `resolved` marks the subjects whose nodes have missed no peak of a hazard.
    """

    piece: TensorVariable
    by_timer: list[TensorVariable]
    resolved: TensorVariable

    def exposures(self) -> list[TensorVariable]:
        """Give for each timer the exposures whose exponentials make up the steps."""
        result = []
        for own in self.by_timer:
            left, right = own[::2], own[1::2]
            shift = pt.clip(MIXING * (right - left), -right, left)
            result.append(pt.stack([left - shift, right + shift], 1).ravel())
        return result


class ShortSteps:
    """Cuts `pieces` into steps. `needed` marks, for each timer, those in which it may run.

    A piece in which no move is `possible` keeps a single step, which is exact.

    Attributes
    ----------
    by_subject : ndarray of int
        The number of steps at a factor of 1.
    """

    def __init__(
        self,
        windows: Replay,
        visits: Visits,
        pieces: Steps,
        needed: Sequence[np.ndarray],
        possible: np.ndarray,
    ) -> None:
        clocks, width = windows.structure.clocks, pieces.stop - pieces.start
        self._is_cut = possible & (width > 0)
        self._clocks, self._needed = clocks, [own & self._is_cut for own in needed]
        self._pieces = Pieces(windows, pieces.row, pieces.start, pieces.stop)
        self._subject, self._stop = visits.subject[pieces.visit], pieces.stop
        self._zeros = [zero_of(windows, k)[self._subject] for k in range(len(clocks))]
        singular = (
            x for x, clock in zip(self._zeros, clocks, strict=True) if may_be_infinite(clock)
        )
        self._grading = Grading(pieces.start, pieces.stop, singular)
        typical = np.median(width[width > 0]) if width.any() else 1.0
        nearness = self._grading.nearness
        steps = np.round(
            np.maximum(np.minimum(width / typical, FROM_ZERO), FROM_ZERO * nearness**3)
        )
        self._steps = np.maximum(steps, 1).astype(np.int64) * self._is_cut
        self.by_subject = np.bincount(self._subject, self._steps).astype(np.int64)

    def halves(self, factor: TensorVariable, exact: Sequence[TensorVariable]) -> Halves:
        """Multiply each subject's steps by its `factor`, and share out the `exact` exposures."""
        steps = pt.maximum(factor[self._subject] * self._steps, 1)
        piece, rank = runs_of(steps)
        nodes = self._grading.nodes(piece, rank / steps[piece], (rank + 1) / steps[piece], 2)
        piece, (age, weight) = pt.repeat(piece, 2), map(pt.flatten, nodes)
        is_cut = pt.constant(self._is_cut)[piece]
        by_timer, missed = [], pt.zeros(len(self._subject), "float64")
        for timer, total in enumerate(exact):
            own = pt.switch(is_cut, self._hazards(timer, piece, age) * weight, 1.0)
            found = pt.zeros(len(self._subject), "float64")[piece].inc(own)
            by_timer.append(own * (total / pt.switch(found > 0, found, 1.0))[piece])
            allowed = MISSED if self._clocks[timer].needs_quadrature else MISSED_BY_A_FAMILY
            missed += self._is_cut & (abs(found - total) > allowed * total + TINY)
        by_subject = pt.zeros(len(self.by_subject), "float64")[self._subject].inc(missed)
        return Halves(piece, by_timer, pt.eq(by_subject, 0))

    def _hazards(self, timer: int, piece: TensorVariable, age: TensorVariable) -> TensorVariable:
        """Give a timer's hazard at each node, or 0 where it is not needed."""
        needed, zero = self._needed[timer], self._zeros[timer]
        if not needed.any():
            return pt.zeros_like(age)
        # Other pieces may lack the clock's covariates, so they read the end of one that has them.
        chosen = np.flatnonzero(needed)
        origin = np.where(needed, self._grading.origin, self._stop[chosen[0]])
        zero = np.where(needed, zero, zero[chosen[0]])
        which, is_needed, time, own_age = (
            pt.constant(x)[piece]
            for x in (needed * (needed.cumsum() - 1), needed, origin, origin - zero)
        )
        time, own_age = time + is_needed * age, own_age + is_needed * age
        hazard = self._pieces.hazards_within(
            self._clocks[timer], timer, chosen, which, own_age, time
        )
        return pt.switch(is_needed, hazard, 0.0)
