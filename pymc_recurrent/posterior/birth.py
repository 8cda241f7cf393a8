"""How the intensity of a linear birth process changes with each event."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from scipy.special import betainc

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.data.problems import show
from pymc_recurrent.graph.expressions import substitute
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline

NEGLIGIBLE = 1e-6
"""A negative intensity is refused if a path reaches it with more than this chance."""


def _slope(clock: Clock, sign: int) -> Clock:
    """Put in place of a clock's rate its rise with each event, or its fall, or else 0."""
    rate, counts = clock.hazard["rate"], [term for term in clock.terms if term.kind == "count"]
    (next_rate,) = substitute([rate], {term: term.variable() + 1 for term in counts})
    change = pt.maximum(sign * (next_rate - rate), 0.0)
    return clock.mapped(lambda expression: change if expression is rate else expression)


class Growth:
    """Integrates over each row how much one more event changes the intensity of each timer."""

    def __init__(self, timeline: Timeline, subjects: np.ndarray) -> None:
        """`subjects` names those of the timeline."""
        self._rows, self._subjects = timeline.data.rows, subjects
        specification, self._simulators = timeline.specification, []
        # The simulator refuses a negative hazard, so the two signs are taken apart.
        for sign in (1, -1):
            clocks = tuple(_slope(clock, sign) for clock in specification.clocks)
            sloped = specification.with_structure(replace(specification.structure, clocks=clocks))
            self._simulators.append(Simulator(replace(timeline, specification=sloped)))

    def __call__(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Give it by row and timer."""
        for simulator in self._simulators:
            simulator.load(values)
        return self._simulators[0].exposures() - self._simulators[1].exposures()

    @np.errstate(divide="ignore", invalid="ignore")
    def check(self, exposure: np.ndarray, growth: np.ndarray, mean: np.ndarray) -> None:
        """Refuse an intensity that can turn negative, given the `mean` count after each row."""
        if not (growth < 0).any():
            return
        rows = self._rows

        def room(exposure: np.ndarray, growth: np.ndarray) -> np.ndarray:
            """Give the further events, not always a whole number, at which the intensity is 0."""
            zero_at = np.where(
                growth < 0, exposure / -growth, np.where(exposure > 0, np.inf, np.nan)
            )
            return np.where(
                np.isclose(zero_at, zero_at.round(), 1e-9, 1e-9), zero_at.round(), zero_at
            )

        allowed = np.floor(np.where(growth < 0, room(exposure, growth), np.inf).min(1))
        stops_at = np.ceil(np.nan_to_num(room(exposure.sum(1), growth.sum(1)), posinf=1e9))
        # An offset keeps the running maximum within each subject.
        offset = 2e9 * rows.subject
        most = np.maximum.accumulate(np.minimum(stops_at, 1e9) + offset) - offset
        # The tail of a binomial count with that limit and that mean.
        chance = betainc(allowed + 1, most - allowed, np.minimum(mean / most, 1))
        if (wrong := (most > allowed) & (chance > NEGLIGIBLE)).any():
            row = wrong.argmax()
            raise ValueError(
                f"Subject {show(self._subjects[rows.subject[row]])} has an invalid hazard by time "
                f"{rows.stop[row]:g}: its intensity is negative after {allowed[row] + 1:.0f} more "
                "events, which can happen. Make it stop at 0, as in "
                "pr.GapTime(pr.Exponential(rate=pt.maximum(alpha + beta * pr.count(), 0)))."
            )
