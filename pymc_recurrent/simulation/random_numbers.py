"""Random numbers that depend on only the seed and the path, so that scenarios are paired."""

import math
from typing import Any

import numpy as np
from numba import uint64

from pymc_recurrent.kernels.jit import inlined
from pymc_recurrent.simulation.arrays import Request

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _lattice(*primes: int) -> np.ndarray:
    """Give irrational steps, as 64-bit fractions, whose multiples fill a cube evenly."""
    return np.array([math.sqrt(n) % 1 * 2.0**64 for n in primes]).astype(np.uint64)


FIRST_STEPS, FAINT_STEPS = _lattice(2, 3, 5, 7, 11, 13), _lattice(19, 23)


@inlined
def _mix(z: Any) -> Any:
    """Scramble 64 bits, as SplitMix64 does."""
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@inlined
def _unit(bits: Any) -> float:
    """Turn 64 bits into a number strictly between 0 and 1."""
    return (np.int64(bits >> uint64(12)) + 0.5) * 2.0**-52


@inlined
def open_stream(request: Request, path: Any) -> None:
    """Start a path's random numbers."""
    path.stream, path.drawn = _mix(request.seed + _mix(uint64(path.index) + GOLDEN)), 0


@inlined
def change_stream(path: Any) -> None:
    """Give a path random numbers that are independent of those that it would have had."""
    path.stream, path.drawn = _mix(path.stream + GOLDEN), len(FIRST_STEPS)


@inlined
def uniform(request: Request, path: Any) -> float:
    """Give a path's next random number."""
    k = path.drawn
    path.drawn = k + 1
    if request.for_means and k < len(FIRST_STEPS):
        return _unit(_mix(request.seed - uint64(k)) + uint64(path.index) * FIRST_STEPS[k])
    return _unit(_mix(path.stream + uint64(k) * GOLDEN))


@inlined
def faint_uniform(request: Request, path: Any) -> float:
    """Give the number that places a path's faint events. Its branch has another."""
    k = 1 if path.is_branch else 0
    return _unit(_mix(~request.seed - uint64(k)) + uint64(path.index) * FAINT_STEPS[k])


@inlined
def branch_uniform(request: Request, path: Any, candidate: int) -> float:
    """Give the number that decides whether a candidate becomes a path's branch."""
    key = _mix(~request.seed + uint64(path.index) * GOLDEN)
    return _unit(_mix(key + uint64(candidate) * GOLDEN))
