"""Turn numbers, dates and durations into times on each subject's own axis."""

import datetime as dt
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import as_number, distinct, has_decimal_comma, read_numbers
from pymc_recurrent.data.problems import DataError, show
from pymc_recurrent.data.rows import same_time
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.units import required_length, same_unit

# Dates that can be read only one way: with the year first, or with the month's name.
CLEAR_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[- ]?[A-Za-z]{3,9}[- ]?\d{4})([T ]\d\d:\d\d.*)?"
)
OTHER_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}.*")
REMEDIES = {
    "ambiguous date": "Day and month could be in either order. Convert the column first, with "
    "pandas.to_datetime(..., format=...), or write ISO dates such as 2021-04-03.",
    "decimal comma": "A comma can mark decimals or thousands. Read the file with decimal=',' "
    "or thousands=','.",
    "unreadable time": "Use numbers, dates or durations, and one kind throughout a column.",
}


@dataclass(frozen=True)
class Moments:
    """Floats, datetime64 or timedelta64. Dates that had a `zone` are held in UTC."""

    values: np.ndarray
    zone: Any = None

    @property
    def are_dates(self) -> bool:
        """Whether these need an origin."""
        return self.values.dtype.kind == "M"


def _read_cell(cell: Any) -> Any:
    if isinstance(cell, dt.date | np.datetime64) or CLEAR_DATE.fullmatch(str(cell)):
        return pd.to_datetime(cell, errors="coerce")
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return pd.Timedelta(cell)
    return as_number(cell)


def _kind(moment: Any) -> str:
    if pd.isna(moment):
        return ""
    if isinstance(moment, pd.Timestamp):
        return "date" if moment.tz is None else "instant"
    return "duration" if isinstance(moment, pd.Timedelta) else "number"


def _fault(cell: Any) -> str:
    if has_decimal_comma(cell):
        return "decimal comma"
    other = OTHER_DATE.fullmatch(str(cell)) and not CLEAR_DATE.fullmatch(str(cell))
    return "ambiguous date" if other else "unreadable time"


def _from_pandas(column: pd.Series) -> Moments:
    if column.dtype.kind == "m":
        return Moments(column.to_numpy("timedelta64[us]"))
    zone = column.dt.tz
    naive = column if zone is None else column.dt.tz_convert(None)
    return Moments(naive.to_numpy("datetime64[us]"), zone)


def read_moments(table: Table, name: Any) -> Moments:
    """Read a column of times. Cells that cannot be read are noted in the table's problems."""
    column = table.column(name)
    if column.dtype == np.float32:
        # Through its shortest decimal, so that 0.1 is the 0.1 of the other columns.
        return Moments(column.to_numpy().astype(str).astype(np.float64))
    if pd.api.types.is_numeric_dtype(column.dtype):
        return Moments(read_numbers(column)[0])
    if column.dtype.kind in "mM" and not isinstance(column.dtype, pd.ArrowDtype):
        return _from_pandas(column)
    codes, cells = distinct(column)
    moments = [_read_cell(cell) for cell in cells]
    kinds = [_kind(moment) for moment in moments]
    kind = max(sorted(set(kinds) - {""}), key=kinds.count, default="number")
    faults = np.array(
        ["" if k == kind or c is None else _fault(c) for c, k in zip(cells, kinds, strict=True)]
    )
    for fault, remedy in REMEDIES.items():
        table.reject(
            fault,
            (faults == fault)[codes],
            lambda i: f"has {show(cells[codes[i]])} in column {name!r}",
            remedy,
        )
    kept = [moment if k == kind else None for moment, k in zip(moments, kinds, strict=True)]
    if kind == "number":
        return Moments(np.array(kept, np.float64)[codes])
    if kind == "duration":
        return _from_pandas(pd.Series(pd.to_timedelta(kept)[codes]))
    dates = _from_pandas(pd.Series(pd.to_datetime(kept, utc=kind == "instant")[codes]))
    zones = {moment.tz for moment in kept if moment is not None}
    return replace(dates, zone=zones.pop()) if len(zones) == 1 else dates


