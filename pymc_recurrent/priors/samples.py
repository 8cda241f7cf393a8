"""The values that terms take over the time at risk, from which centres, scales and knots come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from pytensor.tensor import TensorVariable
from scipy import stats

from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.graph.expressions import UNCOMPILED
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.terms import ROW_KINDS, TIME, Term, scalar_terms, term_of
from pymc_recurrent.replay.columns import stacked
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.spells import Spells

FEWEST_MOMENTS = 4000
"""To follow what changes inside a spell, the time at risk is cut into at least this many pieces."""


def moments_in(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Spread moments through some spells. Give each one's spell, and how far through it is."""
    each = -(-FEWEST_MOMENTS // max(size, 1))
    spell = np.repeat(np.arange(size), each)
    # Shifted by a different amount in each spell, since many spells have the same ends.
    shift = (0.5 + spell * (np.sqrt(5) - 1) / 2) % 1
    return spell, (np.tile(np.arange(each), size) + shift) / each


@dataclass(frozen=True, eq=False)
class Sample:
    """Pieces of time at risk.

    Attributes
    ----------
    value : callable
        From a term to its value in each piece.
    subject : ndarray of int
    width, events : ndarray
        Each piece's length, and its share of an event.
    """

    value: Callable[[Term], np.ndarray]
    subject: np.ndarray
    width: np.ndarray
    events: np.ndarray

    def __len__(self) -> int:
        return len(self.width)

    @classmethod
    def _of(
        cls, value: Callable, subject: Any, start: Any, stop: Any, events: Any, timed: bool
    ) -> Self:
        size = len(start)
        piece, share = moments_in(size) if timed else (np.arange(size), np.full(size, 0.5))
        time, each = start[piece] + share * (stop - start)[piece], max(len(piece) / (size or 1), 1)
        values = cache(lambda term: time if term == TIME else value(term)[piece])
        return cls(values, subject[piece], (stop - start)[piece] / each, events[piece] / each)

    @classmethod
    def of_spells(cls, clocks: Sequence[Spells], terms: Sequence[Term]) -> Self:
        """Pool the spells of some clocks, all of which read the `terms`."""
        subject, start, stop, fired = (
            np.concatenate([getattr(spells, name) for spells in clocks])
            for name in ("subject", "start", "stop", "fired")
        )

        def value(term: Term) -> np.ndarray:
            return np.concatenate([spells.value(term) for spells in clocks])

        return cls._of(value, subject, start, stop, fired, TIME in terms)

    @classmethod
    def of_rows(cls, replay: Replay, terms: Sequence[Term]) -> Self:
        """Take the rows in which the `terms` are known, as if nothing had happened before."""
        columns, rows = replay.columns, replay.data.rows
        known = np.ones(len(rows), bool)
        for term in scalar_terms(terms):
            known &= np.isfinite(columns[term]) if term.kind == "col" else columns[term] >= 0
        if not known.any():
            # Refuses, and names what is missing.
            columns.per_subject([term.variable() for term in terms], "A formula")
        rows = rows[known]

        def value(term: Term) -> np.ndarray:
            if term.kind not in ROW_KINDS:
                return np.zeros(len(rows), term.variable().dtype)
            return stacked(term, lambda scalar: columns[scalar][known])

        fired = rows.event != NO_EVENT
        return cls._of(value, rows.subject, rows.start, rows.stop, fired, TIME in terms)

    @cached_property
    def weight(self) -> np.ndarray:
        """Each piece's share of the time at risk."""
        width = self.width if self.width.any() else np.ones(len(self))
        return width / width.sum()

    @cached_property
    def information(self) -> np.ndarray:
        """Each piece's share of what is learned of a hazard, which is mostly learned at events."""
        weights = self.events + self.weight / (self.events.sum() + 1)
        return weights / weights.sum()

    def of(self, expression: TensorVariable) -> np.ndarray:
        """Evaluate an expression that has no model variables."""
        if term := term_of(expression):
            return self.value(term)
        with np.errstate(all="ignore"):
            return np.broadcast_to(Lifter(self.value)(expression).eval(mode=UNCOMPILED), len(self))

    def mean_and_sd(self, values: np.ndarray) -> tuple[float, float]:
        """Summarise some values over the time at risk."""
        # Measured from one of the values, so that equal ones give exactly 0.
        mean = self.weight @ (values - values[0])
        return values[0] + mean, np.sqrt(self.weight @ (values - values[0] - mean) ** 2)

    def sd_of_bulk(self, values: np.ndarray) -> float:
        """Give a standard deviation that no tail can set, by the distances to the median.

        It is that among the events, if that is less. A tail with no events says little of a slope.
        """
        options: Any = {"q": 0.5 - 1e-9, "method": "inverted_cdf"}
        distance = abs(values - np.quantile(values, weights=self.weight, **options))
        # Most values may be the median itself, as doses of 0 are.
        weights = self.weight * (distance > 0)
        if not weights.any():
            return 0.0
        bulk = np.quantile(distance, weights=weights, **options) / stats.norm.ppf(0.75)
        if not (events := self.events.sum()):
            return bulk
        # The bulk counts as one more event.
        squares = self.events @ (values - self.events @ values / events) ** 2 + bulk**2
        return min(bulk, np.sqrt(squares / max(events, 1)))


def quantiles(values: np.ndarray, weights: np.ndarray, interior: int) -> np.ndarray:
    """Give the two extreme values, and distinct ones that cut the weight into equal parts."""
    # The slack keeps a cut that falls exactly between two values from hanging on rounding.
    shares = np.arange(1, interior + 1) / (interior + 1) - 1e-9
    inner = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return np.unique([values.min(), *inner, values.max()])
