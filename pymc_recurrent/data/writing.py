"""Write event data as a table that their constructor reads back with no options."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import is_blank, name_key, read_numbers
from pymc_recurrent.data.enrolment import COUNT_PREFIX, RESTART, UNREAD, holds_option, option_named
from pymc_recurrent.data.inclusive_rows import skipped_steps
from pymc_recurrent.data.problems import DataError
from pymc_recurrent.data.raw_times import Moments
from pymc_recurrent.data.reading import DISPLACED
from pymc_recurrent.data.rows import NO_EVENT, Rows, timeline_key
from pymc_recurrent.data.sightings import Counts
from pymc_recurrent.data.table import UNNAMED_EVENT, Table, id_problems
from pymc_recurrent.data.times import TimeAxis


def _of_visits(data: Any) -> tuple[Rows, dict[str, Any]]:
    """Give a row of length 0 for each visit or each subject's bounds, and their own columns."""
    visits, rows = data.seen, data.rows
    if visits.are_bounds:
        happened, time = visits.label[visits.last] == 1, visits.time[visits.last]
        before = np.roll(visits.time, 1)[visits.last]
        bounds = {
            "lower": np.where(happened & ~visits.timed, before, time),
            "upper": np.where(happened, time, np.nan),
        }
        entry = rows.start[rows.first]
        return rows[rows.first], bounds | ({"start": entry} if entry.any() else {})
    rows = data.extended(2 * rows.stop[rows.last] + 1).rows
    rows = rows[rows.locate(visits.subject, np.nextafter(visits.time, np.inf))]
    return rows, {"time": visits.time, "state": pd.Series(visits.labels).array[visits.label]}


def _starts_with(rows: Rows, others: Any) -> np.ndarray:
    """Mark the rows that start when one of the `others` of the same subject does."""
    return np.isin(
        timeline_key(rows.subject, rows.start), timeline_key(others.subject, others.start)
    )


def _of_sightings(data: Any) -> tuple[Rows, dict[str, Any]]:
    """Give the rows of data whose events were not timed, and the columns of what was seen."""
    if isinstance(data.seen, Counts):
        names = ["count"] if data.events == (UNNAMED_EVENT,) else data.events
        counts = dict(zip(names, data.seen.count.T, strict=True))
        rows = data.rows[_starts_with(data.rows, data.seen)]
        columns = {"start": data.seen.start, "stop": data.seen.stop} | counts
    else:
        rows, columns = _of_visits(data)
    changing = data.rows[data.covariates.breaks(data.rows)]
    if not _starts_with(changing, rows).all():
        raise DataError(
            "A measurement changes between two visits, so it has no row in such a table. Call "
            "to_frame() before with_measurements()."
        )
    return rows, columns


def _of_events(data: Any) -> tuple[Rows, dict[str, Any]]:
    """Give the rows of exact data, and the columns of their times, events and states."""
    rows, is_index = _with_index_events(data)
    columns: dict[str, Any] = {
        "start": rows.start,
        "stop": rows.stop,
        "event": pd.Series([*data.events, None]).array[rows.event],
    }
    if data.states:
        columns["state"] = pd.Series(data.states).array[rows.state]
    if is_index.any():
        columns["index_event"] = is_index
    if ((rows.start == rows.stop) & (rows.event != NO_EVENT) & ~is_index).any():
        columns["ties"] = np.full(len(rows), "keep")
    return rows, columns


def to_frame(data: Any) -> pd.DataFrame:
    """Give one row per (start, stop], per visit or per subject, as the data's reader takes it."""
    rows, own = _of_events(data) if data.seen is None else _of_sightings(data)
    ids = data.subjects[rows.subject]
    if id_problems(data.subjects, "id"):
        ids = pd.Categorical.from_codes(rows.subject, data.subjects)
    options = {name: values[rows.subject] for name, values in _subject_options(data).items()}
    options |= {name: own.pop(name) for name in ("index_event", "ties") if name in own}
    if (
        "stop" in own
        and skipped_steps(rows, TimeAxis(), Moments(own["start"]), Moments(own["stop"])).any()
    ):
        options["inclusive"] = np.zeros(len(rows), bool)
    columns = {"id": ids} | own
    columns |= options
    # Drop unclear columns: read back, their values would seem to hold during their rows.
    covariates = data.covariates.frame.drop(columns=list(data.covariates.unclear))
    for name, values in covariates.iloc[rows.covariate_row].reset_index(drop=True).items():
        if name in options and _same(values, pd.Series(options[name])):
            continue
        taken = name in columns or _would_be_an_option(name, values, rows)
        columns[f"{name}{DISPLACED}" if taken else name] = values
    return pd.DataFrame(columns)


def _with_index_events(data: Any) -> tuple[Rows, np.ndarray]:
    """Put each index event back as a row of length 0, and mark those rows."""
    rows, names = data.rows, data.enrolment.index_event
    who = np.flatnonzero(names != "")
    if not who.size:
        return rows, np.zeros(len(rows), bool)
    first, copies = rows.first[who], np.ones(len(rows), int)
    copies[first] += rows.stop[first] > rows.start[first]
    index = (np.cumsum(copies) - copies)[first]
    rows = rows[np.repeat(np.arange(len(rows)), copies)]
    rows.stop[index] = rows.start[index]
    rows.event[index] = _event_codes(names[who], data.events)
    return rows, np.isin(np.arange(len(rows)), index)


def _event_codes(names: np.ndarray, events: tuple[str, ...]) -> np.ndarray:
    """Give index events their codes. Match by key, since a simulation may respell the names."""
    keys = [name_key(event) for event in events]
    distinct, code = np.unique(names, return_inverse=True)
    return np.array([keys.index(k) if (k := name_key(n)) in keys else 0 for n in distinct])[code]


def _subject_options(data: Any) -> dict[str, Any]:
    """Give each subject's value of the options that are not at their defaults."""
    enrolment, late = data.enrolment, data.rows.start[data.rows.first] > 0
    times, options = enrolment.last_event, {}
    if enrolment.restarted.any():
        # All as text, since polars and pyarrow hold one type in a column.
        text = np.where(enrolment.restarted, RESTART, times.astype(str))
        options["last_event"] = pd.Series(text).mask(np.isnan(times)).array
    elif (np.isfinite(times) & (late | (times != 0))).any():
        options["last_event"] = times
    for event, counts in enrolment.prior_events.items():
        if (unread := counts == UNREAD).all():
            continue
        name = "prior_events" if event is None else f"{COUNT_PREFIX}{event}"
        options[name] = np.where(unread, np.nan, counts) if unread.any() else counts
    if np.isfinite(enrolment.follow_up).any():
        options["follow_up"] = enrolment.follow_up
    return options


def _same(one: pd.Series, other: pd.Series) -> bool:
    numbers = read_numbers(one)[0], read_numbers(other)[0]
    text = np.isnan(numbers[0]) & ~(is_blank(one) & is_blank(other))
    return np.array_equal(*numbers, equal_nan=True) and np.array_equal(
        one[text].astype(str), other[text].astype(str)
    )


def _would_be_an_option(name: Any, values: pd.Series, rows: Rows) -> bool:
    if option_named(name) is None:
        return False
    table = Table({"id": rows.subject, name: values}, "id")
    return holds_option(table, replace(rows, covariate_row=np.arange(len(rows))), TimeAxis(), name)
