"""Integrate a hazard that has no closed form, on panels that follow the parameters.

Spells are cut at the hazard's switches, and then halved until a polynomial follows the hazard and
the signals of its narrow features. Cuts that no parameter affects are made once, beforehand.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_recurrent import shortcuts
from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.data import DataError
from pymc_recurrent.data.problems import show
from pymc_recurrent.graph.expressions import (
    UNCOMPILED,
    dependents,
    is_input,
    is_zero,
    scalar_op,
    substitute,
)
from pymc_recurrent.graph.identities import held
from pymc_recurrent.graph.inner import InnerGraph
from pymc_recurrent.graph.linearity import distances_to_switches, opened
from pymc_recurrent.graph.roughness import combined, curved_switches, signals
from pymc_recurrent.graph.terms import AGE, TIME
from pymc_recurrent.kernels.quadrature_rules import NARROWEST, gauss_legendre, highest_coefficients
from pymc_recurrent.likelihood.groups import SpellGroups
from pymc_recurrent.likelihood.lifted_memory import LiftedMemory
from pymc_recurrent.likelihood.shared_curves import Curves, along, shared_curves
from pymc_recurrent.ops.panels import TooRough, panel_matrix, panel_sum, refiner

NODES, WEIGHTS = gauss_legendre(16)
TAIL = highest_coefficients(NODES)
PANEL_SHARE, SPELL_SHARE, NEGLIGIBLE = 1e-6, 1e-8, 1e-10
"""A polynomial of degree 12 may miss the hazard by these shares of an integral, or by this amount.

