"""Clocks that run according to the subject's state."""

from collections.abc import Iterable

import numpy as np

from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.names import as_names, find
from pymc_recurrent.frailty.base import Frailty
from pymc_recurrent.processes.process import Process

UNNAMED_STATE = "at risk"


def _distinct(names: Iterable[str | None]) -> tuple[str, ...]:
    spelling: dict[str, str] = {}
    for name in filter(None, names):
        spelling.setdefault(name_key(name), name)
    return tuple(spelling.values())


class MultiState(Process):
    """Any set of clocks, each running in some states.

    Parameters
    ----------
    clocks : list of Clock
    initial : str, optional
        The first state, for data with no state column. It can be left out if only one state is
        not absorbing.
    frailty : Frailty, optional
    absorbing : str or list of str, optional
        The states that end a path. By default, those that no clock names as its source, unless a
        clock with no source has to lead out of them, as death leads out of illness.

    Examples
    --------
    >>> pr.MultiState(
    ...     [
    ...         pr.Clock("fail", pr.Weibull(1.5, 2), source="up", target="down"),
    ...         pr.Clock("repair", pr.Exponential(scale=1), source="down", target="up"),
    ...     ],
    ...     initial="up",
    ... )
    MultiState
      fail: Weibull(shape=1.5, scale=2), source='up', target='down'
      repair: Exponential(scale=1), source='down', target='up'
    """

    def __init__(
        self,
        clocks: Iterable[Clock],
        initial: str | None = None,
        frailty: Frailty | None = None,
        absorbing: str | Iterable[str] | None = None,
    ) -> None:
        super().__init__(frailty)
        self.clocks = (clocks,) if isinstance(clocks, Clock) else tuple(clocks)
        if not self.clocks or not all(isinstance(clock, Clock) for clock in self.clocks):
            raise TypeError("MultiState takes a list of one or more pr.Clock(event, hazard, ...).")
        self.initial = None if initial is None else str(initial).strip()
        self.absorbing = None if absorbing is None else as_names(absorbing)

    def _clock_lines(self) -> list[list[str]]:
        return [[clock.event, repr(clock.hazard), clock._settings()] for clock in self.clocks]

    def _ends(self, sources: tuple[str, ...]) -> tuple[str, ...]:
        if self.absorbing is not None:
            if both := [name for name in self.absorbing if find([name], sources)[0] >= 0]:
                raise ValueError(f"{both[0]!r} cannot be absorbing: a clock has it as its source.")
            return self.absorbing
        from_anywhere = _distinct(clock.target for clock in self.clocks if clock.source is None)
        left = _distinct([*sources, self.initial])
        for targets in (from_anywhere, _distinct(clock.target for clock in self.clocks)):
            if ends := tuple(name for name in targets if find([name], left)[0] < 0):
                return ends
        return ()

    def _states(self, data: EventData) -> tuple[tuple[str, ...], np.ndarray]:
        """List the states, with the absorbing ones last, and mark those."""
        sources = _distinct(name for clock in self.clocks for name in clock.source or ())
        ends = self._ends(sources)
        anywhere = any(clock.source is None for clock in self.clocks)
        named = _distinct([*sources, *(clock.target for clock in self.clocks)])
        if self.initial and not anywhere and find([self.initial], named)[0] < 0:
            raise ValueError(f"initial is {self.initial!r}, but the clocks' states are {named}.")
        # Where no clock names a source, all states have the same hazards, whatever their names.
        named = _distinct([self.initial, *named, *(() if sources else data.states)])
        passing = [name for name in named if find([name], ends)[0] < 0]
        states = _distinct([*(passing or [UNNAMED_STATE]), *named, *ends])
        return states, find(states, ends) >= 0

    def structure_for(self, data: EventData) -> Structure:
        events = _distinct(clock.event for clock in self.clocks)
        event = find([clock.event for clock in self.clocks], events)
        states, absorbing = self._states(data)
        runs = np.zeros((len(states), len(self.clocks)), bool)
        target = np.full((len(states), len(events)), -1, np.int32)
        for timer, clock in enumerate(self.clocks):
            source = (
                np.flatnonzero(~absorbing) if clock.source is None else find(clock.source, states)
            )
            to = source if clock.target is None else find([clock.target], states)
            clash = (target[source, event[timer]] >= 0) & (target[source, event[timer]] != to)
            if clash.any():
                raise ValueError(
                    f"Two clocks of {clock.event!r} run in state {states[source[clash][0]]!r} with "
                    "different targets, so the event does not say where the subject went. "
                    "Give them different event names."
                )
            runs[source, timer], target[source, event[timer]] = True, to
        initial = 0 if (~absorbing).sum() == 1 else -1
        if self.initial:
            initial = find([self.initial], states)[0]
        named = states if states != (UNNAMED_STATE,) else ()
        return StateGraph(
            events=events,
            states=named,
            clocks=self.clocks,
            clock=np.arange(len(event)),
            event=event,
            runs=runs,
            target=target,
            initial=initial,
        )
