"""The spell table: each stretch through which one clock ran with unchanging parameters."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pymc_recurrent.data.cells import as_number
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, changes, ranks
from pymc_recurrent.graph.terms import Term
from pymc_recurrent.replay.columns import Columns, scalar_terms, stacked
from pymc_recurrent.replay.replay import Replay, is_ready

HISTORY_KINDS = ("count", "last_time", "last_gap")
ROUNDING = 64 * np.finfo(np.float64).eps
"""The share of a time by which an age that is taken from it may be wrong."""


class History:
    """What had happened before each row."""

    def __init__(self, replayed: Replay) -> None:
        self.replay, self.rows = replayed, replayed.data.rows
        self.columns = Columns(replayed.specification, replayed.data)

    @cached_property
    def event_rows(self) -> np.ndarray:
        """The rows that end in an event, by event and then in order."""
        rows = np.flatnonzero(self.replay.event != NO_EVENT)
        return rows[np.argsort(self.replay.event[rows], kind="stable")]

    def earlier(self, event: Any, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count a subject's recorded events before a row, and place the latest in `event_rows`."""
        n = np.int64(len(self.rows))
        keys = self.replay.event[self.event_rows] * n + self.event_rows
        end = np.searchsorted(keys, event * n + row)
        begin = np.searchsorted(keys, event * n + self.rows.first[self.rows.subject[row]])
        return end - begin, np.where(end > begin, end - 1, -1)

    @cached_property
    def _last(self) -> dict[str, np.ndarray]:
        rows = self.rows
        ends = np.where(self.replay.event != NO_EVENT, np.arange(len(rows)), -1)
        latest = np.append(-1, np.maximum.accumulate(ends)[:-1])
        any_yet = latest >= rows.first[rows.subject]
        time = np.where(any_yet, rows.stop[latest], self.replay.entry.origin[rows.subject])
        return {"last_time": time, "last_gap": np.where(any_yet, time - time[latest], 0.0)}

    def value(self, term: Term, row: np.ndarray, own: Any = None) -> np.ndarray:
        """Give a scalar term's value in some rows, for clocks of the event `own`."""
        if term.kind == "count":
            event = own if term.label is None else self.replay.specification.event_named(term.label)
            return (
                self.earlier(event, row)[0]
                + self.replay.entry.counts[self.rows.subject[row], event]
            )
        return (self._last[term.kind] if term.kind in HISTORY_KINDS else self.columns[term])[row]


@dataclass(frozen=True, eq=False)
class Spells:
    """One clock's spells, by timer, subject and time.

    Attributes
    ----------
    terms : list of Term
        The scalar terms that the clock reads, other than time.
    breaks : ndarray
        The ages at which its hazard may jump.
    timer, period : ndarray of int
    row, last_row : ndarray of int
        The first and the last of the data's rows that a spell covers.
    start, stop, zero : ndarray of float
        Times. The age is 0 at `zero`, before any virtual age is added.
    fired : ndarray of bool
    """

    history: History
    terms: list[Term]
    breaks: np.ndarray
    timer: np.ndarray
    period: np.ndarray
    row: np.ndarray
    last_row: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    zero: np.ndarray
    fired: np.ndarray

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, index: np.ndarray) -> Self:
        if index.dtype == bool and index.all():
            return self
        return replace(self, **{f.name: getattr(self, f.name)[index] for f in fields(self)[3:]})

    @property
    def subject(self) -> np.ndarray:
        """Each spell's subject."""
        return self.history.rows.subject[self.row]

    @property
    def event(self) -> np.ndarray:
        """The event that each spell's clock produces."""
        return self.history.replay.specification.structure.event[self.timer]

    @property
    def age_in(self) -> np.ndarray:
        """The age at the start."""
        return np.maximum(self.start - self.zero, 0.0)

    @property
    def age_out(self) -> np.ndarray:
        """The age at the stop. One that misses a break only through rounding is put on it."""
        age = np.maximum(self.stop - self.zero, 0.0)
        if not len(self.breaks):
            return age
        below = self.breaks[np.maximum(np.searchsorted(self.breaks, age) - 1, 0)]
        rounding = ROUNDING * np.maximum(np.abs(self.stop), np.abs(self.zero))
        return np.where(np.abs(age - below) <= rounding, below, age)

    @property
    def width(self) -> np.ndarray:
        """The time at risk."""
        return self.stop - self.start

    def value(self, term: Term) -> np.ndarray:
        """Give a term's value in each spell."""
        return stacked(term, self._scalar)

    def _scalar(self, term: Term) -> np.ndarray:
        history, passed = self.history, self.history.replay.values
        values = history.value(term, self.row, self.event if term.kind == "count" else None)
        if passed and term.kind in ("col", "index"):
            cells = [passed[period].get(term.label) for period in self.period]
            given = [cell for cell in cells if cell is not None]
            values[[cell is not None for cell in cells]] = (
                list(map(as_number, given))
                if term.kind == "col"
                else history.columns.positions(term, given)
            )
        return values

    def latest_exciting(self) -> np.ndarray:
        """Place the latest exciting event in the history's `event_rows`, or give -1."""
        return self.history.earlier(
            self.history.replay.specification.exciting()[self.timer], self.row
        )[1]


