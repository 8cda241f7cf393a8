"""Simulate data from a process, outside any model."""

import warnings
from typing import Any

import numpy as np
import pymc as pm

from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import listing
from pymc_recurrent.observation import observe
from pymc_recurrent.priors import completed_for_one_draw
from pymc_recurrent.processes import Process
from pymc_recurrent.processes.specification import specify
from pymc_recurrent.simulation.first_reaction import CEILING
from pymc_recurrent.simulation.paths import MOST_EVENTS, PathSampler


def simulate(process: Process, data: EventData, random_seed: Any = None) -> EventData:
    """Simulate new events on the windows and covariates of some data.

    Parameters
    ----------
    process : Process
        Any model variables in it are drawn once from their priors, as are defaults.
    data : EventData
        Its events are ignored, except that a record which ends in an absorbing state is simulated
        to its ``follow_up``. Without one, that end is drawn from the most alike subjects who were
        still followed.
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
    specification, inputs = specify(completed_for_one_draw(process, data), data)
    observation, rng = observe(specification, data), np.random.default_rng(random_seed)
    sampler = PathSampler(observation.windows)
    values = pm.draw([*inputs], random_seed=rng, mode="FAST_COMPILE") if inputs else []
    out = sampler.draw(values, rng, MOST_EVENTS, most=MOST_EVENTS)
    if out.counts.sum() > MOST_EVENTS:
        raise ValueError(
            f"The simulation passed its limit of {MOST_EVENTS:,} events. Check the parameters "
            "against the unit of time, or simulate fewer subjects or shorter windows."
        )
    if out.exploded.any():
        warnings.warn(
            f"Subjects {listing(data.subjects[out.exploded])} exploded, and were stopped at the "
            f"ceiling of {CEILING:,} events. Their paths are incomplete: see the result's "
            "`exploded`.",
            stacklevel=2,
        )
    return observation.seen(out)
