"""Where the subjects of a curve start: when, and in which state."""

from typing import Any

import numpy as np

from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.posterior.scenarios import same_records
from pymc_recurrent.simulation.timeline import Timeline


def start(fit: Fit, since: float, state: Any, span: float, by: str | None) -> Timeline:
    """Open the `span` after `since` for each subject, who enters `state` then, or its own."""
    data, structure = fit.data, fit.specification.structure
    if state is None:
        pooled = by not in ("subject", data.covariates.subject_column)
        states = structure.states_at(data, since, pooled and same_records(data, fit.fitted))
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
