"""Measure what few paths would show, by weighting paths in ways that keep the tally's mean.

Forcing
    A path is drawn given that it has an event, and weighted by the chance of one. It `must_fire`
    until a timer has done so.
Faint events
    An event that few paths have is not counted when it happens. Its integrated hazard is tallied
    instead, along every path.
Branches
    If a faint event leads to a state in which more can happen, a path stops when it has that event.
    One branch of each path stands for all that would follow. It is `retracing` the path up to a
    moment chosen by the event's hazard, has the event there, and goes on with that hazard's weight.
"""

import math
from typing import Any

import numpy as np

from pymc_recurrent.graph.machine.interpreter import run
from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.jit import inlined, subroutine
from pymc_recurrent.simulation import registers as reg
from pymc_recurrent.simulation.arrays import Job
from pymc_recurrent.simulation.random_numbers import branch_uniform, change_stream, faint_uniform
from pymc_recurrent.simulation.stepping import begin_row, exposure, focus
from pymc_recurrent.simulation.tally import add_event, add_move, begin_open_row
from pymc_recurrent.simulation.waiting import integral, wait

COMMON, FAINT, BRANCHES = range(3)
"""The values of `Request.rarity`."""


@inlined
def frailty_of(job: Job, path: Any, k: int) -> float:
    """Give what the path's frailty multiplies the hazard of timer `k` by."""
    multiplier = job.request.multiplier
    replicate = path.replicate if multiplier.shape[1] > 1 else 0
    return multiplier[path.subject, replicate, job.timers.each[k].power]


@inlined
def is_first(job: Job, path: Any, event: int) -> bool:
    """Tell whether an event has not yet happened in the time that is tallied."""
    began = max(path.zero, job.rows.start[job.rows.split[path.subject]])
    return job.machine.registers[reg.TIMES + reg.STRIDE * event] <= began


@inlined
def measure_open_rows(job: Job, subject: int) -> bool:
    """Integrate each timer over the open rows, given no event, and tell whether all were valid."""
    rows, total, valid = job.rows, job.scratch.exposure, True
    for k in range(len(total)):
        total[k] = 0.0
    for row in range(rows.split[subject], rows.offsets[subject + 1]):
        begin_row(job.machine, job.timers, rows, row, 0)
        for k in range(len(total)):
            own = exposure(job.machine, job.timers, rows, row, k)
            total[k], valid = total[k] + own, valid and own >= 0
    return valid


@inlined
def _whole_exposure(job: Job, path: Any, k: int) -> float:
    return min(job.scratch.exposure[k] * frailty_of(job, path, k), 1e3)


@inlined
def chance_of_an_event(job: Job, path: Any) -> float:
    """Give the chance that a path has any event, and set the exposure that is `remaining`."""
    path.remaining = 0.0
    for k in range(len(job.timers.each)):
        path.remaining += _whole_exposure(job, path, k)
    return -simd.expm1(-path.remaining)


@inlined
def forced_exposure(job: Job, path: Any, k: int, u: float) -> float:
    """Draw the exposure at which timer `k` fires, or inf, given that it or a later one does."""
    own = _whole_exposure(job, path, k)
    u *= -simd.expm1(-max(path.remaining, own))
    path.must_fire, path.remaining = u >= -simd.expm1(-own), path.remaining - own
    return np.inf if path.must_fire else -math.log1p(-u)


@subroutine
def tally_faint(job: Job, row: int, now: float, end: float, weight: float, step: int) -> None:
    """Tally the faint events that are expected from `now` to `end`, each at a random time.

    Outside a branch, each may become the path's branch, with a chance in proportion to its weight.
    """
    machine, timers, request, tally = job.machine, job.timers, job.request, job.out.tally
    path, branch = job.scratch.path[0], job.scratch.branch[0]
    u = faint_uniform(request, path)
    for k in range(len(timers.each)):
        event, begin = timers.each[k].event, max(now, timers.each[k].ready)
        if request.rarity[event] == COMMON or not timers.each[k].on or begin >= end:
            continue
        clock = focus(machine, timers, job.rows, row, k, begin)
        ratio = run(machine, clock, reg.RATIO) * frailty_of(job, path, k)
        total = integral(machine, clock, end - begin)
        expected = weight * ratio * total
        if not expected > 0:
            continue
        time = min(end, begin + wait(machine, clock, end - begin, u * total))
        add_event(tally, path, time, expected, event, is_first(job, path, event))
        if timers.ends_path[path.state, event]:
            add_move(tally, path, time, expected, path.state, timers.target[path.state, event])
        elif request.rarity[event] == BRANCHES and not path.is_branch:
            branch.weight += expected
            if (
                branch_uniform(request, path, step * len(timers.each) + k) * branch.weight
                < expected
            ):
                branch.step, branch.timer, branch.time = step, k, time


@inlined
def tally_quiet_path(job: Job, path: Any, weight: float) -> None:
    """Tally the faint events and the actions of the path with no event, which forcing skips."""
    rows = job.rows
    for row in range(rows.split[path.subject], rows.offsets[path.subject + 1]):
        begin_open_row(job, path, row, weight)
        if len(job.request.rarity):
            tally_faint(job, row, rows.start[row], rows.stop[row], weight, -1 - row)


@inlined
def leave_for_branch(job: Job, path: Any) -> tuple[int, float]:
    """End the retracing, and give the timer and the time of the branch's event."""
    branch = job.scratch.branch[0]
    path.weight, path.retracing, path.must_fire = branch.weight, False, False
    # The choice of branch depended on the path's later random numbers, so they cannot be reused.
    change_stream(path)
    return branch.timer, branch.time
