"""Simulate paths by first reaction: each running clock proposes a time, and the earliest wins."""

import math

import numpy as np
from numba import uint64

from pymc_recurrent.graph.machine import interpreter as vm
from pymc_recurrent.graph.machine.interpreter import (
    Engine,
    call_back,
    compiled,
    inlined,
    load_row,
    run,
)
from pymc_recurrent.simulation import rare
from pymc_recurrent.simulation.plan import (
    GOLDEN,
    LATTICE,
    Output,
    Plan,
    bin_of,
    frailty_of,
    mix,
    tally_event,
    tally_move,
    uniform,
)
from pymc_recurrent.simulation.stepping import (
    EVENT,
    ON,
    READY,
    Clocks,
    Schedule,
    focus,
    follow,
    happen,
)
from pymc_recurrent.simulation.waiting import wait

CEILING = 1_000_000
"""A path is stopped and flagged as exploded at this many events."""
FEW_EXPLOSIONS, LOWER_CEILING = 3, 10_000
"""After that many explosions in one run the ceiling drops, so that a wild prior draw ends soon."""

SHORTEST_STEP = 1 + 16 * np.finfo(np.float64).eps
"""Simulated events stay this far apart, so that they are never read back as ties."""

SUBJECT, TIMER, WHEN, TOTAL, EXPLOSIONS = range(5)
"""Entries of the report. The first three place an invalid hazard, and stay -1 if there is none."""


@inlined
def _run_path(
    engine: Engine, clocks: Clocks, schedule: Schedule, plan: Plan, out: Output,
    subject: int, replicate: int, state: int, owed: bool, is_branch: bool,
    saved: np.ndarray, ahead: np.ndarray,
) -> None:  # fmt: skip
    r, memory, report = engine.registers, clocks.memory, out.report
    path, first_row = subject * plan.replicates + replicate, schedule.split[subject]
    last_row = schedule.offsets[subject + 1] - 1
    zero = 0.0 if plan.study_clock else schedule.start[first_row]
    stream, used, events = mix(plan.seed + mix(uint64(path) + GOLDEN)), 0, 0
    ceiling = CEILING if report[EXPLOSIONS] < FEW_EXPLOSIONS else LOWER_CEILING
    position, weight, step = int(report[TOTAL]), 1.0, 0
    # A branch retraces its path as far as the chosen step, and tallies nothing on the way.
    retracing, chosen = is_branch, int(plan.branch[rare.STEP]) if is_branch else 0
    if owed:
        ahead[0] = 0.0
        for k in range(last_row - first_row, -1, -1):
            plan.forced[k, len(memory)] = ahead[0]
            rare.look_ahead(clocks, plan, subject, replicate, k, ahead)
        weight = -math.expm1(-ahead[0])
    if len(plan.faint) and weight < 1 and not is_branch:
        # The path with no event is not simulated, but faint events were expected along it.
        for row in range(first_row, last_row + 1):
            load_row(engine, schedule.values, row)
            rare.tally_faint(
                engine, clocks, schedule, plan, out, path, row, state, schedule.start[row],
                schedule.stop[row], 1 - weight, saved, -1 - row, False,
            )  # fmt: skip
    for row in range(max(first_row, -1 - chosen), last_row + 1 if weight > 0 else 0):
        load_row(engine, schedule.values, row)
        if owed:
            rare.look_ahead(clocks, plan, subject, replicate, row - first_row, ahead)
        now = schedule.start[row]
        while True:
            winner, time = -1, schedule.stop[row]
            for timer in range(len(memory)):
                if not memory[timer, ON]:
                    continue
                u, used = uniform(plan, path, stream, used), used + 1
                if owed:
                    # Given an event from this timer or a later one, is there one from this?
                    u *= -math.expm1(-ahead[timer])
                    owed = u >= -math.expm1(ahead[timer + 1] - ahead[timer])
                    target = np.inf if owed else -math.log1p(-u)
                else:
                    target = -math.log(u)
                begin = max(now, memory[timer, READY])
                if begin >= time:
                    continue
                clock = focus(engine, clocks, schedule, row, timer, begin)
                ratio = run(engine, clock, vm.RATIO) * frailty_of(
                    clocks, plan, subject, replicate, timer
                )
                proposal = begin + wait(engine, clock, time - begin, target / ratio)
                if not (proposal >= 0 and ratio >= 0 and r[vm.AGE] >= 0):
                    report[SUBJECT], report[TIMER], report[WHEN] = subject, timer, begin
                    return
                if proposal < time:
                    winner, time = timer, min(max(proposal, begin * SHORTEST_STEP + 1e-300), time)
            if retracing and step >= chosen:
                winner, time = int(plan.branch[rare.WINNER]), plan.branch[rare.MOMENT]
                weight, retracing, owed = plan.branch[rare.WEIGHT], False, False
                # The choice depended on the path's later random numbers, so it needs new ones.
                stream, used = mix(stream + GOLDEN), len(LATTICE)
            elif len(plan.faint) and not retracing:
                rare.tally_faint(
                    engine, clocks, schedule, plan, out, path, row, state, now, time, weight, saved,
                    step, is_branch,
                )  # fmt: skip
            step += 1
            if winner < 0 or r[vm.FAILED]:
                break
            event, source = clocks.settings[winner, EVENT], state
            kind = plan.faint[event] if len(plan.faint) else rare.COMMON
            final = kind != rare.COMMON and rare.is_final(clocks, state, event)
            if kind == rare.BRANCHES and not (final or is_branch):
                return
            first = r[vm.COUNTS + event] == saved[vm.COUNTS + event]
            state, now = happen(engine, clocks, schedule, row, state, event, time), time
            if position < len(out.time):
                out.time[position], out.event[position], out.path[position] = time, event, path
            out.counts[subject, event] += 1
            position, events, elapsed = position + 1, events + 1, time - zero
            report[TOTAL] = position
            if len(out.grid) and not retracing:
                if not final:
                    tally_move(out, subject, elapsed, weight, source, state)
                counted = weight if kind == rare.COMMON else 0.0
                if tally_event(out, subject, elapsed, counted, event, first):
                    return
            if events >= ceiling:
                out.exploded[subject] = True
                report[EXPLOSIONS] += 1
                for k in range(bin_of(out.grid, elapsed), len(out.grid)):
                    for channel in range(out.tally.shape[2]):
                        out.tally[out.group[subject], k, channel] = np.inf
                return


