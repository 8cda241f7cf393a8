"""The features, what the manual says of their combinations, and analyses that hold every pair.

A new feature adds a value here, its meaning in `plain.py`, and its spelling in `written.py`.
"""

import random
from functools import cache
from itertools import combinations
from typing import NamedTuple


class Analysis(NamedTuple):
    kind: str
    clocks: int
    family: str
    scale: str
    frailty: str
    term: str
    seen: str
    entry: str
    actions: str
    question: str

    def __str__(self):
        return ", ".join(map(str, self))


VALUES = Analysis(
    kind=[
        "recurrent", "count", "Hawkes", "rules", "terminal", "dropout", "competing", "cure",
        "states",
    ],
    clocks=[1, 3, 5],
    family=[
        "Exponential", "Weibull", "Gamma", "LogNormal", "LogLogistic", "Gompertz",
        "GeneralizedGamma", "PiecewiseConstant", "Spline", "subclass", "Custom",
    ],
    scale=["enabled", "gap", "calendar", "accumulated", "virtual"],
    frailty=["no frailty", "gamma", "log-normal", "power"],
    term=[
        "no term", "number", "interaction", "curve", "group", "count", "time", "measured", "ratio",
    ],
    seen=["exact", "visits", "counts", "bounds"],
    entry=["from 0", "survivor", "afresh"],
    actions=["no actions", "service"],
    question=["curves", "occupancy", "cost", "contrast", "forecast", "score", "hidden", "simulate"],
)  # fmt: skip
WITH_STATES = {"terminal", "dropout", "competing", "cure", "states"}


def has_family(a):
    """A lone count-dependent or self-exciting event has no hazard family, and so no age."""
    return a.kind not in ("count", "Hawkes") or a.clocks > 1


def pairs_in(a):
    """List the pairs of values that an analysis puts to use."""
    unused = () if has_family(a) else ("family", "scale", "actions")
    used = [(name, value) for name, value in zip(a._fields, a, strict=True) if name not in unused]
    return set(combinations(used, 2))


def refusal(a):
    """Give a word of the message with which the manual says that it is refused, or None."""
    has_actions = a.actions == "service" and has_family(a)
    is_one_off = a.kind in ("competing", "cure") or (a.kind == "states" and a.clocks == 1)
    is_ageless = a.family == "Exponential" or a.scale == "calendar"
    has_no_past = a.term != "count" and a.scale != "virtual"
    moves_breaks = a.family in ("PiecewiseConstant", "Spline") and (
        a.term == "ratio" or has_actions
    )
    if a.kind == "rules" and a.scale not in ("enabled", "virtual"):
        return "The rules decide"
    if a.seen != "exact" and (has_actions or a.kind == "rules"):
        return "time of every event|Bounds are of one|no clock mentions"
    if a.seen == "bounds" and not (is_one_off and a.clocks == 1):
        return "Bounds are of one event"
    if a.seen == "visits":
        if a.kind not in ("competing", "cure", "states"):
            return "leaves the state as it is|no clock mentions"
        if a.kind == "states" and a.clocks == 5 and not (is_ageless and has_no_past):
            return "no exact method|may jump"
    if a.seen == "counts":
        is_poisson = a.kind == "recurrent" and is_ageless and has_no_past
        if not (
            is_poisson or (a.kind == "count" and a.clocks == 1 and a.term not in ("count", "time"))
        ):
            return "exact method only"
    is_single = is_one_off and a.clocks == 1
    if is_single and a.seen != "exact" and not has_no_past:
        return "Nothing can happen before|may jump"
    if moves_breaks and (a.kind == "dropout" or (a.seen in ("visits", "bounds") and not is_single)):
        return "may jump"
    if a.kind == "dropout" and a.family == "PiecewiseConstant" and a.scale == "virtual":
        return "may jump"
    if a.kind == "cure" and a.entry == "survivor" and a.frailty != "no frailty":
        return "depends on a frailty"
    if a.question in ("occupancy", "hidden") and a.kind not in WITH_STATES:
        return "no states"
    if a.question == "contrast" and a.term == "no term":
        return "never reads"
    return None


@cache
def analyses(seed=0):
    """Cover each pair by an analysis that runs, if there is one, and the rest by refused ones."""
    rng = random.Random(seed)
    pool = {Analysis(*map(rng.choice, VALUES)): None for _ in range(60_000)}
    chosen, covered = [], set()
    for is_refused in (False, True):
        holders = {}
        for a in pool:
            if bool(refusal(a)) == is_refused:
                for pair in pairs_in(a):
                    holders.setdefault(pair, []).append(a)
        # The pairs that fewest analyses hold go first, since the others then come for free.
        for pair in sorted(holders, key=lambda pair: (len(holders[pair]), str(pair))):
            if pair not in covered:
                best = max(holders[pair][:300], key=lambda a: len(pairs_in(a) - covered))
                chosen.append(best)
                covered |= pairs_in(best)
    return chosen
