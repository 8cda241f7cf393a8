"""Draw the figures of the README and of prediction.md."""

from pathlib import Path

import arviz as az
import pymc as pm

import pymc_recurrent as pr

FOLDER = Path(__file__).parent / "figures"
az.style.use("arviz-variat")

cgd = pr.EventData.from_intervals(pr.load_data("cgd"), unit="days")
with pm.Model():
    process = pr.GapTime(
        pr.Weibull(pm.LogNormal("shape", 0, 0.5), pm.LogNormal("scale", 5.5, 1)),
        log_hr=pm.Normal("treat", 0, 1) * pr.col("treat"),
        frailty=pr.GammaFrailty(pm.Exponential("variance", 1)),
    )
    pr.RecurrentPath("infections", process, observed=cgd)
    idata = pm.sample(random_seed=1)
    plots = {
        "mean_cumulative": pr.plot_mean_cumulative(idata, by="treat"),
        "hazard": pr.plot_hazard(idata, by="treat"),
        "residuals": pr.plot_residuals(idata),
        "forecast": pr.plot_forecast(idata, horizon=180),
    }

lungs = pr.EventData.from_intervals(pr.load_data("bosms3"), state="state", unit="years")
moves = [("well", "bos"), ("well", "dead"), ("bos", "dead")]
with pm.Model():
    shape, scale = pm.LogNormal("shape", 0, 0.5, shape=3), pm.LogNormal("scale", 2, 1, shape=3)
    clocks = [
        pr.Clock(f"{a}_{b}", pr.Weibull(shape[k], scale[k]), a, b) for k, (a, b) in enumerate(moves)
    ]
    pr.RecurrentPath("lungs", pr.MultiState(clocks), observed=lungs)
    plots["state_occupancy"] = pr.plot_state_occupancy(pm.sample(random_seed=1))
plots["events"] = pr.plot_events(lungs, max_subjects=60)

for name, plot in plots.items():
    plot.savefig(FOLDER / f"{name}.png", dpi=90)
