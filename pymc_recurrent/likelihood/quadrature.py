"""Integrate a hazard that has no closed form, on panels that are fixed when the model is built.

A sampler needs one smooth function of the parameters with static shapes, so the panels cannot adapt
as it runs. They are refined beforehand against a finer rule, at plausible parameter values, and
with a wide margin. At run time an embedded rule checks that the margin still holds.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import DataError
from pymc_recurrent.data.problems import show
from pymc_recurrent.expressions import UNCOMPILED, Lifter, substitute
from pymc_recurrent.hazards import Hazard
from pymc_recurrent.likelihood.groups import SpellGroups, add_up
from pymc_recurrent.likelihood.memory import Memory
from pymc_recurrent.linearity import switch_points
from pymc_recurrent.ops.identities import held
from pymc_recurrent.ops.quadrature import FINER, SINGULAR, SMOOTH, Rule
from pymc_recurrent.terms import TIME

COARSE_TOLERANCE, FINE_TOLERANCE = 1e-6, 1e-10
"""Shares of a spell's integral by which a panel may differ from the coarser and the finer rule."""
RUN_TIME_TOLERANCE = 3e-3
"""Where the coarser rule is off by this share, the main one is still good to about 1e-7."""
MOST_PANELS, MOST_PANELS_A_SPELL = 200_000, 40
"""The limit on panels is the first number, plus the second for each spell."""
BATCH = 20_000


class Panels(NamedTuple):
    """Stretches of spells, as offsets from their starts."""

    spell: Any
    begin: Any
    end: Any

    def take(self, mask: np.ndarray) -> "Panels":
        """Select some."""
        return Panels(*(values[mask] for values in self))

    def halved(self) -> "Panels":
        """Cut each in two."""
        middle = (self.begin + self.end) / 2
        return _joined([self._replace(end=middle), self._replace(begin=middle)])


def _joined(parts: list[Panels]) -> Panels:
    return Panels(*map(np.concatenate, zip(*parts, strict=True)))


class Integrand:
    """A clock's hazard as a function of the offset into each of its spells."""

    def __init__(self, hazard: Hazard, log_hr: Any, groups: SpellGroups, memory: Memory) -> None:
        spells, self.groups = groups.spells, groups
        self.offset, age, time, width = pt.dscalars(4)
        log_hazard = hazard.log_hazard(age + self.offset) + log_hr
        (self.log_hazard,) = substitute([log_hazard], {TIME: time + self.offset})
        self.per_spell = {
            age: spells.age_in + memory.age(spells),
            time: spells.start,
            width: spells.width,
        }
        self.per_spell |= memory.terms(spells)
        lift = Lifter(groups.heads.value, self.per_spell, groups.group)
        points = switch_points(self.log_hazard, self.offset, width)
        # By spell, then by point.
        self.switches = [
            lift(pt.flatten(pt.atleast_1d(x))) + np.zeros((len(spells), 1)) for x in points
        ]
        self.moving: list[TensorVariable] = []
        smooth = hazard.regular_at_zero
        self.may_be_singular = np.zeros(len(spells), bool) if smooth else spells.age_in == 0

    def is_singular(self, panels: Panels) -> np.ndarray:
        """Mark the panels that start at age 0 of a hazard that may be infinite there."""
        return self.may_be_singular[panels.spell] & (panels.begin == 0)

    def over(self, panels: Panels, rule: Rule) -> tuple[TensorVariable, TensorVariable]:
        """Give each panel's integral, and its difference from the rule's partner."""
        spell, begin, end = map(pt.as_tensor_variable, panels)
        inner = [pt.clip(points[spell], begin[:, None], end[:, None]) for points in self.moving]
        edges = pt.concatenate([begin[:, None], *inner, end[:, None]], axis=1)
        edges = pt.sort(edges, axis=1) if inner else edges
        length = edges[:, 1:] - edges[:, :-1]
        # An empty piece may sit on a singularity, so its nodes go to the panel's end.
        left = pt.switch(length > 0, edges[:, :-1], end[:, None])
        offset = left[..., None] + length[..., None] * rule.nodes
        point = pt.broadcast_to(spell[:, None, None], offset.shape).ravel()
        fine = {key: pt.as_tensor_variable(value)[point] for key, value in self.per_spell.items()}
        group = pt.as_tensor_variable(self.groups.group)[point]
        lift = Lifter(self.groups.heads.value, fine | {self.offset: offset.ravel()}, group)
        height = pt.exp(lift(self.log_hazard) + pt.zeros_like(offset.ravel())).reshape(offset.shape)
        value, error = (((height * w).sum(-1) * length).sum(-1) for w in (rule.weights, rule.error))
        return value, error


