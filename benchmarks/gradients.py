"""One log density and gradient, beside PyMC written by hand with precomputed statistics."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import stan
from timing import against_best, race, report

import pymc_recurrent as pr

SUBJECTS, COVARIATES = 10_000, ["x1", "x2", "x3", "x4"]


def cohort(n=SUBJECTS, end=8.0):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=COVARIATES)
    return frame.assign(
        id=range(n),
        start=0.0,
        stop=end * rng.uniform(0.5, 1.5, n),
        event=None,
        u=rng.normal(0, 0.3, n),
    )


def true_effect():
    return pr.cols(COVARIATES) @ np.array([0.2, -0.2, 0.1, 0]) + pr.col("u")


def subject_effects(n=SUBJECTS):
    """Give the priors that all contenders share: four coefficients and a sampled effect each."""
    beta = pm.Normal("beta", shape=4)
    return beta, pm.HalfNormal("sd", initval=0.3) * pm.Normal("z", shape=n)


def our_effect(n=SUBJECTS):
    beta, u = subject_effects(n)
    return pr.cols(COVARIATES) @ beta + u[pr.index("subject")]


def hand_effect(frame):
    beta, u = subject_effects()
    return frame[COVARIATES].to_numpy() @ beta + u


def ours(data, build):
    with pm.Model() as model:
        pr.RecurrentPath("path", build(), observed=data)
    return model


def by_hand(build):
    with pm.Model() as model:
        pm.Potential("path", build())
    return model


def columns(process, data):
    spells = pr.spells(process, data)
    return (spells[name].to_numpy() for name in ("subject", "age_out", "fired"))


def weibull_priors():
    return pm.LogNormal("shape", 0, 0.5), pm.Normal("log_scale")


def hierarchical_weibull():
    frame, truth = cohort(), pr.GapTime(pr.Weibull(1.5, 1), true_effect())
    data = pr.simulate(truth, pr.EventData.from_intervals(frame), 1)
    who, age, fired = columns(truth, data)
    log_age, events = np.log(age), np.bincount(who, fired)

    def process():
        shape, log_scale = weibull_priors()
        return pr.GapTime(pr.Weibull(shape, pt.exp(log_scale)), our_effect())

    def hand(sum_first):
        (shape, log_scale), eta = weibull_priors(), hand_effect(frame)
        eta -= shape * log_scale
        if sum_first:
            total = pt.zeros(SUBJECTS)[who].inc(pt.exp(shape * log_age)) @ pt.exp(eta)
        else:
            total = pt.exp(shape * log_age + eta[who]).sum()
        return (
            fired.sum() * pt.log(shape) + (shape - 1) * log_age[fired].sum() + events @ eta - total
        )

    with pm.Model() as censored:
        shape, log_scale = weibull_priors()
        gaps = pm.Weibull.dist(shape, pt.exp(log_scale - hand_effect(frame) / shape)[who])
        pm.Censored("path", gaps, lower=None, upper=np.where(fired, np.inf, age), observed=age)
    model = ours(data, process)
    hands = {f"by hand {k}": by_hand(lambda k=k: hand(k)) for k in (False, True)}
    times = race({"ours": model, **hands, "censored": censored})
    name = f"Hierarchical Weibull, {len(age):,} spells"
    against_best(name, times, "5")
    report(name, "`pm.Censored`", times["ours"], times["censored"], "50")
    x = frame[COVARIATES].to_numpy()
    table = {"n": len(x), "m": len(who), "x": x, "who": who + 1, "log_age": log_age}
    table |= {"events": np.bincount(who, fired), "log_ages_at_events": log_age[fired].sum()}
    point = {"shape": 1.4, "log_scale": 0.1, "beta": np.full(4, 0.1), "sd": 0.3}
    stan.compare(name, model, "weibull.stan", table, point | {"z": np.sin(range(len(x)))}, "12")


def weibull_terms(spells, shape, eta):
    """Give a Weibull clock's log-likelihood, where `eta` is by spell and includes the scale."""
    fired, aged = spells["fired"].to_numpy(), np.flatnonzero(spells["age_in"])
    log_out, log_in = (
        np.log(spells["age_out"].to_numpy()),
        np.log(spells["age_in"].to_numpy()[aged]),
    )
    total = pt.exp(shape * log_out + eta).sum()
    if aged.size:
        total -= pt.exp(shape * log_in + eta[aged]).sum()
    return (
        fired.sum() * pt.log(shape)
        + (shape - 1) * log_out[fired].sum()
        + fired.astype(float) @ eta
        - total
    )


def time_varying():
    frame, rng = cohort(), np.random.default_rng(1)
    visits = pd.DataFrame(
        {"id": np.repeat(frame["id"], 6), "time": np.tile(np.arange(0, 12, 2), SUBJECTS)}
    )
    blank = pr.EventData.from_intervals(frame).with_measurements(
        visits.assign(dose=rng.normal(size=len(visits)))
    )
    truth = pr.GapTime(pr.Weibull(1.5, 1), true_effect() + 0.1 * pr.col("dose"))
    spells = pr.spells(truth, data := pr.simulate(truth, blank, 1))

    def process():
        shape, log_scale = weibull_priors()
        log_hr = our_effect() + pm.Normal("dose") * pr.col("dose")
        return pr.GapTime(pr.Weibull(shape, pt.exp(log_scale)), log_hr)

    def hand():
        shape, log_scale = weibull_priors()
        eta = (hand_effect(frame) - shape * log_scale)[spells["subject"].to_numpy()]
        return weibull_terms(spells, shape, eta + pm.Normal("dose") * spells["dose"].to_numpy())

    times = race({"ours": ours(data, process), "by hand": by_hand(hand)})
    against_best(f"With a time-varying covariate, {len(spells):,} spells", times, "2.5")


