"""Enable and disable timers in a simulation: from a graph's tables, or by calling a user's rules.

No other part of the simulator tells the two apart.
"""

from typing import Any

import numpy as np

from pymc_recurrent.clocks import Entry, RuleSet, StateGraph
from pymc_recurrent.clocks.rules import Setting
from pymc_recurrent.clocks.time_scales import (
    CALENDAR,
    carried_zero,
    first_ready,
    next_ready,
    restarts,
)
from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import as_number, positions
from pymc_recurrent.graph.machine.callback import call_back
from pymc_recurrent.graph.machine.interpreter import FOREIGN_CALL, Machine
from pymc_recurrent.graph.terms import Term, scalar_terms
from pymc_recurrent.kernels.jit import inlined
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.simulation.arrays import TIMER, Timers
from pymc_recurrent.simulation.program import share_blocks

BEGIN, FIRE, ACT, SAVE, RESTORE = range(FOREIGN_CALL + 1, FOREIGN_CALL + 6)
"""What compiled code can ask of the rules."""


@inlined
def enable_at_entry(machine: Machine, timers: Timers, entry: Entry, subject: int) -> int:
    """Set the timers for a subject's entry, and give its state."""
    state, origin = entry.state[subject], entry.origin[subject]
    for k in range(len(timers.each)):
        timer, since = timers.each[k], 0.0 if entry.from_zero[subject, k] else origin
        timer.on = not timers.by_rules and timers.runs[state, k]
        timer.ready, timer.kept = first_ready(timer.scale, timer.delay, since), 0.0
        timer.zero = 0.0 if timer.scale == CALENDAR else timer.ready
    return call_back(machine.callback, BEGIN, subject, origin) if timers.by_rules else state


@inlined
def enable_at_event(
    machine: Machine, timers: Timers, state: int, event: int, before: float, now: float
) -> int:
    """Set the timers after an event, where the previous one was at `before`, and give the state."""
    if timers.by_rules:
        return call_back(machine.callback, FIRE, event, now)
    state = timers.target[state, event]
    for k in range(len(timers.each)):
        timer = timers.each[k]
        fired = timer.on and timer.event == event
        ready = next_ready(timer.scale, timer.delay, timer.on, fired, timer.ready, before, now)
        if restarts(timer.scale, timer.on, fired):
            timer.zero, timer.kept = ready, 0.0
        else:
            timer.zero = carried_zero(timer.scale, timer.on, timer.zero, before, now)
        timer.on, timer.ready = timers.runs[state, k], ready
    return state


@inlined
def enable_at_action(machine: Machine, timers: Timers, state: int, name: int, now: float) -> int:
    """Let any rules react to an action, and give the state."""
    return call_back(machine.callback, ACT, name, now) if timers.by_rules else state


@inlined
def any_running(timers: Timers) -> bool:
    """Tell whether any timer is on."""
    running = False
    for k in range(len(timers.each)):
        running |= timers.each[k].on
    return running


@inlined
def stopped_by_rules(timers: Timers) -> bool:
    """Tell whether rules have left no clock running. On a graph, the state shows that."""
    return timers.by_rules and not any_running(timers)


@inlined
def tell_rules(machine: Machine, timers: Timers, command: int) -> None:
    """Have any rules `SAVE` their own state, or `RESTORE` it."""
    if timers.by_rules:
        call_back(machine.callback, command, 0, 0.0)


class Enabler:
    """Holds a structure's `timers`, and runs any rules when compiled code asks."""

    def __init__(self, specification: Specification, data: EventData) -> None:
        self._specification, self._data, structure = specification, data, specification.structure
        self._reads = [set(scalar_terms(clock.terms)) for clock in structure.clocks]
        self._positions: dict[tuple[Term, Any], float] = {}
        each = np.zeros(len(structure.clock), TIMER)
        for name in ("clock", "event", "scale", "trigger", "delay"):
            each[name] = getattr(structure, name)
        each["power"] = specification.power[structure.event]
        passed = np.zeros((len(each), structure.passes_values * len(specification.row_terms)))
        if isinstance(structure, StateGraph):
            tables = False, structure.runs.copy(), structure.target.astype(np.int64)
        else:
            tables = True, np.empty((0, 0), bool), np.empty((0, 0), np.int64)
        ends_path = np.ascontiguousarray(structure.ends_path())
        self.timers = Timers(each, passed, *tables, ends_path, share_blocks(specification))

    def obey(self, command: int, index: int, time: float) -> int:
        """Carry out a command for a subject or a happening, and give the state that results."""
        if command == BEGIN:
            rules = self._specification.structure
            assert isinstance(rules, RuleSet)
            self._run = rules.start(self._data.subjects[index].item(), time, self._set_timer)
        elif command == FIRE:
            self._run._fire(index, time)
        elif command == ACT:
            self._run._act(self._specification.structure.happenings[index], time)
        elif command == SAVE:
            self._saved = self._run._fork()
        else:
            self._run = self._saved._fork()
        return self._run._state_code()

    def _set_timer(self, k: int, setting: Setting | None) -> None:
        timer, specification = self.timers.each[k], self._specification
        timer["on"] = setting is not None
        if setting:
            timer["zero"], timer["ready"], clock = setting.zero, setting.ready, timer["clock"]
            timer["kept"] = 0.0
            if setting.renews and specification.clocks[clock].memory_adds_age:
                timer["memory"] = timer["first_memory"]
            for i, term in enumerate(specification.row_terms):
                cell, is_read = setting.values.get(term.label), term in self._reads[clock]
                self.timers.passed[k, i] = self._value(term, cell) if is_read else np.nan

    def _value(self, term: Term, cell: Any) -> float:
        """Read what the rules passed, or give NaN to fall back on the data."""
        if cell is None:
            if not self._data.has_column(term.label):
                raise ValueError(f"The hazard reads {term}, so pass {term.label}= to run.enable.")
            return np.nan
        if term.kind == "index" and (term, cell) not in self._positions:
            (found,) = positions([cell], self._specification.levels[term])
            self._positions[term, cell] = np.nan if found < 0 else found
        value = self._positions[term, cell] if term.kind == "index" else as_number(cell)
        if not np.isfinite(value):
            raise ValueError(f"{term} cannot read {cell!r}.")
        return value
