"""Fit cgd with 4 chains, either "ours" or "by hand", importing only what each needs."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

frame = pd.read_csv(Path(__file__).parents[1] / "pymc_recurrent/data/tables/cgd.csv")
centre, centres = pd.factorize(frame["center"], sort=True)

with pm.Model(coords={"center": centres}):
    shape, scale = pm.LogNormal("shape", 0, 0.5), pm.LogNormal("scale", 5.5, 1)
    treat, site = pm.Normal("treat"), pm.Normal("site", 0, 0.3, dims="center")
    if sys.argv[1] == "ours":
        import pymc_recurrent as pr

        log_hr = treat * pr.col("treat") + site[pr.index("center")]
        process = pr.GapTime(pr.Weibull(shape, scale), log_hr)
        pr.RecurrentPath("path", process, observed=pr.EventData.from_intervals(frame))
    else:
        log_gap, fired = (
            np.log(frame["stop"] - frame["start"]).to_numpy(),
            frame["event"].notna().to_numpy(),
        )
        log_total = (
            shape * (log_gap - pt.log(scale)) + treat * frame["treat"].to_numpy() + site[centre]
        )
        pm.Potential("path", fired * (pt.log(shape) - log_gap + log_total) - pt.exp(log_total))
    pm.sample(chains=4, random_seed=1, progressbar=False)
