"""The age that imperfect repairs leave behind."""

from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import Expression, describe, is_zero
from pymc_recurrent.memory.base import Memory, not_negative


class VirtualAge(Memory):
    """Kijima's imperfect repair, as a clock's `time_scale`.

    The clock's age is V plus its running time x since it last fired. V is 0 when new.

    Parameters
    ----------
    q : scalar expression, optional
        How much age a repair leaves: 0 is as good as new, 1 as bad as old, and above 1 worse.
        It is evaluated just before the event. By default it is learned, between 0 and 1.
    kind : {1, 2}
        An event makes V into V + q x (kind 1) or q (V + x) (kind 2).
    at_entry : scalar expression, optional
        V for a subject who may have had repairs before it entered. Kind 1 can do without it where
        the clock always runs: V is then q times ``last_event``.

    Examples
    --------
    >>> clock = pr.Clock("failure", pr.Weibull(2, 100), time_scale=pr.VirtualAge(0.3))
    """

    unknown_at_entry = (
        "unknown virtual age at entry",
        "has a virtual age of {event} that depends on repairs before entry",
        "Give it as VirtualAge(..., at_entry=), which takes a number, a column or a variable.",
    )

    def __init__(
        self, q: Expression | None = None, kind: int = 1, at_entry: Expression | None = None
    ) -> None:
        if kind not in (1, 2):
            raise ValueError(f"kind is 1 or 2, not {kind!r}.")
        super().__init__(q=q, **({} if at_entry is None else {"at_entry": at_entry}))
        self.kind = kind

    def __repr__(self) -> str:
        given = f", at_entry={describe(self['at_entry'])}" if "at_entry" in self.parameters else ""
        return f"VirtualAge({describe(self['q'])}, kind={self.kind}{given})"

    def update(self, elapsed: TensorVariable) -> tuple[Expression, Expression]:
        q = not_negative(self["q"])
        return q if self.kind == 2 else 1.0, q * elapsed

    @property
    def is_idle(self) -> bool:
        return is_zero(self["q"])

    @property
    def is_additive(self) -> bool:
        return self.kind == 1 or (isinstance(self["q"], Constant) and self["q"].data == 1)
