"""Turn the entries of reference/cases.json into data and processes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from helpers import by_subject

import pymc_recurrent as pr

FOLDER = Path(__file__).parent / "reference"
_FILE = json.loads((FOLDER / "cases.json").read_text())
CASES = {case["name"]: case for case in _FILE["cases"] if case["observation"] == "continuous"}
CURVES = {curve["name"]: curve for curve in _FILE["curves"]}
SPELL_ROWS = {}
for _row in json.loads((FOLDER / "spells.json").read_text()):
    SPELL_ROWS.setdefault(_row["family"], []).append(_row)
POSITIVE = {"shape", "scale", "rate", "rates", "sigma", "variance", "alpha", "beta"}


def table(name):
    if (FOLDER / name).exists():
        return pd.read_csv(FOLDER / name)
    return pr.load_data(name.removesuffix(".csv"))


def data_of(case):
    frame = table(case["data"])
    state = "state" if "state" in frame else None
    return pr.EventData.from_intervals(frame, state=state, last_event=0)


def process_of(case, parameter=lambda name, value, se, positive: np.asarray(value)):
    """Build a case's process, with whatever `parameter` puts in place of each estimate."""
    shared = {}

    def coefficient(i, spec, name):
        key = name if name in case.get("shared_coefficients", ()) else f"{i}_{name}"
        if key not in shared:
            se = spec["se"]["coefficients"][name]
            shared[key] = parameter(key, spec["coefficients"][name], se, False)
        return shared[key] * pr.col(name)

    clocks = []
    for i, spec in enumerate(case["clocks"]):
        family = spec["family"]
        values = {
            name: parameter(
                f"{i}_{name}",
                value,
                spec["se"]["parameters"][name],
                name in POSITIVE and (family, name) != ("Gompertz", "shape"),
            )
            for name, value in spec["parameters"].items()
        }
        if family == "LinearCount":
            hazard = pr.Exponential(rate=values["alpha"] + values["beta"] * pr.count())
        else:
            hazard = getattr(pr, family)(**values, **{k: spec[k] for k in ["breaks"] if k in spec})
        effect = sum(coefficient(i, spec, name) for name in spec["coefficients"])
        if numbers := spec.get("event_numbers"):
            number = pr.count() + 1
            inside = (number >= numbers["first"]) & (number <= (numbers["last"] or np.inf))
            effect = effect + pt.switch(inside, 0.0, -np.inf)
        scale = spec["time_scale"]
        if repair := spec.get("virtual_age"):
            q = parameter("q", repair["q"], repair["se"], True)
            scale = pr.VirtualAge(q, kind=int(repair["type"][-1]))
        effects = {"log_time_ratio" if spec["effect"] == "AFT" else "log_hr": effect}
        clocks.append(
            pr.Clock(spec["event"], hazard, spec["source"], spec["target"], scale, **effects)
        )
    frailty = None
    if spec := case["frailty"]:
        law, name = {
            "gamma": (pr.GammaFrailty, "variance"),
            "lognormal": (pr.LogNormalFrailty, "sigma"),
        }[spec["distribution"]]
        spread = parameter("frailty", spec[name], spec["se"], True)
        power = {
            event: parameter("power", value, spec["power_se"][event], False)
            for event, value in spec.get("power", {}).items()
        }
        frailty = law(spread, spec["events"], power)
    return pr.MultiState(clocks, frailty=frailty)


def score_spells(rows, mode):
    """Give the values and the gradients of one family's spells, each beside the truth."""
    names, frame = list(rows[0]["params"]), pd.DataFrame(rows).rename_axis("id")
    data = pr.EventData.from_intervals(frame, start="age_in", stop="age_out", event="fired")

    def build(own):
        return pr.CalendarTime(
            getattr(pr, rows[0]["family"])(**{n: own[k] for k, n in enumerate(names)})
        )

    point = [list(row["params"].values()) for row in rows]
    values, gradients = by_subject(build, data, point, mode)
    slopes = np.array([[row["grad"][name] for name in names] for row in rows])
    return (values, frame["loglik"].to_numpy()), (gradients, slopes)
