"""Turn the entries of reference/visits.json into data and processes."""

import json

import numpy as np
from reference_cases import FOLDER, table

import pymc_recurrent as pr

_FILE = json.loads((FOLDER / "visits.json").read_text())
INTERVALS, CASES = _FILE["intervals"], {case["name"]: case for case in _FILE["cases"]}
(_PANEL,) = (
    case
    for case in json.loads((FOLDER / "cases.json").read_text())["cases"]
    if case["observation"] == "panel"
)
CASES["cav_panel"] = _PANEL | {"state": "state", "exact": _PANEL["exact_entry_states"]}


def data_of(case):
    frame = table(case["data"])
    if "counts" in case:
        return pr.EventData.from_counts(frame, count=case["counts"])
    return pr.EventData.from_visits(
        frame, state=case["state"], exact=case["exact"], sets=case.get("sets")
    )


def process_of(case, parameter=lambda name, value, positive: np.asarray(value)):
    """Build a case's process, with whatever `parameter` puts in place of each value."""
    clocks = []
    for spec in case["clocks"]:
        event, family = spec["event"], spec["family"]
        values = {
            name: parameter(f"{event}_{name}", value, (family, name) != ("Gompertz", "shape"))
            for name, value in spec["parameters"].items()
        }
        if family == "LinearCount":
            hazard = pr.Exponential(rate=values["alpha"] + values["beta"] * pr.count())
        else:
            hazard = getattr(pr, family)(**values, **{k: spec[k] for k in ["breaks"] if k in spec})
        log_hr = sum(
            parameter(f"{event}_{name}", value, False) * pr.col(name)
            for name, value in spec["coefficients"].items()
        )
        clocks.append(
            pr.Clock(event, hazard, spec["source"], spec["target"], spec["time_scale"], log_hr)
        )
    frailty = None
    if spec := case.get("frailty"):
        law, name = (
            (pr.GammaFrailty, "variance") if "variance" in spec else (pr.LogNormalFrailty, "sigma")
        )
        frailty = law(parameter("frailty", spec[name], True))
    misclassified = {
        true: {seen: parameter(f"{true}_as_{seen}", chance, True) for seen, chance in row.items()}
        for true, row in case.get("misclassified", {}).items()
    }
    return pr.MultiState(clocks, frailty=frailty, misclassified=misclassified)
