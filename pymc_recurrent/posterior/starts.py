"""Where the subjects of a curve start: when, and in which state."""

from dataclasses import replace
from typing import Any

import numpy as np

from pymc_recurrent.clocks.structure import find
from pymc_recurrent.data.problems import Problems, suggestion
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.posterior.scenarios import same_records
from pymc_recurrent.replay.entry import entry_of
from pymc_recurrent.replay.replay import replay
from pymc_recurrent.simulation.timeline import Timeline


def start(fit: Fit, since: float, state: Any, span: float, by: str | None) -> Timeline:
    """Open the `span` after `since` for each subject, who enters `state` then, or its own."""
    data, structure = fit.data, fit.specification.structure
    code = None if state is None else int(find([state], structure.states)[0])
    if code is not None and code < 0:
        raise ValueError(
            f"The process has no state {state!r}. {suggestion(state, structure.states)}"
        )
    n, own = len(data.subjects), code is None
    states = np.full(n, code or 0) if structure.ruled or not own else _own_states(fit, since, by)
    keeps_index = (data.rows.start[data.rows.first] == 0) & (since == 0) & own
    keeps_index &= data.enrolment.index_event != ""
    timeline = Timeline.anew(fit.specification, data, states, since, since + span, keeps_index)
    if (
        structure.ruled
        and not own
        and (replay(fit.specification, timeline.data).final != code).any()
    ):
        raise ValueError(
            f"The rules decide where a subject starts, and it is not in {state!r}. Leave out "
            "state=, or build the model with rules whose start() sets up that state."
        )
    return timeline


def _own_states(fit: Fit, since: float, by: str | None) -> np.ndarray:
    """Give each subject's state at `since`, and refuse where neither it nor the process says."""
    data, structure, rows = fit.data, fit.specification.structure, fit.data.rows
    entry, passing = rows.start[rows.first], np.flatnonzero(~structure.absorbing)
    # Only the state is wanted, so an unknown past is no obstacle.
    restarted = data.enrolment.index_event == ""
    blank = replace(data.enrolment, last_event=entry, restarted=restarted, prior_events={})
    state = entry_of(fit.specification, replace(data, enrolment=blank)).state
    # A row of a plain table has no time of its own.
    known = (entry == since) | (rows.stop[rows.last] == 0)
    if len(passing) == 1:
        return np.where(known, state, passing[0])
    if since == 0:
        known |= (state == structure.initial) | (structure.reachable().sum(0) == 1)[state]
        # Of the fitted cohort as a whole, the process's own first state says how it began.
        whole = by not in ("subject", data.covariates.subject_column)
        if whole and (state == structure.initial).any() and same_records(data, fit.fitted):
            return np.where(known, state, structure.initial)
    problems = Problems(data.subjects)
    example = known.argmin()
    name, first = structure.states[state[example]], structure.states[max(structure.initial, 0)]
    problems.add(
        "unknown first state",
        ~known,
        None,
        lambda i: (
            f"enters at time {entry[i]:g} in state {structure.states[state[i]]!r}, which does not "
            f"give its state at time {since:g}"
        ),
        f"Say where all subjects start: since={entry[example]:g}, state={name!r} for such an "
        f"entry, or state={first!r}{f' with since={since:g}' if since else ''}. To carry on from "
        "the end of each record, use pr.forecast.",
    )
    problems.raise_if_any()
    return state
