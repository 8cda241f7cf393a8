"""Check that a cumulative hazard is the integral of a hazard."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import UNCOMPILED, substitute
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.terms import AGE, Term, terms_in
from pymc_recurrent.graph.unknowns import guessed
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre

EDGES = np.geomspace(1.1e-6, 1.1e9, 91)
"""The edges of the panels that are searched. They span enough ages for any unit of time."""
NODES, WEIGHTS = gauss_legendre(3)
WINDOWS, WIDTH, TOLERANCE = 6, 1e-5, 1e-5
"""Slopes are compared over that many adjacent windows of that relative width."""
TINY = 1e-300

type Curves = Callable[[np.ndarray], list[np.ndarray]]


FLAGS = (1,), (0,), (0, 1), (1, 0)
"""Trial values for the terms. They are 0 or 1, so a formula meant only for indicators passes."""
MEASURES = 2.3, 3.6, 0.4, 5.7, -1.2
"""Trial values for the terms that are not indicators."""


def _filled(terms: list[Term], pattern: Sequence[float]) -> dict[Term, TensorVariable]:
    """Give each term a constant value, cycling through the pattern."""
    values, filled = cycle(pattern), {}
    for term in terms:
        kind = term.variable().type
        own = np.reshape([next(values) for _ in range(math.prod(kind.shape))], kind.shape)
        own = abs(own) if term.kind == "count" else own > 0.5 if term.kind == "index" else own
        filled[term] = pt.constant(own.astype(kind.dtype))
    return filled


def curves_of(
    expressions: list[TensorVariable], pattern: Sequence[float] = (1,)
) -> Iterator[Curves]:
    """Make functions from ages to the expressions' values, one for each guess of the unknowns."""
    ages, terms = pt.dvector(), _filled([t for t in terms_in(expressions) if t != AGE], pattern)
    for filled in guessed(expressions):
        try:
            lift = Lifter(None, {AGE: ages})
            outputs = [lift(x) + pt.zeros_like(ages) for x in substitute(filled, terms)]
            function = pytensor.function([ages], outputs, mode=UNCOMPILED)
            function(np.ones(2))
        except (AssertionError, IndexError, ValueError):  # The guess does not fit the formula.
            continue
        yield lambda x, f=function: [y.reshape(x.shape) for y in f(x.ravel())]  # type: ignore[misc]


@np.errstate(all="ignore")
def age_to_subtract(cumulative: TensorVariable) -> float | None:
    """Give the age at which to read a cumulative hazard's constant, or None if the constant is 0.

    The age is `TINY`, where the gradient is safe. If the constant is never finite the age is 0
    itself, so that the divergent integral comes out as infinite.
    """
    ages = np.array([0, TINY])
    starts = [f(ages)[0] for each in ((1,), MEASURES) for f in curves_of([cumulative], each)]
    constants = [above if np.isnan(at_zero) else at_zero for at_zero, above in starts]
    if not any(abs(x) > 1e-14 for x in constants):
        return None
    return TINY if np.isfinite(constants).any() else 0.0


def _compare(curves: Curves, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the cumulative hazard at each piece's end, its rise, and the hazard's integral."""
    width = np.diff(edges)
    inside = edges[:, :-1, None] + width[..., None] * NODES
    log_hazard, cumulative = curves(np.hstack([edges, inside.reshape(len(edges), -1)]))
    heights = np.exp(log_hazard[:, edges.shape[1] :]).reshape(inside.shape)
    cumulative = cumulative[:, : edges.shape[1]]
    return cumulative[:, 1:], np.diff(cumulative), width * (heights @ WEIGHTS)


def _disagreement(curves: Curves) -> str | bool:
    """Describe a disagreement. Without one, give True, or False if no age could be compared."""
    # Narrow each panel to the eighth that disagrees most, 13 times, to find jumps and peaks.
    low, high, each, suspects = EDGES[:-1], EDGES[1:], np.arange(len(EDGES) - 1), [EDGES]
    for step in range(13):
        edges = np.linspace(low, high, 9, axis=1)
        level, rise, integral = _compare(curves, edges)
        worst = np.nan_to_num(abs(rise - integral), nan=-1).argmax(1)
        low, high = edges[each, worst], edges[each, worst + 1]
        suspects += [(low + high) / 2] * (step < 3)
    level, jump, integral = level[each, worst], rise[each, worst], integral[each, worst]
    # A formula such as -log(1 - F) loses its digits for some way before it overflows.
    limit = np.inf if np.isfinite(level[-1]) else 15
    noise = TOLERANCE * (1 + abs(level)) + 100 * integral
    jumps = (abs(jump) > noise) & np.isfinite(jump) & (abs(level) < limit)

    ages = np.sort(np.concatenate(suspects))
    level, rise, integral = _compare(curves, ages[:, None] * (1 + WIDTH * np.arange(WINDOWS + 1)))
    excess, size = rise - integral, np.maximum(abs(rise), integral)
    usable = (np.isfinite(excess) & (size > 1e-11 * (1 + abs(level))) & (abs(level) < limit)).all(1)
    # A wrong slope gives the same excess in all windows. Rounding, or a kink in one, does not.
    steady = np.ptp(excess, axis=1) < 0.01 * abs(excess[:, 0])
    if (wrong := usable & steady & (abs(excess) > TOLERANCE * size).all(1)).any():
        i = np.flatnonzero(wrong)[abs(np.log(ages[wrong])).argmin()]
        ratio = rise[i, 0] / integral[i, 0]
        return f"at age {ages[i]:.3g} its slope is {ratio:.6g} times the hazard"
    if jumps.any():
        return f"it jumps at age {high[jumps][0]:.6g}"
    return bool(usable.any())


@np.errstate(all="ignore")
def disagreement(log_hazard: TensorVariable, cumulative: TensorVariable) -> str | None:
    """Say where `cumulative` is not the hazard's integral, if so at every valid guess."""
    terms = [term for term in terms_in([log_hazard, cumulative]) if term != AGE]
    width = sum(len(term.label) if term.kind == "cols" else 1 for term in terms)
    for pattern in FLAGS[: 2 ** min(width, 2)]:
        found = None
        for result in map(_disagreement, curves_of([log_hazard, cumulative], pattern)):
            if result is True:
                break
            found = found or result
        else:
            if found:
                return found
    return None


@np.errstate(all="ignore")
def always_agree(log_hazard: TensorVariable, cumulative: TensorVariable) -> bool:
    """Tell whether the two agree at every guess, with the terms set to `MEASURES`."""
    results = map(_disagreement, curves_of([log_hazard, cumulative], MEASURES))
    return not any(isinstance(result, str) for result in results)
