"""The scale of one clock's data: how often it fired, and at what ages."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt

from pymc_recurrent.data import EventData
from pymc_recurrent.graph.expressions import is_zero
from pymc_recurrent.graph.terms import Term
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre
from pymc_recurrent.priors.samples import moments_in, quantiles
from pymc_recurrent.replay.spells import Spells

QUANTILES = 4


def _binned(age_in: Any, age_out: Any, fired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut the ages at risk into bins, with most edges among the events and the greatest ages."""
    ran = age_out > age_in
    first, last, levels = age_in[ran], age_out[ran], np.linspace(0, 1, QUANTILES)
    among = [np.quantile(x, levels) for x in (first, last, age_out[fired & ran]) if len(x)]
    edges = np.unique([*np.concatenate(among), *np.quantile(last, [0.9, 0.99])])
    # Edges that differ only by rounding would leave a bin with no digits.
    edges = edges[np.append(np.diff(edges) > 1e-9 * edges[1:], True)]
    spent = [np.clip(edge - first, 0, last - first).sum() for edge in edges]
    return edges, np.diff(spent) / spent[-1]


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
    edges, shares : ndarray
        Some ages, and the share of the time at risk that is spent between each two.
    ends : ndarray
        The ages at events, and at the ends of the other spells that outlast half of them.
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
    edges: np.ndarray
    shares: np.ndarray
    ends: np.ndarray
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
        log_rate, bins = np.log(expected / width.sum()), _binned(age_in, age_out, fired)
        oldest = age_out.max()
        ends = age_out[fired | (age_out >= (np.median(age_out[fired]) if fired.any() else oldest))]
        ends = ends[ends > 0] if (ends > 0).any() else np.array([oldest])
        return cls(ages[kept], weights[kept], fired.sum(), log_rate, *bins, ends)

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
        """The log of the age at which the data best fix the hazard's level, whatever its shape."""
        return np.log(self.ends).mean() - self.log_stretch

    @property
    def log_mean_age(self) -> Any:
        """The same for a family whose level follows the mean time, and not the mean log."""
        return np.log(self.ends.mean()) - self.log_stretch

    @property
    def log_exposure(self) -> Any:
        """The log of the hazard that the crude rate would build up by that age."""
        return self.log_rate + self.log_age

    def log_weibull_scale(self, shape: Any) -> Any:
        """Give the scale at which a Weibull hazard has as many events as the crude rate."""
        last, density = self.edges[-1], self.shares / np.diff(self.edges)
        # The hazard's integral up to each edge counts by how many leave the risk set there.
        leaving, is_positive = -np.diff(density, prepend=0, append=0), self.edges > 0
        powers = pt.exp(shape * np.log(self.edges[is_positive] / last))
        log_mean_hazard = pt.log(pt.sum(powers * leaving[is_positive] * last))
        log_age = np.log(last) - self.log_stretch
        return log_age + (log_mean_hazard - log_age - self.log_rate) / shape

    def log_gompertz_rate(self, shape: Any) -> Any:
        """Give the rate at which a Gompertz hazard has about as many events as the crude rate."""
        nodes, weights = gauss_legendre(2)
        ages = self.edges[:-1, None] + np.diff(self.edges)[:, None] * nodes
        with np.errstate(divide="ignore"):
            logs = np.log(self.shares[:, None] * weights).ravel()
        is_used = np.isfinite(logs)
        rises = shape * self._on_baseline(ages.ravel()[is_used])
        return self.log_rate - pt.logsumexp(rises + logs[is_used])

    @property
    def sd_age(self) -> Any:
        """The standard deviation of the ages at events. With few, that at risk counts too."""
        overall = np.sqrt(np.cov(self.ages, aweights=self.weights, ddof=0) / (self.events + 1))
        at_events = self.ages[self.weights == 1].std() if self.events else 0
        return self._on_baseline(max(at_events, overall))

    def knots(self) -> np.ndarray:
        """Cut the ages into pieces with equal numbers of events: more pieces for more events."""
        knots = quantiles(self.ages, self.weights, int(np.clip(np.cbrt(self.events), 1, 8)))
        # A clock that runs from age 0 has no age exactly there.
        starts_at_zero = knots[0] < 0.01 * knots[-1]
        return np.append(0.0, knots[1:]) if starts_at_zero else knots
