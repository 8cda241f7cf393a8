"""Integrate over the time of one unseen move, where nothing after it remembers that time.

The move then matters only inside its story's piece. So the rest of the path is scored once, and
the piece needs only the hazards at Gauss nodes. Their integrals up to each node are those of the
polynomial through the nodes of its step. Steps are doubled until the likelihood settles.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.frailty import NOT_FRAIL
from pymc_recurrent.graph.expressions import double_precision, log_of
from pymc_recurrent.graph.storage import stored_apart
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre, partial_sums
from pymc_recurrent.likelihood.exact import log_marginal
from pymc_recurrent.likelihood.grading import Grading, may_be_infinite, misses_a_peak
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.likelihood.hazard_sums import clock_sums, log_total_hazard
from pymc_recurrent.likelihood.mixture import log_chances_seen, mixed
from pymc_recurrent.likelihood.refusals import refuse_unscorable
from pymc_recurrent.likelihood.routes import ClockSums
from pymc_recurrent.likelihood.unseen import Inference
from pymc_recurrent.ops.log_sums import log_sums
from pymc_recurrent.ops.on_host import on_host
from pymc_recurrent.ops.recurrence import linear_recurrence
from pymc_recurrent.ops.short_steps import settled_factors
from pymc_recurrent.ops.simd_exp import exp
from pymc_recurrent.replay.replay import Replay, frail_counts
from pymc_recurrent.replay.spells import Spells
from pymc_recurrent.replay.stories import Candidates, Record

ORDER, FROM_ZERO = 5, 4
"""The nodes in a step, and the first steps in a piece from where a hazard may be infinite."""
PARTIAL = partial_sums(*gauss_legendre(ORDER))
LARGEST_LOG = 200.0
"""A node's exposure is cut to the exponential of this, so that sums of them stay finite."""


class Side(NamedTuple):
    """A clock's `spells` over whole pieces, through which it runs before the move or else after.

    `exposures` are their exact integrals.
    """

    sums: ClockSums
    spells: Spells
    exposures: TensorVariable
    power: int
    is_before: bool


class Points(NamedTuple):
    """Ways in which the stories may have gone: one for each node, or for a story with no move.

    `logs` are their log-likelihoods, and `frail` their exposures for each power of the frailty.
    `missed` counts, by story, the hazards with a peak that no node shows.
    """

    story: TensorVariable
    logs: TensorVariable
    frail: list[TensorVariable]
    missed: TensorVariable


def _running_totals(exposures: Any, piece: Any, is_before: bool) -> TensorVariable:
    """Integrate from the start of its piece to each node, or else from there to the end."""
    if not is_before:
        return _running_totals(exposures[::-1], piece[::-1], True)[::-1]
    by_step, piece = exposures.reshape((-1, ORDER)), piece[::ORDER]
    totals = by_step.sum(1)
    goes_on = pt.concatenate([np.zeros(1), pt.eq(piece[1:], piece[:-1])])
    earlier = linear_recurrence(goes_on, goes_on * pt.concatenate([np.zeros(1), totals[:-1]]))
    # Until the steps are short enough, a polynomial may dip below 0.
    return (earlier[:, None] + pt.maximum(by_step @ PARTIAL.T, 0.0)).ravel()


