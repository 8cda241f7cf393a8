"""What the likelihoods of paths that are not seen whole have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks.chances import SLACK
from pymc_recurrent.data import EventData
from pymc_recurrent.frailty.numerical import ROUGH, Evidence, Grid, Joint, Law
from pymc_recurrent.graph.expressions import log_of
from pymc_recurrent.graph.identities import held
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.likelihood.exact import loglikelihood
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import Columns
from pymc_recurrent.replay.readings import Readings
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.selection import escaped_in_class, selects_classes
from pymc_recurrent.replay.windows import possible_first_states

LOG_RANGE = -600.0, 40.0
"""A frailty's log is cut to this. Below it nothing changes, and above it no law has weight."""
DEPTH = 22.0
"""How far the guide's log density, and upwards the law's too, fall before the outermost nodes."""
EVEN_WIDTHS, EVEN_LOG = 5.0, 4.0
"""A short record's nodes are about evenly spaced for that many widths of the peak, which may not be
quite where it seemed. That stretch is at most `EVEN_LOG` in log u, to leave nodes for the tails."""
TWICE, ONCE = (48, 96), (64,)
"""The refinements of a frailty's nodes: for any record, and for a short one."""


class Inference(NamedTuple):
    """A likelihood, and what it says of the unseen. A *branch* is one way that a record may end.

    Attributes
    ----------
    loglikelihood : tensor
        By subject.
    paths : EventData
        For each branch, an exact record from which a forecast can go on.
    owner, state : ndarray of int
        Each branch's subject, and its state at the end.
    weights : tensor
        Each branch's chance, given its subject's record.
    frailty : tuple of tensor, optional
        By branch and node: log u, and a weight in proportion to its chance. It is None if the
        branch's own record gives the frailty's law.
    at_visits : tensor, optional
        The chance of each state, by visit and state.
    exposures : tuple of tensor, optional
        For each time at which the unseen move of a branch may be: the branch, that time's chance,
        and the exposure for each power of the frailty. They replace those of the branch's record.
    """

    loglikelihood: TensorVariable
    paths: EventData
    owner: np.ndarray
    state: np.ndarray
    weights: TensorVariable
    frailty: tuple[TensorVariable, TensorVariable] | None = None
    at_visits: TensorVariable | None = None
    exposures: tuple[TensorVariable, ...] | None = None


class FrailtyNodes(NamedTuple):
    """A quadrature over each subject's frailty, by node and subject.

    `log_powers` has the log of each power of the frailty.
    """

    log_powers: list[TensorVariable]
    log_weight: TensorVariable
    size: int


def _first_grid(law: Law, spread: TensorVariable, events: Any, exposure: TensorVariable) -> Grid:
    """Follow a guide's peak, and reach up as far as the law itself does."""
    # The law alone joins as further subjects with no evidence, so that one search is compiled.
    n, zeros = len(events), np.zeros(len(events) if spread.ndim else 1)
    evidence = Evidence([1.0], [np.append(events, zeros)], [pt.join(0, held(exposure), zeros)])
    joint = Joint(law, pt.join(0, spread, spread) if spread.ndim else spread, evidence, ROUGH)
    centre, width, lowest, highest, nodes = joint.grid(DEPTH)
    return Grid(centre[:n], width[:n], lowest[:n], pt.maximum(highest[:n], highest[n:]), nodes)


def frailty_nodes(
    specification: Specification,
    data: EventData,
    guide: tuple[Any, Any],
    shares_at: Callable[[FrailtyNodes], TensorVariable],
    refinements: tuple[int, ...],
) -> FrailtyNodes:
    """Place nodes for a likelihood whose form is not known.

    Parameters
    ----------
    guide : tuple
        A count n and an exposure H by subject. The likelihood is roughly u ** n exp(-u H), and
        falls at least as fast as u ** n towards 0. It need not fall upwards, so there the nodes
        reach as far as the law itself does.
    shares_at : callable
        Gives each node's share of the true integral.
    refinements : tuple of int
        The nodes move to follow those shares once for each of these, which is their new number.
    """
    frailty = specification.frailty
    assert frailty is not None
    lift = Lifter(Columns(specification, data).per_subject(frailty.expressions(), "A frailty"))
    spread = lift(frailty["spread"])
    valid = (spread >= 0) & (spread < np.inf)
    spread = pt.switch(valid, spread, 1.0)

    def nodes_of(grid: Grid) -> FrailtyNodes:
        x, slope, step = grid.points()
        log_weight = frailty.log_density(x, spread) + pt.log(slope * step)
        logs = (frailty.scale(spread) * lift(power) * x for power in frailty.powers)
        return FrailtyNodes(
            [pt.clip(own, *LOG_RANGE) for own in logs],
            pt.switch(valid, log_weight, -np.inf),
            grid.nodes,
        )

    grid = _first_grid(type(frailty), spread, *guide)
    for nodes in refinements:
        grid = grid.refined(shares_at(nodes_of(grid)), nodes)
    if refinements == TWICE:
        return nodes_of(grid)
    width = 1 / pt.maximum(1 / (EVEN_WIDTHS * grid.width), frailty.scale(spread) / EVEN_LOG)
    return nodes_of(grid._replace(width=held(width)))


