"""One clock's integrated hazard and log hazard, by the fastest route that its hazard offers.

All four routes give the same numbers.

- `_by_quadrature`: for a hazard with no closed-form integral.
- `_by_formulas`: the family's `integral` and `log_hazard`, lifted over the spells.
- `_by_shortcut`: the family's `grouped`, which uses a kernel or sufficient statistics.
- `_by_density`: the family's `summed_log_density`, for gaps from age 0 to an event.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent import shortcuts
from pymc_recurrent.clocks import Clock
from pymc_recurrent.graph.expressions import is_zero
from pymc_recurrent.graph.terms import TIME
from pymc_recurrent.hazards import Hazard, Span
from pymc_recurrent.likelihood.groups import SpellGroups, SubjectTerms, add_up
from pymc_recurrent.likelihood.lifted_memory import LiftedMemory
from pymc_recurrent.likelihood.quadrature import integrate
from pymc_recurrent.replay.spells import Spells


class GroupSums(NamedTuple):
    """For groups of spells: the subject, the integrated hazard, and the log hazard at events.

    Where the integral is None, it has been subtracted from the log hazard already.
    """

    subject: np.ndarray
    integral: Any
    log_hazard: Any


type Route = Callable[[SpellGroups], GroupSums]


def _offers(hazard: Hazard, shortcut: str) -> bool:
    return getattr(type(hazard), shortcut) is not getattr(Hazard, shortcut)


class ClockSums:
    """Builds the graphs of one clock over its `spells`, or over any selection of them."""

    def __init__(self, clock: Clock, spells: Spells) -> None:
        self.clock, self.spells = clock, spells
        safe, self._valid = clock.checked()
        self._hazard, self._memory = safe.hazard, LiftedMemory(safe, spells)
        self._subjects = SubjectTerms(spells)

    def sums(self, spells: Spells, frail: bool) -> Iterator[tuple[GroupSums, GroupSums]]:
        """Give for each route its sums by subject, and cheaper ones that hold only in total.

        The integrals of a `frail` clock are always by subject.
        """
        for route, chosen in self._routes(spells, frail):
            if not chosen.any():
                continue
            groups = SpellGroups.by_subject(spells[chosen], self.clock["log_hr"], self._subjects)
            each = route(groups)
            if self.clock.needs_quadrature or not shortcuts.allowed():
                yield each, each
            else:
                groups = groups if frail else groups.pooled() or groups
                yield each, route(replace(groups, total=True, frail=frail))

    def integrals(self, spells: Spells) -> TensorVariable:
        """Give the integral over each spell, or inf if it is invalid. None may have fired."""
        route = self._by_quadrature if self.clock.needs_quadrature else self._by_formulas
        sums = route(self._apart(spells))
        return sums.integral - sums.log_hazard

    def _apart(self, spells: Spells) -> SpellGroups:
        """Make each spell a group of its own."""
        each = np.arange(len(spells))
        return SpellGroups(spells, each, 0 * each + 1, self.clock["log_hr"], self._subjects)

    def log_hazards_within(self, spells: Spells, spell: Any, age: Any, time: Any) -> TensorVariable:
        """Give the log hazard at points, each within a `spell`, or inf if it is invalid.

        The ages are those before a memory adds to them.
        """
        if self.clock.has_added_age:
            age = age + pt.as_tensor_variable(self._memory.added_age(spells))[spell]
        remembered = {term: x[spell] for term, x in self._memory.terms(spells).items()}
        at = pt.dscalar()
        log_hazard = self._hazard.log_hazard(at) + self.clock["log_hr"]
        lift = self._apart(spells).lifter({at: age, TIME: time} | remembered, spell)
        return lift(pt.switch(self._valid, log_hazard, np.inf))

    def integrals_between(
        self, spells: Spells, spell: Any, age_in: Any, age_out: Any, width: Any
    ) -> TensorVariable:
        """Give the closed-form integral between ages, each within a `spell`, in the same way."""
        start, stop, length = pt.dscalars(3)
        added: Any = 0.0
        if self.clock.has_added_age:
            added = pt.as_tensor_variable(self._memory.added_age(spells))[spell]
        from_zero = not self.clock.has_added_age and not spells.age_in.any()
        span = Span.from_zero(stop) if from_zero else Span.of(start, stop, length)
        integral = self._hazard.integral(span) * pt.exp(self.clock["log_hr"])
        ages = {start: age_in + added, stop: age_out + added, length: width}
        remembered = {term: x[spell] for term, x in self._memory.terms(spells).items()}
        lift = self._apart(spells).lifter(ages | remembered, spell)
        return lift(pt.switch(self._valid, integral, np.inf))

    def log_hazards(self, spells: Spells) -> TensorVariable:
        """Give the log hazard at the end of each spell."""
        age = pt.dscalar()
        at_end = {age: spells.age_out + self._memory.added_age(spells), TIME: spells.stop}
        groups = SpellGroups.by_subject(spells, None, self._subjects)
        lift = groups.lifter(at_end | self._memory.terms(spells), groups.group)
        return lift(self._hazard.log_hazard(age) + self.clock["log_hr"]) + np.zeros(len(spells))

    def _routes(self, spells: Spells, frail: bool) -> Iterator[tuple[Route, np.ndarray]]:
        """Share the spells out among the routes."""
        clock, hazard = self.clock, self._hazard
        left, from_zero = np.ones(len(spells), bool), spells.age_in == 0
        if clock.needs_quadrature or clock.has_added_age:
            yield self._by_quadrature if clock.needs_quadrature else self._by_formulas, left
            return
        # The shortcuts take each group to have one set of parameters, which a memory would vary.
        if not clock.memory and shortcuts.allowed():
            if _offers(hazard, "summed_log_density") and not frail and is_zero(clock["log_hr"]):
                yield self._by_density, from_zero & spells.fired
                left = ~(from_zero & spells.fired)
            if _offers(hazard, "grouped"):
                taken = left if hazard.fuses_aged_spells else left & from_zero
                yield self._by_shortcut, taken
                left = left & ~taken
        # Apart, since the formulas are simpler from age 0.
        yield self._by_formulas, left & from_zero
        yield self._by_formulas, left & ~from_zero

    def _by_quadrature(self, groups: SpellGroups) -> GroupSums:
        spells, size = groups.spells, len(groups.starts)
        integral = add_up(integrate(self.clock, groups, self._memory), groups.group, size)
        log_hazard, fired = np.zeros(size), spells[spells.fired]
        if len(fired):
            log_hazard = add_up(self.log_hazards(fired), groups.group[spells.fired], size)
        return GroupSums(groups.heads.subject, integral, log_hazard)

    def _by_formulas(self, groups: SpellGroups) -> GroupSums:
        start, stop, width = pt.dscalars(3)

        def summed(formula: TensorVariable, spells: Spells, group: np.ndarray) -> TensorVariable:
            added = self._memory.added_age(spells)
            ages = {start: spells.age_in + added, stop: spells.age_out + added, width: spells.width}
            lift = groups.lifter(ages | self._memory.terms(spells), group)
            return add_up(lift(formula) + np.zeros(len(spells)), group, len(groups.starts))

        spells, fired = groups.spells, groups.fired
        from_zero = not self.clock.has_added_age and not spells.age_in.any()
        span = Span.from_zero(stop) if from_zero else Span.of(start, stop, width)
        integral = summed(self._hazard.integral(span), spells, groups.group)
        log_hazard = np.zeros(len(groups.starts))
        if fired.any():
            log_hazard = summed(self._hazard.log_hazard(stop), spells[fired], groups.group[fired])
        return self._completed(groups, groups.scaled(integral), log_hazard)

    def _by_shortcut(self, groups: SpellGroups) -> GroupSums:
        groups = groups.for_kernel() if self._hazard.uses_kernel else groups
        return self._completed(groups, *self._hazard.grouped(groups))

    def _by_density(self, groups: SpellGroups) -> GroupSums:
        return self._completed(groups, None, self._hazard.summed_log_density(groups))

    def _completed(self, groups: SpellGroups, integral: Any, log_hazard: Any) -> GroupSums:
        """Add the log hazard ratio at each event, and -inf where the parameters are invalid."""
        summands = [log_hazard, groups.lift(pt.switch(self._valid, np.float64(0), -np.inf))]
        if not is_zero(groups.log_hr):
            # Masked, since a hazard ratio of 0 is fine where nothing happened.
            log_hr = pt.switch(groups.events > 0, groups.lift(groups.log_hr), 0.0)
            summands.append(groups.events * log_hr)
        log_hazard = pt.add(*(map(pt.sum, summands) if groups.total else summands))
        return GroupSums(groups.heads.subject, integral, log_hazard)
