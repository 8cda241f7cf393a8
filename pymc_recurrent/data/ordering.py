"""Put raw intervals in order, and refuse or resolve what cannot be a path."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes, ranks, same_time


@dataclass(frozen=True)
class Ties:
    """What to do with two events of one subject at one time.

    `settled` means that the rows already have tied events in the order that they happened.
    """

    policy: str = "raise"
    resolution: float | None = None
    order: Sequence[str] = ()
    settled: bool = False

    def __post_init__(self) -> None:
        if self.policy not in ("raise", "keep", "merge", "spread"):
            raise ValueError(f'ties is "raise", "keep", "merge" or "spread", not {self.policy!r}.')
        if (self.policy == "spread") != (self.resolution is not None):
            raise ValueError(
                'ties="spread" and resolution= go together. The resolution is the step in which '
                "times were recorded, such as 1 for whole days."
            )
        if self.resolution is not None and not 0 < self.resolution < np.inf:
            raise ValueError(f"resolution must be a positive number, not {self.resolution}.")

    def rank(self, events: tuple[str, ...]) -> np.ndarray:
        """Rank the kinds of event for breaking ties, with no event last. Equal ranks stay tied."""
        keys = [] if self.settled else [name_key(name) for name in self.order]
        known = [keys.index(k) if k in keys else len(keys) for k in map(name_key, events)]
        return np.array([*known, len(keys) + 1], np.int32)


def _span(rows: Rows, i: int) -> str:
    return f"({rows.start[i]}, {rows.stop[i]}]"


def sort_rows(rows: Rows, rank: np.ndarray, problems: Problems) -> Rows:
    """Sort intervals, close gaps due to rounding, and note backward or overlapping rows."""
    rows = replace(rows, stop=np.where(same_time(rows.stop, rows.start), rows.start, rows.stop))
    raw, backwards = rows, rows.stop < rows.start
    problems.add(
        "stop before start",
        backwards,
        rows.subject,
        lambda i: f"has the row {_span(raw, i)}, whose stop is before its start",
        "Correct the times, or check that the two columns are not swapped.",
    )
    rows = rows[~backwards] if backwards.any() else rows
    step = np.diff(rows.subject)
    if not ((step > 0) | ((step == 0) & (np.diff(rows.stop) > 0))).all():
        # Midpoints put a row of length 0 between its neighbours, even if rounding shifted it.
        rows = rows[np.lexsort((rank[rows.event], rows.start + rows.stop, rows.subject))]

    follows, before = ~changes(rows.subject), np.roll(rows.stop, 1)
    start = np.where(follows & same_time(rows.start, before), before, rows.start)
    stop = np.where(rows.stop == rows.start, start, rows.stop)
    ordered = replace(rows, start=start, stop=stop)
    overlaps = follows & (start < before)
    duplicate = overlaps & ~changes(rows.start) & ~changes(rows.stop)
    problems.add(
        "duplicate rows",
        duplicate,
        rows.subject,
        lambda i: f"has duplicate rows for {_span(ordered, i)}",
        "Delete the copy. For one row per possible transition, use EventData.from_transitions.",
    )
    problems.add(
        "overlapping rows",
        overlaps & ~duplicate,
        rows.subject,
        lambda i: f"has the rows {_span(ordered, i - 1)} and {_span(ordered, i)}, which overlap",
        "Make each row start at or after the previous stop. "
        "For one row per gap length, use EventData.from_gaps.",
    )
    return ordered


def take_index_events(
    rows: Rows, events: tuple[str, ...], ties: Ties, size: int
) -> tuple[Rows, np.ndarray]:
    """Remove the event at each subject's entry, and give its name. "" for none."""
    who, names = rows.subject, np.array([*events, ""])
    entry = rows.start[np.repeat(rows.first, np.diff(rows.offsets))]
    at_entry = np.flatnonzero((rows.stop == entry) & (rows.event != NO_EVENT))
    index, first = np.full(size, NO_EVENT), at_entry[changes(who[at_entry])]
    index[who[first]] = rows.event[first]
    taken = at_entry[rows.event[at_entry] == index[who[at_entry]]]
    event = rows.event.copy()
    event[taken if ties.policy == "merge" else first] = NO_EVENT
    return replace(rows, event=event), names[index]


