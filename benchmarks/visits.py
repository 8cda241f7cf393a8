"""A Markov process of four states and seven moves, seen at visits."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import stan
from timing import cold_and_warm, gradient_function, interleaved, race, report

import pymc_recurrent as pr

SOURCE, TARGET = np.array([(0, 1), (0, 3), (1, 0), (1, 2), (1, 3), (2, 1), (2, 3)]).T
RATES = np.array([0.13, 0.05, 0.23, 0.34, 0.04, 0.13, 0.31])


def process(level, effect):
    clocks = [
        pr.Clock(
            f"{a}_{b}",
            pr.Exponential(rate=pt.exp(level[k])),
            str(a),
            str(b),
            log_hr=effect[k] * pr.col("x"),
        )
        for k, (a, b) in enumerate(zip(SOURCE, TARGET, strict=True))
    ]
    return pr.MultiState(clocks)


def cohort(intervals):
    """Simulate that many intervals between visits, each with its own covariate and length."""
    rng, n = np.random.default_rng(0), intervals // 3
    times = np.c_[np.zeros(n), rng.uniform(0.5, 1.5, (n, 5)).cumsum(1)]
    frame = pd.DataFrame({"id": np.repeat(range(n), 6), "time": times.ravel(), "state": "0"})
    design = pr.EventData.from_visits(frame.assign(x=rng.normal(size=len(frame))))
    frame = pr.simulate(process(np.log(RATES), np.full(7, 0.2)), design, 1).to_frame()
    frame = frame[frame.groupby("id")["state"].shift() != "3"]
    return frame[frame["id"].duplicated().cumsum() <= intervals]


def priors(speed=1):
    return pm.Normal("level", -2, 1, shape=7) + np.log(speed), pm.Normal("effect", shape=7)


def ours(frame, speed=1):
    with pm.Model() as model:
        pr.RecurrentPath("path", process(*priors(speed)), observed=pr.EventData.from_visits(frame))
    return model


def panel():
    frame = cohort(20_000)
    ends = np.flatnonzero(frame["id"].duplicated())
    state, times = frame["state"].to_numpy(int), frame["time"].to_numpy()
    before, after, x = state[ends - 1], state[ends], frame["x"].to_numpy()[ends - 1]
    gap, identity = times[ends] - times[ends - 1], np.eye(4)
    with pm.Model() as by_hand:
        level, effect = priors()
        moves = identity[SOURCE, :, None] * (identity[TARGET] - identity[SOURCE])[:, None]
        generators = pt.tensordot(pt.exp(level + effect * x[:, None]) * gap[:, None], moves, 1)
        chances = pt.linalg.expm(generators)[np.arange(len(x)), before, after]
        pm.Potential("path", pt.log(chances).sum())
    model, name = ours(frame), f"Four states at visits, {len(x):,} intervals"
    times = race({"ours": model, "by hand": by_hand})
    report(name, "PyMC with a batched `expm`", times["ours"], times["by hand"], "15")
    table = {"n": len(x), "before": before + 1, "after": after + 1, "gap": gap, "x": x}
    table |= {"source": SOURCE + 1, "goal": TARGET + 1}
    point = {"level": np.log(RATES), "effect": np.full(7, 0.1)}
    stan.compare(name, model, "panel.stan", table, point, "50", depth=3)


def panel_growth():
    frame = cohort(20_000)
    fast = [np.where((SOURCE + TARGET) == 1, speed, 1) for speed in (1e3, 1e6)]
    sizes = 2_000, 20_000, 200_000, 2_000_000
    models = {n: ours(cohort(n)) for n in sizes} | {k: ours(frame, x) for k, x in enumerate(fast)}
    times = interleaved({key: gradient_function(model) for key, model in models.items()})
    name = "Four states at visits, {:,} intervals".format
    for n in sizes[:-1]:
        report(name(n), f"{10 * n:,} intervals", times[n], times[10 * n], "about 10")
    report(name(20_000), "Two rates 1,000 times as fast", times[20_000], times[0], "")
    report(name(20_000), "Two rates a million times as fast", times[20_000], times[1], "")


CAV = """
import arviz as az, pymc as pm, pymc_recurrent as pr
data = pr.EventData.from_visits(pr.load_data("cav"), exact="4")
moves = {"1": ["2", "4"], "2": ["1", "3", "4"], "3": ["2", "4"]}
process = pr.MultiState.from_moves(moves, pr.Exponential(), "donor_age", frailty=pr.GammaFrailty())
with pm.Model():
    pr.RecurrentPath("hearts", process, observed=data)
    idata = pm.sample(chains=4, cores=2, random_seed=1, quiet=True)
assert az.summary(idata, round_to="none")["r_hat"].max() < 1.01
"""


def cav_with_frailty():
    for cache, taken in zip(["cold", "warm"], cold_and_warm(CAV), strict=True):
        name = f"cav with a covariate and a frailty, import to 4 chains, {cache} cache"
        report(name, "Two minutes", taken, 120, "1")
