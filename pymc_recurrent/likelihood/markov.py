"""The likelihood of a Markov process that is seen at visits, by the forward algorithm."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent import shortcuts
from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.data import EventData
from pymc_recurrent.data.rows import changes, ranks
from pymc_recurrent.graph.expressions import double_precision
from pymc_recurrent.graph.identities import finite_or_impossible
from pymc_recurrent.kernels.lanes import LANES
from pymc_recurrent.kernels.tiles import Inputs, Layout
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.likelihood.pieces import Pieces
from pymc_recurrent.likelihood.short_steps import Halves, ShortSteps
from pymc_recurrent.likelihood.unseen import (
    ONCE,
    TWICE,
    FrailtyNodes,
    Inference,
    frailty_nodes,
    visit_weights,
)
from pymc_recurrent.ops.forward import Forward, forward_algorithm
from pymc_recurrent.ops.on_host import on_host
from pymc_recurrent.ops.short_steps import settled_factors
from pymc_recurrent.ops.simd_exp import exp
from pymc_recurrent.processes.kinds import needs_short_steps
from pymc_recurrent.replay.readings import Readings
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.steps import steps_of
from pymc_recurrent.replay.windows import as_windows

NEIGHBOURS, FRAIL_NEIGHBOURS = 1024, 4096
"""Chains share a tile only within blocks of this many, whose arrays fit in a CPU's cache.

