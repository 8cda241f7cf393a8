"""Read a column as numbers or as labels, whatever type it is stored in."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from pymc_recurrent.data.problems import DataError, show, suggestion

INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"


def to_pandas(table: Any) -> pd.DataFrame:
    """Copy any table that narwhals reads, or a mapping of columns, into pandas."""
    if isinstance(table, pd.DataFrame | Mapping):
        frame = pd.DataFrame(table)
        if frame.columns.has_duplicates:
            name = frame.columns[frame.columns.duplicated()][0]
            raise DataError(f"The table has two columns named {show(name)}. Rename one.")
        named = [name for name in frame.index.names if name is not None and name not in frame]
        return (frame.reset_index(named) if named else frame).reset_index(drop=True)
    columns = nw.from_native(table).lazy().collect().to_dict()
    return pd.DataFrame({name: _series(column) for name, column in columns.items()})


def _series(column: nw.Series) -> pd.Series:
    if column.dtype == nw.Datetime and (zone := column.dtype.time_zone):  # type: ignore[attr-defined]
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return pd.Series(utc.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    if column.dtype.is_numeric() or column.dtype in (nw.Datetime, nw.Duration):
        return pd.Series(column.to_numpy())
    return pd.Series(column.to_list(), dtype=object)


def get_column(frame: pd.DataFrame, name: Any) -> pd.Series:
    """Take a column, or suggest the nearest name."""
    if name not in frame:
        raise DataError(f"The table has no column {show(name)}. {suggestion(name, frame.columns)}")
    return frame[name]


def tidy(cell: Any) -> Any:
    """Strip text and unify its accents, make whole numbers integers, and blanks None."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip().strip(INVISIBLE).strip()) or None
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if pd.isna(cell) is True else cell


def as_number(cell: Any) -> float:
    """Read one cell as a number, or NaN."""
    if isinstance(cell, str) and cell.casefold() in ("true", "false"):
        return float(cell.casefold() == "true")
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Give each cell's position among the tidied values, which end with None for the missing."""
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError):  # cells that hold lists
        codes, values = pd.factorize(column.map(str))
    return codes, [*map(tidy, values.tolist()), None]


def is_blank(column: pd.Series) -> np.ndarray:
    """Mark the cells that are missing or only spaces."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return np.isnan(read_numbers(column)[0])
    codes, values = distinct(column)
    return np.array([value is None for value in values])[codes]


def read_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Read a column as float64, and mark the cells that hold something other than a number."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
    codes, values = distinct(column)
    numbers = np.array([as_number(value) for value in values])
    return numbers[codes], (np.isnan(numbers) & [value is not None for value in values])[codes]


def has_decimal_comma(cell: Any) -> bool:
    """Tell whether a cell is a number written with a comma."""
    return bool(re.fullmatch(r"\s*[-+]?[\d. ]*,[\d.,]+\s*", str(cell)))


def read_labels(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell's position among the sorted labels (-1 if blank), and those labels.

    Numbers held as text sort as numbers, so the order does not depend on the column's type.
    """
    if column.dtype.kind in "iu":
        codes, labels = pd.factorize(column, sort=True)
        return codes.astype(np.int32), np.asarray(labels.tolist())
    codes, values = distinct(column)
    if not all(isinstance(value, Real) for value in values if value is not None):
        values = [None if value is None else str(value) for value in values]
    ordered = sorted(set(values) - {None})
    if not any(np.isnan(as_number(label)) for label in ordered):
        ordered.sort(key=as_number)
    position = {label: i for i, label in enumerate(ordered)}
    return np.array([position.get(v, -1) for v in values], np.int32)[codes], np.array(ordered)


def name_key(name: Any) -> str:
    """Reduce an event's or a state's name to what identifies it: not case, spaces or 1 v 1.0."""
    name = tidy(name)
    number = as_number(name)
    if np.isfinite(number):
        return str(tidy(number))
    return "" if name is None else look_of(name)


def look_of(label: Any) -> str:
    """Drop what a reader would overlook in a label: case, width, spacing and invisible marks."""
    text = unicodedata.normalize("NFKC", str(label))
    return " ".join("".join(c for c in text if unicodedata.category(c) != "Cf").split()).casefold()


def positions(labels: Iterable[Any], among: Iterable[Any]) -> np.ndarray:
    """Find labels among others, or -1. The number 7 matches the text "7"."""
    position = {str(tidy(label)): i for i, label in enumerate(among)}
    return np.array([position.get(str(tidy(label)), -1) for label in labels], np.int64)


def comparable(column: pd.Series) -> np.ndarray:
    """Give an array that is equal where the cells are, blank cells included."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return np.nan_to_num(read_numbers(column)[0], nan=-np.inf)
    return read_labels(column)[0]
