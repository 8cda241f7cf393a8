"""The truth behind each analysis, and a simulator of it that shares no code with the package.

Events are drawn by thinning. A record is conditioned on by rejecting the paths that differ from it.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import interpolate, stats

ENTRY, END, SERVICE, KEPT, REPAIR, CURED = 1.0, 4.0, 1.5, 0.4, 0.5, 0.35
BREAKS, KNOTS = [0.8, 2.2], [0.0, 2.0, 5.0]
HEIGHTS, WEIGHTS = [0.6, 1.4, 0.9], np.array([0.3, 1.5, 1.0, 1.6, 0.5])
LOADS = pd.DataFrame({"time": [0, 2.5, 4.5], "load": [0.0, 1.0, 2.0]})
SITES = np.array([-0.5, 0.0, 0.2, 0.6])
VARIANCE, SIGMA, POWER, GROWTH, JUMP, DECAY, DISCOUNT = 0.5, 0.5, 0.5, 0.1, 0.3, 1.5, 0.1
WINDOW = 0.25
"""Thinning bounds each path's hazard over this much time at once."""


def _of(law):
    return np.exp(law.logpdf(AGES) - law.logsf(AGES))


AGES = np.linspace(1e-9, 8, 16_001)
_PADDED = np.pad(KNOTS, 3, mode="edge")
_SPLINE = interpolate.BSpline(_PADDED, WEIGHTS * 4 / (_PADDED[4:] - _PADDED[:-4]), 3)
FAMILIES = {
    "Exponential": np.full_like(AGES, 1.0),
    "Weibull": _of(stats.weibull_min(1.8, scale=1.6)),
    "Gamma": _of(stats.gamma(2, scale=0.6)),
    "LogNormal": _of(stats.lognorm(0.8, scale=1)),
    "LogLogistic": _of(stats.fisk(2.5, scale=1)),
    "Gompertz": 0.6 * np.exp(0.3 * AGES),
    "GeneralizedGamma": _of(stats.gengamma(0.5**-2, 0.5 / 0.8, scale=0.25 ** (0.8 / 0.5))),
    "PiecewiseConstant": np.array(HEIGHTS)[np.searchsorted(BREAKS, AGES)],
    "Spline": _SPLINE(np.minimum(AGES, KNOTS[-1])),
    "subclass": _of(stats.weibull_min(2, scale=2.5)) + 0.5,
    "Custom": 0.5 + 0.2 * AGES**1.5,
}
"""Each family's hazard at the `AGES`."""
EFFECTS = {
    "no term": lambda p, k, t: 0.0,
    "number": lambda p, k, t: 0.6 * p.x,
    "interaction": lambda p, k, t: 0.3 * p.x + p.is_b * (0.4 - 0.8 * p.x),
    "curve": lambda p, k, t: 0.3 * p.x - 0.5 * p.x**2,
    "group": lambda p, k, t: 0.3 * p.x + SITES[p.site],
    "count": lambda p, k, t: 0.3 * p.x + 0.4 * np.minimum(p.counts[:, k], 2),
    "time": lambda p, k, t: p.x * (0.8 - 0.3 * t),
    "measured": lambda p, k, t: 0.3 * p.x + 0.5 * (np.searchsorted(LOADS["time"], t) - 1).clip(0),
    "ratio": lambda p, k, t: 0.4 * p.x,
}


@dataclass
class Event:
    """One kind of event. Its hazard is `level` times its family's, or else `own` is."""

    name: str
    level: float
    source: str | None = None
    target: str | None = None
    strength: float = 1.0
    hidden: bool = False
    own: Callable | None = None


def events_of(a):
    """List the events of an analysis. Each has its own level, and its own strength of effects."""
    k = a.clocks
    if a.kind == "states":
        moves = [
            ("well", "ill"),
            ("well", "dead"),
            ("ill", "dead"),
            ("ill", "well"),
            ("well", "gone"),
        ]
        events = [
            Event(f"{x}_{y}", 0.1 if y in ("dead", "gone") else 0.35, x, y) for x, y in moves[:k]
        ]
    elif a.kind in ("competing", "cure"):
        events = [Event(f"e{j}", 0.3 / k, "well", f"e{j}") for j in range(k)]
    else:
        source = "well" if a.kind in ("terminal", "dropout") else None
        events = [Event(f"e{j}", 0.5 / k, source) for j in range(k)]
        if source:
            events.append(Event("end", 0.15, "well", "dead", hidden=a.kind == "dropout"))
    if a.kind == "count":
        events[0].own = lambda p, t: 0.3 + GROWTH * p.counts[:, 0]
    elif a.kind == "Hawkes":
        events[0].own = lambda p, t: 0.3
    for j, event in enumerate(events):
        event.level, event.strength = event.level * (1 + 0.1 * j), 1 - 0.3 * j
    return events


