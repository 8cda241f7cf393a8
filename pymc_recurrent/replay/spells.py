"""The spell table: each stretch through which one clock ran with unchanging parameters."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from pymc_recurrent.clocks.time_scales import is_ready
from pymc_recurrent.data.cells import as_number
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, changes, ranks
from pymc_recurrent.graph.terms import CLOCK, HISTORY_KINDS, ROW_KINDS, Term, scalar_terms
from pymc_recurrent.replay.columns import stacked
from pymc_recurrent.replay.history import History

ROUNDING = 64 * np.finfo(np.float64).eps
"""The share of a time by which an age that is taken from it may be wrong."""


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
        Times. The age is 0 at `zero`, before a memory adds to it.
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
        return self.history.structure.event[self.timer]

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
        history, passed = self.history, self.history.periods.passed
        if term == CLOCK:
            return history.structure.clock[self.timer].astype(np.int64)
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


def _cuts(history: History, clock: int, terms: list[Term]) -> np.ndarray:
    """Mark the rows at which a clock's spells must begin, even within one period."""
    structure, rows = history.structure, history.rows
    cuts = ~rows.continues()
    for term in terms:
        # A clock's own event ends its period anyway, as do rules that pass it a new value.
        passed = term.kind in ROW_KINDS and history.columns.left_to_rules(term)
        if term != Term("count") and not passed:
            cuts |= changes(history.value(term, np.arange(len(rows))))
    own = structure.clock == clock
    for trigger in set(structure.trigger[own & (structure.trigger != structure.event)]) - {
        NO_EVENT
    }:
        cuts |= np.roll(history.event == trigger, 1)
    return cuts


def _spells_of(history: History, index: int, problems: Problems) -> Spells:
    """Cut a clock's periods wherever risk is interrupted or one of its terms changes."""
    structure, periods, rows = history.structure, history.periods, history.rows
    clock = structure.clocks[index]
    read = scalar_terms(clock.terms)
    terms = read + [term for term in clock.terms if term.kind in HISTORY_KINDS]

    # The cuts divide the rows into pieces. A spell is the overlap of a period with a piece.
    cuts = _cuts(history, index, terms)
    piece, bounds = np.cumsum(cuts, dtype=np.int32) - 1, np.append(np.flatnonzero(cuts), len(rows))
    own = np.flatnonzero(structure.clock[periods.timer] == index).astype(np.int32)
    begin = piece[periods.first[own]]
    sizes = piece[periods.last[own]] - begin + 1
    period, piece = np.repeat(own, sizes), np.repeat(begin, sizes) + ranks(sizes)
    row = np.maximum(bounds[piece], periods.first[period]).astype(np.int32)
    last_row = np.minimum(bounds[piece + 1] - 1, periods.last[period]).astype(np.int32)

    timer, ready, stop = periods.timer[period], periods.ready[period], rows.stop[last_row]
    start = np.minimum(np.maximum(rows.start[row], ready), stop)
    fired = (history.event[last_row] == structure.event[timer]) & is_ready(stop, ready)
    zero = periods.zero[period]
    if clock.keeps_time:
        zero = history.latest_time(structure.trigger[timer], row)
    breaks = np.array(clock.hazard.breaks)
    spells = Spells(history, terms, breaks, timer, period, row, last_row, start, stop, zero, fired)
    spells = spells[(stop > start) | fired]
    for term in read:
        history.columns.check(term, spells.value(term), spells.row, problems)
    return spells


def cut_into_spells(history: History) -> list[Spells]:
    """Give the spells of each clock."""
    problems = Problems(history.data.subjects)
    result = [_spells_of(history, k, problems) for k in range(len(history.structure.clocks))]
    problems.raise_if_any()
    return result
