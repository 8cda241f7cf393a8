"""Read a column as numbers or as labels, whatever type it is stored in."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from pymc_recurrent.data.problems import DataError, listing, show, suggestion

INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
# Codes such as "007", "1e3" and "250.10" are names, and stay as written.
WHOLE_NUMBER = re.compile(r"([-+]?(0+|[1-9][0-9]*))(\.0*)?")


def to_pandas(table: Any) -> pd.DataFrame:
    """Copy any table that narwhals reads, or a mapping of columns, into pandas."""
    if isinstance(table, pd.DataFrame | Mapping):
        frame = pd.DataFrame(table)
        if frame.columns.has_duplicates:
            name = frame.columns[frame.columns.duplicated()][0]
            raise DataError(f"The table has two columns named {show(name)}. Rename one.")
        for name, dtype in frame.dtypes.items():
            if isinstance(dtype, pd.ArrowDtype) and dtype.name.startswith("dictionary"):
                frame = frame.copy(deep=False)
                frame[name] = _from_dictionary(frame[name].array.__arrow_array__()).array
        named = [name for name in frame.index.names if name is not None and name not in frame]
        return (frame.reset_index(named) if named else frame).reset_index(drop=True)
    whole = nw.from_native(table).lazy().collect()
    columns = {name: _series(column) for name, column in whole.to_dict().items()}
    notes = whole.to_native().schema.pandas_metadata if whole.implementation.is_pyarrow() else None
    # pandas notes its categoricals in a table that it writes. Their order was declared.
    for note in (notes or {}).get("columns", ()):
        if note["pandas_type"] == "categorical" and (name := note["field_name"]) in columns:
            columns[name] = whole.to_native()[name].to_pandas()
    return pd.DataFrame(columns)


def _series(column: nw.Series) -> pd.Series:
    dtype = column.dtype
    if dtype == nw.Datetime and (zone := dtype.time_zone):  # type: ignore[attr-defined]
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return pd.Series(utc.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    if dtype.is_numeric() or dtype in (nw.Datetime, nw.Duration):
        wide = dtype in (nw.Int64, nw.UInt64) and column.null_count()
        if wide and _too_wide(whole := column.fill_null(0).to_numpy()):
            return pd.Series(pd.arrays.IntegerArray(whole, column.is_null().to_numpy()))
        return pd.Series(column.to_list() if dtype == nw.Int128 else column.to_numpy())
    values = pd.Series(column.to_list(), dtype=object)
    if dtype == nw.Enum:
        return values.astype(pd.CategoricalDtype(list(dtype.categories)))  # type: ignore[attr-defined]
    if dtype == nw.Categorical and column.implementation.is_pyarrow():
        return _from_dictionary(column.to_native())
    if dtype == nw.Categorical:
        # Polars' Categorical declares no order.
        return values.astype(pd.CategoricalDtype(alphabetical(values.dropna().unique())))
    return values


def _from_dictionary(column: Any) -> pd.Series:
    """Read a pyarrow dictionary. Unless it is `ordered`, its order may be only that of the rows."""
    values = pd.Series(column.to_pylist(), dtype=object)
    levels = column.unify_dictionaries().chunks[0].dictionary.drop_null().to_pylist()
    return values.astype(
        pd.CategoricalDtype(levels if column.type.ordered else alphabetical(levels))
    )


def _too_wide(whole: Any) -> bool:
    """Tell whether any integer is too large for float64 to hold exactly."""
    return bool(len(whole)) and max(int(whole.max()), -int(whole.min())) > 2**53


def is_declared(column: pd.Series) -> bool:
    """Tell whether a column is a categorical, which declares its levels."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def take(column: pd.Series, index: np.ndarray) -> pd.Series:
    """Pick cells by position, with a blank for -1. Integers over 2**53 stay exact."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and _too_wide(column):
        column = column.convert_dtypes()
    values = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    return pd.Series(pd.api.extensions.take(values, index, allow_fill=True))


def with_levels(values: pd.Series, *declaring: pd.Series) -> pd.Series:
    """Make `values` a categorical with the levels of the `declaring` columns, then any new ones."""
    lists = [column.cat.categories.tolist() for column in declaring if is_declared(column)]
    if not lists:
        return values
    seen = pd.Series(values.dropna().unique().tolist(), dtype=object)
    new = seen.iloc[np.argsort(read_labels(seen)[0], kind="stable")].tolist()
    # The longest list goes first, since the others are usually parts of it.
    lists.sort(key=len, reverse=True)
    levels = list(dict.fromkeys(level for part in (*lists, new) for level in part))
    ordered = any(is_declared(column) and column.cat.ordered for column in declaring)
    return values.astype(object).astype(pd.CategoricalDtype(levels, ordered))


def stack(first: pd.Series, second: pd.Series) -> pd.Series:
    """Concatenate two columns, keeping their declared levels and large integers exact."""
    parts = [first, second]
    plain = all(isinstance(x.dtype, np.dtype) and x.dtype.kind in "fiu" for x in parts)
    if first.dtype != second.dtype and not (
        plain and not any(x.dtype.kind != "f" and _too_wide(x) for x in parts)
    ):
        parts = [x.astype(object) for x in parts]
    both = pd.concat([x for x in parts if len(x)] or parts[:1], ignore_index=True)
    return with_levels(both.infer_objects(), second, first)


def find_header(frame: pd.DataFrame, name: Any) -> Any:
    """Find the header `name`, or else the only one with the same `look_of`. Otherwise None."""
    if name in frame:
        return name
    alike = [header for header in frame if look_of(header) == look_of(name)]
    return alike[0] if len(alike) == 1 else None


def get_column(frame: pd.DataFrame, name: Any, remedy: str = "") -> pd.Series:
    """Take a column, or suggest the nearest name and any other `remedy`."""
    if (header := find_header(frame, name)) is not None:
        return frame[header]
    if alike := [header for header in frame if look_of(header) == look_of(name)]:
        raise DataError(
            f"The columns {listing(alike)} could each be {show(name)}. Pass the exact name of one."
        )
    hint = f"{suggestion(name, frame.columns)} {remedy}".strip()
    raise DataError(f"The table has no column {show(name)}. {hint}")


def tidy(cell: Any) -> Any:
    """Normalise a cell: text is stripped and in NFC, whole floats are ints, and blanks are None."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip().strip(INVISIBLE).strip()) or None
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if pd.isna(cell) is True else cell


