"""Gather spells into groups with equal parameters, so that each expression is evaluated once."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.data.rows import changes, ranks
from pymc_recurrent.expressions import Lifter, is_zero
from pymc_recurrent.ops.spell_sums import LONGEST_GROUP, Formula, jagged_order, spell_sums
from pymc_recurrent.processes.spells import Spells

POOLING_GAIN = 3
"""Pooling copies the spells, which pays if it leaves this many times fewer groups."""


def add_up(values: Any, index: np.ndarray, size: int) -> TensorVariable:
    """Sum `values` into the bins that `index` names."""
    if np.array_equal(index, np.arange(size)):
        return values
    return pt.zeros(size, "float64")[index].inc(values)


class SpellGroups:
    """Runs of spells that share all their terms. It is the `Groups` that hazard families see.

    Parameters
    ----------
    spells : Spells
    starts, sizes : ndarray
        Where each group's run begins, and its length. The groups may be in any order.
    log_hr : tensor
        The clock's scalar expression.
    """

    def __init__(self, spells: Spells, starts: np.ndarray, sizes: np.ndarray, log_hr: Any) -> None:
        self.spells, self.starts, self.sizes, self.log_hr = spells, starts, sizes, log_hr
        self.heads, self.fired = spells[starts], spells.fired
        self.lift = Lifter(self.heads.value)

    @classmethod
    def by_subject(cls, spells: Spells, log_hr: Any) -> Self:
        """Group neighbouring spells of one subject."""
        new = changes(spells.subject)
        for term in spells.terms:
            new |= changes(spells.value(term))
        starts = np.flatnonzero(new)
        return cls(spells, starts, np.diff(starts, append=len(spells)), log_hr)

    def pooled(self) -> Self | None:
        """Join the equal groups of different subjects, if there are many."""
        pattern = np.zeros(len(self.starts), np.int64)
        for term in self.spells.terms:
            codes, values = pd.factorize(self.heads.value(term))
            pattern, patterns = pd.factorize(pattern * len(values) + codes)
            if len(patterns) * POOLING_GAIN > len(pattern):
                return None
        if len(pattern) < POOLING_GAIN:
            return None
        order = np.argsort(pattern, kind="stable")
        spells = self.spells[
            np.repeat(self.starts[order], self.sizes[order]) + ranks(self.sizes[order])
        ]
        sizes = np.bincount(pattern, self.sizes).astype(np.int64)
        return type(self)(spells, np.cumsum(sizes) - sizes, sizes, self.log_hr)

    def for_kernel(self) -> Self:
        """Cut up long groups, and put the largest first."""
        pieces = -(-self.sizes // LONGEST_GROUP)
        offset = ranks(pieces) * LONGEST_GROUP
        sizes = np.minimum(np.repeat(self.sizes, pieces) - offset, LONGEST_GROUP)
        order = np.argsort(-sizes.astype(np.int8), kind="stable")
        starts = np.repeat(self.starts, pieces) + offset
        return type(self)(self.spells, starts[order], sizes[order], self.log_hr)

    @cached_property
    def group(self) -> np.ndarray:
        """Each spell's group."""
        order = np.argsort(self.starts)
        return np.repeat(order, self.sizes[order])

    @property
    def age_in(self) -> np.ndarray:
        """Each spell's first age."""
        return self.spells.age_in

    @property
    def age_out(self) -> np.ndarray:
        """Each spell's last age."""
        return self.spells.age_out

    @property
    def width(self) -> np.ndarray:
        """Each spell's length."""
        return self.spells.width

    @cached_property
    def events(self) -> np.ndarray:
        """How many of each group's spells ended in an event."""
        return self.sum(self.fired)

    def sum(self, values: Any) -> np.ndarray:
        """Add up a value per spell within each group."""
        return np.bincount(self.group, values, len(self.starts))

    def mean_at_events(self, values: np.ndarray) -> np.ndarray:
        """Average a value per spell over each group's events. A group with none gets 0."""
        return self.sum(np.where(self.fired, values, 0.0)) / np.maximum(self.events, 1)

    def scaled(self, integral: TensorVariable) -> TensorVariable:
        """Multiply a value per group by the clock's hazard ratio."""
        return integral if is_zero(self.log_hr) else integral * pt.exp(self.lift(self.log_hr))

    def fuse(self, formula: Formula, p: Any, q: Any, x: np.ndarray, y: np.ndarray) -> list[Any]:
        """Run the fused kernel. The groups must come from `for_kernel`."""
        runs, group, rank = jagged_order(self.sizes)
        spell = self.starts[group] + rank
        parameters = [self.lift(expression) for expression in (p, q, self.log_hr)]
        return spell_sums(formula, parameters, x[spell], y[spell], runs, group)
