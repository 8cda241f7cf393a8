"""Decide which steps of the integral over an unseen move are too rough, and split them.

A step is a row (story, begin, end), and the rows are in order. Its error is estimated from the last
Chebyshev terms of the polynomial through its nodes. Those are of degree 6 and 7, and the first that
the Gauss rule misses is of degree 16. So its relative error is about theirs to the power 2.5.
"""

from typing import Any

import numpy as np

from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre, highest_coefficients

ORDER = 8
NODES, WEIGHTS = gauss_legendre(ORDER)
TAIL = highest_coefficients(NODES)[-2:] / WEIGHTS
BEFORE, AFTER, MOVE = range(3)
"""The hazards that run before the move, those that run after it, and that of the move itself."""
TOLERANCE, MOST_PARTS = 2e-8, 4
"""The error that a step may add to its subject's log-likelihood."""
LOST = 1e-3
"""A step that shows less than this share of its greatest possible chance may hide the rest."""
MISSED = 1e-6
"""The share of a story's exposure that its nodes may miss."""


@cached(error_model="numpy")
def _sum_and_error(values: Any) -> tuple[float, float]:
    total = one = other = 0.0
    for j in range(ORDER):
        total += values[j]
        one += TAIL[0, j] * values[j]
        other += TAIL[1, j] * values[j]
    tail = abs(one) + abs(other)
    return total, tail * min(tail / total, 1.0) ** 1.5 if total > 0 else 0.0


@cached(error_model="numpy")
def _log_totals(steps: Any, owner: Any, logs: Any, unmoved: Any) -> np.ndarray:
    peak = np.maximum(unmoved, -1e300)
    for k in range(len(steps)):
        subject = owner[int(steps[k, 0])]
        for j in range(ORDER):
            peak[subject] = max(peak[subject], logs[k, j])
    totals = np.exp(unmoved - peak)
    for k in range(len(steps)):
        subject = owner[int(steps[k, 0])]
        for j in range(ORDER):
            totals[subject] += np.exp(logs[k, j] - peak[subject])
    return peak + np.log(totals)


@cached(error_model="numpy")
def _story_parts(logs: Any, exposures: Any, exact: Any, log_total: float, parts: Any) -> None:
    """Fill in the `parts` of the steps of one story."""
    size, shares = len(logs), np.empty(ORDER)
    chance, error = np.empty(size), np.empty(size)
    for k in range(size):
        for j in range(ORDER):
            shares[j] = np.exp(logs[k, j] - log_total)
        chance[k], error[k] = _sum_and_error(shares)
    earlier, later, is_rough = 0.0, chance.sum(), False
    found, doubt = np.zeros(3), np.zeros(3)
    for k in range(size):
        earlier += chance[k]
        for kind in (BEFORE, AFTER, MOVE):
            total, own = _sum_and_error(exposures[kind, k])
            found[kind] += total
            doubt[kind] += own
            if kind == MOVE:
                greatest = np.exp(logs[k, ORDER] - log_total) * min(total, 1.0)
                error[k] += greatest if chance[k] < LOST * greatest else 0.0
            else:
                # An exposure bears only on the times of the move that it comes before, or after.
                error[k] += min(own, 1.0) * (later if kind == BEFORE else earlier)
        later -= chance[k]
        if error[k] > TOLERANCE:
            needed = (error[k] / TOLERANCE) ** (1 / (2 * ORDER - 1))
            parts[k], is_rough = int(min(needed + 1, MOST_PARTS)), True
    for kind in (BEFORE, AFTER, MOVE):
        allowed = MISSED * exact[kind] + 10 * doubt[kind] + (1e-200 if kind == MOVE else TOLERANCE)
        # A peak lies between the nodes. A doubt above 1 is from steps that no path survives.
        if abs(found[kind] - exact[kind]) > allowed and doubt[kind] < 1 and not is_rough:
            parts[:] = MOST_PARTS


@cached(error_model="numpy")
def parts_needed(
    steps: Any, owner: Any, logs: Any, exposures: Any, exact: Any, unmoved: Any
) -> np.ndarray:
    """Give the number of parts into which each step must be split.

    Parameters
    ----------
    logs : ndarray
        By step and node, the log of the chance of the record with the move at that node. A last
        column has neither the move's hazard nor any exposure inside the step, so it is a bound.
    exposures, exact : ndarray
        For `BEFORE`, `AFTER` and `MOVE`: those of each step's nodes, and each story's true total.
    unmoved : ndarray
        The log of the chance of each subject's record with no unseen move.
    """
    parts, first = np.ones(len(steps), np.int64), 0
    log_totals = _log_totals(steps, owner, logs, unmoved)
    for end in range(1, len(steps) + 1):
        story = int(steps[first, 0])
        if end == len(steps) or steps[end, 0] != story:
            own, log_total = slice(first, end), log_totals[owner[story]]
            _story_parts(logs[own], exposures[:, own], exact[:, story], log_total, parts[own])
            first = end
    return parts


@cached()
def divided(done: Any, steps: Any, parts: Any, owner: Any) -> tuple[np.ndarray, np.ndarray]:
    """Add to those that are `done` the steps of subjects with no split, and split the others."""
    is_open = np.zeros(owner[-1] + 1, np.bool_)
    for k in range(len(steps)):
        is_open[owner[int(steps[k, 0])]] |= parts[k] > 1
    settled, pending = np.empty((len(steps), 3)), np.empty((parts.sum(), 3))
    kept = made = 0
    for k in range(len(steps)):
        story, begin, end = steps[k]
        if not is_open[owner[int(story)]]:
            settled[kept, 0], settled[kept, 1], settled[kept, 2] = story, begin, end
            kept += 1
            continue
        for part in range(parts[k]):
            pending[made, 0] = story
            pending[made, 1] = begin + (end - begin) * part / parts[k]
            pending[made, 2] = begin + (end - begin) * (part + 1) / parts[k]
            made += 1
    return np.concatenate((done, settled[:kept])), pending[:made]


@cached()
def in_order(done: Any, pending: Any) -> np.ndarray:
    """Join two sets of steps, in the order of their stories."""
    steps = np.concatenate((done, pending))
    return steps[np.argsort(steps[:, 0], kind="mergesort")]
