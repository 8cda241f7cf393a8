"""The interface that a frailty law implements.

A law writes its density once. Its marginal likelihood, its draws and its moments follow from that
numerically, and it overrides whichever of them it has in closed form.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_recurrent.data.names import as_names, find
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.frailty.numerical import Evidence, Joint, check_density, compiled
from pymc_recurrent.graph.blanks import BLANK_KINDS, parameters_of
from pymc_recurrent.graph.expressions import Expression, Parameterised, describe
from pymc_recurrent.graph.terms import ROW_KINDS, terms_in
from pymc_recurrent.shortcuts import drop_inherited

NOT_FRAIL = -1

type Powers = Mapping[str, Expression | None] | str | Iterable[str] | None


class Frailty(Parameterised):
    """A subject's multiplier u, which is integrated out. The base of all frailty laws.

    Its parameters may use covariates that are constant within each subject. One that is left out
    gets a default prior.

    Other Parameters
    ----------------
    events : str or list of str, optional
        The events whose hazards it multiplies. All by default.
    power : dict, str or list of str, optional
        Events whose hazards get u ** power, such as ``{"death": a}`` in a joint model. With names
        alone, as in ``power="death"``, each power gets a default prior.
    population : {"entry", "origin"}
        Whom the law describes when subjects enter late: those who entered, or everyone at time 0.
        With ``"origin"``, a subject is known to have escaped, until entry, the events from which
        there is no way back to its first state.

    Examples
    --------
    >>> isinstance(pr.GammaFrailty(0.5), pr.Frailty)
    True
    """

    spread_name = "spread"

    def __init_subclass__(cls) -> None:
        drop_inherited(cls, Frailty, ["is_conjugate", "log_marginal", "draw_logs", "moment"])

    def __init__(
        self,
        spread: Expression | None = None,
        events: str | Iterable[str] | None = None,
        power: Powers = None,
        population: str = "entry",
    ) -> None:
        if population not in ("entry", "origin"):
            raise ValueError(f'population is "entry" or "origin", not {population!r}.')
        self.events = None if events is None else as_names(events)
        self.powered, self.population = as_names(power or ()), population
        powers = power.values() if isinstance(power, Mapping) else [None] * len(self.powered)
        name = self.spread_name
        self.parameters = {"spread": parameters_of(type(self), {name: spread})[name]}
        for k, value in enumerate([1.0, *powers]):
            self.parameters[f"power {k}"] = parameters_of(type(self), {"power": value})["power"]
        self.check()
        if not type(self).__module__.startswith(f"{__package__}."):
            check_density(self._law)

    def check(self) -> None:
        """Refuse terms that change along a path.

        :meta private:
        """
        fixed = ROW_KINDS | BLANK_KINDS
        if changing := [t for t in terms_in(self.expressions()) if t.kind not in fixed]:
            raise ValueError(
                f"A frailty is fixed for each subject, so it cannot use {changing[0]}."
            )

    @staticmethod
    def scale(spread: Any) -> Any:
        """Give log(u) / x. A law that allows a spread of 0 uses this to keep x of order 1."""
        return 1.0

    @staticmethod
    def log_density(x: Any, spread: Any) -> TensorVariable:
        """Give the log density of x = log(u) / scale, entry by entry. It must be concave in x."""
        raise NotImplementedError("A frailty law must define log_density(x, spread).")

    @property
    def _law(self) -> Any:
        """Its class, whose formulas are compiled once for all its instances."""
        return type(self)

    @property
    def is_conjugate(self) -> bool:
        """Its law given a path has a closed form, so draws are cheap."""
        return False

    def log_marginal(self, spread: TensorVariable, evidence: Evidence) -> TensorVariable:
        """Give each subject's log E[product over powers a of u**(a n) exp(-u**a H)]."""
        return Joint(self._law, spread, evidence).log_integral()

    def draw_logs(
        self, rng: np.random.Generator, spread: np.ndarray, evidence: Evidence, replicates: int
    ) -> np.ndarray:
        """Draw log u given the evidence, by subject and replicate."""
        return compiled(self._law, len(self.powers)).draw_logs(rng, spread, evidence, replicates)

    def moment(self, spread: np.ndarray, power: np.ndarray) -> np.ndarray:
        """Give each subject's E[u**power], before any evidence."""
        one_event = Evidence([power], [np.ones(len(power))], [np.zeros(len(power))])
        return np.exp(compiled(self._law, 1).log_integral(spread, one_event))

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
        for name in (*(self.events or ()), *self.powered):
            if find([name], events)[0] < 0:
                raise ValueError(
                    f"The frailty names the event {name!r}, which no clock produces. "
                    + suggestion(name, events)
                )
        position = np.full(len(events), 0 if self.events is None else NOT_FRAIL)
        position[find(self.events or (), events)] = 0
        position[find(self.powered, events)] = 1 + np.arange(len(self.powered))
        return position.tolist()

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
