"""Read tables whose rows are intervals: (start, stop] rows, transitions and gap lengths."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import comparable, is_blank, name_key, read_numbers, to_pandas
from pymc_recurrent.data.inclusive_rows import note_skipped_steps, skipped_steps, whole_steps
from pymc_recurrent.data.missing_ids import lacks_ids, refuse_unnamed_ids, with_own_ids
from pymc_recurrent.data.problems import DataError
from pymc_recurrent.data.raw_times import read_moments
from pymc_recurrent.data.reading import Options, Reading, listed, move_names
from pymc_recurrent.data.rounding import as_decimal
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.times import TimeAxis, check_times


def interval_rows(
    reading: Reading, start: str, stop: str, event: Any, state: str | None, inclusive: bool | None
) -> tuple[Rows, Callable[[Rows], None] | None]:
    """Give the rows, and any check for skipped steps, to be run once they are sorted."""
    table = reading.table
    starts, stops = read_moments(table, start), read_moments(table, stop)
    reading.axis = axis = TimeAxis.read(table, stops, reading.options, first=starts)
    if inclusive:
        reading.axis, begin, end = whole_steps(axis, starts, stops, table.subject)
    else:
        begin, end = axis.measure(starts, table.subject), axis.measure(stops, table.subject)
    check_times(table, begin, start)
    check_times(table, end, stop)
    codes = reading.read_events(event), reading.read_states(state)
    rows = Rows(table.subject, begin, end, *codes, np.arange(len(end), dtype=np.int32))
    if inclusive is not None or reading.marked("inclusive", "false").any():
        return rows, None
    return rows, lambda rows: note_skipped_steps(
        rows, skipped_steps(rows, axis, starts, stops), table.problems
    )


def begin_intervals(
    df: Any, subject: Any, used: Sequence[Any], subjects: Any, options: Options
) -> Reading:
    """Begin reading. With no ids, rows that overlap are a subject each.

    The columns that are `used` begin with the start and the stop.
    """
    frame = to_pandas(df)
    if subjects is None and lacks_ids(frame, subject):
        table = Table(frame, None)
        start, stop = (read_moments(table, name).values for name in used[:2])
        order = np.argsort(start)
        if len(start) == 1 or (start[order][1:] < stop[order][:-1]).any():
            # A record of several rows is known by a row that starts where another stops.
            refuse_unnamed_ids(
                table.frame, [*listed(*used), "id"], start, stop, np.isin(stop, start)
            )
            frame, subject = with_own_ids(df)
    return Reading.begin(frame, subject, subjects, options)


def read_intervals(
    df: Any,
    columns: tuple[Any, str, str, Any, str | None],
    subjects: Any,
    inclusive: bool | None,
    options: Options,
) -> dict[str, Any]:
    """Read one row per (start, stop]. `columns` are the subject, start, stop, event and state."""
    reading = begin_intervals(df, columns[0], columns[1:], subjects, options)
    rows, check = interval_rows(reading, *columns[1:], inclusive)
    return reading.finish(rows, columns[1:], check)


def read_transitions(
    df: Any,
    columns: tuple[Any, str, str, str, str, str],
    subjects: Any,
    inclusive: bool | None,
    options: Options,
) -> dict[str, Any]:
    """Read one row per possible transition, and keep one row per stay."""
    subject, start, stop, status, source, target = columns
    reading = Reading.begin(df, subject, subjects, options)
    table = reading.table
    rows, check = interval_rows(reading, start, stop, status, source, inclusive)
    if len(reading.events) > 1:
        table.problems.raise_if_any()
        raise DataError(f"Column {status!r} must say only whether the transition happened: 0 or 1.")
    to, targets = table.states(target, np.array(True))
    spelling = {name_key(state): state for state in reading.states}
    targets = tuple(spelling.get(name_key(state), state) for state in targets)
    if (rows.state < 0).any() or (to < 0).any():
        reading.raise_if_any()
    pair, reading.events = move_names(rows.state, to, reading.states, targets)
    table.reject(
        "duplicate rows",
        pd.DataFrame({0: rows.subject, 1: rows.start, 2: rows.stop, 3: pair})
        .duplicated()
        .to_numpy(),
        lambda i: f"has duplicate rows for one transition in ({rows.start[i]}, {rows.stop[i]}]",
        "Delete the copy.",
    )
    if table.unreadable.all():
        reading.raise_if_any()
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
    # A column that differs between a stay's rows, such as mstate's `trans`, has no one value.
    for name, column in table.frame.items():
        differs = ~first & changes(comparable(column)[stays.covariate_row])
        if differs.any():
            reading.note_several_values(name, int(stays.subject[differs][0]))
    return reading.finish(stays[first], columns[1:], check)


def read_gaps(
    df: Any,
    columns: tuple[Any, str, Any, str | None, str | None],
    subjects: Any,
    options: Options,
) -> dict[str, Any]:
    """Read one row per gap length. `columns` are the subject, gap, event, order and state."""
    subject, gap, event, order, state = columns
    reading = Reading.begin(df, subject, subjects, options)
    table = reading.table
    gaps = read_moments(table, gap)
    if gaps.kind == "M":
        raise DataError(f"Column {gap!r} holds dates, not lengths. Use EventData.from_events.")
    # Gaps are lengths, so the origin applies only to other times, such as follow_up.
    reading.axis = TimeAxis.read(table, replace(gaps, values=gaps.values[:0]), options)
    length = reading.axis.length(gaps)
    check_times(table, length, gap)
    number = np.arange(len(length)) if order is None else _gap_numbers(table, order)
    record = np.lexsort((number, table.subject)).astype(np.int32)
    who = table.subject[record]
    stop = pd.Series(length[record]).groupby(who).cumsum().to_numpy()
    stop = as_decimal(stop, stop)
    start = np.where(changes(who), 0.0, np.roll(stop, 1))
    codes = reading.read_events(event)[record], reading.read_states(state)[record]
    resumed = ~changes(who) & (np.roll(codes[0], 1) == NO_EVENT)
    if order is not None and resumed.any():
        # A gap may span two rows only where a covariate changes. Row numbers are no covariate.
        for name in table.frame.columns.difference(list(map(table.header, listed(*columns)))):
            if not (table.frame[name].dtype.kind in "iu" and table.frame[name].is_unique):
                resumed &= ~changes(comparable(table.frame[name])[record])
    table.problems.add(
        "censored gap before the last",
        resumed,
        who,
        lambda i: "has a gap with no event before its last row, and only an event restarts a clock",
        "If each gap starts a new item, give each its own id. If it is one gap, join its rows"
        + (
            ". If they are shuffled, or cut where a covariate changes, pass order=."
            if order is None
            else "."
        ),
    )
    return reading.finish(Rows(who, start, stop, *codes, record), (gap, event, state))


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