class _Stories:
    """The graphs of some candidates, each of which stands for its whole story.

    Attributes
    ----------
    steps : ndarray of int
        The number of steps in each story at a factor of 1. It is 0 where there is no move.
    """

    def __init__(self, record: Record, paths: Candidates) -> None:
        self._replay = replay = Replay(record.specification, paths.data)
        self._stories, self._time, self._size = paths.stories, paths.time, len(paths.time)
        refuse_unscorable(replay)
        clocks, rows = clock_sums(replay)[0], replay.data.rows
        self._logs = pt.as_tensor_variable(log_chances_seen(record, paths))
        if (seen := (rows.event >= 0) & (rows.stop != self._time[rows.subject])).any():
            self._logs += add_up(log_total_hazard(clocks, seen), rows.subject[seen], self._size)
        self._sides: list[Side] = []
        self._outside: dict[int, Any] = defaultdict(lambda: pt.zeros(self._size, "float64"))
        for sums in clocks:
            if len(sums.spells):
                self._split(sums)
        zero = np.full(self._size, -np.inf)
        for side in self._sides:
            if may_be_infinite(side.sums.clock):
                np.maximum.at(zero, side.spells.subject, side.spells.zero)
        self._grading = Grading(self._stories.start, self._stories.stop, [zero])
        steps = np.maximum(np.round(FROM_ZERO * self._grading.nearness**3), 1)
        self.steps = np.where(np.isnan(self._time), 0, steps).astype(np.int64)

    def _split(self, sums: ClockSums) -> None:
        """Integrate a clock outside the pieces, and note where it runs inside them."""
        spells, story = sums.spells, sums.spells.subject
        start, stop = self._stories.start[story], self._stories.stop[story]
        is_before, is_after = spells.stop == self._time[story], spells.start == self._time[story]
        outer = np.where(is_after, stop, spells.start), np.where(is_before, start, spells.stop)
        outside, inside = np.flatnonzero(outer[0] < outer[1]), np.flatnonzero(is_before | is_after)
        both = spells[np.append(outside, inside)]
        starts = np.append(outer[0][outside], start[inside])
        both = replace(
            both,
            start=starts,
            stop=np.append(outer[1][outside], stop[inside]),
            # A clock that the move restarts has no age, or this method would not be used.
            zero=np.minimum(both.zero, starts),
            fired=np.zeros(len(both), bool),
        )
        if not len(both):
            return
        exposures, power = sums.integrals(both), self._replay.specification.power[spells.event[0]]
        self._outside[power] += add_up(exposures[: len(outside)], story[outside], self._size)
        for before in np.unique(is_before[inside]):
            own = len(outside) + np.flatnonzero(is_before[inside] == before)
            self._sides.append(Side(sums, both[own], exposures[own], power, before))

    def _at_nodes(self, side: Side, steps: TensorVariable) -> tuple[Any, Any, Any]:
        """Give for each node of a side's spells the spell, the story's node, and the exposure."""
        spells, story = side.spells, side.spells.subject
        spell, age, weight = self._grading.nodes(steps, ORDER, story)
        origin = self._grading.origin[story]
        own_age, time = (pt.constant(x)[spell] + age for x in (origin - spells.zero, origin))
        logs = side.sums.log_hazards_within(spells, spell, own_age, time) + pt.log(weight)
        # Invalid parameters give inf, of which this makes NaN.
        logs -= pt.maximum(logs - LARGEST_LOG, 0.0)
        skipped = steps.cumsum()[story] - steps[story].cumsum()
        return spell, pt.arange(spell.shape[0]) + ORDER * skipped[spell], exp(logs)

    def points(self, factor: TensorVariable) -> Points:
        """Score the stories, with each subject's steps multiplied by its `factor`."""
        steps = factor[self._stories.owner] * self.steps
        story = self._grading.nodes(steps, ORDER)[0]
        chance = zeros = pt.zeros_like(story, "float64")
        missed, within = pt.zeros(self._size, "float64"), defaultdict(lambda: zeros)
        for side in self._sides:
            spell, node, exposure = self._at_nodes(side, steps)
            kind = side.power, side.is_before
            within[kind] = within[kind][node].inc(exposure)
            fires = side.spells.event == self._stories.unseen[side.spells.subject]
            if side.is_before and fires.any():
                chance = chance[node].inc(exposure * pt.constant(fires)[spell])
            found = pt.zeros(len(fires), "float64")[spell].inc(exposure)
            is_missed = misses_a_peak(side.sums.clock, found, side.exposures)
            missed = missed[side.spells.subject].inc(is_missed)

        still = np.flatnonzero(self.steps == 0)
        point, nothing = pt.concatenate([still, story]), np.zeros(len(still))
        frailty = self._replay.specification.frailty
        powers = range(len(frailty.powers) if frailty else 0)
        exposures = {power: self._outside[power][point] for power in (NOT_FRAIL, *powers)}
        for (power, is_before), own in within.items():
            exposures[power] += pt.concatenate([nothing, _running_totals(own, story, is_before)])
        logs = self._logs[point] + pt.concatenate([nothing, log_of(chance)])
        logs -= exposures.pop(NOT_FRAIL)
        frail = list(exposures.values())
        if frailty:
            replay = self._replay
            counts = frail_counts(replay.specification, replay.data.rows, replay.history.event)
            logs += log_marginal(frailty, replay, counts, frail, point).each
        return Points(point, logs, frail, missed)


@double_precision()
def over_one_move(record: Record) -> Inference:
    """Score a record whose stories each give one branch."""
    stories, n = record.stories(), len(record.data.subjects)
    paths, owner = record.candidates(stories, stories.at(0.5)), stories.owner
    graphs = _Stories(record, paths)

    def score(factor: TensorVariable) -> list[TensorVariable]:
        points = graphs.points(factor)
        total = log_sums(points.logs, pt.constant(owner)[points.story], n)[0]
        return [total, pt.eq(add_up(points.missed, owner, n), 0)]

    # The budget is in steps of two nodes.
    steps = np.bincount(owner, graphs.steps) * ORDER // 2
    factor = settled_factors(steps, score) if steps.any() else pt.ones(n, "int64")
    points = graphs.points(factor)
    logs, shares = log_sums(points.logs, points.story, len(stories))
    inference = mixed(record, paths, logs)
    # JAX needs arrays whose lengths do not depend on the parameters.
    total = on_host(stored_apart(inference.loglikelihood), n)
    exposures = (points.story, shares, *points.frail) if points.frail else None
    return inference._replace(loglikelihood=total, exposures=exposures)
