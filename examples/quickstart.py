"""Fit a hierarchical Weibull model to the infections of the cgd trial."""

import arviz as az
import pymc as pm

import pymc_recurrent as pr

data = pr.EventData.from_intervals(pr.load_data("cgd"), unit="days")

with pm.Model() as model:
    process = pr.GapTime(pr.Weibull(), "treat + age + (1 | center)", frailty=pr.GammaFrailty())
    pr.RecurrentPath("infections", process, observed=data)

if __name__ == "__main__":
    print(data.summary(by="treat"))
    with model:
        idata = pm.sample(chains=4, random_seed=1)
        print(pr.hazard_ratios(idata).round(3))
        plot = pr.plot_mean_cumulative(idata, by="treat")
    print(az.summary(idata, var_names=["infection_shape", "infection_scale", "frailty_variance"]))
    plot.savefig("quickstart.png")
    print("Saved quickstart.png")
