"""The README's model as a formula with default priors, beside the same terms written out."""

import pandas as pd
import pymc as pm
from timing import gradient_function, interleaved, report

import pymc_recurrent as pr


def with_formula(data):
    with pm.Model() as model:
        process = pr.GapTime(pr.Weibull(), "treat + age + (1 | center)", frailty=pr.GammaFrailty())
        pr.RecurrentPath("infections", process, observed=data)
    return model


def written_out(data):
    with pm.Model(coords=data.coords("center")) as model:
        site = pm.HalfNormal("site_sd") * pm.Normal("site", dims="center")
        log_hr = (
            pm.Normal("treat") * pr.col("treat")
            + pm.Normal("age", 0, 0.1, initval=0) * pr.col("age")
            + site[pr.index("center")]
        )
        hazard = pr.Weibull(pm.LogNormal("shape", 0, 0.5), pm.LogNormal("scale", 5.5, 1))
        process = pr.GapTime(hazard, log_hr, frailty=pr.GammaFrailty(pm.Exponential("variance", 1)))
        pr.RecurrentPath("infections", process, observed=data)
    return model


def formula():
    """The two have other priors, so their densities are not compared. The tests do that."""
    cgd = pr.load_data("cgd")
    for copies in (1, 100):
        frame = pd.concat([cgd.assign(id=cgd["id"] + 1000 * k) for k in range(copies)])
        data = pr.EventData.from_intervals(frame)
        times = interleaved({f: gradient_function(f(data)) for f in (with_formula, written_out)})
        workload = f"cgd as a formula, {len(data.subjects):,} subjects"
        report(workload, "Its terms written out", times[with_formula], times[written_out], "0.91")
