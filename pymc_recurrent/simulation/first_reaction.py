"""Simulate paths by first reaction: each running timer proposes a time, and the earliest wins.

Read it from `run_paths` upwards. The calls of `rare` do nothing unless only means are wanted.
"""

import math
from typing import Any

import numpy as np

from pymc_recurrent.graph.machine.interpreter import load_row, run
from pymc_recurrent.kernels.jit import compiled, inlined
from pymc_recurrent.simulation import rare
from pymc_recurrent.simulation import registers as reg
from pymc_recurrent.simulation.arrays import Job, Output
from pymc_recurrent.simulation.enabling import RESTORE, SAVE, stopped_by_rules, tell_rules
from pymc_recurrent.simulation.random_numbers import open_stream, uniform
from pymc_recurrent.simulation.stepping import focus, follow, happen
from pymc_recurrent.simulation.tally import add_event, add_explosion, add_move, add_stop
from pymc_recurrent.simulation.waiting import wait

CEILING = 1_000_000
"""A path is stopped and flagged as exploded at this many events."""
FEW_EXPLOSIONS, LOWER_CEILING = 3, 10_000
"""After that many explosions in one run the ceiling drops, so that a wild prior draw ends soon."""

SHORTEST_STEP = 1 + 16 * np.finfo(np.float64).eps
"""Simulated events stay this far apart, so that they are never read back as ties."""

NO_TIMER, INVALID = -1, -2


@inlined
def _next_event(job: Job, path: Any, row: int, now: float) -> tuple[int, float]:
    """Give the timer that fires next and when, or `NO_TIMER` and the row's end, or `INVALID`."""
    machine, timers = job.machine, job.timers
    winner, time = NO_TIMER, job.rows.stop[row]
    for k in range(len(timers.each)):
        if not timers.each[k].on:
            continue
        u = uniform(job.request, path)
        target = rare.forced_exposure(job, path, k, u) if path.must_fire else -math.log(u)
        begin = max(now, timers.each[k].ready)
        if begin >= time:
            continue
        clock = focus(machine, timers, job.rows, row, k, begin)
        ratio = run(machine, clock, reg.RATIO) * rare.frailty_of(job, path, k)
        proposal = begin + wait(machine, clock, time - begin, target / ratio)
        if not (proposal >= 0 and ratio >= 0 and machine.registers[reg.AGE] >= 0):
            report = job.out.report[0]
            report.subject, report.timer, report.time = path.subject, k, begin
            return INVALID, begin
        if proposal < time:
            winner, time = k, min(max(proposal, begin * SHORTEST_STEP + 1e-300), time)
    return winner, time


@inlined
def _log(out: Output, path: Any, event: int, time: float) -> None:
    position = out.report[0].events
    if position < len(out.time):
        out.time[position], out.event[position], out.path[position] = time, event, path.index
    out.report[0].events += 1
    out.counts[path.subject, event] += 1
    path.events += 1


@inlined
def _fire(job: Job, path: Any, row: int, event: int, time: float) -> bool:
    """Apply and record an event, and tell whether the path goes on."""
    out, source, first = job.out, path.state, rare.is_first(job, event)
    rarity = job.request.rarity[event] if len(job.request.rarity) else rare.COMMON
    # A faint event has been tallied by its hazard, and so has its move if that ends the path.
    move_is_tallied = rarity != rare.COMMON and job.timers.ends_path[source, event]
    if rarity == rare.BRANCHES and not (move_is_tallied or path.is_branch):
        return False
    path.state = happen(job.machine, job.timers, job.rows, row, source, event, time)
    _log(out, path, event, time)
    if len(out.tally.grid) and not path.retracing:
        if not move_is_tallied:
            add_move(out.tally, path, time, path.weight, source, path.state)
        if stopped_by_rules(job.timers):
            add_stop(out.tally, path, time, path.weight)
        weight = path.weight if rarity == rare.COMMON else 0.0
        if not add_event(out.tally, path, time, weight, event, first):
            return False
    if path.events < (CEILING if out.report[0].explosions < FEW_EXPLOSIONS else LOWER_CEILING):
        return True
    out.exploded[path.subject] = True
    out.report[0].explosions += 1
    add_explosion(out.tally, path, time)
    return False


