"""Take one subject through its events, one at a time, keeping its timers and registers current.

This shares nothing with the vectorised replay but the time scales, so the two check each other.
"""

import math
from typing import Any

import numpy as np

from pymc_recurrent.clocks.time_scales import ageing_until
from pymc_recurrent.graph.machine.interpreter import Machine, has, load_row, run
from pymc_recurrent.kernels.jit import compiled, inlined, subroutine
from pymc_recurrent.kernels.references import reference
from pymc_recurrent.simulation import registers as reg
from pymc_recurrent.simulation.arrays import TimelineArrays, Timers
from pymc_recurrent.simulation.enabling import enable_at_action, enable_at_entry, enable_at_event
from pymc_recurrent.simulation.waiting import integral


@inlined
def _own_age(timer: Any, time: float) -> float:
    """Give a timer's age, before its memory adds to it."""
    return max(time - (timer.updated_at if timer.trigger >= 0 else timer.zero), 0.0) + timer.kept


@inlined
def focus(
    machine: Machine, timers: Timers, rows: TimelineArrays, row: int, k: int, time: float
) -> int:
    """Put what timer `k` reads at a time in the registers, and give its clock."""
    r, timer = machine.registers, timers.each[k]
    r[reg.TIME], r[reg.OWN_COUNT] = time, r[reg.COUNTS + reg.STRIDE * timer.event]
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
    for name in range(entry.latest.shape[1]):
        at = reg.STRIDE * name
        r[reg.COUNTS + at] = entry.counts[subject, name] if name < entry.counts.shape[1] else 0
        r[reg.TIMES + at], r[reg.GAPS + at] = entry.latest[subject, name], 0.0
    for k in range(len(timers.each)):
        if has(machine, timers.each[k].clock, reg.START):
            _start_memory(machine, timers, rows, subject, k)
    return enable_at_entry(machine, timers, entry, subject)


@inlined
def _keep_shares(
    machine: Machine, timers: Timers, rows: TimelineArrays, row: int, name: int, time: float
) -> None:
    """Apply each timer's `age_kept` for an event or an action."""
    before = machine.registers[reg.LAST_TIME]
    for k in range(len(timers.each) if len(timers.shares) else 0):
        timer = timers.each[k]
        block = timers.shares[timer.clock, name]
        if block < 0:
            continue
        if timers.by_rules:
            # A share reads the data, and not what rules passed to some timer.
            load_row(machine, rows.values, row)
        share = run(machine, block, reg.PARAMETER)
        # An age that rules gave holds from the end of the dead time.
        now = max(time, timer.ready) if timers.by_rules else time
        moment = ageing_until(timer.scale, timer.on, timer.zero, before, now)
        timer.kept, timer.zero = share * (timer.kept + (moment - timer.zero)), moment
        if has(machine, timer.clock, reg.ADDED_AGE):
            timer.memory *= share


@inlined
def _note(machine: Machine, name: int, time: float) -> None:
    """Update the terms that name an event or an action."""
    r, at = machine.registers, reg.STRIDE * name
    r[reg.TIMES + at], r[reg.GAPS + at] = time, time - r[reg.TIMES + at]
    r[reg.COUNTS + at] += 1


@subroutine
def act(machine: Machine, timers: Timers, rows: TimelineArrays, state: int, k: int) -> int:
    """Apply action `k`, and give the new state. The row that follows it must be loaded."""
    name, time = rows.actions.name[k], rows.actions.time[k]
    _note(machine, name, time)
    if timers.by_rules and time < machine.registers[reg.LAST_TIME]:
        # Rules start at the subject's latest event.
        return state
    _keep_shares(machine, timers, rows, rows.actions.row[k], name, time)
    return enable_at_action(machine, timers, state, name, time)


@inlined
def begin_row(machine: Machine, timers: Timers, rows: TimelineArrays, row: int, state: int) -> int:
    """Load a row, apply the actions before it, and give the state."""
    load_row(machine, rows.values, row)
    for k in range(rows.due[row], rows.due[row + 1]):
        state = act(machine, timers, rows, state, k)
    return state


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
    _keep_shares(machine, timers, rows, row, event, time)
    before = r[reg.LAST_TIME]
    r[reg.LAST_TIME], r[reg.LAST_GAP] = time, time - before
    _note(machine, event, time)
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
        state = begin_row(machine, timers, rows, row, state)
        for k in range(len(timers.each) if len(out) else 0):
            out[row, k] = exposure(machine, timers, rows, row, k)
        if rows.event[row] >= 0:
            state = happen(machine, timers, rows, row, state, rows.event[row], rows.stop[row])
    return state


@compiled
def measure(machine: Machine, timers: Timers, rows: TimelineArrays, out: np.ndarray) -> None:
    """Integrate each timer's hazard over each observed row."""
    shared = reference(machine), reference(timers), reference(rows)
    for subject in range(len(rows.split)):
        follow(*shared, subject, out)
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
