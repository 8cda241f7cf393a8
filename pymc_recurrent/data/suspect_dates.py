"""Refuse dates that are written as numbers, and placeholder dates such as 9999-12-31."""

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import tidy
from pymc_recurrent.data.problems import DataError
from pymc_recurrent.data.raw_times import Moments
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.units import DAY, HOUR, YEAR, length_of

# The ends of the range of dates in common software, and what people type for "unknown".
_PLACEHOLDERS = np.array(
    [
        *("1000-01-01", "1111-11-11", "1582-10-14", "1601-01-01", "1677-09-21", "1677-09-22"),
        *("1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01"),
        *("1904-01-01", "2079-06-06", "2222-02-02", "2222-02-22", "2222-12-31", "2262-04-11"),
        *("4712-12-31", "8888-08-08", "8888-12-31"),
        *(f"{c}99-{day}" for c in range(20, 90) for day in ("01-01", "09-09", "12-31")),
        *(f"{c}00-{day}" for c in range(21, 90) for day in ("01-01", "12-31")),
    ],
    "M8[D]",
)
# Day 0 of SAS, Stata, R and Unix. People were also born on these days.
_EPOCHS = np.array(["1960-01-01", "1969-12-31", "1970-01-01"], "M8[D]")
_FAR = np.timedelta64(25 * 365, "D")

LIFETIME = 110
"""Numbers under this many years are elapsed times, not dates, unless the origin suggests so."""

# Serial date formats, each as the year of its epoch and its number of ticks in a year.
_COUNTS = [(year, 365.25) for year in (1900, 1904, 1960, 1970)] + [
    (year, YEAR / tick) for year in (1960, 1970) for tick in (1e9, 1e6, 1e3, 1)
]


def note_placeholders(table: Table, origin: Moments | None) -> None:
    """Reject the table's dates that are placeholders for "still open" or "unknown"."""
    days = {source: dates.astype("M8[D]") for source, dates in table.dates.items()}
    seen = {source: pd.unique(own.view(np.int64)).view("M8[D]") for source, own in days.items()}
    real, zero = {source: _real(own) for source, own in seen.items()}, origin and origin.source
    if origin is not None and origin.kind == "M":
        real.setdefault(origin.source, _real(origin.values.astype("M8[D]")))
    for source, own in seen.items():
        if source == "as origin=":
            continue
        # The origin may be a date of birth, so it does not widen the other columns' range.
        others = [x for name, x in real.items() if name != zero or source == zero]
        around = np.concatenate(others)
        around = around if around.size else np.concatenate([*real.values()])
        suspect = np.isin(own, _PLACEHOLDERS)
        if source != zero or len(real[source]) > 2:
            suspect |= np.isin(own, _EPOCHS)
        found = _impossible(own)
        if around.size and np.datetime64("1990") < around.max() < np.datetime64("2075"):
            found |= suspect & ((own < around.min() - _FAR) | (own > around.max() + _FAR))
        if found.any():
            table.reject(
                "placeholder date",
                np.isin(days[source], own[found]),
                lambda i, s=source: f"has {days[s][i]} {s}, which looks like a placeholder",  # type: ignore[misc]
                "Put the real date in its place: for a record that is still open, the day on which "
                "the data were taken. If it is real, give the times as durations or numbers.",
            )


def _real(days: np.ndarray) -> np.ndarray:
    return days[~(np.isnat(days) | _impossible(days) | np.isin(days, [*_PLACEHOLDERS, *_EPOCHS]))]


def _impossible(days: np.ndarray) -> np.ndarray:
    return (days >= np.datetime64("9000")) | (days <= np.datetime64("0001-01-01"))


def _given(moments: Moments) -> np.ndarray:
    """Give the numbers that could be dates. 0, 99991231 and 99999999 may mean "no date"."""
    values = moments.values + float(moments.base)
    return values[(values > 0) & (values != 99991231) & (values != 99999999)]


def refuse_packed_dates(moments: Moments, unit: str | None) -> None:
    """Refuse numbers that are all dates without their dashes, such as 20230125."""
    length, values = length_of(unit), moments.values
    if (unit is not None and (length or 0) < HOUR) or (values < 190000).any():
        return
    values = _given(moments)
    if not values.size or values.max() > 1e14 or (values % 1).any():
        return
    text = pd.Series(pd.unique(values[:1000]).astype(np.int64)).astype(str)
    # One or two numbers can fit the extra formats by chance, so those need more evidence.
    sure = len(text) > 2 or (length or 0) >= DAY
    forms = {"%Y%m%d": 8, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
    for form, width in (forms | {"%d%m%Y": 8, "%m%d%Y": 8, "%Y%m": 6} if sure else forms).items():
        digits = text.str.zfill(width)
        dates = pd.to_datetime(digits, format=form, errors="coerce")
        if ((dates.dt.strftime(form) == digits) & dates.dt.year.between(1900, 2099)).all():
            raise DataError(
                f"The number {text[0]} {moments.source} looks like a date. Convert such dates "
                f"first, with pandas.to_datetime(column.astype(str), format={form!r}). If they are "
                'plain numbers, name their unit, such as unit="s" or unit="cycles".'
            )


def refuse_days_of_a_spreadsheet(moments: Moments, unit: str | None) -> None:
    """Refuse days that have no origin and all lie in the range of a spreadsheet's serial dates."""
    if length_of(unit) != DAY:
        return
    years = moments.values[np.isfinite(moments.values)] / 365.25
    if years.size and years.min() >= LIFETIME and years.max() <= 200:
        raise DataError(
            f"The days {moments.source} are all over {LIFETIME} years, so they look like a "
            "spreadsheet's dates. Say when time 0 is with origin=, a number or a column. If they "
            "are days since time 0, pass origin=0."
        )


def refuse_serial_dates(moments: Moments, origin: Moments, unit: str | None, years: float) -> None:
    """Refuse numeric times that could be serial dates, when the origin is a date.

    Numbers that amount to less than `years` years in the data's unit are taken for elapsed time.
    """
    values, length = _given(moments), length_of(unit)
    dates = origin.values[~np.isnat(origin.values)]
    if not (values.size and dates.size):
        return
    least, most = values.min(), values.max()
    first = 1970 + dates.min().astype("M8[Y]").astype(int)
    counts = [*_COUNTS, (0, 1)] if length == YEAR else _COUNTS
    fits = any(
        max(first - 10, zero + 5) <= zero + least / rate and zero + most / rate <= 2100
        for zero, rate in counts
    )
    if length is None or (fits and least * float(length) >= years * YEAR):
        raise DataError(
            f"Time 0 is a date, but the number {tidy(least)} {moments.source} is not, so the "
            "origin would be ignored. If such numbers are dates, convert them, for a spreadsheet "
            'with pandas.to_datetime(column, unit="D", origin="1899-12-30"). If they are times '
            "since the origin, leave out origin=, or convert them with pandas.to_timedelta and "
            "pass unit=."
        )
