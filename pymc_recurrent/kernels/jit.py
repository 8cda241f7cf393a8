"""Decorators for numba code that allocates nothing."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable) -> Any:
    """Compile a function that allocates nothing, so that its calls need no reference counting."""
    return numba.njit(cache=True, error_model="numpy", _nrt=False)(function)


def inlined(function: Callable) -> Any:
    """Compile such a function into its callers."""
    return numba.njit(error_model="numpy", _nrt=False, forceinline=True)(function)
