"""Read the text of a formula. What its columns hold is found out later, in `priors/`.

A *part* is a column or a call, such as ``age`` or ``log(dose)``. A *product* is a part or an
interaction of several, which R calls a term.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner
from pytensor.tensor import TensorVariable

from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.graph.arithmetic import is_random
from pymc_recurrent.graph.terms import Term

QUOTED = re.compile(r"""(`.*?`|'.*?'|".*?")""")
SCIENTIFIC = re.compile(QUOTED.pattern + r"|(?<![\w.])\d+(\.\d+)?[eE][-+]?\d+")
"""A number such as 1e-3, which the parser does not know."""
MOST_PRODUCTS = 2000
HOW_TO_WRITE = (
    "Put a name that has spaces or signs in backticks, as in `body mass`. Write powers with **, "
    "and arithmetic inside I(), as in I(age ** 2)."
)


class TooManyTerms(Exception):
    """A formula multiplies out to more than `MOST_PRODUCTS`."""


class _Scanner(Scanner):
    """Ends a label only at the kind of quotation mark that began it."""

    current: int

    def char(self) -> None:
        end = self.code.find(self.code[self.start], self.current)
        if end < 0:
            raise ScanError("a quotation mark is not closed")
        self.current = end + 1
        self.add_token("STRING", self.code[self.start + 1 : end])

    def backquote(self) -> None:
        if "`" not in self.code[self.current :]:
            raise ScanError("a backtick is not closed")
        super().backquote()


@dataclass(frozen=True)
class Part:
    """A column or a call, with its text in a standard spelling."""

    text: str
    tree: Any = field(default=None, compare=False)


class Product(NamedTuple):
    """Parts that multiply, with an effect for each group of any parts that it is `by`."""

    parts: tuple[Part, ...]
    by: tuple[Part, ...] = ()

    @property
    def key(self) -> tuple[frozenset[Part], frozenset[Part]]:
        """The same for a:b as for b:a."""
        return frozenset(self.parts), frozenset(self.by)

    def __str__(self) -> str:
        parts, by = (":".join(part.text for part in side) for side in self)
        return f"{parts or 1}|{by}" if by else parts


ONE, ZERO = Product(()), Product((Part("0"),))


def column_of(tree: Any) -> str | None:
    """Give the name of the column that a tree is, if it is one."""
    if isinstance(tree, expr.QuotedName):
        return tree.expression.lexeme[1:-1]
    return tree.name.lexeme if isinstance(tree, expr.Variable) else None


def function_of(tree: Any) -> str | None:
    """Give the name of the function that a tree calls, if it is a call."""
    if not isinstance(tree, expr.Call):
        return None
    return str(column_of(tree.callee)).removeprefix("np.").removeprefix("pr.")


def spelled(tree: Any) -> str:
    """Write a tree out with standard spacing."""
    match tree:
        case expr.Grouping():
            return f"({spelled(tree.expression)})"
        case expr.Binary():
            return f"{spelled(tree.left)} {tree.operator.lexeme} {spelled(tree.right)}"
        case expr.Unary():
            return tree.operator.lexeme + spelled(tree.right)
        case expr.Assign():
            return f"{spelled(tree.name)}={spelled(tree.value)}"
        case expr.Call():
            return f"{function_of(tree)}({', '.join(map(spelled, tree.args))})"
        case expr.Literal():
            return repr(tree.value)
        case expr.Variable() if tree.level is not None:
            raise ParseError(f"for one level of a factor, write I({tree.name.lexeme} == 'level')")
    return str(column_of(tree))


def _distinct(products: Iterable[Product]) -> list[Product]:
    first: dict[Any, Product] = {}
    for product in products:
        first.setdefault(product.key, product)
        if len(first) > MOST_PRODUCTS:
            raise TooManyTerms
    return list(first.values())


def _interactions(left: list[Product], right: list[Product]) -> list[Product]:
    if any(x.by or x == ZERO or _is_offset(x) for x in left + right):
        raise ParseError("a group effect, an offset or 0 can only be added to the rest")
    return _distinct(Product(tuple(dict.fromkeys(a.parts + b.parts))) for a in left for b in right)


def _is_offset(product: Product) -> bool:
    return any(function_of(part.tree) == "offset" for part in product.parts)


def _group_effects(slopes: list[Product], groups: list[Product]) -> list[Product]:
    slopes = [x for x in ([] if ZERO in slopes else [ONE]) + slopes if x != ZERO]
    if any(x.by or _is_offset(x) for x in slopes + groups) or not slopes:
        raise ParseError("write a group effect as (1 | center) or (1 + treat | center)")
    if not all(x.parts and all(column_of(part.tree) for part in x.parts) for x in groups):
        raise ParseError("only columns can follow |")
    return [Product(slope.parts, group.parts) for group in groups for slope in slopes]


def _combined(tree: expr.Binary) -> list[Product]:
    if (sign := tree.operator.lexeme) == "~":
        raise ParseError("leave out the left side and the ~, since the data hold the outcome")
    if sign not in ("+", "-", ":", "*", "/", "|", "**"):
        raise ParseError(f"for a comparison, write I({spelled(tree)})")
    left = _expanded(tree.left)
    if sign == "**":
        power = getattr(tree.right, "value", None)
        if not isinstance(power, int) or power < 1 or len(left) == 1:
            raise ParseError(f"for a power, write I({spelled(tree)})")
        result = left
        for _ in range(min(power, len(left)) - 1):
            result = _distinct(result + _interactions(result, left))
        return result
    right = _expanded(tree.right)
    match sign:
        case "+":
            return left + right
        case "-" if right == [ONE]:
            return [x for x in left if x != ONE] + [ZERO]
        case "-":
            if absent := [x for x in right if x.key not in {y.key for y in left}]:
                raise ParseError(f"it removes {absent[0]}, which is not there")
            return [x for x in left if x.key not in {y.key for y in right}]
        case ":":
            return _interactions(left, right)
        case "*":
            return left + right + _interactions(left, right)
        case "/":
            outer = Product(tuple(part for product in left for part in product.parts))
            return left + _interactions([outer], right)
    return _group_effects(left, right)


def _expanded(tree: Any) -> list[Product]:
    """Multiply a tree out into its products."""
    match tree:
        case expr.Grouping():
            return _expanded(tree.expression)
        case expr.Binary():
            return _distinct(_combined(tree))
        case expr.Literal() | expr.Unary() if spelled(tree) in ("1", "0", "-1"):
            return [ONE if spelled(tree) == "1" else ZERO]
        case expr.Call() | expr.Variable() | expr.QuotedName():
            return [Product((Part(spelled(tree), tree),))]
    raise ParseError(f"{spelled(tree)} is not a column or a function of one")


def _parsed(text: str, is_key: bool = False) -> list[Product]:
    try:
        if "&" in QUOTED.sub("", text):
            raise ParseError("for two conditions at once, multiply them: I((a > 0) * (b > 0))")
        plain = SCIENTIFIC.sub(
            lambda x: x[1] or np.format_float_positional(float(x[0]), trim="-"), text
        )
        # Our group effects are independent already, which lme4 writes with two bars.
        plain = re.sub(QUOTED.pattern + r"|\|\|", lambda x: x[1] or "|", plain)
        parser = Parser(_Scanner(plain.strip().removeprefix("~") or " ").scan(add_intercept=False))
        tree = parser.parse()
        # The parser stops quietly at whatever it cannot use.
        if not parser.at_end():
            raise ParseError(f"{parser.peek().lexeme!r} is out of place")
        if isinstance(tree, expr.Binary) and tree.operator.lexeme == "|" and not is_key:
            raise ParseError("put a group effect in brackets, as in treat + (1 | center)")
        return _expanded(tree)
    except TooManyTerms:
        raise ValueError(
            f"The formula {text!r} has over {MOST_PRODUCTS:,} terms, which is the limit. Keep to "
            "the interactions that the data can show, as in (a + b + c) ** 2."
        ) from None
    except (ParseError, ScanError) as error:
        reason = str(error).rstrip(".")
        raise ValueError(f"The formula {text!r} cannot be read: {reason}. {HOW_TO_WRITE}") from None


class Formula:
    """The arguments of `formula`, parsed.

    Attributes
    ----------
    common, grouped : list of Product
        Those with one effect for all subjects, and those with one for each group. Both have the
        lowest orders first.
    offsets : list of Part
    has_one, has_zero : bool
        It asks for an intercept, or for none.
    priors : dict
        By product.
    """

    def __init__(self, text: str, name: str | None, priors: Mapping[str, Any]) -> None:
        self.text, self.name = text, name
        products = sorted(_parsed(text), key=lambda product: len(product.parts))
        self.has_one, self.has_zero = ONE in products, ZERO in products
        self.offsets = [product.parts[0] for product in products if _is_offset(product)]
        products = [x for x in products if x not in (ONE, ZERO) and not _is_offset(x)]
        self.common = [product for product in products if not product.by]
        self.grouped = [product for product in products if product.by]
        self.priors = {self._product(key, products): prior for key, prior in priors.items()}
        for key, prior in priors.items():
            if not (isinstance(prior, TensorVariable) and is_random(prior)) or prior.name:
                raise TypeError(
                    f"The prior of {key!r} must be a .dist(), such as pm.Normal.dist(0, 1). For a "
                    "known coefficient, write offset(0.5 * x). For a variable of your own, add "
                    "variable * pr.col('x') to the formula."
                )

    def _product(self, key: str, products: list[Product]) -> Product:
        """Find the product that a key of `priors` names, however it is spelled."""
        names: dict[Any, Product] = {str(product): product for product in products}
        if key in names:
            return names[key]
        named = {product.key: product for product in products}.get(_parsed(key, True)[-1].key)
        if named is None:
            raise ValueError(
                f"priors names {key!r}, which is not a term of {self.text!r}. "
                + suggestion(key, names)
            )
        return named

    def __repr__(self) -> str:
        return repr(self.text) + (f", name={self.name!r}" if self.name else "")


def formula(
    text: str, name: str | None = None, priors: Mapping[str, Any] | None = None
) -> TensorVariable:
    """Write a sum of effects as a formula with no intercept. It is a term, like `col`.

    Its coefficients become model variables when `RecurrentPath` is built. A string given as
    ``log_hr`` or ``log_time_ratio`` is read in the same way.

    Parameters
    ----------
    text : str
        Columns, factors, interactions, transforms, splines, offsets and group effects, as in
        ``"arm * log(dose) + ns(age, df=3) + (1 | center)"``.
    name : str, optional
        The start of its variables' names. All the clocks that use a named formula share its
        coefficients. Otherwise each has its own, named from its event and the parameter.
    priors : dict, optional
        From a term's name to a ``.dist()``, in the units of the columns. For a group effect, such
        as ``"1 | center"``, it is the prior of the standard deviation.

    Examples
    --------
    >>> sceptical = pr.formula("treat + age", priors={"treat": pm.Normal.dist(0, 0.35)})
    >>> pr.GapTime(pr.Weibull(), sceptical)
    GapTime
      event: Weibull(shape=default, scale=default), time_scale='gap', log_hr=pr.formula('treat + age')
    """  # noqa: E501
    if not isinstance(text, str):
        raise TypeError(f"A formula is a string, such as 'treat + age', not {text!r}.")
    return Term("formula", Formula(text, name, priors or {})).variable()
