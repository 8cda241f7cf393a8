"""Simulate paths by first reaction: each running clock proposes a time, and the earliest wins."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from pymc_recurrent.simulation import interpreter as vm
from pymc_recurrent.simulation.interpreter import (
    Engine,
    call_back,
    compiled,
    inlined,
    load_row,
    run,
)
from pymc_recurrent.simulation.stepping import (
    EVENT,
    LIVE,
    ON,
    POWER,
    Clocks,
    Schedule,
    exposure,
    focus,
    follow,
    happen,
)
from pymc_recurrent.simulation.waiting import integral, wait

CEILING = 1_000_000
"""A path is stopped and flagged as exploded at this many events."""
FEW_EXPLOSIONS, LOWER_CEILING = 3, 10_000
"""After that many explosions in one run the ceiling drops, so that a wild prior draw ends soon."""

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
LATTICE = np.array([(math.sqrt(n) % 1) * 2.0**64 for n in (2, 3, 5, 7, 11, 13)]).astype(np.uint64)
SPARE = np.uint64(math.sqrt(19) % 1 * 2.0**64)
"""One more direction of that lattice, which places the faint events."""
SHORTEST_STEP = 1 + 16 * np.finfo(np.float64).eps
"""Simulated events stay this far apart, so that they are never read back as ties."""

SUBJECT, SLOT, WHEN, TOTAL, EXPLOSIONS = range(5)
"""Entries of the report. The first three place an invalid hazard, and stay -1 if there is none."""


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
        If it has rows, give each path an event, and weight it by the chance of that. It is room to
        work in, by a subject's open row, and by slot and one more.
    faint : ndarray of bool
        By event, if any is too rare to count. The tally gets its integrated hazard instead.
    study_clock : bool
        The grid is on the data's time axis, not the time since the first open row began.
    """

    seed: np.uint64
    replicates: int
    multiplier: np.ndarray
    most: int
    stratified: bool = False
    forced: np.ndarray = np.empty((0, 0))
    faint: np.ndarray = np.empty(0, bool)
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
def _mix(z: Any) -> Any:
    """Scramble 64 bits, as SplitMix64 does."""
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@inlined
def _unit(bits: Any) -> float:
    return (np.int64(bits >> uint64(12)) + 0.5) * 2.0**-52


@inlined
def _uniform(plan: Plan, path: int, stream: Any, used: int) -> float:
    """Give a path's next random number. It depends on no other path, so scenarios are paired."""
    if plan.stratified and used < len(LATTICE):
        bits = _mix(plan.seed - uint64(used)) + uint64(path) * LATTICE[used]
    else:
        bits = _mix(stream + uint64(used) * GOLDEN)
    return _unit(bits)


@inlined
def _frailty(clocks: Clocks, plan: Plan, subject: int, replicate: int, slot: int) -> float:
    own = replicate if plan.multiplier.shape[1] > 1 else 0
    return plan.multiplier[subject, own, clocks.settings[slot, POWER]]


@inlined
def _bin(grid: np.ndarray, elapsed: float) -> int:
    low, high = 0, len(grid) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if grid[middle] < elapsed else (low, middle)
    return low


@inlined
def _count(
    out: Output, subject: int, elapsed: float, weight: float, event: int, first: bool
) -> bool:
    """Tally an event, and tell whether the path can stop because the mean is infinite from here."""
    tally, group, k = out.tally, out.group[subject], _bin(out.grid, elapsed)
    tally[group, k, event] += weight
    tally[group, k, out.counts.shape[1] + event] += weight * first
    return tally[group, k, event] == np.inf


@inlined
def _move(
    out: Output, subject: int, elapsed: float, weight: float, source: int, target: int
) -> None:
    """Tally a change of state."""
    if source != target:
        tally, events = out.tally, out.counts.shape[1]
        group, states, k = out.group[subject], tally.shape[2] // 2 - events, _bin(out.grid, elapsed)
        for state, change in ((source, -weight), (target, weight)):
            tally[group, k, 2 * events + state] += change
            tally[group, k, 2 * events + states + state] += change * elapsed


