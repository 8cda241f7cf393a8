"""Simulate a prediction, with as many paths as it needs and as can be afforded."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from time import monotonic
from typing import Any

import numpy as np

from pymc_recurrent.clocks import Clock
from pymc_recurrent.hazards import Hazard
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.posterior.patience import PACKAGE
from pymc_recurrent.posterior.question import Prediction, Question
from pymc_recurrent.simulation import rare
from pymc_recurrent.simulation.arrays import Output, Request
from pymc_recurrent.simulation.first_reaction import FEW_EXPLOSIONS
from pymc_recurrent.simulation.frailty_draws import Frailties
from pymc_recurrent.simulation.simulator import Simulator

NOISE_SHARE = 0.05
"""Simulation may add this share to a posterior variance, which widens an interval by 2.5%."""
NOISE_FLOOR = 0.002
"""Noise below this share of a curve's height is invisible, whatever the posterior."""
PILOT_DRAWS, FEWEST_PAIRS = 24, 8
"""The noise is measured on pairs of runs at some draws, repeated if the draws are few."""
BUDGET = 3 * 10**8
"""The most work that is done by default, in steps of a clock with a closed form."""
SMALL_BUDGET = BUDGET // 15
"""The budget for the pilot, and for a model whose parameters are fixed."""
PROBE_STEPS = 10**6
"""A first look at one draw stops after this much work."""
FEW_PATHS, MOST_PATHS = 2000, 10**7
"""At one draw. Fewer are used only where even these would pass the budget."""
FAINT = 0.02
"""An event that fewer paths than this have is measured by its hazard, and not counted."""

type Draws = Iterable[tuple[int, Sequence[np.ndarray]]]
type Pilot = list[tuple[int, list[np.ndarray]]]


def _cost(clock: Clock) -> int:
    """Give the rough cost of one wait: by quadrature, by a formula, or by root finding."""
    has_inverse = type(clock.hazard).wait is not Hazard.wait
    return 60 if clock.needs_quadrature else 1 if has_inverse else 15


