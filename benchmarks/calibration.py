"""Simulation-based calibration: the true parameters' ranks among posterior draws must be uniform.

Each replicate has its own parameters and subjects, so their joint posterior factorises and one
run of NUTS samples them all. Each model is fitted again with a planted error, which must show.
"""

import sys
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import pymc_recurrent as pr

REPLICATES, SUBJECTS, BINS, KEPT, THINNING, LEVEL = 500, 15, 10, 99, 20, 0.01
EDGES = np.linspace(0, KEPT + 1, BINS + 1)
FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "calibration.png"


def each(family, name, *parameters):
    return family(name, *parameters, dims="replicate")[pr.index("replicate")]


def gap_time_with_frailty():
    hazard = pr.Weibull(
        each(pm.LogNormal, "shape", 0.3, 0.3), each(pm.LogNormal, "scale", 0.5, 0.3)
    )
    frailty = pr.GammaFrailty(each(pm.Gamma, "variance", 4, 8))
    return pr.GapTime(hazard, each(pm.Normal, "effect", 0, 0.5) * pr.col("x"), frailty=frailty)


def count_dependent():
    alpha, beta = each(pm.Gamma, "alpha", 6, 12), each(pm.Gamma, "beta", 4, 30)
    return pr.CountDependent(alpha, beta, each(pm.Normal, "effect", 0, 0.3) * pr.col("x"))


def illness_death():
    onset = pr.Weibull(each(pm.LogNormal, "shape", 0.3, 0.3), each(pm.LogNormal, "scale", 1.2, 0.3))
    clocks = [
        pr.Clock("ill", onset, "well", "ill"),
        pr.Clock("death", pr.Exponential(rate=each(pm.Gamma, "rate", 5, 50)), "well", "dead"),
        pr.Clock("death", pr.LogNormal(each(pm.Normal, "mu", 1, 0.4), 0.8), "ill", "dead"),
    ]
    return pr.MultiState(clocks, initial="well")


def hawkes():
    decay = each(pm.LogNormal, "decay", 0.7, 0.4)
    return pr.Hawkes(each(pm.Gamma, "rate", 8, 16), each(pm.Beta, "offspring", 4, 6) * decay, decay)


def without_last_censored_gap(data):
    frame = data.to_frame()
    frame.loc[frame["event"].isna(), "stop"] = frame["start"]
    return pr.EventData.from_intervals(frame)


def ranks(build, data, truth, coords, thinning=THINNING):
    with pm.Model(coords=coords):
        pr.RecurrentPath("path", build(), observed=data)
        idata = pm.sample(
            (KEPT + 1) * thinning // 2, chains=2, target_accept=0.9, random_seed=1, quiet=True
        )
    draws = az.extract(idata).isel(sample=slice(thinning, None, thinning))
    return {name: (draws[name] < truth[name]).sum("sample").values for name in draws}


def drawn(build, design, coords):
    with pm.Model(coords=coords):
        path = pr.RecurrentPath("path", build(), data=design)
        truth = pm.sample_prior_predictive(1, random_seed=1).prior.isel(chain=0, draw=0)
    return truth, pr.as_data(path, truth["path"])


def judged(title, right, wrong):
    p_right, p_wrong = (
        min(stats.chisquare(np.histogram(own, EDGES)[0]).pvalue for own in x.values())
        for x in (right, wrong)
    )
    print(f"| {title} | {p_right:.2g} | {p_wrong:.1g} |", flush=True)
    return p_wrong < LEVEL / 16 < p_right


def panel_with_frailty():
    means = {"well_ill": 0.4, "ill_well": 0.4, "ill_dead": 0.2}
    hazards = {x: pr.Exponential(rate=each(pm.Gamma, x, 5, 5 / mean)) for x, mean in means.items()}
    frailty = pr.GammaFrailty(each(pm.Gamma, "variance", 4, 8))
    return pr.MultiState.from_moves(
        {"well": "ill", "ill": ["well", "dead"]}, hazards, frailty=frailty
    )


def as_exact_times(data):
    """Take each visit for the time of a move. One who dies from "well" falls ill halfway."""
    frame = data.to_frame()
    before = frame.shift()
    skipped = (frame["state"] == "dead") & (before["state"] == "well")
    onsets = frame.assign(time=(frame["time"] + before["time"]) / 2, state="ill")[skipped]
    log = pd.concat([frame, onsets]).drop(columns="follow_up")
    return pr.EventData.from_states(log, end=3, exact_times=True)


def visits(replicates=150):
    who = np.repeat(np.arange(replicates * SUBJECTS), 4)
    frame = pd.DataFrame({"id": who, "time": np.arange(len(who)) % 4, "replicate": who // SUBJECTS})
    design = pr.EventData.from_visits(frame.assign(state="well"), exact="dead")
    coords = design.coords("replicate")
    truth, data = drawn(panel_with_frailty, design, coords)
    right, wrong = (
        ranks(panel_with_frailty, x, truth, coords, 8) for x in (data, as_exact_times(data))
    )
    return judged("Visits with frailty", right, wrong)


def exact_times():
    n, rng = REPLICATES * SUBJECTS, np.random.default_rng(0)
    frame = {"id": range(n), "start": 0, "stop": rng.uniform(3, 7, n), "event": None}
    frame |= {"replicate": np.arange(n) // SUBJECTS, "x": rng.choice([-0.5, 0.5], n)}
    windows = pr.EventData.from_intervals(pd.DataFrame(frame))
    models, coords = (
        [gap_time_with_frailty, count_dependent, illness_death, hawkes],
        windows.coords("replicate"),
    )
    figure, axes = plt.subplots(4, 4, figsize=(10, 8), sharex=True, layout="constrained")
    passed = True
    for build, row in zip(models, axes, strict=True):
        truth, data = drawn(build, windows, coords)
        right, wrong = (
            ranks(build, x, truth, coords) for x in (data, without_last_censored_gap(data))
        )
        title = build.__name__.replace("_", " ").capitalize()
        passed &= judged(title, right, wrong)
        for ax, name in zip(row, right, strict=False):
            ax.axhspan(
                *stats.binom.interval(1 - LEVEL, REPLICATES, 1 / BINS), color="0.88", zorder=0
            )
            ax.hist(right[name], EDGES, rwidth=0.8, label="Right likelihood")
            ax.hist(
                wrong[name], EDGES, histtype="step", color="C3", label="Last censored gap dropped"
            )
            ax.set(title=name, ylim=(0, 3 * REPLICATES / BINS))
        row[0].set_ylabel(title)
        for ax in row[len(right) :]:
            ax.set_axis_off()
    figure.supxlabel(f"Rank of the true value among {KEPT} draws")
    axes[-1, -1].legend(*axes[0, 0].get_legend_handles_labels(), loc="center")
    figure.savefig(FIGURE, dpi=90)
    return passed


if __name__ == "__main__":
    checks = {"times": exact_times, "visits": visits}
    print("| Model | Smallest p-value | With the planted error |\n|---|--:|--:|")
    results = [checks[name]() for name in sys.argv[1:] or checks]
    sys.exit(not all(results))
