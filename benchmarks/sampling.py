"""Whole fits: from import to finished chains, and with frailty integrated out."""

import tempfile
import time
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from gradients import COVARIATES, by_hand, cohort, columns, ours, weibull_priors
from timing import in_a_new_process, report, seconds

import pymc_recurrent as pr

FOLDER = Path(__file__).parent


def cgd_from_import():
    def run(name, **environment):
        return seconds(lambda: in_a_new_process(FOLDER / "cgd.py", name, **environment))

    def cold(name):
        with tempfile.TemporaryDirectory() as cache:
            return run(name, PYTENSOR_FLAGS=f"base_compiledir={cache}", NUMBA_CACHE_DIR=cache)

    warm = np.array([[run("ours"), run("by hand")] for _ in range(4)])[1:]
    report("cgd, import to 4 chains, warm cache", "PyMC by hand", *warm.T, "at least 0.77")
    report("cgd, import to 4 chains, cold cache", "PyMC by hand", cold("ours"), cold("by hand"), "")


def frailty(n=2000, seeds=5):
    frame = cohort(n, end=2.0)
    truth = pr.GapTime(pr.Weibull(1.5, 1), 0.2 * pr.col("x1"), frailty=pr.GammaFrailty(0.5))
    data = pr.simulate(truth, pr.EventData.from_intervals(frame), 1)
    who, age, fired = columns(truth, data)

    def priors():
        return *weibull_priors(), pm.Normal("beta", shape=4), pm.Exponential("variance", 1)

    def integrated():
        shape, log_scale, beta, variance = priors()
        return pr.GapTime(
            pr.Weibull(shape, pt.exp(log_scale)),
            pr.cols(COVARIATES) @ beta,
            frailty=pr.GammaFrailty(variance),
        )

    def latent():
        shape, log_scale, beta, variance = priors()
        eta = frame[COVARIATES].to_numpy() @ beta - shape * log_scale
        eta += pt.log(pm.Gamma("u", 1 / variance, 1 / variance, shape=n))
        at_events = fired.sum() * pt.log(shape) + (shape - 1) * np.log(age[fired]).sum()
        return (
            at_events + np.bincount(who, fired) @ eta - pt.exp(shape * np.log(age) + eta[who]).sum()
        )

    def cost(compiled, seed):
        """Give CPU seconds, tuning included, for each effective draw of the slowest parameter."""
        began = time.process_time()
        trace = nutpie.sample(
            compiled, draws=1000, chains=4, seed=seed, progress_bar=False, save_warmup=False
        )
        used, names = time.process_time() - began, ["shape", "log_scale", "beta", "variance"]
        ess = az.ess(trace, var_names=names)
        return used / min(float(ess[name].min()) for name in names), float(
            trace.posterior["variance"].mean()
        )

    models = [
        nutpie.compile_pymc_model(model) for model in (ours(data, integrated), by_hand(latent))
    ]
    costs, variances = np.array(
        [[cost(model, seed) for model in models] for seed in range(seeds)]
    ).T
    np.testing.assert_allclose(*variances.mean(1), rtol=0.02)
    report(
        "Gamma frailty, 2,000 subjects, CPU time for each effective draw",
        "Latent frailties by hand",
        *costs,
        "30",
    )
