"""The spells that the likelihood sums over, as a table for people to read."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import ancestors

from pymc_recurrent.clocks.past import Past
from pymc_recurrent.clocks.structure import CALENDAR
from pymc_recurrent.data import EventData
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.graph.expressions import UNCOMPILED, double_precision
from pymc_recurrent.graph.terms import Term
from pymc_recurrent.likelihood.memory import Memory
from pymc_recurrent.processes import Clock, Process
from pymc_recurrent.processes.specification import specify
from pymc_recurrent.replay.replay import replay
from pymc_recurrent.replay.spells import Spells, all_spells


def _heading(term: Term) -> str:
    if term.kind == "count" and term.label:
        return f"count_{term.label}"
    return {"col": term.label, "index": f"index_{term.label}"}.get(term.kind, term.kind)


@double_precision()
def _virtual_ages(clock: Clock, own: Spells) -> np.ndarray:
    """Give what earlier repairs add to each spell's ages, or NaN where that is learned."""
    inputs = set(own.history.replay.specification.inputs)
    unknown = pt.constant(np.float64(np.nan))
    blanked = clock.mapped(lambda x: x if inputs.isdisjoint(ancestors([x])) else unknown)
    with np.errstate(all="ignore"):
        return pt.as_tensor_variable(Memory(blanked, clock.hazard, own).age(own)).eval(
            mode=UNCOMPILED
        )


def _is_unknown(own: Spells) -> np.ndarray:
    """Mark the spells whose age the data do not give. No hazard reads those."""
    replayed, subject = own.history.replay, own.subject
    structure, entry, enrolment = (
        replayed.specification.structure,
        replayed.entry,
        replayed.data.enrolment,
    )
    doubtful = replayed.periods.first[own.period] == own.history.rows.first[subject]
    doubtful &= (entry.has_past & ~enrolment.restarted)[subject] & ~entry.from_zero[
        subject, own.timer
    ]
    doubtful &= (structure.scale[own.timer] != CALENDAR) & (not structure.ruled)
    is_dated = doubtful & np.isfinite(enrolment.last_event)[subject]
    for state, timer in set(zip(entry.state[subject[is_dated]], own.timer[is_dated], strict=True)):
        if Past.of(structure, state, np.ones(len(structure.events), bool), NO_EVENT).restarted_last(
            timer
        ):
            doubtful &= ~(is_dated & (entry.state[subject] == state) & (own.timer == timer))
    return doubtful


def spells(process: Process, data: EventData) -> pd.DataFrame:
    """Show the spells that the likelihood sums over, for auditing a model by eye.

    Parameters
    ----------
    process : Process
    data : EventData

    Returns
    -------
    pandas.DataFrame
        Columns ``subject``, ``clock`` (its event), ``start``, ``stop``, ``age_in``, ``age_out`` and
        ``fired``, any ``state``, and the terms that each clock reads. With a `VirtualAge`, the
        column ``age_is_learned`` marks the ages that depend on a variable. Those are NaN, as are
        ages that the data do not give and no hazard needs.

    Examples
    --------
    >>> pr.spells(pr.GapTime(pr.Weibull(2, 4)), pr.EventData.from_times([2, 5], end=6))
       subject  clock  start  stop  age_in  age_out  fired
    0        0  event    0.0   2.0     0.0      2.0   True
    1        0  event    2.0   5.0     0.0      3.0   True
    2        0  event    5.0   6.0     0.0      1.0  False
    """
    specification = specify(process, data)[0]
    structure, frames = replace(specification.structure, true_ages=True), []
    replayed = replay(replace(specification, structure=structure), data)
    for clock, own in zip(structure.clocks, all_spells(replayed), strict=True):
        virtual = _virtual_ages(clock, own)
        added = np.where(_is_unknown(own), np.nan, virtual) if clock.hazard.ageless else virtual
        table = {
            "subject": data.subjects[own.subject],
            "clock": np.array(structure.events)[own.event],
            "start": own.start,
            "stop": own.stop,
            "age_in": own.age_in + added,
            "age_out": own.age_out + added,
            "fired": own.fired,
        }
        if any(other.virtual_age for other in structure.clocks):
            table["age_is_learned"] = np.isnan(virtual)
        if structure.states:
            table["state"] = np.array(structure.states)[replayed.state[own.row]]
        for term in own.terms:
            name = _heading(term)
            table[f"{name}_covariate" if name in table else name] = own.value(term)
        frames.append(pd.DataFrame(table, index=own.row))
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
