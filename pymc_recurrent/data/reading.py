"""The steps that every layout of table shares, from its cells to checked rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from pymc_recurrent.data.cells import distinct, look_of
from pymc_recurrent.data.checks import Ties, settle_instants, sort_rows, take_index_events
from pymc_recurrent.data.covariates import Covariates
from pymc_recurrent.data.enrolment import COLUMN_OPTIONS, read_enrolment
from pymc_recurrent.data.rows import NO_EVENT, Rows
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.times import TimeAxis

DISPLACED = "_covariate"
"""Ends the name of a covariate that `to_frame` moved aside for one of its own columns."""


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


@dataclass
class Reading:
    """A table on its way to `EventData`. A layout fills in the names, the axis and the rows."""

    table: Table
    options: Options
    events: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    axis: TimeAxis = field(default_factory=TimeAxis)
    planned_end: np.ndarray | bool = False
    unclear: dict[str, tuple[int, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"Unexpected keyword argument {name!r}. The options are {known}.")
        self.table.require_rows()
        self.ties = Ties(
            self.options.get("ties", "keep" if self._marked("ties", "keep").any() else "raise"),
            self.options.get("resolution"),
            self.options.get("tie_order", ()),
        )

    def read_events(self, column: str) -> np.ndarray:
        """Read the event of each row of the table."""
        event, self.events = self.table.events(
            column, self.options.get("censored"), self.options.get("codes")
        )
        return event

    def read_states(self, column: str | None, needed: Any = True) -> np.ndarray:
        """Read the state of each row of the table."""
        if column is None:
            return np.full(len(self.table.frame), -1, np.int32)
        state, self.states = self.table.states(column, needed)
        return state

    def finish(self, rows: Rows, used: Sequence[Any]) -> dict[str, Any]:
        """Check the rows, and give the fields of `EventData`. Columns not `used` are covariates."""
        table, problems = self.table, self.table.problems
        unreadable = table.unreadable[rows.record]
        rows = rows[~unreadable] if unreadable.any() else rows
        if not len(rows):
            problems.raise_if_any()
        rows = sort_rows(rows, self.ties.rank(self.events), problems)
        rows, index_event = self._index_events(rows)
        rows = settle_instants(rows, self.events, self.ties, index_event != "", problems)
        if len(rows.first) < len(table.subjects):
            problems.raise_if_any()
        dropped = [table.subject_column, *(table.header(name) for name in used if name is not None)]
        # A column that holds the times is not also an option of that name.
        options = dict.fromkeys(set(dropped) & set(COLUMN_OPTIONS)) | dict(self.options)
        enrolment = read_enrolment(table, rows, self.axis, options, index_event, self.planned_end)
        problems.raise_if_any()
        frame = table.frame.drop(columns=dropped, errors="ignore").reset_index(drop=True).copy()
        for name in COLUMN_OPTIONS:
            if name + DISPLACED in frame and name + DISPLACED not in self.unclear:
                frame[name] = frame.pop(name + DISPLACED)
        covariates = Covariates(frame, table.subject_column, self.unclear)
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
        """Keep models from a column whose values the table gives no times for."""
        self.unclear[name] = (
            subject,
            f"has several values of {name!r}, and its table does not say when each one held. One "
            "that comes with an event, such as its cost, is known only afterwards. Add them with "
            "with_measurements(), so that each holds from its time on, or use "
            "EventData.from_intervals. For an effect that differs between transitions, give each "
            "Clock its own coefficient of one plain column.",
        )

    def _marked(self, name: str, word: str) -> np.ndarray:
        """Mark the rows in which a column named after an option, if it was not passed, says so."""
        if name in self.options or name not in self.table.frame:
            return np.zeros(len(self.table.frame), bool)
        codes, cells = distinct(self.table.frame[name])
        return np.array([look_of(cell) == word for cell in cells])[codes]

    def _index_events(self, rows: Rows) -> tuple[Rows, np.ndarray]:
        at_entry = rows.first[(rows.stop == rows.start)[rows.first]]
        at_entry = at_entry[rows.event[at_entry] != NO_EVENT]
        marked = at_entry.size and self._marked("index_event", "true")[rows.record[at_entry]].all()
        if self.options.get("index_event") or marked:
            return take_index_events(rows, self.events, self.ties, len(self.table.subjects))
        return rows, np.full(len(self.table.subjects), "")
