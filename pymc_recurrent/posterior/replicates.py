"""The observed events, and events simulated on the same windows, in one form."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.simulation.paths import MOST_EVENTS, PathSampler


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
    rows = fit.observation.observed.data.rows
    rows = rows[rows.event != NO_EVENT]
    return _events(fit, rows.subject, rows.event, rows.stop)


def replicated_events(fit: Fit) -> Iterator[Events]:
    """Simulate the data again at each draw, with new frailties, as a predictive draw does."""
    sampler = PathSampler(fit.observation.windows)
    for draw, values in fit.each("replicates"):
        out = sampler.draw(values, fit.rng(draw), MOST_EVENTS, MOST_EVENTS)
        if out.counts.sum() > MOST_EVENTS:
            raise ValueError(
                f"One replicate passed the limit of {MOST_EVENTS:,} events. Check the priors "
                "against the unit of time."
            )
        yield _events(fit, out.path, out.event, out.time)
