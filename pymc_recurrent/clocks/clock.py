"""A clock: one way in which an event can happen."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pytensor.graph import Variable

from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.graph.expressions import (
    Expression,
    Parameterised,
    as_parameter,
    describe,
    is_zero,
)
from pymc_recurrent.graph.terms import ROW_KINDS, TIME, Term, terms_in
from pymc_recurrent.hazards import Hazard, as_hazard
from pymc_recurrent.memory.excitation import Excitation

TIME_SCALES = ("enabled", "gap", "calendar", "accumulated")


def as_names(names: Any) -> tuple[str, ...]:
    """Read one name of an event or a state, or several."""
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(str(name).strip() for name in (names if several else [names]))


class VirtualAge(Parameterised):
    """Kijima's imperfect repair, as a clock's `time_scale`.

    The clock's age is V plus its running time x since it last fired. V is 0 when new.

    Parameters
    ----------
    q : scalar expression
        How much age a repair leaves: 0 is as good as new, 1 as bad as old, and above 1 worse.
        It is evaluated just before the event.
    kind : {1, 2}
        An event makes V into V + q x (kind 1) or q (V + x) (kind 2).
    at_entry : scalar expression, optional
        V for a subject who may have had repairs before it entered. Kind 1 can do without it where
        the clock always runs: V is then q times ``last_event``.

    Examples
    --------
    >>> clock = pr.Clock("failure", pr.Weibull(2, 100), time_scale=pr.VirtualAge(0.3))
    """

    def __init__(self, q: Expression, kind: int = 1, at_entry: Expression | None = None) -> None:
        if kind not in (1, 2):
            raise ValueError(f"kind is 1 or 2, not {kind!r}.")
        self.parameters, self.kind = {"q": as_parameter(q, "VirtualAge's q")}, kind
        if at_entry is not None:
            self.parameters["at_entry"] = as_parameter(at_entry, "VirtualAge's at_entry")

    def __repr__(self) -> str:
        given = f", at_entry={describe(self['at_entry'])}" if "at_entry" in self.parameters else ""
        return f"VirtualAge({describe(self['q'])}, kind={self.kind}{given})"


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
    log_hr : scalar expression
        The hazard is multiplied by its exponential.
    log_time_ratio : scalar expression
        Times are multiplied by its exponential.
    delay : float
        A dead time at the start and after each restart. The age counts from its end, except on
        calendar time.

    Examples
    --------
    >>> pr.Clock("fail", pr.Weibull(1.5, 2), source="up", target="down")
    Clock('fail', Weibull(shape=1.5, scale=2), source='up', target='down')
    """

    def __init__(
        self,
        event: str,
        hazard: Any,
        source: str | Iterable[str] | None = None,
        target: str | None = None,
        time_scale: str | VirtualAge = "enabled",
        log_hr: Expression = 0,
        log_time_ratio: Expression = 0,
        delay: float = 0,
    ) -> None:
        if isinstance(event, Hazard):
            raise TypeError(
                f"A Clock takes the event's name first, then its hazard, not {event!r}."
            )
        if not isinstance(time_scale, VirtualAge) and time_scale not in TIME_SCALES:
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
        self.parameters = {"log_hr": as_parameter(log_hr, "log_hr")}
        self.hazard = as_hazard(hazard)
        ratio = as_parameter(log_time_ratio, "log_time_ratio")
        self._shown = {
            "source": self.source
            and repr(self.source[0] if len(self.source) == 1 else self.source),
            "target": self.target and repr(self.target),
            "time_scale": time_scale != "enabled" and repr(time_scale),
            "log_hr": not is_zero(self["log_hr"]) and describe(self["log_hr"]),
            "log_time_ratio": not is_zero(ratio) and describe(ratio),
            "delay": self.delay and f"{self.delay:g}",
        }
        if not is_zero(ratio):
            shown, self.hazard = repr(self.hazard), self.hazard.stretched(ratio)
            self.hazard._spelling = shown
        decay = terms_in([self.hazard["decay"]]) if isinstance(self.hazard, Excitation) else []
        if changing := [term for term in decay if term.kind not in ROW_KINDS]:
            raise ValueError(
                f"An Excitation's decay must stay constant, so it cannot use {changing[0]}."
            )
        at_entry = [] if self.at_entry is None else terms_in([self.at_entry])
        if changing := [term for term in at_entry if term.kind not in ROW_KINDS]:
            raise ValueError(f"at_entry is fixed for each subject, so it cannot use {changing[0]}.")

    @property
    def terms(self) -> list[Term]:
        """The terms that its expressions use.

        :meta private:
        """
        return terms_in(self.expressions())

    @property
    def virtual_age(self) -> VirtualAge | None:
        """Its imperfect repair, if it has any.

        :meta private:
        """
        if isinstance(self.time_scale, VirtualAge) and not isinstance(self.hazard, Excitation):
            return self.time_scale
        return None

    @property
    def excitation(self) -> Excitation | None:
        """Its hazard, if earlier events drive that.

        :meta private:
        """
        return self.hazard if isinstance(self.hazard, Excitation) else None

    @property
    def at_entry(self) -> Variable | None:
        """The virtual age or the excitation that a subject with a past brings, if it was given.

        :meta private:
        """
        memory = self.excitation or self.virtual_age
        return None if memory is None else memory.parameters.get("at_entry")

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
