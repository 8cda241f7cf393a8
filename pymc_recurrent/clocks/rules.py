"""User code that enables and disables clocks, and the handle through which it does so."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pytensor.graph import Variable

from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.problems import show, suggestion


class RulesError(RuntimeError):
    """An exception in a user's `Rules`, with the subject and the time. Its cause is the original.

    Examples
    --------
    >>> issubclass(pr.RulesError, RuntimeError)
    True
    """


class Rules:
    """Code that decides which clocks run. Subclass it, and define `start` and `step`.

    The object is copied for each subject, so its attributes can hold that subject's state. It must
    be deterministic, and it never sees a parameter value.

    Attributes
    ----------
    states : tuple of str
        Optional: the values that the rules give to ``run.state``, for `state_occupancy`.

    Examples
    --------
    >>> class Machine(pr.Rules):
    ...     def start(self, run):
    ...         run.enable("fail")
    ...
    ...     def step(self, run, event):
    ...         run.enable("repair" if event == "fail" else "fail")
    """

    states: tuple[str, ...] = ()

    def start(self, run: "Run") -> None:
        """Enable the first clocks, at time 0 or at the subject's ``last_event``."""
        raise NotImplementedError(f"{type(self).__name__} must define start(self, run).")

    def step(self, run: "Run", event: Any) -> None:
        """React to an `event` whose clock has just fired and stopped, or to an action."""
        raise NotImplementedError(f"{type(self).__name__} must define step(self, run, event).")


class Setting(NamedTuple):
    """A running clock: when its age is 0, when its dead time ends, and what its hazard reads.

    It `renews` if its age was given, which discards any age that a memory had added.
    """

    zero: float
    ready: float
    values: dict[str, Any]
    renews: bool


def _remedy(argument: str) -> str:
    """Say where to put a model variable that was passed to `Run.enable`."""
    remedies = {
        "age": "To learn how much age a repair leaves, use time_scale=pr.VirtualAge(q).",
        "delay": "A delay cannot be learned, because the likelihood jumps as it passes a gap. "
        "For a hazard that starts slowly, use pr.LogNormal or pr.Weibull.",
    }
    in_hazard = (
        f"Pass a number, and put the variable in the clock, as in log_hr=beta * "
        f"pr.col({argument!r}), or a label, as in log_hr=effects[pr.index({argument!r})]."
    )
    return f"Rules never see a parameter. {remedies.get(argument, in_hazard)}"


class Run:
    """One subject's clocks, as `Rules` see them.

    Attributes
    ----------
    time : float
        Now.
    subject : label
    state : str or None
        Set it to one of ``Rules.states``, if those are declared. It starts as the first.

    Examples
    --------
    >>> class Worn(pr.Rules):
    ...     def start(self, run):
    ...         run.enable("fail", age=5.0, load=1.2)
    ...
    ...     def step(self, run, event):
    ...         run.enable("fail", delay=0.5, load=1.0)
    """

    def __init__(
        self,
        rules: Rules,
        timers: Mapping[Any, int],
        subject: Any,
        time: float,
        on_change: Callable[[int, Setting | None], None],
    ) -> None:
        self.time, self.subject = time, subject
        self.state = rules.states[0] if rules.states else None
        self._rules, self._timers, self._on_change = copy.deepcopy(rules), timers, on_change
        self._names = list(timers)
        self._running: dict[int, Setting] = {}
        self._call("start")

    @property
    def enabled(self) -> list[Any]:
        """The names of the clocks that are enabled."""
        return [self._names[timer] for timer in sorted(self._running)]

    def enable(self, name: Any, age: float | None = None, delay: float = 0, **values: Any) -> None:
        """Start or restart a clock.

        Parameters
        ----------
        name : str
        age : float, optional
            Its age when the delay ends. By default 0, plus any `VirtualAge` that repairs left.
        delay : float
            A dead time, from now.
        **values
            What its hazard reads through `col` and `index`, in place of the data's columns.
        """
        for key, value in (("age", age), ("delay", delay), *values.items()):
            if isinstance(value, Variable):
                raise TypeError(f"run.enable got a model variable as {key}=. {_remedy(key)}")
        renews, age = age is not None, 0 if age is None else age
        if not (0 <= age < math.inf and 0 <= delay < math.inf):
            raise ValueError(f"age and delay must be finite and not negative: {age} and {delay}.")
        timer, ready = self._timer(name), self.time + delay
        self._running[timer] = setting = Setting(ready - age, ready, values, renews)
        self._on_change(timer, setting)

    def disable(self, name: Any) -> None:
        """Stop a clock, if it is running."""
        if self._running.pop(timer := self._timer(name), None):
            self._on_change(timer, None)

    def _timer(self, name: Any) -> int:
        if name in self._timers:
            return self._timers[name]
        for known, timer in self._timers.items():
            if name_key(known) == name_key(name):
                return timer
        raise ValueError(f"There is no clock {name!r}. {suggestion(name, self._timers)}")

    def _fire(self, timer: int, time: float) -> None:
        self.time = time
        self.disable(self._names[timer])
        self._call("step", self._names[timer])

    def _act(self, action: str, time: float) -> None:
        self.time = time
        self._call("step", action)

    def _state_code(self) -> int:
        return self._rules.states.index(self.state) if self._rules.states else 0

    def _fork(self) -> "Run":
        fork = copy.copy(self)
        fork._rules, fork._running = copy.deepcopy(self._rules), dict(self._running)
        return fork

    def _call(self, method: str, *event: Any) -> None:
        try:
            getattr(self._rules, method)(self, *event)
            if self.state is not None and self.state not in self._rules.states:
                raise ValueError(f"run.state is {self.state!r}, which Rules.states does not list.")
        except Exception as error:
            after = f", after event {event[0]!r}" if event else ""
            raise RulesError(
                f"Subject {show(self.subject)}: {type(self._rules).__name__}.{method} failed at "
                f"time {self.time}{after}. {type(error).__name__}: {error}"
            ) from error
