"""The hazard that earlier events leave behind.

Its memory is the sum of exp(-decay * u) over those events, just after the latest of them.
"""

from typing import Self

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, log_of
from pymc_recurrent.hazards.base import Hazard, Span
from pymc_recurrent.hazards.gompertz import exponential_wait
from pymc_recurrent.memory.base import Memory
from pymc_recurrent.ops.special import exprel


class Excitation(Hazard, Memory):
    """The sum of jump * exp(-decay * u) over earlier events, u ago.

    Its age is the time since the latest such event, whatever the clock's time scale.

    Parameters
    ----------
    jump, decay : scalar expression, optional
        Their covariates must be constant within each subject. To scale the whole excitation by one
        that changes, use the clock's ``log_hr``.
    by : str, optional
        The exciting event. By default, the clock's own.
    at_entry : scalar expression, optional
        For a subject who may have had such events before it entered: the sum of exp(-decay * u)
        over them, at entry. 0 ignores them.

    Examples
    --------
    >>> aftershock = pr.Clock("small", pr.Excitation(0.8, 2.0, by="large"))
    """

    non_negative = ("jump", "decay", "at_entry")
    regular_at_zero = True
    keeps_time = True
    read_at_events = ("jump",)
    unknown_at_entry = (
        "excitation from before entry",
        "{entry}, and the excitation of {event} from before entry is not known",
        "Pass prior_events=0 if it had none. Otherwise give Hawkes or Excitation at_entry=0 to "
        "ignore earlier events, or a column or a variable with what is left of them, in jumps.",
    )

    def __init__(
        self,
        jump: Expression | None = None,
        decay: Expression | None = None,
        by: str | None = None,
        at_entry: Expression | None = None,
    ) -> None:
        given = {"jump": jump, "decay": decay} | (
            {} if at_entry is None else {"at_entry": at_entry}
        )
        super().__init__(**dict(zip(given, self._read(0, **given), strict=True)))
        self.by = None if by is None else str(by)
        if by is not None:
            self._spelling = f"{self._spelling[:-1]}, by={by!r})"

    def update(self, elapsed: TensorVariable) -> tuple[Expression, Expression]:
        return pt.exp(-self["decay"] * elapsed), 1.0

    def _hazard(self, age: TensorVariable) -> TensorVariable:
        return self["jump"] * self.reading * pt.exp(-self["decay"] * age)

    def log_hazard(self, age: TensorVariable) -> TensorVariable:
        return log_of(self["jump"] * self.reading) - self["decay"] * age

    def integral(self, span: Span) -> TensorVariable:
        initial = self["jump"] * self.reading if span.fresh is True else self._hazard(span.start)
        return initial * span.width * exprel(-self["decay"] * span.width)

    def wait(self, age: TensorVariable, exposure: TensorVariable) -> TensorVariable:
        return exponential_wait(self._hazard(age), -self["decay"], exposure)

    def stretched(self, log_ratio: TensorVariable) -> Self:
        return self._with(**{name: self[name] * pt.exp(-log_ratio) for name in ("jump", "decay")})
