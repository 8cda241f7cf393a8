"""Each clock's hazard as a function of its age."""

from typing import Any

import numpy as np

from pymc_recurrent.data.times import as_times
from pymc_recurrent.graph.terms import scalar_terms, terms_in
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.simulation import registers as reg
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline

POINTS = 100


def hazard_curves(
    fit: Fit, clocks: np.ndarray, ages: Any, group: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Give for each clock some ages, and its mean hazard there by draw and group.

    `group` is by row. A subject counts in each of its groups, with its first covariates there.
    """
    specification, rows, size = fit.specification, fit.data.rows, group.max() + 1
    timeline, spells = Timeline.observed(fit.observation.at_risk), fit.observation.at_risk.spells
    terms, requests, cell = specification.row_terms, [], rows.subject * np.int64(size) + group
    cells, first_row = np.unique(cell, return_index=True)
    group = cells % size
    for clock in clocks:
        own, values = spells[clock], timeline.arrays.values[first_row]
        ran, first = np.unique(cell[own.row], return_index=True)
        read = [i for i, term in enumerate(terms) if term in own.terms]
        for i in read:
            values[np.searchsorted(cells, ran), i] = own[first].value(terms[i])
        known = np.isfinite(values[:, read]).all(1)
        members = [np.flatnonzero(known & (group == k)) for k in range(size)]
        oldest = own.age_out.max(initial=0) or fit.fitted.rows.stop.max()
        x = (
            np.linspace(0, oldest, POINTS + 1)[1:]
            if ages is None
            else np.sort(as_times(ages, "ages"))
        )
        # Subjects who differ only in their hazard ratio share one curve.
        hazard = specification.clocks[clock]
        shaping = scalar_terms(
            hazard.terms if hazard.needs_quadrature else terms_in(hazard.hazard.expressions())
        )
        shape = np.column_stack([0 * group, values[:, [term in shaping for term in terms]]])
        parts = []
        for who in members:
            _, first, kind = np.unique(shape[who], axis=0, return_index=True, return_inverse=True)
            parts.append((values[who], first, kind))
        requests.append((x, parts))

    results = [(x, np.full((fit.size, len(groups), len(x)), np.nan)) for x, groups in requests]
    simulator = Simulator(timeline)
    for draw, inputs in fit.each("hazards"):
        simulator.load(inputs)
        for clock, (x, groups), (_, result) in zip(clocks, requests, results, strict=True):
            for k, (values, first, kind) in enumerate(groups):
                if len(values):
                    curves = np.exp(simulator.evaluate(clock, reg.LOG_HAZARD, values[first], x))
                    ratios = simulator.evaluate(clock, reg.RATIO, values)[:, 0]
                    result[draw, k] = np.bincount(kind, ratios) @ curves / len(values)
    return results