class Simulated:
    """Averages paths at each draw, for groups of a timeline's subjects.

    Attributes
    ----------
    n_paths : int
        For each subject. `prepare` sets it.
    """

    def __init__(self, fit: Fit, question: Question, frailties: Frailties) -> None:
        self._fit, self._question, self._frailties = fit, question, frailties
        timeline, self._group = question.timeline, question.group
        self._simulator, self._rarity = Simulator(timeline), np.empty(0, np.int64)
        self._work, self.n_paths = 0.0, 1
        structure, frailty = timeline.specification.structure, timeline.specification.frailty
        self._step_cost = structure.step_cost(structure.by_timer(map(_cost, structure.clocks)))
        self._path_cost = self._step_cost * len(timeline.open_rows) + 2 * len(self._group)
        # Each run also replays the records, and measures the open rows.
        self._run_cost = len(timeline.data.rows) + self._step_cost * len(timeline.open_rows)
        has_record = len(timeline.open_rows) < len(timeline.data.rows)
        if frailty and not frailty.is_conjugate and has_record and not question.each_frailty:
            self._path_cost += 200 + 50 * len(self._group)

    def _request(self, values: Sequence[np.ndarray], draw: int, repeat: int, most: int) -> Request:
        rng = self._fit.rng(draw, 2 + repeat)
        seed = rng.integers(2**63, dtype=np.uint64)
        if self._question.each_frailty:
            multiplier = self._frailties.draw(values, self._fit.rng(draw))
        else:
            multiplier = self._frailties.draw(values, rng, self.n_paths)
        return Request(seed, self.n_paths, multiplier, most, True, self._rarity)

    def _runs(
        self, draws: Draws, repeats: Any, most: int = 2**62
    ) -> Iterator[tuple[int, Any, Output]]:
        """Simulate at some draws. Each of the `repeats` has its own random numbers."""
        question, pairs = self._question, zip(draws, repeats, strict=False)
        requests = ((k, x, self._request(x, k, repeat, most)) for (k, x), repeat in pairs)
        output = 0, question.grid, self._group, question.prices
        for draw, values, out in self._simulator.run_each(requests, *output):
            self._work += self._step_cost * out.report[0]["events"] + self._path_cost * self.n_paths
            self._work += self._run_cost
            yield draw, values, out

    def _run(self, values: Sequence[np.ndarray], draw: int, most: int) -> Output:
        ((_, _, out),) = self._runs([(draw, values)], [0], most)
        return out

    def __call__(self, draws: Draws, repeats: Any = None) -> Iterator[tuple[int, Any, Prediction]]:
        """Predict at each of some draws."""
        paths = (self.n_paths * np.bincount(self._group))[:, None, None]
        absorbing = self._simulator.specification.structure.absorbing
        for draw, values, out in self._runs(draws, repeats or itertools.repeat(0)):
            yield draw, values, Prediction.of(out.tally, paths, absorbing)

    def prepare(self, n_paths: int | None) -> None:
        """Find the faint events, and choose the number of paths unless it is given."""
        fit, n = self._fit, len(self._group)
        chosen = {k * fit.size // PILOT_DRAWS for k in range(PILOT_DRAWS)}
        pilot = [(draw, fit.values(draw)) for draw in sorted(chosen)]
        work = self._work_of_a_draw(pilot)
        few = int(
            np.clip(SMALL_BUDGET / work / max(fit.size, 2 * FEWEST_PAIRS), 1, -(-FEW_PATHS // n))
        )
        if work * len(pilot) < SMALL_BUDGET:
            self.n_paths = -(-few // len(pilot))
            counts = sum(self._run(values, draw, 2**62).counts.sum(0) for draw, values in pilot)
            self._mark_faint(np.divide(counts, len(pilot) * n * self.n_paths))
        self.n_paths = n_paths or few
        if n_paths is None:
            repeats = np.clip(BUDGET / 8 / work, 1, FEWEST_PAIRS) / len(pilot)
            self._raise_paths(pilot * int(np.ceil(repeats)))

    def _mark_faint(self, per_path: np.ndarray) -> None:
        """Choose how to tally each event, from its mean count in the pilot's paths."""
        structure, faint = self._simulator.specification.structure, per_path < FAINT
        if not faint.any():
            return
        leads_on, self._rarity = (
            faint & structure.leads_on(),
            np.where(faint, rare.FAINT, rare.COMMON),
        )
        # One branch stands for them all, which would only add noise if together they are common.
        if per_path[leads_on].sum() < FAINT:
            self._rarity[leads_on] = rare.BRANCHES

    def _work_of_a_draw(self, pilot: Pilot) -> float:
        """Give a draw's work at one path for each subject, and say so if all of them take long."""
        work, seconds, most = 0.0, 0.0, int(PROBE_STEPS // self._step_cost)
        # Not timed, since it may compile.
        self._run(pilot[0][1], pilot[0][0], -1)
        for draw, values in pilot:
            self._work, began = 0.0, monotonic()
            out = self._run(values, draw, most)
            whole = 1.0
            if out.report[0]["explosions"]:
                whole = FEW_EXPLOSIONS
            elif out.report[0]["events"] > most:
                whole = len(out.counts) / (np.flatnonzero(out.counts.any(1))[-1] + 1)
            work, seconds = work + whole * self._work, seconds + whole * (monotonic() - began)
        runs = self._fit.size / len(pilot) + 2
        if work * runs > BUDGET:
            self._fit.progress.expect(seconds * runs)
        return work / len(pilot)

    def _noise(self, pilot: Pilot) -> float:
        """Simulate some draws twice, and give the noise as a multiple of what is allowed."""
        sums = np.zeros(1)
        runs = self([x for x in pilot for _ in range(2)], itertools.count(1))
        answers = (np.concatenate(self._question.read(own), 1) for _, _, own in runs)
        for a, b in itertools.batched(answers, 2):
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
        # The floor keeps rounding errors from counting as noise.
        return float(np.max(noise / np.maximum(allowed, 1e-24)))

    def _raise_paths(self, pilot: Pilot) -> None:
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
            wanted = int(np.ceil(tried * self._noise(pilot)))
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
                f"intervals by over 10%. Pass a smaller draws={remedy}. If you need only a "
                "forecast's simulated futures, or a mean over both draws and many subjects, "
                "n_paths=1 is enough and is fastest. It is not enough for one subject's mean.",
                skip_file_prefixes=PACKAGE,
            )
