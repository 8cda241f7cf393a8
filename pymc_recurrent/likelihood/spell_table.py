"""The spells that the likelihood sums over, as a table for people to read."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import ancestors

from pymc_recurrent.clocks import Clock
from pymc_recurrent.clocks.time_scales import CALENDAR
from pymc_recurrent.data import EventData
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.graph.expressions import UNCOMPILED, double_precision, is_input
from pymc_recurrent.graph.terms import HISTORY_KINDS, Term
from pymc_recurrent.likelihood.lifted_memory import LiftedMemory
from pymc_recurrent.priors import outlined
from pymc_recurrent.processes import Process
from pymc_recurrent.processes.specification import specify
from pymc_recurrent.replay.history import History
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.spells import Spells


def _heading(term: Term) -> str:
    if term.kind in HISTORY_KINDS and term.label:
        return f"{term.kind}_{term.label}"
    return {"col": term.label, "index": f"index_{term.label}"}.get(term.kind, term.kind)


@double_precision()
def _added_ages(clock: Clock, own: Spells) -> np.ndarray:
    """Give what a memory adds to each spell's ages, or NaN where that is learned."""
    unknown = pt.constant(np.float64(np.nan))
    blanked = clock.mapped(lambda x: unknown if any(map(is_input, ancestors([x]))) else x)
    with np.errstate(all="ignore"):
        added = pt.as_tensor_variable(LiftedMemory(blanked, own).added_age(own))
        return added.eval(mode=UNCOMPILED)


def _is_unknown(history: History, own: Spells) -> np.ndarray:
    """Mark the spells whose age the data do not give. No hazard reads those."""
    structure, entry, enrolment = history.structure, history.entry, history.data.enrolment
    subject, anything = own.subject, np.ones(len(structure.events), bool)
    unknown = history.periods.first[own.period] == history.rows.first[subject]
    unknown &= (entry.has_past & ~enrolment.restarted)[subject]
    unknown &= ~entry.from_zero[subject, own.timer] & (structure.scale[own.timer] != CALENDAR)
    is_dated = unknown & np.isfinite(enrolment.last_event)[subject]
    for state in np.unique(entry.state[subject[is_dated]]):
        restarted = structure.past(state, anything, NO_EVENT).restarted_last[own.timer]
        unknown &= ~(is_dated & (entry.state[subject] == state) & restarted)
    return unknown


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
        ``fired``, any ``state``, and the terms that each clock reads. With a `VirtualAge` or
        ``age_kept``, the column ``age_is_learned`` marks the ages that depend on a variable.
        Those are NaN, as are ages that the data do not give and no hazard needs.

    Examples
    --------
    >>> pr.spells(pr.GapTime(pr.Weibull(2, 4)), pr.EventData.from_times([2, 5], end=6))
       subject  clock  start  stop  age_in  age_out  fired
    0        0  event    0.0   2.0     0.0      2.0   True
    1        0  event    2.0   5.0     0.0      3.0   True
    2        0  event    5.0   6.0     0.0      1.0  False
    """
    specification = specify(outlined(process, data), data)[0]
    if not specification.structure.is_seen_whole(data):
        raise ValueError(
            "Spells need every event, its time and the first state. See data.to_frame()."
        )
    structure, frames = replace(specification.structure, true_ages=True), []
    replay = Replay(specification.with_structure(structure), data)
    for clock, own in zip(structure.clocks, replay.spells, strict=True):
        added = virtual = _added_ages(clock, own)
        if clock.hazard.ageless:
            added = np.where(_is_unknown(replay.history, own), np.nan, virtual)
        table = {
            "subject": data.subjects[own.subject],
            "clock": np.array(structure.events)[own.event],
            "start": own.start,
            "stop": own.stop,
            "age_in": own.age_in + added,
            "age_out": own.age_out + added,
            "fired": own.fired,
        }
        if any(other.has_added_age for other in structure.clocks):
            table["age_is_learned"] = np.isnan(virtual)
        if structure.states:
            table["state"] = np.array(structure.states)[replay.history.walk.state[own.row]]
        for term in own.terms:
            name = _heading(term)
            table[f"{name}_covariate" if name in table else name] = own.value(term)
        frames.append(pd.DataFrame(table, index=own.row))
    return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
