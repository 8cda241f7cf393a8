"""Compile a specification's expressions into code for the interpreter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.graph import terms
from pymc_recurrent.graph.expressions import double_precision, substitute
from pymc_recurrent.graph.linearity import distances_to_switches, opened
from pymc_recurrent.graph.machine import interpreter as vm
from pymc_recurrent.graph.machine.interpreter import Engine, Opcode
from pymc_recurrent.graph.machine.scalar_graph import (
    ALIAS,
    CHOOSE,
    PER_DRAW,
    PER_ROW,
    PER_STEP,
    ScalarGraph,
)
from pymc_recurrent.graph.roughness import combined, signals
from pymc_recurrent.graph.terms import Term, terms_in
from pymc_recurrent.hazards import Span
from pymc_recurrent.memory.excitation import Excitation
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import scalar_terms, stacked


def _sections(clock: Clock, age: Any, offset: Any, exposure: Any) -> dict[int, Any]:
    """Write what the simulator asks of a clock, from its `age` now to `offset` later.

    `RATIO` is the hazard ratio, or NaN for invalid parameters. `LOG_HAZARD` and `INTEGRAL` leave
    that ratio out, and `WAIT` is the offset at which the integral reaches `exposure`. `SWITCH` is
    the distance to the next jump in a hazard that needs quadrature, and `ROUGHNESS` the signal of
    its narrow features. `CARRY` is q, or the decay, and `AT_ENTRY` what a late entrant brings.
    """
    hazard, log_hr = clock.hazard, clock["log_hr"]
    valid, log_hazard = hazard.checked()[1], hazard.log_hazard(age + offset)
    if clock.needs_quadrature:
        log_hazard = pt.switch(valid, log_hazard + log_hr, np.nan)
        log_hazard = opened(substitute([log_hazard], {terms.TIME: terms.time() + offset})[0])
        ahead = [
            pt.switch(x > 0, x, np.inf).min() for x in distances_to_switches(log_hazard, offset)
        ]
        sections = {
            vm.RATIO: pt.constant(1.0),
            vm.SWITCH: pt.min([*ahead, np.inf]),
            vm.ROUGHNESS: combined(signals(log_hazard, offset)),
        }
    else:
        sections = {
            vm.RATIO: pt.switch(valid & (log_hr < np.inf), pt.exp(log_hr), np.nan),
            vm.WAIT: hazard.wait(age, exposure),
            vm.INTEGRAL: hazard.integral(Span.of(age, age + offset, offset)),
        }
    if isinstance(hazard, Excitation):
        sections[vm.CARRY] = hazard["decay"]
    elif clock.virtual_age:
        sections[vm.CARRY] = pt.switch(clock.virtual_age["q"] >= 0, clock.virtual_age["q"], np.nan)
    if clock.at_entry is not None:
        sections[vm.AT_ENTRY] = pt.switch(clock.at_entry >= 0, clock.at_entry, np.nan)
    return sections | {vm.LOG_HAZARD: log_hazard}


class Program:
    """A specification's code, for inputs of given shapes.

    After the clocks come the frailty's parameters, each as the `RATIO` of one more clock.
    """

    @double_precision()
    def __init__(self, specification: Specification, shapes: Sequence[tuple[int, ...]]) -> None:
        self._graph = graph = ScalarGraph()
        self._code: list[list[int]] = []
        age, offset, exposure = pt.dscalars(3)
        self._place_terms(specification)
        graph.known |= {
            age: np.array(vm.AGE),
            offset: np.array(vm.OFFSET),
            exposure: np.array(vm.EXPOSURE),
        }
        self._inputs = [graph.allocate(dims) for dims in shapes]
        graph.known |= zip(specification.inputs, self._inputs, strict=True)

        wanted = [_sections(clock, age, offset, exposure) for clock in specification.clocks]
        if specification.frailty:
            wanted += [{vm.RATIO: value} for value in specification.frailty.expressions()]
        results = [
            {k: int(graph.registers(x)) for k, x in own.items() if x is not None} for own in wanted
        ]
        needed = set().union(*(self._pending(r, set()) for own in results for r in own.values()))
        ready: set[int] = set()
        ends = []
        for level in (PER_DRAW, PER_ROW):
            for register in sorted(r for r in needed if graph.level[r] == level):
                self._emit(register, ready)
            ends.append(len(self._code))
        sections = np.full((len(results), vm.CARRY + 1, 3), -1)
        for clock, own in enumerate(results):
            for section, register in own.items():
                begin = len(self._code)
                self._emit(register, set(ready))
                sections[clock, section] = begin, len(self._code), register

        registers = np.zeros(graph.size)
        for places, values in graph.initial:
            registers[places] = values
        code = np.array(self._code, np.uint32).reshape(-1, 5)
        first_term = vm.COUNTS + len(specification.structure.events)
        self._engine = Engine(code, sections, registers, ends[0], ends[1], first_term, 0)
        self.foreign = graph.foreign

    def engine(self, values: Sequence[np.ndarray], callback: int) -> Engine:
        """Make an engine with fresh registers that hold these values of the inputs."""
        registers = self._engine.registers.copy()
        for places, value in zip(self._inputs, values, strict=True):
            registers[places] = value
        return self._engine._replace(registers=registers, callback=callback)

    def _place_terms(self, specification: Specification) -> None:
        graph, used = self._graph, terms_in(specification.expressions())
        graph.allocate((vm.COUNTS + len(specification.structure.events),), PER_STEP)
        columns = scalar_terms(used)
        # Under rules each clock may be given its own values.
        level = PER_STEP if specification.structure.ruled else PER_ROW
        place = dict(zip(columns, graph.allocate((len(columns),), level), strict=True))
        place |= {terms.TIME: vm.TIME, terms.LEVEL: vm.LEVEL, Term("count"): vm.OWN_COUNT}
        place |= {Term("last_time"): vm.LAST_TIME, Term("last_gap"): vm.LAST_GAP}
        for term in used:
            if term.kind == "count" and term.label is not None:
                place[term] = vm.COUNTS + specification.event_named(term.label)
            elif term.kind == "cols":
                place[term] = stacked(term, place.__getitem__)
        graph.known |= {term: np.asarray(register) for term, register in place.items()}

    def _pending(self, register: int, ready: set[int]) -> set[int]:
        """Find what must still be computed for a register."""
        found, stack, nodes = set(), [register], self._graph.nodes
        while stack:
            if (
                (register := stack.pop()) in nodes
                and register not in ready
                and register not in found
            ):
                found.add(register)
                stack += nodes[register].needs
        return found

    def _add(self, op: int, destination: int, *operands: int) -> list[int]:
        self._code.append([op, destination, *operands, 0, 0, 0][:5])
        return self._code[-1]

    def _emit(self, register: int, ready: set[int]) -> None:
        if register in ready or register not in self._graph.nodes:
            return
        op, operands, needs = self._graph.nodes[register]
        if op == CHOOSE:
            self._emit_choice(register, ready, *operands)
        else:
            for other in needs:
                self._emit(other, ready)
            if op != ALIAS:
                self._add(op, register, *operands)
        ready.add(register)

    def _emit_choice(self, register: int, ready: set[int], test: int, yes: int, no: int) -> None:
        """Compute only the branch that is taken."""
        for common in [test, *sorted(self._pending(yes, ready) & self._pending(no, ready))]:
            self._emit(common, ready)
        to_no = self._add(Opcode.JUMP_UNLESS, 0, test)
        self._emit(yes, set(ready))
        self._add(Opcode.COPY, register, yes)
        to_end = self._add(Opcode.JUMP, 0)
        to_no[1] = len(self._code)
        self._emit(no, set(ready))
        self._add(Opcode.COPY, register, no)
        to_end[1] = len(self._code)
