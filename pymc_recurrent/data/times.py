"""Turn numbers, dates and durations into times on each subject's own axis."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.problems import DataError
from pymc_recurrent.data.raw_times import Moments, read_one, read_setting
from pymc_recurrent.data.rounding import EPSILON, as_decimal
from pymc_recurrent.data.rows import Rows, same_time, timeline_key
from pymc_recurrent.data.suspect_dates import (
    LIFETIME,
    refuse_days_of_a_spreadsheet,
    refuse_packed_dates,
    refuse_serial_dates,
)
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.units import HOUR, required_length, same_unit


@dataclass(frozen=True)
class TimeAxis:
    """The unit of time, and each subject's time 0.

    Attributes
    ----------
    unit : str, optional
    origin : Moments, optional
    last_step : float
        The length of a step where inclusive rows run to the end of their last step. Otherwise 0.
    first_step : float
        1 where inclusive rows number their steps from 1, so that step k is (k - 1, k]. Otherwise 0.
    """

    unit: str | None = None
    origin: Moments | None = None
    last_step: float = 0.0
    first_step: float = 0.0

    @classmethod
    def read(
        cls, table: Table, times: Moments, options: Mapping[str, Any], first: Moments | None = None
    ) -> "TimeAxis":
        """Take time 0 from the option `origin`, or else from each subject's `first` date."""
        unit, given = options.get("unit"), options.get("origin")
        if given is not None:
            origin = read_setting(table, given, "origin", times.zone)
            if origin.kind not in (times.kind, "M"):
                raise DataError("`origin` must be of the same kind as the times: a date for dates.")
            origin = replace(origin, values=table.per_subject(origin.values, str(given)))
        elif first is not None and first.kind == "M":
            earliest = pd.Series(first.values).groupby(table.subject).min()
            values = earliest.reindex(range(len(table.subjects))).to_numpy()
            origin = Moments(values, first.zone)
        else:
            if times.kind == "f":
                refuse_days_of_a_spreadsheet(times, unit)
            return cls(unit)
        axis = cls(unit, origin)
        if origin.kind == "M" and times.kind == "f":
            refuse_packed_dates(times, unit)
            refuse_serial_dates(times, origin, unit, years=0)
        return axis

    def measure(self, moments: Moments, subject: np.ndarray) -> np.ndarray:
        """Convert raw times to floats in the unit, measured from each subject's origin."""
        origin = self.origin
        if moments.kind == "M":
            if origin is None or origin.kind != "M":
                raise DataError(
                    "The times are dates, so say when time 0 is: origin= takes a date, "
                    "or the name of a column with each subject's date."
                )
            if (moments.zone is None) != (origin.zone is None):
                raise DataError(
                    "Some dates have a time zone and others have none. "
                    "Give all of them one, with Series.dt.tz_localize."
                )
        elif moments.kind == "f":
            refuse_packed_dates(moments, self.unit)
            if origin is not None and origin.kind == "M":
                refuse_serial_dates(moments, origin, self.unit, LIFETIME)
        if origin is None or origin.kind != moments.kind:
            return self.length(moments)
        zero = origin.values[subject]
        if moments.kind != "f":
            return moments.nanoseconds(zero) / required_length(self.unit)
        elapsed = moments.values - zero + float(moments.base - origin.base)
        return as_decimal(elapsed, np.fmax(np.abs(moments.values), np.abs(zero)))

    def length(self, moments: Moments) -> np.ndarray:
        """Express numbers or durations in the unit."""
        if moments.kind == "f":
            return moments.values + float(moments.base)
        return moments.nanoseconds() / required_length(self.unit)

    def setting(self, table: Table, value: Any, option: str) -> np.ndarray:
        """Measure an argument that is one time or the name of a column, for each row."""
        origin = self.origin
        moments = read_setting(table, value, option, None if origin is None else origin.zone)
        is_end = option == "follow_up" and not (origin and origin.kind != moments.kind)
        times = self.measure(moments, table.subject) + self.last_step * is_end
        if option == "last_event" and moments.kind == "f" and not moments.base:
            # last_event=0 means no earlier event, whatever the origin.
            return np.where(moments.values == 0, 0.0, times)
        return times

    @cached_property
    def slack(self) -> float:
        """A bound on the rounding error from subtracting the origin."""
        if self.origin is None or self.origin.kind != "f":
            return 0.0
        values = self.origin.values
        return min(2 * EPSILON * np.abs(values[np.isfinite(values)]).max(initial=0), 0.25)

    def same_time(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Compare times up to rounding."""
        return same_time(a, b) | (np.abs(a - b) <= self.slack)

    def snapped(self, rows: Rows, subject: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Move each time onto the start or the stop of a row, if they differ only by rounding."""
        for ends in (rows.start, rows.stop):
            row = np.searchsorted(timeline_key(rows.subject, ends), timeline_key(subject, time))
            for near in (np.minimum(row, len(rows) - 1), row - 1):
                close = (rows.subject[near] == subject) & self.same_time(time, ends[near])
                time = np.where(close, ends[near], time)
        return time

    def of_subjects(self, kept: np.ndarray) -> "TimeAxis":
        """Keep the origins of the subjects at some positions."""
        origin = self.origin
        return (
            self
            if origin is None
            else replace(self, origin=replace(origin, values=origin.values[kept]))
        )

    def _one(self, value: Any, name: str) -> Moments:
        """Read an argument that is a number, a date or a duration."""
        moments = read_one(value, name, None if self.origin is None else self.origin.zone)
        if moments.kind != "f" and self.unit is None:
            raise DataError(f"The data have no unit of time, so {name} must be a number.")
        return moments

    def moment(self, value: Any, size: int, name: str) -> np.ndarray:
        """Put one time or date on the clock of each of `size` subjects."""
        moments = self._one(value, name)
        if moments.kind != "M":
            if moments.kind == "f" and self.is_dated:
                refuse_packed_dates(moments, self.unit)
                if isinstance(value, str):
                    raise DataError(f'Write {name} as a number, or as a date such as "1990-01-01".')
            if (time := self.length(moments).item()) < 0:
                raise ValueError(f"{name} cannot be negative.")
            return np.full(size, time)
        if not self.is_dated:
            raise DataError(f"The data were not read from dates, so {name} must be a number.")
        each = replace(moments, values=np.repeat(moments.values, size))
        return self.measure(each, np.arange(size)) + self.last_step

    def span(self, value: Any, name: str) -> float:
        """Express one number or duration in the unit."""
        moments = self._one(value, name)
        if moments.kind == "M" or (length := self.length(moments).item()) <= 0:
            raise ValueError(f"{name} is a length of time, above 0: a number or a duration.")
        return length

    def period(self, start: Any, end: Any, size: int) -> tuple[np.ndarray, float]:
        """Put a period's start on the clock of each of `size` subjects, and give its length.

        For inclusive rows, it includes the whole of its first and its last day.
        """
        if self.origin is not None and any(
            self._one(x, "between").kind != "M" for x in (start, end)
        ):
            raise DataError(
                "Each subject has its own time 0, so between= needs dates, and data that were read "
                "from dates. For a time after each record, pass horizon=."
            )
        begin, stop = (self.moment(x, size, "between") for x in (start, end))
        begin = begin - self.last_step * self.is_dated
        return begin, float(f"{stop[0] - begin[0]:.13g}")

    def spans(self, values: Any, name: str) -> np.ndarray:
        """Express one or several numbers or durations in the unit."""
        if np.asarray(values).dtype.kind in "iuf":
            return as_times(values, name)
        return np.array([self.span(x, name) for x in (values if np.ndim(values) else [values])])

    @property
    def is_dated(self) -> bool:
        """Each subject's time 0 is a date."""
        return self.origin is not None and self.origin.kind == "M"

    def dates(self, subject: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Put times of some subjects on the calendar, in local time, if they have dates."""
        if self.origin is None or not self.is_dated:
            return time
        since = np.round(time * (required_length(self.unit) / 1000)).astype("m8[us]")
        dates = self.origin.values[subject].astype("M8[us]") + since
        if required_length(self.unit) >= HOUR:
            # Drop the rounding error of the division by the unit.
            dates = (dates + np.timedelta64(500, "us")).astype("M8[ms]").astype("M8[us]")
        return replace(self.origin, values=dates).local()

    def has_unit_of(self, other: "TimeAxis") -> bool:
        """Tell whether times on two axes can be compared. An axis with no unit fits any."""
        return self.unit is None or other.unit is None or same_unit(self.unit, other.unit)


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
        (times < 0) & ~table.unreadable,
        lambda i: f"has the negative time {times[i]} in column {name!r}",
        "Correct it, or move time 0 with origin=.",
    )


def as_since(since: Any, times: np.ndarray) -> float:
    """Read the time from which a curve runs, to be given at some `times`."""
    if np.ndim(since):
        raise TypeError("since is one time. Call this once for each.")
    since = float(as_times(since, "since")[0])
    if times.min() < since:
        raise ValueError(
            f"times are on the study's clock, so none can be before since={since:g}. For a time t "
            f"after it, pass {since:g} + t."
        )
    return since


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
