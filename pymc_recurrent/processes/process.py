"""What all processes have in common."""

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

    def __init__(self, frailty: Frailty | None) -> None:
        if not isinstance(frailty, Frailty | None):
            raise TypeError(
                f"frailty takes pr.GammaFrailty(variance) or pr.LogNormalFrailty(sigma), not "
                f"{frailty!r}. For a sampled effect, add u[pr.index('subject')] to log_hr."
            )
        self.frailty = frailty

    def structure_for(self, data: EventData) -> Structure:
        """Resolve the names of events and states.

        :meta private:
        """
        raise NotImplementedError

    def _clock_lines(self) -> list[list[str]]:
        raise NotImplementedError

    def _lines(self) -> list[list[str]]:
        return self._clock_lines() + ([["frailty", repr(self.frailty), ""]] if self.frailty else [])

    def __repr__(self) -> str:
        lines = (f"\n  {name}: {', '.join(filter(None, rest))}" for name, *rest in self._lines())
        return type(self).__name__ + "".join(lines)

    def _repr_html_(self) -> str:
        return html_table(type(self).__name__, self._lines())
