"""What is known of each subject beyond its rows: its history at entry, and its planned end."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import comparable, distinct, is_blank, look_of, read_numbers
from pymc_recurrent.data.problems import DataError
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.times import TimeAxis

RESTART = "start"
"""The value of `last_event` for clocks that start afresh at entry."""

COLUMN_OPTIONS = ("last_event", "prior_events", "follow_up")
"""The options that can also be given as a column of the same name."""

COUNT_PREFIX = "prior_events:"
"""The prefix of a column that holds one event's count at entry."""

# Marks a count at entry that a `prior_events` column does not give.
UNREAD = -1


@dataclass(frozen=True, eq=False)
class Enrolment:
    """What is known of each subject beyond its rows.

    Attributes
    ----------
    last_event, follow_up : ndarray of float
        NaN where not given.
    restarted : ndarray of bool
        ``last_event="start"``: all clocks start afresh at entry, and no event is implied.
    index_event : ndarray of str
        The name of an event at entry, which is history and is not scored. Empty if there is none.
    prior_events : dict
        Counts at entry by event name, or under None where no event was named. They leave out the
        index event. They are `UNREAD` where a ``prior_events`` column has no usable count.
    planned_end : ndarray of bool
        The last row runs to an ``end=``, which an absorbing event may have cut short.
    exploded : ndarray of bool
        Simulation stopped at its limit on events, so the path is incomplete.
    """

    last_event: np.ndarray
    follow_up: np.ndarray
    restarted: np.ndarray
    index_event: np.ndarray
    prior_events: dict[str | None, np.ndarray]
    planned_end: np.ndarray
    exploded: np.ndarray

    def take(self, kept: np.ndarray) -> "Enrolment":
        """Keep the subjects at some positions."""
        known: dict[str, Any] = {
            name: {key: y[kept] for key, y in x.items()} if isinstance(x, dict) else x[kept]
            for name, x in vars(self).items()
        }
        return Enrolment(**known)


def read_enrolment(
    table: Table,
    rows: Rows,
    axis: TimeAxis,
    options: Mapping[str, Any],
    index_event: np.ndarray,
    planned_end: np.ndarray | bool,
) -> Enrolment:
    """Read history at entry and follow-up from the options, or from columns of the same names."""
    size, entry = len(table.subjects), rows.start[rows.first]
    options = _named_columns(table, rows, axis, options) | dict(options)
    last_event, restarted = _last_event(table, rows, axis, options.get("last_event"))
    given = options.get("prior_events")
    counted = {} if given is None else given if isinstance(given, Mapping) else {None: given}
    blank = np.where(entry > 0, UNREAD, 0) if isinstance(given, _Found) else np.nan
    counts = {event: _counts(table, rows, n, blank) for event, n in counted.items()}
    if "prior_events" not in options and table.has("prior_events"):
        # The column holds no valid counts. It may be an unrelated covariate or a mistake, so it is
        # refused only by a process that reads counts.
        counts = {None: np.full(size, UNREAD)}
    return Enrolment(
        last_event=np.where(index_event != "", entry, last_event),
        follow_up=_follow_up(table, rows, axis, options.get("follow_up")),
        restarted=restarted,
        index_event=index_event,
        prior_events=counts,
        planned_end=np.broadcast_to(planned_end, size),
        exploded=np.zeros(size, bool),
    )


class _Found(dict[str | None, str]):
    """Columns of counts that were found by name, not passed. A blank cell means "not given"."""


