"""Each clock's hazard as a function of its age."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pymc_recurrent.data.rows import changes, timeline_key
from pymc_recurrent.data.times import as_times
from pymc_recurrent.graph.terms import scalar_terms, terms_in
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.replay.columns import Columns
from pymc_recurrent.replay.derived import follows_history
from pymc_recurrent.simulation import registers as reg
from pymc_recurrent.simulation.simulator import Simulator
from pymc_recurrent.simulation.timeline import Timeline

POINTS = 100


class _Stretch(NamedTuple):
    """Some ages through which the members of a group keep their covariates.

    Attributes
    ----------
    ages : slice
    members : ndarray of int
        Each one's covariates, as a row of the table of values.
    shapes, kind : ndarray of int
        The rows that give the hazard its distinct shapes, and each member's position among them.
    """

    group: int
    ages: slice
    members: np.ndarray
    shapes: np.ndarray
    kind: np.ndarray


def _covariates(
    fit: Fit, timeline: Timeline, clock: int, ages: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Follow the covariates along a clock's first run, for each subject in each of its groups.

    Give a table of values, each such pair's row of it by age, and each pair's group.
    """
    data, rows, terms = fit.data, fit.data.rows, fit.specification.row_terms
    spells = fit.observation.at_risk.spells[clock]
    cell = rows.subject * (group.max() + 1) + group
    cells, first_row = np.unique(cell, return_index=True)
    ran, first_spell = np.unique(cell[spells.row], return_index=True)
    ran, first = np.searchsorted(cells, ran), spells[first_spell]
    subject, start, zero = rows.subject[first_row], rows.start[first_row], np.zeros(len(cells))
    start[ran], zero[ran] = first.start, first.start - first.age_in
    values = timeline.arrays.values[first_row]
    read = [i for i, term in enumerate(terms) if term in spells.terms]
    for i in read:
        values[ran, i] = first.value(terms[i])

    # A subject who leaves a group keeps there the covariates that it left with.
    leaves = np.append(changes(cell)[1:] & ~changes(rows.subject)[1:], False) & (
        rows.stop > start[np.searchsorted(cells, cell)]
    )
    end = np.full(len(cells), np.inf)
    np.minimum.at(end, np.searchsorted(cells, cell[leaves]), rows.stop[leaves])
    last = rows.stop[rows.last]
    np.maximum.at(last, subject, np.minimum(zero + ages.max(), end))
    ahead = data.covariates.continued(rows, last)
    columns = Columns(fit.specification, replace(data, rows=ahead))
    fixed = follows_history(fit.specification, data)
    followed = [i for i in read if not columns.left_to_rules(terms[i]) and terms[i] not in fixed]
    varies = [i for i in followed if (changes(columns[terms[i]]) & ~changes(ahead.subject)).any()]
    place = np.arange(len(cells))[:, None]
    if varies:
        time = np.clip(zero[:, None] + ages, np.nextafter(start, np.inf)[:, None], end[:, None])
        wanted = timeline_key(np.repeat(subject, len(ages)), time.ravel())
        row = np.searchsorted(timeline_key(ahead.subject, ahead.start), wanted) - 1
        pairs, place = np.unique(row * len(cells) + place.repeat(len(ages)), return_inverse=True)
        row, values = pairs // len(cells), values[pairs % len(cells)]
        for i in varies:
            own = columns[terms[i]][row]
            is_known = np.isfinite(own) if terms[i].kind == "col" else own >= 0
            values[is_known, i] = own[is_known]
        place = place.reshape(len(cells), len(ages))
    known = np.isfinite(values[:, read]).all(1)[place].all(1)
    return values, place[known], group[first_row][known]


def _stretches(
    fit: Fit, clock: int, values: np.ndarray, place: np.ndarray, group: np.ndarray
) -> list[_Stretch]:
    """Cut the ages wherever a member's covariates change."""
    hazard, terms = fit.specification.clocks[clock], fit.specification.row_terms
    # Subjects who differ only in their hazard ratio share one curve.
    shaping = scalar_terms(
        hazard.terms if hazard.needs_quadrature else terms_in(hazard.hazard.expressions())
    )
    shape = np.column_stack([np.zeros(len(values)), values[:, [x in shaping for x in terms]]])
    shape = np.unique(shape, axis=0, return_inverse=True)[1]
    result = []
    for k in np.unique(group).tolist():
        own = place[group == k]
        begins = [0, *np.flatnonzero(np.diff(own).any(0)) + 1]
        for begin, end in zip(begins, [*begins[1:], None], strict=True):
            members = own[:, begin]
            _, first, kind = np.unique(shape[members], return_index=True, return_inverse=True)
            result.append(_Stretch(k, slice(begin, end), members, members[first], kind))
    return result


def hazard_curves(
    fit: Fit, clocks: np.ndarray, ages: Any, group: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Give for each clock some ages, and its mean hazard there by draw and group.

    `group` is by row. A subject counts in each of its groups.
    """
    timeline, spells = Timeline.observed(fit.observation.at_risk), fit.observation.at_risk.spells
    requests, results = [], []
    for clock in clocks:
        oldest = spells[clock].age_out.max(initial=0) or fit.fitted.rows.stop.max()
        x = np.linspace(0, oldest, POINTS + 1)[1:] if ages is None else as_times(ages, "ages")
        x = np.sort(x)
        values, *members = _covariates(fit, timeline, clock, x, group)
        requests.append((clock, values, _stretches(fit, clock, values, *members)))
        results.append((x, np.full((fit.size, group.max() + 1, len(x)), np.nan)))

    simulator = Simulator(timeline)
    for draw, inputs in fit.each("hazards"):
        simulator.load(inputs)
        for (clock, values, stretches), (x, result) in zip(requests, results, strict=True):
            ratios = simulator.evaluate(clock, reg.RATIO, values)[:, 0]
            for own in stretches:
                logs = simulator.evaluate(clock, reg.LOG_HAZARD, values[own.shapes], x[own.ages])
                weights = np.bincount(own.kind, ratios[own.members]) / len(own.members)
                result[draw, own.group, own.ages] = weights @ np.exp(logs)
    return results
