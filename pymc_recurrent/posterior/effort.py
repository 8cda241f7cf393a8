"""Simulate a prediction, with as many paths as it needs and as can be afforded."""

import warnings
from collections.abc import Callable, Sequence
from time import monotonic

import numpy as np

from pymc_recurrent.hazards import Hazard
from pymc_recurrent.posterior.closed_forms import Prediction
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.posterior.patience import PACKAGE
from pymc_recurrent.processes import GammaFrailty
from pymc_recurrent.simulation import rare
from pymc_recurrent.simulation.frailty import Frailties
from pymc_recurrent.simulation.kernel import EXPLOSIONS, FEW_EXPLOSIONS, TOTAL
from pymc_recurrent.simulation.plan import Output, Plan
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline

NOISE_SHARE = 0.05
"""Simulation may add this share to a posterior variance, which widens an interval by 2.5%."""
NOISE_FLOOR = 0.002
"""Noise below this share of a curve's height is invisible, whatever the posterior."""
PILOT_DRAWS, FEWEST_PAIRS = 24, 8
"""The noise is measured on pairs of runs at some draws, repeated if the draws are few."""
BUDGET = 3 * 10**8
"""The most work that is done by default, in steps of a clock with a closed form."""
SMALL_BUDGET = BUDGET // 15
"""For work that narrows no interval."""
PROBE_STEPS = 10**6
"""A first look at one draw stops after this much work."""
FEW_PATHS, MOST_PATHS = 2000, 10**7
"""At one draw. Fewer are used only where even these would pass the budget."""
FAINT = 0.02
"""An event that fewer paths than this have is measured by its hazard, and not counted."""

type Pilot = list[tuple[int, list[np.ndarray]]]
type Reader = Callable[[Prediction], list[np.ndarray]]


