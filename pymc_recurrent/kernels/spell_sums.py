"""The loops of the fused kernel. `ops.spell_sums` describes its layout and a family's steps."""

from functools import cache
from typing import Any

import numba
import numpy as np

from pymc_recurrent.kernels.jit import compiled, simd_loop

TILE = 248
"""Groups in a tile. At this size the work rows fit the L1 cache, and do not alias in it."""

A, B, C, S0, S1, S2, S3, S4, S5 = (row * TILE for row in range(9))
"""Offsets of the rows of the work buffer: each group's three constants, and its six sums.

Fixed offsets let LLVM prove that the rows do not overlap.
"""

SOURCES = (0, 1, 2, 0, 3, 4, 5, 0)
"""For each entry of ``out``, the result of ``finish`` that it takes.

The integral is its own derivative in log_hr. The log hazard's, the last entry, is always 0.
"""


@cache
def fused_kernel(
    steps: tuple[Any, Any, Any], with_events: bool, total: bool, varies: tuple[bool, ...]
) -> Any:
    """Make the kernel, with each flag a compile-time constant so that its loops have no branches.

    Parameters
    ----------
    steps : tuple of jitted functions
        A family's ``prepare``, ``spell`` and ``finish``.
    with_events : bool
        Sum the log hazard at events as well as the integral.
    total : bool
        Sum the values over the groups.
    varies : tuple of bool
        Whether each of p, q and log_hr has a value per group, or one for all.
    """
    prepare, spell, finish = steps
    p_varies, q_varies, hr_varies = varies
    keeps_p, keeps_q, keeps_hr = (own or not total for own in varies)
    # Only the sums over groups may be reordered: the family's steps keep their own flags.
    loop = simd_loop(reorder_sums=True, cache=False)

    @loop
    def begin_tile(work: Any, p: Any, q: Any, log_hr: Any, size: int) -> None:
        p0, q0, hr0 = p[0], q[0], log_hr[0]
        for i in range(min(size, TILE)):
            work[A + i], work[B + i], work[C + i] = prepare(
                p[i] if p_varies else p0, q[i] if q_varies else q0, log_hr[i] if hr_varies else hr0
            )
            work[S0 + i] = work[S1 + i] = 0.0
            if with_events:
                work[S2 + i] = work[S3 + i] = work[S4 + i] = work[S5 + i] = 0.0

    @loop
    def add_run(work: Any, x: Any, y: Any) -> None:
        for i in range(min(len(x), TILE)):
            terms = spell(x[i], y[i], work[A + i], work[B + i], work[C + i])
            work[S0 + i] += terms[0]
            work[S1 + i] += terms[1]
            if with_events:
                work[S2 + i] += terms[2]
                work[S3 + i] += terms[3] if y[i] else 0.0
                work[S4 + i] += terms[4] if y[i] else 0.0
                work[S5 + i] += terms[5] if y[i] else 0.0

    @loop
    def end_tile(work: Any, p: Any, q: Any, log_hr: Any, size: int, sums: Any) -> None:
        p0, q0, hr0 = p[0], q[0], log_hr[0]
        t0 = t1 = t2 = t3 = t4 = t5 = 0.0
        for i in range(min(size, TILE)):
            own = work[S0 + i], work[S1 + i], work[S2 + i], work[S3 + i], work[S4 + i], work[S5 + i]
            result = finish(
                own,
                p[i] if p_varies else p0,
                q[i] if q_varies else q0,
                log_hr[i] if hr_varies else hr0,
            )
            work[S0 + i], work[S1 + i], work[S2 + i] = result[0], result[1], result[2]
            t0, t1, t2 = t0 + result[0], t1 + result[1], t2 + result[2]
            if with_events:
                work[S3 + i], work[S4 + i], work[S5 + i] = result[3], result[4], result[5]
                t3, t4, t5 = t3 + result[3], t4 + result[4], t5 + result[5]
        for k, value in enumerate((t0, t1, t2, t3, t4, t5)):
            sums[k] += value

    @numba.njit(error_model="numpy")
    def run(p: Any, q: Any, log_hr: Any, x: Any, y: Any, runs: Any, group: Any) -> Any:
        p, q, log_hr = (
            np.ascontiguousarray(p),
            np.ascontiguousarray(q),
            np.ascontiguousarray(log_hr),
        )
        x, y, n = np.ascontiguousarray(x), np.ascontiguousarray(y), 0
        for tile in range(len(runs)):
            n += runs[tile, 0]
        # `out` holds the integral and its three derivatives, then the same for the log hazard.
        kept = not total, keeps_p, keeps_q, keeps_hr
        out = [np.empty(n if kept[k % 4] else 1) for k in range(8 if with_events else 4)]
        work, sums, position = np.zeros(9 * TILE), np.zeros(7), 0
        for tile in range(len(runs)):
            first, size = tile * TILE, runs[tile, 0]
            own = p[first * p_varies :], q[first * q_varies :], log_hr[first * hr_varies :]
            begin_tile(work, own[0], own[1], own[2], size)
            for length in runs[tile]:
                if length == 0:
                    break
                add_run(work, x[position : position + length], y[position : position + length])
                position += length
            end_tile(work, own[0], own[1], own[2], size, sums)
            for k in range(len(out)):
                if kept[k % 4]:
                    _copy(out[k][first : first + size], work[S0 + SOURCES[k] * TILE :], k < 7)
        for k in range(len(out)):
            if not kept[k % 4]:
                out[k][0] = sums[SOURCES[k]] if k < 7 else 0.0
        if with_events:
            return out[0], out[4], out[1], out[2], out[3], out[5], out[6], out[7]
        return out[0], out[1], out[2], out[3]

    return run


@compiled
def _copy(target: np.ndarray, source: np.ndarray, used: bool) -> None:
    for i in range(len(target)):
        target[i] = source[i] if used else 0.0
