"""Recognise the kinds of process for which there are exact methods."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors

from pymc_recurrent.clocks import Clock, StateGraph
from pymc_recurrent.graph.expressions import substitute
from pymc_recurrent.graph.linearity import distances_to_switches, is_affine, opened
from pymc_recurrent.graph.terms import AGE, ROW_KINDS, TIME, terms_in
from pymc_recurrent.hazards import Exponential
from pymc_recurrent.hazards.base import Stretched
from pymc_recurrent.hazards.basis import BasisHazard
from pymc_recurrent.processes.specification import Specification


def _is_ageless(clock: Clock) -> bool:
    age = pt.dscalar()
    return age not in ancestors([clock.hazard.log_hazard(age)])


def closed_form(specification: Specification) -> str | None:
    """Name the closed form that a process has, given its frailties."""
    structure, clocks = specification.structure, specification.clocks
    remembers = any(clock.hazard_remembers or clock.keeps_time for clock in clocks)
    if not isinstance(structure, StateGraph) or remembers or structure.delay.any():
        return None
    if not all(clock.time_scale == "calendar" or _is_ageless(clock) for clock in clocks):
        return None
    if structure.reduces[:, : len(structure.events)].any():
        return None
    read = {term for clock in clocks for term in clock.terms if term.kind not in ROW_KINDS} - {AGE}
    terms = {term for term in read if not structure.is_planned(term)}
    stays = not structure.changes_state.any()
    if stays and terms <= {TIME}:
        return "poisson"
    if not terms:
        return "markov" if all(map(_is_ageless, clocks)) else None
    counts_only = all(term.kind == "count" for term in terms) and len(read) == 1
    linear = counts_only and all(
        type(clock.hazard) is Exponential
        and is_affine(clock.hazard["rate"], *terms)
        and terms.isdisjoint(terms_in([clock["log_hr"]]))
        for clock in clocks
    )
    return "birth" if stays and linear and len(structure.events) == 1 else None


def is_single_move(specification: Specification) -> bool:
    """Tell whether all that can happen is one event, which ends the path."""
    graph = specification.structure
    return (
        isinstance(graph, StateGraph) and (graph.target >= 0).sum() == graph.ends_path().sum() == 1
    )


def _is_markov(structure: StateGraph, timer: int) -> bool:
    clock, (source, event) = structure.clocks[timer], np.nonzero(structure.target >= 0)
    kinds = {term.kind for term in clock.terms}
    if clock.memory or clock.delay or clock.age_kept or kinds - {*ROW_KINDS, "time", "age"}:
        return False
    if clock.time_scale == "calendar" or _is_ageless(clock):
        return True
    # A clock that no move starts or restarts runs on from the subject's origin.
    runs = structure.runs[:, timer]
    restarts = ~runs[source] | (event == structure.event[timer]) | (clock.time_scale == "gap")
    return not (restarts & runs[structure.target[source, event]]).any()


def is_markov(structure: StateGraph) -> bool:
    """Tell whether every hazard depends only on the state, the time and the covariates."""
    return all(_is_markov(structure, timer) for timer in range(len(structure.clocks)))


def _runs_again(structure: StateGraph, timer: int) -> bool:
    targets = structure.target[:, structure.event[timer]]
    return bool(structure.can_run()[targets[targets >= 0], timer].any())


def _has_formula_in_age(structure: StateGraph, timer: int) -> bool:
    """Tell whether earlier times reach a clock only through its age, in a closed-form integral."""
    clock = structure.clocks[timer]
    reads_times = any(term.kind in ("last_time", "last_gap") for term in clock.terms)
    remembers = clock.keeps_time or (clock.memory and _runs_again(structure, timer))
    return not (reads_times or remembers or clock.age_kept or clock.needs_quadrature)


def only_restarts(structure: StateGraph, moves: np.ndarray) -> bool:
    """Tell whether some moves are marked, by state and event, whose times set only later ages."""
    targets = structure.target[moves & (structure.target >= 0)]
    later = np.flatnonzero(structure.can_run()[targets].any(0)).tolist()
    return len(targets) > 0 and all(
        _is_markov(structure, timer) or _has_formula_in_age(structure, timer) for timer in later
    )


def needs_short_steps(structure: StateGraph) -> bool:
    """Tell whether the order of moves between two visits depends on how the hazards change."""
    source, event = np.nonzero(structure.target >= 0)
    moves = {*zip(source, structure.target[source, event], strict=True)}
    return len(moves) > 1 and not all(map(_is_stepwise, structure.clocks))


def _is_stepwise(clock: Clock) -> bool:
    """Tell whether a hazard is constant between its breaks and the changes of its covariates."""
    flat = _is_ageless(clock) or clock.hazard.stepwise
    return flat and TIME not in clock.terms


def has_unlisted_jumps(structure: StateGraph, timer: int) -> bool:
    """Tell whether a hazard may jump or kink at a time that its ``breaks`` do not give."""
    clock, time = structure.clocks[timer], pt.dscalar()
    hazard, runs_again = clock.hazard, _runs_again(structure, timer)
    if clock.memory_adds_age and runs_again and hazard.stepwise and hazard.breaks:
        return True
    if isinstance(hazard, Stretched) and isinstance(hazard.base, BasisHazard):
        return True
    if clock.age_kept and len(hazard.breaks):
        return True
    # The formulas of the built-in families have switches, but only to keep their accuracy.
    written = [x for x in clock.expressions() if {AGE, TIME} & {*terms_in([x])}]
    return any(
        distances_to_switches(opened(x), time) for x in substitute(written, {AGE: time, TIME: time})
    )
