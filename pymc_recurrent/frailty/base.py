"""Frailty: an unobserved multiplier of each subject's hazards."""

from collections.abc import Iterable, Mapping

from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks.clock import as_names
from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.graph.expressions import Expression, Parameterised, as_parameter, describe
from pymc_recurrent.graph.terms import ROW_KINDS, terms_in

NOT_FRAIL = -1


class Frailty(Parameterised):
    """A subject's multiplier u, which is integrated out. The base of both laws.

    Its parameters may use covariates that are constant within each subject.

    Other Parameters
    ----------------
    events : str or list of str, optional
        The events whose hazards it multiplies. All by default.
    power : dict, optional
        Events whose hazards get u ** power, such as ``{"death": a}`` in a joint model.
    population : {"entry", "origin"}
        Whom the law describes when subjects enter late: those who entered, or everyone at time 0.
        With ``"origin"``, a subject is known to have escaped, until entry, the events from which
        there is no way back to its first state.

    Examples
    --------
    >>> isinstance(pr.GammaFrailty(0.5), pr.Frailty)
    True
    """

    spread_name: str

    def __init__(
        self,
        spread: Expression,
        events: str | Iterable[str] | None,
        power: Mapping[str, Expression] | None,
        population: str,
    ) -> None:
        if population not in ("entry", "origin"):
            raise ValueError(f'population is "entry" or "origin", not {population!r}.')
        self.events = None if events is None else as_names(events)
        self.powered, self.population = as_names(power or ()), population
        self.parameters = {"spread": as_parameter(spread, self.spread_name)}
        for k, value in enumerate([1.0, *(power or {}).values()]):
            self.parameters[f"power {k}"] = as_parameter(value, "power")
        if changing := [t for t in terms_in(self.expressions()) if t.kind not in ROW_KINDS]:
            raise ValueError(
                f"A frailty is fixed for each subject, so it cannot use {changing[0]}."
            )

    @property
    def powers(self) -> list[TensorVariable]:
        """The distinct powers of u, starting with 1.

        :meta private:
        """
        return list(self.parameters.values())[1:]

    def power_of(self, events: tuple[str, ...]) -> list[int]:
        """Give each event's position among the `powers`, or `NOT_FRAIL`.

        :meta private:
        """
        keys = list(map(name_key, events))
        for name in (*(self.events or ()), *self.powered):
            if name_key(name) not in keys:
                raise ValueError(
                    f"The frailty names the event {name!r}, which no clock produces. "
                    + suggestion(name, events)
                )
        position = dict.fromkeys(keys if self.events is None else map(name_key, self.events), 0)
        position |= {name_key(name): k + 1 for k, name in enumerate(self.powered)}
        return [position.get(key, NOT_FRAIL) for key in keys]

    def __repr__(self) -> str:
        powers = (
            f"{e!r}: {describe(a)}" for e, a in zip(self.powered, self.powers[1:], strict=True)
        )
        parts = [
            f"{self.spread_name}={describe(self['spread'])}",
            self.events is not None and f"events={list(self.events)}",
            bool(self.powered) and f"power={{{', '.join(powers)}}}",
            self.population == "origin" and "population='origin'",
        ]
        return f"{type(self).__name__}({', '.join(part for part in parts if part)})"


class GammaFrailty(Frailty):
    """A gamma frailty with mean 1. Without `power` it is integrated out in closed form.

    Parameters
    ----------
    variance : scalar expression
        It may be 0.
    events, power, population
        See `Frailty`.

    Examples
    --------
    >>> pr.GammaFrailty(0.8, power={"death": 0.5})
    GammaFrailty(variance=0.8, power={'death': 0.5})
    """

    spread_name = "variance"

    def __init__(
        self,
        variance: Expression,
        events: str | Iterable[str] | None = None,
        power: Mapping[str, Expression] | None = None,
        population: str = "entry",
    ) -> None:
        super().__init__(variance, events, power, population)


class LogNormalFrailty(Frailty):
    """A frailty whose log is normal with mean 0. It is integrated out by adaptive quadrature.

    Parameters
    ----------
    sigma : scalar expression
        The standard deviation of the log. It may be 0.
    events, power, population
        See `Frailty`.

    Examples
    --------
    >>> pr.LogNormalFrailty(0.9, events="infection")
    LogNormalFrailty(sigma=0.9, events=['infection'])
    """

    spread_name = "sigma"

    def __init__(
        self,
        sigma: Expression,
        events: str | Iterable[str] | None = None,
        power: Mapping[str, Expression] | None = None,
        population: str = "entry",
    ) -> None:
        super().__init__(sigma, events, power, population)
