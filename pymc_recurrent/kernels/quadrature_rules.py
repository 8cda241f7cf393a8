"""Quadrature rules on (0, 1), each with a second set of weights that estimates its error."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Rule(NamedTuple):
    """Nodes, their weights, and weights for the difference from a coarser rule."""

    nodes: np.ndarray
    weights: np.ndarray
    error: np.ndarray


def gauss_legendre(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the nodes and weights of a Gauss-Legendre rule on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return (nodes + 1) / 2, weights / 2


def _weights(nodes: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Give the weights that integrate the polynomial through the `kept` nodes."""
    basis = np.polynomial.legendre.legvander(2 * nodes[kept] - 1, len(kept) - 1)
    weights = np.zeros(len(nodes))
    weights[kept] = np.linalg.solve(basis.T, np.eye(len(kept))[0])
    return weights


def partial_sums(nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the matrix from weighted values at `nodes` to their interpolant's integrals from 0."""
    powers = np.arange(len(nodes))
    integrals = nodes[:, None] ** (powers + 1) / (powers + 1)
    return integrals @ np.linalg.inv(nodes[:, None] ** powers) / weights


def highest_coefficients(nodes: np.ndarray) -> np.ndarray:
    """Give the matrix from values at `nodes` to their interpolant's last 3 Chebyshev terms."""
    return np.linalg.inv(np.polynomial.chebyshev.chebvander(2 * nodes - 1, len(nodes) - 1))[-3:]


def _singular() -> Rule:
    step = 1 / 8
    t = np.arange(-46, 27) * step
    nodes = expit(np.pi * np.sinh(t))
    weights = step * np.pi * np.cosh(t) * nodes * expit(-np.pi * np.sinh(t))
    return Rule(nodes, weights, weights * np.where(np.arange(len(t)) % 2, 1, -1))


def _chebyshev(size: int) -> Rule:
    # The outer nodes are just inside the ends, so that a jump close to an end is detected.
    nodes = np.clip((1 - np.cos(np.linspace(0, np.pi, size))) / 2, 1e-11, 1 - 1e-11)
    weights = _weights(nodes, np.arange(size))
    return Rule(nodes, weights, weights - _weights(nodes, np.arange(0, size, 2)))


NESTED = _chebyshev(17)
"""Clenshaw-Curtis, for the simulator."""

NARROWEST = 1e-9
"""The share of a whole interval below which a rough signal no longer has a panel split."""

SINGULAR = _singular()
"""Tanh-sinh, whose nodes reach 1e-214, for an integrable singularity at 0."""
