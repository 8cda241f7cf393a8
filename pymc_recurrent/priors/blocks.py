"""The coefficients of one product of a formula, as a table with an axis for each part."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse

from pymc_recurrent.graph.expressions import UNCOMPILED
from pymc_recurrent.graph.formulas import Part, Product
from pymc_recurrent.graph.terms import TIME, terms_in
from pymc_recurrent.priors.parts import Factor, Numbers
from pymc_recurrent.priors.samples import Sample
from pymc_recurrent.priors.variables import Variables

REMOTE = 25
"""A column whose mean is more standard deviations than this from 0 is remote."""


@dataclass(frozen=True, eq=False)
class Axis:
    """A part, and how it varies over the time at risk.

    Attributes
    ----------
    means : ndarray
        Each level's share, or each number's mean.
    spread : float
        A large difference: 1 between levels, the distance between two values, or two standard
        deviations of the bulk of the values. It is 0 for a part that never varies.
    reach : float
        The same, with any outliers.
    centre : tensor, optional
        A number's value in the reference subject. For a basis that is 0.
    """

    part: Factor | Numbers
    means: np.ndarray
    spread: float
    reach: float
    centre: TensorVariable | None = None

    @property
    def has_levels(self) -> bool:
        """It is a factor, or is true or false."""
        return isinstance(self.part, Factor) or self.part.is_logical

    def as_factor(self) -> "Axis":
        """Give a logical part a level for each value."""
        assert isinstance(self.part, Numbers)
        return Axis(self.part.as_factor(), np.append(1 - self.means, self.means), 1.0, 1.0)

    def centred(self) -> "Axis":
        """Measure a number from its value in the reference subject."""
        if self.centre is None:
            return self
        part = Numbers(self.part.name, [self.part.expressions[0] - self.centre])
        means = self.means - self.centre.eval(mode=UNCOMPILED)
        return Axis(part, means, self.spread, self.reach, pt.constant(np.float64(0)))


def axis_of(part: Factor | Numbers, sample: Sample, variables: Variables) -> Axis:
    """Measure a part."""
    values = sample.of(part.expressions[0])
    if isinstance(part, Factor):
        shares = np.bincount(values, sample.weight, len(part.levels))
        return Axis(part, shares, float(len(part.levels) > 1), 1.0)
    if part.is_basis:
        spread = 2 * np.sqrt(len(part.expressions))
        return Axis(part, np.zeros(len(part.expressions)), spread, spread)
    (mean, sd), low, high = sample.mean_and_sd(values), values.min(), values.max()
    two_valued = ((values == low) | (values == high)).all()
    centre = variables.fixed(f"{part.name}_centre", low if two_valued else mean)[0]
    if two_valued:
        return Axis(part, np.array([mean]), high - low, high - low, centre)
    return Axis(part, np.array([mean]), 2 * min(sd, sample.sd_of_bulk(values)), 2 * sd, centre)


class Block:
    """One product. Cells of its table that the `earlier` products account for are fixed at 0.

    Attributes
    ----------
    product : Product
    axes : list of Axis
    contrasted : list of bool
        The factors whose levels are set against their reference level.
    position : ndarray of int
        Each cell's position among the coefficients, or -1.
    """

    def __init__(
        self, product: Product, axes: dict[Part, Axis], earlier: Sequence[Product]
    ) -> None:
        self.product, self.axes = product, [axes[part] for part in product.parts]
        factors = {part for part, axis in axes.items() if axis.has_levels}

        def is_spanned(parts: set[Part]) -> bool:
            return any(parts <= {*x.parts} <= parts | factors for x in earlier)

        own = {*product.parts}
        self.contrasted = [part in factors and is_spanned(own - {part}) for part in product.parts]
        for k, axis in enumerate(self.axes):
            if isinstance(axis.part, Numbers) and axis.part.is_logical:
                # Set against False, it is a number. The baseline is False's course in time.
                others = [x.part.expressions for x in self.axes if x is not axis]
                is_timed = terms_in(x for own in others for x in own) == [TIME]
                self.axes[k] = axis if self.contrasted[k] or is_timed else axis.as_factor()
                self.contrasted[k] = False
        all_factors = all(isinstance(axis.part, Factor) for axis in self.axes)
        free = np.ones([len(axis.means) for axis in self.axes], bool)
        references = tuple(getattr(axis.part, "reference", slice(None)) for axis in self.axes)
        for k in np.flatnonzero(self.contrasted).tolist():
            np.moveaxis(free, k, 0)[references[k]] = False
        if own and all_factors and not any(self.contrasted) and is_spanned(set()):
            free[references] = False
        self.position = np.where(free, free.cumsum().reshape(free.shape) - 1, -1)
        self.cells = [cell for cell in np.ndindex(free.shape) if free[cell]]

    @property
    def name(self) -> str:
        """Its parts' names."""
        return ":".join(axis.part.name for axis in self.axes)

    @property
    def is_scalar(self) -> bool:
        """It has one coefficient, whatever the data."""
        return all(axis.centre is not None for axis in self.axes)

    @property
    def has_basis(self) -> bool:
        """Its coefficients mean nothing one by one."""
        return any(isinstance(axis.part, Numbers) and axis.part.is_basis for axis in self.axes)

    @property
    def spread(self) -> float:
        """A large difference in what a coefficient multiplies."""
        return float(np.prod([axis.spread or 1 for axis in self.axes]))

    @property
    def reach(self) -> float:
        """The same, with any outliers."""
        return float(np.prod([axis.reach or 1 for axis in self.axes]))

    @property
    def against(self) -> str | None:
        """The reference level, if it is a factor alone."""
        part = self.axes[0].part
        is_alone = len(self.axes) == 1 and isinstance(part, Factor)
        return str(part.levels[part.reference]) if is_alone else None  # type: ignore[union-attr]

    def design(self, sample: Sample) -> sparse.csc_array:
        """Give a column for each coefficient, with numbers scaled, and centred if remote."""
        codes, shape = (
            tuple(sample.of(x.index) for x in self._factors),
            (len(sample), len(self.cells) + 1),
        )
        result = sparse.csc_array(shape)
        for position, numbers in self._slices(self.position):
            values = np.ones(len(sample))
            for own in map(sample.of, numbers):
                mean, sd = sample.mean_and_sd(own)
                values = values * (own - mean * (abs(mean) > REMOTE * sd)) / (sd or 1)
            cells = np.arange(len(sample)), np.broadcast_to(position[codes] + 1, len(sample))
            result += sparse.csc_array((values, cells), shape)
        return result[:, 1:]

    def _levels(self, cell: tuple[int, ...]) -> list[str | None]:
        return [
            str(axis.part.levels[k])
            if isinstance(axis.part, Factor)
            else (str(k + 1) if axis.part.is_basis else None)
            for axis, k in zip(self.axes, cell, strict=True)
        ]

    def label(self, cell: tuple[int, ...]) -> str:
        """Name a coefficient, as in ``arm[B]:age``."""
        return ":".join(
            axis.part.name + ("" if level is None else f"[{level}]")
            for axis, level in zip(self.axes, self._levels(cell), strict=True)
        )

    def coordinate(self) -> list[str]:
        """Label the coefficients, as in ``B vs A``, so that draws say what they are set against."""
        first = self._levels(tuple(getattr(axis.part, "reference", 0) for axis in self.axes))
        against = [f" vs {x}" * is_set for x, is_set in zip(first, self.contrasted, strict=True)]
        return [
            ", ".join(x + y for x, y in zip(self._levels(cell), against, strict=True) if x)
            for cell in self.cells
        ]

    @cached_property
    def _numeric(self) -> list[int]:
        return [k for k, axis in enumerate(self.axes) if isinstance(axis.part, Numbers)]

    def _slices(self, table: np.ndarray) -> list[tuple[np.ndarray, list[TensorVariable]]]:
        """For each choice of numbers, give the table by the factors' levels, and those numbers."""
        moved = np.moveaxis(table, self._numeric, range(len(self._numeric)))
        return [
            (
                moved[(*choice, ...)],
                [
                    self.axes[k].part.expressions[i]
                    for k, i in zip(self._numeric, choice, strict=True)
                ],
            )
            for choice in np.ndindex(moved.shape[: len(self._numeric)])
        ]

    @property
    def _factors(self) -> list[Factor]:
        return [axis.part for axis in self.axes if isinstance(axis.part, Factor)]

    def expression(self, coefficients: TensorVariable) -> TensorVariable:
        """Give the effect for one subject at one moment."""
        indices, effects = tuple(factor.index for factor in self._factors), []
        for position, numbers in self._slices(self.position):
            if indices:
                effect = pt.concatenate([np.zeros(1), coefficients])[position + 1][indices]
            else:
                effect = coefficients[int(position)] if coefficients.ndim else coefficients
            effects.append(reduce(pt.mul, numbers, effect))
        return reduce(pt.add, effects)

    def at_reference(self, coefficients: TensorVariable) -> list[TensorVariable]:
        """Give the effect for the reference subject, unless that is 0."""
        position = self.position[tuple(getattr(axis.part, "reference", 0) for axis in self.axes)]
        if position < 0 or self.has_basis:
            return []
        centres = [axis.centre for axis in self.axes if axis.centre is not None]
        return [
            reduce(pt.mul, centres, coefficients[position] if coefficients.ndim else coefficients)
        ]

    def means(self, sample: Sample, weight: np.ndarray) -> np.ndarray:
        """Average what each coefficient multiplies."""
        codes, result = [sample.of(x.index) for x in self._factors], np.zeros(len(self.cells) + 1)
        for position, numbers in self._slices(self.position):
            own = np.broadcast_to(position[tuple(codes)] + 1, len(sample))
            result += np.bincount(
                own, reduce(np.multiply, map(sample.of, numbers), weight), len(result)
            )
        return result[1:]

    def passed_down(self, lower: "Block") -> np.ndarray:
        """Give the matrix from its coefficients to what they add on average to a `lower` one's."""
        table: Any = np.equal.outer(np.arange(len(self.cells)), self.position).astype(np.float64)
        parts = list(self.product.parts)
        for part in [part for part in parts if part not in lower.product.parts]:
            means = self.axes[self.product.parts.index(part)].means
            table = np.tensordot(table, means, (1 + parts.index(part), 0))
            parts.remove(part)
        table = table.transpose(0, *(1 + parts.index(part) for part in lower.product.parts))
        for k, axis in enumerate(lower.axes):
            if table.shape[1 + k] != len(axis.means):
                # A logical part is a factor in one of the two blocks, and a number in the other.
                table = (
                    np.diff(table, axis=1 + k)
                    if axis.centre is not None
                    else np.concatenate([0 * table, table], 1 + k)
                )
        for k in np.flatnonzero(lower.contrasted).tolist():
            table = table - table.take([getattr(lower.axes[k].part, "reference", 0)], 1 + k)
        return table[:, lower.position >= 0].T
