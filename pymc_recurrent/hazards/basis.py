"""Hazards that are a weighted sum of fixed piecewise polynomials."""

import copy
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import log_of
from pymc_recurrent.hazards.base import Groups, Hazard, Span
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre
from pymc_recurrent.ops.special import horner

type Ages = Sequence[float] | np.ndarray

# An age is a difference of times, so one meant to be on a break can round to just past it.
ON_BREAK = 1 + 1e-12


class BasisHazard(Hazard):
    """A hazard with a vector of ``weights``, on pieces (kinks[k - 1], kinks[k]] from 0 to infinity.

    Parameters
    ----------
    weights : tensor
    kinks : ndarray
    basis : ndarray
        Polynomial coefficients in the age since the piece began, indexed by (power, piece, weight).
    """

    non_negative = ("weights",)
    regular_at_zero = True
    degree = 0
    ages: np.ndarray | None = None
    """Its knots or breaks, as the user gives them. None until the data place them."""
    ages_name: str | None = None
    """The constant of the model that records them, if the data placed them."""

    def __init__(self, weights: TensorVariable, kinks: np.ndarray, basis: np.ndarray) -> None:
        if not weights.ndim:  # A blank. `placed` will make the hazard that is evaluated.
            super().__init__(weights=weights)
            return
        size, given = basis.shape[-1], weights.type.shape[0]
        if given not in (None, size):
            raise ValueError(f"{type(self).__name__} needs {size} values here, but has {given}.")
        super().__init__(weights=pt.specify_shape(weights, size))
        self._basis, self.breaks = basis, tuple(kinks.tolist())
        self._left, self._right = np.append(0.0, kinks), np.append(kinks, np.inf)
        # Each piece reads only a few neighbouring weights.
        first = np.minimum(basis.any(0).argmax(1), size - min(len(basis), size))
        self._near = first[:, None] + np.arange(min(len(basis), size))
        self._rule = list(zip(*gauss_legendre((len(basis) + 1) // 2), strict=True))

    def placed(self, weights: TensorVariable, ages: np.ndarray) -> "BasisHazard":
        """Give a hazard of the same kind, with other weights and `ages`.

        :meta private:
        """
        # A copy keeps whatever a subclass has added.
        hazard = copy.copy(self)
        hazard._place(weights, ages)
        added = {name: x for name, x in self.parameters.items() if name != "weights"}
        return hazard._with(**added)

    def _place(self, weights: TensorVariable, ages: np.ndarray) -> None:
        raise NotImplementedError

    def _height(self, offset: TensorVariable) -> TensorVariable:
        """Evaluate each piece's polynomial at its own offset."""
        local = np.take_along_axis(self._basis, self._near[None], 2)
        weights = self["weights"][self._near]
        return horner(offset, [(power * weights).sum(-1) for power in local])

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        after = np.append(-1.0, self._left[1:] * ON_BREAK)
        inside = (age > after) & (age <= self._right * ON_BREAK)
        height = self._height(pt.switch(inside, age - self._left, 0.0))
        return log_of(pt.switch(inside, height, 0.0).sum())

    def integral(self, span: Span) -> TensorVariable:
        # Measured from the span's start, so that a narrow span keeps its width.
        begin = pt.clip(self._left - span.start, 0.0, span.width)
        overlap = pt.clip(self._right - span.start, 0.0, span.width) - begin
        offset = pt.switch(overlap > 0, span.start + begin - self._left, 0.0)
        mean = sum(weight * self._height(offset + node * overlap) for node, weight in self._rule)
        return (overlap * mean).sum()

    def grouped(self, groups: Groups) -> tuple[TensorVariable, TensorVariable]:
        exposure = np.zeros((len(groups.events), self._basis.shape[-1]))
        for piece, (left, right) in enumerate(zip(self._left, self._right, strict=True)):
            begin = np.clip(left - groups.age_in, 0, groups.width)
            overlap = np.clip(right - groups.age_in, 0, groups.width) - begin
            offset = np.where(overlap > 0, groups.age_in + begin - left, 0.0)
            for power, coefficients in enumerate(self._basis[:, piece]):
                mean = sum(w * (offset + node * overlap) ** power for node, w in self._rule)
                exposure += np.outer(groups.sum(overlap * mean), coefficients)
        weights = groups.lift(self["weights"])
        integral = groups.scaled(_weighted(exposure, weights))
        return integral, self._summed_log_hazard(groups, weights)

    def _summed_log_hazard(self, groups: Groups, weights: TensorVariable) -> TensorVariable:
        total = pt.zeros(len(groups.events), "float64")
        if not groups.fired.any():
            return total
        age, group = groups.age_out[groups.fired], groups.group[groups.fired]
        piece = np.searchsorted(self._right * ON_BREAK, age)
        offset = age - self._left[piece] if len(self._basis) > 1 else 0 * age
        alike, repeats = np.unique(np.stack([group, piece, offset], 1), axis=0, return_counts=True)
        group, piece = alike[:, :2].astype(np.int64).T
        design = np.maximum(horner(alike[:, 2:], list(self._basis[:, piece])), 0)
        height = _weighted(design, weights[group] if weights.ndim == 2 else weights)
        return total[group].inc(repeats * log_of(height))


def _weighted(design: np.ndarray, weights: TensorVariable) -> TensorVariable:
    return pt.dot(design, weights) if weights.ndim == 1 else (weights * design).sum(-1)


def increasing(values: object, name: str) -> np.ndarray:
    """Check that some ages are plain numbers, finite, increasing and not negative."""
    try:
        ages = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be plain numbers, not model variables.") from None
    if ages.ndim != 1 or not np.isfinite(ages).all() or (np.diff(ages) <= 0).any():
        raise ValueError(f"{name} must be finite and strictly increasing, not {values}.")
    if (ages < 0).any():
        raise ValueError(f"{name} are ages, so they cannot be negative: {values}.")
    return ages
