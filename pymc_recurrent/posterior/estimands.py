"""What a model expects of the nonparametric estimates, on the risk sets of its own data."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.nonparametric.dependent_censoring import CLEAR_SCORE, Records
from pymc_recurrent.posterior.expectations import expectations
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.posterior.markov import follow_chain
from pymc_recurrent.posterior.question import Question
from pymc_recurrent.posterior.residuals import expected_over_time
from pymc_recurrent.posterior.starts import start
from pymc_recurrent.simulation.follow_up import traits_of

FEWEST_STEPS, MOST_STEPS, CELLS = 40, 400, 20_000
"""Risk sets are averaged within steps of time: more of them where there are few subjects."""


class Estimands:
    """For groups of the fitted subjects. Results are by draw, group, event or state, and time."""

    def __init__(self, fit: Fit, group: np.ndarray, times: np.ndarray) -> None:
        self._fit, self._group, self._times = fit, group, times
        self._replay = fit.observation.replay
        history = self._replay.history
        self._walk = history.walk
        rows = replace(fit.data.rows, event=history.event, state=history.walk.state)
        self._rows = rows[~history.walk.over]
        windows = self._rows.windows(np.zeros(len(self._rows), bool))
        steps = int(np.clip(CELLS // len(group), FEWEST_STEPS, MOST_STEPS))
        ends = np.unique([windows.start, windows.stop])
        ends = ends[np.linspace(0, len(ends) - 1, min(len(ends), steps)).round().astype(int)]
        edges = np.concatenate([np.linspace(0, times[-1], steps + 1), times, ends])
        self._edges = np.unique(edges[edges <= times[-1]])
        self._read = np.searchsorted(self._edges, times)

    def are_curves(self, counts: bool) -> bool:
        """Tell whether the estimator's target is simply `mean_cumulative` or `state_occupancy`."""
        fit, rows = self._fit, self._fit.data.rows
        first, values = changes(rows.subject), np.nan_to_num(fit.observation.observed.arrays.values)
        if not np.where(first, rows.start == 0, rows.continues()).all():
            return False
        # A curve would also follow measurements from after the end of a record.
        measured = fit.data.covariates.later is not None
        if measured or fit.specification.structure.actions_read:
            return False
        if (values != values[rows.first][rows.subject]).any():
            return False
        anew = start(fit, 0.0, None, float(self._times[-1]), None)
        same_entry = (
            np.array_equal(a, b, True) for a, b in zip(anew.entry, self._replay.entry, strict=True)
        )
        if not all(same_entry):
            return False
        traits = np.column_stack([traits_of(self._replay), anew.entry.state])
        records = Records(rows.start[rows.first], rows.stop[rows.last], self._walk.ended, traits)
        for own in (records.only(self._group == k) for k in range(self._group.max() + 1)):
            alike = (own.traits == own.traits[0]).all() or np.ptp(own.last) == 0
            # If paths can end, only a clear dependence of censoring on the traits counts.
            if not alike and (
                (counts and not self._can_end) or own.dependence().max() > CLEAR_SCORE
            ):
                return False
        return True

    @property
    def _can_end(self) -> bool:
        return bool(self._fit.specification.structure.ends_path().any() or self._walk.ended.any())

    def _scale(self, rows: Rows, cell: np.ndarray, cells: int) -> np.ndarray:
        """Give one over the mean number at risk while there is anyone, by step and cell of rows."""
        result = np.zeros((len(self._edges), cells))
        for k in np.unique(cell):
            own = rows[cell == k]
            moments = np.unique(np.concatenate([own.start, own.stop, self._edges]))
            moments = moments[moments <= self._edges[-1]]
            came, went = (
                np.searchsorted(np.sort(t), moments[:-1], "right") for t in (own.start, own.stop)
            )
            step, width = np.searchsorted(self._edges, moments[1:]), np.diff(moments)
            anyone, everyone = (
                np.bincount(step, width * x, len(result)) for x in (came > went, came - went)
            )
            result[:, k] = anyone / np.where(everyone > 0, everyone, 1)
        return result

    def mean_counts(self, final: Any, n_paths: int | None) -> np.ndarray:
        """Expect `nelson_aalen`, where the events marked in `final` end a path."""
        fit, group, rows = self._fit, self._group, self._rows
        if not self._can_end:
            # The windows are fixed in advance, so the observed events need play no part.
            timeline = fit.observation.windows
            end = self._edges[-1]
            own = timeline.data.rows
            own = own[(own.start < end) | changes(own.subject)]
            timeline = timeline.with_rows(
                replace(own, stop=np.clip(end, own.start, own.stop)), open_rows=True
            )
            timeline = replace(timeline, zero=np.zeros(len(group)))
            question = Question(timeline, ["events"], self._edges, group)
            (mean,) = expectations(fit, question, n_paths, "mean_cumulative")
            scale = self._scale(rows, group[rows.subject], group.max() + 1) * np.bincount(group)
            with np.errstate(invalid="ignore"):
                return (np.diff(mean, prepend=0) * scale.T[:, None]).cumsum(-1)[..., self._read]
        target = np.where(final, 1, 0)[None]
        exposure, _, alive = self._chains(
            np.zeros_like(rows.state),
            np.eye(len(final))[None],
            target,
            np.eye(2)[np.zeros(group.max() + 1, int)],
        )
        return (exposure * alive[..., :1]).cumsum(2)[:, :, self._read].swapaxes(2, 3)

    def occupancy(self, initial: np.ndarray) -> np.ndarray:
        """Expect `aalen_johansen`, which starts from the shares `initial` by group and state."""
        structure, rows, n = self._fit.specification.structure, self._rows, initial.shape[1]
        history = self._replay.history
        after, fired = history.after(self._walk.state, self._walk.final), history.event != NO_EVENT
        shares = structure.destinations(self._walk.state[fired], history.event[fired], after[fired])
        sources, targets = np.nonzero(shares.any(1))
        own = sources == np.arange(n)[:, None]
        to_timers = shares[:, :, targets] * own[:, None]
        end = self._chains(rows.state, to_timers, np.where(own, targets, -1), initial)[1]
        return end[:, :, self._read].swapaxes(2, 3)

    def _chains(
        self, source: np.ndarray, to_timers: np.ndarray, target: np.ndarray, initial: np.ndarray
    ) -> list[np.ndarray]:
        """Run each group's chain at the mean fitted intensities of those at risk in each `source`.

        `to_timers` shares out each source's events among the timers. Give the exposures, and the
        occupancy at the end of each step and on average, by draw, group and step.
        """
        fit, rows, groups, steps = self._fit, self._rows, len(initial), len(self._edges)
        cell, cells = self._group[rows.subject] * len(to_timers) + source, groups * len(to_timers)
        scale, first = self._scale(rows, cell, cells), np.arange(groups * steps) % steps == 0
        by_row = np.zeros(len(fit.data.rows), int)
        by_row[~self._walk.over] = cell
        results = []
        for expected in expected_over_time(fit, self._edges, by_row, cells):
            rates = (expected * scale[..., None]).reshape(steps, groups, len(to_timers), -1)
            exposure = (
                np.einsum("tgse,sek->gtk", rates, to_timers).reshape(groups * steps, -1).copy()
            )
            results.append((exposure, *follow_chain(first, initial, exposure, target)))
        return [np.reshape(x, (fit.size, groups, steps, -1)) for x in zip(*results, strict=True)]
