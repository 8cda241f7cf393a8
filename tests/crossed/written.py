"""Each analysis as a user writes it: the table, and the process."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import pymc_recurrent as pr
from crossed import plain
from crossed.design import has_family

FORMULAS = {
    "no term": ("", {}),
    "number": ("x", {"x": 0.6}),
    "interaction": ("arm * x", {"x": 0.3, "arm": [0.4], "arm_x_x": [-0.8]}),
    "curve": ("x + I(x ** 2)", {"x": 0.3, "I(x ^ 2)": -0.5}),
    "group": ("x + (1 | site)", {"x": 0.3, "site": plain.SITES, "site_sd": 1.0}),
    "count": ("x + minimum(count(), 2)", {"x": 0.3, "minimum(count(); 2)": 0.4}),
    "time": ("x + x:time()", {"x": 0.8, "x_x_time()": -0.3}),
    "measured": ("x + load", {"x": 0.3, "load": 0.5}),
    "ratio": ("x", {"x": 0.4}),
}
"""Each term's text, and its true coefficients."""
CURVE = "ns(x, df=3)"
"""A fit has this for a curve. The truth is written out, since a basis depends on the data."""


class RaisedWeibull(pr.Weibull):
    def log_hazard(self, age):
        return pt.log(pt.exp(super().log_hazard(age)) + self.floor)

    def integral(self, span):
        return super().integral(span) + self.floor * span.width


class Restart(pr.Rules):
    def __init__(self, names):
        self.names = names

    def start(self, run):
        for name in self.names:
            run.enable(name)

    def step(self, run, event):
        if event in self.names:
            run.enable(event)


def read(a, people, log, visits):
    """Read the tables of `plain.observed`, as far as this way of observing shows them."""
    events, late = plain.events_of(a), a.entry != "from 0"
    names, entry = [x.name for x in events], plain.ENTRY * late
    people = people[people["id"].isin(visits["id"])]
    options = {"subjects": people} | (
        {"last_event": 0 if a.entry == "survivor" else "start"} if late else {}
    )
    log = log.assign(event=np.array(names)[log["event"]])
    if a.seen == "exact":
        # A column for each kind names the events that never happened too.
        marks = pd.DataFrame({x.name: log["event"] == x.name for x in events if not x.hidden})
        table = log[["id", "time"]].join(marks)
        data = pr.EventData.from_events(
            table, event=list(marks), start=entry, end=plain.END, **options
        )
    elif a.seen == "counts":
        table = visits.assign(start=visits["time"] - 1)[visits["time"] > entry].drop(
            columns="state"
        )
        data = pr.EventData.from_counts(table, stop="time", count=names, cumulative=True, **options)
    elif a.seen == "bounds":
        upper = np.ceil(log.groupby("id")["time"].min()).reindex(people["id"])
        table = pd.DataFrame({"lower": (upper - 1).fillna(plain.END), "upper": upper}).reset_index()
        data = pr.EventData.from_bounds(table, start=entry, **options)
    else:
        deaths = log[log["event"].str.endswith("_dead")].assign(state="dead")
        table = pd.concat([visits[visits["state"] != "dead"], deaths])[["id", "time", "state"]]
        exact = "dead" if a.kind == "states" and a.clocks > 1 else ()
        sets = {"alive": ["well", "cured"]} if a.kind == "cure" else None
        data = pr.EventData.from_visits(table, exact=exact, sets=sets, **options)
    if a.term == "measured":
        data = data.with_measurements(plain.LOADS, planned=True)
    if plan(a):
        services = pd.DataFrame({"time": [plain.SERVICE], "action": "service"})
        data = data.with_actions(services, planned=True)
    return data


def plan(a):
    return {"service": 2} if a.actions == "service" and has_family(a) else None


class Truth:
    """Makes each parameter a variable of the model, and notes its true value."""

    is_default = False

    def __init__(self):
        self.values = {}

    def __call__(self, name, value):
        self.values[name] = value
        return pm.Normal(name, value, 1, shape=np.shape(value))


class Defaults:
    """Leaves each parameter out."""

    is_default = True

    def __call__(self, name, value):
        return None


