"""Integrate over the time of one unseen move, which later hazards read at most through their ages.

The rest of the path is scored once, and `restarted` scores the spells whose ages count from the
move. A story's piece then needs only the hazards at Gauss nodes. Their integrals up to each node
are those of the polynomial through its step's nodes. `kernels.splitting` splits the rough steps.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.data.rows import NO_EVENT, ranks
from pymc_recurrent.frailty import NOT_FRAIL
from pymc_recurrent.graph.expressions import double_precision, log_of
from pymc_recurrent.graph.storage import stored_apart
from pymc_recurrent.kernels.quadrature_rules import partial_sums
from pymc_recurrent.kernels.splitting import AFTER, BEFORE, MOVE, NODES, ORDER, WEIGHTS
from pymc_recurrent.likelihood.exact import log_marginal
from pymc_recurrent.likelihood.grading import BothWays, StepsOf, may_be_infinite
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.likelihood.hazard_sums import clock_sums, log_total_hazard
from pymc_recurrent.likelihood.mixture import (
    log_chances_seen,
    mixed,
    over_candidates,
    shared_among_times,
)
from pymc_recurrent.likelihood.refusals import refuse_unscorable
from pymc_recurrent.likelihood.restarted import Restarted
from pymc_recurrent.likelihood.routes import ClockSums
from pymc_recurrent.likelihood.unseen import Inference
from pymc_recurrent.ops.log_sums import log_sums
from pymc_recurrent.ops.on_host import on_host
from pymc_recurrent.ops.recurrence import linear_recurrence
from pymc_recurrent.ops.short_steps import settled_steps
from pymc_recurrent.ops.simd_exp import exp
from pymc_recurrent.replay.replay import Replay, frail_counts
from pymc_recurrent.replay.spells import Spells
from pymc_recurrent.replay.stories import PROBES, Candidates, Record

FROM_ZERO, CROWDING = 5, 0.7
"""A piece that starts where a hazard may be infinite begins with that many steps.

Their ends are even shares to the power 1 + `CROWDING`. Shapes from 0.7 to 2.5 then need no splits.
"""
PARTIAL = partial_sums(NODES, WEIGHTS)
EDGES = np.array([1e-6, 1 - 1e-6])
"""The shares of a step that stand for its ends, where a hazard may be infinite."""
LEAST_SHARE = 0.01
"""The integral up to a node is at least this share of the node's own exposure."""
LARGEST_LOG = 200.0
"""A node's exposure is cut to the exponential of this, so that sums of them stay finite."""


class Side(NamedTuple):
    """A clock's `spells` over whole pieces, whose `kind` is `BEFORE` the move or `AFTER` it.

    `exposures` are their exact integrals.
    """

    sums: ClockSums
    spells: Spells
    exposures: TensorVariable
    power: int
    kind: int


class AtNodes(NamedTuple):
    """For some steps: their stories, and exposures by step and node.

    `of_sides` has them by power of the frailty and kind, and `of_move` has those of the move.
    `later` pairs powers with the exposures of the restarted clocks, whose events have `log_later`.
    """

    story: TensorVariable
    of_sides: dict[tuple[int, int], TensorVariable]
    of_move: TensorVariable
    later: list[tuple[int, TensorVariable]]
    log_later: Any


def _running_totals(exposures: Any, story: Any, kind: int, with_bound: bool) -> TensorVariable:
    """Integrate from the start of its piece to each node, or else from there to the end.

    The bound is a last column that leaves out the step itself.
    """
    order = slice(None, None, 1 if kind == BEFORE else -1)
    totals, story, zero = exposures.sum(1)[order], story[order], np.zeros(1)
    goes_on = pt.concatenate([zero, pt.eq(story[1:], story[:-1])])
    outside = linear_recurrence(goes_on, goes_on * pt.concatenate([zero, totals[:-1]]))[order]
    partial = np.pad(PARTIAL[order, order].T, ((0, 0), (0, int(with_bound))))
    # In a rough step a polynomial may dip to 0, where a frailty's negative power has a pole.
    floor = exposures
    if with_bound:
        floor = pt.concatenate([floor, pt.minimum(exposures.sum(1, keepdims=True), 1.0)], axis=1)
    return outside[:, None] + pt.maximum(exposures @ partial, LEAST_SHARE * floor)


def _first_steps(nearness: np.ndarray) -> np.ndarray:
    """Give more steps to the parts of pieces that lie near a pole."""
    need = nearness.ravel() ** 3
    sizes = np.maximum(np.round(FROM_ZERO * need), need > 0).astype(np.int64)
    index, rank = np.repeat(np.arange(len(sizes)), sizes), ranks(sizes)
    story, is_reversed = np.divmod(index, 2)
    even = np.column_stack([rank, rank + 1]) / sizes[index, None]
    power = 1 + CROWDING * need[index, None]
    ends = np.where(is_reversed[:, None], 2 - (1 - even) ** power, even**power)
    return np.column_stack([story, ends])


