"""Score many clocks of one form as a single clock, whose parameters are indexed."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from pymc_recurrent import hazards, shortcuts
from pymc_recurrent.clocks import Clock
from pymc_recurrent.graph.alike import MANY, is_same, parts_of, stacked
from pymc_recurrent.graph.expressions import substitute
from pymc_recurrent.graph.terms import CLOCK
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.spells import Spells

PLAIN = {
    hazards.Exponential, hazards.Gamma, hazards.GeneralizedGamma, hazards.Gompertz,
    hazards.LogLogistic, hazards.LogNormal, hazards.Weibull,
}  # fmt: skip
"""The families whose objects hold nothing but their parameters."""


def _merged(clocks: list[Clock], spells: list[Spells]) -> tuple[Clock, Spells]:
    expressions = list(clocks[0].expressions())
    columns = zip(*(parts_of(list(clock.expressions()))[1] for clock in clocks), strict=True)
    member = np.zeros(len(spells[0].history.structure.clocks), np.int64)
    member[[own.history.structure.clock[own.timer[0]] for own in spells]] = range(len(spells))
    indexed = {
        own[0]: stacked(own)[member][CLOCK.variable()]
        for own in columns
        if not all(is_same(x, own[0]) for x in own)
    }
    swap = dict(zip(expressions, substitute(expressions, indexed), strict=True))
    arrays: dict[str, Any] = {
        field.name: np.concatenate([getattr(own, field.name) for own in spells])
        for field in fields(Spells)[3:]
    }
    joined = replace(spells[0], terms=[*spells[0].terms, CLOCK], **arrays)
    return clocks[0].mapped(swap.__getitem__), joined[np.argsort(joined.period, kind="stable")]


def merged_clocks(replay: Replay, shared: np.ndarray) -> Iterator[tuple[Clock, Spells]]:
    """List the clocks with their spells. Those that fire to end a `shared` row stay apart."""
    clocks, power = replay.structure.clocks, replay.specification.power
    if len(clocks) < MANY or not shortcuts.allowed():
        yield from zip(clocks, replay.spells, strict=True)
        return
    kinds: dict[Hashable, list[int]] = defaultdict(list)
    for k, (clock, spells) in enumerate(zip(clocks, replay.spells, strict=True)):
        kind: Any = k
        is_plain = type(clock.hazard) in PLAIN and not (
            clock.has_added_age or clock.needs_quadrature
        )
        if is_plain and len(spells) and not shared[spells.last_row[spells.fired]].any():
            kind = (
                type(clock.hazard),
                power[spells.event[0]],
                parts_of(list(clock.expressions()))[0],
            )
        kinds[kind].append(k)
    for members in kinds.values():
        own, their = [clocks[k] for k in members], [replay.spells[k] for k in members]
        yield from [_merged(own, their)] if len(members) >= MANY else zip(own, their, strict=True)