def _hazard(family, name, given):
    def own(word, value):
        return given(f"{name}_{word}", value)

    if family == "Custom":
        floor = pm.HalfNormal(f"{name}_floor", 0.3) if given.is_default else own("floor", 0.5)
        slope = pm.HalfNormal(f"{name}_slope", 0.3) if given.is_default else own("slope", 0.2)
        return pr.Custom(lambda age: pt.log(floor + slope * age**1.5))
    if family == "subclass":
        hazard = RaisedWeibull(own("shape", 2.0), own("scale", 2.5))
        hazard.floor = 0.02 if given.is_default else 0.5
        return hazard
    if family == "PiecewiseConstant":
        return pr.PiecewiseConstant(
            own("rates", plain.HEIGHTS), None if given.is_default else plain.BREAKS
        )
    if family == "Spline":
        return pr.Spline(own("weights", plain.WEIGHTS), None if given.is_default else plain.KNOTS)
    parameters = {
        "Exponential": {"rate": 1.0},
        "Weibull": {"shape": 1.8, "scale": 1.6},
        "Gamma": {"shape": 2.0, "rate": 1 / 0.6},
        "LogNormal": {"mu": 0.0, "sigma": 0.8},
        "LogLogistic": {"shape": 2.5, "scale": 1.0},
        "Gompertz": {"shape": 0.3, "rate": 0.6},
        "GeneralizedGamma": {"mu": 0.0, "sigma": 0.8, "q": 0.5},
    }[family]
    return getattr(pr, family)(**{word: own(word, value) for word, value in parameters.items()})


def _effects(a, event, given):
    """Give a clock's effects, and note their true coefficients."""
    text, coefficients = FORMULAS[a.term]
    name = "log_time_ratio" if a.term == "ratio" else "log_hr"
    if given.is_default:
        return {name: CURVE if a.term == "curve" else text} if text else {}
    for word, value in coefficients.items():
        strength = 1 if word.endswith("_sd") else event.strength
        given.values[f"{event.name}_b_{word}"] = strength * np.array(value)
    effects = {"log_hr": 0 if event.own else np.log(event.level), "log_time_ratio": 0}
    if text:
        effects[name] = effects[name] + pr.formula(text, name=f"{event.name}_b")
    return effects


def _frailty(a, events, given):
    if a.frailty == "log-normal":
        return pr.LogNormalFrailty(given("sigma", plain.SIGMA))
    if a.frailty == "power":
        # A lone event's power would only trade off against the variance.
        power = plain.POWER if len(events) == 1 else given("power", plain.POWER)
        return pr.GammaFrailty(given("variance", plain.VARIANCE), power={events[-1].name: power})
    return pr.GammaFrailty(given("variance", plain.VARIANCE)) if a.frailty == "gamma" else None


def _clocks(a, event, given):
    effects = _effects(a, event, given)
    if event.own and a.kind == "Hawkes":
        base = pr.Clock(event.name, pr.Exponential(rate=given("rate", 0.3)), **effects)
        return [
            base,
            pr.Clock(
                event.name, pr.Excitation(given("jump", plain.JUMP), given("decay", plain.DECAY))
            ),
        ]
    if event.own:
        alpha = pm.HalfNormal("alpha") if given.is_default else given("alpha", 0.3)
        beta = pm.HalfNormal("beta") if given.is_default else given("beta", plain.GROWTH)
        return [pr.Clock(event.name, pr.Exponential(rate=alpha + beta * pr.count()), **effects)]
    scale = a.scale
    if scale == "virtual":
        scale = pr.VirtualAge(given(f"{event.name}_q_kept", plain.REPAIR))
    kept = {"service": given(f"{event.name}_kept", plain.KEPT)} if plan(a) else None
    hazard = _hazard(a.family, event.name, given)
    where = event.source, event.target, scale
    return [pr.Clock(event.name, hazard, *where, hidden=event.hidden, age_kept=kept, **effects)]


def _shorthand(a, event, given, frailty):
    """Use the process that a user would for a lone event, if there is one."""
    if a.kind == "Hawkes" and a.term == "no term":
        return pr.Hawkes(
            given("rate", 0.3), given("jump", plain.JUMP), given("decay", plain.DECAY), frailty
        )
    if a.kind == "count" and a.term != "ratio":
        log_hr = _effects(a, event, given).get("log_hr", 0)
        return pr.CountDependent(given("alpha", 0.3), given("beta", plain.GROWTH), log_hr, frailty)
    if a.kind == "recurrent" and a.scale in ("gap", "calendar"):
        kept = {"service": given("kept", plain.KEPT)} if plan(a) else None
        shorthand = pr.GapTime if a.scale == "gap" else pr.CalendarTime
        hazard = _hazard(a.family, event.name, given)
        return shorthand(hazard, frailty=frailty, age_kept=kept, **_effects(a, event, given))
    return None


def process(a, given):
    """Write the process inside a model, with parameters from a `Truth` or from `Defaults`."""
    events = plain.events_of(a)
    frailty = _frailty(a, events, given)
    if len(events) == 1 and (short := _shorthand(a, events[0], given, frailty)):
        return short
    clocks = [clock for event in events for clock in _clocks(a, event, given)]
    if a.kind == "rules":
        rules = Restart([x.name for x in events])
        return pr.ClockSystem({x.event: x for x in clocks}, rules, frailty=frailty)
    initial = "well" if events[0].source else None
    if a.kind == "cure":
        cured = pm.Beta("share", 2, 2) if given.is_default else given("share", plain.CURED)
        initial = {"well": 1 - cured, "cured": cured}
    return pr.MultiState(clocks, initial=initial, frailty=frailty)
