"""Gather what a timeline says of each subject's frailty, and ask its law for draws and means."""

from collections.abc import Sequence

import numpy as np

from pymc_recurrent.frailty import Frailty
from pymc_recurrent.frailty.numerical import Evidence
from pymc_recurrent.replay.columns import Columns
from pymc_recurrent.replay.replay import Replay, frail_counts
from pymc_recurrent.replay.selection import before_entry
from pymc_recurrent.simulation import registers as reg
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline


class Frailties:
    """The frailties of a timeline's subjects, given their observed rows and survival to entry.

    Results have a column for each power of the frailty, and a last one of ones for the events that
    it does not multiply. With no frailty, that is the only column.
    """

    def __init__(self, timeline: Timeline) -> None:
        specification, data = timeline.specification, timeline.data
        self._law, self._n = specification.frailty, len(data.subjects)
        self._branches = timeline.branches
        if not self._law:
            return
        Columns(specification, data).per_subject(self._law.expressions(), "A frailty")
        self._own = Simulator(timeline)
        self._observed = [self._own] if (timeline.split > data.rows.first).any() else []
        if earlier := before_entry(specification, data, timeline.entry):
            self._observed.append(Simulator(Timeline.observed(Replay(*earlier))))
        powers = np.arange(len(self._law.powers))
        self._by_power = specification.power[specification.structure.event, None] == powers
        self._counts = frail_counts(specification, data.rows, data.rows.event)

    def draw(
        self, values: Sequence[np.ndarray], rng: np.random.Generator, replicates: int = 1
    ) -> np.ndarray:
        """Draw u to each power, by subject and replicate."""
        if not self._law:
            return np.ones((self._n, 1, 1))
        spread, *powers = self._parameters(self._law, values)
        if self._branches and self._branches.frailty:
            log_u = self._branches.draw_logs(values, rng, replicates)
        elif self._branches and self._branches.exposures:
            each = np.repeat(np.arange(self._n), replicates)
            evidence = Evidence(
                [own[each] for own in powers],
                [own[each] for own in self._counts],
                self._branches.draw_exposures(values, rng, replicates),
            )
            log_u = self._law.draw_logs(rng, spread[each], evidence, 1).reshape(self._n, -1)
        else:
            log_u = self._law.draw_logs(rng, spread, self._evidence(values, powers), replicates)
        exponents = np.column_stack([*powers, np.zeros(self._n)])
        return np.exp(np.minimum(log_u[..., None] * exponents[:, None], 700))

    def _evidence(self, values: Sequence[np.ndarray], powers: list[np.ndarray]) -> Evidence:
        exposures = np.zeros((self._n, len(powers)))
        for simulator in self._observed:
            simulator.load(values)
            by_row = simulator.exposures() @ self._by_power
            exposures += np.add.reduceat(by_row, simulator.timeline.data.rows.first)
        return Evidence(powers, self._counts, list(exposures.T))

    def prior_means(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Give the mean of u to each power, by subject, as if nothing had been observed."""
        if not self._law:
            return np.ones((self._n, 1))
        spread, *powers = self._parameters(self._law, values)
        return np.column_stack([*(self._law.moment(spread, a) for a in powers), np.ones(self._n)])

    def _parameters(self, law: Frailty, values: Sequence[np.ndarray]) -> np.ndarray:
        """Give the spread and then each power, by subject."""
        self._own.load(values)
        timeline, clocks = self._own.timeline, len(self._own.specification.clocks)
        terms = timeline.arrays.values[timeline.data.rows.first]
        blocks = range(clocks, clocks + len(law.parameters))
        result = np.array([self._own.evaluate(k, reg.PARAMETER, terms)[:, 0] for k in blocks])
        if not (np.isfinite(result).all() and (result[0] >= 0).all()):
            raise ValueError(
                f"{law} is invalid: its {law.spread_name} must be 0 or more, and all its "
                "parameters finite."
            )
        return result