def _slopes(record: Record, paths: Candidates, clocks: list[ClockSums]) -> list[np.ndarray]:
    """Find how the zero of each spell's age follows the move, from a replay with another time."""
    stories = paths.stories
    time = np.where(stories.is_wide, stories.at(PROBES[0]), stories.at(0.5))
    shift = np.where(stories.is_wide, time - paths.time, np.inf)
    others = clock_sums(Replay(record.specification, record.candidates(stories, time).data))[0]
    slopes = []
    for one, other in zip(clocks, others, strict=True):
        slope = np.round((other.spells.zero - one.spells.zero) / shift[one.spells.subject])
        # A restarted clock that needs quadrature has no age, or this method would not be used.
        slopes.append(slope * (one.clock.reads_time_scale and not one.clock.needs_quadrature))
    return slopes


class _Stories:
    """The graphs of some candidates, each of which stands for its whole story.

    Attributes
    ----------
    steps : ndarray
        The first ones. Each row has a story with a move, and two shares of its piece.
    still : ndarray of int
        The other stories.
    restarted : Restarted
    """

    def __init__(self, record: Record, paths: Candidates) -> None:
        self._replay = replay = Replay(record.specification, paths.data)
        self._stories, self._time, self._size = paths.stories, paths.time, len(paths.time)
        refuse_unscorable(replay)
        clocks, rows = clock_sums(replay)[0], replay.data.rows
        slopes = _slopes(record, paths, clocks)
        self.restarted = Restarted(clocks, slopes, paths)
        self._logs = pt.as_tensor_variable(log_chances_seen(record, paths))
        seen = (rows.event >= 0) & (rows.stop != self._time[rows.subject]) & ~self.restarted.rows
        if seen.any():
            self._logs += add_up(log_total_hazard(clocks, seen), rows.subject[seen], self._size)
        self._sides: list[Side] = []
        self._outside: dict[int, Any] = defaultdict(lambda: pt.zeros(self._size, "float64"))
        for sums, slope in zip(clocks, slopes, strict=True):
            if len(spells := sums.spells[slope == 0]):
                self._split(sums, spells)
        zero, frailty = np.full(self._size, -np.inf), record.specification.frailty
        if frailty and frailty.powered:
            # Under a negative power, the lowest frailties move at once.
            zero = rows.start[rows.first].astype(np.float64)
        for side in self._sides:
            if may_be_infinite(side.sums.clock):
                np.maximum.at(zero, side.spells.subject, side.spells.zero)
        self._grading = BothWays(self._stories.start, self._stories.stop, zero, self.restarted.pole)
        self.still = np.flatnonzero(np.isnan(self._time))
        self.steps = _first_steps(self._grading.nearness)

    def _split(self, sums: ClockSums, spells: Spells) -> None:
        """Integrate some spells outside the pieces, and note where they run inside them."""
        story = spells.subject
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
            # Here a clock that the move restarts has no age.
            zero=np.minimum(both.zero, starts),
            fired=np.zeros(len(both), bool),
        )
        if not len(both):
            return
        exposures = self._integrals(sums, both)
        power = self._replay.specification.power[spells.event[0]]
        self._outside[power] += add_up(exposures[: len(outside)], story[outside], self._size)
        for before in np.unique(is_before[inside]):
            own = len(outside) + np.flatnonzero(is_before[inside] == before)
            self._sides.append(
                Side(sums, both[own], exposures[own], power, BEFORE if before else AFTER)
            )

    def _integrals(self, sums: ClockSums, spells: Spells) -> TensorVariable:
        """Integrate each spell. Until they move, a subject's stories have the same spells."""
        story = spells.subject
        after = np.where(self._replay.data.rows.start[spells.row] >= self._time[story], story, -1)
        labels = self._stories.owner[story], self._stories.first[story], after, spells.timer
        keys = np.column_stack([*labels, spells.start, spells.stop])
        _, first, same = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return sums.integrals(spells[first])[same]

    def _fires(self, side: Side) -> np.ndarray:
        """Mark the spells that can end in their story's move."""
        is_move = side.spells.event == self._stories.unseen[side.spells.subject]
        return is_move & (side.kind == BEFORE)

    def at_nodes(self, steps: TensorVariable, with_bound: bool = False) -> AtNodes:
        """Evaluate the hazards."""
        story = steps[:, 0].astype("int64")
        origin, age, rate = self._grading.at(story, steps[:, 1], steps[:, 2], NODES)
        steps_of, log_weight = StepsOf(story, self._size), pt.log(rate * WEIGHTS)
        of_move = zeros = pt.zeros((steps.shape[0], ORDER), "float64")
        of_sides: dict[tuple[int, int], Any] = {}
        for side in self._sides:
            spells = side.spells
            spell, step = steps_of.pairs(spells.subject)
            ages, times = (
                (x[:, None] + age[step]).ravel()
                for x in (origin[step] - pt.constant(spells.zero)[spell], origin[step])
            )
            logs = side.sums.log_hazards_within(spells, pt.repeat(spell, ORDER), ages, times)
            logs = (logs + log_weight[step].ravel()).reshape((-1, ORDER))
            # Invalid parameters give inf, of which this makes NaN.
            exposures = exp(logs - pt.maximum(logs - LARGEST_LOG, 0.0))
            key = side.power, side.kind
            of_sides[key] = of_sides.get(key, zeros)[step].inc(exposures)
            if (fires := self._fires(side)).any():
                of_move = of_move[step].inc(exposures * pt.constant(fires)[spell][:, None])
        if not self.restarted:
            return AtNodes(story, of_sides, of_move, [], 0.0)
        to_end = (pt.constant(self._stories.stop)[story] - origin)[:, None]
        earliest = latest = to_end - age
        if with_bound:
            # An early move gives a steep hazard its greatest value, and a late one least exposure.
            edges = to_end - self._grading.at(story, steps[:, 1], steps[:, 2], EDGES)[1]
            earliest, latest = (pt.concatenate([earliest, edges[:, [k]]], axis=1) for k in (0, 1))
        power = self._replay.specification.power
        later = [(power[event], own) for event, own in self.restarted.exposures(steps_of, latest)]
        log_later = self.restarted.log_hazards(steps_of, earliest)
        return AtNodes(story, of_sides, of_move, later, log_later)

    def scored(self, story: Any, inside: list[tuple[int, Any]]) -> tuple[Any, list[Any]]:
        """Give log-likelihoods without the move's hazard, and the exposures by power of frailty.

        Each is that of a `story`, with some exposures `inside` its piece.
        """
        replay, frailty = self._replay, self._replay.specification.frailty
        powers = range(len(frailty.powers) if frailty else 0)
        exposures = {power: self._outside[power][story] for power in (NOT_FRAIL, *powers)}
        for power, own in inside:
            exposures[power] += own
        logs, frail = self._logs[story] - exposures.pop(NOT_FRAIL), list(exposures.values())
        if frailty:
            counts = frail_counts(replay.specification, replay.data.rows, replay.history.event)
            logs += log_marginal(frailty, replay, counts, frail, story).each
        return logs, frail

    def moved(self, nodes: AtNodes, with_bound: bool = False) -> tuple[Any, Any, list[Any]]:
        """Give for each node in turn its story, its log-likelihood and its exposures."""
        story, log_move = pt.repeat(nodes.story, ORDER + with_bound), log_of(nodes.of_move)
        inside = [
            (power, _running_totals(own, nodes.story, kind, with_bound).ravel())
            for (power, kind), own in nodes.of_sides.items()
        ]
        inside += [(power, own.ravel()) for power, own in nodes.later]
        if with_bound:
            log_move = pt.concatenate([log_move, pt.zeros_like(log_move[:, :1])], axis=1)
        logs, frail = self.scored(story, inside)
        return story, logs + (log_move + nodes.log_later).ravel(), frail

    def checks(self, steps: TensorVariable) -> list[TensorVariable]:
        """Give the `logs`, `exposures` and `exact` of `parts_needed`."""
        nodes = self.at_nodes(steps, with_bound=True)
        exposures = [pt.zeros_like(nodes.of_move), pt.zeros_like(nodes.of_move), nodes.of_move]
        for (_, kind), own in nodes.of_sides.items():
            exposures[kind] += own
        exact = [pt.zeros(self._size, "float64")] * 3
        for side in self._sides:
            story, fires = side.spells.subject, np.flatnonzero(self._fires(side))
            exact[side.kind] = exact[side.kind][story].inc(side.exposures)
            exact[MOVE] = exact[MOVE][story[fires]].inc(side.exposures[fires])
        logs = self.moved(nodes, with_bound=True)[1].reshape((-1, ORDER + 1))
        return [logs, pt.stack(exposures), pt.stack(exact)]


