"""Compile a specification's expressions into code for the interpreter."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pymc_recurrent.clocks import Clock
from pymc_recurrent.graph import terms
from pymc_recurrent.graph.expressions import double_precision, substitute
from pymc_recurrent.graph.linearity import distances_to_switches, opened
from pymc_recurrent.graph.machine.assembler import assemble
from pymc_recurrent.graph.machine.interpreter import Machine
from pymc_recurrent.graph.machine.scalar_graph import PER_ROW, PER_STEP, ScalarGraph
from pymc_recurrent.graph.roughness import combined, signals
from pymc_recurrent.graph.terms import Term, terms_in
from pymc_recurrent.hazards import Span
from pymc_recurrent.memory import ELAPSED, MEMORY
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import stacked
from pymc_recurrent.simulation import registers as reg


def _hazard_sections(clock: Clock, age: Any, offset: Any, exposure: Any) -> dict[int, Any]:
    hazard, log_hr = clock.hazard, clock["log_hr"]
    valid, log_hazard = hazard.checked()[1], hazard.log_hazard(age + offset)
    if not clock.needs_quadrature:
        return {
            reg.RATIO: pt.switch(valid & (log_hr < np.inf), pt.exp(log_hr), np.nan),
            reg.WAIT: hazard.wait(age, exposure),
            reg.INTEGRAL: hazard.integral(Span.of(age, age + offset, offset)),
            reg.LOG_HAZARD: log_hazard,
        }
    # The hazard ratio may vary with time here, so it is part of the log hazard.
    log_hazard = pt.switch(valid, log_hazard + log_hr, np.nan)
    log_hazard = opened(substitute([log_hazard], {terms.TIME: terms.time() + offset})[0])
    ahead = [pt.switch(x > 0, x, np.inf).min() for x in distances_to_switches(log_hazard, offset)]
    return {
        reg.RATIO: pt.constant(1.0),
        reg.SWITCH: pt.min([*ahead, np.inf]),
        reg.ROUGHNESS: combined(signals(log_hazard, offset)),
        reg.LOG_HAZARD: log_hazard,
    }


def _memory_sections(clock: Clock) -> dict[int, Any]:
    if not clock.memory:
        return {}
    start, at_entry, kept, added, reading = clock.memory.declaration()
    return {
        reg.START: start,
        reg.AT_ENTRY: at_entry,
        reg.UPDATE: kept * MEMORY.variable() + added,
        reg.ADDED_AGE: reading if clock.memory_adds_age else None,
    }


def _first_term(specification: Specification) -> int:
    return reg.COUNTS + reg.STRIDE * len(specification.structure.happenings)


def _place_terms(graph: ScalarGraph, specification: Specification) -> None:
    """Give each term its register."""
    structure, columns = specification.structure, specification.row_terms
    graph.allocate((_first_term(specification),), PER_STEP)
    level = PER_STEP if structure.passes_values else PER_ROW
    place = dict(zip(columns, graph.allocate((len(columns),), level), strict=True))
    place |= {terms.TIME: reg.TIME, MEMORY: reg.MEMORY, ELAPSED: reg.ELAPSED}
    place |= {Term("last_time"): reg.LAST_TIME, Term("last_gap"): reg.LAST_GAP}
    place[Term("count")] = reg.OWN_COUNT
    for term in terms_in(specification.expressions()):
        if term.kind in reg.BY_NAME and term.label is not None:
            place[term] = reg.BY_NAME[term.kind] + reg.STRIDE * structure.named(term.label)
        elif term.kind == "cols":
            place[term] = stacked(term, place.__getitem__)
    graph.known |= {term: np.asarray(register) for term, register in place.items()}


def share_blocks(specification: Specification) -> np.ndarray:
    """Give the block of each share by clock and happening, or -1. With none there are no rows."""
    structure, frailty = specification.structure, specification.frailty
    names = [(k, x) for k, clock in enumerate(structure.clocks) for x in clock.age_kept.parameters]
    blocks = np.full((len(structure.clocks) * bool(names), len(structure.happenings)), -1)
    first = len(structure.clocks) + (len(list(frailty.expressions())) if frailty else 0)
    for block, (clock, name) in enumerate(names, first):
        blocks[clock, structure.named(name)] = block
    return blocks


class Program:
    """A specification's code, for inputs of given shapes. `registers` describes its sections.

    Attributes
    ----------
    foreign : dict
        The Python function that computes each register for which the machine has no instruction.
    """

    @double_precision()
    def __init__(self, specification: Specification, shapes: Sequence[tuple[int, ...]]) -> None:
        graph, variables = ScalarGraph(), pt.dscalars(3)
        _place_terms(graph, specification)
        graph.known |= zip(
            variables, map(np.array, (reg.AGE, reg.OFFSET, reg.EXPOSURE)), strict=True
        )
        self._inputs = [graph.allocate(dims) for dims in shapes]
        graph.known |= zip(specification.inputs, self._inputs, strict=True)
        blocks = [
            _hazard_sections(clock, *variables) | _memory_sections(clock)
            for clock in specification.clocks
        ]
        if specification.frailty:
            blocks += [{reg.PARAMETER: value} for value in specification.frailty.expressions()]
        for kept in (clock.age_kept for clock in specification.clocks):
            blocks += [{reg.PARAMETER: kept.share(name)} for name in kept.parameters]
        self._machine = assemble(
            graph,
            [[block.get(section) for section in range(reg.SECTIONS)] for block in blocks],
            _first_term(specification),
        )
        self.foreign = graph.foreign

    def machine(self, values: Sequence[np.ndarray], callback: int) -> Machine:
        """Make a machine with fresh registers that hold these values of the inputs."""
        registers = self._machine.registers.copy()
        for places, value in zip(self._inputs, values, strict=True):
            registers[places] = value
        return self._machine._replace(registers=registers, callback=callback)
