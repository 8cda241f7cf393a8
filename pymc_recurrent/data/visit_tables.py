"""Read tables of states at visits, and of counts in intervals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from pymc_recurrent.data.cells import (
    comparable,
    get_column,
    is_blank,
    name_key,
    read_numbers,
    take,
    to_pandas,
)
from pymc_recurrent.data.intervals import begin_intervals, interval_rows
from pymc_recurrent.data.names import as_names, find
from pymc_recurrent.data.problems import DataError, show
from pymc_recurrent.data.raw_times import read_moments
from pymc_recurrent.data.reading import Options, Reading
from pymc_recurrent.data.rounding import unified
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.sightings import Counts, Visits
from pymc_recurrent.data.table import UNNAMED_EVENT, Table, subject_or_none
from pymc_recurrent.data.times import TimeAxis, check_times

FOR_EVENTS = {"censored", "index_event", "ties", "resolution", "tie_order"}
LARGEST_COUNT = 20_000_000
"""The most events in a table of counts."""
BY_CHANCE = 0.005
"""Counts are taken for running totals if their order is less likely than this."""


def refuse_unused(options: Options, unused: set[str]) -> None:
    """Refuse options that mean nothing for a layout."""
    for name in unused & options.keys():
        raise TypeError(f"{name}= is for tables of events, and means nothing here. Leave it out.")


def windows_of(subject: Any, start: Any, stop: Any, record: Any) -> Rows:
    """Make rows of time at risk, with no events and no states."""
    blank = np.full(len(subject), NO_EVENT, np.int32)
    return Rows(subject, start, stop, blank, blank.copy(), record.astype(np.int32))


def _carry_forward(table: Table, record: np.ndarray) -> None:
    """Fill each blank cell from the subject's previous visit. `record` has them in order."""
    first, filled = changes(table.subject[record]), {}
    for name, column in table.frame.items():
        if (blank := is_blank(column)[record] & ~first).any():
            source = np.arange(len(column))
            source[record] = record[
                np.maximum.accumulate(np.where(blank, 0, np.arange(len(record))))
            ]
            filled[name] = take(column, source).set_axis(column.index)
    table.frame = table.frame.copy()
    for name, column in filled.items():
        table.frame[name] = column


def _read_labels(
    reading: Reading, state: str, exact: Any, sets: Mapping[Any, Any] | None
) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...], dict[str, tuple[str, ...]]]:
    """Give each row's label, the labels, the exact states and the sets."""
    table, codes = reading.table, reading.options.get("codes") or {}
    label, labels = table.names(state, rename={name_key(x): str(y) for x, y in codes.items()})
    table.reject(
        "missing state",
        label < 0,
        lambda i: f"has a row with nothing in column {state!r}",
        "Delete the row. If it shows that the subject was alive, label it so, and pass "
        'sets={"alive": [...]}.',
    )
    reading.state_column = table.header(state)
    members = {str(name).strip(): as_names(states) for name, states in (sets or {}).items()}
    for name in as_names(exact):
        if find([name], members)[0] >= 0:
            raise DataError(f"{name!r} is a set of states, so its entry cannot be exact.")
    return label, labels, as_names(exact), members


def _in_order(
    table: Table, times: np.ndarray, label: np.ndarray, is_exact: np.ndarray
) -> np.ndarray:
    """List the visits by subject and time, without those that only repeat another."""
    record = np.lexsort((label, is_exact, times, table.subject))
    who, time, shown, ends = (x[record] for x in (table.subject, times, label, is_exact))
    follows, differs = ~changes(who), changes(shown)
    tied, after_end = follows & ~changes(time), follows & np.roll(ends, 1)
    copies = tied & ~differs
    for _, column in table.frame.items() if copies.any() else ():
        copies &= ~changes(comparable(column)[record])
    table.problems.add(
        "two visits at one time",
        tied & ~copies & ~ends,
        who,
        lambda i: f"has two different rows at time {time[i]}",
        "Keep one of them.",
    )
    table.problems.add(
        "visit after the end",
        after_end & differs,
        who,
        lambda i: f"has a visit at time {time[i]}, after entering an exact state at {time[i - 1]}",
        "Correct or delete it. Only a state that ends the path, such as death, can be exact.",
    )
    return record[~copies & ~after_end]