def illness_death():
    moves, n = [("well", "ill"), ("well", "dead"), ("ill", "dead")], 40_000
    frame = cohort(n)

    def system(shape, scale, log_hr):
        clocks = [
            pr.Clock(f"{a}_{b}", pr.Weibull(shape[k], scale[k]), a, b, "calendar", log_hr[k])
            for k, (a, b) in enumerate(moves)
        ]
        return pr.MultiState(clocks, "well")

    def priors():
        return (
            pm.LogNormal("shape", 0, 0.5, shape=3),
            pm.Normal("log_scale", 2, shape=3),
            pm.Normal("beta", shape=(3, 4)),
        )

    def process():
        shape, log_scale, beta = priors()
        return system(shape, pt.exp(log_scale), [pr.cols(COVARIATES) @ beta[k] for k in range(3)])

    truth = system([1.5, 1.2, 1.3], [6, 20, 6], [true_effect()] * 3)
    spells = pr.spells(truth, data := pr.simulate(truth, pr.EventData.from_intervals(frame), 1))

    def hand():
        (shape, log_scale, beta), total = priors(), 0
        for k, (a, b) in enumerate(moves):
            own = spells[spells["clock"] == f"{a}_{b}"]
            total += weibull_terms(
                own, shape[k], own[COVARIATES].to_numpy() @ beta[k] - shape[k] * log_scale[k]
            )
        return total

    times = race({"ours": ours(data, process), "by hand": by_hand(hand)})
    against_best(f"Illness-death, {len(spells):,} spells", times, "3.5")


def other_families():
    """Accelerated time for the first three, as is usual, and proportional hazards for Gompertz."""
    frame = cohort()
    blank = pr.EventData.from_intervals(frame)

    def log_normal(a, b, eta, who, age, fired):
        z = (np.log(age) - (b + eta)[who]) / a
        density = -fired.sum() * (pt.log(a) + np.log(2 * np.pi) / 2) - np.log(age[fired]).sum()
        tail = pt.log(pt.erfc(z[np.flatnonzero(~fired)] / np.sqrt(2)) / 2)
        return density - pt.square(z[np.flatnonzero(fired)]).sum() / 2 + tail.sum()

    def log_logistic(a, b, eta, who, age, fired):
        linear = (a - 1) * np.log(age[fired]).sum() - a * (np.bincount(who, fired) @ (b + eta))
        return (
            fired.sum() * pt.log(a)
            + linear
            - (1.0 + fired) @ pt.softplus(a * (np.log(age) - (b + eta)[who]))
        )

    def gompertz(a, b, eta, who, age, fired):
        linear = np.bincount(who, fired) @ (b + eta) + a * age[fired].sum()
        return linear - pt.exp(b + eta)[who] @ pt.expm1(a * age) / a

    def gamma(a, b, eta, who, age, fired):
        rate, whole, cut = pt.exp(b - eta), np.flatnonzero(fired), np.flatnonzero(~fired)
        pm.Gamma("whole", a, rate[who[whole]], observed=age[whole])
        pm.Censored("cut", pm.Gamma.dist(a, rate[who[cut]]), None, age[cut], observed=age[cut])
        return pt.zeros(())

    families = {
        "Gamma": (lambda a, b, eta: pr.GapTime(pr.Gamma(a, pt.exp(b)), 0, eta), gamma, "4"),
        "LogNormal": (lambda a, b, eta: pr.GapTime(pr.LogNormal(b, a), 0, eta), log_normal, "2"),
        "LogLogistic": (
            lambda a, b, eta: pr.GapTime(pr.LogLogistic(a, pt.exp(b)), 0, eta),
            log_logistic,
            "2",
        ),
        "Gompertz": (lambda a, b, eta: pr.GapTime(pr.Gompertz(a, pt.exp(b)), eta), gompertz, "2"),
    }
    true_values = {
        "Gamma": (2, 0.7),
        "LogNormal": (0.7, -0.3),
        "LogLogistic": (2.5, -0.3),
        "Gompertz": (0.7, -0.4),
    }
    for name, (build, hand, target) in families.items():
        truth = build(*true_values[name], true_effect())
        data = pr.simulate(truth, blank, 1)
        spells = tuple(columns(truth, data))
        models = {
            "ours": ours(data, lambda build=build: build(*weibull_priors(), our_effect())),
            "by hand": by_hand(
                lambda hand=hand, s=spells: hand(*weibull_priors(), hand_effect(frame), *s)
            ),
        }
        against_best(f"{name} gaps, {len(spells[0]):,} spells", race(models), target)
