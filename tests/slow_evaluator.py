"""A slow, plain log-likelihood that walks a path event by event, without the package's code.

A clock's parameters are functions of ``(t, m)``, where `t` supplies the terms and `m` the
mathematics. Here those are a `Moment` and NumPy. For the package they are `pr` and `pt`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import integrate, interpolate, stats

BREAKS, KNOTS = [0.7, 2.0], [0.0, 1.0, 3.0]
GROUPS = ["a", "b", "c"]


def log_survival(family, age, *parameters):
    distribution, *shapes, scale = DISTRIBUTIONS[family](*parameters)
    return distribution.logsf(age, *shapes, scale=scale)


def _from_scipy(family, age, *parameters):
    distribution, *shapes, scale = DISTRIBUTIONS[family](*parameters)
    log_density = distribution.logpdf(age, *shapes, scale=scale)
    return math.exp(log_density - log_survival(family, age, *parameters))


def _generalized_gamma(mu, sigma, q):
    return stats.gengamma, q**-2, q / sigma, math.exp(mu) * (q * q) ** (sigma / q)


def _spline(age, weights):
    padded = np.pad(KNOTS, 3, mode="edge")
    m_splines = np.asarray(weights) * 4 / (padded[4:] - padded[:-4])
    return float(interpolate.BSpline(padded, m_splines, 3)(min(age, KNOTS[-1])))


DISTRIBUTIONS = {
    "Gamma": lambda shape, rate: (stats.gamma, shape, 1 / rate),
    "LogNormal": lambda mu, sigma: (stats.lognorm, sigma, math.exp(mu)),
    "GeneralizedGamma": _generalized_gamma,
}
HAZARDS = {name: partial(_from_scipy, name) for name in DISTRIBUTIONS} | {
    "Exponential": lambda age, rate: rate,
    "Weibull": lambda age, k, s: k / s * (age / s) ** (k - 1),
    "LogLogistic": lambda age, k, s: k / s * (age / s) ** (k - 1) / (1 + (age / s) ** k),
    "Gompertz": lambda age, shape, rate: rate * math.exp(shape * age),
    "PiecewiseConstant": lambda age, rates: rates[sum(age > b for b in BREAKS)],
    "Spline": _spline,
    "Custom": lambda age, a, b: a / math.sqrt(age) + b * age,
}


def zero(t, m):
    return 0.0


@dataclass
class SlowClock:
    event: str
    family: str
    parameters: Callable
    source: tuple = ()
    target: str | None = None
    time_scale: str = "enabled"
    log_hr: Callable = zero
    log_time_ratio: Callable = zero
    delay: float = 0.0
    q: Callable = zero
    by: str | None = None
    uses_time: bool = False
    at_entry: Callable | None = None
    age_kept: dict = field(default_factory=dict)


@dataclass
class Timer:
    """One clock's own record: its running time since it restarted, dead time included."""

    on: bool = False
    elapsed: float = 0.0
    dead: float = 0.0
    head_start: float = 0.0
    removed: float = 0.0
    virtual: float = 0.0
    renewed: bool = False
    level: float = 0.0
    values: dict = field(default_factory=dict)


class Moment:
    """The terms of one clock at one time."""

    def __init__(self, walk, clock, row, time):
        self._walk, self._clock, self._row, self._time = walk, clock, row, time

    def col(self, name):
        return self._row[name]

    def cols(self, names):
        return np.array([self._row[name] for name in names])

    def index(self, name):
        return GROUPS.index(self._row[name])

    def count(self, event=None):
        event = event or self._clock.event
        return self._walk.prior.get(event, 0) + len(self._times(event)) - 1

    def _times(self, name):
        walk = self._walk
        if name is None:
            return [walk.origin] + [time for time, _ in walk.events]
        return [walk.origin] + [time for time, own in walk.events + walk.done if own == name]

    def last_time(self, name=None):
        return self._times(name)[-1]

    def last_gap(self, name=None):
        times = self._times(name)
        return times[-1] - times[-2] if len(times) > 1 else 0.0

    def time(self):
        return self._time


