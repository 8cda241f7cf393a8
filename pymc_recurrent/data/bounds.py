"""Read a table of bounds on each subject's one event."""

import re
from typing import Any

import numpy as np

from pymc_recurrent.data.cells import comparable, distinct, is_blank, look_of, name_key, to_pandas
from pymc_recurrent.data.event_columns import CENSORING_WORDS, censored_keys
from pymc_recurrent.data.missing_ids import lacks_ids, with_own_ids
from pymc_recurrent.data.problems import listing, show
from pymc_recurrent.data.raw_times import read_moments, read_setting
from pymc_recurrent.data.reading import Options, Reading
from pymc_recurrent.data.rounding import unified
from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.data.table import UNNAMED_EVENT, Table
from pymc_recurrent.data.times import TimeAxis, check_times
from pymc_recurrent.data.visit_tables import FOR_EVENTS, refuse_unused, windows_of

STATUS_HEADER = re.compile(r"(.*[ _.])?(events?|status|cens\w*|cnsr|delta|failed|died|dead|death)")


def _without_event(table: Table, event: Any, censored: Any, is_exact: np.ndarray) -> np.ndarray:
    """Mark the rows whose column `event` says there was none. Refuse the unclear exact ones."""
    codes, cells = distinct(table.column(event))
    keys = censored_keys(censored) or {"0", "censored", *CENSORING_WORDS}
    labels = np.array([name_key(cell) for cell in cells])[codes]
    is_free = np.isin(labels, list(keys))
    is_empty = is_blank(table.column(event))
    table.reject(
        "exact or censored",
        is_exact & is_empty,
        lambda i: f"has equal bounds, and nothing in {show(event)} to say if that was an event",
        "Fill it in, with 0 for a censoring. If equal bounds are always an event, pass event=None.",
    )
    kinds = np.unique(labels[~is_free & ~is_empty])
    table.reject(
        "several kinds of event",
        is_exact & ~is_free & (len(kinds) > 1),
        lambda i: f"has equal bounds, and {show(event)} has the labels {listing(kinds)} for events",
        "Pass a label for no event as censored=. For an event before a time, as R's code 2 is, "
        "empty the lower bound. If the bounds alone say what was seen, pass event=None.",
    )
    return is_free


def _may_be_censored(status: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """Mark the rows whose status may be that of a censoring, given the rows with no upper bound."""
    of_open = np.unique(status[is_open])
    if not np.ptp(status) or len(of_open) > 1:
        return np.zeros(len(status), bool)
    return status == of_open[0] if len(of_open) else np.ones(len(status), bool)


def _with_status(table: Table, event: Any, censored: Any, low: Any, high: Any) -> np.ndarray:
    """Give the upper bounds, with none where equal bounds are a time of censoring."""
    is_exact, is_bracket = low == high, np.isfinite(high) & (low != high)
    if event is not None and (event != "event" or table.has(event)):
        is_free = _without_event(table, event, censored, is_exact)
        # lifelines marks only exact times as events, so its brackets all have 0.
        table.reject(
            "bounds with no event",
            is_bracket & is_free & (is_bracket & ~is_free).any(),
            lambda i: f"has the bounds ({low[i]}, {high[i]}], but no event in {show(event)}",
            "Empty its upper bound, or correct that column. If it means something else, pass "
            "event=None.",
        )
        return np.where(is_exact & is_free, np.nan, high)
    for name in table.frame if event is not None else ():
        if STATUS_HEADER.fullmatch(look_of(name)):
            table.reject(
                "exact or censored",
                is_exact & _may_be_censored(comparable(table.frame[name]), np.isnan(high)),
                lambda i, name=name: (  # type: ignore[misc]
                    f"has equal bounds at {low[i]}, and {show(name)} may say that it was censored"
                ),
                f"If so, pass event={show(name)}, with any label for no event but 0 as censored=. "
                "If equal bounds are always an event, pass event=None.",
            )
    return high


def _check_bounds(table: Table, entry: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    table.reject(
        "several rows",
        np.bincount(table.subject + 1)[table.subject + 1] > 1,
        lambda i: "has more than one row of bounds",
        "Keep one. For a row at each inspection, use EventData.from_visits.",
    )
    table.reject(
        "bounds out of order",
        (high < low) | (low < entry),
        lambda i: f"has the bounds ({low[i]}, {high[i]}], and starts at {entry[i]}",
        "The start, the lower bound and the upper bound must come in that order.",
    )
    table.reject(
        "no time at risk",
        high == entry,
        lambda i: f"has its event at its very start, at time {entry[i]}",
        "If it happened by a first inspection, give that as the upper bound. Otherwise delete it.",
    )


def read_bounds(
    df: Any, columns: tuple[Any, str, str, Any], start: Any, subjects: Any, options: Options
) -> dict[str, Any]:
    """Read one row per subject. `columns` are the subject, the two bounds and any event."""
    subject, lower, upper, event = columns
    refuse_unused(options, FOR_EVENTS - {"censored"} | {"codes"})
    if subjects is None and (subject is None or lacks_ids(to_pandas(df), subject)):
        df, subject = with_own_ids(df)
    reading = Reading.begin(df, subject, subjects, options)
    table = reading.table
    moments = read_moments(table, lower), read_moments(table, upper)
    known = moments[int(is_blank(table.column(lower)).all())]
    starts = None if start is None else read_setting(table, start, "start", known.zone)
    reading.axis = axis = TimeAxis.read(table, known, options, first=starts)
    low, high = (axis.measure(own, table.subject) for own in moments)
    entry = np.zeros(len(low)) if start is None else axis.setting(table, start, "start")
    low, high = np.where(low == -np.inf, np.nan, low), np.where(high == np.inf, np.nan, high)
    check_times(table, entry, "start")
    check_times(table, low, lower, needed=np.isnan(high))
    check_times(table, high, upper, needed=False)
    entry, low, high = unified(
        both := [entry, np.where(np.isnan(low), entry, low), high], np.concatenate(both), axis.slack
    )
    high = _with_status(table, event, options.get("censored"), low, high)
    _check_bounds(table, entry, low, high)
    reading.events = (UNNAMED_EVENT,)
    rows = windows_of(table.subject, entry, np.fmax(low, high), np.arange(len(low)))
    fields = reading.finish(rows, (lower, upper))
    record = fields["rows"].covariate_row
    entry, low, high = entry[record], low[record], high[record]
    times = np.column_stack([entry, np.where((low > entry) & (low != high), low, np.nan), high])
    who, column = np.nonzero(np.isfinite(times))
    labels, seen = ("before", "after"), (who, times[who, column], (column == 2).astype(np.int32))
    return fields | {"seen": Visits(*seen, labels, {}, labels[1:], low == high, are_bounds=True)}