The rule is exact to degree 31, so its own error is far smaller.
"""
LEARNED_SIGNAL, FIXED_SIGNAL = 1e-4, 1e-6
"""The same for signals. Those that the data fix are held tighter, so that few panels fail later."""
CURVE_SHARE, CURVE_PARTS = 1e-11, 16
"""A shared curve is read between its nodes. So it is held to this share, and cut into parts."""
LOG_EDGES = np.array([-460.0, -60, -24, -14, -7.5, -3, 0])
"""The first panels from an age 0 at which the hazard may be infinite, in logs of their extent."""


def _after_zero(expression: TensorVariable, age: TensorVariable) -> TensorVariable:
    """Settle the tests that an age is above 0. With a learned age, they would look like jumps."""
    tests = (x for x in ancestors([expression]) if isinstance(scalar_op(x), ps.GT))
    settled = [x for x in tests if x.owner.inputs[0] is age and is_zero(x.owner.inputs[1])]
    return substitute([expression], dict.fromkeys(settled, pt.constant(True)))[0]


class Integrand:
    """A clock's hazard as a function of the offset into each of its spells.

    Attributes
    ----------
    panels : tensor
        The matrix of which the methods give graphs. `spell`, `begin` and `end` are its columns.
    singular : ndarray of bool
        The spells that start where the hazard may be infinite. Their nodes are spaced in logs.
    """

    def __init__(self, clock: Clock, groups: SpellGroups, memory: LiftedMemory) -> None:
        spells, self.groups, (hazard, valid) = groups.spells, groups, clock.hazard.checked()
        self.offset, age, time = pt.dscalars(3)
        moment = {TIME: time + self.offset, AGE: age + self.offset}
        log_hazard = hazard.log_hazard(moment[AGE]) + clock["log_hr"]
        log_hazard = _after_zero(pt.switch(valid, log_hazard, np.nan), moment[AGE])
        self.log_hazard = opened(substitute([log_hazard], moment)[0])
        self.written = substitute([clock["log_hr"], *clock.hazard.expressions()], moment)
        self.per_spell = {age: spells.age_in + memory.added_age(spells), time: spells.start}
        self.per_spell |= memory.terms(spells)
        self.singular = (spells.age_in == 0) & (not hazard.regular_at_zero)

        self.panels = panel_matrix()
        self.spell = self.panels[:, 0].astype("int64")
        self.begin, self.end = self.panels[:, 1], self.panels[:, 2]
        self.width = self._of_panels(spells.width)
        # Switches are looked for from this far inside a panel, since its edge may lie on one.
        self.margin = self._of_panels(1e-10 * spells.width + 1e-15 * spells.stop)
        self._in_logs = self._of_panels(self.singular)[:, None]
        self._own_nodes = self._nodes(self.begin, self.end)

    def _of_panels(self, values: np.ndarray) -> TensorVariable:
        return pt.as_tensor_variable(values)[self.spell]

    def _lifter(self, offset: Any, spell: Any = None) -> Callable[[Any], TensorVariable]:
        spell = self.spell if spell is None else spell
        fine = {key: pt.as_tensor_variable(value)[spell] for key, value in self.per_spell.items()}
        group = pt.as_tensor_variable(self.groups.group)[spell]
        return self.groups.lifter(fine | {self.offset: offset}, group)

    def by_learning(self, expressions: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Separate the expressions that the data fix from those that use a parameter."""
        lift = self._lifter(self.begin)
        fixed = [
            x for x in expressions if set(filter(is_input, ancestors([lift(x)]))) <= {self.panels}
        ]
        return fixed, [x for x in expressions if x not in fixed]

    def _place(self, begin: Any, end: Any, share: Any) -> tuple[Any, Any]:
        """Give the offsets at some shares of each panel, and their derivatives in the share."""
        begin, length = begin[:, None], (end - begin)[:, None]
        if not self.singular.any():
            return begin + length * share, length
        in_logs = self._in_logs
        growth = pt.log1p(pt.switch(in_logs, length, 0.0) / pt.switch(in_logs, begin, 1.0))
        offset = pt.switch(in_logs, begin * pt.exp(growth * share), begin + length * share)
        return offset, pt.switch(in_logs, offset * growth, length)

    def _nodes(self, begin: Any, end: Any) -> tuple[Callable[[Any], TensorVariable], Any]:
        """Give a function that evaluates expressions at each panel's nodes, and their scale."""
        offset, scale = self._place(begin, end, NODES)
        spell, flat = (self.spell[:, None] + np.zeros(len(NODES), np.int64)).ravel(), offset.ravel()
        lift = self._lifter(flat, spell)
        return lambda x: (lift(x) + pt.zeros_like(flat)).reshape((-1, len(NODES))), scale

    def heights(self, *edges: Any) -> TensorVariable:
        """Give the hazard at each panel's nodes, scaled so that `WEIGHTS` integrate it."""
        at_nodes, scale = self._nodes(*edges) if edges else self._own_nodes
        return pt.exp(at_nodes(self.log_hazard)) * scale

    def by_spell(self, values: Any) -> TensorVariable:
        """Add up a value for each panel."""
        return pt.zeros(len(self.singular), "float64")[self.spell].inc(values)

    def has_feature(self, watched: list[Any], tolerance: float) -> TensorVariable:
        """Mark the panels on which a polynomial does not follow some signals."""
        signal = self._own_nodes[0](combined(watched))
        return (_tail(signal) > tolerance) & (self.end - self.begin > NARROWEST * self.width)

    def is_inexact(self, heights: Any, slack: Any = 0.0) -> TensorVariable:
        """Mark the panels on which a polynomial does not follow the hazard."""
        allowed = PANEL_SHARE * (heights * WEIGHTS).sum(1) + slack + NEGLIGIBLE
        return (_tail(heights) > allowed) & (self.end - self.begin > 1e-13 * self.end)

    def cuts(self, switches: list[Any], rough: Any) -> TensorVariable:
        """Give each panel's first switch, its middle if it is `rough`, or else its end."""
        middle = self._place(self.begin, self.end, np.array([0.5]))[0][:, 0]
        cut = pt.switch(rough, middle, self.end)
        if not switches:
            return cut
        inside = self.begin + self.margin
        ahead = self._lifter(inside)(pt.concatenate(switches))
        switch = inside + pt.switch(ahead > 0, ahead, np.inf).min(1)
        return pt.switch(switch < self.end - self.margin, switch, cut)

    def moving(self, edge: Any, straight: list[Any], curved: list[Any]) -> TensorVariable:
        """Make an edge move, in the gradient, with any learned switch that lies on it."""
        reach = self.margin + NARROWEST * self.width
        inner = (edge > 4 * reach) & (edge < self.width - reach)
        at, shifts, near = pt.switch(inner, edge, self.width / 2), [], []
        if straight:
            ahead = self._lifter(at - 2 * self.margin)(pt.concatenate(straight))
            near.append((ahead > 0) & (ahead < 4 * self.margin[:, None]))
            shifts.append(pt.switch(near[-1], ahead, 0.0))
        if curved:
            sides = (self._lifter(at + k * reach)(pt.concatenate(curved)) for k in (-2, 0, 2))
            before, level, after = sides
            near.append(pt.neq(before > 0, after > 0))
            slope = held(pt.switch(near[-1], (after - before) / (4 * reach[:, None]), 1.0))
            shifts.append(-pt.switch(near[-1], level, 0.0) / slope)
        if not near:
            return edge
        # Averaged, since one jump may be written as several comparisons.
        shift = sum(x.sum(1) for x in shifts) / pt.maximum(sum(x.sum(1) for x in near), 1)
        return edge + pt.switch(inner, shift - held(shift), 0.0)


