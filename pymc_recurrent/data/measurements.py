"""Join covariates that were measured at their own times."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import (
    comparable,
    find_header,
    is_blank,
    positions,
    stack,
    take,
    to_pandas,
)
from pymc_recurrent.data.covariates import Covariates
from pymc_recurrent.data.missing_ids import lacks_ids
from pymc_recurrent.data.raw_times import read_moments
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes, timeline_key
from pymc_recurrent.data.suspect_dates import note_placeholders
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.times import TimeAxis, check_times


def join_measurements(
    df: Any,
    columns: tuple[Any, str],
    planned: bool | None,
    subjects: np.ndarray,
    rows: Rows,
    covariates: Covariates,
    axis: TimeAxis,
) -> tuple[Rows, Covariates]:
    """Split the rows at each measurement, and carry its values forward."""
    if planned not in (None, True, False):
        raise TypeError(f"planned is True, False or None, not {planned!r}.")
    table, who, times = read_dated(df, columns, subjects, covariates, axis, "measurements")
    times = axis.snapped(rows, who, times - axis.first_step)
    order, end = np.lexsort((times, who)), rows.stop[rows.last]
    is_later = times > end[who]
    unused = is_later & (planned is not None and not planned)

    rows = covariates.continued(rows, np.full(len(subjects), np.inf))
    cuts = order[changes(timeline_key(who[order], times[order])) & ~unused[order]]
    row = rows.locate(who[cuts], times[cuts])
    inside = (row >= 0) & (times[cuts] < rows.stop[row])
    rows = rows.cut(row[inside], times[cuts][inside], NO_EVENT)
    covariates = covariates.take(rows.covariate_row)
    rows = replace(rows, covariate_row=np.arange(len(rows), dtype=np.int32))
    frame, measured, undecided = covariates.frame, covariates.measured, covariates.undecided
    # A tied event must not see a value measured at its own instant.
    tied = (rows.start == rows.stop) & (rows.event != NO_EVENT)
    since = timeline_key(rows.subject, np.where(tied, np.nextafter(rows.start, 0), rows.start))
    for name in table.frame.columns.difference(
        [table.subject_column, *table.id_parts, table.header(columns[1])], sort=False
    ):
        own = order[~is_blank(table.frame[name])[order]]
        keys = timeline_key(who[own], times[own])
        source, when, doubt = _held(covariates, name, rows)
        if unused.any():
            # Drop values that an earlier call left undecided and this call says are unplanned.
            dropped = doubt & np.isin(timeline_key(rows.subject, when), keys[unused[own]])
            kept = np.maximum.accumulate(np.where(dropped, 0, rows.covariate_row))
            source, when, doubt = source[kept], when[kept], doubt[kept]
            own, keys = own[~unused[own]], keys[~unused[own]]
        values = table.frame[name].iloc[own]
        both = stack(values, frame[name]) if (source >= 0).any() else values
        latest = np.searchsorted(keys, since, side="right") - 1
        time = np.append(times[own], np.nan)[latest]
        newer = (np.append(who[own], -1)[latest] == rows.subject) & (time >= when)

        same = comparable(both)
        conflict = ~changes(keys) & changes(same[: len(own)])
        again = np.flatnonzero(newer & (time == when) & (source >= 0) & (name in measured))
        conflict[latest[again[same[latest[again]] != same[len(own) + source[again]]]]] = True
        table.problems.add(
            "conflicting measurements",
            conflict,
            table.subject[own],
            lambda i, own=own, name=name: f"has two values of {name!r} at time {times[own[i]]}",  # type: ignore[misc]
            f"Keep one. To replace earlier measurements, first clear them: assign({name}=None).",
        )
        frame[name] = take(
            both, np.where(newer, latest, np.where(source < 0, -1, len(own) + source))
        )
        measured[name] = np.where(newer, time, when)
        was_planned = covariates.planned.get(name, np.zeros(len(rows), bool))
        is_again = was_planned & (time == when) & (planned is None)
        covariates.planned[name] = np.where(newer & ~is_again, bool(planned), was_planned)
        new_doubt = (planned is None) & (time > end[rows.subject]) & (doubt | (time > when))
        undecided[name] = np.where(newer, new_doubt, doubt)
    table.problems.raise_if_any()
    unclear = {name: why for name, why in covariates.unclear.items() if name not in measured}
    later = rows.stop > end[rows.subject]
    return rows[~later], replace(covariates, unclear=unclear, later=rows[later])


def _own_ids(frame: pd.DataFrame, covariates: Covariates, subjects: np.ndarray) -> Any:
    """Find the ids under the name that the data had for them. Give None if the table has none."""
    own = list(covariates.id_parts) or [covariates.subject_column]
    if all(find_header(frame, name) is not None for name in own):
        return own if covariates.id_parts else own[0]
    may_be_ids = subjects.dtype.kind == "U" and any(
        (positions(frame[name].dropna().unique(), subjects) >= 0).any() for name in frame
    )
    has_part = any(find_header(frame, name) is not None for name in own)
    # Under the name "id", the table is refused with the remedy.
    return None if lacks_ids(frame, "id") and not (may_be_ids or has_part) else "id"


def read_dated(
    df: Any,
    columns: tuple[Any, str],
    subjects: np.ndarray,
    covariates: Covariates,
    axis: TimeAxis,
    what: str,
) -> tuple[Table, np.ndarray, np.ndarray]:
    """Give a table of `what` some known subjects had, and each row's subject and time.

    A table with no ids is for every subject.
    """
    subject, time = columns
    frame = to_pandas(df)
    if subject == "id" and find_header(frame, subject) is None:
        subject = _own_ids(frame, covariates, subjects)
    if subject is None and len(subjects) > 1:
        frame, subject = frame.dropna(how="all"), covariates.subject_column
        frame = frame.merge(pd.DataFrame({subject: subjects}), how="cross")
    table = Table(frame, subject)
    table.require_rows()
    known = np.zeros(1, int) if subject is None else positions(table.subjects, subjects)
    table.problems.add(
        "unknown subject",
        known < 0,
        None,
        lambda i: f"has {what}, but is not in the event data",
        f"Correct its id, or delete its {what}.",
    )
    who = known[table.subject]
    times = axis.measure(read_moments(table, time), who)
    # A measurement from before time 0 is a baseline value.
    check_times(table, np.abs(times), time)
    note_placeholders(table, axis.origin)
    table.problems.raise_if_any()
    return table, who, times


def _held(covariates: Covariates, name: Any, rows: Rows) -> tuple[np.ndarray, ...]:
    """Describe a column's existing value in each row.

    Give its record (-1 for none), the time it was measured, and whether it is undecided.
    """
    never = np.full(len(rows), -np.inf)
    doubt = covariates.undecided.get(name, np.zeros(len(rows), bool))
    if name not in covariates.frame or name in covariates.unclear:
        return np.full(len(rows), -1), never, doubt
    column: pd.Series = covariates.frame[name]
    source = np.where(is_blank(column), -1, rows.covariate_row)
    if name in covariates.measured:
        return source, covariates.measured[name], doubt
    # A value that changes between rows counts as measured at the start of the later row.
    first = changes(rows.subject)
    began = np.maximum.accumulate(
        np.where(first | changes(comparable(column)), rows.covariate_row, 0)
    )
    return source, np.where(first[began] | (source < 0), never, rows.start[began]), doubt
