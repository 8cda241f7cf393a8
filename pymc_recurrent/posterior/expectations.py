"""Expected counts and state probabilities at each draw, exactly or by simulation."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.special import poch

from pymc_recurrent.posterior.closed_forms import ClosedForm, Prediction, closed_form
from pymc_recurrent.posterior.effort import MOST_PATHS, Simulated
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.posterior.patience import PACKAGE
from pymc_recurrent.processes import GammaFrailty
from pymc_recurrent.simulation.frailty import Frailties
from pymc_recurrent.simulation.kernel import CEILING
from pymc_recurrent.simulation.timeline import Timeline


class Expectations:
    """Predicts for groups of a timeline's subjects.

    The times count from when a subject's open rows begin, or from 0 on the `study_clock`. With
    `each_frailty`, every subject gets one draw of its frailty. Otherwise it is averaged over.
    """

    def __init__(
        self,
        fit: Fit,
        timeline: Timeline,
        times: np.ndarray,
        group: np.ndarray,
        *,
        each_frailty: bool = False,
        study_clock: bool = False,
    ) -> None:
        self._fit, self._timeline, self._group = fit, timeline, group
        self._each_frailty, self._study_clock = each_frailty, study_clock
        self._grid, self._order = np.unique(times.astype(np.float64), return_inverse=True)
        self._frailties = Frailties(timeline)

    def compute(self, fields: Sequence[str], n_paths: int | None, task: str) -> list[np.ndarray]:
        """Give some fields of `Prediction`, by draw, group, event or state, and time."""
        fit, n, exploded = self._fit, len(self._group), 0
        if n_paths is not None and not 1 <= n_paths * n <= max(MOST_PATHS, n):
            raise ValueError(
                f"n_paths must be 1 or more, and at most {MOST_PATHS:,} over all subjects."
            )

        def read(prediction: Prediction) -> list[np.ndarray]:
            return [getattr(prediction, field)[:, self._order].swapaxes(1, 2) for field in fields]

        layout, exact = (self._timeline, self._grid, self._group), None
        if self._is_exact(fields):
            exact = ClosedForm(*layout, "probability" in fields, self._study_clock)
        else:
            simulated = Simulated(fit, *layout, self._each_frailty, self._study_clock)
            simulated.prepare(read, n_paths)
        results: list[np.ndarray] = []
        for draw, values in fit.each(task):
            parts = read(
                exact(values, self._multiplier(values, draw)) if exact else simulated(values, draw)
            )
            results = results or [np.empty((fit.size, *part.shape)) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[draw] = part
            exploded += not all(np.isfinite(part).all() for part in parts)
        if exploded:
            warnings.warn(
                f"In {exploded} of {fit.size} draws a path exploded, passing {CEILING:,} events. "
                "From then on, expected counts are inf and probabilities are NaN.",
                skip_file_prefixes=PACKAGE,
            )
        return results

    def _is_exact(self, fields: Sequence[str]) -> bool:
        timeline = self._timeline
        # A closed form holds a row for each subject and time.
        if len(self._group) * len(self._grid) > MOST_PATHS:
            return False
        form = closed_form(timeline.specification)
        if self._each_frailty or not timeline.specification.frailty:
            return form is not None
        # Only a Poisson count is linear in the frailty, whose mean is known before any record.
        unobserved = len(timeline.open_rows) == len(timeline.data.rows)
        return form == "poisson" and unobserved and "probability" not in fields

    def _multiplier(self, values: Sequence[np.ndarray], draw: int) -> np.ndarray:
        """Give a draw of each subject's frailty to each power, or the mean of that."""
        frailty = self._timeline.specification.frailty
        if self._each_frailty or not frailty:
            return self._frailties.multipliers(values, self._fit.rng(draw))[:, 0]
        spread, power = self._frailties.law(values)
        if isinstance(frailty, GammaFrailty):
            shape = 1 / np.maximum(spread, 1e-12)[:, None]
            mean = np.where(shape + power > 0, poch(shape, power) / shape**power, np.inf)
        else:
            mean = np.exp((spread[:, None] * power) ** 2 / 2)
        return np.hstack([mean, np.ones((len(mean), 1))])
