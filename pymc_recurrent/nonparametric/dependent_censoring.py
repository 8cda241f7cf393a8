"""Whether censoring depends on the subjects' traits."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

CLEAR_SCORE = 4.0
"""A log-rank score, in standard errors, that shows censoring to depend on something."""
MOST_STRATA = 50


class Records(NamedTuple):
    """Each subject's entry and last stop, whether its path had ended then, and its traits."""

    entry: np.ndarray
    last: np.ndarray
    ended: np.ndarray
    traits: np.ndarray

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