def people(n, rng):
    table = {"x": rng.uniform(-1, 1, n).round(2), "arm": np.tile(["a", "b"], n // 2)}
    return pd.DataFrame(table | {"id": range(n), "site": np.arange(n) // 2 % len(SITES)})


class Paths:
    """Many paths, which have all reached one `time`. Its arrays have a row for each."""

    def __init__(self, analysis, table, rng, is_late):
        self.analysis, self.events, self.rng, self.time = analysis, events_of(analysis), rng, 0.0
        n, k = len(table), len(self.events)
        self.states = [*dict.fromkeys(["well", *(x.target for x in self.events if x.target)])]
        self.id, self.x, self.site = (table[name].to_numpy() for name in ("id", "x", "site"))
        self.is_b, self.state = (table["arm"] == "b").to_numpy(), np.zeros(n, int)
        if analysis.kind == "cure":
            self.states.append("cured")
            self.state[rng.random(n) < CURED] = len(self.states) - 1
        gamma, normal = rng.gamma(1 / VARIANCE, VARIANCE, n), rng.lognormal(0, SIGMA, n)
        self.frailty = {"no frailty": np.ones(n), "log-normal": normal}.get(analysis.frailty, gamma)
        self.age, self.virtual, self.counts = np.zeros((3, n, k))
        self.excitation, self.cost = np.zeros((2, n))
        self.spent, self.log = np.zeros((n, len(self.states))), []
        self.runs = np.array(
            [[x.source in (None, s) for x in self.events] for s in self.states]
        ).tolist()
        if is_late:
            self._enter()

    def _enter(self):
        """A frailty describes those who enter, but a cured share describes everyone at time 0."""
        if self.analysis.kind == "cure" and self.analysis.entry == "survivor":
            self.run(ENTRY)
            self.keep(self.counts.sum(1) == 0)
        elif self.analysis.entry == "survivor" or self.analysis.scale == "calendar":
            self._wait(np.arange(len(self)), 0.0, np.full(len(self), ENTRY))
        self.time = ENTRY
        self.forget()

    def __len__(self):
        return len(self.id)

    def keep(self, chosen):
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(self, name, value[chosen])

    def only(self, chosen):
        other = copy.copy(self)
        other.keep(chosen)
        return other

    def forget(self):
        """Start the tallies of time and cost from now."""
        self.spent, self.cost, self.log = 0 * self.spent, 0 * self.cost, []

    @property
    def running(self):
        return np.array(self.runs)[self.state]

    def hazards(self, time, ahead=0.0):
        """Give them by path and event, `ahead` of the `time` that each path has reached."""
        a, result = self.analysis, []
        for k, event in enumerate(self.events):
            effect = event.strength * EFFECTS[a.term](self, k, time + ahead)
            speed = np.exp(-effect) if a.term == "ratio" else 1.0
            age = (self.age[:, k] + self.virtual[:, k] + ahead) * speed
            hazard = event.level * np.interp(age, AGES, FAMILIES[a.family])
            hazard = event.own(self, time) if event.own else hazard
            hazard = hazard * (speed if a.term == "ratio" else np.exp(effect))
            if a.kind == "Hawkes" and k == 0:
                hazard = hazard + JUMP * self.excitation * np.exp(-DECAY * ahead)
            is_powered = a.frailty == "power" and k == len(self.events) - 1
            result.append(hazard * self.frailty ** (POWER if is_powered else 1))
        return np.column_stack(result) * self.running

    def _wait(self, who, time, length):
        pauses = self.analysis.scale in ("accumulated", "virtual")
        self.age[who] += length[:, None] * (self.running[who] if pauses else 1)
        self.excitation[who] *= np.exp(-DECAY * length)
        self.spent[who, self.state[who]] += length
        value = np.exp(-DISCOUNT * time) * -np.expm1(-DISCOUNT * length) / DISCOUNT
        self.cost[who] += 2 * value * self.running[who].any(1)

    def fire(self, who, k, time):
        event, scale, was_running = self.events[k], self.analysis.scale, self.running[who]
        self.counts[who, k] += 1
        self.excitation[who] += k == 0
        self.cost[who] += 5 * np.exp(-DISCOUNT * time) * (k == 0)
        self.log.append(pd.DataFrame({"id": self.id[who], "time": time, "event": k}))
        if event.target:
            self.state[who] = self.states.index(event.target)
        if scale == "virtual":
            self.virtual[who, k] += REPAIR * self.age[who, k]
        if scale != "calendar":
            self.age[who, k] = 0
        if scale in ("gap", "enabled"):
            self.age[who] *= was_running * (scale == "enabled")

    def service(self):
        self.age *= KEPT
        self.virtual *= KEPT

    def run(self, until, services=()):
        """Go on to a time. A service comes after all else at its own time."""
        has_actions = self.analysis.actions == "service"
        for stop in sorted({until, *(x for x in services if self.time <= x < until)}):
            self._thin(stop)
            if stop < until and has_actions:
                self.service()

    def _thin(self, stop):
        time = np.full(len(self), self.time)
        while len(who := np.flatnonzero(time < stop)):
            own, now = self.only(who), time[who]
            totals = [own.hazards(now, share * WINDOW).sum(1) for share in (0, 0.5, 1)]
            bound = 2 * np.max(totals, axis=0) + 1e-9
            wait, room = self.rng.exponential(1 / bound), np.minimum(WINDOW, stop - now)
            length = np.minimum(wait, room)
            below = own.hazards(now, length).cumsum(1)
            assert (below[:, -1] <= bound).all()
            event = (self.rng.uniform(0, bound)[:, None] >= below).sum(1)
            self._wait(who, now, length)
            time[who] = np.where(length == stop - now, stop, now + length)
            for k in range(len(self.events)):
                fired = who[(wait < room) & (event == k)]
                self.fire(fired, k, time[fired])
        self.time = stop

    @property
    def visible(self):
        return self.counts[:, [not x.hidden for x in self.events]]

    def labels(self):
        """Give what a visit would show. The cured look well."""
        return np.array(
            [
                "alive" if self.analysis.kind == "cure" and x in ("well", "cured") else x
                for x in self.states
            ]
        )[self.state]


def visit_times(a):
    return np.arange(0 if a.entry == "from 0" else ENTRY, END + 1)


def observed(a, table, rng):
    """Simulate one path for each row, and give the tables of its events and of its visits."""
    paths = Paths(a, table, rng, a.entry != "from 0")
    visits = []
    for time in visit_times(a):
        paths.run(time, [SERVICE])
        counts = {x.name: paths.counts[:, k].copy() for k, x in enumerate(paths.events)}
        visits.append(
            pd.DataFrame({"id": paths.id, "time": time, "state": paths.labels()} | counts)
        )
    log = pd.concat(paths.log).sort_values(["id", "time"], ignore_index=True)
    log = log[[not paths.events[k].hidden for k in log["event"]]]
    return log, pd.concat(visits).sort_values(["id", "time"], ignore_index=True)


def conditioned(a, person, log, visits, until, size, rng):
    """Give the paths that show one subject's record `until` a time, and the log of its chance.

    The third result is that estimate's standard error. The subject must not have died by then.
    """
    paths = Paths(a, person.loc[person.index.repeat(size)], rng, a.entry != "from 0")
    log_chance, n = 0.0, len(paths)
    if a.seen == "exact":
        marks = [*log[log["time"] <= until][["time", "event"]].to_numpy(), (until, None)]
        for seen, (time, event) in enumerate(marks):
            paths.run(time, [SERVICE])
            paths.keep(paths.visible.sum(1) == seen)
            if event is not None:
                hazard = paths.hazards(time)[:, int(event)]
                log_chance += np.log(hazard.max())
                paths.keep(rng.uniform(0, hazard.max(), len(paths)) < hazard)
                paths.fire(np.arange(len(paths)), int(event), time)
    else:
        for _, visit in visits[visits["time"] <= until].iterrows():
            paths.run(visit["time"])
            counts = visit[[x.name for x in paths.events]].to_numpy()
            is_same = (
                (paths.counts == counts).all(1)
                if a.seen == "counts"
                else paths.labels() == visit["state"]
            )
            paths.keep(is_same)
    paths.forget()
    return paths, log_chance + np.log(len(paths) / n), np.sqrt(1 / len(paths) - 1 / n)
