"""Clocks that run according to the subject's state."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.clocks.chances import Chances
from pymc_recurrent.clocks.clock import Clock, Effect
from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.names import as_names, find
from pymc_recurrent.data.problems import listing
from pymc_recurrent.data.state_labels import UNNAMED_STATE, recorded_names
from pymc_recurrent.frailty.base import Frailty
from pymc_recurrent.memory import Memory
from pymc_recurrent.processes.process import Process


def _distinct(names: Iterable[str | None]) -> tuple[str, ...]:
    spelling: dict[str, str] = {}
    for name in filter(None, names):
        spelling.setdefault(name_key(name), name)
    return tuple(spelling.values())


def _by_move(setting: Any, moves: list[str], argument: str, default: Any) -> list[Any]:
    """Give each move its own value of a setting that is one for all, or a dict."""
    if not isinstance(setting, Mapping):
        return [setting] * len(moves)
    setting = {"_".join(map(str, k)) if isinstance(k, tuple) else k: x for k, x in setting.items()}
    own = find(moves, setting)
    if (find(setting, moves) < 0).any() or (default is None and (own < 0).any()):
        raise ValueError(
            f"{argument} is given for {listing(setting)}, but the moves are {listing(moves, 20)}."
        )
    values = [*setting.values(), default]
    return [values[k] for k in own]


class MultiState(Process):
    """Any set of clocks, each running in some states.

    Parameters
    ----------
    clocks : list of Clock
    initial : str or dict, optional
        The first state, for data with no state column. It can be left out if only one state is
        not absorbing. Where it is not seen, give the chance of each, as in
        ``{"cured": p, "susceptible": 1 - p}``.
    frailty : Frailty, optional
    absorbing : str or list of str, optional
        The states that end a path. By default, those that no clock names as its source, unless a
        clock with no source has to lead out of them, as death leads out of illness.
    misclassified : dict, optional
        For visits: from each true state, to the chance of each wrong reading of it, as in
        ``{"2": {"1": p, "3": q}}``. The first visit is read rightly, unless `initial` has chances.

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

    _are_moves = False
    """It came from `from_moves`, so the data may name each event by its target instead."""

    def __init__(
        self,
        clocks: Iterable[Clock],
        initial: str | Mapping[Any, Any] | None = None,
        frailty: Frailty | None = None,
        absorbing: str | Iterable[str] | None = None,
        misclassified: Mapping[Any, Any] | None = None,
    ) -> None:
        super().__init__(frailty)
        self.clocks = (clocks,) if isinstance(clocks, Clock) else tuple(clocks)
        if not self.clocks or not all(isinstance(clock, Clock) for clock in self.clocks):
            raise TypeError("MultiState takes a list of one or more pr.Clock(event, hazard, ...).")
        if isinstance(initial, Mapping):
            self.chances["initial"], initial = Chances.of_first_states(initial), None
        if misclassified is not None and len(misclassified):
            self.chances["misclassified"] = Chances.of_misreading(misclassified)
        self.initial = None if initial is None else str(initial).strip()
        self.absorbing = None if absorbing is None else as_names(absorbing)

    @staticmethod
    def from_moves(
        moves: Mapping[Any, Any],
        hazard: Any,
        log_hr: Effect | Mapping[str, Effect] = 0,
        time_scale: str | Memory | Mapping[str, str | Memory] = "enabled",
        *,
        log_time_ratio: Effect | Mapping[str, Effect] = 0,
        initial: str | Mapping[Any, Any] | None = None,
        frailty: Frailty | None = None,
        absorbing: str | Iterable[str] | None = None,
        misclassified: Mapping[Any, Any] | None = None,
    ) -> "MultiState":
        """Make a clock for each move, whose event is named ``"<source>_<target>"``.

        Data may instead name each event by its target, as R's survival does. Results then do too.
        Parameters that are left out, and formulas with no name, give each clock its own variables.

        Parameters
        ----------
        moves : dict
            From each state to the states that it leads to.
        hazard, log_hr, time_scale, log_time_ratio
            See `Clock`. Each is one for all moves, or a dict by the name of the move. A dict of
            effects or time scales may leave moves out.
        initial : str or dict, optional
            By default, the only state that no move leads to, if there is one.
        frailty, absorbing, misclassified
            See `MultiState`.

        Examples
        --------
        >>> pr.MultiState.from_moves({"well": ["ill", "dead"], "ill": "dead"}, pr.Exponential())
        MultiState
          well_ill: Exponential(rate=default), source='well', target='ill'
          well_dead: Exponential(rate=default), source='well', target='dead'
          ill_dead: Exponential(rate=default), source='ill', target='dead'
        """
        if not isinstance(moves, Mapping):
            raise TypeError('moves is a dict, such as {"well": ["ill", "dead"], "ill": ["dead"]}.')
        pairs = [(str(a).strip(), b) for a, targets in moves.items() for b in as_names(targets)]
        names = [f"{source}_{target}" for source, target in pairs]
        if len(_distinct(names)) < len(names) or not names:
            raise ValueError(f"There must be moves, with distinct names, not [{listing(names)}].")
        settings = (
            _by_move(hazard, names, "hazard", None),
            _by_move(time_scale, names, "time_scale", "enabled"),
            _by_move(log_hr, names, "log_hr", 0),
            _by_move(log_time_ratio, names, "log_time_ratio", 0),
        )
        clocks = [
            Clock(name, own, source, target, *rest)
            for name, (source, target), own, *rest in zip(names, pairs, *settings, strict=True)
        ]
        sources, targets = map(_distinct, zip(*pairs, strict=True))
        roots = [name for name in sources if find([name], targets)[0] < 0]
        if initial is None and len(roots) == 1:
            (initial,) = roots
        process = MultiState(clocks, initial, frailty, absorbing, misclassified)
        process._are_moves = True
        return process

    def _clock_lines(self) -> list[list[str]]:
        return [[clock.event, repr(clock.hazard), clock._settings()] for clock in self.clocks]

    @property
    def _first_states(self) -> list[str]:
        return (
            [name for (name,) in self.chances["initial"].cells] if "initial" in self.chances else []
        )

    def _ends(self, sources: tuple[str, ...]) -> tuple[str, ...]:
        if self.absorbing is not None:
            if both := [name for name in self.absorbing if find([name], sources)[0] >= 0]:
                raise ValueError(f"{both[0]!r} cannot be absorbing: a clock has it as its source.")
            return self.absorbing
        from_anywhere = _distinct(clock.target for clock in self.clocks if clock.source is None)
        left = _distinct([*sources, self.initial, *self._first_states])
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
        recorded = () if sources else recorded_names(data)
        named = _distinct([self.initial, *named, *self._first_states, *recorded])
        passing = [name for name in named if find([name], ends)[0] < 0]
        states = _distinct([*(passing or [UNNAMED_STATE]), *named, *ends])
        return states, find(states, ends) >= 0

    def _by_target(self) -> "MultiState":
        process = copy.copy(self)
        process.clocks, process._are_moves = tuple(map(copy.copy, self.clocks)), False
        for clock in process.clocks:
            clock.event = str(clock.target)
        return process

    def structure_for(self, data: EventData) -> Structure:
        targets = [clock.target for clock in self.clocks]
        if self._are_moves and data.events and (find(data.events, targets) >= 0).all():
            return self._by_target().structure_for(data)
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
            chances=self.chances,
        )
