"""Refuse spells that a hazard cannot score."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors

from pymc_recurrent.data.problems import Problems
from pymc_recurrent.expressions import UNCOMPILED, describe, substitute
from pymc_recurrent.hazards import Custom
from pymc_recurrent.lifting import Lifter
from pymc_recurrent.processes.clock import Clock
from pymc_recurrent.processes.specification import lookups
from pymc_recurrent.processes.spells import Spells
from pymc_recurrent.terms import AGE, TIME, term_of, terms_in


def _regular_at_zero(clock: Clock, spells: Spells) -> bool:
    specification = spells.history.replay.specification
    if not isinstance(clock.hazard, Custom):
        return clock.hazard.regular_at_zero
    lift = Lifter(spells.value, {TIME: spells.stop})
    at_zero = lift(clock.hazard.log_hazard(pt.constant(np.float64(0))))
    for probe in specification.probes.guessed or specification.probes.drawn:
        values = dict(zip(specification.inputs, map(pt.constant, probe), strict=True))
        with np.errstate(all="ignore"):
            if np.isfinite(substitute([at_zero], values)[0].eval(mode=UNCOMPILED)).all():
                return True
    return False


def check_spells(clock: Clock, spells: Spells, problems: Problems) -> None:
    """Note events at age 0 that have no finite intensity, and indices that run out of range."""
    events = spells.history.replay.specification.wiring.events
    instant = spells.fired & (spells.stop <= spells.zero)
    if instant.any() and not clock.virtual_age and not _regular_at_zero(clock, spells[instant]):
        problems.add(
            "event at age 0",
            instant,
            spells.subject,
            lambda i: (
                f"has event {events[spells.event[i]]!r} at time {spells.stop[i]} after a gap of 0, "
                f"where the hazard {clock.hazard} is 0 or infinite"
            ),
            'Read tied events with ties="merge", or ties="spread" and resolution=. '
            "If the event ends a dead time, shorten the delay.",
        )
    inputs = set(spells.history.replay.specification.inputs)
    for table, axis, index in lookups(list(clock.expressions())):
        term, length = term_of(index), table.type.shape[axis]
        known = inputs.isdisjoint(ancestors([index])) and AGE not in terms_in([index])
        if length is None or not known or (term and term.kind == "index") or not len(spells):
            continue
        middle = (spells.start + spells.stop) / 2
        values = Lifter(spells.value, {TIME: middle})(index).eval(mode=UNCOMPILED)
        problems.add(
            "index out of range",
            (values >= length) | (values < -length),
            spells.subject,
            lambda i, index=index, values=values, length=length: (  # type: ignore[misc]
                f"has {describe(index)} = {values[i]} at time {spells.start[i]}, "
                f"as an index into only {length} values"
            ),
            f"Cap it, as in x[pt.minimum(pr.count(), {length - 1})], or give more values.",
        )