@compiled
def run_paths(
    engine: Engine, clocks: Clocks, schedule: Schedule, plan: Plan, out: Output,
    saved: np.ndarray, ahead: np.ndarray, no_rows: np.ndarray,
) -> None:  # fmt: skip
    """Simulate each subject's open rows. `saved` and `ahead` are room to work in."""
    r, memory, width = engine.registers, clocks.memory, clocks.memory.shape[1]
    branches = int(len(plan.branch) > 0)
    runs = plan.replicates << branches
    for subject in range(len(schedule.split)):
        state = follow(engine, clocks, schedule, subject, no_rows)
        if len(out.grid):
            out.tally[out.group[subject], 0, 2 * out.counts.shape[1] + state] += plan.replicates
        # A hazard that is invalid somewhere is left to the paths, which may never get there.
        owed = len(plan.forced) > 0 and rare.measure_ahead(engine, clocks, schedule, plan, subject)
        for i in range(engine.first_term):
            saved[i] = r[i]
        if runs > 1:
            for timer in range(len(memory)):
                for column in range(width):
                    saved[engine.first_term + timer * width + column] = memory[timer, column]
            if clocks.ruled:
                call_back(engine.callback, vm.SAVE, 0, 0.0)
        for k in range(runs):
            replicate, is_branch = k >> branches, (k & branches) > 0
            if branches and not is_branch:
                plan.branch[rare.WEIGHT] = 0.0
            elif is_branch and plan.branch[rare.WEIGHT] == 0:
                continue
            if k:
                for i in range(engine.first_term):
                    r[i] = saved[i]
                for timer in range(len(memory)):
                    for column in range(width):
                        memory[timer, column] = saved[engine.first_term + timer * width + column]
                if clocks.ruled:
                    call_back(engine.callback, vm.RESTORE, 0, 0.0)
            _run_path(
                engine, clocks, schedule, plan, out, subject, replicate, state, owed, is_branch,
                saved, ahead,
            )  # fmt: skip
            if r[vm.FAILED] or out.report[SUBJECT] >= 0 or out.report[TOTAL] > plan.most:
                return
