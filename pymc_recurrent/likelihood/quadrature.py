"""Integrate a hazard that has no closed form, on panels that are fixed when the model is built.

A sampler needs one smooth function of the parameters with static shapes, so the panels cannot adapt
as it runs. They are refined beforehand against a finer rule, at plausible parameter values, and
with a wide margin. At run time an embedded rule checks that the margin still holds.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import DataError
from pymc_recurrent.data.problems import show
from pymc_recurrent.expressions import UNCOMPILED, substitute
from pymc_recurrent.hazards import Hazard
from pymc_recurrent.likelihood.groups import SpellGroups, add_up
from pymc_recurrent.likelihood.memory import Memory
from pymc_recurrent.linearity import distances_to_switches
from pymc_recurrent.ops.identities import held
from pymc_recurrent.ops.quadrature import FINER, SINGULAR, SMOOTH, Rule
from pymc_recurrent.terms import TIME

COARSE_TOLERANCE, FINE_TOLERANCE = 1e-6, 1e-10
"""Shares of a spell's integral by which a panel may differ from the coarser and the finer rule."""
RUN_TIME_TOLERANCE = 3e-3
"""Where the coarser rule is off by this share, the main one is still good to about 1e-7."""
MOST_PANELS, MOST_PANELS_A_SPELL = 200_000, 40
"""The limit on panels is the first number, plus the second for each spell."""
MOST_SWITCHES = 5_000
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
        self.specification = spells.history.replay.specification
        self.offset, age, time = pt.dscalars(3)
        log_hazard = hazard.log_hazard(age + self.offset) + log_hr
        (self.log_hazard,) = substitute([log_hazard], {TIME: time + self.offset})
        self.per_spell = {age: spells.age_in + memory.age(spells), time: spells.start}
        self.per_spell |= memory.terms(spells)
        self.may_be_singular = (spells.age_in == 0) & (not hazard.regular_at_zero)
        self.moving: list[TensorVariable] = []
        """Distances to the switches that move with the parameters."""

    def is_singular(self, panels: Panels) -> np.ndarray:
        """Mark the panels that start at age 0 of a hazard that may be infinite there."""
        return self.may_be_singular[panels.spell] & (panels.begin == 0)

    def _at(self, expression: Any, spell: Any, offset: Any) -> TensorVariable:
        fine = {key: pt.as_tensor_variable(value)[spell] for key, value in self.per_spell.items()}
        group = pt.as_tensor_variable(self.groups.group)[spell]
        return self.groups.lifter(fine | {self.offset: offset}, group)(expression)

    def switches(self, distances: Any, panels: Panels) -> TensorVariable:
        """Give, by panel, the offsets of some switches as seen from just inside it."""
        spell, begin, _ = map(pt.as_tensor_variable, panels)
        spells = self.groups.spells
        inside = begin + pt.as_tensor_variable(1e-10 * spells.width + 1e-15 * spells.stop)[spell]
        ahead = self._at(distances, spell, inside)
        return pt.switch(ahead > 0, inside[:, None] + ahead, np.inf)

    def over(self, panels: Panels, rule: Rule) -> tuple[TensorVariable, TensorVariable]:
        """Give each panel's integral, and its difference from the rule's partner."""
        spell, begin, end = map(pt.as_tensor_variable, panels)
        inner = [pt.minimum(self.switches(ahead, panels), end[:, None]) for ahead in self.moving]
        edges = pt.concatenate([begin[:, None], *inner, end[:, None]], axis=1)
        edges = pt.sort(edges, axis=1) if inner else edges
        length = edges[:, 1:] - edges[:, :-1]
        offset = edges[:, :-1, None] + length[..., None] * rule.nodes
        point = pt.broadcast_to(spell[:, None, None], offset.shape).ravel()
        log_height = self._at(self.log_hazard, point, offset.ravel()) + pt.zeros_like(
            offset.ravel()
        )
        height = pt.exp(log_height).reshape(offset.shape)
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


def _function(integrand: Integrand, build: Callable[[Panels], Any]) -> Callable:
    """Make a function of panels and of the parameters, to run while the model is built."""
    panels = Panels(pt.lvector(), pt.dvector(), pt.dvector())
    inputs = [*panels, *integrand.specification.inputs]
    function = pytensor.function(inputs, build(panels), mode=UNCOMPILED, on_unused_input="ignore")
    return np.errstate(all="ignore")(lambda panels, probe: function(*panels, *probe))


