"""The group effects of a formula, such as (1 | center)."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import positions
from pymc_recurrent.graph.names import portable
from pymc_recurrent.graph.terms import index
from pymc_recurrent.priors import scaled
from pymc_recurrent.priors.parts import Factor
from pymc_recurrent.priors.samples import Sample
from pymc_recurrent.priors.variables import Variables

WELL_INFORMED = 3
"""With this many events for each group, a plain non-centred effect samples more slowly."""
MOST_EMPTY = 10_000
"""The most pairs of labels that may have an effect, but no subject."""


def _dim_of(factor: Factor, data: EventData, variables: Variables) -> str:
    """Use the model's coordinate of the column's name if it will do, or else add one."""
    model, is_subject = variables.model, factor.name == data.covariates.subject_column
    name = "subject" if is_subject else factor.name
    name = name if name in model.coords else portable(name)
    if name in model.coords:
        if (positions(factor.levels, model.coords[name] or ()) >= 0).all():
            return name
    elif variables.is_free(name) and name not in ("chain", "draw"):
        model.add_coord(name, factor.levels)
        return name
    return variables.dim(f"{factor.name}_level", factor.levels)


class Grouping:
    """The groups that one column makes, or several columns together."""

    def __init__(
        self, factors: list[Factor], sample: Sample, data: EventData, variables: Variables
    ) -> None:
        self.name = ":".join(factor.name for factor in factors)
        codes = np.column_stack([sample.of(factor.index) for factor in factors])
        used = len(np.unique(codes, axis=0)) if len(factors) > 1 else len(factors[0].levels)
        # Where each patient is in one centre, the patient alone names the group.
        alone = [x for x, own in zip(factors, codes.T, strict=True) if len(np.unique(own)) == used]
        self._factors = alone[-1:] or factors
        self._dims = [_dim_of(factor, data, variables) for factor in self._factors]
        coords = [variables.model.coords[dim] for dim in self._dims]
        self._shape = tuple(map(len, coords))
        self._places = [positions(x.levels, y) for x, y in zip(self._factors, coords, strict=True)]
        self._indices = tuple(map(index, (x.name for x in self._factors), self._dims))
        if len(self._shape) > 1 and np.prod(self._shape) - used > MOST_EMPTY:
            raise DataError(
                f"Only {used:,} of the {np.prod(self._shape):,} groups of {self.name} have "
                "subjects. Join the labels in one column, and group by that."
            )

    def totals(self, sample: Sample, values: np.ndarray) -> np.ndarray:
        """Add up a value for each piece within each group."""
        pairs = zip(self._places, self._factors, strict=True)
        cell = np.ravel_multi_index([own[sample.of(x.index)] for own, x in pairs], self._shape)
        return np.bincount(cell, values, np.prod(self._shape)).reshape(self._shape)

    def is_well_informed(self, sample: Sample) -> bool:
        """Tell whether the data say much of each group's effect."""
        return bool(sample.events.sum() >= WELL_INFORMED * np.prod(self._shape))

    def effects(
        self, word: str, sd: Any, slope: np.ndarray, sample: Sample, variables: Variables
    ) -> TensorVariable:
        """Add an effect for each group. `sd` is a prior, and `slope` is what they multiply."""
        information = None
        if self.is_well_informed(sample):
            information = self.totals(sample, sample.events * slope**2)
        prior = scaled.Normal.rv_op(0, variables.random(f"{word}_sd", sd))
        return variables.random(word, prior, *self._dims, information=information)

    def own(self, effects: TensorVariable) -> TensorVariable:
        """Give the effect of a subject's own group."""
        return effects[self._indices]

    def mean(self, effects: TensorVariable, sample: Sample) -> list[TensorVariable]:
        """Average the effects, if they are known well enough to trade off against the baseline."""
        if not self.is_well_informed(sample):
            return []
        return [pt.sum(effects * self.totals(sample, sample.information))]
