"""What the kernel is asked to simulate, its random numbers, and where its results go."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from pymc_recurrent.graph.machine.interpreter import inlined
from pymc_recurrent.simulation.stepping import POWER, Clocks

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
LATTICE = np.array([(math.sqrt(n) % 1) * 2.0**64 for n in (2, 3, 5, 7, 11, 13)]).astype(np.uint64)


class Plan(NamedTuple):
    """What to simulate.

    Attributes
    ----------
    multiplier : ndarray
        The frailty, by subject, replicate (or once for all) and power. The last column holds 1.
    most : int
        Give up after this many events in all.
    stratified : bool
        Spread the first random numbers evenly. Means stay right, but paths become dependent.
    forced : ndarray
        If it has rows, paths are forced, as `rare` describes. It is room to work in, by a subject's
        open row, and by timer and one more.
    faint : ndarray of int
        How each event is tallied, if any is too rare to count.
    branch : ndarray
        If any event branches, room for the branch that a path has chosen.
    study_clock : bool
        The grid is on the data's time axis, not the time since the first open row began.
    """

    seed: np.uint64
    replicates: int
    multiplier: np.ndarray
    most: int
    stratified: bool = False
    forced: np.ndarray = np.empty((0, 0))
    faint: np.ndarray = np.empty(0, np.int64)
    branch: np.ndarray = np.empty(0)
    study_clock: bool = False


class Output(NamedTuple):
    """Where the results go.

    Attributes
    ----------
    time, event, path : ndarray
        A log of the first events, as far as it reaches.
    counts : ndarray
        All events, by subject and event.
    exploded : ndarray of bool
    grid, group, tally : ndarray
        Events are added to ``tally[group[subject], k]`` for the first k with ``grid[k]`` at or
        after them. Its last axis has each event's count, each event's first occurrences, each
        state's net entries (the first state too), and those times the time on the grid's
        axis. After an explosion it is inf.
    """

    time: np.ndarray
    event: np.ndarray
    path: np.ndarray
    counts: np.ndarray
    exploded: np.ndarray
    grid: np.ndarray
    group: np.ndarray
    tally: np.ndarray
    report: np.ndarray


@inlined
def mix(z: Any) -> Any:
    """Scramble 64 bits, as SplitMix64 does."""
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@inlined
def unit(bits: Any) -> float:
    return (np.int64(bits >> uint64(12)) + 0.5) * 2.0**-52


@inlined
def uniform(plan: Plan, path: int, stream: Any, used: int) -> float:
    """Give a path's next random number. It depends on no other path, so scenarios are paired."""
    if plan.stratified and used < len(LATTICE):
        bits = mix(plan.seed - uint64(used)) + uint64(path) * LATTICE[used]
    else:
        bits = mix(stream + uint64(used) * GOLDEN)
    return unit(bits)


@inlined
def frailty_of(clocks: Clocks, plan: Plan, subject: int, replicate: int, timer: int) -> float:
    own = replicate if plan.multiplier.shape[1] > 1 else 0
    return plan.multiplier[subject, own, clocks.settings[timer, POWER]]


@inlined
def bin_of(grid: np.ndarray, elapsed: float) -> int:
    low, high = 0, len(grid) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if grid[middle] < elapsed else (low, middle)
    return low


@inlined
def tally_event(
    out: Output, subject: int, elapsed: float, weight: float, event: int, first: bool
) -> bool:
    """Tally an event, and tell whether the path can stop because the mean is infinite from here."""
    tally, group, k = out.tally, out.group[subject], bin_of(out.grid, elapsed)
    tally[group, k, event] += weight
    tally[group, k, out.counts.shape[1] + event] += weight * first
    return tally[group, k, event] == np.inf


@inlined
def tally_move(
    out: Output, subject: int, elapsed: float, weight: float, source: int, target: int
) -> None:
    """Tally a change of state."""
    if source != target:
        tally, events = out.tally, out.counts.shape[1]
        group, states, k = (
            out.group[subject],
            tally.shape[2] // 2 - events,
            bin_of(out.grid, elapsed),
        )
        for state, change in ((source, -weight), (target, weight)):
            tally[group, k, 2 * events + state] += change
            tally[group, k, 2 * events + states + state] += change * elapsed
