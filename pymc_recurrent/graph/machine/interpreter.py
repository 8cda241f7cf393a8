"""A small register machine that evaluates scalar expressions inside the simulator.

Compiling a simulator for each process would cost seconds before the first draw. This is compiled
once for all of them. What it cannot do itself, it asks of Python through a callback.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numba
import numpy as np

from pymc_recurrent.graph.machine.callback import call_back
from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.gamma_tails import tails_scalar
from pymc_recurrent.kernels.jit import compiled, inlined

Opcode = IntEnum(
    "Opcode",
    "ADD SUB MUL DIV POW MOD MIN MAX LT LE EQ EXP LOG EXPM1 LOG1P SOFTPLUS SQRT ABS FLOOR SIN COS "
    "TANH ATAN ERF ERFC LGAMMA RINT FLOOR_DIV COPY INDEX GATHER TAILS JUMP JUMP_UNLESS FOREIGN "
    "SELECT LOG_OR_LEAST",
)

FOREIGN_CALL = 0
"""The command with which the machine asks a callback to compute a register."""


class Machine(NamedTuple):
    """A program with its registers. A section is the code of one expression, in a block of them.

    Attributes
    ----------
    code : ndarray
        Rows of (opcode, destination, three operands).
    sections : ndarray
        By block and section: where the code begins and ends, and the result's register or -1.
    per_draw, per_row : int
        The ends of the code that runs once, and of the code after it that runs for each row.
    first_term : int
        The register of the data's first term.
    callback : int
        The address of a `Callback`.
    """

    code: np.ndarray
    sections: np.ndarray
    registers: np.ndarray
    per_draw: int
    per_row: int
    first_term: int
    callback: int


@inlined
def _log1p(a: float) -> float:
    """Correct the log for the rounding of 1 + a, which is faster than libm's own function."""
    u = 1.0 + a
    return math.log(u) + (a - (u - 1.0)) / u if 0 < u < np.inf else math.log(u)


@inlined
def _unary(op: int, a: float) -> float:
    if op == Opcode.SQRT:
        return math.sqrt(a)
    if op == Opcode.ABS:
        return abs(a)
    if op == Opcode.FLOOR:
        return np.floor(a)
    if op == Opcode.SIN:
        return math.sin(a)
    if op == Opcode.COS:
        return math.cos(a)
    if op == Opcode.TANH:
        return math.tanh(a)
    if op == Opcode.ATAN:
        return math.atan(a)
    if op == Opcode.RINT:
        return np.rint(a)
    if op == Opcode.ERF:
        return math.erf(a)
    return math.erfc(a) if op == Opcode.ERFC else math.lgamma(a)


@compiled
def execute(code: np.ndarray, position: int, end: int, r: np.ndarray, callback: int) -> None:
    """Run instructions on the registers `r`."""
    while position < end:
        at = numba.uint64(position)
        op, to, a, b = code[at, 0], code[at, 1], r[code[at, 2]], r[code[at, 3]]
        position += 1
        if op == Opcode.ADD:
            r[to] = a + b
        elif op == Opcode.SUB:
            r[to] = a - b
        elif op == Opcode.MUL:
            r[to] = a * b
        elif op == Opcode.DIV:
            r[to] = a / b
        elif op == Opcode.EXP:
            r[to] = math.exp(a)
        elif op == Opcode.LOG:
            r[to] = math.log(a)
        elif op == Opcode.EXPM1:
            r[to] = simd.expm1(a)
        elif op == Opcode.LOG1P:
            r[to] = _log1p(a)
        elif op == Opcode.SOFTPLUS:
            r[to] = (a if a > 0 else 0.0) + _log1p(math.exp(-abs(a)))
        elif op == Opcode.LOG_OR_LEAST:
            r[to] = math.log(a) if a > 0 else -np.inf
        elif op == Opcode.SELECT:
            r[to] = b if a else r[code[at, 4]]
        elif op == Opcode.COPY:
            r[to] = a
        elif op == Opcode.JUMP_UNLESS:
            position = position if a else numba.int64(to)
        elif op == Opcode.JUMP:
            position = numba.int64(to)
        elif op == Opcode.LT:
            r[to] = a < b
        elif op == Opcode.LE:
            r[to] = a <= b
        elif op == Opcode.EQ:
            r[to] = a == b
        elif op == Opcode.MIN:
            r[to] = np.minimum(a, b)
        elif op == Opcode.MAX:
            r[to] = np.maximum(a, b)
        elif op == Opcode.POW:
            r[to] = a**b
        elif op == Opcode.MOD:
            r[to] = np.remainder(a, b)
        elif op == Opcode.FLOOR_DIV:
            r[to] = a // b if b else a / b
        elif op == Opcode.INDEX:
            r[to] = (a + b if a < 0 else a) if -b <= a < b else np.nan
        elif op == Opcode.GATHER:
            r[to] = r[int(r[int(a + b)])] if a == a else np.nan
        elif op == Opcode.TAILS:
            r[to], r[to + 1] = tails_scalar(a, b, r[code[at, 4]])
        elif op == Opcode.FOREIGN:
            call_back(callback, FOREIGN_CALL, to, 0.0)
        else:
            r[to] = _unary(op, a)


@inlined
def has(machine: Machine, block: int, section: int) -> bool:
    """Tell whether a block has a section."""
    return machine.sections[block, section, 2] >= 0


@inlined
def run(machine: Machine, block: int, section: int) -> float:
    """Run a section, and give its result."""
    begin, end = machine.sections[block, section, 0], machine.sections[block, section, 1]
    if begin < end:
        execute(machine.code, begin, end, machine.registers, machine.callback)
    return machine.registers[machine.sections[block, section, 2]]


@inlined
def load_row(machine: Machine, values: np.ndarray, row: int) -> None:
    """Put a row's terms in the registers, and compute what depends only on them."""
    for term in range(values.shape[1]):
        machine.registers[machine.first_term + term] = values[row, term]
    if machine.per_draw < machine.per_row:
        execute(
            machine.code, machine.per_draw, machine.per_row, machine.registers, machine.callback
        )
