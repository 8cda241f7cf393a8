"""The steps that every layout of table shares, from its cells to checked rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict

import numpy as np

from pymc_recurrent.data.cells import distinct, look_of, name_key
from pymc_recurrent.data.covariates import Covariates
from pymc_recurrent.data.enrolment import COLUMN_OPTIONS, read_enrolment
from pymc_recurrent.data.event_columns import read_indicators, read_labelled
from pymc_recurrent.data.ordering import (
    Ties,
    note_unordered,
    settle_instants,
    sort_rows,
    take_index_events,
)
from pymc_recurrent.data.problems import DataError, show
from pymc_recurrent.data.rounding import unified
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.suspect_dates import note_placeholders
from pymc_recurrent.data.table import UNNAMED_EVENT, Table
from pymc_recurrent.data.times import TimeAxis, check_times

DISPLACED = "_covariate"
"""The suffix that `to_frame` adds to a covariate whose name clashes with one of its own columns."""


class Options(TypedDict, total=False):
    """The keyword arguments that all constructors take. `EventData` describes them."""

    censored: Any
    codes: Mapping[Any, str] | None
    index_event: bool
    last_event: Any
    prior_events: Any
    follow_up: Any
    ties: str
    resolution: float | None
    tie_order: Sequence[str]
    unit: str | None
    origin: Any


def listed(*columns: Any) -> list[Any]:
    """Flatten arguments that are each a column's name, a list of names or None."""
    lists = (x if isinstance(x, list | tuple) else [x] for x in columns)
    return [name for names in lists for name in names if name is not None]


