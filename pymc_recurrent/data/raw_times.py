"""Read times as the user gave them: numbers, dates or durations, at full resolution."""

import datetime as dt
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import as_number, distinct, has_decimal_comma, read_numbers, tidy
from pymc_recurrent.data.problems import DataError, show
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.units import length_of

# Dates that can be read only one way: with the year first, or with the month's name.
CLEAR_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[- ]?[A-Za-z]{3,9},?[- ]?\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4})"
    r"([T ]\d\d?:\d\d.*)?"
)
OTHER_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}.*")
DURATION = re.compile(r"-?\d+ days?,?( \+?\d\d?:\d\d:\d\d(\.\d+)?)?")
REMEDIES = {
    "ambiguous date": "That form of date is ambiguous. Day and month could be in either order. "
    "Convert it first, with pandas.to_datetime(..., format=...), or write ISO dates such as "
    "2021-04-03.",
    "decimal comma": "A comma can mark decimals or thousands. Read the file with decimal=',' "
    "or thousands=','.",
    "unreadable time": "Use numbers, dates or durations, and one kind throughout a column.",
}


@dataclass(frozen=True)
class Moments:
    """Times as the user gave them.

    Attributes
    ----------
    values : ndarray
        Floats, datetime64 or timedelta64. Dates that had a `zone` are held in UTC.
    base : int
        The offset that was subtracted from integers too large for float64 to hold exactly.
    source : str
        The column or argument that they came from, as a phrase for error messages.
    """

    values: np.ndarray
    zone: Any = None
    base: int = 0
    source: str = ""

    @property
    def kind(self) -> str:
        """NumPy's letter: "f" for numbers, "M" for dates and "m" for durations."""
        return self.values.dtype.kind

    def local(self) -> np.ndarray:
        """Give the values as local times in their zone."""
        if self.zone is None:
            return self.values
        zoned = pd.DatetimeIndex(self.values, tz="UTC").tz_convert(self.zone)
        return zoned.tz_localize(None).to_numpy()

    def nanoseconds(self, origin: np.ndarray | None = None) -> np.ndarray:
        """Give the length of durations, or the time since `origin`, rounded only once."""
        seconds, rest = _seconds(self.values)
        missing = np.isnat(self.values)
        if origin is not None:
            before = _seconds(origin)
            seconds, rest, missing = (
                seconds - before[0],
                rest - before[1],
                missing | np.isnat(origin),
            )
        return np.where(missing, np.nan, seconds * 1e9 + rest)


