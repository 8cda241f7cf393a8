"""The state of one subject's clocks, and how an event changes it."""

import math
from typing import NamedTuple

import numpy as np

from pymc_recurrent.clocks.structure import CALENDAR, first_ready, next_ready
from pymc_recurrent.graph.machine import interpreter as vm
from pymc_recurrent.graph.machine.interpreter import (
    Engine,
    call_back,
    compiled,
    inlined,
    load_row,
    run,
)
from pymc_recurrent.simulation.waiting import integral

ON, READY, ZERO, CARRIED, EXCITED_AT, DELAY, VALUES = range(7)
"""Columns of a timer's memory. `CARRIED` is its virtual age or its level of excitation."""

CLOCK, EVENT, SCALE, EXCITED_BY, REPAIR, POWER = range(6)
"""Columns of a timer's settings. `REPAIR` is the kind of its virtual age, or 0."""


class Clocks(NamedTuple):
    """A structure's arrays, with the memory of each timer."""

    settings: np.ndarray
    memory: np.ndarray
    runs: np.ndarray
    target: np.ndarray
    ruled: bool


class Schedule(NamedTuple):
    """The rows of each subject. Those before `split` are observed, and the rest are open.

    The arrays from `state` on are those of `Entry`.
    """

    offsets: np.ndarray
    split: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    event: np.ndarray
    values: np.ndarray
    state: np.ndarray
    origin: np.ndarray
    counts: np.ndarray
    index_event: np.ndarray
    has_past: np.ndarray
    from_zero: np.ndarray
    repaired: np.ndarray
    brings: np.ndarray


@compiled
def _brought(engine: Engine, clocks: Clocks, schedule: Schedule, subject: int, timer: int) -> float:
    """Give the virtual age or the level of excitation with which a subject enters."""
    clock, by = clocks.settings[timer, CLOCK], clocks.settings[timer, EXCITED_BY]
    value = 1.0 if by >= 0 and by == schedule.index_event[subject] else 0.0
    if schedule.has_past[subject]:
        load_row(engine, schedule.values, schedule.offsets[subject])
        if schedule.repaired[subject, timer]:
            value += run(engine, clock, vm.CARRY) * schedule.origin[subject]
        elif schedule.brings[subject, timer]:
            value += run(engine, clock, vm.AT_ENTRY)
    return value


@inlined
def enter(engine: Engine, clocks: Clocks, schedule: Schedule, subject: int) -> int:
    """Set the clocks for a subject's entry, and give its state."""
    r, memory = engine.registers, clocks.memory
    state, origin, first = (
        schedule.state[subject],
        schedule.origin[subject],
        schedule.offsets[subject],
    )
    r[vm.LAST_TIME], r[vm.LAST_GAP] = origin, 0.0
    for event in range(schedule.counts.shape[1]):
        r[vm.COUNTS + event] = schedule.counts[subject, event]
    for timer in range(len(memory)):
        scale, since = (
            clocks.settings[timer, SCALE],
            origin * (1 - schedule.from_zero[subject, timer]),
        )
        memory[timer, ON] = clocks.runs[state, timer] and not clocks.ruled
        memory[timer, READY] = ready = first_ready(scale, memory[timer, DELAY], since)
        memory[timer, ZERO] = 0.0 if scale == CALENDAR else ready
        memory[timer, CARRIED], memory[timer, EXCITED_AT] = 0.0, schedule.start[first]
        if clocks.settings[timer, REPAIR] or clocks.settings[timer, EXCITED_BY] >= 0:
            memory[timer, CARRIED] = _brought(engine, clocks, schedule, subject, timer)
    return call_back(engine.callback, vm.BEGIN, subject, origin) if clocks.ruled else state


