"""Simulate paths by first reaction: each running timer proposes a time, and the earliest wins.

A timer keeps what is left of its draw from row to row, until an event. So where the rows are split
does not change a path, and nearby plans of actions give nearby paths.

Read it from `run_paths` upwards. The calls of `rare` do nothing unless only means are wanted.
"""

import math
from typing import Any

import numpy as np

from pymc_recurrent.graph.machine.interpreter import run
from pymc_recurrent.kernels.jit import compiled, inlined, subroutine
from pymc_recurrent.kernels.references import reference
from pymc_recurrent.simulation import rare
from pymc_recurrent.simulation import registers as reg
from pymc_recurrent.simulation.arrays import Job, Output
from pymc_recurrent.simulation.enabling import RESTORE, SAVE, stopped_by_rules, tell_rules
from pymc_recurrent.simulation.random_numbers import open_stream, uniform
from pymc_recurrent.simulation.stepping import focus, follow, happen
from pymc_recurrent.simulation.tally import (
    STOPPED,
    add_entry,
    add_event,
    add_explosion,
    add_move,
    begin_open_row,
)
from pymc_recurrent.simulation.waiting import integral, wait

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
    goes_on = row + 1 < job.rows.offsets[path.subject + 1]
    for k in range(len(timers.each)):
        timer = timers.each[k]
        if not timer.on:
            continue
        if math.isnan(timer.owed):
            u = uniform(job.request, path)
            timer.owed = rare.forced_exposure(job, path, k, u) if path.must_fire else -math.log(u)
        begin = max(now, timer.ready)
        if begin >= time or (timer.owed == np.inf and path.events == 0):
            continue
        clock = focus(machine, timers, job.rows, row, k, begin)
        ratio = run(machine, clock, reg.RATIO) * rare.frailty_of(job, path, k)
        valid = ratio >= 0 and machine.registers[reg.AGE] >= 0
        if goes_on and winner == NO_TIMER and valid:
            spent = ratio * integral(machine, clock, time - begin)
            if 0 <= spent < timer.owed:
                timer.owed -= spent
                continue
        proposal = begin + wait(machine, clock, time - begin, timer.owed / ratio)
        if not (proposal >= 0 and valid):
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
def _forget_draws(job: Job) -> None:
    for k in range(len(job.timers.each)):
        job.timers.each[k].owed = np.nan


@inlined
def _fire(job: Job, path: Any, row: int, event: int, time: float) -> bool:
    """Apply and record an event, and tell whether the path goes on."""
    out, source, first = job.out, path.state, rare.is_first(job, path, event)
    rarity = job.request.rarity[event] if len(job.request.rarity) else rare.COMMON
    # A faint event has been tallied by its hazard, and so has its move if that ends the path.
    move_is_tallied = rarity != rare.COMMON and job.timers.ends_path[source, event]
    if rarity == rare.BRANCHES and not (move_is_tallied or path.is_branch):
        return False
    path.state = happen(job.machine, job.timers, job.rows, row, source, event, time)
    _log(out, path, event, time)
    _forget_draws(job)
    if len(out.tally.grid) and not path.retracing:
        if not move_is_tallied:
            add_move(out.tally, path, time, path.weight, source, path.state)
        if stopped_by_rules(job.timers):
            add_entry(out.tally, path, time, path.weight, STOPPED)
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
def _copy(source: Any, target: Any) -> None:
    """Copy one subject's registers, timers and passed values, each set given as a tuple."""
    for i in range(min(len(source[0]), len(target[0]))):
        target[0][i] = source[0][i]
    for k in range(len(source[1])):
        target[1][k] = source[1][k]
        for term in range(source[2].shape[1]):
            target[2][k, term] = source[2][k, term]


@subroutine
def _save(job: Job) -> None:
    """Note how a subject stands when its open rows begin."""
    scratch, timers = job.scratch, job.timers
    saved = scratch.registers, scratch.timers, scratch.passed
    _copy((job.machine.registers, timers.each, timers.passed), saved)
    tell_rules(job.machine, timers, SAVE)


@subroutine
def _restore(job: Job, path: Any, state: int) -> None:
    """Go back to that, unless nothing has changed."""
    scratch, timers = job.scratch, job.timers
    if path.has_moved:
        saved, failed = (
            (scratch.registers, scratch.timers, scratch.passed),
            job.machine.registers[reg.FAILED],
        )
        _copy(saved, (job.machine.registers, timers.each, timers.passed))
        job.machine.registers[reg.FAILED] = failed
        tell_rules(job.machine, timers, RESTORE)
    path.state, path.has_moved = state, False


@inlined
def _run_path(job: Job, path: Any, state: int, has_actions: bool) -> None:
    """Simulate a path through its subject's open rows."""
    first, end = job.rows.split[path.subject], job.rows.offsets[path.subject + 1]
    path.events, path.step, path.retracing = 0, 0, path.is_branch
    path.weight = rare.chance_of_an_event(job, path) if path.must_fire else 1.0
    open_stream(job.request, path)
    if not path.is_branch and path.weight < 1 and (len(job.request.rarity) or has_actions):
        _restore(job, path, state)
        rare.tally_quiet_path(job, path, 1 - path.weight)
        path.has_moved = has_actions
    _restore(job, path, state)
    _forget_draws(job)
    path.has_moved = True
    for row in range(first, end if path.weight > 0 else first):
        begin_open_row(job, path, row, 0.0 if path.retracing else path.weight)
        is_skipped = path.is_branch and row < -1 - job.scratch.branch[0].step
        if not is_skipped and not _run_row(job, path, row):
            return


@inlined
def _must_stop(job: Job) -> bool:
    report = job.out.report[0]
    failed = job.machine.registers[reg.FAILED] != 0 or report.subject >= 0
    return failed or report.events > job.request.most


@compiled
def run_paths(arrays: Job) -> None:
    """Take each subject through its observed rows, and then simulate each of its paths."""
    job = reference(arrays)
    machine, timers, rows = job.machine, job.timers, job.rows
    request, out, scratch = job.request, job.out, job.scratch
    path, branch, grid = scratch.path[0], scratch.branch[0], out.tally.grid
    for subject in range(len(rows.split)):
        state, first = follow(machine, timers, rows, subject, scratch.no_rows), rows.split[subject]
        has_actions = rows.due[rows.offsets[subject + 1]] > rows.due[first]
        path.subject, path.zero, path.has_moved = subject, rows.zero[subject], False
        if len(grid) and rows.start[first] <= path.zero + grid[-1]:
            add_entry(out.tally, path, rows.start[first], float(request.replicates), state)
            if stopped_by_rules(timers):
                add_entry(out.tally, path, rows.start[first], float(request.replicates), STOPPED)
        if request.replicates > 1 or request.for_means:
            _save(job)
        # If a hazard is invalid somewhere, paths are not forced, since they may never get there.
        forced = request.for_means and rare.measure_open_rows(job, subject)
        path.has_moved = request.for_means and has_actions
        for replicate in range(request.replicates):
            path.index, path.replicate = subject * request.replicates + replicate, replicate
            branch.weight = 0.0
            for is_branch in (False, True):
                if is_branch and branch.weight == 0:
                    break
                path.must_fire, path.is_branch = forced, is_branch
                _run_path(job, path, state, has_actions)
                if _must_stop(job):
                    return
