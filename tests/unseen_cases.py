"""A process and a design for each method of scoring what is not seen whole."""

import numpy as np
import pandas as pd
from helpers import rate, visits, windows

import pymc_recurrent as pr

ILLNESS = {"well": ["ill", "dead"], "ill": ["dead"]}


def cure(share=0.3, hazard=None, **options):
    clock = pr.Clock("relapse", hazard or rate(0.2), "susceptible", "relapsed")
    return pr.MultiState([clock], {"cured": share, "susceptible": 1 - share}, **options)


def customers(buy=0.5, leave=None, **options):
    clocks = [
        pr.Clock("purchase", rate(buy), "active"),
        pr.Clock("dropout", leave or rate(0.1), "active", "gone", hidden=True),
    ]
    return pr.MultiState(clocks, **options)


def schedule(n, state="well", **options):
    return visits(*((i, t, state) for i in range(n) for t in range(5)), **options)


def intervals_of(n):
    table = pd.DataFrame(
        {"id": np.repeat(range(n), 3), "start": [0, 1, 3] * n, "stop": [1, 2, 5] * n}
    )
    return pr.EventData.from_counts(table.assign(count=0))


def bounds(n):
    table = pd.DataFrame({"id": range(n), "lower": 1.0, "upper": np.resize([2, 1, np.nan], n)})
    return pr.EventData.from_bounds(table, follow_up=5)


def movers(x):
    sets = {"well": ["mover", "stayer"]}
    return pr.MultiState.from_moves(
        {"mover": "ill", "ill": "mover"}, rate(x), initial={"mover": x, "stayer": 1 - x}
    ), sets


METHODS = {
    "forward": (
        lambda x: pr.MultiState.from_moves(
            ILLNESS | {"ill": ["well", "dead"]}, rate(x), misclassified={"ill": {"well": x / 2}}
        ),
        lambda n: schedule(n, exact="dead"),
    ),
    "frailty": (
        lambda x: pr.MultiState.from_moves(
            ILLNESS, rate(x), frailty=pr.GammaFrailty(2 * x, power={"ill_dead": x})
        ),
        lambda n: schedule(n, exact="dead"),
    ),
    "smooth": (
        lambda x: pr.MultiState.from_moves(ILLNESS, pr.Weibull(2 * x, 3), time_scale="calendar"),
        schedule,
    ),
    "onset": (
        lambda x: pr.MultiState.from_moves(ILLNESS, pr.Weibull(2 * x, 3)),
        lambda n: schedule(n, exact="dead"),
    ),
    "stayers": (lambda x: movers(x)[0], lambda n: schedule(n, sets=movers(0.5)[1])),
    "bounds": (lambda x: pr.SingleEvent(pr.Weibull(4 * x, 3)), bounds),
    "cure": (lambda x: cure(x, pr.Weibull(3 * x, 2)), lambda n: windows(n, 4)),
    "dropout": (lambda x: customers(2 * x, pr.Weibull(3 * x, 3)), lambda n: windows(n, 4)),
    "Poisson": (
        lambda x: pr.CalendarTime(pr.Weibull(3 * x, 1), frailty=pr.LogNormalFrailty(x)),
        intervals_of,
    ),
    "birth": (lambda x: pr.CountDependent(2 * x, x / 2, frailty=pr.GammaFrailty(x)), intervals_of),
    "death": (lambda x: pr.CountDependent(5 * x, -x), intervals_of),
}
