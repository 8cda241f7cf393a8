"""Where the simulator and a specification's code meet: fixed registers, and sections of code."""

AGE, TIME, OFFSET, EXPOSURE, MEMORY, ELAPSED = range(6)
"""Registers: a clock's age and the time now, a time ahead, an integrated hazard to wait for, the
value of the clock's memory, and the elapsed time at an update of it."""
OWN_COUNT, LAST_TIME, LAST_GAP = range(6, 9)
"""Registers that hold those terms."""
GUESS, FAILED = range(9, 11)
"""Registers: a typical wait, to start root finding from, and a flag that a callback raised."""
BY_NAME = {"count": 11, "last_time": 12, "last_gap": 13}
COUNTS, TIMES, GAPS = BY_NAME.values()
STRIDE = len(BY_NAME)
"""Each event and action has those three terms, `STRIDE` registers after the one before. The data's
terms come after them all."""

RATIO, WAIT, INTEGRAL, LOG_HAZARD = range(4)
"""A clock's sections. `RATIO` is the hazard ratio, or NaN for invalid parameters, and the others
leave it out. `INTEGRAL` and `LOG_HAZARD` are at `OFFSET`. `WAIT` is the offset at which the
integral reaches `EXPOSURE`."""
SWITCH, ROUGHNESS = range(4, 6)
"""Sections for quadrature: the distance to the next jump, and the signal of narrow features."""
START, AT_ENTRY, UPDATE, ADDED_AGE = range(6, 10)
"""Sections of a memory: its first values, its value after an update, and its reading as an age."""
SECTIONS = 10

PARAMETER = 0
"""The only section of the block that each parameter of a frailty has, after the clocks' blocks.

Then comes such a block for each share in each clock's `age_kept`.
"""
