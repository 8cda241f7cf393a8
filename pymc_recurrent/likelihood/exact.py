"""The log-likelihood of exactly observed paths, as its formula."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent import shortcuts
from pymc_recurrent.frailty import Frailty
from pymc_recurrent.frailty.numerical import Evidence
from pymc_recurrent.graph.expressions import double_precision
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.storage import stored_apart
from pymc_recurrent.likelihood.hazard_sums import BySubject, HazardSums
from pymc_recurrent.replay.replay import Replay, frail_counts

LEAST_EXPOSURE = 1e-100
"""It stands in for one that underflows. An event with no exposure may have an infinite marginal."""


@double_precision()
def loglikelihood(replay: Replay) -> TensorVariable:
    """Give each subject's log-likelihood, as a graph of the specification's placeholders.

    It is the sum of log h over the subject's events, less the integral H of its hazards. Those that
    a frailty u multiplies, to some power a, give instead

        log E[product over a of u**(a n) exp(-u**a H)],

    where n counts their events. If the subject had to survive until entry, H starts at time 0, and
    the log of the chance of that survival is subtracted.
    """
    hazards, frailty = HazardSums(replay), replay.specification.frailty
    result = hazards.log_at_events - hazards.integral
    if frailty and replay.before_entry:
        escaped = HazardSums(replay.before_entry).frail_integrals
        from_zero = list(map(pt.add, hazards.frail_integrals, escaped))
        result += _log_marginal(frailty, replay, from_zero)
        result -= _log_marginal(frailty, replay.before_entry, escaped)
    elif frailty:
        result += _log_marginal(frailty, replay, hazards.frail_integrals)
    return stored_apart(result.as_vector())


def _log_marginal(frailty: Frailty, replay: Replay, integrals: list[Any]) -> BySubject:
    counts = frail_counts(replay.specification, replay.data.rows, replay.history.event)
    return log_marginal(frailty, replay, counts, integrals)


def log_marginal(
    frailty: Frailty, replay: Replay, counts: list[Any], integrals: list[Any], subject: Any = None
) -> BySubject:
    """Integrate the frailty out. A spread that is invalid gives -inf.

    With `subject`, there is a value for each of its entries, and so are the `integrals`.
    """
    lift = Lifter(replay.columns.per_subject(frailty.expressions(), "A frailty"), group=subject)
    if subject is not None:
        counts = [pt.as_tensor_variable(own)[subject] for own in counts]
    exposures = [own + LEAST_EXPOSURE for own in integrals]
    evidence = Evidence(list(map(lift, frailty.powers)), counts, exposures)
    spread = lift(frailty["spread"])
    valid = (spread >= 0) & (spread < np.inf)
    integrate = (type(frailty) if shortcuts.allowed() else Frailty).log_marginal
    value = pt.switch(valid, integrate(frailty, pt.switch(valid, spread, 1.0), evidence), -np.inf)
    return BySubject(value, value.sum())
