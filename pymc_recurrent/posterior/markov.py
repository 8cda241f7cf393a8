"""Follow a Markov chain through rows in each of which its rates are constant."""

import math
from typing import Any

import numpy as np

from pymc_recurrent.kernels.caching import cached

_jit = cached(error_model="numpy")
MOST_JUMPS = 100
LONGEST_STEP = 20.0
"""The most jumps expected in one step, so that `MOST_JUMPS` leaves out nothing."""


@_jit
def _step(p: Any, mean: Any, share: Any, target: Any, pace: float, room: Any) -> None:
    """Move `p` on by uniformisation, and add its mean over the step to `mean`.

    `pace` jumps are expected, and each takes a timer with the chance `share`.
    """
    term, moved, weight, beyond = room[0], room[1], room[2], room[3]
    weight[0], jumps = math.exp(-pace), 0
    while jumps < MOST_JUMPS - 1 and (jumps <= max(pace, len(p)) or weight[jumps] > 1e-17):
        jumps += 1
        weight[jumps] = weight[jumps - 1] * pace / jumps
    # Summed from the far end, so that a small tail keeps its digits.
    beyond[jumps] = 0.0
    for k in range(jumps - 1, -1, -1):
        beyond[k] = beyond[k + 1] + weight[k + 1]
    for s in range(len(p)):
        term[s], p[s] = p[s], 0.0
    for k in range(jumps):
        for s in range(len(p)):
            p[s] += weight[k] * term[s]
            mean[s] += beyond[k] / pace * term[s]
            moved[s] = term[s]
        for s in range(len(target)):
            for timer in range(target.shape[1]):
                if target[s, timer] >= 0 and target[s, timer] != s:
                    moved[s] -= term[s] * share[timer]
                    moved[target[s, timer]] += term[s] * share[timer]
        for s in range(len(p)):
            term[s] = max(moved[s], 0.0)


@_jit
def _times(p: Any, matrix: Any, out: Any) -> None:
    for k in range(len(p)):
        out[k] = 0.0
        for j in range(len(p)):
            out[k] += p[j] * matrix[j, k]


@_jit
def _long_step(p: Any, mean: Any, share: Any, target: Any, pace: float, room: Any) -> None:
    """Do as `_step` does at any pace, by doubling a short step. The cost grows as its log."""
    doublings, n = math.ceil(math.log2(pace)), len(p)
    move, average = np.eye(n), np.zeros((n, n))
    twice, later = np.empty((n, n)), np.empty((n, n))
    for s in range(n):
        _step(move[s], average[s], share, target, pace * 0.5**doublings, room)
    for _ in range(doublings):
        for s in range(n):
            _times(move[s], move, twice[s])
            _times(move[s], average, later[s])
        for s in range(n):
            # Each doubling would double any error in the total.
            total, both = twice[s].sum(), average[s].sum() + later[s].sum()
            for k in range(n):
                move[s, k], average[s, k] = (
                    twice[s, k] / total,
                    (average[s, k] + later[s, k]) / both,
                )
    _times(p, average, mean)
    _times(p.copy(), move, p)


@_jit
def follow_chain(first: Any, initial: Any, exposure: Any, target: Any) -> tuple[Any, Any]:
    """Give the chance of each state at the end of each row, and its mean over the row.

    Parameters
    ----------
    first : ndarray of bool
        The rows that begin a new chain.
    initial : ndarray
        The chance of each state, for each chain.
    exposure : ndarray
        The integrated hazard, by row and timer.
    target : ndarray of int
        By state and timer, or -1 where the timer does not run. Later states have no way out.
    """
    states, chain = initial.shape[1], -1
    end, mean = np.zeros((len(first), states)), np.zeros((len(first), states))
    share, room = np.empty(target.shape[1]), np.empty((4, max(states, MOST_JUMPS)))
    for row in range(len(first)):
        chain += first[row]
        for s in range(states):
            end[row, s] = initial[chain, s] if first[row] else end[row - 1, s]
        pace = 1e-100
        for s in range(len(target)):
            leaving = 0.0
            for timer in range(len(share)):
                if target[s, timer] >= 0 and target[s, timer] != s:
                    leaving += min(exposure[row, timer], 1e300)
            pace = max(pace, leaving)
        for timer in range(len(share)):
            share[timer] = min(exposure[row, timer], 1e300) / pace
        if pace <= LONGEST_STEP:
            _step(end[row], mean[row], share, target, pace, room)
        else:
            _long_step(end[row], mean[row], share, target, pace, room)
    return end, mean
