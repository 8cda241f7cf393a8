"""Fill a process's blanks with variables of the model, scaled to some data."""

from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.clocks.chances import Chances
from pymc_recurrent.clocks.clock import EFFECTS, Clock, Formulas
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.data.sightings import Counts, spread_out
from pymc_recurrent.data.table import UNNAMED_EVENT
from pymc_recurrent.frailty import Frailty
from pymc_recurrent.graph.blanks import blanks_in
from pymc_recurrent.graph.expressions import (
    Parameterised,
    double_precision,
    is_input,
    substitute,
    summands,
)
from pymc_recurrent.graph.formulas import Formula
from pymc_recurrent.graph.lifting import unroll_products
from pymc_recurrent.graph.linearity import is_affine
from pymc_recurrent.graph.terms import Term, term_of, terms_in
from pymc_recurrent.hazards import PiecewiseConstant
from pymc_recurrent.hazards.basis import BasisHazard
from pymc_recurrent.memory import Memory
from pymc_recurrent.priors.defaults import filled, frailty_defaults, sets_level
from pymc_recurrent.priors.designs import Design, log_mean, terms_of, total
from pymc_recurrent.priors.outline import filling, outlined, with_values
from pymc_recurrent.priors.rough import roughly_typical
from pymc_recurrent.priors.samples import Sample
from pymc_recurrent.priors.smoothing import smoothed
from pymc_recurrent.priors.typical import Typical
from pymc_recurrent.priors.variables import Variables
from pymc_recurrent.processes import Process
from pymc_recurrent.processes.specification import specify, structure_of
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.spells import Spells


@dataclass
class _Made:
    """What one model has: its completed processes with their events, and its named formulas."""

    processes: dict[Process, list[tuple[tuple[str, ...], Process]]] = field(default_factory=dict)
    designs: dict[str, Design] = field(default_factory=dict)

    def find(self, process: Process, events: tuple[str, ...]) -> Process | None:
        """Find a completed process, unless it took the name of its one event from other data."""
        for own, result in self.processes.get(process, ()):
            if own == events or len(own) > 1 or (UNNAMED_EVENT,) in (own, events):
                return result
        return None


_MODELS: WeakKeyDictionary[Any, _Made] = WeakKeyDictionary()


def completed(process: Process, data: EventData, path: str, observed: bool = True) -> Process:
    """Add the variables that a process lacks to the model in context, once for each process.

    If the data are not `observed`, they may hold the events of another process.
    """
    events = structure_of(process, data).events
    if not blanks_in(process.expressions()):
        return process
    if (model := pm.Model.get_context(error_if_none=False)) is None:
        raise TypeError(
            "A formula, or a parameter that is left out, becomes a variable of a model. Call this "
            "inside `with pm.Model():`, or give every parameter and write the effects with pr.col."
        )
    made = _MODELS.setdefault(model.root, _Made())
    if (result := made.find(process, events)) is None:
        replay = _outline_replay(process, data)
        # Counts were spread out into a path of our own, whose faults are not the user's.
        is_real = observed and not isinstance(data.seen, Counts)
        result = _Completion(process, replay, is_real, Variables(model, path), made).result()
        made.processes.setdefault(process, []).append((events, result))
    return result


def completed_for_one_draw(process: Process, data: EventData) -> Process:
    """Complete a process as the model in context has, or else without adding to any model."""
    model, events = pm.Model.get_context(error_if_none=False), structure_of(process, data).events
    if model is not None and (result := _MODELS.get(model.root, _Made()).find(process, events)):
        return result
    if not blanks_in(process.expressions()):
        return process
    replay = _outline_replay(process, data)
    with pm.Model(model=None) as scratch:
        result = _Completion(process, replay, False, Variables(scratch, "path"), _Made()).result()
    # A named variable would be taken for one of another model.
    for variable in scratch.free_RVs:
        variable.name = None
    return result


def _outline_replay(process: Process, data: EventData) -> Replay:
    data = spread_out(data) if isinstance(data.seen, Counts) else data
    return Replay(specify(outlined(process, data), data)[0], data)


def _clock_names(process: Process, data: EventData) -> list[str]:
    """Name each clock's variables by its event, and further only where names would clash."""
    structure = structure_of(process, data)
    names = [name.replace(" from ", "_from_").replace(", ", "_") for name in structure.clock_names]
    words = [
        {getattr(x.label, "name", None) for x in blanks_in(clock.expressions())}
        for clock in process.clocks
    ]
    result = []
    for k, name in enumerate(names):
        alike = [i for i, other in enumerate(names) if other == name]
        clashes = any(words[i] & words[k] for i in alike if i != k)
        result.append(f"{name}_{alike.index(k) + 1}" if clashes else name)
    return result


