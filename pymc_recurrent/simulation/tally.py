"""Add what happens in a path to a `Tally`."""

import math
from typing import Any

import numpy as np

from pymc_recurrent.graph.machine.interpreter import load_row
from pymc_recurrent.kernels.jit import inlined, subroutine
from pymc_recurrent.simulation.arrays import Job, Tally
from pymc_recurrent.simulation.enabling import any_running
from pymc_recurrent.simulation.stepping import act

STOPPED = -1
"""The column of `Tally.entries` for paths in which rules have stopped all the clocks."""
JUST_BEFORE = 1 - 1e-12
"""An action that is meant to be on a time of the grid must not pass it by rounding."""


@inlined
def _place(tally: Tally, path: Any, time: float) -> tuple[int, int]:
    """Give a path's group, and the first step of the grid that is not before a time."""
    low, high = 0, len(tally.grid) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if tally.grid[middle] < time - path.zero else (low, middle)
    return tally.group[path.subject], low


@inlined
def _pay(tally: Tally, path: Any, group: int, k: int, time: float, price: float) -> None:
    if price and tally.prices.discount:
        price *= math.exp(-tally.prices.discount * (time - path.zero))
    tally.costs[group, k] += price


@inlined
def add_event(tally: Tally, path: Any, time: float, weight: float, event: int, first: bool) -> bool:
    """Add an event, unless it is before the grid, and tell whether the mean is still finite."""
    if time < path.zero:
        return True
    group, k = _place(tally, path, time)
    tally.counts[group, k, event] += weight
    tally.firsts[group, k, event] += weight * first
    _pay(tally, path, group, k, time, weight * tally.prices.each[event])
    return tally.counts[group, k, event] != np.inf


@subroutine
def add_entry(tally: Tally, path: Any, time: float, weight: float, state: int) -> None:
    """Add an entry to a state, or with a negative weight an exit."""
    (group, k), since = _place(tally, path, time), max(time - path.zero, 0.0)
    tally.entries[group, k, state] += weight
    tally.entry_times[group, k, state] += weight * since
    rate, discount = tally.prices.rates[state], tally.prices.discount
    if rate:
        since = -math.expm1(-discount * since) / discount if discount else since
        tally.costs[group, k] -= weight * rate * since


@inlined
def add_move(tally: Tally, path: Any, time: float, weight: float, source: int, target: int) -> None:
    """Add a change of state."""
    if source != target:
        add_entry(tally, path, time, -weight, source)
        add_entry(tally, path, time, weight, target)


@subroutine
def begin_open_row(job: Job, path: Any, row: int, weight: float) -> None:
    """Load a row, and apply the actions before it. Add their costs and moves, with some weight."""
    machine, timers, rows, tally = job.machine, job.timers, job.rows, job.out.tally
    load_row(machine, rows.values, row)
    for k in range(rows.due[row], rows.due[row + 1]):
        source, was_running = path.state, any_running(timers)
        path.state = act(machine, timers, rows, source, k)
        if not (weight and len(tally.grid)):
            continue
        time, running = rows.actions.time[k], any_running(timers)
        add_move(tally, path, time * JUST_BEFORE, weight, source, path.state)
        if running != was_running:
            add_entry(tally, path, time, -weight if running else weight, STOPPED)
        is_within = (
            time * JUST_BEFORE > path.zero or path.zero <= rows.start[rows.split[path.subject]]
        )
        if rows.actions.is_new[k] and is_within and (running or was_running):
            group, step = _place(tally, path, time * JUST_BEFORE)
            _pay(tally, path, group, step, time, weight * tally.prices.each[rows.actions.name[k]])


@inlined
def add_explosion(tally: Tally, path: Any, time: float) -> None:
    """Make the counts inf from a time on, and all else unknown."""
    group, first = _place(tally, path, time)
    for k in range(first, len(tally.grid)):
        tally.costs[group, k] = np.nan
        for event in range(tally.counts.shape[2]):
            tally.counts[group, k, event], tally.firsts[group, k, event] = np.inf, np.nan
        for state in range(tally.entries.shape[2]):
            tally.entries[group, k, state] = tally.entry_times[group, k, state] = np.nan
