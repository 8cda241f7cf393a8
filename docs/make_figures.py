"""Draw the figures of the README and of the manual."""

from pathlib import Path

import arviz as az
import pandas as pd
import pymc as pm

import pymc_recurrent as pr

FOLDER = Path(__file__).parent / "figures"
az.style.use("arviz-variat")

cgd = pr.EventData.from_intervals(pr.load_data("cgd"), unit="days")
with pm.Model():
    process = pr.GapTime(pr.Weibull(), "treat + age + (1 | center)", frailty=pr.GammaFrailty())
    pr.RecurrentPath("infections", process, observed=cgd)
    idata = pm.sample(chains=4, random_seed=1)
    print(pr.hazard_ratios(idata).round(3))
    plots = {
        "mean_cumulative": pr.plot_mean_cumulative(idata, by="treat"),
        "hazard": pr.plot_hazard(idata, by="treat"),
        "residuals": pr.plot_residuals(idata),
        "ppc": pr.plot_ppc(idata, by="treat"),
        "forecast": pr.plot_forecast(idata, horizon=180),
        "risk": pr.plot_forecast(idata, horizon=180, subject=2),
    }

scores, past = {}, cgd.until(180)
for name, frailty in {"no frailty": None, "frailty": pr.GammaFrailty()}.items():
    with pm.Model():
        process = pr.GapTime(pr.Weibull(), "treat", frailty=frailty)
        pr.RecurrentPath("infections", process, observed=past)
        idata = pm.sample(random_seed=1)
        scores[name] = pr.score(idata, cgd, since=180, horizon=120)
        plots["holdout"] = pr.plot_holdout(idata, cgd, since=180, horizon=120)
plots["risk_calibration"] = pr.plot_calibration(scores, bins=4)

lungs = pr.EventData.from_intervals(pr.load_data("bosms3"), state="state", unit="years")
with pm.Model():
    process = pr.MultiState.from_moves({"well": ["bos", "dead"], "bos": ["dead"]}, pr.Weibull())
    pr.RecurrentPath("lungs", process, observed=lungs)
    plots["state_occupancy"] = pr.plot_state_occupancy(pm.sample(random_seed=1))

bladder = pr.EventData.from_intervals(pr.load_data("bladder1"), state="state", unit="months")
plots["events"] = pr.plot_events(bladder, max_subjects=40)
with pm.Model():
    effects = "thiotepa + pyridoxine + number"
    clocks = [
        pr.Clock("recurrence", pr.Weibull(), log_hr=effects),
        pr.Clock("death", pr.Weibull(), target="dead", log_hr=effects),
    ]
    pr.RecurrentPath(
        "tumours",
        pr.MultiState(clocks, frailty=pr.GammaFrailty(events="recurrence")),
        observed=bladder,
    )
    plots["ratios"] = pr.plot_ratios(pr.hazard_ratios(pm.sample(random_seed=1), ci_prob=0.95))

hearts = pr.EventData.from_visits(pr.load_data("cav"), exact="4", unit="years")
plots["visits"] = pr.plot_events(hearts, max_subjects=30)
with pm.Model():
    moves = {"1": ["2", "4"], "2": ["1", "3", "4"], "3": ["2", "4"]}
    process = pr.MultiState.from_moves(moves, pr.Exponential(), {"1_2": "donor_age"})
    pr.RecurrentPath("hearts", process, observed=hearts)
    plots["prevalence"] = pr.plot_prevalence(pm.sample(random_seed=1))

installed = pd.date_range("2022-01-01", periods=60, freq="10D")
units = pd.DataFrame({"id": range(60), "start": installed, "stop": "2025-01-01", "event": None})
services = units.merge(pd.DataFrame({"day": [150, 380, 500]}), how="cross")
services["time"], services["action"] = (
    services["start"] + pd.to_timedelta(services["day"], "D"),
    "service",
)
fleet = pr.EventData.from_intervals(units, unit="days").with_actions(services)
fleet = pr.simulate(pr.CalendarTime(pr.Weibull(2, 300), age_kept={"service": 0.3}), fleet, 1)
plots["fleet"] = pr.plot_events(fleet, calendar=True, max_subjects=25)
with pm.Model():
    process = pr.CalendarTime(pr.Weibull(), age_kept={"service": None})
    pr.RecurrentPath("failures", process, observed=fleet)
    idata = pm.sample(random_seed=1)
    plots["log_log"] = pr.plot_mean_cumulative(idata, log_log=True)
    plots["fleet_forecast"] = pr.plot_forecast(
        idata,
        between=("2025-01-01", "2025-04-01"),
        actions={"service": 180},
        per_event={"event": 900, "service": 400},
    )

for name, plot in plots.items():
    plot.savefig(FOLDER / f"{name}.png", dpi=90)
