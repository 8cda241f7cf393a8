"""A small register machine that evaluates scalar expressions inside the simulator.

Compiling a simulator for each process would cost seconds before the first draw. This is compiled
once for all of them. What it cannot do itself, it asks of Python through a callback.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numba
import numpy as np

from pymc_recurrent.graph.machine.callback import call_back
from pymc_recurrent.kernels.gamma_tails import tails_scalar
from pymc_recurrent.kernels.jit import compiled, inlined

Opcode = IntEnum(
    "Opcode",
    "ADD SUB MUL DIV POW MOD MIN MAX LT LE EQ EXP LOG EXPM1 LOG1P SOFTPLUS SQRT ABS FLOOR SIN COS "
    "TANH ATAN ERF ERFC LGAMMA RINT FLOOR_DIV COPY INDEX GATHER TAILS JUMP JUMP_UNLESS FOREIGN",
)

AGE, TIME, OFFSET, EXPOSURE, LEVEL, OWN_COUNT, LAST_TIME, LAST_GAP, GUESS, FAILED, COUNTS = range(
    11
)
"""Fixed registers. The count of each event starts at `COUNTS`, and the data's terms follow."""

RATIO, WAIT, INTEGRAL, LOG_HAZARD, SWITCH, ROUGHNESS, AT_ENTRY, CARRY = range(8)
"""A clock's sections of code. `program` says what each computes."""

FOREIGN, BEGIN, FIRE, SAVE, RESTORE = range(5)
"""What a callback can be asked to do."""


class Engine(NamedTuple):
    """A program with its registers.

    Attributes
    ----------
    code : ndarray
        Rows of (opcode, destination, three operands).
    sections : ndarray
        By clock and section: where the code begins and ends, and the result's register or -1.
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
def _unary(op: int, a: float) -> float:
    if op == Opcode.EXPM1:
        return math.expm1(a)
    if op == Opcode.LOG1P:
        return math.log1p(a)
    if op == Opcode.SOFTPLUS:
        return (a if a > 0 else 0.0) + math.log1p(math.exp(-abs(a)))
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
            call_back(callback, FOREIGN, to, 0.0)
        else:
            r[to] = _unary(op, a)


@inlined
def has(engine: Engine, clock: int, section: int) -> bool:
    """Tell whether a clock has a section."""
    return engine.sections[clock, section, 2] >= 0


@inlined
def run(engine: Engine, clock: int, section: int) -> float:
    """Run a section, and give its result."""
    begin, end = engine.sections[clock, section, 0], engine.sections[clock, section, 1]
    if begin < end:
        execute(engine.code, begin, end, engine.registers, engine.callback)
    return engine.registers[engine.sections[clock, section, 2]]


@inlined
def load_row(engine: Engine, values: np.ndarray, row: int) -> None:
    """Put a row's terms in the registers, and compute what depends only on them."""
    for term in range(values.shape[1]):
        engine.registers[engine.first_term + term] = values[row, term]
    if engine.per_draw < engine.per_row:
        execute(engine.code, engine.per_draw, engine.per_row, engine.registers, engine.callback)


@compiled
def evaluate(engine: Engine, clock: int, section: int, values: Any, ages: Any, out: Any) -> None:
    """Run a section for each row of `values`, at each age, in a path with no events."""
    for row in range(len(values)):
        load_row(engine, values, row)
        for i in range(len(ages)):
            engine.registers[AGE] = engine.registers[TIME] = ages[i]
            out[row, i] = run(engine, clock, section)
