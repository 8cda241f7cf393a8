"""Short spellings of `MultiState` for one event, which takes its name from the data."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.clocks.clock import Clock, Effect, Shares
from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems, listing
from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.data.state_labels import UNNAMED_STATE, recorded_names, state_labels
from pymc_recurrent.data.table import UNNAMED_EVENT
from pymc_recurrent.frailty.base import Frailty
from pymc_recurrent.graph.blanks import parameters_of
from pymc_recurrent.graph.expressions import Expression, double_precision
from pymc_recurrent.graph.terms import count
from pymc_recurrent.hazards import Exponential
from pymc_recurrent.memory.excitation import Excitation
from pymc_recurrent.processes.multi_state import MultiState


class _OneEvent(MultiState):
    def __init__(self, hazards: list[Any], frailty: Frailty | None, **settings: Any) -> None:
        clocks = [Clock(UNNAMED_EVENT, hazard, **settings) for hazard in hazards]
        for clock in clocks:
            clock.recurs = True
        super().__init__(clocks, frailty=frailty)

    def _named_clocks(self, data: EventData) -> tuple[Clock, ...]:
        seen = np.bincount(data.rows.event + 1, minlength=len(data.events) + 1)[1:]
        if np.count_nonzero(seen) > 1:
            self._refuse_several(data, int(seen.argmax()))
        clocks = tuple(map(copy.copy, self.clocks))
        for clock in clocks:
            clock.event = data.events[seen.argmax()] if data.events else UNNAMED_EVENT
        return clocks

    def structure_for(self, data: EventData) -> Structure:
        clocks = self._named_clocks(data)
        name = clocks[0].event
        return StateGraph(
            events=(name,),
            states=(),
            clocks=clocks,
            clock=np.arange(len(clocks)),
            event=np.zeros(len(clocks), int),
            runs=np.ones((1, len(clocks)), bool),
            target=np.zeros((1, 1), np.int32),
            takes_any_name=name == UNNAMED_EVENT,
        )

    def _refuse_several(self, data: EventData, commonest: int) -> None:
        rows, problems = data.rows, Problems(data.subjects)
        problems.add(
            "several kinds of event",
            (rows.event >= 0) & (rows.event != commonest),
            rows.subject,
            lambda i: (
                f"has event {data.events[rows.event[i]]!r} at time {rows.stop[i]}, but "
                f"{type(self).__name__} models one event and the data have {listing(data.events)}"
            ),
            "Use pr.MultiState with a Clock for each, or read the others with censored=. In a log "
            "of events, delete their rows instead.",
        )
        problems.raise_if_any()


class GapTime(_OneEvent):
    """One recurrent event whose clock restarts at each event: a renewal process.

    Parameters
    ----------
    hazard : Hazard or PyMC distribution
    log_hr, log_time_ratio : scalar expression or str
        See `Clock`.
    frailty : Frailty, optional
    age_kept : dict, optional
        See `Clock`.

    Examples
    --------
    >>> data = pr.EventData.from_times([2, 5, 9], end=10)
    >>> pr.path_loglikelihood(pr.GapTime(pr.Weibull(2, 4)), data).eval().round(6)
    array([-4.935271])
    """

    def __init__(
        self,
        hazard: Any,
        log_hr: Effect = 0,
        log_time_ratio: Effect = 0,
        frailty: Frailty | None = None,
        age_kept: Shares = None,
    ) -> None:
        effects = {"log_hr": log_hr, "log_time_ratio": log_time_ratio, "age_kept": age_kept}
        super().__init__([hazard], frailty, time_scale="gap", **effects)


class CalendarTime(_OneEvent):
    """One recurrent event on calendar time: a Poisson process, or Andersen and Gill's model.

    Parameters
    ----------
    hazard : Hazard or PyMC distribution
    log_hr, log_time_ratio : scalar expression or str
        See `Clock`.
    frailty : Frailty, optional
    age_kept : dict, optional
        See `Clock`.

    Examples
    --------
    >>> power_law = pr.CalendarTime(pr.Weibull(1.4, 550))
    """

    def __init__(
        self,
        hazard: Any,
        log_hr: Effect = 0,
        log_time_ratio: Effect = 0,
        frailty: Frailty | None = None,
        age_kept: Shares = None,
    ) -> None:
        effects = {"log_hr": log_hr, "log_time_ratio": log_time_ratio, "age_kept": age_kept}
        super().__init__([hazard], frailty, time_scale="calendar", **effects)


class SingleEvent(_OneEvent):
    """Plain survival: one event, which ends the path. Its hazard is on the data's own time.

    Its states are ``"at risk"`` and the event's name, unless the data name them.

    Parameters
    ----------
    hazard : Hazard or PyMC distribution
    log_hr, log_time_ratio : scalar expression or str
        See `Clock`.
    frailty : Frailty, optional
    age_kept : dict, optional
        See `Clock`.

    Examples
    --------
    >>> data = pr.EventData.from_times({"A": [2], "B": []}, end={"A": 2, "B": 4})
    >>> pr.path_loglikelihood(pr.SingleEvent(pr.Weibull(2, 4)), data).eval().round(6)
    array([-1.636294, -1.      ])
    """

    def __init__(
        self,
        hazard: Any,
        log_hr: Effect = 0,
        log_time_ratio: Effect = 0,
        frailty: Frailty | None = None,
        age_kept: Shares = None,
    ) -> None:
        effects = {"log_hr": log_hr, "log_time_ratio": log_time_ratio, "age_kept": age_kept}
        super().__init__([hazard], frailty, time_scale="calendar", **effects)

    def structure_for(self, data: EventData) -> Structure:
        (clock,) = self._named_clocks(data)
        recorded = state_labels(data, [clock.event.partition("_")[0]])
        before = UNNAMED_STATE if recorded is None else recorded[1][recorded[0][0]]
        clock.source, clock.target = (before,), clock.event.removeprefix(f"{before}_")
        if isinstance(data.seen, Visits) and len(others := {*recorded_names(data)} - {before}) == 1:
            (clock.target,) = others
        structure = MultiState([clock]).structure_for(data)
        return replace(structure, takes_any_name=clock.event == UNNAMED_EVENT)


@double_precision()
def _reaching_zero(alpha: Any, beta: Any) -> Any:
    """Raise alpha by a rounding error where that keeps 0.3 - 3 * 0.1 from being below 0."""
    steps = pt.floor(0.5 - alpha / pt.switch(beta < 0, beta, -1.0))
    left = alpha + beta * steps
    return alpha * pt.switch((left < 0) & (left > -1e-15 * alpha), 1 + 1e-15, 1.0)


class CountDependent(_OneEvent):
    """One recurrent event with intensity alpha + beta N(t-).

    Parameters
    ----------
    alpha, beta : scalar expression, optional
        `beta` may be negative, while the intensity is not. Their default priors are positive.
    log_hr : scalar expression or str
    frailty : Frailty, optional

    Examples
    --------
    >>> data = pr.EventData.from_times([1, 3, 4.5], end=5)
    >>> pr.path_loglikelihood(pr.CountDependent(0.2, 0.1), data).eval().round(6)
    array([-5.379701])
    """

    def __init__(
        self,
        alpha: Expression | None = None,
        beta: Expression | None = None,
        log_hr: Effect = 0,
        frailty: Frailty | None = None,
    ) -> None:
        alpha, beta = parameters_of(CountDependent, {"alpha": alpha, "beta": beta}).values()
        hazard = Exponential(rate=alpha + beta * count())
        exact = hazard._with(rate=_reaching_zero(alpha, beta) + beta * count())
        super().__init__([exact], frailty, log_hr=log_hr)


class Hawkes(_OneEvent):
    """One recurrent event with intensity `rate`, plus jump * exp(-decay * u) for each event u ago.

    Parameters
    ----------
    rate, jump, decay : scalar expression, optional
        Each event has jump / decay direct offspring on average.
    frailty : Frailty, optional
    at_entry : scalar expression, optional
        What is left of the events before a late entry. See `Excitation`.

    Examples
    --------
    >>> data = pr.EventData.from_times([1, 2], end=5)
    >>> pr.path_loglikelihood(pr.Hawkes(0.5, 0.4, 1), data).eval().round(6)
    array([-4.401081])
    """

    def __init__(
        self,
        rate: Expression | None = None,
        jump: Expression | None = None,
        decay: Expression | None = None,
        frailty: Frailty | None = None,
        at_entry: Expression | None = None,
    ) -> None:
        hazards = [Exponential(rate=rate), Excitation(jump, decay, at_entry=at_entry)]
        super().__init__(hazards, frailty)
