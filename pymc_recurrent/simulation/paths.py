"""Draw one whole path for each subject."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pymc_recurrent.simulation.arrays import Request
from pymc_recurrent.simulation.branches import of_chosen
from pymc_recurrent.simulation.frailty_draws import Frailties
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline

MOST_EVENTS = 20_000_000
"""The most events that one simulation returns."""


class Paths(NamedTuple):
    """One path for each subject: the fields of an `Output`, and each one's `first` state.

    The `values` and the generator that it was drawn with serve for drawing what is seen of it.
    """

    time: np.ndarray
    event: np.ndarray
    path: np.ndarray
    counts: np.ndarray
    exploded: np.ndarray
    first: np.ndarray
    values: Sequence[np.ndarray]
    rng: np.random.Generator


class PathSampler:
    """Draws one independent path for each subject of a timeline."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._simulator, self._frailties = Simulator(timeline), Frailties(timeline)

    def draw(
        self,
        values: Sequence[np.ndarray],
        rng: np.random.Generator,
        capacity: int,
        most: int = 2**62,
    ) -> Paths:
        """Simulate, keeping the times of up to `capacity` events and giving up after `most`."""
        seed = rng.integers(2**63, dtype=np.uint64)
        multiplier = self._frailties.draw(values, rng)
        self._simulator.load(values)
        out = self._simulator.run(Request(seed, 1, multiplier, most), capacity)
        first, branches = self.timeline.entry.state, self.timeline.branches
        if branches is not None:
            if out.counts.sum() > capacity:
                raise ValueError(f"The simulation passed its limit of {capacity:,} events.")
            chosen = branches.choose(values, rng)
            out, first = of_chosen(out, chosen), first[chosen]
        return Paths(out.time, out.event, out.path, out.counts, out.exploded, first, values, rng)
