"""Covariates, kept as the user gave them and read only when a model uses them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import (
    comparable,
    has_decimal_comma,
    is_declared,
    look_alikes,
    read_levels,
    read_numbers,
    tidy,
    with_levels,
)
from pymc_recurrent.data.problems import DataError, Problems, show, suggestion
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes, timeline_key


@dataclass(frozen=True, eq=False)
class Covariates:
    """The covariate table. `Rows.covariate_row` is a position in it.

    Attributes
    ----------
    frame : pandas.DataFrame
    subject_column : str
        The name of the user's column of subject ids.
    unclear : dict
        Columns that no model may read, because it is not known when their values held. Each maps
        to its error message.
    later : Rows, optional
        Rows after the end of each subject's observation, with the records that hold then.
    measured : dict
        For each measured column, the time of each record's measurement. -inf for a baseline value.
    undecided : dict
        For each column, a mask of the records that were measured after observation ended, where
        the user has not said whether the values were planned.
    planned : dict
        For each column, a mask of the records whose measurements were known in advance.
    id_parts : tuple
        The columns from which the ids were joined, if there were several.
    state_column, path_columns
        The user's names for the state column, and for all columns of times, events and states.
    """

    frame: pd.DataFrame
    subject_column: str = "id"
    unclear: dict[str, str] = field(default_factory=dict)
    later: Rows | None = None
    measured: dict[str, np.ndarray] = field(default_factory=dict)
    undecided: dict[str, np.ndarray] = field(default_factory=dict)
    planned: dict[str, np.ndarray] = field(default_factory=dict)
    id_parts: tuple[Any, ...] = ()
    state_column: Any = None
    path_columns: tuple[Any, ...] = ()

    def take(self, record: np.ndarray) -> Self:
        """Copy some records into a table of their own."""
        return replace(
            self,
            frame=self.frame.iloc[record].reset_index(drop=True),
            later=None,
            measured={name: times[record] for name, times in self.measured.items()},
            undecided={name: mask[record] for name, mask in self.undecided.items()},
            planned={name: mask[record] for name, mask in self.planned.items()},
        )

    def with_records(self, name: Any, record: np.ndarray) -> Self:
        """Fill one column, and what is noted of it, from other records."""

        def moved(notes: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            return notes | ({name: notes[name][record]} if name in notes else {})

        frame = self.frame.copy(deep=False)
        frame[name] = frame[name].iloc[record].reset_index(drop=True)
        return replace(
            self,
            frame=frame,
            measured=moved(self.measured),
            undecided=moved(self.undecided),
            planned=moved(self.planned),
        )

    def only_for(self, rows: Rows, later: Rows | None) -> tuple[Rows, Self]:
        """Keep one record for each of some rows, and of some `later` ones, and no others."""
        record = np.append(
            rows.covariate_row, rows.subject[:0] if later is None else later.covariate_row
        )
        place = np.arange(len(record), dtype=np.int32)
        later = None if later is None else replace(later, covariate_row=place[len(rows) :])
        return replace(rows, covariate_row=place[: len(rows)]), replace(
            self.take(record), later=later
        )

    def assign(self, name: str, value: Any) -> Self:
        """Set a column. It inherits what is noted of those that it reads, such as `measured`."""
        name = self.header(name)
        column = self.frame.assign(**{name: value})[name]
        is_number = callable(value) and pd.api.types.is_numeric_dtype(column.dtype)
        if name in self.frame and not (is_declared(column) or is_number):
            column = with_levels(column, self.frame[name])
        watched = {**self.unclear, **self.measured, **self.undecided} if callable(value) else {}
        sources = [other for other in watched if _needs(value, self.frame, other, column)]

        def passed_on(
            notes: Mapping[str, Any], merge: Callable[[list[Any]], Any]
        ) -> dict[str, Any]:
            inherited = [notes[other] for other in sources if other in notes]
            kept = {other: note for other, note in notes.items() if other != name}
            return kept | ({name: merge(inherited)} if inherited else {})

        return replace(
            self,
            frame=self.frame.assign(**{name: column}),
            unclear=passed_on(self.unclear, min),
            measured=passed_on(self.measured, np.maximum.reduce),
            undecided=passed_on(self.undecided, np.logical_or.reduce),
            planned=passed_on(self.planned, np.logical_and.reduce),
        )

    def header(self, name: Any) -> Any:
        """Give the header that equals `name` once stripped of spaces, or else `name` itself."""
        padded = [] if name in self.frame else [h for h in self.frame if tidy(h) == name]
        return padded[0] if len(padded) == 1 else name

    def continued(self, rows: Rows, end: np.ndarray) -> Rows:
        """Extend each subject to its `end` with event-free rows, split at later measurements."""
        tail = rows[rows.last]
        tail = replace(tail, start=tail.stop, stop=end, event=np.full_like(tail.event, NO_EVENT))
        if (later := self.later) is not None:
            later = later[
                (later.start >= tail.start[later.subject]) & (later.start < end[later.subject])
            ]
            inside = later.start > tail.start[later.subject]
            tail = tail.cut(later.subject[inside], later.start[inside], NO_EVENT)
            begins = timeline_key(tail.subject, tail.start)
            tail.covariate_row[
                np.searchsorted(begins, timeline_key(later.subject, later.start))
            ] = later.covariate_row
        both = Rows(
            *(np.append(getattr(rows, f.name), getattr(tail, f.name)) for f in fields(rows))
        )
        return both[np.argsort(both.subject, kind="stable")]

    def column(self, name: str, rows: Rows, subjects: np.ndarray) -> pd.Series:
        """Take a column, and refuse it if it is missing, unclear, or undecided in these rows."""
        if (name := self.header(name)) not in self.frame:
            raise DataError(
                f"The data have no covariate {name!r}. {suggestion(name, self.frame.columns)}"
            )
        if name in self.unclear:
            raise DataError(self.unclear[name])
        if name in self.undecided:
            problems = Problems(subjects)
            problems.add(
                "measurement after the end",
                self.undecided[name][rows.covariate_row],
                rows.subject,
                lambda i: (
                    f"has a value of {name!r} from time {rows.start[i]}, after its record ends"
                ),
                "If such values were known in advance, as a dosing schedule is, pass planned=True "
                "to with_measurements(). If not, pass planned=False to carry the last known value "
                "forward.",
            )
            problems.raise_if_any()
        return self.frame[name]

    def numbers(self, name: str, rows: Rows, subjects: np.ndarray) -> np.ndarray:
        """Read a column as numbers, one for each record. Missing ones are NaN."""
        column = self.column(name, rows, subjects)
        values, is_text = read_numbers(column)
        if is_text.any():
            problems = Problems(subjects)
            problems.add(
                "text used as a number",
                is_text[rows.covariate_row],
                rows.subject,
                lambda i: (
                    f"has {show(column.iloc[rows.covariate_row[i]])}, not a number, in {name!r}"
                ),
                "Read the file with decimal=',' or thousands=',', whichever the comma marks."
                if has_decimal_comma(column[is_text].iloc[0])
                else f"For text labels use effect[pr.index({name!r})], or recode them as numbers.",
            )
            problems.raise_if_any()
        return values

    def labels(self, name: str, rows: Rows, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Read a column as a code for each row, and the labels. Missing ones are -1."""
        column = self.column(name, rows, subjects)
        codes, labels = read_levels(column)
        codes = codes[rows.covariate_row]
        if labels.dtype.kind == "U" and not is_declared(column):
            twin, problems = np.append(look_alikes(labels), -1)[codes], Problems(subjects)
            problems.add(
                "labels that look alike",
                twin != codes,
                rows.subject,
                lambda i: (
                    f"has {name} {show(labels[codes[i]])}, but others have {show(labels[twin[i]])}"
                ),
                "If they are one label, spell them alike. If they differ, make the column a "
                "pandas categorical.",
            )
            problems.raise_if_any()
        return codes, labels

    def breaks(self, rows: Rows) -> np.ndarray:
        """Mark the rows in which any covariate differs from the row before."""
        result = np.zeros(len(rows), bool)
        for _, column in self.frame.items():
            result |= changes(comparable(column)[rows.covariate_row])
        return result


def _needs(function: Callable[..., Any], frame: pd.DataFrame, name: str, result: pd.Series) -> bool:
    """Tell whether a function of a table reads one of its columns."""
    try:
        without = frame.drop(columns=name).assign(result=function)["result"]
    except Exception:  # the user's function ran with the column, so it fails for lack of it
        return True
    return not without.astype(object).equals(result.astype(object))
