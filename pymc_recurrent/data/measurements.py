"""Join covariates that were measured at their own times."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import comparable, is_blank, positions
from pymc_recurrent.data.covariates import Covariates
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes, same_time, timeline_key
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.times import TimeAxis, check_times, read_moments


def join_measurements(
    df: Any,
    columns: tuple[str, str],
    subjects: np.ndarray,
    rows: Rows,
    covariates: Covariates,
    axis: TimeAxis,
) -> tuple[Rows, Covariates]:
    """Split the rows at each measurement, and carry its values forward."""
    subject, time = columns
    table = Table(df, subject)
    table.require_rows()
    known = positions(table.subjects, subjects)
    table.problems.add(
        "unknown subject",
        known < 0,
        None,
        lambda i: "has measurements, but is not in the event data",
        "Correct its id, or delete its measurements.",
    )
    who = known[table.subject]
    times = axis.measure(read_moments(table, time), who)
    # A measurement from before time 0 is a baseline value.
    check_times(table, np.abs(times), time)
    times = _snap(times, who, rows)
    order = np.lexsort((times, who))
    given = {}
    for name in table.frame.columns.difference(list(columns), sort=False):
        own = given[name] = order[~is_blank(table.frame[name])[order]]
        repeated = ~changes(timeline_key(who[own], times[own]))
        table.problems.add(
            "conflicting measurements",
            repeated & changes(comparable(table.frame[name])[own]),
            table.subject[own],
            lambda i, own=own, name=name: f"has two values of {name!r} at time {times[own[i]]}",  # type: ignore[misc]
            "Keep one.",
        )
    table.problems.raise_if_any()

    last_stop = rows.stop[rows.last]
    rows = covariates.continued(rows, np.full(len(subjects), np.inf))
    cuts = order[changes(timeline_key(who[order], times[order]))]
    row = rows.locate(who[cuts], times[cuts])
    inside = (row >= 0) & (times[cuts] < rows.stop[row])
    rows = rows.cut(row[inside], times[cuts][inside], NO_EVENT)
    frame = covariates.frame.iloc[rows.record].reset_index(drop=True)
    # A tied event must not see a value measured at its own instant.
    since = np.where(
        (rows.start == rows.stop) & (rows.event != NO_EVENT),
        np.nextafter(rows.start, 0),
        rows.start,
    )
    for name, own in given.items():
        keys = timeline_key(who[own], times[own])
        latest = np.searchsorted(keys, timeline_key(rows.subject, since), side="right") - 1
        measured = np.append(who[own], -1)[latest] == rows.subject
        values = table.frame[name].iloc[own[latest[measured]]].set_axis(np.flatnonzero(measured))
        baseline = [frame[name][~measured]] if name in frame and not measured.all() else []
        frame[name] = pd.concat([values, *baseline])
    unclear = {name: who for name, who in covariates.unclear.items() if name not in given}
    rows = replace(rows, record=np.arange(len(rows), dtype=np.int32))
    later = rows.stop > last_stop[rows.subject]
    return rows[~later], replace(covariates, frame=frame, unclear=unclear, later=rows[later])


def _snap(times: np.ndarray, who: np.ndarray, rows: Rows) -> np.ndarray:
    """Move a measurement onto a row's stop where only rounding parts them."""
    row = np.searchsorted(timeline_key(rows.subject, rows.stop), timeline_key(who, times))
    for near in (np.minimum(row, len(rows) - 1), row - 1):
        close = (rows.subject[near] == who) & same_time(times, rows.stop[near])
        times = np.where(close, rows.stop[near], times)
    return times
