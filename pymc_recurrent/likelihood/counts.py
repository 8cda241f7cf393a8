"""The likelihood of counts in intervals, for Poisson and count-dependent processes."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import gammaln

from pymc_recurrent.data import DataError
from pymc_recurrent.data.rows import changes, ranks, timeline_key
from pymc_recurrent.data.sightings import Counts
from pymc_recurrent.frailty import NOT_FRAIL
from pymc_recurrent.graph.expressions import double_precision, log_of, substitute
from pymc_recurrent.graph.identities import finite_or_impossible
from pymc_recurrent.graph.terms import scalar_terms, terms_in
from pymc_recurrent.likelihood.exact import log_marginal
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.likelihood.pieces import Pieces
from pymc_recurrent.likelihood.unseen import TWICE, FrailtyNodes, frailty_nodes
from pymc_recurrent.ops.special import exprel
from pymc_recurrent.replay.replay import Replay


def _exposures(windows: Replay, counts: Counts, earlier: int = 0) -> list[Any]:
    """Integrate each event's hazard over each interval, as if it had happened `earlier` times."""
    structure, rows, size = windows.structure, windows.data.rows, len(counts.subject)
    interval = np.searchsorted(
        timeline_key(counts.subject, counts.stop), timeline_key(rows.subject, rows.stop)
    )
    pieces = Pieces(windows, np.arange(len(rows)), rows.start, rows.stop)
    counted = (term for clock in structure.clocks for term in clock.terms if term.kind == "count")
    fixed = dict.fromkeys(counted, pt.constant(np.int64(earlier)))
    totals: list[Any] = [0] * len(structure.events)
    for timer, clock in enumerate(structure.clocks):
        own = pieces.exposures(clock.mapped(lambda x: substitute([x], fixed)[0]), timer)
        totals[structure.event[timer]] += own
    return [add_up(total, interval, size) for total in totals]


def _log_factorials(counts: Counts, n: int) -> np.ndarray:
    return np.bincount(counts.subject, gammaln(counts.count + 1).sum(1), n)


@double_precision()
def poisson_loglikelihood(windows: Replay, counts: Counts) -> TensorVariable:
    """Score counts of the process's own events. With H an interval's exposure, each gives

        H ** n exp(-H) / n!

    A frailty multiplies H, and is integrated out as for exact times.
    """
    specification, n = windows.specification, len(windows.data.subjects)
    frailty, result = specification.frailty, -_log_factorials(counts, n)
    powers = range(len(frailty.powers) if frailty else 0)
    events, integrals = (
        [np.zeros(n, np.int64) for _ in powers],
        [pt.zeros(n, "float64") for _ in powers],
    )
    for count, exposure, power in zip(
        counts.count.T, _exposures(windows, counts), specification.power, strict=True
    ):
        seen = np.flatnonzero(count)
        result += add_up(count[seen] * log_of(exposure[seen]), counts.subject[seen], n)
        if power == NOT_FRAIL:
            result -= add_up(exposure, counts.subject, n)
        else:
            integrals[power] += add_up(exposure, counts.subject, n)
            events[power] += np.bincount(counts.subject, count, n).astype(np.int64)
    if frailty:
        result += log_marginal(frailty, windows, events, integrals).each
    return finite_or_impossible(result)


def _log_exprel(x: TensorVariable) -> TensorVariable:
    rising = pt.switch(x > 0, x, 0.0)
    return rising + pt.log(exprel(x - 2 * rising))


def _refuse_changing_ratio(windows: Replay, counts: Counts) -> None:
    """Refuse covariates that change alpha over beta inside an interval."""
    clocks, rows = windows.structure.clocks, windows.data.rows
    read = (
        terms_in(clocks[0].hazard.expressions())
        if len(clocks) == 1
        else windows.specification.row_terms
    )
    inside = ~np.isin(
        timeline_key(rows.subject, rows.start), timeline_key(counts.subject, counts.start)
    )
    for term in scalar_terms(read):
        if (inside & changes(windows.columns[term])).any():
            raise DataError(
                f"{term.label!r} changes inside an interval, where the count so far is not known. "
                "Put it in the log_hr of a single clock, or give it one value in each interval."
            )


@double_precision()
def birth_loglikelihood(windows: Replay, counts: Counts) -> tuple[TensorVariable, Any]:
    """Score counts of one event, and give the nodes and the weights of any frailty's law.

    With A an interval's exposure at the count so far, and B what each further event adds, it gives

        A (A + B) ... (A + (n - 1) B) exp(-A) ((1 - exp(-B)) / B) ** n / n!

    That is negative binomial, or binomial if B is negative.
    """
    _refuse_changing_ratio(windows, counts)
    specification, n, subject = windows.specification, len(windows.data.subjects), counts.subject
    count, ((at_zero,), (at_one,)) = (
        counts.count[:, 0],
        (_exposures(windows, counts, k) for k in (0, 1)),
    )
    earlier = np.cumsum(count) - count
    earlier += (windows.entry.counts[:, 0] - earlier[changes(subject)])[subject]
    growth = at_one - at_zero
    exposure, interval = at_zero + earlier * growth, np.repeat(np.arange(len(count)), count)
    rising = log_of(exposure[interval] + ranks(count) * growth[interval])
    # An intensity that would have turned negative is invalid. One that reaches 0 stays there.
    invalid = pt.switch(exposure + count * growth >= -1e-12 * at_zero, 0.0, -np.inf)
    result = (
        add_up(rising, subject[interval], n)
        + add_up(invalid, subject, n)
        - _log_factorials(counts, n)
    )
    if not specification.frailty or specification.power[0] == NOT_FRAIL:
        result += add_up(count * _log_exprel(-growth) - exposure, subject, n)
        return finite_or_impossible(result), None

    def logs_at(nodes: FrailtyNodes) -> TensorVariable:
        log_u = nodes.log_powers[specification.power[0]].T[subject]
        each = count[:, None] * (log_u + _log_exprel(-growth[:, None] * pt.exp(log_u)))
        return nodes.log_weight.T[subject].inc(each - exposure[:, None] * pt.exp(log_u))

    def shares_at(nodes: FrailtyNodes) -> TensorVariable:
        return pt.special.softmax(logs_at(nodes), axis=1).T

    rough = pt.maximum(add_up(exposure + count * growth / 2, subject, n), 0)
    guide = np.bincount(subject, count, n), rough
    nodes = frailty_nodes(specification, windows.data, guide, shares_at, TWICE)
    result += pt.logsumexp(logs_at(nodes), axis=1)
    return finite_or_impossible(result), (nodes.log_powers[0].T, shares_at(nodes).T)