def settle_instants(
    rows: Rows, events: tuple[str, ...], ties: Ties, indexed: np.ndarray, problems: Problems
) -> Rows:
    """Resolve the rows of length 0: tied events, events with no time at risk, and empty rows.

    `indexed` marks subjects with an index event. They enter at it, even if risk begins later.
    """
    instant = rows.stop == rows.start
    if not instant.any():
        return rows
    empty = instant & (rows.event == NO_EVENT)
    has_more = np.bincount(rows.subject, ~empty)[rows.subject] > 0
    filled = np.flatnonzero(~empty)[::-1]
    begins = np.full(len(indexed), np.inf)
    begins[rows.subject[filled]] = rows.start[filled]
    early = indexed[rows.subject] & (rows.start < begins[rows.subject])
    rows = rows[~empty | (changes(rows.subject) & (early | ~has_more))]
    # The empty row left by an index event takes the state after that event, from the next row.
    waits = rows.first[(rows.first < rows.last) & (rows.stop == rows.start)[rows.first]]
    waits = waits[indexed[rows.subject[waits]]]
    rows.state[waits] = rows.state[waits + 1]

    instant = (rows.stop == rows.start) & (rows.event != NO_EVENT)
    stranded = instant & ~rows.continues()
    _note_stranded(rows, stranded, indexed, events, problems)
    # An event written on a row of its own belongs to the event-free row that ends there.
    moved = np.flatnonzero(instant & ~stranded & (np.roll(rows.event, 1) == NO_EVENT))
    event = rows.event.copy()
    event[moved - 1] = event[moved]
    kept = np.delete(np.arange(len(rows)), moved)
    rows = replace(rows, event=event)[kept]
    tied = (instant & ~stranded)[kept]
    return _resolve_ties(rows, tied, events, ties, problems) if tied.any() else rows


def _note_stranded(
    rows: Rows,
    stranded: np.ndarray,
    indexed: np.ndarray,
    events: tuple[str, ...],
    problems: Problems,
) -> None:
    def describe(i: int) -> str:
        return (
            f"has event {events[rows.event[i]]!r} at time {rows.stop[i]:g}, "
            "with no time at risk before it"
        )

    at_entry = stranded & changes(rows.subject)
    problems.add(
        "event at entry",
        at_entry & ~indexed[rows.subject],
        rows.subject,
        describe,
        "If that event only starts the clock, as a mainshock or a first admission does, pass "
        "index_event=True: it is then history, and is not scored. If it ends the record, as a "
        "death does, drop the subject or give the event a later time.",
    )
    problems.add(
        "several events at entry",
        at_entry & indexed[rows.subject],
        rows.subject,
        describe,
        "Only one event can be the index event. To take them as one, pass ties='merge'. Otherwise "
        "delete the others and count them with prior_events=, or give them later times.",
    )
    problems.add(
        "event with no time at risk",
        stranded & ~at_entry,
        rows.subject,
        describe,
        "Start its row earlier, or delete it.",
    )


def _resolve_ties(
    rows: Rows, tied: np.ndarray, events: tuple[str, ...], ties: Ties, problems: Problems
) -> Rows:
    def describe(i: int) -> str:
        first, second = events[rows.event[i - 1]], events[rows.event[i]]
        return f"has two events tied at time {rows.stop[i]}: {first!r} and {second!r}"

    mixed = tied & changes(rows.event)
    if ties.policy == "raise":
        problems.add(
            "tied events",
            tied & ~mixed,
            rows.subject,
            describe,
            'Delete one if it is a duplicate row. Otherwise pass ties="keep" (both count, at that '
            'instant), ties="merge" (they are one event), or ties="spread" with resolution=.',
        )
    if ties.policy == "spread":
        rank = ties.rank(events)[rows.event]
        mixed &= ~changes(rank) & np.roll(tied, 1) & (not ties.settled)
    note_unordered(mixed, rows.subject, describe, problems)
    if ties.policy == "merge":
        return rows[~tied]
    return _spread(rows, tied, ties.resolution, problems) if ties.resolution else rows


def note_unordered(
    where: np.ndarray, subject: np.ndarray, describe: Callable[[int], str], problems: Problems
) -> None:
    """Note ties between different events whose order is not known."""
    problems.add(
        "tied events of different kinds",
        where,
        subject,
        describe,
        'Their order matters. Pass ties="spread" with resolution= and tie_order=[first, second].',
    )


def _spread(rows: Rows, tied: np.ndarray, resolution: float, problems: Problems) -> Rows:
    """Space k tied events evenly over the last `resolution`, the last keeping its time."""
    sizes = np.diff(np.append(np.flatnonzero(~tied), len(rows)))
    size = np.repeat(sizes, sizes)
    stop = rows.stop - resolution * (size - 1 - ranks(sizes)) / size
    start = np.where(tied, np.roll(stop, 1), rows.start)
    problems.add(
        "no room to spread ties",
        (size > 1) & (stop <= start),
        rows.subject,
        lambda i: f"has events tied at the end of {_span(rows, i)}, too short a row to spread them",
        "Pass a smaller resolution.",
    )
    warnings.warn(
        f"{tied.sum()} tied events were spread. The shape of a renewal (gap-time) hazard depends "
        "on how far, so refit with another resolution to see how much it matters here.",
        skip_file_prefixes=(str(Path(__file__).parent),),
    )
    return replace(rows, start=start, stop=stop)
