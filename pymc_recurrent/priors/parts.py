"""Turn each part of a formula into expressions of terms."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from formulae import expr
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import positions
from pymc_recurrent.data.problems import Problems, suggestion
from pymc_recurrent.graph import terms
from pymc_recurrent.graph.arithmetic import real
from pymc_recurrent.graph.expressions import is_finite
from pymc_recurrent.graph.formulas import Part, column_of, function_of, spelled
from pymc_recurrent.priors import bases
from pymc_recurrent.priors.column_kinds import first_level, kind_of, levels_in_use
from pymc_recurrent.priors.samples import Sample
from pymc_recurrent.priors.variables import Variables

OPERATORS = {
    "+": pt.add, "-": pt.sub, "*": pt.mul, "/": pt.true_div, "**": pt.pow,
    "==": pt.eq, "!=": pt.neq, "<": pt.lt, "<=": pt.le, ">": pt.gt, ">=": pt.ge,
}  # fmt: skip
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
FUNCTIONS: dict[str, Callable] = {
    "I": lambda x: x, "log": pt.log, "log2": pt.log2, "log10": pt.log10, "log1p": pt.log1p,
    "exp": pt.exp, "sqrt": pt.sqrt, "abs": pt.abs, "sin": pt.sin, "cos": pt.cos,
    "minimum": pt.minimum, "maximum": pt.maximum,
}  # fmt: skip
HISTORY: dict[str, Callable] = {
    "count": terms.count,
    "time": terms.time,
    "last_time": terms.last_time,
    "last_gap": terms.last_gap,
}
WHOLE_PARTS = ("C", "offset", *bases.BASES)
"""Functions that cannot be inside another."""
ELSEWHERE = {
    "factor": "Write C(x).",
    "strata": "For a baseline in each group, index the hazard's parameters with pr.index.",
    **dict.fromkeys(("cluster", "frailty"), "Pass frailty=pr.GammaFrailty() to the process."),
}


@dataclass(frozen=True, eq=False)
class Factor:
    """A column of labels. `reference` is the position of the level that others are set against."""

    name: str
    index: TensorVariable
    levels: tuple[Any, ...]
    reference: int = 0

    @property
    def expressions(self) -> list[TensorVariable]:
        """All that it reads."""
        return [self.index]


@dataclass(frozen=True, eq=False)
class Numbers:
    """A number, or with `is_basis` the functions that make up a smooth curve.

    One that `is_logical` is true or false. As in R, it is a factor where it has no reference level.
    """

    name: str
    expressions: list[TensorVariable]
    is_basis: bool = False
    is_logical: bool = False

    def as_factor(self) -> Factor:
        """Give a logical one as a factor."""
        return Factor(self.name, pt.neq(self.expressions[0], 0).astype("int64"), (False, True))


def _called(function: Callable, tree: Any, *arguments: Any, **named: Any) -> Any:
    try:
        inspect.signature(function).bind(*arguments, **named)
    except TypeError as error:
        raise ValueError(f"{spelled(tree)} has the wrong arguments: {error}.") from None
    return function(*arguments, **named)


def _is_comparison(tree: Any) -> bool:
    return isinstance(tree, expr.Binary) and tree.operator.lexeme in COMPARISONS


def _setting(tree: Any) -> Any:
    """Read an argument that is a plain value, or a list written as c(1, 2)."""
    match tree:
        case expr.Literal():
            return tree.value
        case expr.Unary(right=expr.Literal(value=int() | float())):
            return float(spelled(tree))
        case expr.Call() if function_of(tree) == "c":
            return list(map(_setting, tree.args))
    raise ValueError(f"{spelled(tree)} must be a number, a quoted label, or a list as in c(1, 2).")


def _settings(trees: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    named = {spelled(x.name): _setting(x.value) for x in trees if isinstance(x, expr.Assign)}
    return [_setting(x) for x in trees if not isinstance(x, expr.Assign)], named


class PartReader:
    """Reads the parts of one formula.

    Parameters
    ----------
    data : EventData
    by_rules : bool
        Rules may pass the values that are not columns.
    fitting : tuple of Sample and Variables, optional
        Where centres and knots come from, and where they are recorded. Without it, the expressions
        only show which terms are read.
    """

    def __init__(
        self, data: EventData, by_rules: bool, fitting: tuple[Sample, Variables] | None = None
    ) -> None:
        self._data, self._by_rules, self._fitting = data, by_rules, fitting
        self._fitted: dict[str, TensorVariable] = {}

    def is_passed(self, name: str) -> bool:
        """Tell whether a name is left to the rules."""
        return self._by_rules and not self._data.has_column(name)

    def read(self, part: Part) -> Factor | Numbers:
        """Read a part that has coefficients."""
        tree, function = part.tree, function_of(part.tree)
        if (name := column_of(tree)) is not None:
            kind = "number" if self.is_passed(name) else kind_of(self._data, name)
            if kind == "factor":
                return self.factor(name)
            return Numbers(name, [terms.col(name)], is_logical=kind == "logical")
        if function not in WHOLE_PARTS:
            inner = tree.args[0] if function == "I" and len(tree.args) == 1 else None
            while isinstance(inner, expr.Grouping):
                inner = inner.expression
            x = self._finite(self._number(tree), part.text)
            return Numbers(part.text, [x], is_logical=_is_comparison(inner))
        if not tree.args or (function == "C" and column_of(tree.args[0]) is None):
            raise ValueError(f"{part.text} needs a column first. For a condition, write I(x > 0).")
        arguments, named = _settings(tree.args[1:])
        if function == "C":
            return _called(self.factor, tree, column_of(tree.args[0]), *arguments, **named)
        basis = _called(bases.BASES[function], tree, *arguments, **named)
        x = self._finite(self._number(tree.args[0]), spelled(tree.args[0]))
        if self._fitting is None:
            return Numbers(part.text, [x])
        return Numbers(part.text, basis.fitted(x, part.text, *self._fitting), is_basis=True)

    def offset(self, part: Part) -> TensorVariable:
        """Read an offset. It may be minus infinity, for no risk."""
        if len(part.tree.args) != 1:
            raise ValueError(f"{part.text} must have one argument.")
        x = real(self._number(part.tree.args[0]), part.text)
        self._refuse(x, part.text, lambda values: ~(values < np.inf))
        return x

    def factor(self, name: str, ref: Any = None) -> Factor:
        """Read a column as labels."""
        levels = terms.model_levels(name) if self.is_passed(name) else None
        levels = levels or levels_in_use(self._data, name)
        index = terms.Term("index", name, levels=levels).variable()
        if ref is None:
            reference = 0 if self.is_passed(name) else first_level(self._data, name, levels)
        else:
            reference = int(positions([ref], levels)[0])
        if reference < 0:
            raise DataError(f"No subject has {name} {ref!r}. {suggestion(ref, levels)}")
        return Factor(name, index, levels, reference)

    def _refuse(self, x: TensorVariable, text: str, is_wrong: Callable[[Any], Any]) -> None:
        if self._fitting is not None:
            sample, problems = self._fitting[0], Problems(self._data.subjects)
            values = sample.of(x)
            problems.add(
                "undefined covariate",
                is_wrong(values),
                sample.subject,
                lambda i: f"has {text} = {values[i]}",
                "Correct the value, or use a function that is finite there, such as log1p.",
            )
            problems.raise_if_any()

    def _finite(self, x: TensorVariable, text: str) -> TensorVariable:
        """Refuse infinite values now. In new data they become NaN, which is refused then."""
        x = real(x, text)
        self._refuse(x, text, lambda values: ~np.isfinite(values))
        is_plain = terms.term_of(x) is not None or terms.TIME in terms.terms_in([x])
        return x if is_plain else pt.switch(is_finite(x), x, np.nan)

    def _number(self, tree: Any) -> TensorVariable:
        match tree:
            case expr.Grouping():
                return self._number(tree.expression)
            case expr.Literal(value=int() | float()):
                return pt.constant(np.float64(tree.value))
            case expr.Unary():
                x = self._number(tree.right)
                return -x if tree.operator.lexeme == "-" else x
            case expr.Binary() if tree.operator.lexeme in OPERATORS:
                return self._operation(tree)
            case expr.Call():
                return self._call(tree)
        if (name := column_of(tree)) is None:
            raise ValueError(
                f"{spelled(tree)} is not a number, so a formula cannot compute with it."
            )
        is_constant = name in ("pi", "np.pi") and not self._data.has_column(name)
        return pt.constant(np.float64(np.pi)) if is_constant else terms.col(name)

    def _operation(self, tree: expr.Binary) -> TensorVariable:
        left, sign, right = tree.left, tree.operator.lexeme, tree.right
        if sign == "**" and isinstance(left, expr.Unary | expr.Binary):
            # The parser would read -x ** 2 as (-x) ** 2, unlike Python and R.
            raise ValueError(f"Add brackets to show what is raised to a power in {spelled(tree)}.")
        if sign in COMPARISONS and _is_comparison(left):
            # The parser reads a < b < c as (a < b) < c.
            last = expr.Binary(left.right, tree.operator, right)
            return self._operation(left) & self._operation(last)
        for column, label in ((left, right), (right, left)):
            name, level = column_of(column), getattr(label, "value", None)
            if name is not None and isinstance(level, str) and sign in ("==", "!="):
                factor = self.factor(name, level)
                return OPERATORS[sign](factor.index, factor.reference)
        return OPERATORS[sign](*(self._number(x).astype("float64") for x in (left, right)))

    def _call(self, tree: expr.Call) -> TensorVariable:
        name = str(function_of(tree))
        if name in HISTORY:
            arguments, named = _settings(tree.args)
            return _called(HISTORY[name], tree, *arguments, **named)
        if name in WHOLE_PARTS:
            raise ValueError(f"{spelled(tree)} cannot be inside another function.")
        functions = FUNCTIONS | dict.fromkeys(("center", "scale"), lambda x: self._centred(x, tree))
        if name not in functions:
            hint = ELSEWHERE.get(name) or suggestion(name, [*functions, *HISTORY, *WHOLE_PARTS])
            raise ValueError(f"A formula has no function {name!r}. {hint}")
        if len(tree.args) != (size := 2 if name in ("minimum", "maximum") else 1):
            raise ValueError(f"{spelled(tree)} must have {size} argument{'s' * (size > 1)}.")
        return functions[name](*(self._number(x).astype("float64") for x in tree.args))

    def _centred(self, x: TensorVariable, tree: expr.Call) -> TensorVariable:
        if self._fitting is None:
            return x
        (sample, variables), text = self._fitting, spelled(tree)
        if text not in self._fitted:
            self._refuse(x, spelled(tree.args[0]), lambda values: ~np.isfinite(values))
            mean, sd = sample.mean_and_sd(sample.of(x))
            x = x - variables.fixed(f"{text}_mean", mean)[0]
            is_scaled = function_of(tree) == "scale"
            self._fitted[text] = x / variables.fixed(f"{text}_sd", sd or 1)[0] if is_scaled else x
        return self._fitted[text]
