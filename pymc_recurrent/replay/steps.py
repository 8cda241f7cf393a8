"""Cut the time between visits into steps, through which a Markov process has one generator.

Where hazards change smoothly, the steps are short, and each is taken in two halves.
"""

from typing import NamedTuple

import numpy as np

from pymc_recurrent.data.rows import ranks, timeline_key
from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.graph.terms import TIME
from pymc_recurrent.processes.kinds import is_stepwise
from pymc_recurrent.replay.replay import Replay

PER_GAP, PER_GAP_IN_TIME = 4, 12
"""Smooth steps in the median time between visits: for hazard families, and with `pr.time`."""
NEAR_ZERO = 24
"""Smooth steps from age 0, where a hazard may be infinite. They are even in its fourth root."""
MOST_STEPS = 20_000_000


class Steps(NamedTuple):
    """Stretches (start, stop] within a `row`, each on the way to a `visit`.

    A first visit has one step, of length 0. With `halved`, steps 2k and 2k + 1 are a pair.
    """

    visit: np.ndarray
    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    halved: bool

    @property
    def closing(self) -> np.ndarray:
        """The step that ends at each visit."""
        return np.flatnonzero(np.diff(self.visit, append=-1))


def zero_of(windows: Replay, timer: int) -> np.ndarray:
    """Give each subject's time at which a clock that never restarts had age 0."""
    since = windows.entry.since(timer)
    return 0 * since if windows.structure.clocks[timer].time_scale == "calendar" else since


def needs_short_steps(windows: Replay, moves: int) -> bool:
    """Tell whether the order of events inside a step matters. With a single move it cannot."""
    return moves > 1 and not all(map(is_stepwise, windows.structure.clocks))


def _split(steps: Steps, parts: np.ndarray, zero: np.ndarray, root: np.ndarray) -> Steps:
    """Cut each step into parts that are even in a `root` of the time since `zero`."""
    if parts.sum() > MOST_STEPS:
        raise ValueError(
            f"Smooth hazards on these visits would take {parts.sum():,} steps, and the limit is "
            f"{MOST_STEPS:,}. Use pr.PiecewiseConstant, or fewer subjects."
        )
    own, rank = np.repeat(np.arange(len(parts)), parts), ranks(parts)
    low, high = ((x - zero)[own] ** (1 / root[own]) for x in (steps.start, steps.stop))
    inner = zero[own] + (low + (high - low) * rank / parts[own]) ** root[own]
    start = np.where(rank == 0, steps.start[own], np.clip(inner, steps.start[own], steps.stop[own]))
    stop = np.where(rank == parts[own] - 1, steps.stop[own], np.roll(start, -1))
    return Steps(steps.visit[own], steps.row[own], start, stop, steps.halved)


def _shortened(steps: Steps, windows: Replay, visits: Visits) -> Steps:
    clocks, subject = windows.structure.clocks, visits.subject[steps.visit]
    gaps = np.diff(visits.time)[~visits.first[1:]]
    per_gap = PER_GAP_IN_TIME if any(TIME in clock.terms for clock in clocks) else PER_GAP
    longest = np.median(gaps[gaps > 0]) / per_gap if gaps.any() else 1.0
    singular = [k for k, x in enumerate(clocks) if not x.hazard.regular_at_zero or TIME in x.terms]
    if singular:
        zero = np.max([zero_of(windows, k) for k in singular], axis=0)[subject]
        ratio = (steps.start - zero) / np.where(steps.stop > zero, steps.stop - zero, np.inf)
        parts = np.where(steps.stop > steps.start, np.ceil(NEAR_ZERO * (1 - ratio**0.25)), 1)
        steps = _split(steps, np.maximum(parts, 1).astype(int), zero, np.full(len(zero), 4.0))
    parts = np.maximum(np.ceil((steps.stop - steps.start) / longest), 1).astype(int)
    steps = _split(steps, parts, steps.start, np.ones(len(parts)))
    size = len(steps.visit)
    return _split(steps, np.full(size, 2), steps.start, np.ones(size))._replace(halved=True)


def steps_of(windows: Replay, visits: Visits, moves: int) -> Steps:
    """Cut at each visit, at each change of covariates, and at each break of a hazard."""
    rows, everyone = windows.data.rows, np.arange(len(windows.data.subjects))
    cuts = [(visits.subject, visits.time)] + [
        (everyone, zero_of(windows, timer) + age)
        for timer, clock in enumerate(windows.structure.clocks)
        for age in clock.hazard.breaks
    ]
    pieces = rows.cut_at(*map(np.concatenate, zip(*cuts, strict=True)))
    pieces = pieces[pieces.stop > pieces.start]
    visit = np.searchsorted(
        timeline_key(visits.subject, visits.time), timeline_key(pieces.subject, pieces.stop)
    )
    instant = np.setdiff1d(np.arange(len(visits.time)), visit)
    order = np.argsort(visit := np.append(visit, instant), kind="stable")
    start, stop = (np.append(x, visits.time[instant])[order] for x in (pieces.start, pieces.stop))
    subject = visits.subject[visit[order]]
    row = np.maximum(rows.locate(subject, stop), rows.first[subject])
    steps = Steps(visit[order], row, start, stop, False)
    return _shortened(steps, windows, visits) if needs_short_steps(windows, moves) else steps
