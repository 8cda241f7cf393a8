"""The scale of one clock's data: how often it fired, and at what ages."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt

from pymc_recurrent.data import EventData
from pymc_recurrent.graph.expressions import is_zero
from pymc_recurrent.graph.terms import Term
from pymc_recurrent.priors.samples import moments_in, quantiles
from pymc_recurrent.replay.spells import Spells


@dataclass(frozen=True, eq=False)
class Typical:
    """The numbers to which a clock's default priors are scaled.

    Attributes
    ----------
    ages, weights : ndarray
        The ages at its events, with weight 1 each. Ages at risk are added with a weight of 1 in
        all, which is what is left to go by where there are no events.
    events : float
    log_rate : float or tensor
        The log of its events over its time at risk.
    log_stretch : float or tensor
        The log of the ratio of those ages to the baseline's.
    count : float
        The mean number of earlier events, over the time at risk.
    per_trigger : float
        Its events for each event that excites it.
    """

    ages: np.ndarray
    weights: np.ndarray
    events: float
    log_rate: Any
    log_stretch: Any = 0.0
    count: float = 0.0
    per_trigger: float = 1.0

    @classmethod
    def of_ages(cls, age_in: Any, age_out: Any, fired: np.ndarray, expected: float) -> Self:
        """Measure some spells, in which that many events are `expected`."""
        width, (spell, share) = age_out - age_in, moments_in(len(age_in))
        ages = np.append(age_out[fired], age_in[spell] + share * width[spell])
        weights = np.append(np.ones(fired.sum()), width[spell] / width[spell].sum())
        kept = (ages > 0) & (weights > 0)
        return cls(ages[kept], weights[kept], fired.sum(), np.log(expected / width.sum()))

    @classmethod
    def of_windows(cls, data: EventData, expected: float) -> Self:
        """Go by the data's windows alone, in which some events are `expected`."""
        rows = data.rows[data.rows.stop > data.rows.start]
        if not len(rows):
            return cls.of_ages(np.zeros(1), np.ones(1), np.zeros(1, bool), expected)
        return cls.of_ages(rows.start, rows.stop, np.zeros(len(rows), bool), expected)

    @classmethod
    def of_spells(cls, spells: Spells) -> Self:
        """Measure a clock that ran. Half an event is added, in case it had none."""
        history, events = spells.history, spells.fired.sum()
        typical = cls.of_ages(
            spells.age_in, spells.age_in + spells.width, spells.fired, events + 0.5
        )
        trigger = history.structure.trigger[spells.timer[0]]
        return replace(
            typical,
            count=np.average(spells.value(Term("count")), weights=spells.width),
            per_trigger=(events + 1) / (np.count_nonzero(history.event == trigger) + 1),
        )

    def without(self, log_hr: Any, log_time_ratio: Any) -> Self:
        """Describe the baseline, given the typical values of the clock's effects."""
        typical = self if is_zero(log_hr) else replace(self, log_rate=self.log_rate - log_hr)
        if is_zero(log_time_ratio):
            return typical
        return replace(
            typical, log_rate=typical.log_rate + log_time_ratio, log_stretch=log_time_ratio
        )

    def _on_baseline(self, age: Any) -> Any:
        return age if isinstance(self.log_stretch, float) else age * pt.exp(-self.log_stretch)

    @property
    def log_age(self) -> Any:
        """The mean log age at events, with one more event at the greatest age.

        With few events, an earlier age would let a large shape make the exposure soar.
        """
        ages = np.append(self.ages[self.weights == 1], self.ages.max())
        return np.log(ages).mean() - self.log_stretch

    @property
    def log_exposure(self) -> Any:
        """The log of the hazard that the crude rate would build up by that age."""
        return self.log_rate + self.log_age

    @property
    def mean_age(self) -> Any:
        """The mean age."""
        return self._on_baseline(np.average(self.ages, weights=self.weights))

    @property
    def sd_age(self) -> Any:
        """The ages' standard deviation."""
        return self._on_baseline(np.sqrt(np.cov(self.ages, aweights=self.weights, ddof=0)))

    def knots(self) -> np.ndarray:
        """Cut the ages into pieces with equal numbers of events: more pieces for more events."""
        knots = quantiles(self.ages, self.weights, int(np.clip(np.cbrt(self.events), 1, 8)))
        # A clock that runs from age 0 has no age exactly there.
        starts_at_zero = knots[0] < 0.01 * knots[-1]
        return np.append(0.0, knots[1:]) if starts_at_zero else knots