def _named_columns(
    table: Table, rows: Rows, axis: TimeAxis, options: Mapping[str, Any]
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in table.frame:
        option = option_named(name)
        if option is None or option in options or not holds_option(table, rows, axis, name):
            continue
        if option == "prior_events":
            found.setdefault(option, _Found())[name.partition(":")[2] or None] = name
        else:
            found[option] = name
    return found


def option_named(column: Any) -> str | None:
    """Give the option that a column's name stands for, if any."""
    if isinstance(column, str) and column.startswith(COUNT_PREFIX):
        return "prior_events"
    return column if column in COLUMN_OPTIONS else None


def holds_option(table: Table, rows: Rows, axis: TimeAxis, name: str) -> bool:
    """Tell whether a column's values are valid for the option that has its name.

    If they are not, the name is a coincidence and the column is only a covariate.
    """
    column, trial = table.frame[name], table.with_column(name, table.frame[name])
    given = ~is_blank(column)[rows.covariate_row]
    if not given.any() or any(isinstance(x, bool) for x in distinct(column.dropna()[:1])[1]):
        return False
    differs = changes(comparable(column)[rows.covariate_row][given]) & ~changes(rows.subject[given])
    try:
        if name == "last_event":
            _last_event(trial, rows, axis, name)
        elif name == "follow_up":
            if _is_observed_time(_follow_up(trial, rows, axis, name), rows):
                return False
        else:
            _counts(trial, rows, name, 0)
            # A count may rise by 1 after each event. Its first value is the count at entry.
            rise = np.diff(read_numbers(column)[0][rows.covariate_row][given], prepend=0)
            differs &= (rise != 1) | (np.roll(rows.event, 1)[given] == NO_EVENT)
        trial.problems.raise_if_any()
    except DataError:
        return False
    return not differs.any()


def _is_observed_time(times: np.ndarray, rows: Rows) -> bool:
    """Tell whether `times` are just each subject's last stop, perhaps in another unit."""
    end = rows.stop[rows.last]
    given = np.isfinite(times) & (end > 0)
    ratio = times[given] / end[given]
    scale = ratio[0] if len(np.unique(end[given])) > 2 and ratio[0] > 2 else 1
    return np.allclose(ratio, scale, rtol=1e-9 if scale == 1 else 1e-2, atol=0)


def _last_event(
    table: Table, rows: Rows, axis: TimeAxis, given: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Give when each subject's clocks last restarted, and mark those that do so at entry."""
    entry, first = rows.start[rows.first], rows.covariate_row[rows.first]
    times, restarted = np.full(len(entry), np.nan), np.zeros(len(entry), bool)
    if isinstance(given, str) and given == RESTART:
        return entry, ~restarted
    if isinstance(given, str) and table.has(given):
        column = table.column(given)
        if column.dtype.kind not in "fiumM":
            codes, cells = distinct(column)
            word = np.array([look_of(cell) == RESTART for cell in cells])[codes]
            restarted = word[first]
            table = table.with_column(given, column.astype(object).mask(word), shared=True)
        times = axis.setting(table, given, "last_event")[first]
    elif given is not None:
        times = axis.setting(table, given, "last_event")[first]
        if not isinstance(given, str):
            # A single positive time applies only to subjects who enter after time 0.
            times = np.where((entry == 0) & (times > 0), 0.0, times)
    # With inclusive rows, an event happens at the end of its step, such as its day.
    times = np.where(
        (times != 0) & (times < entry), np.minimum(times + axis.last_step, entry), times
    )
    times = np.where(restarted | axis.same_time(times, entry), entry, times)
    table.problems.add(
        "last_event after entry",
        (times > entry) | np.isinf(times),
        None,
        lambda i: f"has last_event {times[i]}, but enters at {entry[i]}",
        'Give a finite time at or before entry, or last_event="start".',
    )
    return np.where(np.isnan(times) & (entry == 0), 0.0, times), restarted


def _follow_up(table: Table, rows: Rows, axis: TimeAxis, given: Any) -> np.ndarray:
    end = rows.stop[rows.last]
    if given is None:
        return np.full(len(end), np.nan)
    times = table.per_subject(axis.setting(table, given, "follow_up"), str(given))
    table.problems.add(
        "follow_up before the last row",
        (times < end * (1 - 1e-12)) | np.isinf(times),
        None,
        lambda i: f"has follow_up {times[i]}, but is observed until {end[i]}",
        "Give the planned end of observation: a finite time at or after the last stop.",
    )
    return times


def _counts(table: Table, rows: Rows, given: Any, blank: Any) -> np.ndarray:
    if isinstance(given, str):
        cells = table.column(given).iloc[rows.covariate_row[rows.first]]
    else:
        cells = pd.Series(given, index=range(len(rows.first)))
    counts = np.where(empty := is_blank(cells), blank, read_numbers(cells)[0])
    whole = np.isfinite(counts) & (empty | (counts >= 0)) & (counts == np.round(counts))
    table.problems.add(
        "invalid prior_events",
        ~whole,
        None,
        lambda i: f"has prior_events {cells.iloc[i]}",
        "Give a whole number, 0 or more.",
    )
    return np.where(whole, counts, 0).astype(np.int64)
