"""Fit a hierarchical Weibull model to the infections of the cgd trial."""

import arviz as az
import pymc as pm

import pymc_recurrent as pr

data = pr.EventData.from_intervals(pr.load_data("cgd"))

with pm.Model(coords=data.coords("center")) as model:
    shape = pm.LogNormal("shape", 0, 0.5)
    scale = pm.LogNormal("scale", 5.5, 1)
    treat = pm.Normal("treat", 0, 1)
    site_sd = pm.HalfNormal("site_sd", 0.3)
    site = site_sd * pm.Normal("site", 0, 1, dims="center")
    process = pr.GapTime(
        pr.Weibull(shape, scale),
        log_hr=treat * pr.col("treat") + site[pr.index("center")],
        frailty=pr.GammaFrailty(pm.Exponential("variance", 1)),
    )
    pr.RecurrentPath("infections", process, observed=data)

if __name__ == "__main__":
    with model:
        idata = pm.sample(chains=4, random_seed=1)
        plot = pr.plot_mean_cumulative(idata, by="treat")
    print(az.summary(idata, var_names=["shape", "scale", "treat", "site_sd", "variance"]))
    plot.savefig("quickstart.png")
    print("Saved quickstart.png")
