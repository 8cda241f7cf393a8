"""A user's table while it is being read: its subjects, its columns and its faults."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import (
    distinct,
    find_header,
    get_column,
    is_blank,
    is_declared,
    look_alikes,
    look_of,
    name_key,
    positions,
    read_labels,
    stack,
    to_pandas,
    with_levels,
)
from pymc_recurrent.data.problems import DataError, Problems, show

UNNAMED_EVENT = "event"
"""The name of events that the table marks only as true or 1."""

TOTALS = [
    spell(word)
    for word in ("total", "totals", "grand total", "subtotal")
    for spell in (str.lower, str.upper, str.title, str.capitalize)
]


def subject_or_none(df: Any, subject: Any, used: Sequence[Any]) -> tuple[pd.DataFrame, Any]:
    """Give the table, and None for its subject if it has no column that could name one."""
    frame = to_pandas(df)
    unused = set(frame) - {find_header(frame, name) for name in used}
    return frame, None if subject == "id" and not unused else subject


class Table:
    """A frame without its empty rows, whose index holds each row's original position.

    If `subject` is None, all rows belong to one subject. If it lists columns, their cells together
    make the id.
    """

    def __init__(self, df: Any, subject: Any) -> None:
        frame = to_pandas(df)
        self.id_parts: list[Any] = []
        if isinstance(subject, list | tuple):
            self.id_parts = [get_column(frame, name).name for name in subject]
            subject = ", ".join(map(str, self.id_parts))
            frame = frame.assign(**{subject: joined_ids(frame, self.id_parts)})
        if subject is None:
            subject = "subject" if "id" in frame else "id"
            blank = np.all([is_blank(frame[name]) for name in frame], axis=0)
            frame = frame.assign(**{subject: np.where(blank, np.nan, 0)})
        ids = _id_column(frame, subject)
        self.subject_column, self.ids_are_declared = ids.name, is_declared(ids)
        self.subject, self.subjects = read_labels(ids)
        nameless = np.flatnonzero(self.subject < 0)
        empty = nameless[np.all([is_blank(frame[c].iloc[nameless]) for c in frame], axis=0)]
        self.frame = frame.drop(index=empty) if empty.size else frame
        self.subject = np.delete(self.subject, empty)
        self.problems = Problems(self.subjects)
        self.unreadable = np.zeros(len(self.frame), bool)
        self.joined: set[Any] = set()
        self.dates: dict[str, np.ndarray] = {}
        self.reject(
            "missing subject",
            self.subject < 0,
            lambda i: f"at position {self.frame.index[i]} has nothing in column {subject!r}",
            "Fill in its subject, or delete the row.",
        )

    def check_ids(self) -> None:
        """Refuse ids that look like another or like a row of totals, unless ids are categorical."""
        if not self.ids_are_declared:
            id_problems(self.subjects, self.subject_column).raise_if_any()

    def column(self, name: Any) -> pd.Series:
        """Take a column by name."""
        return get_column(self.frame, name)

    def has(self, name: Any) -> bool:
        """Tell whether a name matches exactly one column."""
        return self.header(name) is not None

    def header(self, name: Any) -> Any:
        """Give a column's name as the table spells it, or None."""
        return find_header(self.frame, name)

    def with_column(self, name: Any, column: pd.Series, *, shared: bool = False) -> Self:
        """Copy the table with just this column. With `shared`, its problems reach the original."""
        other = copy(self)
        other.frame = column.to_frame(name)
        if not shared:
            other.problems, other.unreadable = Problems(self.subjects), self.unreadable.copy()
            other.dates = dict(self.dates)
        return other

    def reject(
        self, kind: str, where: np.ndarray, describe: Callable[[int], str], remedy: str
    ) -> None:
        """Note a fault in some rows, and keep them out of the checks that follow."""
        self.problems.add(kind, where, self.subject, describe, remedy)
        self.unreadable |= where

    def require_rows(self) -> None:
        """Refuse a table that has no subject."""
        if not self.subjects.size:
            self.problems.raise_if_any()
            raise DataError("The table is empty. It needs at least one row with a subject.")

    def join(self, subjects: "Table") -> None:
        """Add the columns of a table that has one row per subject."""
        subjects.reject(
            "duplicate subject",
            pd.Series(subjects.subject).duplicated().to_numpy(),
            lambda i: "has more than one row in `subjects`",
            "Keep one row each, and give values that change to with_measurements().",
        )
        subjects.problems.raise_if_any()
        row = np.append(positions(self.subjects, subjects.subjects[subjects.subject]), 0)
        self.problems.add(
            "unlisted subject",
            row[:-1] < 0,
            None,
            lambda i: "is not in the `subjects` table",
            "Add a row for it there.",
        )
        self.problems.raise_if_any()
        joined = subjects.frame.iloc[row[self.subject]].set_axis(self.frame.index)
        joined = joined.drop(columns=subjects.subject_column)
        for name in joined.columns.intersection(self.frame.columns):
            both, _ = read_labels(stack(self.frame[name], joined[name]))
            own, listed = both.reshape(2, -1)
            self.reject(
                "conflicting column",
                (own >= 0) & (own != listed),
                lambda i, name=name: f"has another {name!r} in `subjects` than in its rows",  # type: ignore[misc]
                "Drop that column from one of the two tables.",
            )
            joined[name] = with_levels(joined[name], joined[name], self.frame[name])
        kept = self.frame.drop(columns=joined.columns, errors="ignore")
        self.frame = pd.concat([kept, joined], axis=1)
        self.joined = set(joined)
        self.ids_are_declared |= subjects.ids_are_declared

    def per_subject(self, values: np.ndarray, name: str) -> np.ndarray:
        """Reduce a column to one value for each subject. Blanks are ignored, conflicts rejected."""
        given = ~pd.isna(values) & (self.subject >= 0)
        blank = np.nan if values.dtype.kind == "f" else "NaT"
        result = np.full(len(self.subjects), blank, values.dtype)
        result[self.subject[given]] = values[given]
        self.reject(
            "conflicting values",
            given & (values != result[self.subject]),
            lambda i: f"has more than one value of {name!r}",
            "Give each subject one value.",
        )
        return result

    def names(
        self, name: Any, skip: Iterable[str] = (), rename: Mapping[str, str] | None = None
    ) -> tuple[np.ndarray, tuple[str, ...]]:
        """Read events or states as codes and names. Blank cells and those in `skip` get -1."""
        codes, cells = distinct(self.column(name))
        skip, rename = {"", *skip}, rename or {}
        spelling: dict[str, str] = {}
        keys: list[str | None] = []
        for cell in cells:
            key = name_key(cell)
            text = str(cell) if look_of(cell) == key else key
            text = rename.get(key, text)
            keys.append(None if key in skip else name_key(text))
            if key not in skip:
                # max() prefers lower case, and picks the same spelling in any row order.
                spelling[name_key(text)] = max(text, spelling.get(name_key(text), ""))
        spelling |= {name_key(text): text for key, text in rename.items() if key not in skip}
        position = {key: i for i, key in enumerate(sorted(spelling))}
        found = np.array([-1 if key is None else position[key] for key in keys], np.int32)
        return found[codes], tuple(spelling[key] for key in position)

    def states(self, name: Any, needed: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
        """Read the state column, which must be filled in the rows that are `needed`."""
        state, names = self.names(name)
        self.reject(
            "missing state",
            (state < 0) & needed,
            lambda i: f"has a row with nothing in column {name!r}",
            "Fill in the state that held during that row.",
        )
        return state, names


def joined_ids(frame: pd.DataFrame, names: Sequence[Any]) -> pd.Series:
    """Join the cells of some columns, as in "north, 7". A blank in any leaves the id blank."""
    if len(names) == 1:
        return frame[names[0]]
    parts = []
    for name in names:
        codes, cells = distinct(_id_column(frame, name))
        # Quoted, so that two different pairs never read alike.
        texts = [None if x is None else repr(x) if "," in str(x) else str(x) for x in cells]
        parts.append(pd.Series(np.array(texts, object)[codes], frame.index, "string"))
    return parts[0].str.cat(parts[1:], sep=", ")


def _id_column(frame: pd.DataFrame, name: Any) -> pd.Series:
    try:
        ids = get_column(frame, name)
    except DataError as error:
        raise DataError(
            f"{error} Name the column of ids with subject=. For one sequence pass subject=None, "
            "and if each row is a subject, number them: df.assign(id=range(len(df)))."
        ) from None
    if ids.dtype.kind == "f" and (ids.abs() >= 2 ** (53 if ids.dtype.itemsize > 4 else 24)).any():
        raise DataError(
            f"Column {name!r} holds ids as floats, which cannot tell such large ids apart. Read it "
            f'as text or as integers, as in pandas.read_csv(..., dtype={{{name!r}: "Int64"}}).'
        )
    return ids


def id_problems(subjects: np.ndarray, column: Any) -> Problems:
    """Find ids that look like another or like a row of totals. A categorical may have them."""
    problems = Problems(subjects)
    if subjects.dtype.kind != "U":
        return problems
    twin, declare = look_alikes(subjects), f"make column {column!r} a pandas categorical."
    problems.add(
        "ids that look alike",
        twin != np.arange(len(twin)),
        None,
        lambda i: f"looks like subject {show(subjects[twin[i]])}",
        f"If they are one subject, spell them alike. If they differ, {declare}",
    )
    problems.add(
        "row of totals",
        np.isin(subjects, TOTALS),
        None,
        lambda i: "looks like a row of totals",
        f"Delete that row. If it is a subject, {declare}",
    )
    return problems
