"""Read a log in which each row gives the state, and the covariates, from its time on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from pymc_recurrent.data.cells import comparable, is_blank, name_key, read_numbers
from pymc_recurrent.data.raw_times import read_moments
from pymc_recurrent.data.reading import Options, Reading, move_names
from pymc_recurrent.data.rounding import unified
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.table import Table, subject_or_none
from pymc_recurrent.data.times import TimeAxis, check_times

MOST_PERMUTED = 7


def read_states(
    df: Any,
    columns: tuple[Any, str, str],
    end: Any,
    subjects: Any,
    exact_times: bool,
    options: Options,
) -> dict[str, Any]:
    """Read a log of state changes. `columns` are the subject, time and state."""
    _, time, state = columns
    frame, subject = subject_or_none(df, columns[0], [time, state])
    reading = Reading.begin(frame, subject, subjects, options)
    table = reading.table
    moments = read_moments(table, time)
    reading.axis = TimeAxis.read(table, moments, options, first=moments)
    times = reading.axis.measure(moments, table.subject)
    check_times(table, times, time)
    code, ends = reading.read_states(state), reading.read_ends(end)
    times, ends = unified([times, ends], np.append(times, ends), reading.axis.slack)
    record = np.lexsort((times, table.subject)).astype(np.int32)
    record = _order_ties(reading, record[~table.unreadable[record]], times, code)
    reading.raise_if_any()

    who, begin, source = table.subject[record], times[record], code[record]
    is_last = np.roll(changes(who), -1)
    table.problems.add(
        "row after the end",
        begin > ends[who],
        who,
        lambda i: f"has a row at time {begin[i]}, after its end at {ends[who[i]]}",
        "Correct the time or the end, or delete the row.",
    )
    repeats = ~changes(who) & ~changes(source)
    stop = np.where(
        is_last, np.where(repeats, begin, np.fmax(ends[who], begin)), np.roll(begin, -1)
    )
    target = np.where(is_last, source, np.roll(source, -1))
    moves = source != target
    event = np.full(len(who), NO_EVENT, np.int32)
    event[moves], reading.events = move_names(
        source[moves], target[moves], reading.states, reading.states
    )
    reading.planned_end = (stop > begin)[is_last]
    rows = Rows(who, begin, stop, event, source, record)
    _check_repeats(reading, rows, repeats, ends, exact_times, (time, state))
    if end is None:
        left = np.isin(source, source[moves])
        table.problems.add(
            "no end of follow-up",
            is_last & left & ~repeats,
            who,
            lambda i: f"enters {reading.states[source[i]]!r} at time {begin[i]}, in its last row",
            "Say when observation ended: pass end=, or add a last row that repeats the state.",
        )
    return reading.finish(rows, (time, state))


def _check_repeats(
    reading: Reading,
    rows: Rows,
    repeats: np.ndarray,
    ends: np.ndarray,
    exact_times: bool,
    used: Sequence[str],
) -> None:
    """Refuse rows that repeat the state and may be visits, or may or may not close follow-up."""
    problems, who = reading.table.problems, rows.subject
    is_last = np.roll(changes(who), -1)
    early = repeats & is_last & (rows.start < ends[who])
    inner = repeats & ~is_last & (not exact_times)
    if not (early.any() or inner.any()):
        return
    updates = _updates(reading.table, rows, used)
    problems.add(
        "last row may not close follow-up",
        early & updates,
        who,
        lambda i: (
            f"has a last row at time {rows.start[i]} that repeats the state but changes a "
            f"covariate, before its end at {ends[who[i]]}"
        ),
        "If observation stopped there, give that time as its end. If it went on, add a last row "
        "at the end.",
    )
    idle = inner & ~updates
    if idle.sum() >= max(3, 0.2 * (~changes(who) & ~is_last).sum()):
        problems.add(
            "visits",
            idle,
            who,
            lambda i: (
                f"has a row at time {rows.start[i]} that repeats the state and changes nothing "
                f"else, as {idle.sum()} rows do, so the table looks like visits"
            ),
            "A move that is found at a visit happened at an unknown time before it, and taking it "
            "for exact biases the rates. Use EventData.from_visits. If every move is recorded when "
            "it happened, pass exact_times=True.",
        )


def _updates(table: Table, rows: Rows, used: Sequence[str]) -> np.ndarray:
    """Mark the rows that change a covariate. Dates, and ages that track the time, do not count."""
    follows, result = ~changes(rows.subject), np.zeros(len(rows), bool)
    elapsed = np.diff(rows.start, prepend=0.0)[follows]
    for name in table.frame.columns.difference([table.header(name) for name in used], sort=False):
        column = table.frame[name]
        new = (
            follows
            & changes(comparable(column)[rows.covariate_row])
            & ~is_blank(column)[rows.covariate_row]
        )
        if column.dtype.kind == "M" or not new.any():
            continue
        numbers = read_numbers(column)[0][rows.covariate_row]
        rise = np.diff(np.where(np.isfinite(numbers), numbers, 0.0), prepend=0.0)[follows]
        in_step = elapsed * rise.sum() / (elapsed.sum() or 1)
        is_age = len(np.unique(elapsed)) > 3 and (np.abs(rise - in_step) < 0.02 * rise.mean()).all()
        result |= new & (not is_age)
    return result


def _order_ties(
    reading: Reading, record: np.ndarray, times: np.ndarray, code: np.ndarray
) -> np.ndarray:
    """Put in order the rows that share a subject and a time."""
    table, ties = reading.table, reading.ties
    who, time = table.subject[record], times[record]
    enters = changes(who)
    first = np.flatnonzero(enters | changes(time))
    size = np.diff(first, append=len(record))
    if not (size > 1).any():
        return record
    is_open = (ties.policy == "spread") | (enters[first] & bool(reading.options.get("index_event")))
    alone, state = np.repeat(size == 1, size), code[record]
    plain = alone & np.roll(alone, 1) & ~enters
    seen = set(zip(np.roll(state, 1)[plain].tolist(), state[plain].tolist(), strict=True))
    # The written order breaks ties only for subjects whose rows are sorted by time.
    shuffled = np.bincount(who, ~enters & (np.diff(record, prepend=0) < 0)) > 0
    choose = cache(lambda *group: _likeliest(reading, seen, *group))
    unknown, record = np.zeros(len(record), bool), record.copy()
    for begin, count in zip(first[is_open & (size > 1)], size[is_open & (size > 1)], strict=True):
        end = begin + count
        before = -1 if enters[begin] else code[record[begin - 1]]
        # A subject's last row may repeat the state, to close follow-up.
        goes_on = end + 1 < len(who) and who[end + 1] == who[begin] and alone[end]
        after = state[end] if goes_on else -1
        order = choose(before, tuple(state[begin:end]), after, not shuffled[who[begin]])
        if order is None:
            unknown[begin] = True
        else:
            record[begin:end] = record[begin:end][list(order)]
    closed = np.zeros(len(record), bool)
    closed[first[~is_open & (size > 1)]] = True
    for where, remedy in (
        (closed & ~enters, 'Delete one, or pass ties="spread" with resolution=.'),
        (closed & enters, "Delete one, or if it moves as it enters, pass index_event=True."),
        (unknown, "List the states or the moves in the order they happen, with tie_order=."),
    ):
        table.problems.add(
            "two states at one time",
            where,
            who,
            lambda i: f"has duplicate rows at time {time[i]}, whose order is unknown",
            remedy,
        )
    reading.ties = replace(ties, settled=True)
    return record


def _likeliest(
    reading: Reading,
    seen: set[tuple[int, int]],
    before: int,
    states: tuple[int, ...],
    after: int,
    in_order: bool,
) -> tuple[int, ...] | None:
    """Order tied states by `tie_order`, then by fewest repeats, then as written. None if unsure."""
    names = [*map(name_key, reading.states), ""]
    rank = {name_key(name): i for i, name in enumerate(reading.ties.order)}
    written = tuple(range(len(states)))
    if len(states) > MOST_PERMUTED and not in_order:
        return None
    orders = permutations(written) if len(states) <= MOST_PERMUTED else [written]
    paths: dict[tuple[int, ...], tuple[int, ...]] = {}
    for order in orders:
        paths.setdefault(tuple(states[i] for i in order), order)

    def faults(path: tuple[int, ...]) -> tuple[int, ...]:
        moves = pairwise((before, *path))
        ranks = [rank.get(f"{names[a]}_{names[b]}", rank.get(names[b])) for a, b in moves]
        named = [r for r in ranks if r is not None]
        repeats = sum(a == b for a, b in pairwise((before, *path, after)))
        return named != sorted(named), -len(named), repeats

    fewest = min(map(faults, paths))
    best = [path for path in paths if faults(path) == fewest]
    if len(best) == 1:
        return paths[best[0]]
    usual = [p for p in best if all(a < 0 or (a, b) in seen for a, b in pairwise((before, *p)))]
    if in_order and states in (usual or best):
        return written
    return None
