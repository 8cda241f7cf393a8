"""How the cost grows with the data."""

import resource
import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from gradients import COVARIATES, cohort, our_effect, ours, true_effect, weibull_priors
from timing import gradient_function, in_a_new_process, interleaved, report

import pymc_recurrent as pr

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "scaling.png"


def markov(rates, log_hr):
    moves = [("up", "down"), ("down", "up"), ("down", "dead")]
    clocks = [
        pr.Clock(f"{a}_{b}", pr.Exponential(rate=rates[k]), a, b, log_hr=log_hr)
        for k, (a, b) in enumerate(moves)
    ]
    return pr.MultiState(clocks, "up")


POOLED = {
    "Count-dependent": lambda rates, log_hr: pr.CountDependent(rates[0], rates[2], log_hr),
    "Piecewise-constant": lambda rates, log_hr: pr.CalendarTime(
        pr.PiecewiseConstant(rates, [2, 5]), log_hr
    ),
    "Markov": markov,
}


def pooled_model(build, n):
    blank = pr.EventData.from_intervals(
        cohort(n).assign(arm=np.arange(n) % 2, sex=np.arange(n) % 3 == 0)
    )
    data = pr.simulate(build([0.5, 1, 0.05], -0.3 * pr.col("arm")), blank, 1)
    return ours(
        data,
        lambda: build(
            pm.Exponential("rates", 1, shape=3),
            pr.cols(["arm", "sex"]) @ pm.Normal("beta", shape=2),
        ),
    )


def hawkes_model(n):
    blank = pr.EventData.from_times({i: [] for i in range(4)}, end=n / 4)
    data = pr.simulate(pr.Hawkes(0.5, 0.5, 1), blank, 1)
    return ours(
        data, lambda: pr.Hawkes(*(pm.Exponential(name, 1) for name in ("rate", "jump", "decay")))
    )


def weibull_process(n):
    shape, log_scale = weibull_priors()
    return pr.GapTime(pr.Weibull(shape, pt.exp(log_scale)), our_effect(n))


def weibull_model(n):
    data = pr.simulate(
        pr.GapTime(pr.Weibull(1.5, 1), true_effect()), pr.EventData.from_intervals(cohort(n)), 1
    )
    return ours(data, lambda: weibull_process(n))


def growth():
    sizes = [10**3, 10**4, 10**5, 10**6]
    models = {
        name: lambda events, build=build: pooled_model(build, events // 10)
        for name, build in POOLED.items()
    }
    models |= {
        "Hawkes": hawkes_model,
        "Hierarchical Weibull": lambda events: weibull_model(events // 10),
    }
    figure, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
    for name, model in models.items():
        times = interleaved({size: gradient_function(model(size)) for size in sizes})
        ax.loglog(sizes, [1e6 * np.median(times[size]) for size in sizes], "o-", label=name)
        if name in POOLED:
            report(
                f"{name}, 10,000 subjects",
                "100,000 subjects",
                times[10**5],
                times[10**6],
                "at most 1.5",
            )
        elif name == "Hawkes":
            report(
                "Hawkes, 100,000 events", "1,000,000 events", times[10**5], times[10**6], "about 10"
            )
    ax.set(xlabel="Events, roughly", ylabel="Microseconds for a log density and gradient")
    ax.legend()
    figure.savefig(FIGURE, dpi=110)


def first_gradient(spells):
    """Print the seconds from a DataFrame to a gradient, and the peak memory."""
    n, rng = spells // 10, np.random.default_rng(0)
    stop = rng.weibull(1.5, (n, 10)).cumsum(1)
    frame = pd.DataFrame({"id": np.repeat(np.arange(n), 10), "stop": stop.ravel()})
    frame["start"], frame["event"] = (
        np.pad(stop[:, :-1], [(0, 0), (1, 0)]).ravel(),
        np.tile(np.arange(10) < 9, n),
    )
    for name in COVARIATES:
        frame[name] = np.repeat(rng.normal(size=n), 10)
    began = time.perf_counter()
    gradient_function(ours(pr.EventData.from_intervals(frame), lambda: weibull_process(n)))()
    print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def ten_million():
    def measure(spells):
        return list(map(float, in_a_new_process(__file__, spells).split()))

    small, large = np.array([[measure(10**6), measure(10**7)] for _ in range(3)])[1:].transpose(
        1, 2, 0
    )
    baseline = f"10 million, which peaks at {large[1].max():.1f} GiB"
    report(
        "DataFrame to first gradient, 1 million spells", baseline, small[0], large[0], "at most 13"
    )


if __name__ == "__main__":
    first_gradient(int(sys.argv[1]))
