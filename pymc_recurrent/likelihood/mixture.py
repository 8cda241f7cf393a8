"""The likelihood of a record as a weighted sum over the exact paths that could lie behind it."""

import numpy as np
import pytensor.tensor as pt

from pymc_recurrent.data import EventData
from pymc_recurrent.graph.expressions import double_precision, is_finite, log_of
from pymc_recurrent.graph.identities import finite_or_impossible, held
from pymc_recurrent.likelihood.exact import loglikelihood
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.likelihood.unseen import Inference, chances_at_entry, visit_weights
from pymc_recurrent.ops.special import largest_in_runs
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.candidates import Candidates
from pymc_recurrent.replay.readings import Readings
from pymc_recurrent.replay.replay import Replay


@double_precision()
def over_candidates(
    specification: Specification,
    data: EventData,
    paths: Candidates,
    readings: Readings | None = None,
) -> Inference:
    """Add up the candidates' likelihoods, each times the chance of what was seen of it."""
    structure, owner, n = specification.structure, paths.owner, len(data.subjects)
    logs = loglikelihood(Replay(specification, paths.data)) + paths.log_width
    path, visit, state = paths.visits
    if readings is not None and structure.chances:
        logs += add_up(
            log_of(visit_weights(specification, data, readings))[visit, state], path, len(owner)
        )
    elif structure.chances:
        logs += log_of(chances_at_entry(specification, data))[owner, paths.first]
    peak = largest_in_runs(held(logs), owner)
    peak = pt.switch(is_finite(peak), peak, 0.0)
    shares = pt.exp(logs - peak[owner])
    totals = add_up(shares, owner, n)
    weights, at_visits = shares / totals[owner], None
    if readings is not None:
        state = np.where(readings.entered[visit] < 0, state, readings.entered[visit])
        at_visits = pt.zeros(readings.allowed.shape, "float64")[visit, state].inc(weights[path])
    total = finite_or_impossible(peak + log_of(totals))
    return Inference(total, paths.data, owner, paths.final, weights, None, at_visits)
