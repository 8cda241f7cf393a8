"""Integrate one clock's hazard from now, and find when the integral reaches a target.

The registers hold the clock's age and the time now. Each function gives NaN for an invalid hazard.
"""

import math

import numpy as np

from pymc_recurrent.graph.machine.interpreter import Machine, has, run
from pymc_recurrent.kernels.jit import inlined, subroutine
from pymc_recurrent.kernels.quadrature_rules import (
    NARROWEST,
    NESTED,
    SINGULAR,
    highest_coefficients,
)
from pymc_recurrent.simulation.registers import (
    AGE,
    EXPOSURE,
    GUESS,
    INTEGRAL,
    LOG_HAZARD,
    OFFSET,
    ROUGHNESS,
    SWITCH,
    WAIT,
)

PANEL_TOLERANCE = 1e-7
"""For the coarser of two nested rules. The finer one, which is used, is then far more exact."""
ROOT_TOLERANCE = 1e-10
LEAST_OFFSET = 1e-300
"""No hazard is read nearer to now, since an age that underflows to 0 may have none."""
SMOOTH_SIGNAL = 0.01
"""A signal of `roughness` is resolved when its highest coefficients add up to less in size."""
LOG_AGES = 16.0
"""From age 0, where a hazard may be singular, features are sought over this range of log age."""
RULES = np.stack(
    [
        np.pad(np.stack(rule), [(0, 0), (0, len(SINGULAR.nodes) - len(rule.nodes))])
        for rule in (NESTED, SINGULAR)
    ]
)
TAIL = highest_coefficients(NESTED.nodes)
SIZES = np.array([len(NESTED.nodes), len(SINGULAR.nodes)])


@inlined
def _at(machine: Machine, clock: int, section: int, offset: float) -> float:
    machine.registers[OFFSET] = offset
    return run(machine, clock, section)


@subroutine
def _panel(machine: Machine, clock: int, begin: float, length: float) -> tuple[float, float]:
    """Give the integral over one stretch, and an estimate of its error."""
    if has(machine, clock, INTEGRAL):
        return _at(machine, clock, INTEGRAL, length), 0.0
    rule = int(machine.registers[AGE] + begin == 0)
    value = error = 0.0
    for i in range(SIZES[rule]):
        offset = max(begin + length * RULES[rule, 0, i], LEAST_OFFSET)
        height = math.exp(_at(machine, clock, LOG_HAZARD, offset))
        value += height * RULES[rule, 1, i]
        error += height * RULES[rule, 2, i]
    return value * length, abs(error) * length


@subroutine
def _is_rough(machine: Machine, clock: int, begin: float, length: float) -> bool:
    """Tell whether a narrow feature may lie between the nodes of a stretch."""
    a = b = c = 0.0
    for i in range(SIZES[0]):
        # The ends are avoided, since rounding can put them on the far side of a switch.
        share = 1e-6 + (1 - 2e-6) * RULES[0, 0, i]
        if machine.registers[AGE] + begin == 0:
            share = math.exp(LOG_AGES * (share - 1))
        signal = _at(machine, clock, ROUGHNESS, begin + length * share)
        a, b, c = a + signal * TAIL[0, i], b + signal * TAIL[1, i], c + signal * TAIL[2, i]
    return abs(a) + abs(b) + abs(c) > SMOOTH_SIGNAL


@subroutine
def _root(
    machine: Machine, clock: int, begin: float, length: float, value: float, target: float
) -> float:
    """Solve inside a stretch whose integral is `value`, by bracketed Newton steps in logs."""
    low, high = 0.0, length
    for iteration in range(400):
        if value != value:
            return np.nan
        is_bracketed = high - low <= 1e-15 * high or high <= LEAST_OFFSET
        if abs(value - target) <= ROOT_TOLERANCE * target or is_bracketed:
            break
        low, high = (length, high) if value < target else (low, length)
        height = math.exp(_at(machine, clock, LOG_HAZARD, begin + length))
        length *= (target / value) ** (value / (length * height))
        if not low < length < high or iteration % 8 == 7:
            length = math.sqrt(low) * math.sqrt(high) if low > 0 else high / 64
        if iteration == 0 and 0 < 8 * machine.registers[GUESS] < high:
            # The stretch may be far too long, so start from the size of recent roots.
            length = machine.registers[GUESS]
        length = max(length, LEAST_OFFSET)
        value = _panel(machine, clock, begin, length)[0]
    machine.registers[GUESS] = 0.5 * (length + machine.registers[GUESS])
    return begin + length


@subroutine
def _advance(machine: Machine, clock: int, limit: float, target: float) -> tuple[float, float]:
    """Integrate up to `limit`. Give when the `target` was reached, or inf, and the integral."""
    begin, total, length = 0.0, 0.0, limit
    while begin < limit:
        end = limit
        if has(machine, clock, SWITCH):
            inside = begin + 1e-10 * limit
            end = min(inside + _at(machine, clock, SWITCH, inside), limit)
        length = min(length, end - begin)
        while (
            has(machine, clock, ROUGHNESS)
            and length > NARROWEST * limit
            and _is_rough(machine, clock, begin, length)
        ):
            length /= 2
        value, error = _panel(machine, clock, begin, length)
        if value != value:
            return np.nan, np.nan
        if not error <= PANEL_TOLERANCE * (total + value) and length > 1e-13 * limit:
            length /= 2
        elif total + value >= target:
            return _root(machine, clock, begin, length, value, target - total), total + value
        else:
            reached = length == end - begin
            begin, total = end if reached else begin + length, total + value
            length = limit if reached else 1.5 * length
    return np.inf, total


@inlined
def integral(machine: Machine, clock: int, width: float) -> float:
    """Integrate over the next `width`."""
    if has(machine, clock, INTEGRAL):
        return _at(machine, clock, INTEGRAL, width)
    return _advance(machine, clock, width, np.inf)[1]


@inlined
def wait(machine: Machine, clock: int, limit: float, target: float) -> float:
    """Give the time until the integral reaches `target`. Past `limit` it need not be exact."""
    if target == np.inf:
        return np.inf
    if has(machine, clock, WAIT):
        machine.registers[EXPOSURE] = target
        time = run(machine, clock, WAIT)
        if time != -1:
            return time
    return _advance(machine, clock, limit, target)[0]
