"""Take one subject through its events, one at a time, keeping its timers and registers current.

This shares nothing with the vectorised replay but the time scales, so the two check each other.
"""

import math
from typing import Any

import numpy as np

from pymc_recurrent.graph.machine.interpreter import Machine, has, load_row, run
from pymc_recurrent.kernels.jit import compiled, inlined, subroutine
from pymc_recurrent.simulation import registers as reg
from pymc_recurrent.simulation.arrays import TimelineArrays, Timers
from pymc_recurrent.simulation.enabling import enable_at_entry, enable_at_event
from pymc_recurrent.simulation.waiting import integral


@inlined
def _own_age(timer: Any, time: float) -> float:
    """Give a timer's age, before its memory adds to it."""
    return max(time - (timer.updated_at if timer.trigger >= 0 else timer.zero), 0.0)


@inlined
def focus(
    machine: Machine, timers: Timers, rows: TimelineArrays, row: int, k: int, time: float
) -> int:
    """Put what timer `k` reads at a time in the registers, and give its clock."""
    r, timer = machine.registers, timers.each[k]
    r[reg.TIME], r[reg.OWN_COUNT] = time, r[reg.COUNTS + timer.event]
    r[reg.AGE], r[reg.MEMORY] = _own_age(timer, time), timer.memory
    for term in range(timers.passed.shape[1]):
        passed = timers.passed[k, term]
        r[machine.first_term + term] = rows.values[row, term] if math.isnan(passed) else passed
    if has(machine, timer.clock, reg.ADDED_AGE):
        r[reg.AGE] += run(machine, timer.clock, reg.ADDED_AGE)
    return timer.clock


@inlined
def _update_memory(machine: Machine, timer: Any, elapsed: float) -> None:
    machine.registers[reg.MEMORY], machine.registers[reg.ELAPSED] = timer.memory, elapsed
    timer.memory = run(machine, timer.clock, reg.UPDATE)


@subroutine
def _start_memory(
    machine: Machine, timers: Timers, rows: TimelineArrays, subject: int, k: int
) -> None:
    timer, entry, first = timers.each[k], rows.entry, rows.offsets[subject]
    load_row(machine, rows.values, first)
    timer.memory = timer.first_memory = run(machine, timer.clock, reg.START)
    timer.updated_at = rows.start[first]
    if entry.brings[subject, k]:
        timer.memory = run(machine, timer.clock, reg.AT_ENTRY)
    if entry.updated[subject, k]:
        _update_memory(machine, timer, 0.0 if timer.trigger >= 0 else entry.origin[subject])


@inlined
def enter(machine: Machine, timers: Timers, rows: TimelineArrays, subject: int) -> int:
    """Set everything for a subject's entry, and give its state."""
    r, entry = machine.registers, rows.entry
    r[reg.LAST_TIME], r[reg.LAST_GAP] = entry.origin[subject], 0.0
    for event in range(entry.counts.shape[1]):
        r[reg.COUNTS + event] = entry.counts[subject, event]
    for k in range(len(timers.each)):
        if has(machine, timers.each[k].clock, reg.START):
            _start_memory(machine, timers, rows, subject, k)
    return enable_at_entry(machine, timers, entry, subject)


@inlined
def happen(
    machine: Machine, timers: Timers, rows: TimelineArrays,
    row: int, state: int, event: int, time: float,
) -> int:  # fmt: skip
    """Apply an event, and give the new state."""
    r = machine.registers
    for k in range(len(timers.each)):
        timer = timers.each[k]
        if has(machine, timer.clock, reg.UPDATE):
            fired = timer.on and timer.event == event and time >= timer.ready
            if timer.trigger == event if timer.trigger >= 0 else fired:
                focus(machine, timers, rows, row, k, time)
                _update_memory(machine, timer, _own_age(timer, time))
                timer.updated_at = time
    before = r[reg.LAST_TIME]
    r[reg.LAST_TIME], r[reg.LAST_GAP] = time, time - before
    r[reg.COUNTS + event] += 1
    return enable_at_event(machine, timers, state, event, before, time)


@subroutine
def exposure(machine: Machine, timers: Timers, rows: TimelineArrays, row: int, k: int) -> float:
    """Integrate the hazard of timer `k`, without frailty, over a row in which nothing happens."""
    begin = max(rows.start[row], timers.each[k].ready)
    if not timers.each[k].on or begin >= rows.stop[row]:
        return 0.0
    clock = focus(machine, timers, rows, row, k, begin)
    return run(machine, clock, reg.RATIO) * integral(machine, clock, rows.stop[row] - begin)


@subroutine
def follow(machine: Machine, timers: Timers, rows: TimelineArrays, subject: int, out: Any) -> int:
    """Take a subject through its observed rows, and give its state after them.

    If `out` has rows, it receives the integrated hazard by row and timer.
    """
    state = enter(machine, timers, rows, subject)
    for row in range(rows.offsets[subject], rows.split[subject]):
        load_row(machine, rows.values, row)
        for k in range(len(timers.each) if len(out) else 0):
            out[row, k] = exposure(machine, timers, rows, row, k)
        if rows.event[row] >= 0:
            state = happen(machine, timers, rows, row, state, rows.event[row], rows.stop[row])
    return state


@compiled
def measure(machine: Machine, timers: Timers, rows: TimelineArrays, out: np.ndarray) -> None:
    """Integrate each timer's hazard over each observed row."""
    for subject in range(len(rows.split)):
        follow(machine, timers, rows, subject, out)
        if machine.registers[reg.FAILED]:
            return


@compiled
def evaluate(
    machine: Machine, block: int, section: int, updated: bool, values: Any, ages: Any, out: Any
) -> None:
    """Run a section for each row of `values`, at each age, in a path with no events.

    A memory has its first value, or if it is `updated`, that after one event at time 0.
    """
    r = machine.registers
    for row in range(len(values)):
        load_row(machine, values, row)
        r[reg.MEMORY] = run(machine, block, reg.START) if has(machine, block, reg.START) else 0.0
        if updated:
            r[reg.MEMORY] = run(machine, block, reg.UPDATE)
        for i in range(len(ages)):
            r[reg.AGE] = r[reg.TIME] = ages[i]
            out[row, i] = run(machine, block, section)
