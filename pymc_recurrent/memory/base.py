"""The interface that a kind of memory implements.

A memory is one number that a clock carries from event to event. It declares a start, an update and
a reading, as scalar PyTensor expressions. The likelihood lifts them over all the events of the
data, and the simulator interprets them one event at a time, so neither knows any kind by name.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.arithmetic import real
from pymc_recurrent.graph.blanks import BLANK_KINDS, parameters_of
from pymc_recurrent.graph.expressions import (
    Expression,
    Parameterised,
    describe,
    double_precision,
)
from pymc_recurrent.graph.terms import ROW_KINDS, TIME, Term, terms_in
from pymc_recurrent.shortcuts import drop_inherited

MEMORY = Term("memory")
"""The memory's value."""
ELAPSED = Term("elapsed")
"""The clock's age at an update, without anything that the memory adds to it."""


class Declaration(NamedTuple):
    """A memory as expressions. An update turns its value into ``kept * value + added``."""

    start: TensorVariable
    at_entry: TensorVariable | None
    kept: TensorVariable
    added: TensorVariable
    reading: TensorVariable


def not_negative(value: Any) -> TensorVariable:
    """Turn a negative value into NaN, which both evaluators take for invalid parameters."""
    return pt.switch(value >= 0, value, np.nan)


class Memory(Parameterised):
    """The base of all kinds of memory. A kind must define `update`.

    As a clock's ``time_scale``, its reading is added to the clock's age. A kind that is also a
    `Hazard` is given as the hazard, and uses `reading` in its own formulas.

    A parameter named ``at_entry`` is its value for a subject with events before its entry.
    """

    keeps_time: ClassVar[bool] = False
    """By default it is updated when its clock fires.

    One that keeps time is updated at every event `by`, even while its clock is off. The clock's age
    is then the time since the latest update, or since entry.
    """
    by: str | None = None
    """By default, the clock's own event."""
    unknown_at_entry: ClassVar[tuple[str, str, str]] = (
        "unknown memory at entry",
        "{entry}, and the memory of {event} from before entry is not known",
        "Pass prior_events=0 if it had no event. Otherwise give the memory a parameter at_entry.",
    )
    """The problem, its description and its remedy, where the data do not give the value."""

    read_at_events: ClassVar[tuple[str, ...]] = ()
    """Parameters whose covariates must not change, since they would be taken for an event's own."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        drop_inherited(cls, Memory, ["is_idle", "is_additive"], ["start", "update", "read"])

    def __init__(self, **parameters: Expression | None) -> None:
        self.parameters = parameters_of(type(self), parameters)

    def __repr__(self) -> str:
        parts = (f"{name}={describe(value)}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({', '.join(parts)})"

    def start(self) -> Expression:
        """Give the value before any event."""
        return 0.0

    def update(self, elapsed: TensorVariable) -> tuple[Expression, Expression]:
        """Give the share of the value that an event keeps, and the amount that it adds."""
        raise NotImplementedError

    def read(self, value: TensorVariable) -> Expression:
        """Give what the clock sees of the value."""
        return value

    @property
    def is_idle(self) -> bool:
        """No update changes it, so a subject's unseen events do not matter."""
        return False

    @property
    def is_additive(self) -> bool:
        """Several updates do the same as one for their total elapsed time."""
        return False

    @property
    def reading(self) -> TensorVariable:
        """The expression of `read`."""
        return self._real(self.read(MEMORY.variable()))

    def _real(self, formula: Any) -> TensorVariable:
        if not isinstance(formula, TensorVariable):
            return pt.constant(np.float64(formula))
        return real(formula, type(self).__name__, self.expressions())

    @double_precision()
    def declaration(self) -> Declaration:
        """Write the memory out, for the likelihood or the simulator."""
        at_entry, (kept, added) = self.parameters.get("at_entry"), self.update(ELAPSED.variable())
        return Declaration(
            self._real(self.start()),
            None if at_entry is None else not_negative(at_entry),
            self._real(kept),
            self._real(added),
            self.reading,
        )

    def names_in(self, *formulas: Any) -> str:
        """Name the parameters that some formulas use, for a message."""
        used = set(ancestors(formulas))
        names = [name for name, value in self.parameters.items() if value in used]
        return f"{type(self).__name__}'s {' and '.join(names)}"

    def check(self) -> None:
        """Refuse terms that the likelihood and the simulator would not read alike."""
        start, at_entry, kept, added, reading = self.declaration()
        declared = {*terms_in(self.expressions()), MEMORY, ELAPSED}
        for formula, wrong in ((start, ELAPSED), (kept + added, MEMORY), (reading, ELAPSED)):
            if stray := [t for t in terms_in([formula]) if t not in declared - {wrong}]:
                raise ValueError(
                    f"A formula of {type(self).__name__} uses {stray[0]}. It can use only its own "
                    "arguments, and terms that are in the memory's parameters."
                )
        fixed = [start, at_entry, *((kept, added) if self.keeps_time else ())]
        for formula in (x for x in fixed if x is not None):
            if changing := [
                t
                for t in terms_in([formula])
                if t.kind not in {*ROW_KINDS, *BLANK_KINDS, "elapsed"}
            ]:
                raise ValueError(
                    f"{self.names_in(formula)} must stay constant for each subject, so it cannot "
                    f"use {changing[0]}."
                )
        if TIME in terms_in([reading]):
            raise ValueError(
                f"{self.names_in(reading)} is read once a spell, so it cannot use {TIME}."
            )
