"""A clock: one way in which an event can happen."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks.age_kept import AgeKept
from pymc_recurrent.data.names import as_names
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.graph.expressions import (
    Expression,
    Parameterised,
    as_parameter,
    describe,
    is_zero,
)
from pymc_recurrent.graph.formulas import formula
from pymc_recurrent.graph.terms import TIME, Term, term_of, terms_in
from pymc_recurrent.hazards import Hazard, as_hazard
from pymc_recurrent.hazards.base import Stretched
from pymc_recurrent.memory import MEMORY, Memory

TIME_SCALES = ("enabled", "gap", "calendar", "accumulated")
EFFECTS = ("log_hr", "log_time_ratio")

type Effect = Expression | str
type Shares = Mapping[str, Expression | None] | None


class Coefficient(NamedTuple):
    """A coefficient of a formula that is added to one of a clock's `EFFECTS`.

    Attributes
    ----------
    against : str or None
        The reference level, if it is the main effect of a factor.
    variable : str
        The name of the model's variable that holds it, at `position`.
    terms : list of Term
        Those that it multiplies a function of.
    """

    label: str
    against: str | None
    variable: str
    position: tuple[int, ...]
    terms: list[Term]


class Formulas(NamedTuple):
    """The formulas in one effect: the coefficients that are log ratios, and all that they read."""

    coefficients: tuple[Coefficient, ...] = ()
    terms: tuple[Term, ...] = ()


def _memory_in(hazard: Hazard) -> Memory | None:
    if isinstance(hazard, Stretched):
        return _memory_in(hazard.base)
    return hazard if isinstance(hazard, Memory) else None


class Clock(Parameterised):
    """A hazard of one event, which runs while the subject is in some states.

    Clocks of one event that run together add their hazards, and all restart when it happens.

    Parameters
    ----------
    event : str
    hazard : Hazard or PyMC distribution
    source : str or list of str, optional
        The states in which it runs. By default, all that are not absorbing.
    target : str, optional
        The state that it leads to. By default the subject stays.
    time_scale : str or VirtualAge
        What the clock's age is.

        ``"enabled"``
            The time since it was last enabled or last fired.
        ``"gap"``
            The time since the subject's latest event of any kind.
        ``"calendar"``
            The time in the data.
        ``"accumulated"``
            Its running time since it last fired. It pauses while disabled.
    log_hr : scalar expression or str
        The hazard is multiplied by its exponential. A string is a `formula`.
    log_time_ratio : scalar expression or str
        Times are multiplied by its exponential.
    delay : float
        A dead time at the start and after each restart. The age counts from its end, except on
        calendar time.
    hidden : bool
        Its event is never recorded, as a customer's leaving is not. It needs a `target`.
    age_kept : dict, optional
        From an action or an event to the share of the age that it leaves, virtual age included:
        0 is as good as new, and 1 changes nothing. A share may depend on covariates. None is
        learned, between 0 and 1.

    Examples
    --------
    >>> pr.Clock("fail", pr.Weibull(1.5, 2), source="up", target="down")
    Clock('fail', Weibull(shape=1.5, scale=2), source='up', target='down')
    """

    recurs = False
    """Its process is one of repeated events, so its lack of a target is meant.

    :meta private:
    """

    def __init__(
        self,
        event: str,
        hazard: Any,
        source: str | Iterable[str] | None = None,
        target: str | None = None,
        time_scale: str | Memory = "enabled",
        log_hr: Effect = 0,
        log_time_ratio: Effect = 0,
        delay: float = 0,
        hidden: bool = False,
        age_kept: Shares = None,
    ) -> None:
        if isinstance(event, Hazard):
            raise TypeError(
                f"A Clock takes the event's name first, then its hazard, not {event!r}."
            )
        if not isinstance(time_scale, Memory) and time_scale not in TIME_SCALES:
            raise ValueError(
                f"Unknown time_scale {time_scale!r}. {suggestion(time_scale, TIME_SCALES)}"
            )
        if isinstance(delay, Variable) or not 0 <= delay < np.inf:
            raise ValueError(
                f"delay must be a plain number, 0 or more, not {delay!r}. It cannot be learned, "
                "because the likelihood jumps as it passes the shortest gap."
            )
        self.event, self.time_scale, self.delay = str(event).strip(), time_scale, float(delay)
        self.source = None if source is None else as_names(source)
        self.target = None if target is None else str(target).strip()
        self.hidden, self.age_kept = bool(hidden), AgeKept(age_kept)
        if self.hidden and target is None:
            raise ValueError(
                f"The hidden clock {event!r} needs a target, or nothing would show it."
            )
        self.parameters = {
            name: as_parameter(formula(value) if isinstance(value, str) else value, name)
            for name, value in zip(EFFECTS, (log_hr, log_time_ratio), strict=True)
        }
        self.formulas = dict.fromkeys(EFFECTS, Formulas())
        self._shown = {
            "source": self.source
            and repr(self.source[0] if len(self.source) == 1 else self.source),
            "target": self.target and repr(self.target),
            "time_scale": time_scale != "enabled" and repr(time_scale),
            **{name: not is_zero(self[name]) and describe(self[name]) for name in EFFECTS},
            "delay": self.delay and f"{self.delay:g}",
            "hidden": self.hidden,
            "age_kept": self.age_kept and repr(self.age_kept),
        }
        self._set_baseline(as_hazard(hazard))

    def _set_baseline(self, baseline: Hazard) -> None:
        """Keep the hazard as it was given, and apply the time ratio to make `hazard`."""
        self.baseline = self.hazard = baseline
        if not is_zero(self["log_time_ratio"]):
            self.hazard = baseline.stretched(self["log_time_ratio"])
            self.hazard._spelling = repr(baseline)
        if self.memory:
            self.memory.check()
        if self.hazard_remembers and isinstance(self.time_scale, Memory) and not self.keeps_time:
            raise ValueError(
                f"A clock has one memory, but this has {baseline!r} and {self.time_scale!r}."
            )
        self.age_kept.check()
        memory = self.memory if self.age_kept else None
        if memory and (self.keeps_time or term_of(memory.reading) != MEMORY):
            raise ValueError(f"{memory!r} has no age of which age_kept could keep a share.")

    def with_baseline(self, baseline: Hazard) -> Self:
        """Copy it with another hazard, to which its own effects apply.

        :meta private:
        """
        clock = copy.copy(self)
        clock._set_baseline(baseline)
        return clock

    def with_effect(self, log_hr: TensorVariable) -> Self:
        """Copy it with another log hazard ratio.

        :meta private:
        """
        clock = copy.copy(self)
        clock.parameters = self.parameters | {"log_hr": log_hr}
        return clock

    @property
    def terms(self) -> list[Term]:
        """The terms that it reads while it runs, and so not those of `age_kept`.

        :meta private:
        """
        running = copy.copy(self)
        del running.age_kept
        return terms_in(running.expressions())

    @property
    def memory(self) -> Memory | None:
        """What it remembers of earlier events: its hazard or its time scale, if either does.

        :meta private:
        """
        in_scale = self.time_scale if isinstance(self.time_scale, Memory) else None
        return _memory_in(self.hazard) or in_scale

    @property
    def hazard_remembers(self) -> bool:
        """Its hazard reads the memory.

        :meta private:
        """
        return _memory_in(self.hazard) is not None

    @property
    def memory_adds_age(self) -> bool:
        """The memory's reading is added to its age.

        :meta private:
        """
        return self.memory is self.time_scale

    @property
    def has_added_age(self) -> bool:
        """Its age has a part that may be learned: a memory's reading, or what `age_kept` left.

        :meta private:
        """
        return self.memory_adds_age or bool(self.age_kept)

    @property
    def keeps_time(self) -> bool:
        """Its age is the time since the memory's latest update, whatever its time scale.

        :meta private:
        """
        return self.memory is not None and self.memory.keeps_time

    @property
    def reads_time_scale(self) -> bool:
        """Its hazard depends on the age that its time scale gives.

        :meta private:
        """
        return not self.keeps_time and (self.hazard_remembers or not self.hazard.ageless)

    def checked(self) -> tuple[Self, TensorVariable]:
        """Give a copy whose hazard's parameters are always in range, and whether the real ones are.

        :meta private:
        """
        clock = copy.copy(self)
        clock.hazard, valid = self.hazard.checked()
        return clock, valid

    @property
    def needs_quadrature(self) -> bool:
        """Its hazard has no closed-form integral over a spell.

        :meta private:
        """
        varying = TIME in terms_in([self["log_hr"], *self.hazard.expressions()])
        return varying or not self.hazard.closed_form

    def _settings(self) -> str:
        return ", ".join(f"{name}={text}" for name, text in self._shown.items() if text)

    def __repr__(self) -> str:
        parts = filter(None, [repr(self.event), repr(self.hazard), self._settings()])
        return f"Clock({', '.join(parts)})"
