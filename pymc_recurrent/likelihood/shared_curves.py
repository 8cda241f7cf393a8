"""Find spells whose hazards are multiples of a few curves in time, and integrate along those.

A curve is known at the nodes of its panels. A spell's integral is then a fixed sum of those
heights: that of the polynomial through them.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.polynomial import legendre
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks import Clock
from pymc_recurrent.data.rows import changes, ranks, timeline_key
from pymc_recurrent.graph.expressions import summands
from pymc_recurrent.graph.terms import AGE, TIME, scalar_terms, terms_in
from pymc_recurrent.kernels.quadrature_rules import gauss_legendre
from pymc_recurrent.likelihood.groups import SpellGroups

FEWEST_SHARING = 30
"""Spells to a curve, on average."""


class Curves(NamedTuple):
    """The hazard of each spell is exp(`log_ratio`) times that of its `curve`.

    Each curve is one of the spells in `groups`, under a `clock` with the rest of the hazard ratio.
    """

    clock: Clock
    groups: SpellGroups
    curve: np.ndarray
    log_ratio: Any


def shared_curves(clock: Clock, groups: SpellGroups) -> Curves | None:
    """Find them, if age is time and few covariate patterns bear on the hazard's shape."""
    spells = groups.spells
    if clock.memory or clock.age_kept or spells.zero.any() or not clock.hazard.regular_at_zero:
        return None
    parts = summands(clock["log_hr"])
    timed = [x for x in parts if TIME in terms_in([x])]
    clock = clock.with_effect(sum(timed, pt.constant(np.float64(0))))
    shaping = [x for x in clock.terms if x not in (AGE, TIME)]
    if any(x.kind not in ("col", "cols", "index") for x in shaping):
        return None
    values = np.column_stack([np.zeros(len(spells)), *map(spells.value, scalar_terms(shaping))])
    _, first, curve = np.unique(values, axis=0, return_index=True, return_inverse=True)
    if len(first) * FEWEST_SHARING > len(spells):
        return None
    order = np.lexsort((spells.start, curve))
    reached = np.maximum.accumulate(timeline_key(curve, spells.stop)[order]).imag
    begins = changes(curve[order])
    # Where no spell runs, the hazard need not even be valid.
    if (~begins & (spells.start[order] > np.roll(reached, 1))).any():
        return None
    whole = replace(
        spells[first], start=spells.start[order][begins], stop=reached[np.roll(begins, -1)]
    )
    if not whole.width.all():
        return None
    each = np.arange(len(first))
    log_ratio = groups.lifter({}, groups.group)(
        sum((x for x in parts if x not in timed), pt.constant(np.float64(0)))
    )
    return Curves(clock, SpellGroups(whole, each, 0 * each + 1, clock["log_hr"]), curve, log_ratio)


def along(
    curves: Curves, groups: SpellGroups, panels: np.ndarray, heights: Any, nodes: np.ndarray
) -> TensorVariable:
    """Integrate each spell, from the scaled `heights` at the `nodes` of the curves' panels."""
    spells, owner = groups.spells, panels[:, 0].astype(np.int64)
    offset = spells.start - curves.groups.spells.start[curves.curve]
    edges, highest = (
        timeline_key(owner, panels[:, 1]),
        np.searchsorted(owner, curves.curve, "right") - 1,
    )
    first = np.searchsorted(edges, timeline_key(curves.curve, offset), "right") - 1
    last = np.clip(
        np.searchsorted(edges, timeline_key(curves.curve, offset + spells.width)) - 1,
        first,
        highest,
    )
    spell = np.repeat(np.arange(len(first)), last - first + 1)
    panel = first[spell] + ranks(last - first + 1)
    begin, end = panels[panel, 1] - offset[spell], panels[panel, 2] - offset[spell]
    # Measured from the spell's start, so that a narrow spell keeps its width.
    low, high = (np.clip(x, 0, spells.width[spell]) for x in (begin, end))
    share, place = (high - low) / (end - begin), (low - begin) / (end - begin)
    points, weights = gauss_legendre(len(nodes) // 2)
    degree = len(nodes) - 1
    means = weights @ legendre.legvander(2 * (place[:, None] + share[:, None] * points) - 1, degree)
    design = share[:, None] * means @ np.linalg.inv(legendre.legvander(2 * nodes - 1, degree))
    # The panels that a spell covers whole need only their totals.
    is_whole = (begin >= 0) & (end <= spells.width[spell])
    totals = heights @ gauss_legendre(len(nodes))[1]
    result = pt.zeros(len(first), "float64")[spell[is_whole]].inc(totals[panel[is_whole]])
    partial = (heights[panel[~is_whole]] * design[~is_whole]).sum(1)
    return result[spell[~is_whole]].inc(partial) * pt.exp(curves.log_ratio)
