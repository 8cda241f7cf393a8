"""Clocks that a user's rules enable and disable."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pymc_recurrent.clocks import RuleSet
from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.clocks.rules import Rules
from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.problems import listing
from pymc_recurrent.frailty.base import Frailty
from pymc_recurrent.processes.process import Process


def _as_clock(name: str, hazard: Any) -> Clock:
    if not isinstance(hazard, Clock):
        return Clock(name, hazard)
    own_scale = hazard.time_scale != "enabled" and isinstance(hazard.time_scale, str)
    if hazard.source or hazard.target or hazard.delay or hazard.hidden or own_scale:
        raise ValueError(
            f"The rules decide when {name!r} runs, so its Clock cannot have a source, a target, "
            "a delay or a named time scale. Use run.enable(name, age=..., delay=...)."
        )
    return hazard


class ClockSystem(Process):
    """Any structure of competing clocks, run by `Rules`.

    Parameters
    ----------
    hazards : dict
        From each clock's name, which is also its event, to its hazard. Names that are given one
        and the same object are evaluated together, so a large fleet compiles as fast as one
        machine. For `log_hr`, `log_time_ratio` or a `VirtualAge`, give a `Clock` as the hazard.
    rules : Rules
    frailty : Frailty, optional

    Examples
    --------
    >>> class Machine(pr.Rules):
    ...     def start(self, run):
    ...         run.enable("fail")
    ...
    ...     def step(self, run, event):
    ...         run.enable("repair" if event == "fail" else "fail")
    >>> hazards = {"fail": pr.Weibull(1.5, 2), "repair": pr.Exponential(scale=1)}
    >>> data = pr.EventData.from_times([1.2, 2, 4.5, 5.1], 8, ["fail", "repair"] * 2)
    >>> pr.path_loglikelihood(pr.ClockSystem(hazards, Machine()), data).eval().round(6)
    array([-5.727537])
    """

    def __init__(
        self, hazards: Mapping[Any, Any], rules: Rules, frailty: Frailty | None = None
    ) -> None:
        super().__init__(frailty)
        if not isinstance(rules, Rules):
            raise TypeError(f"rules must be an instance of a subclass of pr.Rules, not {rules!r}.")
        if not hazards or len({name_key(str(name)) for name in hazards}) < len(hazards):
            raise ValueError("ClockSystem needs clocks, with names that differ by more than case.")
        self.rules, self.names = rules, tuple(hazards)
        self._events = tuple(map(str, hazards))
        powers = frailty.power_of(self._events) if frailty else [0] * len(hazards)
        keys = list(zip(map(id, hazards.values()), powers, strict=True))
        named = dict(zip(keys, zip(self._events, hazards.values(), strict=True), strict=True))
        self.clocks = tuple(_as_clock(*pair) for pair in named.values())
        position = {key: i for i, key in enumerate(named)}
        self._clock = np.array([position[key] for key in keys])

    def _clock_lines(self) -> list[list[str]]:
        names = np.array(self._events)
        return [
            [listing(names[self._clock == i], 3), repr(clock.hazard), clock._settings()]
            for i, clock in enumerate(self.clocks)
        ] + [["rules", type(self.rules).__name__, ""]]

    def structure_for(self, data: EventData) -> Structure:
        return RuleSet(
            events=self._events,
            states=tuple(self.rules.states),
            clocks=self.clocks,
            clock=self._clock,
            event=np.arange(len(self.names)),
            rules=self.rules,
            names={name: timer for timer, name in enumerate(self.names)},
        )
