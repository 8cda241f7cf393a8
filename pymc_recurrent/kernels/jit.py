"""Decorators for numba code that allocates nothing.

They turn reference counting off with numba's private option ``_nrt``, which no other file uses.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from pymc_recurrent.kernels.caching import cached


def compiled(function: Callable) -> Any:
    """Compile a function that allocates nothing, so that its calls need no reference counting."""
    return cached(nogil=True, error_model="numpy", _nrt=False)(function)


def _for_compiled_callers(function: Callable, **options: Any) -> Any:
    # The wrappers through which Python would call it take longer to compile than its own code.
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", _nrt=False, **unwrapped, **options)(function)


def subroutine(function: Callable) -> Any:
    """Compile such a function for compiled callers. Python must never call it."""
    return _for_compiled_callers(function)


def inlined(function: Callable) -> Any:
    """Compile a `subroutine` into its callers."""
    return _for_compiled_callers(function, forceinline=True)


def simd_loop(*, reorder_sums: bool, cache: bool = True) -> Callable[[Callable], Any]:
    """Compile such a function whose loops are to be vectorised, with fused multiply-adds.

    Parameters
    ----------
    reorder_sums : bool
        Allow reassociation, without which a loop that adds up its iterations cannot be vectorised.
        It does not reach the `simd.vectorisable` functions that the loop calls.
    cache : bool
        Keep the compiled code on disk.
    """
    flags = {"contract", "reassoc"} if reorder_sums else {"contract"}
    jit = cached if cache else numba.njit
    return jit(fastmath=flags, error_model="numpy", _nrt=False)


def lane_loops(function: Callable) -> Any:
    """Compile a `subroutine` whose loops are to be vectorised, with fused multiply-adds."""
    return _for_compiled_callers(function, fastmath={"contract"})


@intrinsic
def _frozen(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, array, arguments[0])
        return arguments[0]

    return array.copy(readonly=True)(array), generate


@numba.njit
def read_only(array: Any) -> Any:
    """Give any array one type, mostly without a copy, so that a kernel is compiled only once."""
    return _frozen(np.ascontiguousarray(array))