def move_names(
    source: np.ndarray, target: np.ndarray, sources: Sequence[str], targets: Sequence[str]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Give each move's position among the distinct moves, and their names."""
    width = len(targets)
    pairs, pair = np.unique(source.astype(np.int64) * width + target, return_inverse=True)
    names = tuple(f"{sources[code // width]}_{targets[code % width]}" for code in pairs)
    keys = [name_key(name) for name in names]
    if twice := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise DataError(f"Two moves would be named {twice[0]!r}. Rename the states without '_'.")
    return pair, names


@dataclass
class Reading:
    """The state of reading one table. Each layout's reader supplies the names, axis and rows."""

    table: Table
    options: Options
    events: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    axis: TimeAxis = field(default_factory=TimeAxis)
    planned_end: np.ndarray | bool = False
    unclear: dict[str, str] = field(default_factory=dict)
    state_column: Any = None
    further_events: tuple[np.ndarray, np.ndarray] | None = None

    def __post_init__(self) -> None:
        for name in self.options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"Unexpected keyword argument {name!r}. The options are {known}.")
        self.table.require_rows()
        self.ties = Ties(
            self.options.get("ties", "keep" if self.marked("ties", "keep").any() else "raise"),
            self.options.get("resolution"),
            self.options.get("tie_order", ()),
        )

    @classmethod
    def begin(cls, df: Any, subject: Any, subjects: Any, options: Options) -> Self:
        """Begin reading a table in which every subject has a row."""
        reading = cls(Table(df, subject), options)
        if subjects is not None:
            reading.table.join(Table(subjects, subject))
        reading.table.check_ids()
        return reading

    def read_events(self, column: Any, *, are_names: bool = False) -> np.ndarray:
        """Read the event of each row, from one column or from a list with one for each kind.

        With no column, every row ends in an event.
        """
        censored, codes = self.options.get("censored"), self.options.get("codes")
        if column is None:
            self.events = (UNNAMED_EVENT,)
            return np.zeros(len(self.table.frame), np.int32)
        if not isinstance(column, list | tuple):
            event, self.events = read_labelled(
                self.table, column, censored, codes, are_names=are_names
            )
            return event
        if censored is not None or codes:
            raise TypeError(
                "With a list of event columns, 1 marks the event that each is named after. "
                "Leave out censored= and codes=, and recode or rename the columns."
            )
        marks, self.events = read_indicators(self.table, column)
        rank = self.ties.rank(self.events)[:-1]
        order = np.argsort(rank, kind="stable")
        record, kind = np.nonzero(marks[:, order])
        kind, is_first = order[kind].astype(np.int32), changes(record)
        if self.ties.policy == "spread":
            note_unordered(
                ~is_first & ~changes(rank[kind]),
                self.table.subject[record],
                lambda i: f"has {self.events[kind[i - 1]]!r} and {self.events[kind[i]]!r} in a row",
                self.table.problems,
            )
        event = np.full(len(marks), NO_EVENT, np.int32)
        event[record[is_first]] = kind[is_first]
        self.further_events = record[~is_first], kind[~is_first]
        return event

    def read_ends(self, end: Any, earliest: Any = -np.inf) -> np.ndarray:
        """Read each subject's end of follow-up, or NaN. It is raised to the `earliest` of a row."""
        if end is None:
            return np.full(len(self.table.subjects), np.nan)
        times = np.maximum(self.axis.setting(self.table, end, "end"), earliest)
        check_times(self.table, times, end if isinstance(end, str) else "end", needed=False)
        return self.table.per_subject(times, str(end))

    def read_states(self, column: str | None, needed: Any = True) -> np.ndarray:
        """Read the state of each row of the table."""
        if column is None:
            return np.full(len(self.table.frame), -1, np.int32)
        state, self.states = self.table.states(column, needed)
        self.state_column = self.table.header(column)
        return state

    def raise_if_any(self) -> None:
        """Raise all the faults so far, with any placeholder dates, which may have caused them."""
        note_placeholders(self.table, self.axis.origin)
        self.table.problems.raise_if_any()

    def finish(
        self, rows: Rows, used: Sequence[Any], check: Callable[[Rows], None] | None = None
    ) -> dict[str, Any]:
        """Check the rows, and give the fields of `EventData`. Columns not `used` are covariates.

        `check` is the reader's own check, which runs on the sorted rows.
        """
        table, problems = self.table, self.table.problems
        unreadable = table.unreadable[rows.covariate_row]
        rows = self._with_further_events(rows[~unreadable] if unreadable.any() else rows)
        if not len(rows):
            self.raise_if_any()
        known = np.append(rows.stop, rows.start[rows.start != np.roll(rows.stop, 1)])
        start, stop = unified([rows.start, rows.stop], known, self.axis.slack)
        rows = sort_rows(
            replace(rows, start=start, stop=stop), self.ties.rank(self.events), problems
        )
        if check is not None:
            check(rows)
        rows, index_event = self._index_events(rows)
        rows = settle_instants(rows, self.events, self.ties, index_event != "", problems)
        if len(rows.first) < len(table.subjects):
            self.raise_if_any()
        dropped = [table.subject_column, *map(table.header, listed(*used))]
        # A column that was used for times is not also read as the option that has its name.
        options = dict.fromkeys(set(dropped) & set(COLUMN_OPTIONS)) | dict(self.options)
        enrolment = read_enrolment(table, rows, self.axis, options, index_event, self.planned_end)
        self.raise_if_any()
        frame = table.frame.drop(columns=dropped, errors="ignore").reset_index(drop=True).copy()
        for name in COLUMN_OPTIONS:
            if name + DISPLACED in frame and name + DISPLACED not in self.unclear:
                frame[name] = frame.pop(name + DISPLACED)
        unclear = {name: why for name, why in self.unclear.items() if name in frame}
        covariates = Covariates(
            frame,
            table.subject_column,
            unclear,
            id_parts=tuple(table.id_parts),
            state_column=self.state_column,
            path_columns=tuple(dropped[1:]),
        )
        return {
            "subjects": table.subjects,
            "events": self.events,
            "states": self.states,
            "rows": rows,
            "covariates": covariates,
            "enrolment": enrolment,
            "axis": self.axis,
        }

    def note_several_values(self, name: Any, subject: int) -> None:
        """Mark a column as unclear: a subject has several values, with no times for them."""
        self.unclear[name] = (
            f"Subject {show(self.table.subjects[subject])} "
            f"has several values of {name!r}, and its table does not say when each one held. One "
            "that comes with an event, such as its cost, is known only afterwards. If each holds "
            "from its time on, add them with with_measurements(), or use "
            "EventData.from_intervals. For an effect that differs between transitions, give each "
            "Clock its own coefficient of one plain column."
        )

    def _with_further_events(self, rows: Rows) -> Rows:
        """Add a row of length 0 for each event after the first in a row of the table."""
        if self.further_events is None:
            return rows
        (record, event), place = self.further_events, np.full(len(self.table.frame), -1)
        ending = np.flatnonzero(rows.event != NO_EVENT)
        place[rows.covariate_row[ending]] = ending
        kept = place[record] >= 0
        size, rows = len(rows), rows[np.append(np.arange(len(rows)), place[record][kept])]
        rows.start[size:], rows.event[size:] = rows.stop[size:], event[kept]
        return rows

    def marked(self, name: str, word: str) -> np.ndarray:
        """Mark the rows whose column `name` holds `word`, unless the option `name` was passed."""
        if name in self.options or name not in self.table.frame:
            return np.zeros(len(self.table.frame), bool)
        codes, cells = distinct(self.table.frame[name])
        return np.array([look_of(cell) == word for cell in cells])[codes]

    def _index_events(self, rows: Rows) -> tuple[Rows, np.ndarray]:
        at_entry = rows.first[(rows.stop == rows.start)[rows.first]]
        at_entry = at_entry[rows.event[at_entry] != NO_EVENT]
        marked = (
            at_entry.size and self.marked("index_event", "true")[rows.covariate_row[at_entry]].all()
        )
        if self.options.get("index_event") or marked:
            return take_index_events(rows, self.events, self.ties, len(self.table.subjects))
        return rows, np.full(len(self.table.subjects), "")
