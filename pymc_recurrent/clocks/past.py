"""What the events before a subject's entry can have been, and what follows from that alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pymc_recurrent.clocks.structure import ACCUMULATED, GAP, Structure


@dataclass(frozen=True)
class Past:
    """The moves that a subject may have made on its way to `state`.

    Attributes
    ----------
    source, event, target : ndarray of int
        For each such move.
    last : ndarray of bool
        The moves that can have been the latest.
    """

    structure: Structure
    state: int
    source: np.ndarray
    event: np.ndarray
    target: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, structure: Structure, state: int, allowed: np.ndarray, latest: int) -> Self:
        """Find the moves, given the `allowed` events and the `latest` one, unless that is -1."""
        reach = structure.reachable(allowed)
        visited = reach[:, state].copy()
        if structure.initial >= 0 and reach[structure.initial, state]:
            visited &= reach[structure.initial]
        possible = (structure.target >= 0) & allowed & visited[:, None] & visited[structure.target]
        source, event = np.nonzero(possible)
        target = structure.target[source, event]
        last = (target == state) & ((event == latest) | (latest < 0))
        return cls(structure, state, source, event, target, last)

    def fires(self, timer: int) -> np.ndarray:
        """Mark the moves that a timer's clock makes."""
        return self.structure.runs[self.source, timer] & (self.event == self.structure.event[timer])

    def always_ran(self, timer: int) -> bool:
        """Tell whether a timer has been enabled since time 0."""
        return bool(self.structure.runs[np.append(self.source, self.state), timer].all())

    def never_restarted(self, timer: int) -> bool:
        """Tell whether earlier events, though there were some, left a timer running from time 0."""
        untouched = self.structure.scale[timer] != GAP and not self.fires(timer).any()
        return bool(self.last.any() and untouched and self.always_ran(timer))

    def restarted_last(self, timer: int) -> bool:
        """Tell whether a timer's age was 0 just after the latest event."""
        scale, fires = self.structure.scale[timer], self.fires(timer)
        paused = ~self.structure.runs[self.source, timer]
        if scale != ACCUMULATED:
            return bool(scale == GAP or (fires | paused)[self.last].all())
        # A paused clock keeps the age with which the subject came into that state.
        at_zero = np.ones(len(self.structure.runs), bool)
        while True:
            leaves_zero = fires | (paused & at_zero[self.source])
            if not at_zero[self.target[~leaves_zero]].any():
                return bool(leaves_zero[self.last].all())
            at_zero[self.target[~leaves_zero]] = False
