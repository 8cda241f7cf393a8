"""Time a Stan program for each leapfrog step, beside our gradient of the same model."""

import logging
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from timing import gradient_function, report, seconds

DRAWS, ROUNDS = 3, 5


def compare(workload, model, program_name, data, point, target, depth=9):
    """`point` has a value for each of the model's variables, in their order."""
    if "CMDSTAN" not in os.environ:
        print(f"| {workload} | Stan | | not run: set CMDSTAN | | {target} |")
        return
    from cmdstanpy import CmdStanModel, write_stan_json

    logging.getLogger("cmdstanpy").disabled = True
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copy(Path(__file__).with_name(program_name), folder)
        options = {
            "stanc_options": {"O1": True},
            "cpp_options": {"STAN_NO_RANGE_CHECKS": True, "STAN_CPP_OPTIMS": True},
        }
        program = CmdStanModel(stan_file=source, **options)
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
                f"engine=nuts max_depth={depth} stepsize=1e-6 data file=data.json init=init.json"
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
        times = np.array([(seconds(ours, 2**depth), leapfrog()) for _ in range(ROUNDS)])
    report(workload, "Stan, per leapfrog step", *times.T, target)