With a frailty, fetching a chain is little of the work, and it pays to match chains more closely.
"""
FEW_VISITS = 16
"""With more, a record can pin its frailty down far from where the first nodes are."""


def _tiles(block: int, chosen: Any, is_series: Any, *keys: np.ndarray) -> tuple[Any, Any, Any]:
    """Give `order`, `tiles` and `is_series` of a layout.

    The lanes of a tile wait for the slowest, so chains go together whose `keys` are similar.
    """
    group = 2 * (np.arange(len(chosen)) // block) + is_series[chosen]
    order = chosen[np.lexsort((*(key[chosen] for key in reversed(keys)), group))]
    first = np.flatnonzero(ranks(np.bincount(group)) % LANES == 0)
    return order, np.append(first, len(order)), is_series[order[first]]


class _Chains:
    """The steps between the visits, in chains. A known state starts a new one."""

    def __init__(self, windows: Replay, data: EventData, readings: Readings) -> None:
        specification, structure, visits = windows.specification, windows.structure, readings.visits
        assert isinstance(structure, StateGraph)
        self._windows, self._data, self._readings = windows, data, readings
        self._source, self._timer = np.nonzero(structure.runs)
        self._target = structure.target[self._source, structure.event[self._timer]].astype(np.int64)
        self._powers = len(specification.frailty.powers) + 1 if specification.frailty else 1
        self._power = specification.power[structure.event[self._timer]] % self._powers
        self.possible, reach = readings.possible(), structure.reachable()
        steps = self.steps = steps_of(windows, visits)
        self._pieces = Pieces(windows, steps.row, steps.start, steps.stop)
        before = np.where(visits.first[:, None], self.possible, np.roll(self.possible, 1, 0))
        self._on_path = ((before @ reach) & (self.possible @ reach.T))[steps.visit]
        self._needed = [
            self._on_path[:, self._source[self._timer == timer]].any(1)
            for timer in range(len(structure.clocks))
        ]
        self.short_steps = None
        if needs_short_steps(structure):
            may_move = (self._on_path[:, self._source] & self._on_path[:, self._target]).any(1)
            self.short_steps = ShortSteps(windows, visits, steps, self._needed, may_move)
        begins = visits.first | (before.sum(1) == 1)
        self.is_known = (self.possible.sum(1) == 1) | (readings.entered >= 0)
        first_step = np.flatnonzero(changes(steps.visit))[begins]
        offsets = np.append(first_step, len(steps.visit))
        self._before, self._is_shared = before, self._powers == 2 and not self._power.any()
        keys = (
            -np.diff(offsets),
            self._on_path[first_step] @ np.arange(1, structure.n_states + 1) ** 2,
            np.add.reduceat(steps.stop - steps.start, first_step),
        )
        block = FRAIL_NEIGHBOURS if specification.frailty else NEIGHBOURS
        chosen = np.flatnonzero(~visits.first[begins] | ("initial" in structure.chances))
        moving = self._source, self._target, self._power
        chains = self._on_path, before[begins], visits.subject[begins], offsets

        def laid_out(is_series: np.ndarray) -> Layout:
            return Layout(*moving, *chains, *_tiles(block, chosen, is_series, *keys))

        has_series = self._is_shared and not self.short_steps and shortcuts.allowed()
        is_series = has_series & (np.diff(offsets) == 1)
        self._layout = self._layout_with_ends = laid_out(is_series)
        # A power series gives no last vector, which is needed where the last state is not known.
        if (is_series & ~self.is_known[begins]).any():
            self._layout_with_ends = laid_out(is_series & self.is_known[begins])

    @cached_property
    def _exposures(self) -> list[TensorVariable]:
        """For each timer, by step."""
        clocks = self._windows.structure.clocks
        return [self._pieces.exposures(x, k, self._needed[k]) for k, x in enumerate(clocks)]

    def _by_move(self, by_timer: list[TensorVariable]) -> TensorVariable:
        return pt.stack([by_timer[timer] for timer in self._timer])

    @cached_property
    def weight(self) -> TensorVariable:
        """By power, step and state. At a timed entry it is the hazard of entering."""
        specification, readings, closing = (
            self._windows.specification,
            self._readings,
            self.steps.closing,
        )
        fixed = np.zeros((self._powers, *self._on_path.shape))
        fixed[-1] = self._on_path
        fixed[-1, closing] = at_visits = self.possible & (readings.entered < 0)[:, None]
        result = pt.as_tensor_variable(fixed)
        if specification.structure.chances:
            result = result[-1, closing].set(
                visit_weights(specification, self._data, readings) * at_visits
            )
        for source, target, timer, power in zip(
            self._source, self._target, self._timer, self._power, strict=True
        ):
            if len(own := closing[(readings.entered == target) & self.possible[:, source]]):
                hazard = self._pieces.hazards(specification.clocks[timer], timer, own)
                result = result[power, own, source].inc(hazard)
        return result

    def run(
        self,
        nodes: FrailtyNodes | None,
        halves: Halves | None,
        with_slopes: bool = True,
        with_ends: bool = False,
    ) -> Forward:
        """Run them at some nodes of the frailty, or else at 1, and in any short steps."""
        ones = np.ones((nodes.size if nodes else 1, len(self._data.subjects)))
        frailty = pt.stack([*map(exp, nodes.log_powers), ones] if nodes else [ones] * self._powers)
        exposure = self._by_move(halves.exposures() if halves else self._exposures)
        inputs = Inputs(exposure, self.weight, frailty, nodes.log_weight if nodes else 0 * ones)
        layout = self._layout_with_ends if with_ends else self._layout
        return forward_algorithm(inputs, layout, len(ones), with_slopes, halves and halves.piece)

    def settled_halves(self, nodes: FrailtyNodes | None) -> Halves:
        """Find enough short steps."""
        short = self.short_steps
        assert short is not None

        def score(factor: TensorVariable) -> list[TensorVariable]:
            halves = short.halves(factor, self._exposures)
            values = self.run(nodes, halves, with_slopes=False).values
            return [values, halves.resolved]

        return short.halves(settled_factors(short.by_subject, score), self._exposures)

    def frailty_nodes(self) -> FrailtyNodes:
        """Start from the fewest moves that fit the visits, and the exposure in the states seen."""
        visits, n = self._readings.visits, len(self._data.subjects)
        moved = ~(self.possible & self._before).any(1)
        events = np.bincount(visits.subject, 1 * moved + (self._readings.entered >= 0))
        stay = (self._before / self._before.sum(1, keepdims=True))[self.steps.visit]
        is_frail = (stay[:, self._source] * (self._power == 0)).T
        exposure = (self._by_move(self._exposures) * is_frail).sum(0)
        guide = events * self._is_shared, add_up(exposure, visits.subject[self.steps.visit], n)
        is_long = np.bincount(visits.subject).max() > FEW_VISITS
        is_guided = self._is_shared and (self.is_known | visits.last).all() and shortcuts.allowed()
        # The fewest short steps are enough to place the nodes.
        short = self.short_steps
        halves = short.halves(pt.ones(n, "int64"), self._exposures) if short else None
        return frailty_nodes(
            self._windows.specification,
            self._data,
            guide,
            lambda nodes: self.run(nodes, halves, with_slopes=False).slopes.log_node,
            TWICE if is_long else () if is_guided else ONCE,
        )


@double_precision()
def by_forward_algorithm(windows: Replay, data: EventData, readings: Readings) -> Inference:
    """Score the visits. The `windows` are the same data, with each subject in its first state."""
    specification, visits = windows.specification, readings.visits
    chains = _Chains(windows, data, readings)
    nodes = chains.frailty_nodes() if specification.frailty else None
    halves = chains.settled_halves(nodes) if chains.short_steps else None
    result = chains.run(nodes, halves)
    values = result.values
    if halves:
        # JAX needs arrays whose lengths do not depend on the parameters.
        values = on_host(values, len(data.subjects))

    entered = readings.entered[:, None]
    possible = np.where(
        entered >= 0, entered == np.arange(chains.possible.shape[1]), chains.possible
    )
    shares = (chains.weight * result.slopes.weight).sum(0)[chains.steps.closing]
    at_visits = pt.switch(chains.is_known[:, None], possible, shares)
    owner, state = np.nonzero(possible[visits.last])
    frailty, weights = None, at_visits[np.flatnonzero(visits.last)[owner], state]
    if nodes:
        is_known = chains.is_known[visits.last][owner]
        last = chains.run(nodes, halves, with_ends=True)
        in_state = pt.switch(is_known, 1.0, last.ends[:, state, owner])
        frailty = nodes.log_powers[0].T[owner], (last.slopes.log_node[:, owner] * in_state).T
    paths = as_windows(specification.structure, data.take(owner), state)
    return Inference(finite_or_impossible(values), paths, owner, state, weights, frailty, at_visits)
