"""Keep compiled code on disk, under keys that change whenever the code does.

numba's own key covers only the file of the function that it compiles. The key of `cached` follows
its calls and constants into other files.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import EnumType
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
import pytensor
from numba.core import caching
from numba.core.dispatcher import Dispatcher

PACKAGE = __name__.partition(".")[0]
LIBRARIES = {"llvmlite", "numba", "numpy", "scipy", *sys.stdlib_module_names}


def _package_of(item: Any) -> str:
    name = item.__name__ if isinstance(item, ModuleType) else item.__module__
    return (name or "").partition(".")[0]


@cache
def _source(module: str) -> bytes:
    path = Path(sys.modules[module].__file__ or "")
    return sha256(path.read_bytes()).digest() if path.is_file() else b""


def _code_parts(code: CodeType, names: set[str]) -> Iterator[Any]:
    """Yield the bytecode and constants of some code, and add the names that it reads to `names`."""
    names.update(code.co_names)
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_parts(constant, names)
        else:
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _function_parts(function: FunctionType, seen: set[Any]) -> Iterator[Any]:
    if function in seen or _package_of(function) in LIBRARIES:
        yield function.__qualname__
    elif _package_of(function) != PACKAGE:
        yield NotImplemented
    else:
        seen.add(function)
        names: set[str] = set()
        yield function.__qualname__, _source(function.__module__)
        yield from _code_parts(function.__code__, names)
        read = [function.__globals__[name] for name in sorted(names & function.__globals__.keys())]
        read += [cell.cell_contents for cell in function.__closure__ or ()]
        # The annotations give the named tuples that it takes, whose field order is compiled in.
        for item in (*read, function.__defaults__, *function.__annotations__.values()):
            if isinstance(item, ModuleType) and _package_of(item) == PACKAGE:
                item = [vars(item)[name] for name in sorted(names & vars(item).keys())]
            yield from _parts(item, seen)


def _parts(item: Any, seen: set[Any]) -> Iterator[Any]:
    """Yield all that numba would compile in, with `NotImplemented` for a user's code."""
    if isinstance(item, Dispatcher):
        options = sorted(item.targetoptions.items())
        yield [(name, sorted(x) if isinstance(x, set) else x) for name, x in options]
        yield from _function_parts(item.py_func, seen)
    elif isinstance(function := getattr(item, "_defn", item), FunctionType):
        yield from _function_parts(function, seen)
    elif isinstance(item, np.ndarray):
        yield item.dtype.str, item.shape, sha256(item.tobytes()).digest()
    elif isinstance(item, tuple | list):
        for part in item:
            yield from _parts(part, seen)
    elif isinstance(item, EnumType):
        yield list(item)
    elif isinstance(item, type):
        yield item.__qualname__, getattr(item, "_fields", None)
    elif isinstance(item, int | float | str | np.generic):
        yield item


def source_key(*objects: Any) -> str | None:
    """Hash some jitted functions with all that they call and read.

    For a class, its source file and the jitted functions in that file are hashed. The key is None,
    which turns caching off, if a user's code is reached: numba freezes that code's globals when it
    compiles, and we cannot know what values they had then.
    """
    parts: list[Any] = []
    seen: set[Any] = set()
    for item in objects:
        if isinstance(item, type):
            if _package_of(item) != PACKAGE:
                return None
            parts += [item.__qualname__, _source(item.__module__)]
            module = vars(sys.modules[item.__module__])
            item = [x for x in module.values() if isinstance(x, Dispatcher)]
        parts += _parts(item, seen)
    if any(part is NotImplemented for part in parts):
        return None
    return sha256(repr(parts).encode()).hexdigest()


class _BesidePyTensor(caching.InTreeCacheLocator):
    """Cache in PyTensor's compile folder, which must be writable, if no folder of numba's is."""

    def get_cache_path(self) -> str:
        own = self.get_suitable_cache_subpath(self._py_file)
        return os.path.join(pytensor.config.base_compiledir, PACKAGE, own)


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CacheImpl._locator_classes, _BesidePyTensor)


class _Files(caching.IndexDataCacheFile):
    """The files of one function's cache. One that cannot be unpickled counts as absent.

    A file may have been cut short, or name argument types that have moved since an upgrade.
    Unpickling such bytes can raise nearly anything.
    """

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return super()._load_index()
        return {}

    def _load_data(self, name: str) -> Any:
        with suppress(Exception):
            return super()._load_data(name)
        return None


class _Cache(caching.FunctionCache):
    """numba's cache of one function, with `source_key` added to its key."""

    _impl_class = _Storage

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _Files

    def _index_key(self, *arguments: Any) -> Any:
        return *super()._index_key(*arguments), source_key(self._py_func)


def cached(**options: Any) -> Callable[[Callable], Any]:
    """Make the decorator ``numba.njit(**options)``, with a cache on disk."""

    def compile_lazily(function: Callable) -> Any:
        dispatcher = numba.njit(**options)(function)
        with suppress(RuntimeError):  # No folder is writable, so it compiles in each process.
            dispatcher._cache = _Cache(function)
        return dispatcher

    return compile_lazily
