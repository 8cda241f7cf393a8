"""Random processes that mix every feature, in the slow evaluator's form and in the package's."""

import copy
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import slow_evaluator
from slow_evaluator import BREAKS, GROUPS, HAZARDS, KNOTS, SlowClock, Walk, zero

import pymc_recurrent as pr

SIZE = 3
"""How many learned numbers a process has. They nudge its parameters, and are truly 0."""
SCALES = ["enabled", "gap", "calendar", "accumulated", "kijima1", "kijima2"]
ACTIONS = ["overhaul", "service"]


def _effect(rng, events, theta, fixed=False, with_time=False):
    """Draw a small linear predictor."""
    b, other, k = rng.uniform(-0.3, 0.3, 4), str(rng.choice(events)), int(rng.integers(SIZE))
    choices = [
        lambda t, m: b[0] * t.col("z"),
        lambda t, m: (m.stack([b[0] + theta.x[k], b[1], b[2]]))[t.index("group")],
        lambda t, m: t.cols(["x", "z"]) @ b[:2],
        lambda t, m: b[0] * m.minimum(t.count(), 3),
        lambda t, m: m.stack(list(b[:3]))[m.minimum(t.count(other), 2)],
        lambda t, m: b[0] * m.tanh(t.last_gap()) + b[1] * t.last_time() / 10,
    ]
    chosen = [choices[i] for i in rng.permutation(2 if fixed else len(choices))[: rng.integers(3)]]
    if with_time:
        timed = [
            lambda t, m: (2 * b[3] + theta.x[k]) * m.sin(2 * t.time()),
            lambda t, m: 2 * b[3] * (t.time() % 3 < 1),
            lambda t, m: b[3] * m.maximum(t.time() - 4, 0) / 3,
        ]
        chosen.append(timed[rng.integers(3)])
    return lambda t, m: theta.x[k] + sum(part(t, m) for part in chosen)


def _clock(rng, event, events, theta, family, **settings):
    a, b = rng.uniform(0.7, 1.8), rng.uniform(1.5, 4)
    first = _effect(rng, events, theta, fixed=True)
    second = _effect(rng, events, theta, fixed=family == "Excitation")

    def parameters(t, m):
        u, v = m.exp(first(t, m) / 2), m.exp(second(t, m))
        return {
            "Exponential": lambda: [v / b],
            "Weibull": lambda: [a * u, b * v],
            "LogLogistic": lambda: [a * u, b * v],
            "Gamma": lambda: [a * u, v / b],
            "LogNormal": lambda: [b * v / 3, a * u / 1.5],
            "GeneralizedGamma": lambda: [b * v / 3, a * u / 1.5, (0.6 if b > 2.5 else -0.5) * u],
            "Gompertz": lambda: [(a * u - 1.4) / 4, v / b],
            "PiecewiseConstant": lambda: [m.stack([v / b, a * u / 4, 0.3])],
            "Spline": lambda: [m.stack([0.1, v / b, a * u / 4, 0.3, 0.1])],
            "Custom": lambda: [v / b / 2, a * u / 20],
            "Excitation": lambda: [v / b, 2 * a * u],
        }[family]()

    uses_time, repair = rng.random() < 0.2, _effect(rng, events, theta)
    stretch = _effect(rng, events, theta, fixed=family == "Excitation")
    return SlowClock(
        event,
        family,
        parameters,
        log_hr=_effect(rng, events, theta, with_time=uses_time) if uses_time or a > 1.2 else zero,
        log_time_ratio=stretch if rng.random() < 0.3 else zero,
        q=lambda t, m: 0.3 * m.exp(repair(t, m)),
        by=str(rng.choice(events)) if rng.random() < 0.5 else None,
        uses_time=uses_time,
        at_entry=lambda t, m: 0.6 * m.exp(0.3 * t.col("z") + theta.x[1]),
        **settings,
    )


class ScriptedRules(pr.Rules):
    """Rules that enable and disable clocks according to a fixed random script."""

    def __init__(self, script):
        self.script, self.steps = script, 0

    def start(self, run):
        self.step(run, None)

    def step(self, run, event):
        for name, settings in self.script[event]:
            if settings is None:
                run.disable(name)
            else:
                run.enable(name, **settings | ({"x": self.steps % 3 / 2} if self.steps % 2 else {}))
        self.steps += 1