@inlined
def _is_final(clocks: Clocks, state: int, event: int) -> bool:
    """Tell whether an event is known to end the path, so that no later move undoes its own."""
    final = not clocks.ruled
    for slot in range(len(clocks.memory) if final else 0):
        final = final and not clocks.runs[clocks.target[state, event], slot]
    return final


@compiled
def _tally_faint(
    engine: Engine, clocks: Clocks, schedule: Schedule, plan: Plan, out: Output,
    path: int, row: int, state: int, now: float, end: float, weight: float, saved: np.ndarray,
) -> None:  # fmt: skip
    """Tally the faint events that are expected from `now` to `end`, each at a random time."""
    subject, replicate = divmod(path, plan.replicates)
    zero = 0.0 if plan.study_clock else schedule.start[schedule.split[subject]]
    u = _unit(_mix(~plan.seed) + uint64(path) * SPARE)
    for slot in range(len(clocks.memory)):
        event, begin = clocks.settings[slot, EVENT], max(now, clocks.memory[slot, LIVE])
        if not (plan.faint[event] and clocks.memory[slot, ON] and begin < end):
            continue
        clock = focus(engine, clocks, schedule, row, slot, begin)
        ratio = run(engine, clock, vm.RATIO) * _frailty(clocks, plan, subject, replicate, slot)
        total = integral(engine, clock, end - begin)
        share = weight * ratio * total
        if share > 0:
            elapsed = min(end, begin + wait(engine, clock, end - begin, u * total)) - zero
            first = engine.registers[vm.COUNTS + event] == saved[vm.COUNTS + event]
            _count(out, subject, elapsed, share, event, first)
            if _is_final(clocks, state, event):
                _move(out, subject, elapsed, share, state, clocks.target[state, event])


@inlined
def _measure(engine: Engine, clocks: Clocks, schedule: Schedule, plan: Plan, subject: int) -> bool:
    """Integrate each slot over the open rows, given no event, and tell whether that worked."""
    valid, first_row = True, schedule.split[subject]
    for row in range(first_row, schedule.offsets[subject + 1]):
        load_row(engine, schedule.values, row)
        for slot in range(len(clocks.memory)):
            plan.forced[row - first_row, slot] = own = exposure(engine, clocks, schedule, row, slot)
            valid = valid and own >= 0
    return valid


@inlined
def _look_ahead(
    clocks: Clocks, plan: Plan, subject: int, replicate: int, k: int, ahead: np.ndarray
) -> None:
    """Give for each slot the exposure of it and later slots in open row `k`, and of later rows."""
    slots = len(clocks.memory)
    ahead[slots] = plan.forced[k, slots]
    for slot in range(slots - 1, -1, -1):
        own = plan.forced[k, slot] * _frailty(clocks, plan, subject, replicate, slot)
        ahead[slot] = ahead[slot + 1] + min(own, 1e3)