class Walk:
    """One subject's clocks. With `rules`, it is also the ``run`` that they see."""

    def __init__(self, clocks, state, origin=0.0, prior=None, rules=None):
        self.clocks, self.state, self.rules = clocks, state, rules
        self.origin, self.time, self.prior, self.events = origin, origin, prior or {}, []
        self.entered, self.done = origin, []
        self.timers = [Timer(not rules and state in c.source, dead=c.delay) for c in clocks]
        if rules:
            rules.start(self)

    def bring(self, row):
        """Give the clocks what they remember from before the first `row`."""
        self.entered = row["start"]
        for clock, timer in zip(self.clocks, self.timers, strict=True):
            remembered = (clock.family == "Excitation" and clock.by) or clock.event
            if self.prior.get(remembered) == 0:
                continue
            value = clock.at_entry(Moment(self, clock, row, row["start"]), np)
            if clock.family == "Excitation":
                timer.level = value
            elif clock.time_scale.startswith("kijima") and not timer.renewed:
                timer.virtual = value

    def _timer(self, name):
        return self.timers[[clock.event for clock in self.clocks].index(name)]

    def enable(self, name, age=None, delay=0, **values):
        timer = self._timer(name)
        timer.on, timer.elapsed, timer.dead, timer.head_start = True, 0.0, delay, age or 0
        timer.values, timer.removed = values, 0.0
        if age is not None:
            timer.virtual, timer.renewed = 0.0, True

    def disable(self, name):
        self._timer(name).on = False

    def advance(self, time):
        for clock, timer in zip(self.clocks, self.timers, strict=True):
            if timer.on or clock.time_scale == "gap":
                timer.elapsed += time - self.time
        self.time = time

    def live(self):
        pairs = zip(self.clocks, self.timers, strict=True)
        return [(clock, timer) for clock, timer in pairs if timer.on and timer.elapsed > timer.dead]

    def _age(self, clock, timer, time):
        if clock.time_scale == "calendar":
            return time - timer.removed
        ran = timer.elapsed + (time - self.time) - timer.dead
        return max(ran, 0.0) + timer.head_start - timer.removed + timer.virtual

    def _keep(self, name, row):
        for clock, timer in zip(self.clocks, self.timers, strict=True):
            if name in clock.age_kept:
                share = clock.age_kept[name](Moment(self, clock, row, self.time), np)
                timer.removed += (1 - share) * (self._age(clock, timer, self.time) - timer.virtual)
                timer.virtual *= share

    def act(self, name, row):
        self._keep(name, row)
        self.done.append((self.time, name))
        if self.rules:
            self.rules.step(self, name)

    def pieces(self, row):
        """Take the actions in ``row["plan"]`` as they fall due, and stop at each piece of a row."""
        start = row["start"]
        for time, name in row.get("plan", ())[len(self.done) :]:
            if time >= row["stop"]:
                break
            if time > start:
                self.advance(start)
                yield row | {"start": start, "stop": time}
                start = time
            self.advance(time)
            self.act(name, row)
        self.advance(start)
        yield row | {"start": start}

    def hazard(self, clock, timer, row, time, age=None):
        t = Moment(self, clock, row | timer.values, time)
        speed, parameters = math.exp(-clock.log_time_ratio(t, np)), clock.parameters(t, np)
        if clock.family == "Excitation":
            jump, decay = parameters
            ago = [time - then for then, e in self.events if e == (clock.by or clock.event)]
            value = sum(jump * math.exp(-decay * speed * u) for u in ago)
            value += jump * timer.level * math.exp(-decay * speed * (time - self.entered))
        else:
            value = HAZARDS[clock.family](
                speed * (age or self._age(clock, timer, time)), *parameters
            )
        return value * speed * math.exp(clock.log_hr(t, np))

    def integral(self, clock, timer, row):
        """Integrate over a row that starts now."""
        begin = self.time + max(timer.dead - timer.elapsed, 0.0)
        if not timer.on or begin >= row["stop"]:
            return 0.0
        t = Moment(self, clock, row | timer.values, begin)
        speed, age = math.exp(-clock.log_time_ratio(t, np)), self._age(clock, timer, begin)
        age, width = age if age > 1e-13 else 0.0, row["stop"] - begin
        if clock.family in DISTRIBUTIONS and not clock.uses_time:
            ages = speed * np.array([age, age + width])
            before, after = log_survival(clock.family, ages, *clock.parameters(t, np))
            return math.exp(clock.log_hr(t, np)) * (before - after)
        kinks = [k / speed - age for k in (*BREAKS, *KNOTS)] + [k - begin for k in range(30)]
        roots = [
            0,
            *sorted(math.sqrt(k) for k in set(np.round(kinks, 13)) if 1e-12 < k < width - 1e-12),
            math.sqrt(width),
        ]

        def integrand(root):  # The square tames a singularity at age 0.
            return 2 * root * self.hazard(clock, timer, row, begin + root**2, age + root**2)

        return sum(
            integrate.quad(integrand, a, b, epsabs=1e-9, epsrel=1e-9)[0] for a, b in pairwise(roots)
        )

    def fire(self, event, row):
        for clock, timer in self.live():
            if clock.event == event and clock.time_scale in ("kijima1", "kijima2"):
                q = clock.q(Moment(self, clock, row | timer.values, self.time), np)
                used = timer.elapsed - timer.dead + timer.head_start - timer.removed
                kept = timer.virtual * (q if clock.time_scale == "kijima2" else 1)
                timer.virtual = kept + q * used
        self._keep(event, row)
        self.events.append((self.time, event))
        if self.rules:
            self.disable(event)
            self.rules.step(self, event)
            return
        fired = [t.on and c.event == event for c, t in zip(self.clocks, self.timers, strict=True)]
        self.state = self.clocks[fired.index(True)].target or self.state
        for clock, timer, has_fired in zip(self.clocks, self.timers, fired, strict=True):
            forgets = not timer.on and clock.time_scale in ("enabled", "calendar")
            if has_fired or forgets or clock.time_scale == "gap":
                timer.elapsed = 0.0
                timer.removed *= clock.time_scale == "calendar"
            timer.on = self.state in clock.source