@inlined
def _run_row(job: Job, path: Any, row: int) -> bool:
    """Simulate the events of one open row, and tell whether the path goes on."""
    load_row(job.machine, job.rows.values, row)
    if path.must_fire:
        rare.sum_remaining(job, path, row)
    now = job.rows.start[row]
    while True:
        winner, time = _next_event(job, path, row, now)
        if winner == INVALID:
            return False
        if path.retracing and path.step >= job.scratch.branch[0].step:
            winner, time = rare.leave_for_branch(job, path)
        elif len(job.request.rarity) and not path.retracing:
            rare.tally_faint(job, row, now, time, path.weight, path.step)
        path.step += 1
        if winner == NO_TIMER or job.machine.registers[reg.FAILED]:
            return True
        if not _fire(job, path, row, job.timers.each[winner].event, time):
            return False
        now = time


@inlined
def _run_path(job: Job, path: Any) -> None:
    """Simulate a path through its subject's open rows."""
    first, end = job.rows.split[path.subject], job.rows.offsets[path.subject + 1]
    path.events, path.step, path.retracing = 0, 0, path.is_branch
    path.weight = rare.chance_of_an_event(job, path) if path.must_fire else 1.0
    open_stream(job.request, path)
    if path.is_branch:
        first = max(first, -1 - job.scratch.branch[0].step)
    elif len(job.request.rarity) and path.weight < 1:
        rare.tally_quiet_path(job, path, 1 - path.weight)
    for row in range(first, end if path.weight > 0 else first):
        if not _run_row(job, path, row):
            return


@inlined
def _copy(source: Any, target: Any) -> None:
    """Copy one subject's registers, timers and passed values, each set given as a tuple."""
    for i in range(min(len(source[0]), len(target[0]))):
        target[0][i] = source[0][i]
    for k in range(len(source[1])):
        target[1][k] = source[1][k]
        for term in range(source[2].shape[1]):
            target[2][k, term] = source[2][k, term]


@inlined
def _must_stop(job: Job) -> bool:
    report = job.out.report[0]
    failed = job.machine.registers[reg.FAILED] != 0 or report.subject >= 0
    return failed or report.events > job.request.most


@compiled
def run_paths(job: Job) -> None:
    """Take each subject through its observed rows, and then simulate each of its paths."""
    machine, timers, rows, request, out, scratch = job
    path, branch = scratch.path[0], scratch.branch[0]
    current = machine.registers, timers.each, timers.passed
    saved = scratch.registers, scratch.timers, scratch.passed
    for subject in range(len(rows.split)):
        state = follow(machine, timers, rows, subject, scratch.exposure[:0])
        if len(out.tally.grid):
            out.tally.entries[out.tally.group[subject], 0, state] += request.replicates
            if stopped_by_rules(timers):
                out.tally.entries[out.tally.group[subject], 0, -1] += request.replicates
        # If a hazard is invalid somewhere, paths are not forced, since they may never get there.
        forced = request.for_means and rare.measure_open_rows(job, subject)
        _copy(current, saved)
        if request.replicates > 1 or len(request.rarity):
            tell_rules(machine, timers, SAVE)
        path.subject = subject
        path.zero = 0.0 if request.study_clock else rows.start[rows.split[subject]]
        for replicate in range(request.replicates):
            path.index, path.replicate = subject * request.replicates + replicate, replicate
            branch.weight = 0.0
            for is_branch in (False, True):
                if is_branch and branch.weight == 0:
                    break
                if replicate or is_branch:
                    _copy(saved, current)
                    tell_rules(machine, timers, RESTORE)
                path.state, path.must_fire, path.is_branch = state, forced, is_branch
                _run_path(job, path)
                if _must_stop(job):
                    return
