"""The models and the calls that people wait longest for."""

import math
import sys
import tempfile
import time
from unittest import mock

import arviz as az
import numba
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from gradients import by_hand, cohort, ours
from scaling import hawkes_model
from timing import (
    cold_and_warm,
    gradient_function,
    in_a_new_process,
    interleaved,
    race,
    report,
    seconds,
)

import pymc_recurrent as pr
from pymc_recurrent.likelihood import shared_curves


def joint(law, shape, scale, beta, spread, power):
    clocks = [
        pr.Clock("relapse", pr.Weibull(shape[0], scale[0]), log_hr=beta[0] * pr.col("x1")),
        pr.Clock(
            "death", pr.Weibull(shape[1], scale[1]), target="dead", log_hr=beta[1] * pr.col("x1")
        ),
    ]
    return pr.MultiState(clocks, frailty=law(spread, power={"death": power}))


def joint_priors():
    shape, scale = pm.LogNormal("shape", 0, 0.5, shape=2), pm.LogNormal("scale", [0, 2], 1)
    spread = pm.Exponential("spread", 1)
    return shape, scale, pm.Normal("beta", shape=2), spread, pm.Normal("power", 0.7, 0.5)


def joint_data(law):
    truth = joint(law, [1.3, 1.2], [1.5, 8], [0.2, 0.2], 0.7, 0.8)
    return truth, pr.simulate(truth, pr.EventData.from_intervals(cohort(2000, end=4.0)), 1)


def joint_frailty():
    nodes = np.random.default_rng(0).normal(size=(2000, 64))
    for law in (pr.GammaFrailty, pr.LogNormalFrailty):
        model = ours(joint_data(law)[1], lambda law=law: joint(law, *joint_priors()))
        times = interleaved({"ours": gradient_function(model), "exp": lambda: np.exp(nodes)})
        name = f"Joint {law.__name__}, 2,000 subjects"
        report(name, "`np.exp` at 64 nodes each", times["ours"], times["exp"], "0.125")


def joint_sampling():
    truth, data = joint_data(pr.GammaFrailty)
    spells = pr.spells(truth, data)

    def latent():
        shape, scale, beta, variance, power = joint_priors()
        log_u, total = pt.log(pm.Gamma("u", 1 / variance, 1 / variance, shape=2000)), 0
        for k, (_, own) in enumerate(spells.groupby("clock", sort=False)):
            log_age, fired = np.log(own["age_out"].to_numpy()), own["fired"].to_numpy()
            eta = shape[k] * (log_age - pt.log(scale[k])) + beta[k] * own["x1"].to_numpy()
            eta += (log_u * power if k else log_u)[own["subject"].to_numpy()]
            total += fired.astype(float) @ (pt.log(shape[k]) + eta - log_age) - pt.exp(eta).sum()
        return total

    costs, powers, names = [], [], ["shape", "scale", "beta", "spread", "power"]
    for model in (ours(data, lambda: joint(pr.GammaFrailty, *joint_priors())), by_hand(latent)):
        compiled, began = nutpie.compile_pymc_model(model), time.process_time()
        trace = nutpie.sample(compiled, chains=4, seed=1, progress_bar=False, save_warmup=False)
        used, ess = time.process_time() - began, az.ess(trace, var_names=names)
        costs.append(used / min(float(ess[name].min()) for name in names))
        powers.append(float(trace.posterior["power"].mean()))
    np.testing.assert_allclose(*powers, rtol=0.03)
    name = "Joint frailty, CPU time for each effective draw"
    report(name, "Latent frailties by hand", *costs, "20")


@numba.njit(error_model="numpy")
def hawkes_loop(gaps, rate, jump, decay):
    level = slope = value = by_rate = by_jump = by_decay = 0.0
    for gap in gaps:
        kept = math.exp(-decay * gap)
        lost, lost_slope = level * (1 - kept), slope * (1 - kept) + level * gap * kept
        level, slope = level * kept, (slope - gap * level) * kept
        intensity = rate + jump * level
        value += math.log(intensity) - rate * gap - jump * lost / decay
        by_rate += 1 / intensity - gap
        by_jump += level / intensity - lost / decay
        by_decay += jump * (slope / intensity - (lost_slope - lost / decay) / decay)
        level += 1
    return value, by_rate, by_jump, by_decay


def hawkes():
    gaps = np.random.default_rng(0).exponential(size=100_000)
    gradient = gradient_function(hawkes_model(len(gaps)))
    times = interleaved({"ours": gradient, "loop": lambda: hawkes_loop(gaps, 0.5, 0.5, 1.0)})
    report("Hawkes, 100,000 events", "A numba loop", times["ours"], times["loop"], "0.8")


def varying_effect():
    frame = cohort(929).assign(arm=np.arange(929) % 2)
    data = pr.simulate(pr.SingleEvent(pr.Weibull(1.2, 10)), pr.EventData.from_intervals(frame), 1)
    knots = pr.spline_knots(data, time_scale="calendar")

    def process():
        hazard = pr.Spline(pm.LogNormal("w", -2, 1, shape=len(knots) + 2), knots)
        effect = pm.Normal("arm") + pm.Normal("trend", 0, 0.1) * pr.time()
        return pr.SingleEvent(hazard, effect * pr.col("arm") + pm.Normal("x1") * pr.col("x1"))

    with mock.patch.object(shared_curves, "FEWEST_SHARING", np.inf):
        apart = ours(data, process)
    times = race({"ours": ours(data, process), "apart": apart})
    name = "Spline with an effect that varies in time, 929 subjects"
    report(name, "Quadrature on each spell", times["ours"], times["apart"], "10")


