"""Covariates, kept as the user gave them and read only when a model uses them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import comparable, has_decimal_comma, read_labels, read_numbers
from pymc_recurrent.data.problems import DataError, Problems, show, suggestion
from pymc_recurrent.data.rows import Rows, changes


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
    """

    frame: pd.DataFrame
    subject_column: str = "id"
    unclear: dict[str, int] = field(default_factory=dict)

    def column(self, name: str, subjects: np.ndarray) -> pd.Series:
        """Take a column that a model or a summary asks for."""
        if name not in self.frame:
            raise DataError(
                f"The data have no covariate {name!r}. {suggestion(name, self.frame.columns)}"
            )
        if name in self.unclear:
            raise DataError(
                f"Subject {show(subjects[self.unclear[name]])} has several values of {name!r}, "
                "and a table of events does not say when each one held. "
                "Use EventData.from_intervals, or add the values with with_measurements()."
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

    def labels(self, name: str, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Read a column as a code for each record, and the labels. Missing ones are -1."""
        return read_labels(self.column(name, subjects))

    def breaks(self, rows: Rows) -> np.ndarray:
        """Mark the rows in which any covariate differs from the row before."""
        result = np.zeros(len(rows), bool)
        for _, column in self.frame.items():
            result |= changes(comparable(column)[rows.record])
        return result
