"""Where the subjects of a curve start: when, and in which state."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.likelihood.unseen import chances_at_entry, first_chances
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.posterior.scenarios import same_records
from pymc_recurrent.simulation.branches import first_branches
from pymc_recurrent.simulation.timeline import Timeline


def _from_first_chances(fit: Fit, since: float, span: float) -> Timeline:
    """Start each subject in each first state, with the chance that ``initial`` gives it."""
    rows = fit.data.rows
    if since and not ((rows.start[rows.first] == since) | (rows.stop[rows.last] == 0)).all():
        raise ValueError(
            "The chances in initial are for the start, and not for since=. Pass state=."
        )
    data, branches = first_branches(
        fit.specification, fit.data, chances_at_entry if since else first_chances
    )
    states, none = data.rows.state[data.rows.first], np.zeros(len(data.subjects), bool)
    timeline = Timeline.anew(fit.specification, data, states, since, since + span, none)
    return replace(timeline, branches=branches)


def start(fit: Fit, since: float, state: Any, span: float, by: str | None) -> Timeline:
    """Open the `span` after `since` for each subject, who enters `state` then, or its own."""
    fit.check_ends()
    data, structure = fit.data, fit.specification.structure
    has_chances = state is None and "initial" in structure.chances
    if has_chances and (data.seen is not None or structure.recorded_states(data) is None):
        return _from_first_chances(fit, since, span)
    if state is None:
        pooled = by not in ("subject", data.covariates.subject_column)
        is_cohort = pooled and same_records(data, fit.fitted)
        windows = data if data.seen is None else fit.observation.at_risk.data
        states = structure.states_at(windows, since, is_cohort)
    elif (code := find([state], structure.states)[0]) < 0:
        raise ValueError(
            f"The process has no state {state!r}. {suggestion(state, structure.states)}"
        )
    else:
        states = np.full(len(data.subjects), code)
    keeps_index = (data.rows.start[data.rows.first] == 0) & (since == 0) & (state is None)
    keeps_index &= data.enrolment.index_event != ""
    timeline = Timeline.anew(fit.specification, data, states, since, since + span, keeps_index)
    if state is not None and (timeline.state != states).any():
        raise ValueError(
            f"The rules decide where a subject starts, and it is not in {state!r}. Leave out "
            "state=, or build the model with rules whose start() sets up that state."
        )
    return timeline