def _cut_at_switches(integrand: Integrand) -> Panels:
    """Cut the spells at the switches that are fixed, and note those that move."""
    specification, width = integrand.specification, integrand.groups.spells.width
    probes = specification.probes.drawn + specification.probes.guessed
    rest = Panels(np.arange(len(width)), 0 * width, width).take(width > 0)
    moving: list[TensorVariable] = []
    fixed, done = [pt.constant([np.inf])], [rest.take(np.zeros(0, int))]
    for distances in distances_to_switches(integrand.log_hazard, integrand.offset):
        learned = set(specification.inputs) & set(ancestors([integrand.switches(distances, rest)]))
        (moving if learned else fixed).append(distances)
    nearest = _function(integrand, lambda p: integrand.switches(pt.concatenate(fixed), p).min(1))
    while len(rest.spell):
        cut = nearest(rest, probes[0])
        cut = np.where(cut < rest.end * (1 - 1e-10), cut, rest.end)
        done.append(rest._replace(end=cut))
        rest = rest._replace(begin=cut).take(cut < rest.end)
        _check_size(integrand, done, rest)
    panels = _joined(done)
    for distances in moving:
        # A test for age > 0 never switches inside a spell, whatever the parameters.
        ahead = _function(integrand, partial(integrand.switches, distances))
        if any(np.isfinite(ahead(panels, probe)).any() for probe in probes):
            integrand.moving.append(distances)
    return panels


def _refined(integrand: Integrand, panels: Panels) -> Panels:
    """Halve panels until the rules agree at every usable probe."""
    spells, probes = integrand.groups.spells, integrand.specification.probes
    smooth, finer, singular = (
        _function(integrand, partial(integrand.over, rule=rule))
        for rule in (SMOOTH, FINER, SINGULAR)
    )

    @np.errstate(all="ignore")
    def measure(panels: Panels, probe: list[np.ndarray]) -> np.ndarray:
        """Give each panel's integral, and its error over the tolerance."""
        result, at_zero = np.zeros((2, len(panels.spell))), integrand.is_singular(panels)
        for batch in np.array_split(np.arange(len(at_zero)), len(at_zero) // BATCH + 1):
            if len(own := batch[~at_zero[batch]]):
                (value, coarse), (fine, _) = (f(panels.take(own), probe) for f in (smooth, finer))
                errors = abs(coarse) / COARSE_TOLERANCE, abs(value - fine) / FINE_TOLERANCE
                result[:, own] = value, np.maximum(*errors)
            if len(own := batch[at_zero[batch]]):
                value, coarse = singular(panels.take(own), probe)
                result[:, own] = value, abs(coarse) / COARSE_TOLERANCE
        return result

    usable = [probe for probe in probes.drawn if np.isfinite(measure(panels, probe)).all()]
    usable, done = usable or probes.guessed or probes.drawn, [panels.take(np.zeros(0, int))]
    settled = np.zeros((len(usable), len(spells)))
    while len(panels.spell):
        measured = np.stack([measure(panels, probe) for probe in usable], axis=1)
        value, excess = np.nan_to_num(measured, posinf=0)
        total = settled + [np.bincount(panels.spell, row, len(spells)) for row in value]
        rough = (excess > total[:, panels.spell]).any(0)
        rough &= panels.end - panels.begin > 1e-13 * spells.width[panels.spell]
        settled += [np.bincount(panels.spell[~rough], row[~rough], len(spells)) for row in value]
        done.append(panels.take(~rough))
        panels = panels.take(rough).halved()
        _check_size(integrand, done, panels)
    return _joined(done)


def _check_size(integrand: Integrand, done: list[Panels], rest: Panels) -> None:
    spells, count = integrand.groups.spells, sum(len(part.spell) for part in (*done, rest))
    too_many = count > MOST_PANELS + MOST_PANELS_A_SPELL * len(spells) or len(done) > MOST_SWITCHES
    if too_many and len(rest.spell):
        spell = np.bincount(rest.spell).argmax()
        subject = spells.history.replay.data.subjects[spells.subject[spell]]
        raise DataError(
            f"Subject {show(subject)} has a hazard that changes too often in "
            f"({spells.start[spell]}, {spells.stop[spell]}] to be integrated. The limits are "
            f"{MOST_SWITCHES:,} jumps in a spell, and {MOST_PANELS:,} panels plus "
            f"{MOST_PANELS_A_SPELL} for each spell. Check the unit of time, narrow the prior on "
            "any period, or give steps as a covariate with with_measurements()."
        )
