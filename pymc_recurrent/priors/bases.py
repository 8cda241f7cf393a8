"""Smooth functions of a covariate: polynomials and splines.

Each is written in truncated powers, and then made orthonormal over the time at risk. That spans the
same curves as R's functions of these names, and gives coefficients that are nearly uncorrelated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.linalg import solve_triangular

from pymc_recurrent.data import DataError
from pymc_recurrent.priors.samples import Sample, quantiles
from pymc_recurrent.priors.variables import Variables

LARGEST = 20
"""The most functions in a basis."""


@dataclass(frozen=True)
class Basis:
    """A kind of curve.

    Attributes
    ----------
    powers : callable
        From x and the interior knots, both scaled to the range of the data, to the raw functions.
    interior : int or list of float
        How many interior knots to place at quantiles, or where they are.
    """

    powers: Callable[[Any, list[Any]], list[TensorVariable]]
    interior: int | list[float]

    def _knots(self, values: np.ndarray, sample: Sample, text: str) -> np.ndarray:
        if isinstance(self.interior, int):
            return quantiles(values, sample.weight, self.interior)
        low, high = values.min(), values.max()
        if not all(isinstance(x, int | float) and low < x < high for x in self.interior):
            raise DataError(f"The knots of {text} must lie between {low:g} and {high:g}.")
        return np.unique([low, *self.interior, high])

    def fitted(
        self, x: TensorVariable, text: str, sample: Sample, variables: Variables
    ) -> list[TensorVariable]:
        """Place the knots, and give functions of `x` with mean 0 and variance 1."""
        placed = self._knots(sample.of(x), sample, text)
        knots, last = variables.fixed(f"{text}_knots", placed), len(placed) - 1
        x, *inner = ((y - knots[0]) / (knots[last] - knots[0]) for y in (x, *knots[1:last]))
        raw = [pt.constant(np.float64(1)), *self.powers(x, inner)]
        design = np.column_stack([sample.of(f) for f in raw]) * np.sqrt(sample.weight)[:, None]
        root = np.linalg.qr(np.nan_to_num(design), mode="r")
        if len(root) < len(raw) or (abs(root.diagonal()) <= 1e-9 * abs(root).max(0)).any():
            raise DataError(
                f"The data have too few distinct values for {text}, or nearly all are at one end. "
                "Make it less flexible, or take a log first."
            )
        inverse = solve_triangular(root, np.diag(np.sign(root.diagonal())))
        weights = variables.fixed(f"{text}_basis", inverse)
        return [pt.add(*(raw[i] * weights[i, j] for i in range(j + 1))) for j in range(1, len(raw))]


def _whole(value: Any, name: str, least: int) -> int:
    if not isinstance(value, int) or not least <= value <= LARGEST:
        raise ValueError(f"{name} must be a whole number from {least} to {LARGEST}, not {value!r}.")
    return value


def _interior(df: Any, knots: Any, without_knots: int) -> int | list[float]:
    if knots is None:
        if df is None:
            raise ValueError("Say how flexible the spline is, as in ns(x, df=3) or bs(x, df=5).")
        return _whole(df, "df", without_knots) - without_knots
    if df is not None:
        raise ValueError("A spline takes df or knots, not both.")
    return knots if isinstance(knots, list) else [knots]


def poly(degree: int | None = None) -> Basis:
    """Make a polynomial."""
    if degree is None:
        raise ValueError("Give the polynomial's degree, as in poly(x, 2).")
    powers = range(1, _whole(degree, "degree", 1) + 1)
    return Basis(lambda x, _: [x**power for power in powers], 0)


def bs(df: int | None = None, knots: Any = None, degree: int = 3) -> Basis:
    """Make a spline that is constant beyond the range of the data."""

    def powers(x: Any, inner: list[Any]) -> list[TensorVariable]:
        x = pt.clip(x, 0.0, 1.0)
        return poly(degree).powers(x, []) + [pt.maximum(x - knot, 0.0) ** degree for knot in inner]

    return Basis(powers, _interior(df, knots, _whole(degree, "degree", 1)))


def ns(df: int | None = None, knots: Any = None) -> Basis:
    """Make a natural cubic spline, which is linear beyond the range of the data."""

    def powers(x: Any, inner: list[Any]) -> list[TensorVariable]:
        beyond = pt.maximum(x - 1, 0.0) ** 3
        *first, last = ((pt.maximum(x - k, 0.0) ** 3 - beyond) / (1 - k) for k in [0.0, *inner])
        return [x, *(cubic - last for cubic in first)]

    return Basis(powers, _interior(df, knots, 1))


BASES: dict[str, Callable[..., Basis]] = {"poly": poly, "bs": bs, "ns": ns}
