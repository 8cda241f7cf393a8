"""Gather spells into groups with equal parameters, so that each expression is evaluated once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.data.rows import changes, ranks
from pymc_recurrent.graph.expressions import is_zero
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.permute import permuted
from pymc_recurrent.graph.terms import Term, scalar_terms, terms_in
from pymc_recurrent.hazards import Hazard
from pymc_recurrent.ops.spell_sums import LONGEST_GROUP, FusedFormula, jagged_order, spell_sums
from pymc_recurrent.replay.spells import Spells

POOLING_GAIN = 3
"""Pooling copies the spells, so it is done only if it divides the groups by at least this."""


def add_up(values: Any, index: np.ndarray, size: int) -> TensorVariable:
    """Sum `values` into the bins that `index` names."""
    if len(index) == size and np.bincount(index, minlength=size).all():
        return permuted(pt.specify_shape(values, size), np.argsort(index))
    return pt.zeros(size, "float64")[index].inc(values)


class SubjectTerms:
    """The terms that keep one value through each subject's spells of a clock."""

    def __init__(self, spells: Spells) -> None:
        new = changes(spells.subject)
        self.heads = spells[new]
        self.fixed = {t for t in spells.terms if not (changes(spells.value(t)) & ~new).any()}

    def position(self, spells: Spells) -> np.ndarray:
        """Find the subjects of some of those spells among the `heads`."""
        return np.searchsorted(self.heads.period, spells.period, "right") - 1

    def value(self, term: Term) -> np.ndarray | None:
        """Give a term's value for each subject, if it has one."""
        return (
            self.heads.value(term)
            if self.fixed.issuperset(scalar_terms([term]) or [term])
            else None
        )


@dataclass(frozen=True, eq=False)
class SpellGroups:
    """Runs of spells that share all their terms. It is the `Groups` that hazard families see.

    Attributes
    ----------
    spells : Spells
    starts, sizes : ndarray
        Where each group's run begins, and its length. The groups may be in any order.
    log_hr : tensor
        The clock's scalar expression.
    subjects : SubjectTerms, optional
        What can be evaluated once for each subject.
    total : bool
        Only the sum over all groups is wanted.
    frail : bool
        The integral is wanted for each subject, even with `total`.
    """

    spells: Spells
    starts: np.ndarray
    sizes: np.ndarray
    log_hr: Any
    subjects: SubjectTerms | None = None
    total: bool = False
    frail: bool = False

    @classmethod
    def by_subject(cls, spells: Spells, log_hr: Any, subjects: SubjectTerms) -> Self:
        """Group neighbouring spells of one subject."""
        new = changes(subjects.position(spells))
        for term in set(spells.terms) - subjects.fixed:
            new |= changes(spells.value(term))
        starts = np.flatnonzero(new)
        return cls(spells, starts, np.diff(starts, append=len(spells)), log_hr, subjects)

    @cached_property
    def heads(self) -> Spells:
        """The first spell of each group."""
        return self.spells[self.starts]

    def lifter(self, fine: Mapping[Any, Any] | None = None, group: Any = None) -> Lifter:
        """Make a lifter to the groups, or on to points within them."""
        subjects = self.subjects
        if subjects is None or len(self.starts) < 1.5 * len(subjects.heads):
            return Lifter(self.heads.value, fine, group)
        return Lifter(
            self.heads.value, fine, group, (subjects.value, subjects.position(self.heads))
        )

    @cached_property
    def lift(self) -> Lifter:
        """Evaluates a scalar expression in each group."""
        return self.lifter()

    @property
    def fired(self) -> np.ndarray:
        """Mark the spells that ended in an event."""
        return self.spells.fired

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
        return replace(
            self, spells=spells, starts=np.cumsum(sizes) - sizes, sizes=sizes, subjects=None
        )

    def for_kernel(self) -> Self:
        """Cut up long groups, and put the largest first."""
        pieces = -(-self.sizes // LONGEST_GROUP)
        offset = ranks(pieces) * LONGEST_GROUP
        sizes = np.minimum(np.repeat(self.sizes, pieces) - offset, LONGEST_GROUP)
        order = np.argsort(-sizes.astype(np.int8), kind="stable")
        starts = np.repeat(self.starts, pieces) + offset
        return replace(self, starts=starts[order], sizes=sizes[order])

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

    def linear_log_hazard(self, hazard: Hazard, x: np.ndarray, to_age: Any) -> TensorVariable:
        """Sum over each group's events a log hazard that is linear in x, from the mean of x."""
        if self.total and not terms_in(hazard.expressions()):
            events = self.fired.sum()
            return events * hazard.log_hazard(to_age(x @ self.fired / max(events, 1)))
        return self.events * hazard.mapped(self.lift).log_hazard(to_age(self.mean_at_events(x)))

    def scaled(self, integral: TensorVariable) -> TensorVariable:
        """Multiply a value per group by the clock's hazard ratio."""
        return integral if is_zero(self.log_hr) else integral * pt.exp(self.lift(self.log_hr))

    def fuse(
        self, formula: FusedFormula, p: Any, q: Any, x: np.ndarray, y: np.ndarray
    ) -> list[Any]:
        """Run the fused kernel. The groups must come from `for_kernel`."""
        runs, group, rank = jagged_order(self.sizes)
        spell = self.starts[group] + rank
        parameters = [self.lift(expression) for expression in (p, q, self.log_hr)]
        return spell_sums(
            formula,
            parameters,
            x[spell],
            y[spell],
            runs,
            group,
            total=self.total and not self.frail,
        )
