"""Cut the time between visits into steps, through which no covariate or hazard jumps."""

from typing import NamedTuple

import numpy as np

from pymc_recurrent.data.rows import timeline_key
from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.replay.replay import Replay


class Steps(NamedTuple):
    """Stretches (start, stop] within a `row`, each on the way to a `visit`.

    A first visit has one step, of length 0.
    """

    visit: np.ndarray
    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @property
    def closing(self) -> np.ndarray:
        """The step that ends at each visit."""
        return np.flatnonzero(np.diff(self.visit, append=-1))


def zero_of(windows: Replay, timer: int) -> np.ndarray:
    """Give each subject's time at which a clock that never restarts had age 0."""
    since = windows.entry.since(timer)
    return 0 * since if windows.structure.clocks[timer].time_scale == "calendar" else since


def steps_of(windows: Replay, visits: Visits) -> Steps:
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
    return Steps(visit[order], row, start, stop)