def _tail(values: TensorVariable) -> TensorVariable:
    return sum(pt.abs((values * row).sum(1)) for row in TAIL)


def _whole_spells(integrand: Integrand) -> np.ndarray:
    width, singular = integrand.groups.spells.width, integrand.singular
    plain, graded = (np.flatnonzero((width > 0) & kind) for kind in (~singular, singular))
    edges = np.maximum(width[graded, None] * np.exp(LOG_EDGES), 1e-214)
    graded = np.repeat(graded, len(LOG_EDGES) - 1)
    return np.vstack(
        [
            np.column_stack([plain, np.zeros(len(plain)), width[plain]]),
            np.column_stack([graded, edges[:, :-1].ravel(), edges[:, 1:].ravel()]),
        ]
    )


def _cut_beforehand(
    integrand: Integrand, panels: np.ndarray, switches: list[Any], watched: list[Any]
) -> np.ndarray:
    cuts = InnerGraph(
        [integrand.panels], [integrand.cuts(switches, integrand.has_feature(watched, FIXED_SIGNAL))]
    )
    latest = panels

    def cut(batch: np.ndarray) -> np.ndarray:
        nonlocal latest
        latest = batch
        return cuts.evaluate(batch)[0]

    try:
        panels = refiner(cut)(panels)[1:]
    except TooRough:
        spells, spell = integrand.groups.spells, np.bincount(latest[:, 0].astype(int)).argmax()
        subject = spells.history.data.subjects[spells.subject[spell]]
        raise DataError(
            f"Subject {show(subject)} has a hazard that changes too often in "
            f"({spells.start[spell]}, {spells.stop[spell]}] to be integrated. The limits are about "
            "7,000 jumps in a spell, and a million panels plus 40 for each spell. Check the unit "
            "of time, or give steps as a covariate with with_measurements()."
        ) from None
    return panels[np.lexsort((panels[:, 1], panels[:, 0]))]


def _with_panels(graphs: list[Any], panels: TensorVariable, values: np.ndarray) -> list[Any]:
    """Put in fixed panels, and compute now whatever they and the data determine."""
    graphs = substitute(graphs, {panels: pt.constant(values)})
    learned = dependents(graphs, is_input)
    known = {
        x
        for x in ancestors(graphs)
        if x.owner and x not in learned and isinstance(x, TensorVariable)
    }
    largest = [x for x in ancestors(graphs, blockers=known) if x in known]
    with np.errstate(all="ignore"):
        results = pytensor.function([], largest, mode=UNCOMPILED)()
    return substitute(graphs, dict(zip(largest, map(pt.constant, results), strict=True)))


