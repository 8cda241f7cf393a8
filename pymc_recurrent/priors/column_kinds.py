"""Decide whether a formula's column holds numbers or labels."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import has_decimal_comma, is_declared, read_numbers
from pymc_recurrent.data.problems import Problems, show

TIME_KINDS = ("date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64")
MANY_LEVELS = 20
"""More labels than this, with under two subjects to each, are unlikely to be a factor."""


def levels_in_use(data: EventData, name: str) -> tuple[Any, ...]:
    """List the labels that some row has, in the column's own order."""
    codes, labels = data.labels(name)
    if (codes < 0).all():
        raise DataError(f"The column {name!r} is empty.")
    return tuple(labels[np.unique(codes[codes >= 0])].tolist())


def is_factor(data: EventData, name: str) -> bool:
    """Tell whether a column is a categorical or text, and refuse one that could be either kind."""
    if name in ("subject", data.covariates.subject_column):
        raise DataError(f"{name!r} names the subjects. Write (1 | {name}), or use a frailty.")
    rows, column = data.rows, data.covariates.column(name, data.rows, data.subjects)
    if is_declared(column):
        return True
    if pd.api.types.infer_dtype(column, skipna=True) in TIME_KINDS:
        raise DataError(
            f"The column {name!r} holds dates or durations. Turn them into numbers, such as years "
            "since 2000, so that its effect has a unit."
        )
    values, is_text = (x[rows.covariate_row] for x in read_numbers(column))
    if not is_text.any():
        return False
    cells = column.iloc[rows.covariate_row]
    if has_decimal_comma(cells.iloc[is_text.argmax()]):
        return False  # Reading it as numbers gives the remedy.
    problems, as_factor = Problems(data.subjects), f"If they are all labels, write C({name})."
    problems.add(
        "text among numbers",
        is_text & np.isfinite(values).any(),
        rows.subject,
        lambda i: f"has {show(cells.iloc[i])} in {name!r}, where others have numbers",
        f"Correct it, or if it means missing, fill it in or leave the subject out. {as_factor}",
    )
    problems.raise_if_any()
    if len(levels := levels_in_use(data, name)) > max(MANY_LEVELS, len(data.subjects) / 2):
        raise DataError(
            f"The column {name!r} has {len(levels)} different texts, such as {show(levels[0])}. "
            f"If they stand for numbers or dates, turn them into numbers. {as_factor}"
        )
    return True
