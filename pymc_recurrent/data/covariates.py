"""Covariates, kept as the user gave them and read only when a model uses them."""

from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import (
    comparable,
    has_decimal_comma,
    look_of,
    read_labels,
    read_numbers,
)
from pymc_recurrent.data.problems import DataError, Problems, show, suggestion
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes, timeline_key


@dataclass(frozen=True, eq=False)
class Covariates:
    """A table that `Rows.record` points into.

    Attributes
    ----------
    frame : pandas.DataFrame
    subject_column : str
        What the user calls the subject's id.
    unclear : dict
        Columns of an event log that change within a subject, each with one such subject.
    later : Rows, optional
        The records that hold from the end of a subject's own rows onwards.
    """

    frame: pd.DataFrame
    subject_column: str = "id"
    unclear: dict[str, int] = field(default_factory=dict)
    later: Rows | None = None

    def continued(self, rows: Rows, end: np.ndarray) -> Rows:
        """Add event-free rows from each subject's last stop to its `end`, one for each value."""
        tail = rows[rows.last]
        tail = replace(tail, start=tail.stop, stop=end, event=np.full_like(tail.event, NO_EVENT))
        if (later := self.later) is not None:
            later = later[
                (later.start >= tail.start[later.subject]) & (later.start < end[later.subject])
            ]
            inside = later.start > tail.start[later.subject]
            tail = tail.cut(later.subject[inside], later.start[inside], NO_EVENT)
            begins = timeline_key(tail.subject, tail.start)
            tail.record[np.searchsorted(begins, timeline_key(later.subject, later.start))] = (
                later.record
            )
        both = Rows(
            *(np.append(getattr(rows, f.name), getattr(tail, f.name)) for f in fields(rows))
        )
        return both[np.argsort(both.subject, kind="stable")]

    def column(self, name: str, subjects: np.ndarray) -> pd.Series:
        """Take a column that a model or a summary asks for."""
        if name not in self.frame:
            raise DataError(
                f"The data have no covariate {name!r}. {suggestion(name, self.frame.columns)}"
            )
        if name in self.unclear:
            raise DataError(
                f"Subject {show(subjects[self.unclear[name]])} has several values of {name!r}, "
                "and its table does not say when each one held. Add them with "
                "with_measurements(), or use EventData.from_intervals. For an effect that differs "
                "between transitions, give each Clock its own coefficient of one plain column."
            )
        return self.frame[name]

    def numbers(self, name: str, rows: Rows, subjects: np.ndarray) -> np.ndarray:
        """Read a column as numbers, one for each record. Missing ones are NaN."""
        column = self.column(name, subjects)
        values, is_text = read_numbers(column)
        if is_text.any():
            problems = Problems(subjects)
            problems.add(
                "text used as a number",
                is_text[rows.record],
                rows.subject,
                lambda i: f"has {show(column.iloc[rows.record[i]])}, not a number, in {name!r}",
                "Read the file with decimal=',' or thousands=',', whichever the comma marks."
                if has_decimal_comma(column[is_text].iloc[0])
                else f"For text labels use effect[pr.index({name!r})], or recode them as numbers.",
            )
            problems.raise_if_any()
        return values

    def labels(self, name: str, rows: Rows, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Read a column as a code for each row, and the labels. Missing ones are -1."""
        column = self.column(name, subjects)
        codes, labels = read_labels(column)
        codes = codes[rows.record]
        if labels.dtype.kind == "U" and column.dtype != "category":
            _, first, look = np.unique(
                list(map(look_of, labels)), return_index=True, return_inverse=True
            )
            twin, problems = np.append(first[look], -1)[codes], Problems(subjects)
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
            result |= changes(comparable(column)[rows.record])
        return result