@inlined
def focus(
    engine: Engine, clocks: Clocks, schedule: Schedule, row: int, timer: int, time: float
) -> int:
    """Put what a timer's hazard reads at `time` in the registers, and give its clock."""
    r, memory = engine.registers, clocks.memory
    r[vm.TIME], r[vm.OWN_COUNT] = time, r[vm.COUNTS + clocks.settings[timer, EVENT]]
    if clocks.settings[timer, EXCITED_BY] >= 0:
        r[vm.AGE], r[vm.LEVEL] = max(time - memory[timer, EXCITED_AT], 0.0), memory[timer, CARRIED]
    else:
        r[vm.AGE] = max(time - memory[timer, ZERO], 0.0) + memory[timer, CARRIED]
    for term in range(memory.shape[1] - VALUES):
        own = memory[timer, VALUES + term]
        r[engine.first_term + term] = own if own == own else schedule.values[row, term]
    return clocks.settings[timer, CLOCK]


@inlined
def happen(
    engine: Engine,
    clocks: Clocks,
    schedule: Schedule,
    row: int,
    state: int,
    event: int,
    time: float,
) -> int:
    """Apply an event, and give the new state."""
    r, memory, settings = engine.registers, clocks.memory, clocks.settings
    before, after = r[vm.LAST_TIME], clocks.target[state, event]
    for timer in range(len(memory)):
        was_on = memory[timer, ON] != 0
        fired = was_on and settings[timer, EVENT] == event
        if settings[timer, EXCITED_BY] == event:
            decay = run(engine, focus(engine, clocks, schedule, row, timer, time), vm.CARRY)
            memory[timer, CARRIED] = 1 + memory[timer, CARRIED] * math.exp(-decay * r[vm.AGE])
            memory[timer, EXCITED_AT] = time
        elif fired and settings[timer, REPAIR] and time >= memory[timer, READY]:
            q = run(engine, focus(engine, clocks, schedule, row, timer, time), vm.CARRY)
            kept = memory[timer, CARRIED] * (q if settings[timer, REPAIR] == 2 else 1.0)
            memory[timer, CARRIED] = kept + q * (time - memory[timer, ZERO])
        if not clocks.ruled:
            scale, ready = settings[timer, SCALE], memory[timer, READY]
            ready = next_ready(scale, memory[timer, DELAY], was_on, fired, ready, before, time)
            memory[timer, ON], memory[timer, READY] = clocks.runs[after, timer], ready
            memory[timer, ZERO] = 0.0 if scale == CALENDAR else ready
    r[vm.LAST_TIME], r[vm.LAST_GAP] = time, time - before
    r[vm.COUNTS + event] += 1
    return call_back(engine.callback, vm.FIRE, event, time) if clocks.ruled else after


@compiled
def exposure(engine: Engine, clocks: Clocks, schedule: Schedule, row: int, timer: int) -> float:
    """Integrate a timer's hazard over a row in which nothing happens."""
    begin = max(schedule.start[row], clocks.memory[timer, READY])
    if not clocks.memory[timer, ON] or begin >= schedule.stop[row]:
        return 0.0
    clock = focus(engine, clocks, schedule, row, timer, begin)
    return run(engine, clock, vm.RATIO) * integral(engine, clock, schedule.stop[row] - begin)


@compiled
def follow(
    engine: Engine, clocks: Clocks, schedule: Schedule, subject: int, out: np.ndarray
) -> int:
    """Take a subject through its observed rows, and give its state after them.

    If `out` has rows, it receives the integrated hazard by row and timer.
    """
    state = enter(engine, clocks, schedule, subject)
    for row in range(schedule.offsets[subject], schedule.split[subject]):
        load_row(engine, schedule.values, row)
        for timer in range(len(clocks.memory) if len(out) else 0):
            out[row, timer] = exposure(engine, clocks, schedule, row, timer)
        if schedule.event[row] >= 0:
            state = happen(
                engine, clocks, schedule, row, state, schedule.event[row], schedule.stop[row]
            )
    return state


@compiled
def measure(engine: Engine, clocks: Clocks, schedule: Schedule, out: np.ndarray) -> None:
    """Integrate each timer's hazard over each observed row."""
    for subject in range(len(schedule.split)):
        follow(engine, clocks, schedule, subject, out)
        if engine.registers[vm.FAILED]:
            return
