"""Read which event ends each row, and refuse columns that can be read two ways."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pymc_recurrent.data.cells import distinct, look_of, name_key
from pymc_recurrent.data.problems import listing, show
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.data.table import UNNAMED_EVENT, Table

# Labels that usually mean censoring. Read as events, they would make every censoring an event.
CENSORING_WORDS = frozenset(
    {"-", ".", "alive", "c", "cens", "end", "end of study", "event-free", "lost", "ltfu", "n"}
    | {"lost to follow-up", "n/a", "na", "nan", "no", "no event", "none", "null", "suspended"}
    | {"suspension", "withdrawn", "#n/a", "<na>"}
)
_LEAVING = re.compile(
    r"censor|\b(end|exit|drop|withdr|lost|left|clos|remov|retir|scrap|sold|dead|death|died)"
)
_COUNT_HEADER = re.compile(r"(.*[ _.])?counts?|(n|no|num|number)([ _.].*|events?)?|freq.*")
_FLAGS = {"": 0, "0": 0, "n": 0, "no": 0, "1": 1, "y": 1, "yes": 1}
_FOR_COUNTS = "For the number of events in each row, use EventData.from_counts."


def censored_keys(censored: Any) -> set[str]:
    """Give the keys of the labels that were passed as meaning no event."""
    several = isinstance(censored, Iterable) and not isinstance(censored, str)
    return {name_key(label) for label in (censored if several else [censored])} - {""}


def ends_follow_up(label: Any) -> bool:
    """Tell whether a label that is no event plainly says that observation stopped."""
    key = name_key(label)
    return key in {"", "0", "1", *CENSORING_WORDS} or bool(_LEAVING.search(key.replace("_", " ")))


def read_labelled(
    table: Table, name: Any, censored: Any, codes: Mapping[Any, str] | None, *, are_names: bool
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Read one column of events. With `are_names`, numbers are not suspected of being counts."""
    skip = censored_keys(censored)
    rename = {name_key(code): str(event).strip() for code, event in (codes or {}).items()}
    place, cells = distinct(table.column(name))
    keys = [name_key(cell) for cell in cells]
    others = set(keys) - skip - {"", "0"}

    def note(kind: str, found: set[str], text: str, remedy: str) -> None:
        table.problems.add(
            kind,
            np.array([key in found for key in keys])[place],
            table.subject,
            lambda i: f"has {show(cells[place[i]])} in column {name!r}{text}",
            remedy,
        )

    if "0" in keys and "0" not in skip and "0" not in rename:
        if "1" in skip and not others:
            # A censoring flag, as in SAS and CDISC: 1 is censored, so 0 is the event.
            rename["0"] = "1"
        elif "1" in skip or (skip & set(keys) and not others):
            note(
                "0 may be an event",
                {"0"},
                f", beside {listing(sorted(skip))} for no event",
                "If 0 also means no event, add it to censored=. If it is an event, name it with "
                "codes={0: ...}.",
            )
    if not (skip or rename):
        if others == {"1", "2"} and all(key in others for key in keys[:-1]) and place.min() >= 0:
            note(
                "status coded 1/2",
                {"1"},
                ", which holds only 1 and 2",
                "If 1 means censored, as in R, pass censored=1. "
                "If both are events, name them with codes={1: ..., 2: ...}.",
            )
        if others == {"1"} and re.fullmatch(r"(is.?)?censored|cnsr", look_of(name)):
            note(
                "flag for censoring",
                {"1"},
                ", whose name says that it marks censoring",
                "If it does, pass censored=1. If it marks events, pass censored=0.",
            )
    if not (codes or are_names or "1" in skip) and _look_like_counts(others, name):
        least = min(others - {"1"}, key=int)
        note(
            "counts of events",
            others - {"1"},
            ", which looks like a count",
            f"{_FOR_COUNTS} If the numbers are kinds of event, say so by naming one or more: "
            f'codes={{{least}: "{least}"}}.',
        )
    event, names = table.names(name, (skip | {"0"}) - set(rename), rename)
    for code, label in enumerate(names):
        key = name_key(label)
        if (key in CENSORING_WORDS or "censor" in key) and label not in rename.values():
            table.reject(
                "censoring label",
                event == code,
                lambda i, label=label: f"has {show(label)} in column {name!r}",  # type: ignore[misc]
                f"If that means no event, pass censored={label!r}. "
                f"If it is an event, pass codes={{{label!r}: {label!r}}}.",
            )
    return event, (UNNAMED_EVENT,) if names == ("1",) else names


def _look_like_counts(keys: set[str], header: Any) -> bool:
    if not keys - {"1"} or not all(key.isdecimal() for key in keys):
        return False
    # A single event code would be 1. Counts skip some large values, which codes seldom do.
    thins_out = keys > {"1", "2", "3", "4", "5"} and max(map(int, keys)) > len(keys) >= 10
    return len(keys) == 1 or thins_out or bool(_COUNT_HEADER.fullmatch(look_of(header)))


def read_indicators(table: Table, columns: Sequence[Any]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Read one 0/1 column for each kind of event. Give a (row, kind) mask, and the names."""
    columns = sorted(columns, key=name_key)
    if not columns or len({name_key(name) for name in columns}) < len(columns):
        raise ValueError(f"event= must list one or more different columns, not {columns}.")
    marks = []
    for name in columns:
        place, cells = distinct(table.column(name))
        flag = np.array([_FLAGS.get(name_key(cell), NO_EVENT) for cell in cells], np.int8)[place]
        table.reject(
            "not an indicator",
            flag < 0,
            lambda i, name=name: f"has {show(table.column(name).iloc[i])} in column {name!r}",  # type: ignore[misc]
            f"Each of several event columns must hold 1 for its event, or else 0. {_FOR_COUNTS}",
        )
        marks.append(flag > 0)
    return np.stack(marks, axis=1), tuple(str(name).strip() for name in columns)
