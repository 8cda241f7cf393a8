"""Add what happens in a path to a `Tally`."""

from typing import Any

import numpy as np

from pymc_recurrent.kernels.jit import inlined
from pymc_recurrent.simulation.arrays import Tally


@inlined
def _place(tally: Tally, path: Any, time: float) -> tuple[int, int]:
    """Give a path's group, and the first step of the grid that is not before a time."""
    low, high = 0, len(tally.grid) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if tally.grid[middle] < time - path.zero else (low, middle)
    return tally.group[path.subject], low


@inlined
def add_event(tally: Tally, path: Any, time: float, weight: float, event: int, first: bool) -> bool:
    """Add an event, and tell whether the mean is still finite there."""
    group, k = _place(tally, path, time)
    tally.counts[group, k, event] += weight
    tally.firsts[group, k, event] += weight * first
    return tally.counts[group, k, event] != np.inf


@inlined
def add_move(tally: Tally, path: Any, time: float, weight: float, source: int, target: int) -> None:
    """Add a change of state."""
    if source != target:
        group, k = _place(tally, path, time)
        for state, change in ((source, -weight), (target, weight)):
            tally.entries[group, k, state] += change
            tally.entry_times[group, k, state] += change * (time - path.zero)


@inlined
def add_stop(tally: Tally, path: Any, time: float, weight: float) -> None:
    """Add a path in which rules have stopped all the clocks."""
    group, k = _place(tally, path, time)
    tally.entries[group, k, -1] += weight
    tally.entry_times[group, k, -1] += weight * (time - path.zero)


@inlined
def add_explosion(tally: Tally, path: Any, time: float) -> None:
    """Make the counts inf from a time on, and all else unknown."""
    group, first = _place(tally, path, time)
    for k in range(first, len(tally.grid)):
        for event in range(tally.counts.shape[2]):
            tally.counts[group, k, event], tally.firsts[group, k, event] = np.inf, np.nan
        for state in range(tally.entries.shape[2]):
            tally.entries[group, k, state] = tally.entry_times[group, k, state] = np.nan
