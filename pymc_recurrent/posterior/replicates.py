"""The observed events, and events simulated on the same windows, in one form."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.data.sightings import require_exact_times
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.replay.history import event_codes
from pymc_recurrent.simulation.paths import MOST_EVENTS, Paths, PathSampler


class Events(NamedTuple):
    """Events by subject and time. A `gap` is the time since the subject's last event or entry."""

    subject: np.ndarray
    event: np.ndarray
    time: np.ndarray
    gap: np.ndarray


def _events(fit: Fit, subject: np.ndarray, event: np.ndarray, time: np.ndarray) -> Events:
    entry = fit.data.rows.start[fit.data.rows.first][subject]
    return Events(subject, event, time, time - np.where(changes(subject), entry, np.roll(time, 1)))


def observed_events(fit: Fit) -> Events:
    """List the events of the data."""
    require_exact_times(fit.data, "This check")
    rows = replace(fit.data.rows, event=event_codes(fit.specification.structure, fit.data))
    rows = rows[rows.event != NO_EVENT]
    return _events(fit, rows.subject, rows.event, rows.stop)


def replicated_paths(fit: Fit) -> Iterator[Paths]:
    """Simulate the data again at each draw, with new frailties, as a predictive draw does."""
    sampler = PathSampler(fit.observation.windows)
    for draw, values in fit.each("replicates"):
        out = sampler.draw(values, fit.rng(draw), MOST_EVENTS, MOST_EVENTS)
        if out.counts.sum() > MOST_EVENTS:
            raise ValueError(
                f"One replicate passed the limit of {MOST_EVENTS:,} events. Check the priors "
                "against the unit of time."
            )
        yield out


def replicated_events(fit: Fit) -> Iterator[Events]:
    """List the events of those paths that would be seen."""
    for paths in replicated_paths(fit):
        seen = ~fit.specification.structure.hidden[paths.event]
        yield _events(fit, paths.path[seen], paths.event[seen], paths.time[seen])
