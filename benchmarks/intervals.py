"""How often the 89% intervals under default priors hold the truth.

Each table is simulated with NumPy, and its model is built as a user would. NUTS would spend hours
on compiling them all. So each posterior is found by sequential Monte Carlo, from the model's own
log prior and SciPy's likelihood. One table of each case is also given to ``pm.sample``.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pytensor.graph import vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from scipy import optimize, special, stats

import pymc_recurrent as pr

TABLES, PARTICLES, GOAL = 200, 1000, 0.8
LAWS = {
    "Weibull": lambda p: stats.weibull_min(p["shape"], scale=p["scale"]),
    "LogLogistic": lambda p: stats.fisk(p["shape"], scale=p["scale"]),
    "LogNormal": lambda p: stats.lognorm(p["sigma"], scale=np.exp(p["mu"])),
    "Gamma": lambda p: stats.gamma(p["shape"], scale=1 / p["rate"]),
}


def life_test(family, shape, units, failures, rng):
    """Stop at a set number of failures."""
    truth = {"shape": shape, "scale": 100, "sigma": 1 / shape, "mu": 5, "rate": 0.1}
    time = np.sort(LAWS[family](truth).rvs(units, random_state=rng))
    table = pd.DataFrame({"time": np.minimum(time, time[failures - 1])})
    table["event"] = np.arange(units) < failures

    def loglikelihood(p):
        law = LAWS[family](p)
        logs = law.logpdf(time[:failures, None]).sum(0)
        return logs + (units - failures) * law.logsf(time[failures - 1])

    name = "sigma" if family == "LogNormal" else "shape"
    return table, lambda: pr.SingleEvent(getattr(pr, family)()), loglikelihood, name, truth[name]


def covariate(draw, ratio, rate, rng):
    x = draw(rng)
    with np.errstate(divide="ignore", over="ignore"):
        time = rng.exponential(size=len(x)) / (rate * ratio**x)
    table = pd.DataFrame({"time": np.minimum(time, 1), "event": time < 1, "x": x})
    alike = table.groupby("x").sum()

    def loglikelihood(p):
        linear = np.log(p["rate"]) + np.outer(alike.index - p["log_hr_x_centre"], p["log_hr_x"])
        return alike["event"].to_numpy() @ linear - alike["time"].to_numpy() @ np.exp(linear)

    process = partial(pr.SingleEvent, pr.Exponential(), "x")
    return table, process, loglikelihood, "log_hr_x", np.log(ratio)


def cure(share, name, rng):
    """All are followed for 180 times the scale, or for three times it if only half are cured."""
    end = 365 if share > 0.5 else 6
    time = np.where(rng.random(1000) < share, np.inf, 2 * rng.weibull(1.5, 1000))
    table = pd.DataFrame({"time": np.minimum(time, end), "event": time < end})

    def process():
        cured = pm.Beta("cured", 1, 1)
        clock = pr.Clock("event", pr.Weibull(), "open", "done")
        return pr.MultiState([clock], initial={"cured": cured, "open": 1 - cured})

    def loglikelihood(p):
        law, cured = LAWS["Weibull"](p), p["cured"]
        logs = (np.log1p(-cured) + law.logpdf(time[time < end, None])).sum(0)
        return logs + (time >= end).sum() * np.log(cured + (1 - cured) * law.sf(end))

    return table, process, loglikelihood, name, {"cured": share, "scale": 2}[name]


def skewed(rng):
    return rng.lognormal(0, 1.5, 1000).round(1)


def rare(rng):
    return 1.0 * (np.arange(1000) < 10)


def with_an_outlier(rng):
    return np.append(rng.normal(size=299).round(1), 1000)


def normal(rng):
    return rng.normal(size=100).round(1)


CASES = {
    **{
        f"{family}, shape {shape}, {d} of {n} fail": partial(life_test, family, shape, n, d)
        for family, shapes, sizes in [
            ("Weibull", (0.3, 1, 3, 12, 20), [(500, 5), (5, 5), (500, 30)]),
            *((name, (0.3, 20), [(500, 5), (5, 5)]) for name in list(LAWS)[1:]),
        ]
        for shape, (n, d) in product(shapes, sizes)
    },
    "Log-normal covariate, ratio 0.368": partial(covariate, skewed, 0.368, 0.16),
    "Log-normal covariate, ratio 0.05": partial(covariate, skewed, 0.05, 0.16),
    "1% exposed, ratio 100": partial(covariate, rare, 100, 0.01),
    "1% exposed, ratio 0.1": partial(covariate, rare, 0.1, 2),
    "One value of 1,000 among normal ones, ratio 0.368": partial(
        covariate, with_an_outlier, 0.368, 0.1
    ),
    "Normal covariate, ratio 50": partial(covariate, normal, 50, 0.1),
    **{
        f"{share:.0%} cured, {'that share' if name == 'cured' else 'the scale'}": partial(
            cure, share, name
        )
        for share, name in product((0.5, 0.9, 0.99), ("cured", "scale"))
    },
}


def built(table, process):
    with pm.Model() as model:
        data = pr.EventData.from_events(table.assign(id=range(len(table))))
        pr.RecurrentPath("path", process(), observed=data)
    return model


def posterior_density(model, loglikelihood):
    """Make the function from points of the sampler's space to their log densities and values."""
    outputs = [model.logp(model.free_RVs), *model.replace_rvs_by_values(model.free_RVs)]
    unchecked = in2out(local_remove_check_parameter)
    outputs = rewrite_graph(outputs, ("canonicalize",), custom_rewrite=unchecked)
    points = {x: pt.dvector() for x in model.value_vars}
    function = pytensor.function(
        list(points.values()), vectorize_graph(outputs, points), mode="FAST_COMPILE"
    )
    names = [x.name.removeprefix("event_") for x in model.free_RVs]
    fixed = {x.name.removeprefix("event_"): x.data for x in model.data_vars}

    @np.errstate(all="ignore")
    def density(z):
        prior, *values = function(*z.T)
        values = dict(zip(names, values, strict=True))
        total = prior + loglikelihood(values | fixed)
        return np.where(np.isfinite(total), total, -1e300), values

    return density


