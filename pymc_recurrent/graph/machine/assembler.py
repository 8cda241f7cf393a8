"""Put the operations of a `ScalarGraph` in order, as code for the interpreter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymc_recurrent.graph.machine.interpreter import Machine, Opcode
from pymc_recurrent.graph.machine.scalar_graph import ALIAS, CHOOSE, PER_DRAW, PER_ROW, ScalarGraph


def assemble(graph: ScalarGraph, blocks: Sequence[Sequence[Any]], first_term: int) -> Machine:
    """Make a machine with a section for each expression in some blocks, except those that are None.

    Whatever changes only with the draw or with the row is moved out of the sections.
    """
    results = np.array([[-1 if x is None else graph.registers(x) for x in own] for own in blocks])
    code, ready, ends = _Code(graph), set[int](), []
    needed = set().union(*(code.pending(register, set()) for register in results.ravel().tolist()))
    for level in (PER_DRAW, PER_ROW):
        for register in sorted(r for r in needed if graph.level[r] == level):
            code.emit(register, ready)
        ends.append(len(code.rows))
    sections = np.empty((*results.shape, 3), np.int64)
    for place, register in np.ndenumerate(results):
        begin = len(code.rows)
        code.emit(int(register), set(ready))
        sections[place] = begin, len(code.rows), register
    registers = np.zeros(graph.size)
    for places, values in graph.initial:
        registers[places] = values
    rows = np.array(code.rows, np.uint32).reshape(-1, 5)
    return Machine(rows, sections, registers, ends[0], ends[1], first_term, 0)


class _Code:
    """A growing list of instructions. `ready` is always the registers that are computed already."""

    def __init__(self, graph: ScalarGraph) -> None:
        self._graph = graph
        self.rows: list[list[int]] = []

    def pending(self, register: int, ready: set[int]) -> set[int]:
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
        self.rows.append([op, destination, *operands, 0, 0, 0][:5])
        return self.rows[-1]

    def emit(self, register: int, ready: set[int]) -> None:
        """Add the code that computes a register."""
        if register in ready or register not in self._graph.nodes:
            return
        op, operands, needs = self._graph.nodes[register]
        if op == CHOOSE:
            self._emit_choice(register, ready, *operands)
        else:
            for other in needs:
                self.emit(other, ready)
            if op != ALIAS:
                self._add(op, register, *operands)
        ready.add(register)

    def _emit_choice(self, register: int, ready: set[int], test: int, yes: int, no: int) -> None:
        """Compute only the branch that is taken."""
        for common in [test, *sorted(self.pending(yes, ready) & self.pending(no, ready))]:
            self.emit(common, ready)
        if all(x in ready or x not in self._graph.nodes for x in (yes, no)):
            self._add(Opcode.SELECT, register, test, yes, no)
            return
        to_no = self._add(Opcode.JUMP_UNLESS, 0, test)
        self.emit(yes, set(ready))
        self._add(Opcode.COPY, register, yes)
        to_end = self._add(Opcode.JUMP, 0)
        to_no[1] = len(self.rows)
        self.emit(no, set(ready))
        self._add(Opcode.COPY, register, no)
        to_end[1] = len(self.rows)