def score(walk, rows):
    """Give the summed log intensity at a subject's events, and its integrated hazards by event."""
    log_intensity, exposure = 0.0, dict.fromkeys((clock.event for clock in walk.clocks), 0.0)
    for row in rows:
        for piece in walk.pieces(row):
            for clock, timer in zip(walk.clocks, walk.timers, strict=True):
                exposure[clock.event] += walk.integral(clock, timer, piece)
        walk.advance(row["stop"])
        if row["event"]:
            own = [pair for pair in walk.live() if pair[0].event == row["event"]]
            intensity = sum(walk.hazard(*pair, row, row["stop"]) for pair in own)
            log_intensity += math.log(intensity) if intensity else -math.inf
            walk.fire(row["event"], row)
    return log_intensity, exposure


def loglikelihood(walk, rows, frailty=None, escaped=None):
    """Score one subject. `frailty` is (law, spread, power by event).

    `escaped` has, by event, the integrated hazards that it survived in order to enter.
    """
    log_intensity, exposure = score(walk, rows)
    if frailty is None:
        return log_intensity - sum(exposure.values())
    escaped = escaped or {}
    whole = {event: total + escaped.get(event, 0.0) for event, total in exposure.items()}
    return log_intensity + _marginal(frailty, rows, whole) - _marginal(frailty, [], escaped)


def _marginal(frailty, rows, exposure):
    law, spread, power = frailty
    log_u = np.linspace(-120, 25, 30_001)
    terms = {
        "LogNormal": lambda: stats.norm.logpdf(log_u, 0, spread),
        "Gamma": lambda: stats.loggamma.logpdf(log_u, 1 / spread, math.log(spread)),
        "InverseGaussian": lambda: (
            stats.invgauss.logpdf(np.exp(log_u), spread, 0, 1 / spread) + log_u
        ),
    }[law]()
    for event, total in exposure.items():
        count, a = sum(row["event"] == event for row in rows), power.get(event, 0.0)
        terms += count * a * log_u - total * np.exp(a * log_u)
    return terms.max() + math.log(np.trapezoid(np.exp(terms - terms.max()), log_u))
