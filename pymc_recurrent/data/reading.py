"""The steps that every layout of table shares, from its cells to checked rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import read_numbers
from pymc_recurrent.data.checks import Ties, settle_instants, sort_rows
from pymc_recurrent.data.covariates import Covariates
from pymc_recurrent.data.rows import Rows
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.times import TimeAxis


class Options(TypedDict, total=False):
    """The keyword arguments that all constructors take. `EventData` describes them."""

    censored: Any
    codes: Mapping[Any, str] | None
    last_event: Any
    prior_events: Any
    follow_up: Any
    ties: str
    resolution: float | None
    tie_order: Sequence[str]
    unit: str | None
    origin: Any


@dataclass(frozen=True, eq=False)
class Enrolment:
    """What is known of each subject beyond its rows.

    Attributes
    ----------
    last_event, follow_up : ndarray of float
        NaN where not given.
    restarted : ndarray of bool
        ``last_event="start"``: all clocks start afresh at entry, and no event is implied.
    index_event : ndarray of str
        The name of an event at entry, which is history and is not scored. Empty if there is none.
    prior_events : dict
        Counts at entry by event name, or under None where no event was named.
    planned_end : ndarray of bool
        The last row runs to an ``end=``, which an absorbing event may have cut short.
    exploded : ndarray of bool
        Simulation stopped at its ceiling, so the record is incomplete.
    """

    last_event: np.ndarray
    follow_up: np.ndarray
    restarted: np.ndarray
    index_event: np.ndarray
    prior_events: dict[str | None, np.ndarray]
    planned_end: np.ndarray
    exploded: np.ndarray


@dataclass
class Reading:
    """A table on its way to `EventData`. A layout fills in the names, the axis and the rows."""

    table: Table
    options: Options
    events: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    axis: TimeAxis = field(default_factory=TimeAxis)
    planned_end: np.ndarray | bool = False
    unclear: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"Unexpected keyword argument {name!r}. The options are {known}.")
        self.table.require_rows()
        self.ties = Ties(
            self.options.get("ties", "raise"),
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
        rows = settle_instants(rows, self.events, self.ties, problems)
        if len(rows.first) < len(table.subjects):
            problems.raise_if_any()
        enrolment = Enrolment(
            self._last_event(rows),
            self._follow_up(rows),
            np.full(len(table.subjects), str(self.options.get("last_event")) == "start"),
            np.full(len(table.subjects), ""),
            self._prior_events(rows),
            np.broadcast_to(self.planned_end, len(table.subjects)),
            np.zeros(len(table.subjects), bool),
        )
        problems.raise_if_any()
        frame = table.frame.drop(columns=[table.subject_column, *used], errors="ignore")
        covariates = Covariates(
            frame.reset_index(drop=True).copy(), table.subject_column, self.unclear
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

    def _last_event(self, rows: Rows) -> np.ndarray:
        given, entry = self.options.get("last_event"), rows.start[rows.first]
        if isinstance(given, str) and given == "start":
            return entry
        times = np.full(len(entry), np.nan)
        if given is not None:
            times = self.axis.setting(self.table, given)[rows.record[rows.first]]
        if not isinstance(given, str):
            # One number speaks of late entrants only.
            times = np.where((entry == 0) & (times > 0), 0.0, times)
        self.table.problems.add(
            "last_event after entry",
            (times > entry) | np.isinf(times),
            None,
            lambda i: f"has last_event {times[i]}, but enters at {entry[i]}",
            'Give a finite time at or before entry, or last_event="start".',
        )
        return np.where(np.isnan(times) & (entry == 0), 0.0, times)

    def _follow_up(self, rows: Rows) -> np.ndarray:
        given, end = self.options.get("follow_up"), rows.stop[rows.last]
        if given is None:
            return np.full(len(end), np.nan)
        times = self.table.per_subject(self.axis.setting(self.table, given), str(given))
        self.table.problems.add(
            "follow_up before the last row",
            (times < end * (1 - 1e-12)) | np.isinf(times),
            None,
            lambda i: f"has follow_up {times[i]}, but is observed until {end[i]}",
            "Give the planned end of observation: a finite time at or after the last stop.",
        )
        return times

    def _prior_events(self, rows: Rows) -> dict[str | None, np.ndarray]:
        given = self.options.get("prior_events")
        if given is None:
            return {}
        by_event = given if isinstance(given, Mapping) else {None: given}
        return {event: self._counts(value, rows) for event, value in by_event.items()}

    def _counts(self, value: Any, rows: Rows) -> np.ndarray:
        if isinstance(value, str):
            cells = self.table.column(value).iloc[rows.record[rows.first]]
        else:
            cells = pd.Series(value, index=range(len(rows.first)))
        counts, _ = read_numbers(cells)
        whole = np.isfinite(counts) & (counts >= 0) & (counts == np.round(counts))
        self.table.problems.add(
            "invalid prior_events",
            ~whole,
            None,
            lambda i: f"has prior_events {cells.iloc[i]}",
            "Give a whole number, 0 or more.",
        )
        return np.where(whole, counts, 0).astype(np.int64)
