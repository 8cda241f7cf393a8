"""Call Python from compiled code, and bring back whatever it raises.

A ctypes callback would drop an exception that arrives before its first ``try``, as Ctrl-C can, and
return garbage. Here the compiled caller itself takes the exception from the interpreter.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

FUNCTION, ERRORS, FLAG = range(3)
"""The addresses in a callback's record."""


class Callback:
    """A function from a command, an index and a time to a whole number, for `call_back`.

    Attributes
    ----------
    address : int
        What compiled code knows it by, which keeps that code cacheable.
    """

    def __init__(self, function: Callable[[int, int, float], int]) -> None:
        self._function = function
        self._errors: list[BaseException] = []
        self._record = np.array([id(function), id(self._errors), 0], np.uintp)
        self.address = self._record.ctypes.data

    @contextmanager
    def open(self, flag: np.ndarray) -> Iterator[None]:
        """Take calls, and raise the first exception at the end.

        From that exception on ``flag[0]`` is 1, and each call gives 0 at once.
        """
        self._errors.clear()
        self._record[FLAG], flag[0] = flag.ctypes.data, 0
        usual = sys.unraisablehook

        def keep_interrupt(report: Any) -> None:
            # Python itself drops one that lands in a finaliser.
            if isinstance(report.exc_value, KeyboardInterrupt):
                self._errors.append(report.exc_value)
                flag[0] = 1
            else:
                usual(report)

        try:
            if threading.current_thread() is threading.main_thread():
                sys.unraisablehook = keep_interrupt
            yield
        finally:
            if sys.unraisablehook is keep_interrupt:
                sys.unraisablehook = usual
        if self._errors:
            raise self._errors.pop()


@intrinsic
def call_back(typing_context: Any, address: Any, command: Any, index: Any, time: Any) -> Any:
    """Call a `Callback` by its address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, real, pointer, void = (
            ir.IntType(64),
            ir.DoubleType(),
            cgutils.voidptr_t,
            ir.VoidType(),
        )

        def python(name: str, result: Any, *given: Any, fixed: int | None = None) -> Any:
            kinds = [x.type for x in given[:fixed]]
            kind = ir.FunctionType(result, kinds, var_arg=fixed is not None)
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)

        record = builder.inttoptr(arguments[0], pointer.as_pointer())
        function, errors, flag = (
            builder.load(builder.gep(record, [whole(k)])) for k in (FUNCTION, ERRORS, FLAG)
        )
        answer = cgutils.alloca_once_value(builder, whole(0))
        lock = python("PyGILState_Ensure", cgutils.int32_t)
        with builder.if_then(cgutils.is_null(builder, python("PyList_Size", whole, errors))):
            form = context.insert_const_string(builder.module, "LLd")
            given = function, form, *arguments[1:]
            result = python("PyObject_CallFunction", pointer, *given, fixed=2)
            with builder.if_else(cgutils.is_null(builder, result)) as (raised, returned):
                with raised:
                    error = python("PyErr_GetRaisedException", pointer)
                    python("PyList_Append", cgutils.int32_t, errors, error)
                    python("Py_DecRef", void, error)
                    builder.store(real(1), builder.bitcast(flag, real.as_pointer()))
                with returned:
                    builder.store(python("PyLong_AsLongLong", whole, result), answer)
                    python("Py_DecRef", void, result)
        python("PyGILState_Release", void, lock)
        return builder.load(answer)

    return numba.int64(numba.int64, numba.int64, numba.int64, numba.float64), generate