def cut_into_spells(history: History, clock_index: int, problems: Problems) -> Spells:
    """Cut a clock's periods wherever risk is interrupted or one of its terms changes."""
    replayed, rows = history.replay, history.rows
    structure, periods = replayed.specification.structure, replayed.periods
    clock = structure.clocks[clock_index]
    read = scalar_terms(clock.terms)
    terms = read + [term for term in clock.terms if term.kind in HISTORY_KINDS]
    breaks = ~rows.continues()
    for term in terms:
        # A clock's own event ends its period anyway.
        if term != Term("count") and not (term in read and history.columns.left_to_rules(term)):
            breaks |= changes(history.value(term, np.arange(len(rows))))
    exciting = replayed.specification.exciting()[structure.clock == clock_index]
    if (exciting != structure.event[structure.clock == clock_index]).any() and exciting[0] >= 0:
        breaks |= np.roll(replayed.event == exciting[0], 1)

    own = np.flatnonzero(structure.clock[periods.timer] == clock_index).astype(np.int32)
    piece, bounds = (
        np.cumsum(breaks, dtype=np.int32) - 1,
        np.append(np.flatnonzero(breaks), len(rows)),
    )
    begin = piece[periods.first[own]]
    sizes = piece[periods.last[own]] - begin + 1
    period, piece = np.repeat(own, sizes), np.repeat(begin, sizes) + ranks(sizes)
    row = np.maximum(bounds[piece], periods.first[period]).astype(np.int32)
    last_row = np.minimum(bounds[piece + 1] - 1, periods.last[period]).astype(np.int32)
    timer, ready, stop = periods.timer[period], periods.ready[period], rows.stop[last_row]
    start = np.minimum(np.maximum(rows.start[row], ready), stop)
    fired = (replayed.event[last_row] == structure.event[timer]) & is_ready(stop, ready)
    spells = Spells(
        history,
        terms,
        np.array(clock.hazard.breaks),
        timer,
        period,
        row,
        last_row,
        start,
        stop,
        periods.zero[period],
        fired,
    )
    spells = spells[(stop > start) | fired]
    if exciting[0] >= 0:
        latest = spells.latest_exciting()
        since = np.append(rows.stop[history.event_rows], 0.0)[latest]
        entered = rows.start[rows.first][spells.subject]
        spells = replace(spells, zero=np.where(latest < 0, entered, since))
    for term in read:
        history.columns.check(term, spells.value(term), spells.row, problems)
    return spells


def all_spells(replayed: Replay) -> list[Spells]:
    """Give the spells of each clock."""
    history, problems = History(replayed), Problems(replayed.data.subjects)
    clocks = range(len(replayed.specification.clocks))
    result = [cut_into_spells(history, clock, problems) for clock in clocks]
    problems.raise_if_any()
    return result
