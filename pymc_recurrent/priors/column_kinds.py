"""Decide whether a formula's column holds numbers or labels."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import (
    alphabetical,
    distinct,
    has_decimal_comma,
    is_declared,
    read_numbers,
)
from pymc_recurrent.data.problems import Problems, show

TIME_KINDS = ("date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64")
PADDED = re.compile(r"0\d")
"""A number is not written with a leading 0, and a code may be."""
MANY_LEVELS = 20
"""More labels than this, with under two subjects to each, are unlikely to be a factor."""


def levels_in_use(data: EventData, name: str) -> tuple[Any, ...]:
    """List the labels that some row has, in the column's own order."""
    codes, labels = data.labels(name)
    if (codes < 0).all():
        raise DataError(f"The column {name!r} is empty.")
    return tuple(labels[np.unique(codes[codes >= 0])].tolist())


def first_level(data: EventData, name: str, levels: tuple[Any, ...]) -> int:
    """Find the first level of a categorical, or else the first in the alphabet, in any case."""
    is_text = all(isinstance(level, str) for level in levels)
    if name in ("subject", data.covariates.subject_column) or not is_text:
        return 0
    if is_declared(data.covariates.column(name, data.rows, data.subjects)):
        return 0
    return levels.index(alphabetical(levels)[0])


def _kind_of_numbers(name: str, column: pd.Series, values: np.ndarray, most: float) -> str:
    """Read a column whose cells all could be numbers. A factor has at `most` that many levels."""
    cells = [cell for cell in distinct(column)[1] if cell is not None]
    if cells and all(str(cell).casefold() in ("true", "false") for cell in cells):
        return "logical"
    if not 0 < len(cells) <= most or not all(isinstance(cell, str) for cell in cells):
        return "number"
    if any(PADDED.match(cell) for cell in cells):
        return "factor"
    if np.isin(values[~np.isnan(values)], (0, 1)).all():
        return "logical"
    raise DataError(
        f"The column {name!r} is text, such as {show(cells[0])}, that could be codes or numbers. "
        f"For an effect of each code write C({name}). For one slope write I({name}), or convert "
        "the column to numbers."
    )


def kind_of(data: EventData, name: str) -> str:
    """Say if a column is a "factor", a "logical" or a "number", and refuse one that is unclear."""
    if name in ("subject", data.covariates.subject_column):
        raise DataError(f"{name!r} names the subjects. Write (1 | {name}), or use a frailty.")
    rows, column = data.rows, data.covariates.column(name, data.rows, data.subjects)
    if is_declared(column):
        return "factor"
    if pd.api.types.infer_dtype(column, skipna=True) in TIME_KINDS:
        raise DataError(
            f"The column {name!r} holds dates or durations. Turn them into numbers, such as years "
            "since 2000, so that its effect has a unit."
        )
    values, is_text = (x[rows.covariate_row] for x in read_numbers(column))
    if pd.api.types.is_numeric_dtype(column.dtype):
        return "logical" if pd.api.types.is_bool_dtype(column.dtype) else "number"
    cells, most = column.iloc[rows.covariate_row], max(MANY_LEVELS, len(data.subjects) / 2)
    if not is_text.any():
        return _kind_of_numbers(name, cells, values, most)
    if has_decimal_comma(cells.iloc[is_text.argmax()]):
        return "number"  # Reading it as numbers gives the remedy.
    problems, as_factor = Problems(data.subjects), f"If they are all labels, write C({name})."
    problems.add(
        "text among numbers",
        is_text & np.isfinite(values).any(),
        rows.subject,
        lambda i: f"has {show(cells.iloc[i])} in {name!r}, where others have numbers",
        f"Correct it, or if it means missing, fill it in or leave the subject out. {as_factor}",
    )
    problems.raise_if_any()
    if len(levels := levels_in_use(data, name)) > most:
        raise DataError(
            f"The column {name!r} has {len(levels)} different texts, such as {show(levels[0])}. "
            f"If they stand for numbers or dates, turn them into numbers. {as_factor}"
        )
    return "factor"