@double_precision()
def over_one_move(record: Record) -> Inference:
    """Score a record. Each story gives one branch, unless its move restarts a clock."""
    stories, n = record.stories(), len(record.data.subjects)
    if (stories.unseen == NO_EVENT).all():
        return over_candidates(record)
    paths = record.candidates(stories, stories.at(0.5))
    graphs = _Stories(record, paths)
    still = graphs.still
    still_logs, still_frail = graphs.scored(np.arange(len(stories)), [])
    unmoved = log_sums(still_logs[still], stories.owner[still], n)[0]
    steps = settled_steps(graphs.steps, stories.owner, lambda x: [*graphs.checks(x), unmoved])
    story, logs, frail = graphs.moved(graphs.at_nodes(steps))
    story, logs = pt.concatenate([still, story]), pt.concatenate([still_logs[still], logs])
    by_story, shares = log_sums(logs, story, len(stories))
    inference = mixed(record, paths, by_story)
    # JAX needs arrays whose lengths do not depend on the parameters.
    inference = inference._replace(loglikelihood=on_host(stored_apart(inference.loglikelihood), n))
    if graphs.restarted:
        return shared_among_times(record, stories, inference)
    frail = [pt.concatenate([x[still], y]) for x, y in zip(still_frail, frail, strict=True)]
    return inference._replace(exposures=(story, shares, *frail) if frail else None)
