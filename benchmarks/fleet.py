"""A quarter's forecast for a large fleet, in a process of its own so that its memory shows."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from timing import in_a_new_process, report

import pymc_recurrent as pr

UNITS, DRAWS, MODES = 10_000, 1000, {"seal": 420, "bearing": 520, "motor": 700}


def process(level, q, kept):
    clocks = [
        pr.Clock(
            mode,
            pr.Weibull(2.2, scale),
            "up",
            "down",
            pr.VirtualAge(q),
            level,
            age_kept={"service": kept},
        )
        for mode, scale in MODES.items()
    ]
    clocks.append(pr.Clock("repair", pr.LogNormal(1, 0.6), "down", "up"))
    return pr.MultiState(clocks, "up")


def forecast():
    rng, today = np.random.default_rng(0), pd.Timestamp("2025-01-01")
    start = today - pd.to_timedelta(rng.integers(30, 1100, UNITS), "D")
    units = pd.DataFrame({"id": range(UNITS), "start": start, "stop": today, "event": None})
    due = pd.to_timedelta(rng.integers(120, 240, (UNITS, 9)).cumsum(1).ravel(), "D")
    log = pd.DataFrame(
        {"id": np.repeat(range(UNITS), 9), "time": start.repeat(9) + due, "action": "service"}
    )
    fleet = pr.EventData.from_intervals(units, unit="days").with_actions(log[log["time"] < today])
    truth = {"level": 0, "q": 0.4, "kept": 0.5}
    with pm.Model():
        fitted = process(*(pm.Normal(name) for name in truth))
        pr.RecurrentPath("fleet", fitted, data=pr.simulate(process(**truth), fleet, 1))
        draws = {k: (("chain", "draw"), rng.normal(x, 0.03, (1, DRAWS))) for k, x in truth.items()}
        idata = xr.DataTree.from_dict({"posterior": xr.Dataset(draws)})
        prices = {"per_event": dict.fromkeys([*MODES, "service"], 500), "per_time": {"down": 200}}
        began = time.perf_counter()
        pr.forecast(
            idata,
            between=(today, "2025-04-01"),
            actions={"service": 180},
            progressbar=False,
            **prices,
        )
    # getrusage would also count the process that started this one.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(time.perf_counter() - began, int(peak) / 2**20)


def quarter():
    printed = in_a_new_process(__file__)
    seconds, peak = map(float, printed.split())
    workload = (
        f"A quarter's forecast, {UNITS:,} units and {DRAWS:,} draws, peaking at {peak:.2f} GiB"
    )
    report(workload, "A budget", seconds, 30, "1, in 2 GiB")


if __name__ == "__main__":
    forecast()
