"""One clock's share of the log-likelihood, by the fastest route that its hazard offers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.graph.expressions import is_zero
from pymc_recurrent.graph.terms import TIME
from pymc_recurrent.hazards import Hazard, Span
from pymc_recurrent.likelihood.groups import SpellGroups, SubjectTerms, add_up
from pymc_recurrent.likelihood.memory import Memory
from pymc_recurrent.likelihood.quadrature import integrate
from pymc_recurrent.replay.spells import Spells


class Part(NamedTuple):
    """For some groups of spells: the subject, the integrated hazard and the summed log hazard.

    Where there is no integral, the log hazard is net of it.
    """

    subject: np.ndarray
    integral: Any
    log_hazard: Any


class ClockLikelihood:
    """The graphs of one clock over its spells."""

    def __init__(self, clock: Clock, spells: Spells) -> None:
        self.clock, self.spells = clock, spells
        self.hazard, self.valid = clock.hazard.checked()
        self.memory, self._subjects = Memory(clock, self.hazard, spells), SubjectTerms(spells)

    def log_hazards(self, spells: Spells) -> TensorVariable:
        """Give the log hazard at the end of each of some spells."""
        age = pt.dscalar()
        at_end = {age: spells.age_out + self.memory.age(spells), TIME: spells.stop}
        groups = SpellGroups.by_subject(spells, None, self._subjects)
        lift = groups.lifter(at_end | self.memory.terms(spells), groups.group)
        return lift(self.hazard.log_hazard(age) + self.clock["log_hr"]) + np.zeros(len(spells))

    def parts(self, spells: Spells, frail: bool) -> tuple[list[Part], list[Part]]:
        """Score `spells` by subject, and again with the shortcuts that a total allows."""
        by_subject, totals = [], []
        for route, chosen in self._routes(spells, frail):
            if chosen.any():
                groups = SpellGroups.by_subject(
                    spells[chosen], self.clock["log_hr"], self._subjects
                )
                by_subject.append(route(groups))
                if route == self._numerical:
                    totals.append(by_subject[-1])
                else:
                    groups = groups if frail else groups.pooled() or groups
                    totals.append(route(replace(groups, total=True, frail=frail)))
        return by_subject, totals

    def _routes(self, spells: Spells, frail: bool) -> Iterator[tuple[Any, np.ndarray]]:
        hazard, rest = self.hazard, np.ones(len(spells), bool)
        if self.clock.needs_quadrature:
            yield self._numerical, rest
            return
        if self.clock.virtual_age:
            yield self._symbolic, rest
            return
        fresh = spells.age_in == 0
        has_density = type(hazard).summed_log_density is not Hazard.summed_log_density
        if has_density and not frail and is_zero(self.clock["log_hr"]):
            yield self._whole_gaps, fresh & spells.fired
            rest = ~(fresh & spells.fired)
        if type(hazard).grouped is not Hazard.grouped:
            taken = rest if hazard.fuses_aged_spells else rest & fresh
            yield self._grouped, taken
            rest = rest & ~taken
        yield self._symbolic, rest & fresh
        yield self._symbolic, rest & ~fresh

    def _part(self, groups: SpellGroups, integral: Any, log_hazard: Any) -> Part:
        summands = [log_hazard, groups.lift(pt.switch(self.valid, np.float64(0), -np.inf))]
        if not is_zero(groups.log_hr):
            # Masked, since a hazard ratio of 0 is fine where nothing happened.
            log_hr = pt.switch(groups.events > 0, groups.lift(groups.log_hr), 0.0)
            summands.append(groups.events * log_hr)
        log_hazard = pt.add(*(map(pt.sum, summands) if groups.total else summands))
        return Part(groups.heads.subject, integral, log_hazard)

    def _whole_gaps(self, groups: SpellGroups) -> Part:
        return self._part(groups, None, self.hazard.summed_log_density(groups))

    def _grouped(self, groups: SpellGroups) -> Part:
        groups = groups.for_kernel() if self.hazard.uses_kernel else groups
        return self._part(groups, *self.hazard.grouped(groups))

    def _symbolic(self, groups: SpellGroups) -> Part:
        spells, hazard, size = groups.spells, self.hazard, len(groups.starts)
        start, stop, width = pt.dscalars(3)
        older = self.memory.age(spells)
        ages = {start: spells.age_in + older, stop: spells.age_out + older, width: spells.width}
        fresh = not self.clock.virtual_age and not spells.age_in.any()
        span = Span.from_zero(stop) if fresh else Span.of(start, stop, width)
        lift = groups.lifter(ages | self.memory.terms(spells), groups.group)
        integral = add_up(lift(hazard.integral(span)) + np.zeros(len(spells)), groups.group, size)
        log_hazard, fired = np.zeros(size), spells[spells.fired]
        if len(fired):
            ages, group = {stop: fired.age_out + self.memory.age(fired)}, groups.group[spells.fired]
            lift = groups.lifter(ages | self.memory.terms(fired), group)
            log_hazard = add_up(lift(hazard.log_hazard(stop)) + np.zeros(len(fired)), group, size)
        return self._part(groups, groups.scaled(integral), log_hazard)

    def _numerical(self, groups: SpellGroups) -> Part:
        spells, size = groups.spells, len(groups.starts)
        integral = add_up(integrate(self.clock, groups, self.memory), groups.group, size)
        log_hazard, fired = np.zeros(size), spells[spells.fired]
        if len(fired):
            log_hazard = add_up(self.log_hazards(fired), groups.group[spells.fired], size)
        return Part(groups.heads.subject, integral, log_hazard)
