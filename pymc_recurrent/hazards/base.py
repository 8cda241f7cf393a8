"""The interface that a hazard family implements.

A family writes its log hazard and its integral once, as scalar PyTensor expressions. The likelihood
lifts them over spells and the simulator interprets them, so neither knows any family by name.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.arithmetic import real
from pymc_recurrent.graph.blanks import parameters_of
from pymc_recurrent.graph.expressions import Parameterised, describe, is_finite
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre
from pymc_recurrent.ops.spell_sums import FusedFormula
from pymc_recurrent.shortcuts import drop_inherited

NARROW_NODES, NARROW_WEIGHTS = gauss_legendre(5)
SHORTCUTS = ("wait", "stretched", "grouped", "summed_log_density", "uses_kernel")
"""A subclass inherits none of these."""
FOLLOW_LOG_HAZARD = ("integral", "ageless", "stepwise", "regular_at_zero")
"""Nor any of these, if it has a log hazard of its own."""


@dataclass(frozen=True)
class Span:
    """The ages (start, stop] of a spell.

    Attributes
    ----------
    start, stop : tensor
    width : tensor
        Their difference, taken from the data so that a narrow, late spell keeps its digits.
    log_ratio : tensor
        log(stop / start). Where the span is fresh, an arbitrary positive number.
    fresh : tensor or bool
        The span starts at age 0.
    """

    start: Any
    stop: Any
    width: Any
    log_ratio: Any
    fresh: Any

    @classmethod
    def of(cls, start: Any, stop: Any, width: Any) -> Self:
        """Make a span that may start at any age."""
        fresh = pt.eq(start, 0)
        return cls(start, stop, width, pt.log1p(width / pt.switch(fresh, 1.0, start)), fresh)

    @classmethod
    def from_zero(cls, stop: Any) -> Self:
        """Make a span that is known to start at age 0."""
        return cls(0.0, stop, stop, None, True)

    def choose(self, fresh: Any, aged: Callable[[], Any]) -> TensorVariable:
        """Give `fresh` where the span starts at age 0, and ``aged()`` elsewhere."""
        return fresh if self.fresh is True else pt.switch(self.fresh, fresh, aged())

    def increment(
        self, at_stop: Any, at_start: Callable[[], Any], by_quadrature: Callable[[], Any]
    ) -> TensorVariable:
        """Subtract cumulative hazards, or integrate the hazard where they would cancel."""

        def aged() -> TensorVariable:
            difference = at_stop - at_start()
            return pt.switch(difference < 0.02 * at_stop, by_quadrature(), difference)

        return self.choose(at_stop, aged)


class Groups(Protocol):
    """Spells in groups with equal parameters, as `Hazard.grouped` receives them.

    Where only a total is wanted, `fuse` and `linear_log_hazard` may sum over the groups already.
    """

    @property
    def group(self) -> np.ndarray:
        """Each spell's group."""

    @property
    def age_in(self) -> np.ndarray:
        """The age at which each spell starts."""

    @property
    def age_out(self) -> np.ndarray:
        """The age at which each spell ends."""

    @property
    def width(self) -> np.ndarray:
        """Each spell's length."""

    @property
    def fired(self) -> np.ndarray:
        """Mark the spells that ended in an event."""

    @property
    def events(self) -> np.ndarray:
        """How many of each group's spells ended in an event."""

    def sum(self, values: Any) -> np.ndarray:
        """Add up a value per spell within each group."""

    def mean_at_events(self, values: np.ndarray) -> np.ndarray:
        """Average a value per spell over each group's events. A group with none gets 0."""

    def lift(self, expression: Any) -> TensorVariable:
        """Evaluate a scalar expression in each group."""

    def fuse(
        self, formula: FusedFormula, p: Any, q: Any, x: np.ndarray, y: np.ndarray
    ) -> list[Any]:
        """Run the fused kernel on parameters p and q, columns x and y, and the clock's log_hr."""

    def linear_log_hazard(self, hazard: "Hazard", x: np.ndarray, to_age: Any) -> TensorVariable:
        """Sum over each group's events a log hazard that is linear in x, from the mean of x."""

    def scaled(self, integral: TensorVariable) -> TensorVariable:
        """Multiply a value per group by the clock's hazard ratio."""


