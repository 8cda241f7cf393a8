"""Draw frailties, from their law or given what is known of each subject."""

from collections.abc import Sequence

import numpy as np

from pymc_recurrent.graph.machine import interpreter as vm
from pymc_recurrent.graph.terms import terms_in
from pymc_recurrent.ops.frailty_posterior import draw_standardised
from pymc_recurrent.processes import GammaFrailty
from pymc_recurrent.replay.columns import Columns
from pymc_recurrent.replay.selection import before_entry, selects_on_survival
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline


class Frailties:
    """The frailties of a timeline's subjects, given their observed rows and survival to entry."""

    def __init__(self, timeline: Timeline) -> None:
        specification, data = timeline.specification, timeline.data
        self._frailty, self._n = specification.frailty, len(data.subjects)
        if not self._frailty:
            return
        Columns(specification, data).per_subject(terms_in(self._frailty.expressions()), "A frailty")
        self._own, power = Simulator(timeline), specification.power
        self._evidence = [self._own] if (timeline.split > data.rows.first).any() else []
        if selects_on_survival(specification, data):
            earlier = before_entry(specification, data, timeline.entry)
            self._evidence.append(Simulator(Timeline.observed(*earlier)))
        self._powers = np.arange(len(self._frailty.powers))
        self._by_power = power[specification.structure.event, None] == self._powers
        self._counts = specification.frail_counts(data.rows, data.rows.event)

    def law(self, values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Give each subject's variance or sigma, and its powers."""
        assert self._frailty is not None
        self._own.load(values)
        timeline, clocks = self._own.timeline, len(self._own.specification.clocks)
        first = timeline.schedule.values[timeline.data.rows.first]
        parts = range(clocks, clocks + 1 + len(self._powers))
        law = np.hstack([self._own.evaluate(part, vm.RATIO, first) for part in parts])
        if not (np.isfinite(law).all() and (law[:, 0] >= 0).all()):
            raise ValueError(
                f"{self._frailty} is invalid: its {self._frailty.spread_name} must be 0 or more, "
                "and all its parameters finite."
            )
        return law[:, 0], law[:, 1:]

    def multipliers(
        self, values: Sequence[np.ndarray], rng: np.random.Generator, replicates: int = 1
    ) -> np.ndarray:
        """Draw u to each power, by subject and replicate, with a last column of ones."""
        if not self._frailty:
            return np.ones((self._n, 1, 1))
        spread, power = self.law(values)
        exposure = np.zeros(power.shape)
        for simulator in self._evidence:
            simulator.load(values)
            by_row = simulator.exposures() @ self._by_power
            exposure += np.add.reduceat(by_row, simulator.timeline.data.rows.first)
        is_gamma, size = isinstance(self._frailty, GammaFrailty), (self._n, replicates)
        if is_gamma and not (self._evidence and self._frailty.powered):
            shape = 1 / np.maximum(spread, 1e-300)[:, None]
            u = rng.gamma(shape + self._counts[:, :1], 1 / (shape + exposure[:, :1]), size)
            log_u = np.log(np.maximum(u, 1e-300))
        elif not self._evidence:
            log_u = spread[:, None] * rng.standard_normal(size)
        else:
            sigma = np.sqrt(spread) if is_gamma else spread
            rate = sigma[:, None] * power
            density = sigma * is_gamma, (rate * self._counts).sum(1), rate, exposure
            log_u = np.stack(
                [sigma * draw_standardised(rng, *density) for _ in range(replicates)], axis=1
            )
        exponents = np.append(power, np.zeros((self._n, 1)), axis=1)
        return np.exp(np.minimum(log_u[..., None] * exponents[:, None], 700))
