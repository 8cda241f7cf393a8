"""Ways to measure what few paths would show. They keep the tally's mean, and reweight the paths.

A *forced* path is given an event, and weighted by the chance of one. A *faint* event is tallied by
its integrated hazard, and not counted. If it leads to a state in which more can happen, the path
stops there, and a *branch* stands for all that would follow: the same path again, with that event
put in at a moment chosen by its hazard.
"""

import math

import numpy as np
from numba import uint64

from pymc_recurrent.graph.machine import interpreter as vm
from pymc_recurrent.graph.machine.interpreter import Engine, compiled, inlined, load_row, run
from pymc_recurrent.simulation.plan import (
    GOLDEN,
    Output,
    Plan,
    frailty_of,
    mix,
    tally_event,
    tally_move,
    unit,
)
from pymc_recurrent.simulation.stepping import EVENT, ON, READY, Clocks, Schedule, exposure, focus
from pymc_recurrent.simulation.waiting import integral, wait

COMMON, FAINT, BRANCHES = range(3)
"""How `Plan.faint` marks an event."""
WEIGHT, STEP, WINNER, MOMENT = range(4)
"""Entries of `Plan.branch`. A step of -1 - row is that row of the path with no event."""
SPARE = np.array([math.sqrt(n) % 1 * 2.0**64 for n in (19, 23)]).astype(np.uint64)
"""More directions of the lattice of random numbers, which place the faint events."""


@inlined
def is_final(clocks: Clocks, state: int, event: int) -> bool:
    """Tell whether an event is known to end the path, so that no later move undoes its own."""
    final = not clocks.ruled
    for timer in range(len(clocks.memory) if final else 0):
        final = final and not clocks.runs[clocks.target[state, event], timer]
    return final


@compiled
def tally_faint(
    engine: Engine, clocks: Clocks, schedule: Schedule, plan: Plan, out: Output,
    path: int, row: int, state: int, now: float, end: float, weight: float, saved: np.ndarray,
    step: int, branched: bool,
) -> None:  # fmt: skip
    """Tally the faint events that are expected from `now` to `end`, each at a random time.

    Until the path has `branched`, they compete for its branch, in proportion to their weights.
    """
    subject, replicate = divmod(path, plan.replicates)
    zero = 0.0 if plan.study_clock else schedule.start[schedule.split[subject]]
    # The first of these placed the branch, so what follows it needs the second.
    own = 1 if branched else 0
    u = unit(mix(~plan.seed - uint64(own)) + uint64(path) * SPARE[own])
    for timer in range(len(clocks.memory)):
        event, begin = clocks.settings[timer, EVENT], max(now, clocks.memory[timer, READY])
        if not (plan.faint[event] and clocks.memory[timer, ON] and begin < end):
            continue
        clock = focus(engine, clocks, schedule, row, timer, begin)
        ratio = run(engine, clock, vm.RATIO) * frailty_of(clocks, plan, subject, replicate, timer)
        total = integral(engine, clock, end - begin)
        share = weight * ratio * total
        if not share > 0:
            continue
        time = min(end, begin + wait(engine, clock, end - begin, u * total))
        first = engine.registers[vm.COUNTS + event] == saved[vm.COUNTS + event]
        tally_event(out, subject, time - zero, share, event, first)
        if is_final(clocks, state, event):
            tally_move(out, subject, time - zero, share, state, clocks.target[state, event])
        elif plan.faint[event] == BRANCHES and not branched:
            branch, key = plan.branch, mix(~plan.seed + uint64(path) * GOLDEN)
            branch[WEIGHT] += share
            if (
                unit(mix(key + uint64(step * len(clocks.memory) + timer) * GOLDEN)) * branch[WEIGHT]
                < share
            ):
                branch[STEP], branch[WINNER], branch[MOMENT] = step, timer, time


@inlined
def measure_ahead(
    engine: Engine, clocks: Clocks, schedule: Schedule, plan: Plan, subject: int
) -> bool:
    """Integrate each timer over the open rows, given no event, and tell whether that worked."""
    valid, first_row = True, schedule.split[subject]
    for row in range(first_row, schedule.offsets[subject + 1]):
        load_row(engine, schedule.values, row)
        for timer in range(len(clocks.memory)):
            plan.forced[row - first_row, timer] = own = exposure(
                engine, clocks, schedule, row, timer
            )
            valid = valid and own >= 0
    return valid


@inlined
def look_ahead(
    clocks: Clocks, plan: Plan, subject: int, replicate: int, k: int, ahead: np.ndarray
) -> None:
    """Give for each timer the exposure of it and later timers in open row `k`, and of later rows."""
    timers = len(clocks.memory)
    ahead[timers] = plan.forced[k, timers]
    for timer in range(timers - 1, -1, -1):
        own = plan.forced[k, timer] * frailty_of(clocks, plan, subject, replicate, timer)
        ahead[timer] = ahead[timer + 1] + min(own, 1e3)