def as_number(cell: Any) -> float:
    """Read one cell as a number, or NaN."""
    # Python would read "1_2" as 12.
    return np.nan if isinstance(cell, str) and "_" in cell else _as_float(cell)


def _as_float(cell: Any) -> float:
    if isinstance(cell, str) and cell.casefold() in ("true", "false"):
        return float(cell.casefold() == "true")
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Factorise a column into codes and tidied values. The last value is None, for code -1."""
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
        return codes.astype(np.int32), _label_array(labels.tolist())
    codes, values = _labelled(column)
    ordered = sorted(set(values) - {None})
    # Stored draws list their subjects in this order, so it must never change.
    if not any(np.isnan(_as_float(label)) for label in ordered):
        ordered.sort(key=_as_float)
    return _among(codes, values, ordered)


def alphabetical(labels: Iterable[Any]) -> list[Any]:
    """Sort labels as a dictionary would, so that neither case nor accents decide. Numbers rise."""
    labels = list(labels)
    if not any(np.isnan(_as_float(label)) for label in labels):
        return sorted(labels, key=lambda label: (_as_float(label), str(label)))

    def key(label: Any) -> tuple[str, str]:
        letters = unicodedata.normalize("NFKD", look_of(label))
        return "".join(c for c in letters if not unicodedata.combining(c)), str(label).swapcase()

    return sorted(labels, key=key)


def read_levels(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Like `read_labels`, but a categorical keeps all its levels, used or not, in their order."""
    if not is_declared(column):
        return read_labels(column)
    place, values = _labelled(pd.Series(column.cat.categories))
    codes = np.append(place, -1)[column.cat.codes]
    return _among(codes, values, [v for v in dict.fromkeys(values) if v is not None])


def _labelled(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    codes, values = distinct(column)
    if not all(isinstance(value, Real) for value in values if value is not None):
        values = [None if value is None else str(value) for value in values]
    return codes, values


def _among(
    codes: np.ndarray, values: list[Any], labels: list[Any]
) -> tuple[np.ndarray, np.ndarray]:
    position = {label: i for i, label in enumerate(labels)}
    return np.array([position.get(v, -1) for v in values], np.int32)[codes], _label_array(labels)


def _label_array(labels: list[Any]) -> np.ndarray:
    array = np.array(labels)
    if array.dtype.kind == "f" and labels and all(isinstance(x, int) for x in labels):
        # NumPy makes floats of integers that are on both sides of 2**63.
        return np.array(labels, np.uint64 if min(labels) >= 0 else object)
    return array


def name_key(name: Any) -> str:
    """Give the key by which events and states match. It ignores case, spacing and 1 v 1.0."""
    name = tidy(name)
    key = "" if name is None else look_of(name)
    if whole := WHOLE_NUMBER.fullmatch(key):
        return str(int(whole[1]))
    return {"true": "1", "false": "0"}.get(key, key)


def look_of(label: Any) -> str:
    """Normalise a label's case, character width and spacing, and drop invisible characters."""
    text = str(label)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
        text = "".join(c for c in text if unicodedata.category(c) != "Cf")
    return " ".join(text.split()).casefold()


def look_alikes(labels: np.ndarray) -> np.ndarray:
    """Give, for each label, the position of the first label with the same `look_of`."""
    if labels.dtype.kind != "U":
        return np.arange(len(labels))
    first: dict[str, int] = {}
    return np.array([first.setdefault(look_of(x), i) for i, x in enumerate(labels.tolist())], int)


def positions(labels: Iterable[Any], among: Iterable[Any]) -> np.ndarray:
    """Find labels among others, or -1. The number 7 matches the text "7"."""
    position = {str(tidy(label)): i for i, label in enumerate(among)}
    return np.array([position.get(str(tidy(label)), -1) for label in labels], np.int64)


def comparable(column: pd.Series) -> np.ndarray:
    """Encode a column as an array in which equal cells, and any two blanks, compare equal."""
    if pd.api.types.is_numeric_dtype(column.dtype) and column.dtype.kind not in "iu":
        return np.nan_to_num(read_numbers(column)[0], nan=-np.inf)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return column.to_numpy()
    return read_labels(column)[0]