def read_visits(
    df: Any,
    columns: tuple[Any, str, str],
    exact: Any,
    sets: Mapping[Any, Any] | None,
    subjects: Any,
    options: Options,
) -> dict[str, Any]:
    """Read one row per visit. `columns` are the subject, time and state."""
    _, time, state = columns
    refuse_unused(options, FOR_EVENTS)
    reading = Reading.begin(*subject_or_none(df, columns[0], [time, state]), subjects, options)
    table = reading.table
    moments = read_moments(table, time)
    reading.axis = TimeAxis.read(table, moments, options, first=moments)
    times = reading.axis.measure(moments, table.subject)
    check_times(table, times, time)
    label, labels, exact, sets = _read_labels(reading, state, exact, sets)
    reading.raise_if_any()
    (times,) = unified([times], times, reading.axis.slack)
    record = _in_order(table, times, label, (find(labels, exact) >= 0)[label])
    reading.raise_if_any()
    _carry_forward(table, record)
    who, timed = table.subject[record], np.full(len(table.subjects), bool(exact))
    visits = Visits(who, times[record], label[record], labels, sets, exact, timed)
    stop = np.where(visits.last, visits.time, np.roll(visits.time, -1))
    rows = windows_of(who, visits.time, stop, record)
    fields = reading.finish(rows, (time, state))
    # What the last visit found holds from then on, for a forecast.
    later = replace(rows[visits.last], stop=np.full(len(timed), np.inf))
    return fields | {"seen": visits, "covariates": replace(fields["covariates"], later=later)}


def _count_columns(count: Any) -> dict[str, Any]:
    """Give the column of each event."""
    if isinstance(count, str):
        return {UNNAMED_EVENT: count}
    pairs = count.items() if isinstance(count, Mapping) else zip(count, count, strict=True)
    columns = {str(name).strip(): column for name, column in pairs}
    if not columns or len(set(map(name_key, columns))) < len(count):
        raise ValueError("count needs at least one event, and names that differ by more than case.")
    return columns


def _read_count(table: Table, name: Any, rows: Rows) -> np.ndarray:
    column = table.column(name)
    values = read_numbers(column)[0]
    whole = (values >= 0) & (values <= LARGEST_COUNT) & (values == np.round(values))
    table.reject(
        "invalid count",
        ~whole,
        lambda i: f"has {show(column.iloc[i])} in {name!r}, from {rows.start[i]} to {rows.stop[i]}",
        f"Give a whole number, from 0 to {LARGEST_COUNT:,}. If it is not known, delete the row.",
    )
    table.reject(
        "count in no time",
        (values > 0) & (rows.start == rows.stop),
        lambda i: f"has {values[i]:g} in {name!r}, in a row of length 0 at time {rows.stop[i]}",
        "Give the interval in which they happened, or keep a baseline count as a covariate.",
    )
    return np.where(whole, values, 0).astype(np.int64)


def read_counts(
    df: Any,
    columns: tuple[Any, str, str, Any],
    subjects: Any,
    inclusive: bool | None,
    cumulative: bool | None,
    options: Options,
) -> dict[str, Any]:
    """Read one row per (start, stop]. `columns` are the subject, start, stop and counts."""
    subject, start, stop, count = columns
    refuse_unused(options, FOR_EVENTS | {"codes"})
    named = _count_columns(count)
    get_column(
        to_pandas(df),
        start,
        "If each interval starts at the inspection before, sort the rows and add "
        f"start=df.groupby({show(subject)})[{show(stop)}].shift(fill_value=0).",
    )
    reading = begin_intervals(df, subject, (start, stop, *named.values()), subjects, options)
    rows, check = interval_rows(reading, start, stop, None, None, inclusive)
    rows = replace(rows, event=np.full_like(rows.event, NO_EVENT))
    counts = np.column_stack([_read_count(reading.table, name, rows) for name in named.values()])
    reading.events = tuple(named)
    fields = reading.finish(rows, (start, stop, *named.values()), check)
    rows, counts = fields["rows"], counts[fields["rows"].covariate_row]
    for k, name in enumerate(named.values()):
        if cumulative:
            counts[:, k] = _increments(reading.table, name, rows, counts[:, k])
        elif cumulative is None:
            _refuse_running_totals(name, rows, counts[:, k])
    if counts.sum() > LARGEST_COUNT:
        raise DataError(f"The table has {counts.sum():,} events. The limit is {LARGEST_COUNT:,}.")
    return fields | {"seen": Counts(rows.subject, rows.start, rows.stop, counts)}


def _increments(table: Table, name: Any, rows: Rows, totals: np.ndarray) -> np.ndarray:
    """Turn running totals, in the order of some sorted rows, into counts."""
    counts = np.where(changes(rows.subject), totals, np.diff(totals, prepend=0))
    table.problems.add(
        "running total falls",
        counts < 0,
        rows.subject,
        lambda i: f"has a {name!r} that falls to {totals[i]} at time {rows.stop[i]}",
        "Correct it. If these are the counts of each row, pass cumulative=False.",
    )
    table.problems.raise_if_any()
    return counts


def _refuse_running_totals(name: Any, rows: Rows, counts: np.ndarray) -> None:
    """Refuse counts that never fall, unless a shuffle of each subject's could well do the same."""
    first = changes(rows.subject)
    if (np.diff(counts, prepend=0)[~first] < 0).any():
        return
    ties = np.bincount(np.cumsum(first | changes(counts)))
    log_chance = gammaln(ties + 1).sum() - gammaln(np.bincount(rows.subject) + 1).sum()
    if log_chance < np.log(BY_CHANCE):
        raise DataError(
            f"No subject's {name!r} ever falls, so it may be a running total. If it is, pass "
            "cumulative=True. If each row has only its own events, pass cumulative=False."
        )