def read_setting(table: Table, value: Any, zone: Any = None) -> Moments:
    """Read an argument that is one time or the name of a column, as a value for each row.

    One date without a time zone is taken to be local time in `zone`.
    """
    moment = _read_cell(value)
    if isinstance(value, str) and (value in table.frame or not _kind(moment)):
        return read_moments(table, value)
    if _kind(moment) == "date" and zone is not None:
        moment = moment.tz_localize(zone)
    one = Moments(np.array([moment])) if isinstance(moment, float) else None
    one = one or _from_pandas(pd.Series([moment]))
    return Moments(np.repeat(one.values, len(table.frame)), one.zone)


@dataclass(frozen=True)
class TimeAxis:
    """The unit of time, and each subject's time 0."""

    unit: str | None = None
    origin: Moments | None = None

    @classmethod
    def read(cls, table: Table, times: Moments, unit: str | None, origin: Any) -> "TimeAxis":
        """Take time 0 from the argument `origin`, for a table whose times are like `times`."""
        if origin is None:
            return cls(unit)
        given = read_setting(table, origin, times.zone)
        if given.values.dtype.kind != times.values.dtype.kind and not given.are_dates:
            raise DataError("`origin` must be of the same kind as the times: a date for dates.")
        return cls(unit, Moments(table.per_subject(given.values, str(origin)), given.zone))

    @classmethod
    def from_first(cls, table: Table, starts: Moments, unit: str | None) -> "TimeAxis":
        """Put time 0 at each subject's first start, if the starts are dates."""
        if not starts.are_dates:
            return cls(unit)
        first = pd.Series(starts.values).groupby(table.subject).min()
        return cls(unit, Moments(first.reindex(range(len(table.subjects))).to_numpy(), starts.zone))

    def measure(self, moments: Moments, subject: np.ndarray) -> np.ndarray:
        """Express moments as floats on their subjects' axes."""
        values, origin = moments.values, self.origin
        if moments.are_dates:
            if origin is None or not origin.are_dates:
                raise DataError(
                    "The times are dates, so say when time 0 is: origin= takes a date, "
                    "or the name of a column with each subject's date."
                )
            if (moments.zone is None) != (origin.zone is None):
                raise DataError(
                    "Some dates have a time zone and others have none. "
                    "Give all of them one, with Series.dt.tz_localize."
                )
        if origin is not None and origin.values.dtype.kind == values.dtype.kind:
            values = values - origin.values[subject]
        if values.dtype.kind != "m":
            return values
        return values / np.timedelta64(1, "us") * 1000 / required_length(self.unit)

    def has_unit_of(self, other: "TimeAxis") -> bool:
        """Tell whether times on two axes can be compared. An axis with no unit fits any."""
        return self.unit is None or other.unit is None or same_unit(self.unit, other.unit)

    def same_time(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Compare times up to rounding."""
        return same_time(a, b)

    def setting(self, table: Table, value: Any, *, is_end: bool = False) -> np.ndarray:
        """Measure an argument that is one time or the name of a column, for each row."""
        zone = None if self.origin is None else self.origin.zone
        return self.measure(read_setting(table, value, zone), table.subject)


def check_times(table: Table, times: np.ndarray, name: Any, needed: Any = True) -> None:
    """Refuse times that are missing where `needed`, infinite or negative."""
    table.reject(
        "missing time",
        np.isnan(times) & needed & ~table.unreadable,
        lambda i: f"has a missing time in column {name!r}, or no origin to measure it from",
        "Fill it in, or delete the row.",
    )
    table.reject(
        "infinite time",
        np.isinf(times),
        lambda i: f"has an infinite time in column {name!r}",
        "Give the time at which observation ended.",
    )
    table.reject(
        "negative time",
        (times < 0) & np.isfinite(times),
        lambda i: f"has the negative time {times[i]} in column {name!r}",
        "Correct it, or move time 0 with origin=.",
    )


def as_times(times: Any, name: str) -> np.ndarray:
    """Read one time or several, at which a result is wanted."""
    values = np.atleast_1d(np.asarray(times))
    if values.dtype.kind not in "iuf" or values.ndim != 1 or not values.size:
        raise TypeError(
            f"{name} must be a number or a list of numbers, in the data's unit of time."
        )
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative.")
    return values