class Simulated:
    """Averages paths at each draw, for groups of a timeline's subjects.

    Attributes
    ----------
    n_paths : int
        For each subject. `prepare` sets it.
    """

    def __init__(
        self,
        fit: Fit,
        timeline: Timeline,
        grid: np.ndarray,
        group: np.ndarray,
        each_frailty: bool,
        study_clock: bool,
    ) -> None:
        self._fit, self._grid, self._group = fit, grid, group
        self._each_frailty, self._study_clock = each_frailty, study_clock
        self._frailties, self._simulator = Frailties(timeline), Simulator(timeline)
        structure, frailty = timeline.specification.structure, timeline.specification.frailty
        open_rows = timeline.data.rows.offsets[1:] - timeline.split
        self._room = np.empty((open_rows.max(), len(structure.clock) + 1))
        self._faint, self._work, self.n_paths = np.empty(0, np.int64), 0.0, 1
        self._branch = np.empty(0)
        inverts = [type(clock.hazard).wait is not Hazard.wait for clock in structure.clocks]
        numerical = [clock.needs_quadrature for clock in structure.clocks]
        cost = np.where(numerical, 60, np.where(inverts, 1, 15))[structure.clock]
        self._step_cost = (structure.runs @ cost).max() + (100 if structure.ruled else 0)
        self._path_cost = self._step_cost * open_rows.sum() + 2 * len(group)
        by_rejection = frailty and (frailty.powered or not isinstance(frailty, GammaFrailty))
        if by_rejection and not each_frailty and len(timeline.open_rows) < len(timeline.data.rows):
            self._path_cost += 200 + 50 * len(group)

    def _run(self, values: Sequence[np.ndarray], draw: int, repeat: int, most: int) -> Output:
        rng = self._fit.rng(draw, 2 + repeat)
        seed = rng.integers(2**63, dtype=np.uint64)
        if self._each_frailty:
            multiplier = self._frailties.multipliers(values, self._fit.rng(draw))
        else:
            multiplier = self._frailties.multipliers(values, rng, self.n_paths)
        rarity = self._room, self._faint, self._branch
        plan = Plan(seed, self.n_paths, multiplier, most, True, *rarity, self._study_clock)
        self._simulator.load(values)
        out = self._simulator.run(plan, grid=self._grid, group=self._group)
        self._work += self._step_cost * out.report[TOTAL] + self._path_cost * self.n_paths
        return out

    @np.errstate(invalid="ignore")
    def __call__(self, values: Sequence[np.ndarray], draw: int, repeat: int = 0) -> Prediction:
        """Predict at one draw. Each `repeat` has its own random numbers."""
        out = self._run(values, draw, repeat, 2**62)
        totals = out.tally.cumsum(1) / (self.n_paths * np.bincount(self._group))[:, None, None]
        events = out.counts.shape[1]
        count, rest = totals[..., :events], np.where(np.isinf(totals), np.nan, totals)[..., events:]
        occupancy, entered = np.split(rest[..., events:], 2, axis=-1)
        time_in_state = np.maximum(occupancy * self._grid[:, None] - entered, 0)
        return Prediction(count, rest[..., :events].clip(0, 1), occupancy.clip(0, 1), time_in_state)

    def prepare(self, read: Reader, n_paths: int | None) -> None:
        """Find the faint events, and choose the number of paths unless it is given."""
        fit, n = self._fit, len(self._group)
        chosen = {k * fit.size // PILOT_DRAWS for k in range(PILOT_DRAWS)}
        pilot = [(draw, fit.values(draw)) for draw in sorted(chosen)]
        work = self._probe(pilot)
        few = int(
            np.clip(SMALL_BUDGET / work / max(fit.size, 2 * FEWEST_PAIRS), 1, -(-FEW_PATHS // n))
        )
        if work * len(pilot) < SMALL_BUDGET:
            self.n_paths = -(-few // len(pilot))
            counts = sum(self._run(values, draw, 0, 2**62).counts.sum(0) for draw, values in pilot)
            self._mark_faint(np.divide(counts, len(pilot) * n * self.n_paths))
        self.n_paths = n_paths or few
        if n_paths is None:
            repeats = np.clip(BUDGET / 8 / work, 1, FEWEST_PAIRS) / len(pilot)
            self._raise_paths(read, pilot * int(np.ceil(repeats)))

    def _mark_faint(self, per_path: np.ndarray) -> None:
        """Choose how to tally each event, from its mean count in the pilot's paths."""
        structure, faint = self._simulator.specification.structure, per_path < FAINT
        if not faint.any():
            return
        target = structure.target
        goes_on = (
            (target >= 0)
            & (target != np.arange(len(target))[:, None])
            & ~structure.absorbing[target]
        )
        leads_on = faint & (goes_on.any(0) | structure.ruled)
        self._faint = np.where(faint, rare.FAINT, rare.COMMON)
        # One branch stands for them all, which would only add noise if together they are common.
        if leads_on.any() and per_path[leads_on].sum() < FAINT:
            self._faint[leads_on], self._branch = rare.BRANCHES, np.empty(4)

    def _probe(self, pilot: Pilot) -> float:
        """Give a draw's work at one path for each subject, and say so if all of them take long."""
        work, seconds, most = 0.0, 0.0, PROBE_STEPS // self._step_cost
        # Not timed, since it may compile.
        self._run(pilot[0][1], pilot[0][0], 0, -1)
        for draw, values in pilot:
            self._work, began = 0.0, monotonic()
            out = self._run(values, draw, 0, most)
            whole = 1.0
            if out.report[EXPLOSIONS]:
                whole = FEW_EXPLOSIONS
            elif out.report[TOTAL] > most:
                whole = len(out.counts) / (np.flatnonzero(out.counts.any(1))[-1] + 1)
            work, seconds = work + whole * self._work, seconds + whole * (monotonic() - began)
        runs = self._fit.size / len(pilot) + 2
        if work * runs > BUDGET:
            self._fit.progress.expect(seconds * runs)
        return work / len(pilot)

    def _noise(self, read: Reader, pilot: Pilot) -> float:
        """Simulate some draws twice, and give the noise as a multiple of what is allowed."""
        sums = np.zeros(1)
        for i, (draw, values) in enumerate(pilot):
            a, b = (np.concatenate(read(self(values, draw, 2 * i + k)), 1) for k in (1, 2))
            usable = np.isfinite(a) & np.isfinite(b)
            a, b = np.where(usable, a, 0.0), np.where(usable, b, 0.0)
            sums = sums + np.stack([usable, a, b, a * b, (a - b) ** 2 / 2])
        a, b, product, noise = sums[1:] / np.maximum(sums[0], 1)
        allowed = (
            NOISE_SHARE * np.maximum(product - a * b, 0)
            + (NOISE_FLOOR * np.maximum(a, b).max(-1, keepdims=True)) ** 2
        )
        if len(noise) > 20:
            noise, allowed = noise.mean(0), allowed.mean(0)
        # Rounding is not noise.
        return float(np.max(noise / np.maximum(allowed, 1e-24)))

    def _raise_paths(self, read: Reader, pilot: Pilot) -> None:
        """Raise the number of paths until their noise is invisible, or the budget is reached."""
        fit, n = self._fit, len(self._group)
        varies = any(
            not np.array_equal(x, y)
            for _, own in pilot
            for x, y in zip(own, pilot[0][1], strict=True)
        )
        # With fixed parameters there is no interval to keep narrow.
        budget = BUDGET if varies else SMALL_BUDGET
        while True:
            self._work, tried = 0.0, self.n_paths
            wanted = int(np.ceil(tried * self._noise(read, pilot)))
            most = int(min(budget * tried * 2 * len(pilot) / self._work / fit.size, MOST_PATHS / n))
            # Stratified noise falls faster than the paths grow, so a larger pilot may want fewer.
            self.n_paths = min(wanted // 2, 16 * tried, most, int(tried * budget / 4 / self._work))
            if self.n_paths <= 2 * tried:
                break
        self.n_paths = max(min(wanted, most), tried)
        if varies and wanted > 4 * self.n_paths:
            remedy = f", or n_paths={wanted} and wait longer" if wanted * n <= MOST_PATHS else ""
            warnings.warn(
                f"With {self.n_paths} paths for each subject, simulation noise widens some "
                f"intervals by over 10%. Pass a smaller draws={remedy}.",
                skip_file_prefixes=PACKAGE,
            )
