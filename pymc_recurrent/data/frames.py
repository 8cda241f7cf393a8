"""Write event data as a table, and recognise such a table when it comes back."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.reading import Options
from pymc_recurrent.data.rows import NO_EVENT

KEY = "pymc_recurrent"


def to_frame(data: Any) -> pd.DataFrame:
    """Give one row per (start, stop]."""
    rows, enrolment = data.rows, data.enrolment
    columns: dict[str, Any] = {
        "id": data.subjects[rows.subject],
        "start": rows.start,
        "stop": rows.stop,
        "event": pd.Series([*data.events, None]).array[rows.event],
    }
    special = {}
    if data.states:
        special["state"] = pd.Series(data.states).array[rows.state]
    late = rows.start[rows.first] > 0
    if (np.isfinite(enrolment.last_event) & (late | (enrolment.last_event != 0))).any():
        special["last_event"] = enrolment.last_event[rows.subject]
    for event, counts in enrolment.prior_events.items():
        special[f"prior_{event or 'events'}"] = counts[rows.subject]
    tied = (rows.start == rows.stop) & (rows.event != NO_EVENT)
    notes = {"columns": list(special), "tied": bool(tied.any())}
    if np.isfinite(enrolment.follow_up).any():
        special["follow_up"] = enrolment.follow_up[rows.subject]
    columns |= special
    covariates = data.covariates.frame.iloc[rows.record].reset_index(drop=True)
    for name, values in covariates.items():
        if name not in special or not np.array_equal(values, special[name]):
            columns[f"{name}_covariate" if name in columns else name] = values
    frame = pd.DataFrame(columns)
    frame.attrs[KEY] = notes
    return frame


def remembered_options(df: Any) -> tuple[str | None, Options]:
    """Give the state column and the options with which `to_frame` wrote a table, if it did."""
    notes = df.attrs.get(KEY, {}) if isinstance(df, pd.DataFrame) else {}
    names, options = [name for name in notes.get("columns", ()) if name in df], Options()
    if notes.get("tied"):
        options["ties"] = "keep"
    if "last_event" in names:
        options["last_event"] = "last_event"
    counted = {name.removeprefix("prior_"): name for name in names if name.startswith("prior_")}
    if counted:
        options["prior_events"] = counted.get("events", counted)
    return "state" if "state" in names else None, options