def _seconds(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split into seconds and nanoseconds, since nanoseconds alone overflow in 292 years."""
    tick = np.timedelta64(1, np.datetime_data(values.dtype)[0]) // np.timedelta64(1, "ns")  # type: ignore[call-overload]
    seconds, rest = np.divmod(values.view(np.int64), 10**9 // tick)
    return seconds, rest * tick


def _read_cell(cell: Any) -> Any:
    try:
        if isinstance(cell, dt.date | np.datetime64) or CLEAR_DATE.fullmatch(str(cell)):
            return pd.Timestamp(cell)
        if isinstance(cell, dt.timedelta | np.timedelta64) or DURATION.fullmatch(str(cell)):
            return pd.Timedelta(cell)
    except ValueError:  # such as 30 February
        return np.nan
    is_whole = isinstance(cell, int) or (isinstance(cell, str) and cell.isdecimal())
    return int(cell) if is_whole else as_number(cell)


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


def _gather(moments: list[Any], kind: str) -> Moments:
    """Put times of one kind into an array. None marks a missing one."""
    given = [moment for moment in moments if moment is not None]
    if kind == "number":
        wide = given and all(isinstance(x, int) for x in given) and max(map(abs, given)) > 2**53
        base = min(given) if wide else 0
        return Moments(
            np.array([None if x is None else x - base for x in moments], float), base=base
        )
    span = pd.Timedelta if kind == "duration" else pd.Timestamp
    ticks = [None if moment is None else moment.to_numpy() for moment in moments]
    coarse = np.array(ticks, "m8[us]" if kind == "duration" else "M8[us]")
    fine = any(x.nanoseconds if span is pd.Timedelta else x.nanosecond for x in given)
    fits = np.abs(coarse[~np.isnat(coarse)].view(np.int64)).max(initial=0) < 2**63 // 1000
    values = np.array(ticks, coarse.dtype.char + "8[ns]") if fine and fits else coarse
    zones = {moment.tz for moment in given} if kind == "instant" else {None}
    return Moments(values, zones.pop() if len(zones) == 1 else dt.UTC)


def _read_column(table: Table, name: Any) -> Moments:
    column = table.column(name)
    if column.dtype.kind == "f" and column.dtype.itemsize == 4:
        # Widen through the shortest decimal, so that float32 0.1 equals float64 0.1.
        codes, values = pd.factorize(column.to_numpy(np.float32, na_value=np.nan))
        return Moments(np.append(values.astype(str).astype(np.float64), np.nan)[codes])
    if pd.api.types.is_numeric_dtype(column.dtype):
        numbers = read_numbers(column)[0]
        if column.dtype.kind not in "iu" or not (np.abs(numbers) >= 2**53).any():
            return Moments(numbers)
        return Moments(read_numbers(column - column.min())[0], base=int(column.min()))
    if column.dtype.kind in "mM" and not isinstance(column.dtype, pd.ArrowDtype):
        zone = getattr(column.dtype, "tz", None)
        return Moments((column if zone is None else column.dt.tz_convert(None)).to_numpy(), zone)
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
    found = _gather([x if k == kind else None for x, k in zip(moments, kinds, strict=True)], kind)
    return replace(found, values=found.values[codes])


def read_moments(table: Table, name: Any) -> Moments:
    """Read a column of times. Cells that cannot be read are noted in the table's problems."""
    if isinstance(name, list | tuple):
        raise DataError(
            f"Times must be in one column, not in {list(name)}. For a column for each kind of "
            "event, stack them: for each kind take the rows in which it happened, with the id, "
            "the time and the event's name, and join those with pandas.concat. Read that with "
            "from_events(log, subjects=df, end=...), where end names each subject's last time."
        )
    return _noted(table, replace(_read_column(table, name), source=f"in column {name!r}"))


def _gathered(moment: Any, zone: Any) -> Moments:
    if _kind(moment) == "date" and zone is not None:
        # Where clocks change at midnight, a day starts at its first instant.
        is_day = moment == moment.normalize()
        zoned = moment.tz_localize(
            zone, ambiguous=True if is_day else "NaT", nonexistent="shift_forward"
        )
        if pd.isna(zoned):
            raise DataError(f"The clocks in {zone} showed {moment} twice. Add its UTC offset.")
        moment = zoned
    return _gather([moment if _kind(moment) else None], _kind(moment) or "number")


def read_one(value: Any, option: str, zone: Any = None) -> Moments:
    """Read an argument that is one finite time. A date without a time zone is local in `zone`."""
    if isinstance(value, str) and value.strip()[:1].isdigit() and (length := length_of(value)):
        value = pd.Timedelta(microseconds=float(length / 1000))
    moment = (
        None
        if np.ndim(value)
        else _read_cell(value if isinstance(value, np.timedelta64) else tidy(value))
    )
    one = _gathered(moment, zone)
    if not np.isfinite(one.values).all():
        remedy = (
            REMEDIES["ambiguous date"]
            if _fault(value) == "ambiguous date"
            else 'Give one number, a date such as "2021-04-03", or a duration such as "90 days".'
        )
        raise DataError(f"Cannot read {option}={value!r}. {remedy}")
    return replace(one, source=f"as {option}=")


def read_setting(table: Table, value: Any, option: str, zone: Any = None) -> Moments:
    """Read an argument that is one time or the name of a column, as a value for each row.

    One date without a time zone is taken to be local time in `zone`.
    """
    is_text = isinstance(value, str)
    moment = _read_cell(value if isinstance(value, np.timedelta64) else tidy(value))
    if is_text and not table.has(value) and (fault := _fault(value)) == "ambiguous date":
        raise DataError(f"Cannot read {option}={value!r}. {REMEDIES[fault]}")
    if is_text and (table.has(value) or not _kind(moment)):
        return read_moments(table, value)
    one = _gathered(moment, zone)
    values = np.repeat(one.values, len(table.frame))
    return _noted(table, replace(one, values=values, source=f"as {option}="))


def _noted(table: Table, moments: Moments) -> Moments:
    if moments.kind == "M":
        table.dates[moments.source] = moments.local()
    return moments
