"""Enable and disable timers in a simulation: from a graph's tables, or by calling a user's rules.

No other part of the simulator tells the two apart.
"""

from typing import Any

import numpy as np

from pymc_recurrent.clocks import Entry, RuleSet, StateGraph
from pymc_recurrent.clocks.rules import Setting
from pymc_recurrent.clocks.time_scales import CALENDAR, first_ready, next_ready
from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import as_number, positions
from pymc_recurrent.graph.machine.callback import call_back
from pymc_recurrent.graph.machine.interpreter import FOREIGN_CALL, Machine
from pymc_recurrent.graph.terms import Term, scalar_terms
from pymc_recurrent.kernels.jit import inlined
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.simulation.arrays import TIMER, Timers

BEGIN, FIRE, SAVE, RESTORE = range(FOREIGN_CALL + 1, FOREIGN_CALL + 5)
"""What compiled code can ask of the rules."""


@inlined
def _set(timer: Any, on: bool, ready: float) -> None:
    timer.on, timer.ready, timer.zero = on, ready, 0.0 if timer.scale == CALENDAR else ready


@inlined
def enable_at_entry(machine: Machine, timers: Timers, entry: Entry, subject: int) -> int:
    """Set the timers for a subject's entry, and give its state."""
    state, origin = entry.state[subject], entry.origin[subject]
    for k in range(len(timers.each)):
        timer, since = timers.each[k], 0.0 if entry.from_zero[subject, k] else origin
        on = not timers.by_rules and timers.runs[state, k]
        _set(timer, on, first_ready(timer.scale, timer.delay, since))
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
        _set(timer, timers.runs[state, k], ready)
    return state


@inlined
def stopped_by_rules(timers: Timers) -> bool:
    """Tell whether rules have left no clock running. On a graph, the state shows that."""
    stopped = timers.by_rules
    for k in range(len(timers.each) if stopped else 0):
        stopped &= not timers.each[k].on
    return stopped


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
        self.timers = Timers(each, passed, *tables, np.ascontiguousarray(structure.ends_path()))

    def obey(self, command: int, index: int, time: float) -> int:
        """Carry out a command for a subject or an event, and give the state that results."""
        if command == BEGIN:
            rules = self._specification.structure
            assert isinstance(rules, RuleSet)
            self._run = rules.start(self._data.subjects[index].item(), time, self._set_timer)
        elif command == FIRE:
            self._run._fire(index, time)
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
            if setting.renews and specification.clocks[clock].has_added_age:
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
