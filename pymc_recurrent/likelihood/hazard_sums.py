"""Add up the log hazards and the integrated hazards of all the clocks."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent import shortcuts
from pymc_recurrent.frailty import NOT_FRAIL
from pymc_recurrent.graph.expressions import is_finite, log_of
from pymc_recurrent.graph.identities import finite_or_impossible, held, with_total
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.likelihood.hawkes import hawkes_sums, is_plain_hawkes
from pymc_recurrent.likelihood.merging import merged_clocks
from pymc_recurrent.likelihood.refusals import refuse_unscorable
from pymc_recurrent.likelihood.routes import ClockSums, GroupSums
from pymc_recurrent.replay.replay import Replay


@dataclass(frozen=True)
class BySubject:
    """A value for each subject, with a graph of their total that may be much cheaper."""

    each: TensorVariable
    total: TensorVariable

    def __add__(self, other: "BySubject") -> "BySubject":
        return BySubject(self.each + other.each, self.total + other.total)

    def __sub__(self, other: "BySubject") -> "BySubject":
        return BySubject(self.each - other.each, self.total - other.total)

    def as_vector(self) -> TensorVariable:
        """Give the values, with -inf for any that is not finite. Their sum compiles to `total`."""
        return with_total(finite_or_impossible(self.each), finite_or_impossible(self.total))


class HazardSums:
    """The sums over a replay's spells, before any frailty is applied.

    Attributes
    ----------
    log_at_events : BySubject
        The log hazard of each event, just before it happened.
    integral : BySubject
        The integrated hazards that no frailty multiplies.
    frail_integrals : list of tensor
        The others, by subject, for each power of the frailty.
    """

    def __init__(self, replay: Replay) -> None:
        specification, rows, self._n = (
            replay.specification,
            replay.data.rows,
            len(replay.data.subjects),
        )
        refuse_unscorable(replay)
        zeros, frailty = pt.zeros(self._n, "float64"), specification.frailty
        self.log_at_events = self.integral = BySubject(zeros, pt.zeros((), "float64"))
        self.frail_integrals: list[Any] = [zeros] * (len(frailty.powers) if frailty else 0)
        if shortcuts.allowed() and is_plain_hawkes(replay):
            logs, integral = hawkes_sums(replay)
            sums = GroupSums(np.arange(self._n), integral, logs)
            self._add(sums, sums, specification.power[0])
            return

        clocks, shared = clock_sums(replay)
        for clock in clocks:
            if len(spells := clock.spells):
                alone = replace(spells, fired=spells.fired & ~shared[spells.last_row])
                power = specification.power[spells.event[0]]
                for each, total in clock.sums(alone, frail=power != NOT_FRAIL):
                    self._add(each, total, power)
        if shared.any():
            log_hazard = log_total_hazard(clocks, shared)
            by_subject = add_up(log_hazard, rows.subject[shared], self._n)
            self.log_at_events += BySubject(by_subject, log_hazard.sum())

    def _add(self, each: GroupSums, total: GroupSums, power: int) -> None:
        # Guarded one by one, or the compiler would cancel inf against an equal integral.
        self.log_at_events += BySubject(
            add_up(finite_or_impossible(each.log_hazard), each.subject, self._n),
            finite_or_impossible(pt.sum(total.log_hazard)),
        )
        if each.integral is None:
            return
        integral = add_up(each.integral, each.subject, self._n)
        if power == NOT_FRAIL:
            self.integral += BySubject(integral, pt.sum(total.integral))
        else:
            self.frail_integrals[power] += integral


def clock_sums(replay: Replay) -> tuple[list[ClockSums], np.ndarray]:
    """Prepare each clock, and mark the rows whose event several could have caused.

    There, the hazards add before the log.
    """
    ends = np.concatenate([spells.last_row[spells.fired] for spells in replay.spells])
    shared = np.bincount(ends, minlength=len(replay.data.rows)) > 1
    return [ClockSums(*pair) for pair in merged_clocks(replay, shared)], shared


def log_total_hazard(clocks: list[ClockSums], shared: np.ndarray) -> TensorVariable:
    """Give the log of the sum of the clocks' hazards, at the end of each `shared` row."""
    position, columns = np.cumsum(shared) - 1, []
    for clock in clocks:
        if len(spells := clock.spells[clock.spells.fired & shared[clock.spells.last_row]]):
            values, place = clock.log_hazards(spells), position[spells.last_row]
            if not np.array_equal(place, np.arange(shared.sum())):
                values = pt.full(shared.sum(), -np.inf, "float64")[place].set(values)
            columns.append(values)
    return log_of_sum(columns)


def log_of_sum(columns: list[Any]) -> TensorVariable:
    """Add up some arrays that are known by their logs."""
    largest = held(reduce(pt.maximum, columns))
    largest = pt.switch(is_finite(largest), largest, 0.0)
    return largest + log_of(pt.add(*(pt.exp(column - largest) for column in columns)))
