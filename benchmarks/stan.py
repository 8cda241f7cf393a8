"""The hierarchical Weibull model in Stan, timed per leapfrog step."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from timing import gradient_function, report, seconds

STEPS, DRAWS, ROUNDS = 500, 3, 5


def compare(workload, model, x, who, log_age, fired):
    if "CMDSTAN" not in os.environ:
        print(f"| {workload} | Stan | | not run: set CMDSTAN | | 7 |")
        return
    from cmdstanpy import CmdStanModel, write_stan_json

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

        write_stan_json(f"{folder}/data.json", data)
        write_stan_json(f"{folder}/init.json", point)

        def leapfrog():
            # A tiny step makes every trajectory reach the greatest depth.
            arguments = (
                f"sample num_samples={DRAWS} num_warmup=0 adapt engaged=0 algorithm=hmc "
                "engine=nuts max_depth=9 stepsize=1e-6 data file=data.json init=init.json"
            )
            subprocess.run(
                [program.exe_file, *arguments.split()], cwd=folder, check=True, capture_output=True
            )
            text = Path(folder, "output.csv").read_text()
            header, *rows = (line.split(",") for line in text.splitlines() if line[:1] not in "#")
            steps = sum(float(row[header.index("n_leapfrog__")]) for row in rows)
            return float(re.search(r" ([\d.]+) seconds \(Sampling", text)[1]) / steps

        ours = gradient_function(model)
        ours()
        times = np.array([(seconds(ours, STEPS), leapfrog()) for _ in range(ROUNDS)])
    report(workload, "Stan, per leapfrog step", *times.T, "7")