def particles(density, size, rng):
    """Temper from a wide law to the posterior, with two Metropolis moves at each stage."""
    wide = stats.multivariate_t(np.zeros(size), 4 * np.eye(size), df=3, seed=rng)
    z, heat = wide.rvs(PARTICLES), 0.0
    own = density(z)[0]
    while heat < 1:
        gain = own - wide.logpdf(z)

        def spare(step, gain=gain):
            return 1 / (special.softmax(step * gain) ** 2).sum() - 0.5 * (gain > -1e299).sum()

        step = 1 - heat if spare(1 - heat) > 0 else optimize.brentq(spare, 1e-290, 1 - heat)
        step = max(step, min(1e-12, 1 - heat))
        kept, heat = rng.choice(PARTICLES, PARTICLES, p=special.softmax(step * gain)), heat + step
        z, own = z[kept], own[kept]
        for _ in range(2 if heat < 1 else 8):
            new = z + 0.8 * (rng.permutation(z) - rng.permutation(z))
            other = density(new)[0]
            ratio = heat * (other - own) + (1 - heat) * (wide.logpdf(new) - wide.logpdf(z))
            moves = np.log(rng.random(PARTICLES)) < ratio
            z, own = np.where(moves[:, None], new, z), np.where(moves, other, own)
    return density(z)[1]


def coverage(title, tables=TABLES):
    held = []
    for rng in map(np.random.default_rng, range(tables)):
        table, process, loglikelihood, name, truth = CASES[title](rng)
        model = built(table, process)
        draws = particles(posterior_density(model, loglikelihood), len(model.free_RVs), rng)[name]
        lower, upper = np.quantile(draws, [0.055, 0.945])
        held.append(lower < truth < upper)
    idata = pm.sample(model=model, chains=4, cores=1, random_seed=1, quiet=True)
    sampled = idata.posterior[name if name == "cured" else f"event_{name}"]
    inside = ((lower < sampled) & (sampled < upper)).mean().item()
    return np.mean(held), inside, int(idata.sample_stats["diverging"].sum())


if __name__ == "__main__":
    titles = [title for title in CASES if all(word in title for word in sys.argv[1:])]
    print("| Case | Coverage | NUTS inside the last interval | Divergences |\n|---|--:|--:|--:|")
    worst = 1.0
    with ProcessPoolExecutor() as pool:
        for title, (share, inside, bad) in zip(titles, pool.map(coverage, titles), strict=True):
            print(f"| {title} | {share:.2f} | {inside:.2f} | {bad} |", flush=True)
            worst = min(worst, share)
    sys.exit(int(worst < GOAL))
