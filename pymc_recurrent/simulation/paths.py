"""Draw one whole path for each subject."""

from collections.abc import Sequence

import numpy as np

from pymc_recurrent.simulation.arrays import Output, Request
from pymc_recurrent.simulation.frailty_draws import Frailties
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline

MOST_EVENTS = 20_000_000
"""The most events that one simulation returns."""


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
    ) -> Output:
        """Simulate, keeping the times of up to `capacity` events and giving up after `most`."""
        seed = rng.integers(2**63, dtype=np.uint64)
        multiplier = self._frailties.draw(values, rng)
        self._simulator.load(values)
        return self._simulator.run(Request(seed, 1, multiplier, most), capacity)