def _definition(clock: Clock) -> str:
    """Say what decides the meaning of a clock's variables.

    Saved fits hold this text and are compared with it, so its wording must not change. Offsets and
    group effects are left out, since a prediction may well set those otherwise.
    """
    scale = (
        clock.time_scale if isinstance(clock.time_scale, str) else type(clock.time_scale).__name__
    )
    parts = [f"{type(clock.baseline).__name__} on {scale} time"]
    for name, effect in clock.parameters.items():
        products = [x for blank in blanks_in([effect], "formula") for x in blank.label.common]
        parts += [f"{name}: {' + '.join(sorted(map(str, products)))}"] if products else []
    return ", ".join(parts)


class _Completion:
    """The work of `completed`, for one process."""

    def __init__(
        self, process: Process, replay: Replay, observed: bool, variables: Variables, made: _Made
    ) -> None:
        self._process, self._replay, self._data = process, replay, replay.data
        self._variables, self._named = variables, made.designs
        self._is_observed = observed
        self._by_rules = replay.structure.passes_values
        self._spells: list[Spells | None] = [None] * len(process.clocks)
        try:
            if replay.structure.is_seen_whole(replay.data):
                self._spells = [own if own.width.any() else None for own in replay.spells]
        except DataError:
            if observed:
                raise
        # Windows with no events at all are only a design, and say nothing of the rate.
        self._is_design = not (
            observed or self._data.seen or (self._data.rows.event != NO_EVENT).any()
        )

    @double_precision()
    def result(self) -> Process:
        """Make the variables, and give the process that uses them."""
        names, frailty = _clock_names(self._process, self._data), self._process.frailty
        clocks = [self._clock(k, self._variables.under(name)) for k, name in enumerate(names)]
        chances = {name: self._chances(own) for name, own in self._process.chances.items()}
        return self._process.with_parts(clocks, frailty and self._frailty(frailty), chances)

    def _chances(self, chances: Chances) -> Chances:
        designs = self._designs(chances.parameters, self._variables.under(chances.argument))
        return with_values(chances, _plain(designs, chances))

    def _terms(self, formula: Formula) -> list[Term]:
        return terms_of(formula, self._data, self._by_rules)

    def _sample(self, clocks: list[int], terms: list[Term]) -> Sample:
        """Take the time for which some clocks ran, or all the rows if they never did."""
        spells = [own for k in clocks if (own := self._spells[k]) is not None]
        return Sample.of_spells(spells, terms) if spells else Sample.of_rows(self._replay, terms)

    def _design(self, formula: Formula, variables: Variables, centred: bool) -> Design:
        """Make a formula's variables, on the pooled time of all the clocks that have its text."""
        if formula.name in self._named:
            design = self._named[formula.name]
            if (design.formula.text, design.formula.priors) != (formula.text, formula.priors):
                raise ValueError(
                    f"Two formulas are named {formula.name!r}, and differ in their text or priors. "
                    "To share coefficients, use one formula twice. Otherwise name them apart."
                )
            return design
        clocks = [
            k
            for k, clock in enumerate(self._process.clocks)
            if any(x.label.text == formula.text for x in blanks_in(clock.expressions(), "formula"))
        ]
        variables = self._variables.under(formula.name) if formula.name else variables
        sample = self._sample(clocks, self._terms(formula))
        design = Design(formula, self._data, self._by_rules, sample, variables, centred)
        if formula.name:
            self._named[formula.name] = design
        return design

    def _designs(
        self, parameters: dict[str, TensorVariable], variables: Variables, centred: bool = False
    ) -> dict[Term, Design]:
        """Make the variables of each formula, named after the first parameter that it enters."""
        designs: dict[Term, Design] = {}
        for name, expression in parameters.items():
            for blank in blanks_in([expression], "formula"):
                if blank not in designs:
                    own = centred and name in EFFECTS and _is_added(blank, expression)
                    designs[blank] = self._design(blank.label, variables.under(name), own)
        return designs

    def _frailty(self, frailty: Frailty) -> Frailty:
        variables = self._variables.under("frailty")
        words = [frailty.spread_name, "", *(f"power_{event}" for event in frailty.powered)]
        designs = self._designs(dict(zip(words, frailty.expressions(), strict=True)), variables)
        values = frailty_defaults(frailty, variables) | _plain(designs, frailty)
        return with_values(frailty, values)

    def _typical(self, k: int, everyone: bool = False) -> Typical:
        spells, graph = self._spells[k], self._replay.structure
        if isinstance(graph, StateGraph) and not (
            graph.is_seen_whole(self._data) or self._is_design
        ):
            return roughly_typical(graph, self._data, k, everyone)
        if spells is None or self._is_design:
            expected = len(self._data.subjects) if self._is_design or not self._ran else 0.5
            return Typical.of_windows(self._data, expected)
        return Typical.of_spells(spells)

    @property
    def _ran(self) -> bool:
        return any(own is not None for own in self._spells)

    def _mean(self, k: int, effect: TensorVariable, designs: dict[Term, Design]) -> TensorVariable:
        """Give an effect's typical value, from those of its summands for which that is cheap."""
        parts = []
        for part in summands(unroll_products([effect], np.inf)[0]):
            terms = terms_in([part])
            if (blank := term_of(part)) in designs:
                parts.append(designs[blank].mean(self._sample([k], self._terms(blank.label))))
            elif not terms:
                parts.append(part)
            elif blanks_in([part]) or any(x.kind == "index" for x in terms):
                continue
            elif not any(map(is_input, ancestors([part]))):
                parts.append(log_mean(part, self._sample([k], terms)))
            elif all(is_affine(part, term) for term in terms):
                sample = self._sample([k], terms)
                means = {x: pt.constant(sample.information @ sample.value(x)) for x in terms}
                parts += substitute([part], means)
        return total(parts)

    def _clock(self, k: int, variables: Variables) -> Clock:
        clock = self._process.clocks[k]
        baseline, blanks = clock.baseline, blanks_in(clock.baseline.expressions(), "default")
        scale = clock.time_scale if isinstance(clock.time_scale, Memory) else None
        parts: list[Parameterised] = [baseline, *([scale] if scale else [])]
        others = {name: x for part in parts for name, x in part.parameters.items()}
        centred = sets_level(blanks)
        others |= {f"kept_{name}": x for name, x in clock.age_kept.parameters.items()}
        parts.append(clock.age_kept)
        designs = self._designs(clock.parameters | others, variables, centred)
        if blanks_in(clock.expressions()):
            variables.describe(_definition(clock), self._data.axis.unit)
        typical = self._typical(k)
        if centred:
            typical = typical.without(*(self._mean(k, clock[name], designs) for name in EFFECTS))
        values = {blank: x for part in parts for blank, x in _plain(designs, part).items()}
        if isinstance(baseline, BasisHazard) and blanks:
            # Knots cover all the ages at which anyone may be at risk.
            whole = replace(self._typical(k, everyone=True), log_rate=typical.log_rate)
            baseline = smoothed(baseline, whole, variables)
        else:
            baseline = baseline.mapped(filling(values | filled(blanks, typical, variables)))
        result = clock.with_baseline(baseline)
        if scale:
            values |= filled(blanks_in(scale.expressions(), "default"), typical, variables)
            result.time_scale = scale.mapped(filling(values))
        values |= filled(blanks_in(clock.age_kept.expressions(), "default"), typical, variables)
        result.age_kept = clock.age_kept.mapped(filling(values))
        result.parameters, result.formulas = {}, {}
        for name, effect in clock.parameters.items():
            result.parameters[name], result.formulas[name] = self._effect(
                k, effect, designs, centred
            )
        if self._is_observed and isinstance(baseline, PiecewiseConstant):
            # The likelihood jumps whenever the age at an event passes a break, which stalls NUTS.
            variables.keep_from_nuts(_decides_age(result) - _decides_age(clock))
        return result.with_baseline(baseline)

    def _effect(
        self, k: int, effect: TensorVariable, designs: dict[Term, Design], centred: bool
    ) -> tuple[TensorVariable, Formulas]:
        """Fill in an effect. Only a formula that is simply added to it holds log ratios."""
        values, found = {}, Formulas()
        for blank in blanks_in([effect]):
            is_added, terms = _is_added(blank, effect), self._terms(blank.label)
            values[blank] = designs[blank].expression(centred and is_added, is_added)
            ratios = designs[blank].ratios(self._sample([k], terms)) if is_added else ()
            found = Formulas(found.coefficients + ratios, (*found.terms, *terms))
        return filling(values)(effect), found


def _decides_age(clock: Clock) -> set[Variable]:
    """Find all that decides the age at which a clock's baseline is read."""
    expressions = [clock["log_time_ratio"], *clock.age_kept.expressions()]
    if isinstance(clock.time_scale, Memory):
        expressions += clock.time_scale.expressions()
    return set(ancestors(expressions))


def _is_added(blank: Term, effect: TensorVariable) -> bool:
    """Tell whether a formula is one of an effect's summands, and in no other."""
    uses = [part for part in summands(effect) if blank in terms_in([part])]
    return len(uses) == 1 and term_of(uses[0]) == blank


def _plain(designs: dict[Term, Design], part: Parameterised) -> dict[Term, TensorVariable]:
    """Give the formulas in some parameters as they are written, with no centring."""
    blanks = blanks_in(part.expressions(), "formula")
    return {blank: designs[blank].expression(False, False) for blank in blanks}
