"""How long a subject would have been followed, had its path not ended.

It takes the end of the most alike subject who was still followed then. If that one's path ended
too, it goes on to the next most alike. Among equals, that is a draw from the reverse Kaplan-Meier
estimate of censoring.
"""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.replay.replay import Replay

MOST_LEVELS, MOST_DONORS = 50, 20_000
UNCENSORED = 10
"""If every path was followed to its end, a new one is for this many times the longest."""


def traits_of(replay: Replay) -> np.ndarray:
    """Give each subject's entry, and its first value of each covariate that the process reads."""
    data, rows = replay.data, replay.data.rows
    ids = "subject", data.covariates.subject_column
    terms = [term for term in replay.specification.row_terms if term.label not in ids]
    columns = [rows.start[rows.first], *(replay.columns[term][rows.first] for term in terms)]
    return np.nan_to_num(np.column_stack(columns), nan=-np.inf)


def _expected_ends(traits: np.ndarray, last: np.ndarray, censored: np.ndarray) -> tuple[Any, bool]:
    """Predict each end from the traits, by the censored records. Also tell if that is exact."""
    plain, bends = [np.ones(len(last))], []
    for trait in traits.T:
        known = np.isfinite(trait)
        if known.any() and (spread := trait[known].std()):
            plain.append(np.where(known, trait - trait[known].mean(), 0) / spread)
            levels, rank = np.unique(trait), rankdata(trait) / len(trait)
            bends += [trait == x for x in levels] if len(levels) <= MOST_LEVELS else [rank, rank**2]
    # A study ends at one time, or a set time after a date such as entry. Try the simplest first.
    for columns in (plain[:1], *([plain[0], x] for x in plain[1:]), plain + bends):
        design = np.column_stack(columns)
        weights, _, rank, _ = np.linalg.lstsq(design[censored], last[censored])
        expected = design @ weights
        is_tested = len(np.unique(traits[censored], axis=0)) > rank or len(columns) == 1
        if is_tested and np.allclose(expected[censored], last[censored], 1e-10, 0):
            return expected, True
    return expected, False


@cached()
def _ends_of_alike(own: Any, since: Any, place: Any, donors: Any) -> Any:
    """Search outwards from each subject's `place` among the donors, who are in order of score."""
    score, entry, last, is_censored = donors
    ends, latest = np.full(len(own), np.nan), last[is_censored].max()
    for k in range(len(own)):
        below, above, time = place[k] - 1, place[k], since[k]
        while time <= latest and (below >= 0 or above < len(score)):
            if above == len(score) or (
                below >= 0 and own[k] - score[below] < score[above] - own[k]
            ):
                j, below = below, below - 1
            else:
                j, above = above, above + 1
            if entry[j] < time <= last[j]:
                time = last[j]
                if is_censored[j]:
                    ends[k] = time
                    break
    return ends


def _inferred(traits: np.ndarray, last: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """Give an end of follow-up for each subject whose path has `ended`."""
    entry, rng = traits[:, 0], np.random.default_rng(0)
    censored = ~ended & (last > entry)
    if not censored.any():
        return np.full(ended.sum(), UNCENSORED * last.max())
    score, is_exact = _expected_ends(traits, last, censored)
    if is_exact and (score >= last * (1 - 1e-10)).all():
        return score[ended].round(11 - int(np.log10(last.max())))
    # Rounded, so that equal traits are tied, and a tie is broken at random.
    score = np.round(score / last.max(), 9)
    donors = rng.permutation(len(last))
    donors = np.union1d(donors[:MOST_DONORS], donors[censored[donors]][:1])
    donors = donors[np.lexsort((rng.random(len(donors)), score[donors]))]
    low, high = (np.searchsorted(score[donors], score[ended], side) for side in ("left", "right"))
    table = score[donors], entry[donors], last[donors], censored[donors]
    ends = _ends_of_alike(score[ended], last[ended], rng.integers(low, high + 1), table)
    return np.nan_to_num(ends, nan=last.max())


def planned_ends(replay: Replay, ended: np.ndarray) -> np.ndarray:
    """Give when each record would have stopped, had some not `ended`. It is the same each time."""
    data = replay.data
    last = data.rows.stop[data.rows.last]
    ends = np.where(ended, data.enrolment.follow_up, last)
    if np.isnan(ends).any():
        inferred = _inferred(traits_of(replay), last, ended)
        ends[ended] = np.where(np.isnan(ends[ended]), inferred, ends[ended])
    return np.maximum(ends, last)
