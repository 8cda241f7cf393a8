"""Follow a timer of a graph through the happenings at which it keeps a share of its age."""

from typing import Any

import numpy as np

from pymc_recurrent.clocks.time_scales import ageing_until, carried_zero, restarts
from pymc_recurrent.kernels.caching import cached


@cached()
def reduce_ages(
    offsets: Any, happenings: Any, reduces: Any, events: int, own: int, scale: int,
    on: Any, since: Any, zero: Any, out: Any,
) -> np.ndarray:  # fmt: skip
    """Fill `out` with the reductions, move each row's `zero`, and give each row's latest, or -1.

    Happenings below `events` are events, and `own` is the timer's.
    """
    rows, times, names, _ = happenings
    reduced, k, size = np.empty(len(zero), np.int64), 0, 0
    for subject in range(len(since)):
        before, start, latest = since[subject], zero[offsets[subject]], -1
        for row in range(offsets[subject], offsets[subject + 1]):
            while k < len(rows) and rows[k] == row:
                name, now, k = names[k], times[k], k + 1
                was_on = on[row - 1] if name < events else on[row]
                if reduces[name]:
                    moment = ageing_until(scale, was_on, start, before, now)
                    new = out[size]
                    new.elapsed, start = moment - start, moment
                    new.row, new.name, new.is_first = row, name, latest < 0
                    latest, size = size, size + 1
                if name >= events:
                    continue
                if restarts(scale, was_on, was_on and name == own):
                    start, latest = zero[row], -1
                else:
                    start = carried_zero(scale, was_on, start, before, now)
                before = now
            zero[row], reduced[row] = start, latest
    return reduced