@inlined
def _run_path(
    engine: Engine, clocks: Clocks, schedule: Schedule, plan: Plan, out: Output,
    subject: int, replicate: int, state: int, owed: bool, saved: np.ndarray, ahead: np.ndarray,
) -> None:  # fmt: skip
    r, memory, report = engine.registers, clocks.memory, out.report
    path, first_row = subject * plan.replicates + replicate, schedule.split[subject]
    last_row, zero = (
        schedule.offsets[subject + 1] - 1,
        0.0 if plan.study_clock else schedule.start[first_row],
    )
    stream, used, events = _mix(plan.seed + _mix(uint64(path) + GOLDEN)), 0, 0
    ceiling = CEILING if report[EXPLOSIONS] < FEW_EXPLOSIONS else LOWER_CEILING
    position, weight = int(report[TOTAL]), 1.0
    if owed:
        ahead[0] = 0.0
        for k in range(last_row - first_row, -1, -1):
            plan.forced[k, len(memory)] = ahead[0]
            _look_ahead(clocks, plan, subject, replicate, k, ahead)
        weight = -math.expm1(-ahead[0])
        # The path with no event is not simulated, but faint events were expected along it.
        for row in range(first_row, last_row + 1 if len(plan.faint) and weight < 1 else 0):
            load_row(engine, schedule.values, row)
            now, time = schedule.start[row], schedule.stop[row]
            _tally_faint(
                engine, clocks, schedule, plan, out, path, row, state, now, time, 1 - weight, saved
            )
    for row in range(first_row, last_row + 1 if weight > 0 else 0):
        load_row(engine, schedule.values, row)
        if owed:
            _look_ahead(clocks, plan, subject, replicate, row - first_row, ahead)
        now = schedule.start[row]
        while True:
            winner, time = -1, schedule.stop[row]
            for slot in range(len(memory)):
                if not memory[slot, ON]:
                    continue
                u, used = _uniform(plan, path, stream, used), used + 1
                if owed:
                    # Given an event from this slot or a later one, is there one from this?
                    u *= -math.expm1(-ahead[slot])
                    owed = u >= -math.expm1(ahead[slot + 1] - ahead[slot])
                    target = np.inf if owed else -math.log1p(-u)
                else:
                    target = -math.log(u)
                begin = max(now, memory[slot, LIVE])
                if begin >= time:
                    continue
                clock = focus(engine, clocks, schedule, row, slot, begin)
                ratio = run(engine, clock, vm.RATIO) * _frailty(
                    clocks, plan, subject, replicate, slot
                )
                proposal = begin + wait(engine, clock, time - begin, target / ratio)
                if not (proposal >= 0 and ratio >= 0 and r[vm.AGE] >= 0):
                    report[SUBJECT], report[SLOT], report[WHEN] = subject, slot, begin
                    return
                if proposal < time:
                    winner, time = slot, min(max(proposal, begin * SHORTEST_STEP + 1e-300), time)
            if len(plan.faint):
                _tally_faint(
                    engine, clocks, schedule, plan, out, path, row, state, now, time, weight, saved
                )
            if winner < 0 or r[vm.FAILED]:
                break
            event, source = clocks.settings[winner, EVENT], state
            first = r[vm.COUNTS + event] == saved[vm.COUNTS + event]
            state, now = happen(engine, clocks, schedule, row, state, event, time), time
            if position < len(out.time):
                out.time[position], out.event[position], out.path[position] = time, event, path
            out.counts[subject, event] += 1
            position, events, elapsed = position + 1, events + 1, time - zero
            report[TOTAL] = position
            if len(out.grid):
                faint = len(plan.faint) > 0 and plan.faint[event]
                if not (faint and _is_final(clocks, source, event)):
                    _move(out, subject, elapsed, weight, source, state)
                if _count(out, subject, elapsed, 0.0 if faint else weight, event, first):
                    return
            if events >= ceiling:
                out.exploded[subject] = True
                report[EXPLOSIONS] += 1
                for k in range(_bin(out.grid, elapsed), len(out.grid)):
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
    for subject in range(len(schedule.split)):
        state = follow(engine, clocks, schedule, subject, no_rows)
        if len(out.grid):
            out.tally[out.group[subject], 0, 2 * out.counts.shape[1] + state] += plan.replicates
        # A hazard that is invalid somewhere is left to the paths, which may never get there.
        owed = len(plan.forced) > 0 and _measure(engine, clocks, schedule, plan, subject)
        for i in range(engine.first_term):
            saved[i] = r[i]
        if plan.replicates > 1:
            for slot in range(len(memory)):
                for column in range(width):
                    saved[engine.first_term + slot * width + column] = memory[slot, column]
            if clocks.ruled:
                call_back(engine.callback, vm.SAVE, 0, 0.0)
        for replicate in range(plan.replicates):
            if replicate:
                for i in range(engine.first_term):
                    r[i] = saved[i]
                for slot in range(len(memory)):
                    for column in range(width):
                        memory[slot, column] = saved[engine.first_term + slot * width + column]
                if clocks.ruled:
                    call_back(engine.callback, vm.RESTORE, 0, 0.0)
            _run_path(
                engine, clocks, schedule, plan, out, subject, replicate, state, owed, saved, ahead
            )
            if r[vm.FAILED] or out.report[SUBJECT] >= 0 or out.report[TOTAL] > plan.most:
                return
