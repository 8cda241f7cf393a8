"""Quadrature rules on (0, 1), each with a second set of weights that estimates its error."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pymc_recurrent.ops.special import gauss_legendre


class Rule(NamedTuple):
    """Nodes, their weights, and weights for the difference from a coarser rule."""

    nodes: np.ndarray
    weights: np.ndarray
    error: np.ndarray


def _smooth() -> Rule:
    nodes, weights = gauss_legendre(16)
    # Interpolating at all but four nodes gives a rule of degree 11 beside this one of degree 31.
    kept = np.delete(np.arange(16), [2, 6, 9, 13])
    basis = np.polynomial.legendre.legvander(2 * nodes[kept] - 1, len(kept) - 1)
    coarse = np.zeros(16)
    coarse[kept] = np.linalg.solve(basis.T, np.eye(len(kept))[0])
    return Rule(nodes, weights, weights - coarse)


def _singular() -> Rule:
    step = 1 / 8
    t = np.arange(-46, 27) * step
    nodes = expit(np.pi * np.sinh(t))
    weights = step * np.pi * np.cosh(t) * nodes * expit(-np.pi * np.sinh(t))
    return Rule(nodes, weights, weights * np.where(np.arange(len(t)) % 2, 1, -1))


def _finer() -> Rule:
    # Chebyshev points reach the ends, so a jump next to one cannot hide.
    nodes = np.clip((1 - np.cos(np.linspace(0, np.pi, 49))) / 2, 1e-11, 1 - 1e-11)
    basis = np.polynomial.legendre.legvander(2 * nodes - 1, len(nodes) - 1)
    return Rule(nodes, np.linalg.solve(basis.T, np.eye(len(nodes))[0]), 0 * nodes)


FINER = _finer()
"""Clenshaw-Curtis, against which panels are checked when a model is built."""

SMOOTH = _smooth()
"""Gauss-Legendre, for an integrand that is smooth on the whole panel."""

SINGULAR = _singular()
"""Tanh-sinh, whose nodes reach 1e-214, for an integrable singularity at 0."""
