"""What the events before a subject's entry can have been, and what follows from that alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pymc_recurrent.processes.wiring import ACCUMULATED, GAP, Wiring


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

    wiring: Wiring
    state: int
    source: np.ndarray
    event: np.ndarray
    target: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, wiring: Wiring, state: int, allowed: np.ndarray, latest: int) -> Self:
        """Find the moves, given the `allowed` events and the `latest` one, unless that is -1."""
        reach = wiring.reachable(allowed)
        visited = reach[:, state].copy()
        if wiring.initial >= 0 and reach[wiring.initial, state]:
            visited &= reach[wiring.initial]
        possible = (wiring.target >= 0) & allowed & visited[:, None] & visited[wiring.target]
        source, event = np.nonzero(possible)
        target = wiring.target[source, event]
        last = (target == state) & ((event == latest) | (latest < 0))
        return cls(wiring, state, source, event, target, last)

    def fires(self, slot: int) -> np.ndarray:
        """Mark the moves that a slot's clock makes."""
        return self.wiring.runs[self.source, slot] & (self.event == self.wiring.event[slot])

    def always_ran(self, slot: int) -> bool:
        """Tell whether a slot has been enabled since time 0."""
        return bool(self.wiring.runs[np.append(self.source, self.state), slot].all())

    def never_restarted(self, slot: int) -> bool:
        """Tell whether earlier events, though there were some, left a slot running from time 0."""
        untouched = self.wiring.scale[slot] != GAP and not self.fires(slot).any()
        return bool(self.last.any() and untouched and self.always_ran(slot))

    def restarted_last(self, slot: int) -> bool:
        """Tell whether a slot's age was 0 just after the latest event."""
        scale, fires = self.wiring.scale[slot], self.fires(slot)
        paused = ~self.wiring.runs[self.source, slot]
        if scale != ACCUMULATED:
            return bool(scale == GAP or (fires | paused)[self.last].all())
        # A paused clock keeps the age with which the subject came into that state.
        at_zero = np.ones(len(self.wiring.runs), bool)
        while True:
            leaves_zero = fires | (paused & at_zero[self.source])
            if not at_zero[self.target[~leaves_zero]].any():
                return bool(leaves_zero[self.last].all())
            at_zero[self.target[~leaves_zero]] = False
