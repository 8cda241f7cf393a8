"""Layouts whose rows are stretches of time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import comparable, is_blank, name_key, read_numbers
from pymc_recurrent.data.problems import DataError
from pymc_recurrent.data.reading import Options, Reading
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.times import TimeAxis, check_times, read_moments


def _begin(df: Any, subject: str, subjects: Any, options: Options) -> Reading:
    reading = Reading(Table(df, subject), options)
    if subjects is not None:
        reading.table.join(Table(subjects, subject))
    return reading


def _intervals(reading: Reading, start: str, stop: str, event: str, state: str | None) -> Rows:
    table, unit, origin = reading.table, reading.options.get("unit"), reading.options.get("origin")
    starts, stops = read_moments(table, start), read_moments(table, stop)
    if origin is None:
        reading.axis = TimeAxis.from_first(table, starts, unit)
    else:
        reading.axis = TimeAxis.read(table, stops, unit, origin)
    begin, end = (reading.axis.measure(times, table.subject) for times in (starts, stops))
    check_times(table, begin, start)
    check_times(table, end, stop)
    codes = reading.read_events(event), reading.read_states(state)
    return Rows(
        table.subject, begin.copy(), end.copy(), *codes, np.arange(len(end), dtype=np.int32)
    )


def read_intervals(
    df: Any, columns: tuple[str, str, str, str, str | None], subjects: Any, options: Options
) -> dict[str, Any]:
    """Read one row per (start, stop]. `columns` are the subject, start, stop, event and state."""
    reading = _begin(df, columns[0], subjects, options)
    return reading.finish(_intervals(reading, *columns[1:]), columns)


def read_transitions(
    df: Any, columns: tuple[str, str, str, str, str, str], subjects: Any, options: Options
) -> dict[str, Any]:
    """Read one row per possible transition, and keep one row per stay."""
    subject, start, stop, status, source, target = columns
    reading = _begin(df, subject, subjects, options)
    table = reading.table
    rows = _intervals(reading, start, stop, status, source)
    if len(reading.events) > 1:
        table.problems.raise_if_any()
        raise DataError(f"Column {status!r} must say only whether the transition happened: 0 or 1.")
    to, targets = table.states(target, np.array(True))
    spelling = {name_key(state): state for state in reading.states}
    targets = tuple(spelling.get(name_key(state), state) for state in targets)
    pairs, pair = np.unique(np.stack([rows.state, to], axis=1), axis=0, return_inverse=True)
    table.reject(
        "duplicate rows",
        pd.DataFrame({0: rows.subject, 1: rows.start, 2: rows.stop, 3: pair})
        .duplicated()
        .to_numpy(),
        lambda i: f"has duplicate rows for one transition in ({rows.start[i]}, {rows.stop[i]}]",
        "Delete the copy.",
    )
    if table.unreadable.all():
        table.problems.raise_if_any()
    reading.events = tuple(f"{reading.states[a]}_{targets[b]}" for a, b in pairs)
    rows = replace(rows, event=np.where(rows.event >= 0, pair, NO_EVENT).astype(np.int32))

    stays = rows[np.lexsort((-rows.event, rows.state, rows.stop, rows.start, rows.subject))]
    keys = stays.subject, stays.start, stays.stop, stays.state
    first = np.any([changes(key) for key in keys], axis=0)
    table.problems.add(
        "two transitions at once",
        ~first & (stays.event != NO_EVENT),
        stays.subject,
        lambda i: f"makes two transitions at time {stays.stop[i]}",
        f"Set {status!r} to 1 in at most one row of each stay.",
    )
    # Columns such as mstate's `trans` differ between a stay's rows, so they describe no stay.
    for name, column in table.frame.items():
        differs = ~first & changes(comparable(column)[stays.record])
        if differs.any():
            reading.note_several_values(name, int(stays.subject[differs][0]))
    return reading.finish(stays[first], columns)


def read_gaps(
    df: Any,
    columns: tuple[str, str, str, str | None, str | None],
    subjects: Any,
    options: Options,
) -> dict[str, Any]:
    """Read one row per gap length. `columns` are the subject, gap, event, order and state."""
    subject, gap, event, order, state = columns
    reading = _begin(df, subject, subjects, options)
    table = reading.table
    reading.axis = TimeAxis(options.get("unit"))
    length = reading.axis.measure(read_moments(table, gap), table.subject)
    check_times(table, length, gap)
    number = np.arange(len(length)) if order is None else _gap_numbers(table, order)
    record = np.lexsort((number, table.subject)).astype(np.int32)
    who = table.subject[record]
    stop = pd.Series(length[record]).groupby(who).cumsum().to_numpy()
    start = np.where(changes(who), 0.0, np.roll(stop, 1))
    codes = reading.read_events(event)[record], reading.read_states(state)[record]
    if order is None:
        table.problems.add(
            "censored gap before the last",
            ~changes(who) & (np.roll(codes[0], 1) == NO_EVENT),
            who,
            lambda i: "has a gap with no event before its last row, so the rows may be shuffled",
            "Name the column that numbers the gaps, with order=.",
        )
    return reading.finish(Rows(who, start, stop, *codes, record), (subject, gap, event, state))


def _gap_numbers(table: Table, order: str) -> np.ndarray:
    number, is_text = read_numbers(table.column(order))
    repeated = pd.DataFrame({0: table.subject, 1: number}).duplicated().to_numpy()
    table.reject(
        "gaps out of order",
        is_text | is_blank(table.column(order)) | repeated,
        lambda i: f"has a missing or duplicate number in column {order!r}",
        "Give each of a subject's gaps its own number.",
    )
    return number
