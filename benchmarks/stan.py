"""The hierarchical Weibull model in Stan, timed per leapfrog step."""

import logging
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
from timing import gradient_function, report, seconds

STEPS, DRAWS, ROUNDS = 500, 2, 7


def compare(workload, model, x, who, log_age, fired):
    if "CMDSTAN" not in os.environ:
        print(f"| {workload} | Stan | | not run: set CMDSTAN | | 7 |")
        return
    from cmdstanpy import CmdStanModel

    logging.getLogger("cmdstanpy").disabled = True
    data = {"n": len(x), "m": len(who), "x": x, "who": who + 1, "log_age": log_age}
    data |= {"events": np.bincount(who, fired), "log_ages_at_events": log_age[fired].sum()}
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copy(Path(__file__).with_name("weibull.stan"), folder)
        options = {
            "stanc_options": {"O1": True},
            "cpp_options": {"STAN_NO_RANGE_CHECKS": True, "STAN_CPP_OPTIMS": True},
        }
        program = CmdStanModel(stan_file=source, **options)
        point = {
            "shape": 1.4,
            "log_scale": 0.1,
            "beta": np.full(4, 0.1),
            "sd": 0.3,
            "z": np.sin(range(len(x))),
        }
        # Stan drops constants from the log density, so the gradients are compared.
        theirs = program.log_prob(point, data, sig_figs=16).to_numpy()[0, 1:]
        values = {
            v.name: np.log(p) if "_log" in v.name else p
            for v, p in zip(model.value_vars, point.values(), strict=True)
        }
        np.testing.assert_allclose(model.compile_dlogp()(values), theirs, rtol=1e-7, atol=1e-7)

        def leapfrog():
            # A tiny step makes every trajectory reach the greatest depth.
            settings = {
                "step_size": 1e-6,
                "max_treedepth": 9,
                "adapt_engaged": False,
                "iter_warmup": 0,
            }
            fit = program.sample(
                data, chains=1, inits=point, iter_sampling=DRAWS, show_progress=False, **settings
            )
            printed = Path(fit.runset.csv_files[0]).read_text()
            return (
                float(re.search(r"(\S+) seconds \(Sampling", printed)[1])
                / fit.method_variables()["n_leapfrog__"].sum()
            )

        ours = gradient_function(model)
        ours()
        times = np.array([(seconds(ours, STEPS), leapfrog()) for _ in range(ROUNDS)])
    report(workload, "Stan, per leapfrog step", *times.T, "7")
