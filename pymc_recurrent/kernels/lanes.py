"""A number in each of `LANES` lanes, as one value that compiled code can add and multiply.

A loop over lanes goes through memory at every step of a recurrence. These values stay in registers.
LLVM splits them into the vectors that the CPU has, so they run on any CPU.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 64
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(numba.types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _spread(builder: Any, value: Any) -> Any:
    """Put a number in every lane."""
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(data, _VECTOR.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return array == numba.float64[::1]


@intrinsic
def load(typing_context: Any, array: Any) -> Any:
    """Read an array of `LANES` numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments[0]), align=8)

    return (_Lanes()(array), generate) if _holds_lanes(array) else None


@intrinsic
def store(typing_context: Any, array: Any, value: Any) -> Any:
    """Write lanes, or one number for all, to an array of `LANES` numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, arguments[0])
        builder.store(_spread(builder, arguments[1]), address, align=8)

    is_valid = _holds_lanes(array) and value in (_Lanes(), numba.float64)
    return (numba.void(array, value), generate) if is_valid else None


def _define(function: Any, instruction: str) -> None:
    """Define an operator between lanes, and between lanes and a number."""

    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda a, b: a if a == _Lanes() and b in (a, numba.float64) else None

    @lower_builtin(function, _Lanes, _Lanes)
    @lower_builtin(function, _Lanes, numba.float64)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments
        return getattr(builder, instruction)(a, _spread(builder, b), flags=["contract"])


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), f"f{_name}")
    _define(getattr(operator, f"i{_name}"), f"f{_name}")


@numba.njit
def _aligned(size: int) -> Any:
    # A vector that straddles two 64-byte cache lines takes twice as long to move.
    flat = np.empty(size + 8)
    first = -np.int64(flat.ctypes.data // 8) % 8
    return flat[first : first + size]


@numba.njit(inline="always")
def room(first: int, second: int) -> Any:
    """Give an array with those two axes and then the lanes. Its values are not set."""
    return _aligned(first * second * LANES).reshape((first, second, LANES))