def ring(moves, shape, scale, beta):
    clocks = [
        pr.Clock(
            f"m{k}",
            pr.Weibull(shape[k], scale[k]),
            f"s{k // 2}",
            f"s{(k // 2 + 1 + k % 2) % (moves // 2)}",
            log_hr=beta[k] * pr.col("x1"),
        )
        for k in range(moves)
    ]
    return pr.MultiState(clocks, "s0")


def ring_data(moves, n):
    frame = cohort(n).assign(state=[f"s{k % (moves // 2)}" for k in range(n)])
    blank = pr.EventData.from_intervals(frame, state="state")
    return pr.simulate(ring(moves, [1.2] * moves, [3] * moves, [0.1] * moves), blank, 1)


def first_gradient(moves):
    data, began = ring_data(moves, 2000), time.perf_counter()
    priors = {"shape": pm.LogNormal, "scale": pm.LogNormal, "beta": pm.Normal}
    gradient_function(
        ours(data, lambda: ring(moves, *(f(x, shape=moves) for x, f in priors.items())))
    )()
    return time.perf_counter() - began


def many_moves():
    def measure(moves):
        with tempfile.TemporaryDirectory() as cache:
            return float(
                in_a_new_process(__file__, moves, PYTENSOR_FLAGS=f"base_compiledir={cache}")
            )

    few = measure(6)
    report("Build and first gradient, 50 moves", "6 moves", measure(50), few, "0.5")
    report("Build and first gradient, 200 moves", "A minute", measure(200), 60, "1")


TRIVIAL = """
import arviz as az, pymc as pm
with pm.Model():
    pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sd"), observed=[0.0, 1.0, 3.0])
    az.plot_dist(pm.sample(random_seed=1, quiet=True))
"""
OCCUPANCY = """
import pymc as pm, pymc_recurrent as pr
lungs = pr.EventData.from_intervals(pr.load_data("bosms3"), state="state")
with pm.Model():
    process = pr.MultiState.from_moves({"well": ["bos", "dead"], "bos": "dead"}, pr.Weibull())
    pr.RecurrentPath("lungs", process, observed=lungs)
    pr.plot_state_occupancy(pm.sample(random_seed=1, quiet=True))
"""


def first_plot():
    cold, warm = zip(cold_and_warm(OCCUPANCY), cold_and_warm(TRIVIAL), strict=True)
    report("bosms3, import to a plot, cold cache", "A trivial fit and plot", *cold, "0.5")
    report("bosms3, import to a plot, warm cache", "A trivial fit and plot", *warm, "0.71")


def many_knots():
    def first_prediction(size):
        knots = np.linspace(0, 10, size)
        with pm.Model():
            hazard = pr.Spline(pm.HalfNormal("w", shape=size + 2), knots)
            pr.RecurrentPath("path", pr.GapTime(hazard), data=pr.EventData.from_times([], 10))
            draws = xr.Dataset({"w": (("chain", "draw", "k"), pr.flat_weights(knots)[None, None])})
            idata = xr.DataTree.from_dict({"posterior": draws})
            return seconds(lambda: pr.mean_cumulative(idata, 5, n_paths=10))

    first_prediction(5)
    report(
        "First prediction, 100 spline knots",
        "10 knots",
        first_prediction(100),
        first_prediction(10),
        "0.1",
    )


def many_states():
    data = {states: ring_data(2 * states, 2000) for states in (30, 3)}
    times = interleaved(
        {k: lambda x=x: pr.aalen_johansen(x, range(1, 11)) for k, x in data.items()}
    )
    report("`aalen_johansen`, 30 states", "3 states", times[30], times[3], "0.033")


def power_study(trials=200):
    frame = pd.DataFrame(
        {"id": range(120), "start": 0, "stop": 1, "event": None, "arm": np.arange(120) % 2}
    )
    design, truth = (
        pr.EventData.from_intervals(frame),
        pr.GapTime(pr.Weibull(1.2, 0.7), -0.4 * pr.col("arm")),
    )

    def fit(trials):
        data = pr.simulate(truth, design.repeat(trials), trials)
        with pm.Model(coords=data.coords("replicate")):
            shape, scale, effect = (
                prior(name, dims="replicate")[pr.index("replicate")]
                for name, prior in (
                    ("shape", pm.LogNormal),
                    ("scale", pm.LogNormal),
                    ("effect", pm.Normal),
                )
            )
            pr.RecurrentPath(
                "path", pr.GapTime(pr.Weibull(shape, scale), effect * pr.col("arm")), data
            )
            pm.sample(random_seed=1, quiet=True)

    fit(2)
    together, alone = seconds(lambda: fit(trials)) / trials, seconds(lambda: fit(1))
    report(f"A power study of {trials} trials, for each", "A fit of its own", together, alone, "")


if __name__ == "__main__":
    print(first_gradient(int(sys.argv[1])))