def integrate(hazard: Hazard, log_hr: Any, groups: SpellGroups, memory: Memory) -> TensorVariable:
    """Give each spell's integrated hazard, or NaN where the panels no longer resolve it."""
    integrand, size = Integrand(hazard, log_hr, groups, memory), len(groups.spells)
    panels = _refined(integrand, _cut_at_switches(integrand))
    total, error = pt.zeros(size, "float64"), pt.zeros(size, "float64")
    singular = integrand.is_singular(panels)
    for rule, chosen in ((SINGULAR, singular), (SMOOTH, ~singular)):
        if chosen.any():
            own = panels.take(chosen)
            value, difference = integrand.over(own, rule)
            total += add_up(value, own.spell, size)
            error += add_up(pt.abs(difference), own.spell, size)
    resolved = held(error - RUN_TIME_TOLERANCE * total) <= 1e-6
    return pt.switch(resolved, total, np.nan)


def _function(integrand: Integrand, arguments: list[Any], outputs: list[Any]) -> Callable:
    inputs = integrand.groups.spells.history.replay.specification.inputs
    function = pytensor.function(
        [*arguments, *inputs], outputs, mode=UNCOMPILED, on_unused_input="ignore"
    )
    return np.errstate(all="ignore")(lambda *values: function(*values))


def _cut_at_switches(integrand: Integrand) -> Panels:
    """Cut the spells at fixed switch points, and note those that move with the parameters."""
    spells = integrand.groups.spells
    specification, width = spells.history.replay.specification, spells.width
    probes = specification.probes.drawn + specification.probes.guessed
    evaluate = _function(integrand, [], integrand.switches)
    values = zip(*(evaluate(*probe) for probe in probes), strict=True)
    cuts = [np.zeros((len(spells), 1)), width[:, None]]
    for points, tried in zip(integrand.switches, values, strict=True):
        if set(specification.inputs).isdisjoint(ancestors([points])):
            inside = (tried[0] > 1e-10 * width[:, None]) & (tried[0] < (1 - 1e-10) * width[:, None])
            cuts.append(np.where(inside, tried[0], 0.0))
        elif (np.array(tried) > 0).any():  # A test for age > 0 never switches inside a spell.
            integrand.moving.append(pt.switch(pt.abs(points) < np.inf, points, 0.0))
    edges = np.sort(np.hstack(cuts), axis=1)
    spell, piece = np.nonzero(np.diff(edges, axis=1) > 0)
    return Panels(spell, edges[spell, piece], edges[spell, piece + 1])


def _refined(integrand: Integrand, panels: Panels) -> Panels:
    """Halve panels until the rules agree at every usable probe."""
    spells = integrand.groups.spells
    probes, size = spells.history.replay.specification.probes, len(spells)
    symbolic = Panels(pt.lvector(), pt.dvector(), pt.dvector())
    rules = [
        _function(integrand, [*symbolic], [*integrand.over(symbolic, r)])
        for r in (SMOOTH, FINER, SINGULAR)
    ]

    def measure(panels: Panels, probe: list[np.ndarray]) -> np.ndarray:
        """Give each panel's integral, and its error as a multiple of the tolerance."""
        result, singular = np.zeros((2, len(panels.spell))), integrand.is_singular(panels)
        for first in range(0, len(singular), BATCH):
            batch = np.arange(first, min(first + BATCH, len(singular)))
            smooth, hard = batch[~singular[batch]], batch[singular[batch]]
            (value, coarse), (fine, _) = (rule(*panels.take(smooth), *probe) for rule in rules[:2])
            with np.errstate(all="ignore"):
                excess = np.maximum(
                    abs(coarse) / COARSE_TOLERANCE, abs(value - fine) / FINE_TOLERANCE
                )
                result[:, smooth] = value, excess
                value, coarse = rules[2](*panels.take(hard), *probe)
                result[:, hard] = value, abs(coarse) / COARSE_TOLERANCE
        return result

    usable = [probe for probe in probes.drawn if np.isfinite(measure(panels, probe)).all()]
    usable, done = usable or probes.guessed or probes.drawn, []
    settled = np.zeros((len(usable), size))
    while len(panels.spell):
        value, excess = np.nan_to_num(
            np.stack([measure(panels, probe) for probe in usable], 1), posinf=0
        )
        total = settled + [np.bincount(panels.spell, row, size) for row in value]
        rough = (excess > total[:, panels.spell]).any(0)
        rough &= panels.end - panels.begin > 1e-13 * spells.width[panels.spell]
        count = sum(len(part.spell) for part in done) + len(rough) + rough.sum()
        if count > MOST_PANELS + MOST_PANELS_A_SPELL * size:
            _refuse(integrand, np.bincount(panels.spell[rough]).argmax())
        settled += [np.bincount(panels.spell[~rough], row[~rough], size) for row in value]
        done.append(panels.take(~rough))
        panels = panels.take(rough).halved()
    return _joined(done) if done else panels


def _refuse(integrand: Integrand, spell: Any) -> None:
    spells = integrand.groups.spells
    subject = spells.history.replay.data.subjects[spells.subject[spell]]
    raise DataError(
        f"Subject {show(subject)} has a hazard that changes too often in ({spells.start[spell]}, "
        f"{spells.stop[spell]}] to be integrated within {MOST_PANELS:,} panels and "
        f"{MOST_PANELS_A_SPELL} more for each spell. Check the unit of time, narrow the prior on "
        "any period, or give steps as a covariate with with_measurements()."
    )
