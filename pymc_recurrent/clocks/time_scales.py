"""When a clock restarts, on each time scale. The replay and the simulator share these rules.

A clock is *ready* once its dead time is over. Except on calendar time, its age is 0 at that moment.
"""

from typing import Any

import numpy as np

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.data.rows import same_time
from pymc_recurrent.kernels.caching import cached

ENABLED, GAP, CALENDAR, ACCUMULATED = range(4)


def scale_of(clock: Clock, true_ages: bool) -> int:
    """Say how a clock restarts. If its hazard ignores that, it never does, which saves spells."""
    needs_age = clock.reads_time_scale or (true_ages and not clock.keeps_time)
    if not needs_age and not clock.delay:
        return CALENDAR
    scales = {"enabled": ENABLED, "gap": GAP, "calendar": CALENDAR}
    return scales.get(str(clock.time_scale), ACCUMULATED)


@cached(inline="always")
def first_ready(scale: int, delay: float, origin: float) -> float:
    """Give the time at which a clock that started at `origin` is ready."""
    return -np.inf if scale == CALENDAR and delay == 0 else origin + delay


@cached(inline="always")
def next_ready(
    scale: int, delay: float, was_on: bool, fired: bool, ready: float, before: float, now: float
) -> float:
    """Update that time for an event at `now`, where the previous event was at `before`."""
    if fired or scale == GAP:
        return now + delay
    if was_on:
        return ready
    return now + (ready - before if scale == ACCUMULATED else delay)


@cached(inline="always")
def restarts(scale: int, was_on: bool, fired: bool) -> bool:
    """Tell whether an event makes the age 0."""
    return scale != CALENDAR and (fired or scale == GAP or (scale == ENABLED and not was_on))


@cached(inline="always")
def carried_zero(scale: int, was_on: bool, zero: float, before: float, now: float) -> float:
    """Update the time at which the age is 0, for an event that does not restart the clock."""
    return now + (zero - before) if scale == ACCUMULATED and not was_on else zero


@cached(inline="always")
def ageing_until(scale: int, on: bool, zero: float, before: float, now: float) -> float:
    """Give the time that is the clock's age after `zero`. A paused clock stopped at `before`."""
    return max(before if scale == ACCUMULATED and not on else now, zero)


def is_ready(time: Any, ready: Any) -> np.ndarray:
    """Tell whether a dead time is over, up to rounding."""
    return (time >= ready) | same_time(ready, time)
