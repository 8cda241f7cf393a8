"""How long a subject would have been followed, had its path not ended."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from pymc_recurrent.data.problems import Problems
from pymc_recurrent.replay.replay import Replay

CLEAR_SCORE = 4.0
"""A log-rank score, in standard errors, that shows censoring to depend on something."""
MOST_STRATA, FEW_LEVELS, FEWEST_IN_A_HALF = 50, 20, 50
AGREEMENT = 0.05
"""Two readings of the censoring agree if their total times at risk are within this share."""


class Records(NamedTuple):
    """Each subject's entry and last stop, whether its path had ended then, and its traits.

    The traits are the entry time, and the first value of each covariate that the process reads.
    """

    entry: np.ndarray
    last: np.ndarray
    ended: np.ndarray
    traits: np.ndarray

    @classmethod
    def of(cls, replay: Replay, ended: np.ndarray) -> "Records":
        """Read them from some data."""
        data, rows = replay.data, replay.data.rows
        ids, entry = ("subject", data.covariates.subject_column), rows.start[rows.first]
        terms = [term for term in replay.specification.row_terms if term.label not in ids]
        traits = np.column_stack([entry, *(replay.columns[term][rows.first] for term in terms)])
        traits = np.nan_to_num(traits, nan=-np.inf)
        return cls(entry, rows.stop[rows.last], ended, traits)

    def only(self, which: np.ndarray) -> "Records":
        """Keep some subjects."""
        return Records(*(x[which] for x in self))

    def dependence(self) -> np.ndarray:
        """Score how much censoring depends on each trait, in standard errors."""
        censored, scores = ~self.ended & (self.last > self.entry), []
        inside = self.last > self.entry
        times, leaving = self.last[censored], np.argsort(self.last[inside])
        entering = np.argsort(self.entry[inside])
        entered = np.searchsorted(self.entry[inside][entering], times)
        left = np.searchsorted(self.last[inside][leaving], times)

        def mean_at_risk(x: np.ndarray) -> np.ndarray:
            came, went = (
                np.append(0.0, x[inside][order].cumsum()) for order in (entering, leaving)
            )
            return (came[entered] - went[left]) / (entered - left)

        for trait in self.traits.T:
            levels, rank = np.unique(trait), rankdata(trait) / len(trait) - 0.5
            # Test for a trend, for a U shape, and for each label against the rest.
            contrasts = [
                rank,
                abs(rank),
                *(trait == x for x in levels if len(levels) <= MOST_STRATA),
            ]
            best = 0.0
            for x in (np.asarray(x, float) for x in contrasts):
                residual = x[censored] - (mean := mean_at_risk(x))
                variance = max((residual**2).sum(), (mean_at_risk(x**2) - mean**2).sum(), 1e-9)
                best = max(best, abs(residual.sum()) / np.sqrt(variance))
            scores.append(best)
        return np.array(scores)

    def censoring_times(self, exponentials: np.ndarray) -> np.ndarray:
        """Turn unit exponentials into times at or after `last`, by the reverse Kaplan-Meier law."""
        entry, last, inside = self.entry, self.last, self.last > self.entry
        times, censored = np.unique(last[~self.ended & inside], return_counts=True)
        staying = np.searchsorted(np.sort(entry[inside]), times)
        staying -= np.searchsorted(np.sort(last[inside]), times, "right")
        share = np.minimum(censored / (staying + censored), 1 - 1e-12)
        total = np.append(0.0, np.cumsum(-np.log1p(-share)))
        needed = total[np.searchsorted(times, last)] + exponentials
        return np.append(times, last.max())[np.searchsorted(total[1:], needed)]


def _inferred(records: Records, exponentials: np.ndarray) -> np.ndarray:
    """Draw the end of each subject's follow-up, or give NaN where the records do not show it.

    A study may end at a time on its clock, or some time after each entry. Each reading holds only
    if censoring, measured that way, is unrelated to the traits. Failing both, a trait splits
    the subjects: by its values if it has few, or else at its median if they all entered together.
    """
    entry, last, ended, traits = records
    censored, result = ~ended & (last > entry), np.full(len(entry), np.nan)
    if not (censored.any() and ended.any()):
        return result
    readings, scores, step = [], [], 1e-12 * last.max()
    for zero in [0 * entry, entry][: 1 + (np.ptp(entry) > 0)]:
        # Rounded, so that equal lengths of follow-up stay tied after a subtraction.
        own = Records(
            np.round((entry - zero) / step), np.round((last - zero) / step), ended, traits
        )
        ends = zero + step * own.censoring_times(exponentials)
        common = own.last[censored] == own.last.max()
        if common.all() and len(np.unique(entry[censored])) > 1:
            return ends
        scores.append(own.dependence())
        if scores[-1].max() < CLEAR_SCORE:
            readings.append(ends)
    if readings:
        at_risk = [(np.where(ended, ends, last) - entry).sum() for ends in readings]
        return readings[0] if np.ptp(at_risk) <= AGREEMENT * max(at_risk) else result
    sizes = np.array([len(np.unique(trait)) for trait in traits.T])
    can_halve = np.ptp(entry) == 0 and len(entry) >= 2 * FEWEST_IN_A_HALF
    score = np.where((sizes <= MOST_STRATA) | can_halve, np.min(scores, axis=0), 0)
    if score.max() >= CLEAR_SCORE:
        trait = traits[:, score.argmax()]
        if sizes[score.argmax()] > (FEW_LEVELS if can_halve else MOST_STRATA):
            trait = rankdata(trait) > (len(trait) + 1) / 2
        for stratum in trait == np.unique(trait)[:, None]:
            result[stratum] = _inferred(records.only(stratum), exponentials[stratum])
    return result


def planned_ends(replay: Replay, ended: np.ndarray) -> np.ndarray:
    """Give when each record would have stopped, had some not `ended`. It is the same each time."""
    data = replay.data
    last = data.rows.stop[data.rows.last]
    ends = np.where(ended, data.enrolment.follow_up, last)
    if np.isnan(ends).any():
        exponentials = np.random.default_rng(0).exponential(size=len(last))
        ends = np.where(np.isnan(ends), _inferred(Records.of(replay, ended), exponentials), ends)
        problems = Problems(data.subjects)
        problems.add(
            "unknown follow-up",
            np.isnan(ends),
            None,
            lambda i: (
                f"has a path that ends at time {last[i]}, and the censored records do not show how "
                "long it would have been followed otherwise, which a simulation needs"
            ),
            "When reading the data, pass follow_up=: the planned end, as a time or a column.",
        )
        problems.raise_if_any()
    return np.maximum(ends, last)