def _on_curves(curves: Curves, groups: SpellGroups, memory: LiftedMemory) -> tuple[Any, Any]:
    """Give each spell's integral along its curve, and mark the spells whose curve is too rough."""
    integrand, width = Integrand(curves.clock, curves.groups, memory), curves.groups.spells.width
    edges = width[:, None] * np.linspace(0, 1, CURVE_PARTS + 1)
    owner = np.repeat(np.arange(len(width)), CURVE_PARTS)
    panels = np.column_stack([owner, edges[:, :-1].ravel(), edges[:, 1:].ravel()])
    arguments = integrand.log_hazard, integrand.offset
    fixed_signals, watched = integrand.by_learning(signals(*arguments))
    panels = _cut_beforehand(integrand, panels, distances_to_switches(*arguments), fixed_signals)
    heights = integrand.heights()
    is_rough = integrand.has_feature(watched, LEARNED_SIGNAL)
    total = integrand.by_spell((heights * WEIGHTS).sum(1))[integrand.spell]
    is_rough |= ~(_tail(heights) <= CURVE_SHARE * total)
    graphs = [heights, integrand.by_spell(is_rough.astype("float64"))]
    heights, rough = _with_panels(graphs, integrand.panels, panels)
    return along(curves, groups, panels, heights, NODES), rough[curves.curve] > 0


def integrate(clock: Clock, groups: SpellGroups, memory: LiftedMemory) -> TensorVariable:
    """Give each spell's integrated hazard, or NaN for invalid parameters."""
    integrand = Integrand(clock, groups, memory)
    if not len(panels := _whole_spells(integrand)):
        return pt.zeros(len(groups.spells), "float64")
    arguments = integrand.log_hazard, integrand.offset
    fixed_switches, switches = integrand.by_learning(distances_to_switches(*arguments))
    fixed_signals, watched = integrand.by_learning(signals(*arguments))
    panels = _cut_beforehand(integrand, panels, fixed_switches, fixed_signals)
    curved = [
        x for own in integrand.written for x in curved_switches(opened(own), integrand.offset)
    ]
    curved = integrand.by_learning(curved)[1]

    heights = integrand.heights()
    has_feature = integrand.has_feature(watched, LEARNED_SIGNAL)
    cuts = integrand.cuts(switches, has_feature | integrand.is_inexact(heights))
    if switches or curved:
        edges = (integrand.moving(x, switches, curved) for x in (integrand.begin, integrand.end))
        summand = integrand.by_spell((integrand.heights(*edges) * WEIGHTS).sum(1))
        return panel_sum(pt.constant(panels), integrand.panels, cuts, summand)

    # Fixed nodes are much faster, so only the panels that fail on them are cut up.
    values = (heights * WEIGHTS).sum(1)
    summand = integrand.by_spell(values)
    if shortcuts.allowed() and (curves := shared_curves(clock, groups)):
        passed, failed = _on_curves(curves, groups, memory)
        passed, failed = pt.switch(failed, 0.0, passed), failed[panels[:, 0].astype(np.int64)]
    else:
        failed = has_feature | integrand.is_inexact(heights, SPELL_SHARE * summand[integrand.spell])
        passed = integrand.by_spell(pt.switch(failed, 0.0, values))
        passed, failed = _with_panels([passed, failed], integrand.panels, panels)
    empty = np.column_stack([panels[:, 0], *[panels[:, 1:].mean(1)] * 2])
    rest = pt.switch(failed[:, None], panels, empty)
    return passed + panel_sum(rest, integrand.panels, cuts, summand)
