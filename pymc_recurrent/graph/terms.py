"""Terms: the quantities that a parameter may depend on, for one subject at one moment.

A term is a PyTensor variable with no value of its own. The likelihood gives it one for each spell,
and the simulator gives it one at each step.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from numbers import Number
from typing import Any, NoReturn

import numpy as np
import pymc as pm
from pytensor.graph import Apply, Op, Variable, ancestors
from pytensor.tensor import TensorType, TensorVariable

ROW_KINDS = frozenset({"col", "cols", "index"})
"""The kinds of term that are read from the data's columns, and do not depend on past events."""
HISTORY_KINDS = ("count", "last_time", "last_gap")
"""The kinds that depend on them. The label of such a term is an event, an action or None."""


def model_levels(dim: str | None) -> tuple[Any, ...] | None:
    """Give the labels of a coordinate of the model in context, if there is one."""
    model = pm.Model.get_context(error_if_none=False) if dim else None
    return None if model is None else model.coords.get(dim)


LABEL_REMEDY = (
    "A term is a number, so it cannot be compared with a label. Add a column of 0 and 1, as in "
    'df["is_d"] = df["x"] == "D", and read it with pr.col("is_d"). For one effect of each label, '
    'write pr.formula("x") or effects[pr.index("x")].'
)


class Identity:
    """The answer to ``==`` between a term and a variable. It is no number, so it cannot be used.

    PyTensor searches lists of variables, which needs the truth value that ``is`` would give.
    """

    def __init__(self, truth: bool, remedy: str) -> None:
        self._truth, self._remedy = truth, remedy

    def __bool__(self) -> bool:
        return self._truth

    def __repr__(self) -> str:
        return f"<{self._remedy}>"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(self._remedy)

    __array__ = __float__ = __index__ = __neg__ = __invert__ = _refuse


class TermVariable(TensorVariable):
    """A term's variable. It refuses ``==``, which Python would answer at once with False."""

    __hash__ = TensorVariable.__hash__

    def __eq__(self, other: object) -> Any:
        return self._compared(other, "==", "eq", self is other)

    def __ne__(self, other: object) -> Any:
        return self._compared(other, "!=", "neq", self is not other)

    def _compared(self, other: object, sign: str, function: str, by_identity: bool) -> Any:
        remedy = f"Python's {sign} does not compare the values of a term. Write pt.{function}"
        if isinstance(other, Variable):
            return Identity(by_identity, f"{remedy}(a, b).")
        if isinstance(other, str):
            raise TypeError(f"{term_of(self) or 'A term'} {sign} {other!r}: {LABEL_REMEDY}")
        if isinstance(other, Number | np.generic):
            raise TypeError(f"{remedy}({term_of(self) or '...'}, {other}).")
        return by_identity


def _guarded(method: Callable) -> Callable:
    """Make a method's result refuse ``==`` too, to catch the likes of ``pr.count() % 2 == 0``."""

    @wraps(method)
    def guarded(*arguments: Any, **options: Any) -> Any:
        if type(result := method(*arguments, **options)) is TensorVariable:
            result.__class__ = TermVariable
        return result

    return guarded


_BINARY = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"
for _name in (
    *(f"__{side}{x}__" for x in _BINARY for side in ("", "r")),
    *(f"__{x}__" for x in ("neg", "abs", "lt", "le", "gt", "ge", "getitem")),
    *("astype", "clip", "round", "sum"),
):
    setattr(TermVariable, _name, _guarded(getattr(TensorVariable, _name)))


for _name in (*_BINARY, "and", "or", "xor"):
    for _side in ("", "r"):
        setattr(Identity, f"__{_side}{_name}__", Identity._refuse)


class Term(Op):
    """A named placeholder in an expression. Two terms of one kind and name are the same term."""

    __props__ = ("kind", "label", "dim")

    def __init__(
        self, kind: str, label: Any = None, dim: str | None = None, levels: tuple | None = None
    ) -> None:
        """An `index` counts among the labels of its `dim`. A factor's has `levels` instead."""
        self.kind, self.label, self.dim = kind, label, dim
        # Store the coordinate's labels now, so that the term keeps them outside the model context.
        self.levels = levels or model_levels(dim)

    def make_node(self) -> Apply:
        dtype = "int64" if self.kind in ("index", "count", "clock") else "float64"
        shape = (len(self.label),) if self.kind == "cols" else ()
        return Apply(self, [], [TermVariable(TensorType(dtype, shape), None)])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        raise TypeError(
            f"{self} has a value only in the parameters of a process. "
            "It cannot be part of a prior, a pm.Deterministic or an .eval()."
        )

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False

    def variable(self) -> TensorVariable:
        """Make a variable that stands for this term."""
        return self.make_node().outputs[0]

    def __str__(self) -> str:
        if self.kind == "default":
            return "default"
        label = list(self.label) if self.kind == "cols" else self.label
        return f"pr.{self.kind}({'' if label is None else repr(label)})"