@dataclass
class RandomProcess:
    clocks: list
    frailty: tuple | None
    rules: ScriptedRules | None
    theta: SimpleNamespace
    population: str = "entry"
    initial: str | None = "s"
    has_actions: bool = False

    @classmethod
    def draw(cls, seed):
        rng, theta = np.random.default_rng(seed), SimpleNamespace(x=np.zeros(SIZE))
        events, families = ["p", "q", "r"][: rng.integers(1, 4)], list(HAZARDS)
        clocks, rules = [], None

        def family():
            return families[(seed + 3 * len(clocks)) % len(families)]

        if seed % 4 == 3:
            for event in events:
                kind = "Excitation" if event == "r" else family()
                scale = str(rng.choice(["enabled", "enabled", "kijima1", "kijima2"]))
                clocks.append(_clock(rng, event, events, theta, kind, time_scale=scale))

            def setting():
                return {"age": rng.choice([None, None, 0, 0.8]), "delay": rng.choice([0, 0, 0.4])}

            script = {
                cause: [
                    (e, setting()) for e in events if e == cause or not cause or rng.random() < 0.4
                ]
                + [(e, None) for e in events[1:] if cause and rng.random() < 0.2]
                for cause in (None, *events)
            }
            rules = ScriptedRules(script)
        else:
            moves = {
                "p": (("s", "t"), None),
                "q": (("s",), "t"),
                "r": (("t",), str(rng.choice(["s", "end"]))),
            }
            if "r" not in events:
                moves = {"p": (("s",), None), "q": (("s",), "end")}
            for event in [*events, *rng.choice(events, rng.integers(2)).tolist()]:
                source, target = moves[event]
                repeated = len(clocks) >= len(events)
                kind = "Excitation" if repeated and rng.random() < 0.6 else family()
                settings = {
                    "source": source[: rng.integers(1, 3)] if repeated else source,
                    "target": target,
                }
                settings |= {
                    "time_scale": str(rng.choice(SCALES)),
                    "delay": rng.choice([0, 0, 0.3]),
                }
                clocks.append(_clock(rng, event, events, theta, kind, **settings))
        frailty = None
        if rng.random() < 0.35:
            power = {"p": 1.0} | {
                e: rng.choice([1.0, -0.5, 0.7]) for e in events[1 : rng.integers(1, 4)]
            }
            frailty = str(rng.choice(["Gamma", "LogNormal"])), rng.uniform(0.2, 0.6), power
        return cls(clocks, frailty, rules, theta)

    def with_actions(self, seed):
        """Let actions and events remove age, enter the hazards by name, and drive any rules."""
        rng, self.has_actions = np.random.default_rng([seed, 1]), True
        events = sorted({clock.event for clock in self.clocks})
        for clock in self.clocks:
            share, name = _effect(rng, events, self.theta, fixed=True), rng.choice(ACTIONS + events)
            if clock.family != "Excitation":
                clock.age_kept = {
                    "overhaul": slow_evaluator.zero,
                    "service": lambda t, m, f=share: 0.5 * m.exp(f(t, m) + 0.2 * t.col("x")),
                }
                if clock.time_scale in ("calendar", "kijima1", "kijima2"):
                    clock.age_kept[str(rng.choice(events))] = lambda t, m: 0.8
            clock.log_hr = lambda t, m, f=clock.log_hr, name=str(name): (
                f(t, m)
                + 0.1 * (m.tanh(t.count(name)) - t.last_time(name) / 5 + t.last_gap(name) / 3)
            )
        for action in ACTIONS if self.rules else ():
            choices = [None, {}, {"age": 0.5, "delay": 0.2}]
            own = [(e, choices[rng.integers(3)]) for e in events if rng.random() < 0.5]
            self.rules.script[action] = own
        return self

    def walk(self, origin=0.0, prior=None):
        return Walk(self.clocks, "s", origin, prior, copy.deepcopy(self.rules))

    def process(self, theta=None):
        """Write it with the package, at given or symbolic values of the learned numbers."""
        self.theta.x = np.zeros(SIZE) if theta is None else theta
        clocks, frailty = [self._clock(clock) for clock in self.clocks], None
        if self.frailty:
            law, spread, power = self.frailty
            special = {event: a for event, a in power.items() if a != 1}
            frailty = getattr(pr, f"{law}Frailty")(
                spread * pt.exp(self.theta.x[0]), list(power), special, self.population
            )
        self.theta.x = np.zeros(SIZE)
        if self.rules:
            return pr.ClockSystem({clock.event: clock for clock in clocks}, self.rules, frailty)
        return pr.MultiState(clocks, initial=self.initial, frailty=frailty)

    def _clock(self, clock):
        p, at_entry = clock.parameters(pr, pt), clock.at_entry and clock.at_entry(pr, pt)
        hazard = {
            "Exponential": lambda: pr.Exponential(rate=p[0]),
            "PiecewiseConstant": lambda: pr.PiecewiseConstant(p[0], BREAKS),
            "Spline": lambda: pr.Spline(p[0], KNOTS),
            "Custom": lambda: pr.Custom(lambda age: pt.log(p[0] / pt.sqrt(age) + p[1] * age)),
            "Excitation": lambda: pr.Excitation(*p, by=clock.by, at_entry=at_entry),
        }.get(clock.family, lambda: getattr(pr, clock.family)(*p))()
        scale = clock.time_scale
        if scale.startswith("kijima"):
            scale = pr.VirtualAge(clock.q(pr, pt), int(scale[-1]), at_entry)
        effects = clock.log_hr(pr, pt), clock.log_time_ratio(pr, pt)
        kept = {name: share(pr, pt) for name, share in clock.age_kept.items()}
        states = clock.source or None, clock.target
        return pr.Clock(clock.event, hazard, *states, scale, *effects, clock.delay, age_kept=kept)

    def frame(self, seed, subjects=6, whole=False):
        """Make arbitrary possible paths, with late entry, time off risk and changing covariates.

        With `whole`, all subjects are followed from time 0, and covariates stay as they are.
        """
        rng, rows = np.random.default_rng(seed), []
        for subject in range(subjects):
            time = 0.0 if whole else rng.choice([0, rng.uniform(0.5, 2)])
            fixed = {"id": subject, "z": rng.normal(), "group": GROUPS[subject % 3]}
            fixed |= {"origin": time * rng.integers(2), "prior": 0 if whole else rng.integers(2)}
            if self.has_actions:
                due = np.sort(fixed["origin"] + rng.uniform(0, 7, rng.integers(12)))
                fixed |= {"prior": 0, "plan": [(t, str(rng.choice(ACTIONS))) for t in due]}
            walk, x = self.walk(fixed["origin"]), rng.normal()
            for _ in range(rng.integers(1, 8)):
                x = x if whole else rng.choice([x, rng.normal()])
                row = fixed | {
                    "start": time,
                    "stop": time + rng.uniform(0.05, 1.5),
                    "x": x,
                    "event": None,
                }
                # Some events are tied with an action.
                due = [t for t, _ in row.get("plan", ()) if time < t < row["stop"]]
                row["stop"] = due[-1] if due and rng.random() < 0.3 else row["stop"]
                list(walk.pieces(row))
                walk.advance(row["stop"])
                possible = [
                    c.event for c, t in walk.live() if walk.hazard(c, t, row, row["stop"]) > 0
                ]
                if possible and rng.random() < 0.7:
                    row["event"] = str(rng.choice(possible))
                    walk.fire(row["event"], row)
                rows.append(row)
                time = row["stop"] + rng.choice([0, 0, 0.4])
                if walk.state == "end":
                    break
        return pd.DataFrame(rows).astype({"event": object}).replace({np.nan: None})


def read(frame):
    """A subject's clocks have run since time 0, or start afresh when it enters."""
    frame = frame.assign(origin=np.where(frame["origin"] > 0, "start", "0"))
    frame["group"] = pd.Categorical(frame["group"], GROUPS)
    plans = frame.pop("plan").groupby(frame["id"]).first() if "plan" in frame else None
    data = pr.EventData.from_intervals(frame, last_event="origin", prior_events={"p": "prior"})
    if plans is None:
        return data
    log = [(subject, *action) for subject, own in plans.items() for action in own]
    return data.with_actions(pd.DataFrame(log, columns=["id", "time", "action"]))
