"""The switch that turns every shortcut off, and the rule by which classes inherit them.

A shortcut gives the general method's answer by a faster route. Each asks `allowed` before it takes
a case, so that tests can compare the two.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ALLOWED = ContextVar("shortcuts are allowed", default=True)


def allowed() -> bool:
    """Tell whether shortcuts may be taken."""
    return _ALLOWED.get()


@contextmanager
def turned_off() -> Iterator[None]:
    """Build likelihoods and predictions by the general methods alone."""
    token = _ALLOWED.set(False)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def drop_inherited(
    cls: type, base: type, names: Iterable[str], formulas: Iterable[str] = ()
) -> None:
    """Give a user's subclass the general `names` of `base`, in place of its parent's.

    With `formulas`, the names follow from those methods, and are dropped only if one is replaced.
    """

    def depth(name: str) -> int:
        return next(k for k, owner in enumerate(cls.__mro__) if name in vars(owner))

    latest = min(map(depth, formulas), default=0)
    if cls.__mro__[latest].__module__.partition(".")[0] == __package__:
        return
    for name in names:
        if depth(name) > latest:
            setattr(cls, name, vars(base)[name])