TIME = Term("time")
AGE = Term("age")
CLOCK = Term("clock")
"""A clock's position in its structure."""


def term_of(variable: Variable) -> Term | None:
    """Give the term that a variable stands for, if it is one."""
    op = variable.owner.op if variable.owner else None
    return op if isinstance(op, Term) else None


def terms_in(expressions: Iterable[Variable]) -> list[Term]:
    """List the distinct terms of some expressions, in a fixed order."""
    found = {term for variable in ancestors(list(expressions)) if (term := term_of(variable))}
    return sorted(found, key=lambda term: (str(term), term.dim or ""))


def scalar_terms(terms: Iterable[Term]) -> list[Term]:
    """List the terms that the data fix, with each `cols` taken apart."""
    found = (
        part
        for term in terms
        if term.kind in ROW_KINDS
        for part in ([Term("col", name) for name in term.label] if term.kind == "cols" else [term])
    )
    return list(dict.fromkeys(found))


def col(name: str) -> TensorVariable:
    """Read a numeric covariate, or a value that `Rules` passed to ``run.enable``.

    Parameters
    ----------
    name : str

    Examples
    --------
    >>> process = pr.GapTime(pr.Weibull(1.2, 300), log_hr=-1.0 * pr.col("treat"))
    """
    if not isinstance(name, str):
        raise TypeError(f"pr.col takes one column's name, not {name!r}. For several, use pr.cols.")
    return Term("col", name).variable()


def cols(names: Sequence[str]) -> TensorVariable:
    """Read several numeric covariates as a vector, for ``pr.cols(names) @ beta``.

    Parameters
    ----------
    names : sequence of str

    Examples
    --------
    >>> log_hr = pr.cols(["treat", "age"]) @ np.array([-1.0, -0.03])
    """
    if isinstance(names, str) or not len(names):
        raise TypeError(f"pr.cols takes a list of column names, not {names!r}.")
    return Term("cols", tuple(map(str, names))).variable()


def index(name: str, dim: str | None = None) -> TensorVariable:
    """Give the position of a row's label in the model's coordinate, for ``u[pr.index(name)]``.

    Parameters
    ----------
    name : str
        A column of labels, or ``"subject"``.
    dim : str, optional
        The coordinate, if it has another name. Where the model has no such coordinate, the
        positions are those of ``data.coords(name)``.

    Examples
    --------
    >>> with pm.Model(coords={"center": [1, 2, 3]}):
    ...     log_hr = pm.Normal("site", dims="center")[pr.index("center")]
    """
    return Term("index", name, dim or name).variable()


def _of_history(kind: str, event: str | None) -> TensorVariable:
    return Term(kind, None if event is None else str(event)).variable()


def count(event: str | None = None) -> TensorVariable:
    """Count the subject's earlier events, N(t-).

    Parameters
    ----------
    event : str, optional
        The event or the action to count. By default, the clock's own event.

    Examples
    --------
    >>> hazard = pr.Exponential(rate=0.2 + 0.1 * pr.count())
    """
    return _of_history("count", event)


def last_time(event: str | None = None) -> TensorVariable:
    """Give the time of the subject's latest event. Before any it is ``last_event``, usually 0.

    Parameters
    ----------
    event : str, optional
        An event or an action. Before the first of these the time is 0, or the entry of a subject
        who starts afresh. By default any event counts, and no action.

    Examples
    --------
    >>> log_hr = 0.01 * (pr.time() - pr.last_time("service"))
    """
    return _of_history("last_time", event)


def last_gap(event: str | None = None) -> TensorVariable:
    """Give the length of the gap that the subject's latest event ended, or 0 before any.

    Parameters
    ----------
    event : str, optional
        Take the gaps between events or actions of this name, as for `last_time`.

    Examples
    --------
    >>> log_time_ratio = 0.1 * pr.last_gap()
    """
    return _of_history("last_gap", event)


def time() -> TensorVariable:
    """Give calendar time. It varies inside a spell, so the hazard is integrated by quadrature.

    Examples
    --------
    >>> log_hr = 0.5 * pt.sin(2 * np.pi * pr.time() / 365.25)
    """
    return TIME.variable()
