"""Rows that include their first and last day, or other step: 1 to 7 and 8 to 14 January."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pymc_recurrent.data.problems import DataError, Problems
from pymc_recurrent.data.raw_times import Moments
from pymc_recurrent.data.rows import Rows, changes
from pymc_recurrent.data.times import TimeAxis

NEARLY_ALL = 0.8


def _step(starts: Moments, stops: Moments) -> Moments | None:
    """Give the recording step: 1 for whole numbers, or the longest exact unit up to a day."""
    if starts.kind != stops.kind:
        return None
    values = np.append(starts.local(), stops.local())
    values = values[np.isfinite(values)]
    if starts.kind == "f":
        return None if (values % 1).any() else Moments(np.ones(1))
    for unit in ("D", "h", "m", "s", "ms", "us"):
        if (values.astype(f"{starts.kind}8[{unit}]") == values).all():
            return Moments(np.ones(1, f"m8[{unit}]").astype("m8[us]"))
    return Moments(np.ones(1, "m8[ns]"))


def whole_steps(
    axis: TimeAxis, starts: Moments, stops: Moments, subject: np.ndarray
) -> tuple[TimeAxis, np.ndarray, np.ndarray]:
    """Convert inclusive rows to (start, stop]. Give the updated axis, the starts and the stops."""
    if (step := _step(starts, stops)) is None:
        raise DataError(
            "inclusive=True needs dates or whole numbers, to know how long a step is. Leave it "
            "out, and make each row start where the previous one stops."
        )
    begin, end = axis.measure(starts, subject), axis.measure(stops, subject)
    if step.kind == "f" and not (begin == 0).any():
        # FusedFormula are numbered from 1, so step 1 is (0, 1].
        return replace(axis, first_step=1.0), begin - 1, end
    after = replace(stops, values=stops.values + step.values)
    if stops.zone is not None and step.values[0] == np.timedelta64(1, "D"):
        # A day is not 24 hours when the clocks change.
        midnight = pd.DatetimeIndex(stops.local() + step.values)
        midnight = midnight.tz_localize(stops.zone, np.ones(len(end), bool), "shift_forward")
        after = replace(stops, values=midnight.tz_convert(None).to_numpy())
    return replace(axis, last_step=axis.length(step)[0]), begin, axis.measure(after, subject)


def skipped_steps(rows: Rows, axis: TimeAxis, starts: Moments, stops: Moments) -> np.ndarray:
    """Mark the sorted rows that start one step after the previous stop, if nearly all do."""
    follows = ~changes(rows.subject)
    gap, none = rows.start - np.roll(rows.stop, 1), np.zeros(len(rows), bool)
    # With numeric times, a single gap of 1 may well be time off risk, so two are needed.
    least = max(NEARLY_ALL * follows.sum(), 2 if starts.kind == "f" else 1)
    if (follows & (gap > 0)).sum() < least or (step := _step(starts, stops)) is None:
        return none
    skips = follows & np.isclose(gap, axis.length(step)[0], rtol=0.05, atol=0)
    return skips if skips.sum() >= least else none


def note_skipped_steps(rows: Rows, skips: np.ndarray, problems: Problems) -> None:
    """Note rows one step apart, for which the user must say whether they are inclusive."""
    problems.add(
        "rows one step apart",
        skips,
        rows.subject,
        lambda i: (
            f"has a row that stops at {rows.stop[i - 1]} and the next that starts one step "
            f"later, at {rows.start[i]}, as nearly all rows do"
        ),
        "If each row includes both its ends, as 1 to 7 January is a week, pass inclusive=True. "
        "If the steps between rows are not at risk, pass inclusive=False.",
    )
