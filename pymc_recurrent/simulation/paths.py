"""Simulate whole paths, and write them as `EventData`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

from pymc_recurrent.clocks.states import walk_states
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import listing
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.processes import Process
from pymc_recurrent.processes.specification import specify
from pymc_recurrent.replay.replay import replay
from pymc_recurrent.simulation.frailty import Frailties
from pymc_recurrent.simulation.kernel import CEILING
from pymc_recurrent.simulation.plan import Output, Plan
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline

MOST_EVENTS = 20_000_000
"""The most events that one simulation returns."""


class PathSampler:
    """Draws one independent path for each subject of a timeline."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._simulator, self._frailties = Simulator(timeline), Frailties(timeline)

    def draw(
        self,
        values: Sequence[np.ndarray],
        rng: np.random.Generator,
        capacity: int,
        most: int = 2**62,
    ) -> Output:
        """Simulate, keeping the times of up to `capacity` events and giving up after `most`."""
        seed = rng.integers(2**63, dtype=np.uint64)
        multiplier = self._frailties.multipliers(values, rng)
        self._simulator.load(values)
        return self._simulator.run(Plan(seed, 1, multiplier, most), capacity)


def with_events(
    timeline: Timeline, row: np.ndarray, time: np.ndarray, event: np.ndarray
) -> EventData:
    """Put events into the open rows of a timeline, and end each record where its path ends."""
    specification, windows = timeline.specification, timeline.data
    structure, rows = specification.structure, windows.rows.cut(row, time, event)
    enrolment = replace(
        windows.enrolment,
        follow_up=windows.rows.stop[windows.rows.last],
        planned_end=np.zeros(len(windows.subjects), bool),
    )
    data = replace(windows, rows=rows, states=(), enrolment=enrolment)
    if structure.ruled:
        replayed = replay(specification, data)
        state, over = replayed.state, replayed.over
    elif structure.states:
        state = walk_states(rows.offsets, rows.event, structure.target, timeline.entry.state)[0]
        over = structure.absorbing[state]
    else:
        return data
    over[rows.first] = False
    rows = replace(rows, state=np.maximum(state, 0))[~over | (rows.event != NO_EVENT)]
    return replace(data, rows=rows, states=structure.states)


def simulate(process: Process, data: EventData, random_seed: Any = None) -> EventData:
    """Simulate new events on the windows and covariates of some data.

    Parameters
    ----------
    process : Process
        Any model variables in it are drawn once from their priors.
    data : EventData
        Its events are ignored, except that a record which ends in an absorbing state is simulated
        to its ``follow_up``. Without one, that end is inferred from the censored records, or the
        call is refused if they do not show it.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    EventData

    Notes
    -----
    A subject is stopped at 1,000,000 events, with a warning, and listed in `EventData.exploded`.
    After three such subjects the ceiling is 10,000. More than 20,000,000 events in all are refused.

    Examples
    --------
    >>> windows = pr.EventData.from_times({"A": [], "B": []}, end=10)
    >>> pr.simulate(pr.GapTime(pr.Weibull(2, 4)), windows, random_seed=1).subjects.tolist()
    ['A', 'B']
    """
    specification, inputs = specify(process, data)
    rng, timeline = np.random.default_rng(random_seed), Timeline.afresh(specification, data)
    values = pm.draw([*inputs], random_seed=rng, mode="FAST_COMPILE") if inputs else []
    out = PathSampler(timeline).draw(values, rng, MOST_EVENTS, most=MOST_EVENTS)
    if out.counts.sum() > MOST_EVENTS:
        raise ValueError(
            f"The simulation passed its limit of {MOST_EVENTS:,} events. Check the parameters "
            "against the unit of time, or simulate fewer subjects or shorter windows."
        )
    rows = timeline.data.rows
    row = out.path if len(rows) == len(data.subjects) else rows.locate(out.path, out.time)
    result = with_events(timeline, row, out.time, out.event)
    if not out.exploded.any():
        return result
    warnings.warn(
        f"Subjects {listing(data.subjects[out.exploded])} exploded, and were stopped at the "
        f"ceiling of {CEILING:,} events. Their paths are incomplete: see the result's `exploded`.",
        stacklevel=2,
    )
    rows = result.rows
    stopped = out.time[np.cumsum(out.counts.sum(1)) - 1]
    rows = rows[~out.exploded[rows.subject] | (rows.stop <= stopped[rows.subject])]
    return replace(result, rows=rows, enrolment=replace(result.enrolment, exploded=out.exploded))
