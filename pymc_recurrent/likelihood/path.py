"""The log-likelihood of whole paths."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.frailty.base import NOT_FRAIL
from pymc_recurrent.graph.expressions import double_precision, is_finite, log_of, substitute
from pymc_recurrent.graph.identities import finite_or_impossible, held, with_total
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.storage import stored_apart
from pymc_recurrent.graph.terms import terms_in
from pymc_recurrent.likelihood.clock import ClockLikelihood, Part
from pymc_recurrent.likelihood.frailty import log_marginal
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.likelihood.refusals import check_spells
from pymc_recurrent.processes import Process
from pymc_recurrent.processes.specification import Specification, specify
from pymc_recurrent.replay.columns import Columns, stacked
from pymc_recurrent.replay.derived import refuse_outcomes
from pymc_recurrent.replay.replay import replay
from pymc_recurrent.replay.selection import before_entry, selects_on_survival
from pymc_recurrent.replay.spells import all_spells


class _Sums:
    """The clocks' log hazards and integrals, with the frail integrals kept apart by power."""

    def __init__(self, specification: Specification, data: EventData) -> None:
        replayed, problems = replay(specification, data), Problems(data.subjects)
        clocks = list(map(ClockLikelihood, specification.clocks, all_spells(replayed)))
        for clock in clocks:
            check_spells(clock.clock, clock.spells, problems)
        problems.raise_if_any()

        n, power, self.entry = len(data.subjects), specification.power, replayed.entry
        self.counts = specification.frail_counts(data.rows, replayed.event)
        self.exposures: list[Any] = [pt.zeros(n, "float64") for _ in self.counts.T]
        self.by_subject, self.total = pt.zeros(n, "float64"), pt.zeros((), "float64")

        ends = np.concatenate([clock.spells.last_row[clock.spells.fired] for clock in clocks])
        shared = np.bincount(ends, minlength=len(data.rows)) > 1
        for clock in clocks:
            if len(spells := clock.spells):
                alone = replace(spells, fired=spells.fired & ~shared[spells.last_row])
                own = power[spells.event[0]]
                self._add(*clock.parts(alone, frail=own != NOT_FRAIL), own)
        if shared.any():
            log_hazard = _log_total_hazard(clocks, shared)
            self.by_subject += add_up(log_hazard, data.rows.subject[shared], n)
            self.total += log_hazard.sum()

    def _add(self, by_subject: list[Part], totals: list[Part], power: int) -> None:
        (n,) = self.by_subject.type.shape
        for part, total in zip(by_subject, totals, strict=True):
            # Guarded one by one, or the compiler would cancel inf against an equal integral.
            self.by_subject += add_up(finite_or_impossible(part.log_hazard), part.subject, n)
            self.total += finite_or_impossible(pt.sum(total.log_hazard))
            if part.integral is None:
                continue
            if power == NOT_FRAIL:
                self.by_subject -= add_up(part.integral, part.subject, n)
                self.total -= pt.sum(total.integral)
            else:
                self.exposures[power] += add_up(part.integral, part.subject, n)


def _log_total_hazard(clocks: list[ClockLikelihood], shared: np.ndarray) -> TensorVariable:
    """Add the hazards of the clocks that could each have caused an event."""
    position, columns = np.cumsum(shared) - 1, []
    for clock in clocks:
        if len(spells := clock.spells[clock.spells.fired & shared[clock.spells.last_row]]):
            values = clock.log_hazards(spells)
            if len(spells) < shared.sum():
                values = pt.full(shared.sum(), -np.inf, "float64")[position[spells.last_row]].set(
                    values
                )
            columns.append(values)
    largest = held(reduce(pt.maximum, columns))
    largest = pt.switch(is_finite(largest), largest, 0.0)
    return largest + log_of(pt.add(*(pt.exp(column - largest) for column in columns)))


@double_precision()
def loglikelihood(specification: Specification, data: EventData) -> TensorVariable:
    """Give each subject's log-likelihood, as a graph of the specification's placeholders."""
    problems = Problems(data.subjects)
    problems.add(
        "exploded path",
        data.enrolment.exploded,
        None,
        lambda i: "exploded in simulation, so its path is incomplete",
        "Simulate on a shorter window, or from parameters that give fewer events.",
    )
    problems.raise_if_any()
    sums, frailty = _Sums(specification, data), specification.frailty
    refuse_outcomes(specification, data)
    by_subject, total = sums.by_subject, sums.total
    if frailty:
        fixed = Columns(specification, data).per_subject(
            terms_in(frailty.expressions()), "A frailty"
        )
        lift, exposures, selection = (
            Lifter(lambda t: stacked(t, fixed.__getitem__)),
            sums.exposures,
            0,
        )
        if selects_on_survival(specification, data):
            escaped = _Sums(*before_entry(specification, data, sums.entry))
            selection = log_marginal(frailty, lift, escaped.counts, escaped.exposures)
            exposures = list(map(pt.add, exposures, escaped.exposures))
        marginal = log_marginal(frailty, lift, sums.counts, exposures) - selection
        by_subject, total = by_subject + marginal, total + marginal.sum()
    return stored_apart(with_total(*map(finite_or_impossible, (by_subject, total))))


def at(
    graph: TensorVariable, specification: Specification, values: Sequence[Any]
) -> TensorVariable:
    """Put the model's variables in place of a specification's placeholders."""
    return substitute([graph], dict(zip(specification.inputs, values, strict=True)))[0]


def path_loglikelihood(process: Process, data: EventData) -> TensorVariable:
    """Give the log-likelihood of each subject's path, as a symbolic vector.

    It is the sum of the log intensities just before each event, less the integral of the total
    intensity over all time at risk. It needs no model, so it also serves optimisers.

    Parameters
    ----------
    process : Process
    data : EventData

    Returns
    -------
    TensorVariable
        In the order of ``data.subjects``. Invalid parameters give -inf.

    Examples
    --------
    >>> rate = pt.dscalar("rate")
    >>> data = pr.EventData.from_times({"A": [2, 5.5, 9], "B": []}, end=10)
    >>> loglik = pr.path_loglikelihood(pr.GapTime(pr.Exponential(rate=rate)), data)
    >>> loglik.eval({rate: 0.3}).round(6)
    array([-6.611918, -3.      ])
    """
    specification, values = specify(process, data)
    return at(loglikelihood(specification, data), specification, values)