def _in_real_numbers(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Make a user's formula compute in float64, as parameters do. See `graph.arithmetic`."""

    @wraps(formula)
    def wrapped(self: "Hazard", *arguments: Any, **named: Any) -> Any:
        if (result := formula(self, *arguments, **named)) is None:
            return None
        kept = list(self.expressions())
        for argument in (*arguments, *named.values()):
            kept += vars(argument).values() if isinstance(argument, Span) else [argument]
        return real(pt.as_tensor_variable(result), formula.__qualname__, kept)

    return wrapped


class Hazard(Parameterised):
    """The base of all hazard families.

    A family must define `log_hazard` and `integral`, as expressions of ``self["parameter"]``.
    The other methods are optional, and add speed or precision. A subclass inherits none of
    those. If it has its own `log_hazard` and no `integral`, it is integrated by quadrature.

    In the built-in families, a parameter that is left out gets a default prior.

    Examples
    --------
    >>> isinstance(pr.Weibull(2, 4), pr.Hazard)
    True
    """

    positive: ClassVar[tuple[str, ...]] = ()
    """Parameters that must exceed 0. All must be finite."""
    non_negative: ClassVar[tuple[str, ...]] = ()
    """Parameters that must not be below 0."""
    ageless: bool = False
    """The hazard is the same at all ages."""
    stepwise: bool = False
    """The hazard is the same at all ages between its `breaks`."""
    regular_at_zero: bool = False
    """The hazard at age 0 is finite, and positive for ordinary parameters."""
    has_integral: bool = True
    """A hazard whose class defines `integral` may still have none."""
    breaks: tuple[float, ...] = ()
    """The ages at which the hazard may jump."""
    uses_kernel: ClassVar[bool] = False
    """`grouped` calls the fused kernel, so its groups must be split and sorted for it."""
    fuses_aged_spells: ClassVar[bool] = True
    """`grouped` also takes spells that start after age 0."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.__module__.startswith(f"{__package__}."):
            for name in vars(cls).keys() & {"log_hazard", "integral", "wait"}:
                setattr(cls, name, _in_real_numbers(vars(cls)[name]))
        drop_inherited(cls, Hazard, SHORTCUTS)
        drop_inherited(cls, Hazard, FOLLOW_LOG_HAZARD, ["log_hazard"])

    def __init__(self, **parameters: TensorVariable) -> None:
        self.parameters = parameters

    @property
    def closed_form(self) -> bool:
        """`integral` is defined. Otherwise the hazard is integrated by quadrature.

        :meta private:
        """
        return self.has_integral and type(self).integral is not Hazard.integral

    def _read(self, ndim: int = 0, **arguments: Any) -> list[TensorVariable]:
        """Check the user's arguments, and remember them for the repr. None gives a blank."""
        name, values = type(self).__name__, parameters_of(type(self), arguments, ndim)
        self._spelling = f"{name}({', '.join(f'{k}={describe(v)}' for k, v in values.items())})"
        return list(values.values())

    def __repr__(self) -> str:
        return getattr(self, "_spelling", type(self).__name__)

    @classmethod
    def _bare(cls, **parameters: Any) -> Self:
        """Make an instance from internal parameters, unchecked, so that they may be vectors."""
        hazard = cls.__new__(cls)
        hazard.parameters = parameters
        return hazard

    def _with(self, **parameters: TensorVariable) -> Self:
        hazard = copy.copy(self)
        hazard.parameters = self.parameters | parameters
        return hazard

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        """Give log h(age)."""
        raise NotImplementedError

    def integral(self, span: Span) -> TensorVariable:
        """Give the integral of the hazard over a span of ages."""
        raise NotImplementedError

    def wait(self, age: TensorVariable, exposure: TensorVariable) -> TensorVariable | None:
        """Give the time from `age` until the integral reaches `exposure`, or None if unknown.

        Where a formula does not hold it may give -1, and a root is found instead.
        """
        return None

    def stretched(self, log_ratio: TensorVariable) -> "Hazard":
        """Give the hazard of times that are exp(`log_ratio`) as long."""
        return Stretched(self, log_ratio)

    def grouped(self, groups: Groups) -> tuple[TensorVariable, TensorVariable]:
        """Give each group's scaled integral and summed log hazard, by a fast route. Optional."""
        raise NotImplementedError

    def summed_log_density(self, groups: Groups) -> TensorVariable:
        """Sum each group's log densities from sufficient statistics. Optional.

        All of the spells start at age 0 and end in an event.
        """
        raise NotImplementedError

    def checked(self) -> tuple[Self, TensorVariable]:
        """Give a copy with invalid parameters replaced by 1, and whether all were valid.

        :meta private:
        """
        safe, valid = {}, pt.constant(True)
        for name, value in self.parameters.items():
            ok = is_finite(value)
            if name in self.positive + self.non_negative:
                ok = (value < np.inf) & (value > 0 if name in self.positive else value >= 0)
            safe[name] = pt.switch(ok, value, 1.0)
            valid = valid & (ok.all() if ok.ndim else ok)
        return self._with(**safe), valid


class Stretched(Hazard):
    """A hazard on a rescaled age, for a family with no parameter that rescales time."""

    def __init__(self, base: Hazard, log_ratio: TensorVariable) -> None:
        super().__init__(log_ratio=log_ratio)
        self.base = base
        self.regular_at_zero, self.has_integral = base.regular_at_zero, base.closed_form
        self.breaks = base.breaks

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return self.base.log_hazard(age * pt.exp(-self["log_ratio"])) - self["log_ratio"]

    def integral(self, span: Span) -> TensorVariable:
        speed = pt.exp(-self["log_ratio"])
        ages = (age * speed for age in (span.start, span.stop, span.width))
        return self.base.integral(Span(*ages, span.log_ratio, span.fresh))  # type: ignore[call-arg]

    def checked(self) -> tuple[Self, TensorVariable]:
        hazard, valid = super().checked()
        hazard.base, base_valid = self.base.checked()
        return hazard, valid & base_valid
