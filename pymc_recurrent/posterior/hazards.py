"""Each clock's hazard as a function of its age."""

from typing import Any

import numpy as np

from pymc_recurrent.data.times import as_times
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.processes.columns import scalar_terms
from pymc_recurrent.processes.replay import replay
from pymc_recurrent.processes.spells import all_spells
from pymc_recurrent.simulation import interpreter as vm
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline
from pymc_recurrent.terms import terms_in

POINTS, MOST_SUBJECTS = 100, 200


def hazard_curves(
    fit: Fit, clocks: np.ndarray, ages: Any, group: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Give for each clock some ages, and its mean hazard there by draw and group of subjects."""
    specification, rows = fit.specification, fit.data.rows
    timeline, spells = (
        Timeline.observed(specification, fit.data),
        all_spells(replay(specification, fit.data)),
    )
    terms, requests = scalar_terms(terms_in(specification.expressions())), []
    for clock in clocks:
        own, values = spells[clock], timeline.schedule.values[rows.first]
        subjects, first = np.unique(own.subject, return_index=True)
        read = [i for i, term in enumerate(terms) if term in own.terms]
        for i in read:
            values[subjects, i] = own[first].value(terms[i])
        known = np.isfinite(values[:, read]).all(1)
        members = [np.flatnonzero(known & (group == k)) for k in range(group.max() + 1)]
        oldest = own.age_out.max(initial=0) or fit.fitted.rows.stop.max()
        x = (
            np.linspace(0, oldest, POINTS + 1)[1:]
            if ages is None
            else np.sort(as_times(ages, "ages"))
        )
        samples = [values[who[:: len(who) // MOST_SUBJECTS + 1]] for who in members]
        requests.append((x, [np.unique(sample, axis=0, return_counts=True) for sample in samples]))

    results = [(x, np.full((fit.size, len(groups), len(x)), np.nan)) for x, groups in requests]
    simulator = Simulator(timeline)
    for draw, inputs in fit.each("hazards"):
        simulator.load(inputs)
        for clock, (x, groups), (_, result) in zip(clocks, requests, results, strict=True):
            for k, (values, repeats) in enumerate(groups):
                if len(values):
                    hazard = np.exp(simulator.evaluate(clock, vm.LOG_HAZARD, values, x))
                    result[draw, k] = (
                        repeats
                        @ (hazard * simulator.evaluate(clock, vm.RATIO, values))
                        / repeats.sum()
                    )
    return results
