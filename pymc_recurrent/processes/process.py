"""What all processes have in common."""

import copy
from collections.abc import Iterable
from typing import Self

from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks.chances import Chances
from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.data import EventData
from pymc_recurrent.data.html import html_table
from pymc_recurrent.frailty.base import Frailty


class Process:
    """A specification of how paths arise. It drives the likelihood, simulation and prediction.

    Examples
    --------
    >>> isinstance(pr.GapTime(pr.Weibull(2, 4)), pr.Process)
    True
    """

    clocks: tuple[Clock, ...]

    def __init__(self, frailty: Frailty | None) -> None:
        if not isinstance(frailty, Frailty | None):
            raise TypeError(
                f"frailty takes pr.GammaFrailty(variance) or pr.LogNormalFrailty(sigma), not "
                f"{frailty!r}. For a sampled effect, add u[pr.index('subject')] to log_hr."
            )
        self.frailty = frailty
        self.chances: dict[str, Chances] = {}

    def structure_for(self, data: EventData) -> Structure:
        """Resolve the names of events and states.

        :meta private:
        """
        raise NotImplementedError

    def expressions(self) -> list[TensorVariable]:
        """List the expressions of the clocks and the frailty.

        :meta private:
        """
        parts = [*self.clocks, *self.chances.values(), *filter(None, [self.frailty])]
        return [expression for part in parts for expression in part.expressions()]

    def with_parts(
        self, clocks: Iterable[Clock], frailty: Frailty | None, chances: dict[str, Chances]
    ) -> Self:
        """Copy it with others in place of its clocks, in their order, and of its other parts.

        :meta private:
        """
        process = copy.copy(self)
        process.clocks, process.frailty, process.chances = tuple(clocks), frailty, chances
        return process

    def _clock_lines(self) -> list[list[str]]:
        raise NotImplementedError

    def _lines(self) -> list[list[str]]:
        parts = {**self.chances, "frailty": self.frailty}
        return self._clock_lines() + [[name, repr(x), ""] for name, x in parts.items() if x]

    def __repr__(self) -> str:
        lines = (f"\n  {name}: {', '.join(filter(None, rest))}" for name, *rest in self._lines())
        return type(self).__name__ + "".join(lines)

    def _repr_html_(self) -> str:
        return html_table(type(self).__name__, self._lines())
