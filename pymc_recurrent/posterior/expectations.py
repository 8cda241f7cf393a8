"""Expected counts and state probabilities at each draw, exactly or by simulation."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.special import poch

from pymc_recurrent.hazards import Hazard
from pymc_recurrent.posterior.closed_forms import ClosedForm, Prediction, closed_form
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.processes import GammaFrailty
from pymc_recurrent.simulation.frailty import Frailties
from pymc_recurrent.simulation.kernel import CEILING, TOTAL, Plan
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline

NOISE_SHARE = 0.05
"""Simulation may add this share to a posterior variance, which widens an interval by 2.5%."""
NOISE_FLOOR = 0.002
"""Noise below this share of a curve's height is invisible, whatever the posterior."""
PILOT_DRAWS = 24
BUDGET = 10**9
"""The most work that is done by default, in steps of a clock with a closed form."""
MOST_PATHS = 10**7
"""At one draw."""


class Expectations:
    """Predicts for groups of a timeline's subjects, at times after their open rows begin.

    With `each_frailty`, every subject gets one draw of its frailty. Otherwise it is averaged over.
    """

    def __init__(
        self, fit: Fit, timeline: Timeline, times: np.ndarray, group: np.ndarray, each_frailty: bool
    ) -> None:
        self._fit, self._group, self._each_frailty = fit, group, each_frailty
        self._grid, self._order = np.unique(times.astype(np.float64), return_inverse=True)
        self._specification = specification = timeline.specification
        self.frailties, self._simulator = Frailties(timeline), Simulator(timeline)
        self._work, self._exact = 0.0, None
        self._forced = each_frailty and len(timeline.open_rows) == len(group)
        # A closed form holds a row for each subject and time.
        form = closed_form(specification) if len(group) * len(times) <= MOST_PATHS else None
        if form == "poisson" or (form and (each_frailty or not specification.frailty)):
            self._exact = ClosedForm(timeline, self._grid, group, probability=each_frailty)

    def compute(self, fields: Sequence[str], n_paths: int | None, task: str) -> list[np.ndarray]:
        """Give some fields of `Prediction`, by draw, group, event or state, and time."""
        fit, exploded = self._fit, 0
        results: list[np.ndarray] = []
        if n_paths is not None and not 1 <= n_paths * len(self._group) <= max(
            MOST_PATHS, len(self._group)
        ):
            raise ValueError(
                f"n_paths must be 1 or more, and at most {MOST_PATHS:,} over all subjects."
            )
        n_paths = 1 if self._exact else n_paths or self._enough_paths(fields)
        for draw, values in fit.each(task):
            parts = self._predict(values, draw, n_paths, fields)
            results = results or [np.empty((fit.size, *part.shape)) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[draw] = part
            exploded += not all(np.isfinite(part).all() for part in parts)
        if exploded:
            warnings.warn(
                f"In {exploded} of {fit.size} draws a path exploded, passing {CEILING:,} events. "
                "From then on, expected counts are inf and probabilities are NaN.",
                stacklevel=4,
            )
        return results

    def _predict(
        self,
        values: Sequence[np.ndarray],
        draw: int,
        n_paths: int,
        fields: Sequence[str],
        repeat: int = 0,
    ) -> list[np.ndarray]:
        rng = self._fit.rng(draw, 2 + repeat)
        if self._each_frailty:
            multiplier = self.frailties.multipliers(values, self._fit.rng(draw))
        elif self._exact:
            multiplier = self._mean_multiplier(values)
        else:
            multiplier = self.frailties.multipliers(
                values, self._fit.rng(draw, 4 + repeat), n_paths
            )
        if self._exact:
            prediction = self._exact(values, multiplier[:, 0])
        else:
            seed = rng.integers(2**63, dtype=np.uint64)
            prediction = self._simulated(
                values, Plan(seed, n_paths, multiplier, True, self._forced, 2**62)
            )
        return [getattr(prediction, field)[:, self._order].swapaxes(1, 2) for field in fields]

    def _mean_multiplier(self, values: Sequence[np.ndarray]) -> np.ndarray:
        ones = np.ones((len(self._group), 1))
        if not self._specification.frailty:
            return ones[:, None]
        spread, power = self.frailties.law(values)
        if isinstance(self._specification.frailty, GammaFrailty):
            shape = 1 / np.maximum(spread, 1e-12)[:, None]
            mean = np.where(shape + power > 0, poch(shape, power) / shape**power, np.inf)
        else:
            mean = np.exp((spread[:, None] * power) ** 2 / 2)
        return np.hstack([mean, ones])[:, None]

    @np.errstate(invalid="ignore")
    def _simulated(self, values: Sequence[np.ndarray], plan: Plan) -> Prediction:
        self._simulator.load(values)
        out = self._simulator.run(plan, grid=self._grid, group=self._group)
        self._work += out.report[TOTAL] + plan.replicates * len(self._simulator.timeline.open_rows)
        totals = out.tally.cumsum(1) / (plan.replicates * np.bincount(self._group))[:, None, None]
        events = out.counts.shape[1]
        count, rest = totals[..., :events], np.where(np.isinf(totals), np.nan, totals)[..., events:]
        occupancy, entered = np.split(rest[..., events:], 2, axis=-1)
        time_in_state = np.maximum(occupancy * self._grid[:, None] - entered, 0)
        return Prediction(count, rest[..., :events].clip(0, 1), occupancy.clip(0, 1), time_in_state)

    def _step_cost(self) -> float:
        wiring = self._specification.wiring
        inverts = [type(clock.hazard).wait is not Hazard.wait for clock in wiring.clocks]
        numerical = [clock.needs_quadrature for clock in wiring.clocks]
        cost = np.where(numerical, 60, np.where(inverts, 1, 15))[wiring.clock]
        return (wiring.runs @ cost).max() + (100 if wiring.ruled else 0)

    def _noise(
        self, fields: Sequence[str], pilot: list[tuple[int, list[np.ndarray]]], n_paths: int
    ) -> float:
        """Simulate some draws twice, and give the noise as a multiple of what is allowed."""
        sums = np.zeros(1)
        for draw, values in pilot:
            a, b = (
                np.concatenate(self._predict(values, draw, n_paths, fields, k), 1) for k in (0, 1)
            )
            usable = np.isfinite(a) & np.isfinite(b)
            a, b = np.where(usable, a, 0.0), np.where(usable, b, 0.0)
            sums = sums + np.stack([usable, a, b, a * b, (a - b) ** 2 / 2])
        a, b, product, noise = sums[1:] / np.maximum(sums[0], 1)
        allowed = (
            NOISE_SHARE * np.maximum(product - a * b, 0)
            + (NOISE_FLOOR * a.max(-1, keepdims=True)) ** 2
        )
        if len(noise) > 20:
            noise, allowed = noise.mean(0), allowed.mean(0)
        return float(np.max(noise / np.maximum(allowed, 1e-14)))

    def _enough_paths(self, fields: Sequence[str]) -> int:
        """Raise the number of paths until their noise is invisible, or the budget is reached."""
        fit, n = self._fit, len(self._group)
        chosen = {k * fit.size // PILOT_DRAWS for k in range(PILOT_DRAWS)}
        pilot = [(draw, fit.values(draw)) for draw in sorted(chosen)]
        varies = any(
            not np.array_equal(x, y)
            for _, own in pilot
            for x, y in zip(own, pilot[0][1], strict=True)
        )
        # With fixed parameters there is no interval to keep narrow.
        budget, n_paths = BUDGET if varies else BUDGET / 20, -(-2000 // n)
        while True:
            self._work = 0.0
            excess = self._noise(fields, pilot, n_paths)
            cost = (
                self._step_cost()
                * self._work
                / (2 * len(pilot) * n_paths)
                * max(fit.size, 2 * len(pilot))
            )
            most = max(int(min(budget / cost, MOST_PATHS / n)), 1)
            wanted = int(np.ceil(n_paths * excess))
            if wanted <= min(4 * n_paths, most):
                return max(wanted, n_paths)
            if n_paths >= most:
                break
            n_paths = min(wanted, 16 * n_paths, most)
        if varies and excess > 4:
            warnings.warn(
                f"With {n_paths} paths for each subject, simulation noise widens some intervals by "
                f"over 10%. Pass a smaller draws=, or n_paths={wanted} and wait longer.",
                stacklevel=5,
            )
        return n_paths