def _proper(chances: TensorVariable) -> TensorVariable:
    """Make NaN of the chances along the last axis unless they are a distribution."""
    valid = (chances >= 0).all(-1) & (abs(chances.sum(-1) - 1) <= SLACK)
    return pt.switch(valid[..., None], chances, np.nan)


def first_chances(specification: Specification, data: EventData) -> TensorVariable:
    """Give the chances in ``initial``, by subject and state."""
    structure, first = specification.structure, data.rows.first
    columns, result = (
        Columns(specification, data),
        [pt.zeros(len(first), "float64")] * structure.n_states,
    )
    chances = structure.chances["initial"].expressions()
    for state, chance in zip(possible_first_states(structure), chances, strict=True):
        result[state] = result[state] + Lifter(columns.in_rows(first, chance))(chance)
    return _proper(pt.stack(result, 1))


def chances_at_entry(specification: Specification, data: EventData) -> TensorVariable:
    """Give the same among those who entered. Of the late ones, more are cured or immune."""
    chances, structure = first_chances(specification, data), specification.structure
    if not selects_classes(structure, data).any():
        return chances
    logs = log_of(chances)
    for state in possible_first_states(structure).tolist():
        for who, escaped, earlier in escaped_in_class(specification, data, state):
            logs = logs[who, state].inc(loglikelihood(Replay(escaped, earlier)))
    # The product keeps the NaN of chances that are no distribution.
    return pt.special.softmax(logs, axis=1) * chances.sum(1, keepdims=True)


def misreading(
    specification: Specification, data: EventData, cells: np.ndarray, subject: Any, time: Any
) -> TensorVariable:
    """Give the chance of each reading, by visit, true state and seen state.

    The covariates are those found at each visit. Without any, there is one matrix for all visits.
    """
    structure, end = specification.structure, data.rows.stop[data.rows.last]
    data = data.extended(np.nextafter(2 * end + 1, np.inf))
    columns, row = (
        Columns(specification, data),
        data.rows.locate(subject, np.nextafter(time, np.inf)),
    )
    identity = np.eye(structure.n_states)
    result = pt.as_tensor_variable(identity[None])
    for true, seen, chance in zip(
        *cells, structure.chances["misclassified"].expressions(), strict=True
    ):
        lifted = pt.atleast_1d(Lifter(columns.in_rows(row, chance))(chance))
        result += lifted[:, None, None] * np.outer(identity[true], identity[seen] - identity[true])
    return _proper(result)


def visit_weights(specification: Specification, data: EventData, readings: Readings) -> Any:
    """Give the chance of what each visit showed, by visit and true state. It is 1 at an entry.

    At a first visit it includes the chance of starting in that state, if that is not known.
    """
    chances, visits = specification.structure.chances, readings.visits
    weights: Any = pt.as_tensor_variable(readings.allowed.astype(np.float64))
    if "misclassified" in chances:
        read = np.flatnonzero((readings.entered < 0) & (~visits.first | ("initial" in chances)))
        matrix = misreading(
            specification, data, readings.misread, visits.subject[read], visits.time[read]
        )
        shown = (matrix * readings.members[visits.label[read], None]).sum(-1)
        weights = weights[read].set(shown * readings.allowed[read])
    if "initial" in chances:
        first = np.flatnonzero(visits.first)
        weights = weights[first].set(weights[first] * chances_at_entry(specification, data))
    return weights
