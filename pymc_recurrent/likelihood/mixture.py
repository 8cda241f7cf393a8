"""The likelihood of a record as a weighted sum over the exact paths that could lie behind it."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.expressions import double_precision, log_of
from pymc_recurrent.graph.identities import finite_or_impossible
from pymc_recurrent.likelihood.exact import loglikelihood
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.likelihood.unseen import Inference, chances_at_entry, visit_weights
from pymc_recurrent.ops.log_sums import log_sums
from pymc_recurrent.replay.candidates import at_nodes
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.stories import Candidates, Record, Stories


def log_chances_seen(record: Record, paths: Candidates) -> Any:
    """Give the log of the chance of each one's first state, and of what its visits showed."""
    specification, data, stories = record.specification, record.data, paths.stories
    if not specification.structure.chances:
        return np.zeros(len(stories))
    if record.readings is None:
        return log_of(chances_at_entry(specification, data))[stories.owner, stories.first]
    path, visit, state = paths.visits
    logs = log_of(visit_weights(specification, data, record.readings))
    return add_up(logs[visit, state], path, len(stories))


def mixed(record: Record, paths: Candidates, logs: TensorVariable) -> Inference:
    """Add up each subject's candidates, from the log of the chance of each."""
    owner, readings = paths.stories.owner, record.readings
    total, weights = log_sums(logs, owner, len(record.data.subjects))
    at_visits = None
    if readings is not None:
        path, visit, state = paths.visits
        state = np.where(readings.entered[visit] < 0, state, readings.entered[visit])
        at_visits = pt.zeros(readings.allowed.shape, "float64")[visit, state].inc(weights[path])
    total = finite_or_impossible(total)
    return Inference(total, paths.data, owner, paths.final, weights, None, at_visits)


def _scored_at_nodes(record: Record, stories: Stories) -> tuple[Candidates, np.ndarray, Any]:
    """Give a whole path for each node of a fixed rule, with its story and its log chance."""
    paths, story, log_width = at_nodes(record, stories)
    logs = loglikelihood(Replay(record.specification, paths.data)) + log_width
    return paths, story, logs + log_chances_seen(record, paths)


@double_precision()
def over_candidates(record: Record) -> Inference:
    """Score a record by those paths."""
    paths, _, logs = _scored_at_nodes(record, record.stories())
    return mixed(record, paths, logs)


def shared_among_times(record: Record, stories: Stories, inference: Inference) -> Inference:
    """Share out each story's chance among those paths, for a future that depends on the time."""
    paths, story, logs = _scored_at_nodes(record, stories)
    chance, shares = inference.weights[story], log_sums(logs, story, len(stories))[1]
    return inference._replace(
        paths=paths.data,
        owner=paths.stories.owner,
        state=paths.final,
        # An impossible story has no shares.
        weights=pt.switch(chance > 0, chance * shares, chance),
    )
