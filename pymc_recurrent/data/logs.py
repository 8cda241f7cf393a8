"""Read a log with one row for each event."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import (
    comparable,
    distinct,
    get_column,
    is_blank,
    positions,
    take,
    to_pandas,
)
from pymc_recurrent.data.event_columns import ends_follow_up
from pymc_recurrent.data.missing_ids import lacks_ids, refuse_unnamed_ids, with_own_ids
from pymc_recurrent.data.ordering import note_unordered
from pymc_recurrent.data.problems import DataError, listing, show
from pymc_recurrent.data.raw_times import read_moments, read_setting
from pymc_recurrent.data.reading import Options, Reading, listed
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.table import Table, subject_or_none
from pymc_recurrent.data.times import TimeAxis, check_times


def _with_listed_subjects(df: Any, subject: Any, subjects: Any) -> tuple[Table, np.ndarray]:
    """Join `subjects`, add a stand-in row for each that the log lacks, and mark those rows."""
    table = Table(df, subject)
    logged = len(table.frame)
    if subjects is not None:
        everyone = Table(subjects, subject)
        absent = everyone.subjects[positions(everyone.subjects, table.subjects) < 0]
        if absent.size:
            index = np.append(np.arange(logged), np.full(absent.size, -1))
            frame = pd.DataFrame({name: take(x, index) for name, x in table.frame.items()})
            name, declared = table.subject_column, table.ids_are_declared
            ids = np.concatenate([table.subjects.astype(object), absent.astype(object), [None]])
            codes = np.append(table.subject, len(table.subjects) + np.arange(absent.size))
            frame[name] = pd.Series(ids[codes], dtype=object)
            table, parts = Table(frame, name), table.id_parts
            table.ids_are_declared, table.id_parts = declared, parts
        table.require_rows()
        table.join(everyone)
    return table, np.arange(len(table.frame)) >= logged


def _fill_subject_columns(
    reading: Reading,
    used: list[Any],
    is_event: np.ndarray,
    times: Any,
    stand_in: np.ndarray,
    has_end: bool,
) -> None:
    """Copy each subject's single value of a column to all its rows. Note the unclear columns."""
    table = reading.table
    skip = [table.subject_column, *table.joined, *map(table.header, used)]
    # With no end, a table with one row for each subject is of lifetimes, and not a log.
    is_log, filled = has_end or len(table.frame) > len(table.subjects) or not is_event.all(), {}
    for name in table.frame.columns.difference(skip, sort=False):
        column = table.frame[name]
        code, is_given = comparable(column), ~is_blank(column)
        given = np.flatnonzero(is_given)
        source = np.full(len(table.subjects) + 1, -1)
        source[table.subject[given]] = given
        source = np.where(source[table.subject] < 0, np.arange(len(code)), source[table.subject])
        differs = given[code[given] != code[source[given]]]
        if differs.size:
            reading.note_several_values(name, int(table.subject[differs[0]]))
            continue
        filled[name] = column.iloc[source].set_axis(column.index)
        varies = changes(code[given])[1:].any()
        if is_log and varies and _comes_with_events(table, is_given, is_event, times, stand_in):
            reading.unclear[name] = (
                f"Subject {show(table.subjects[table.subject[given[0]]])} "
                f"has {name!r} only beside an event, so it may be known only afterwards, as a "
                "cost is. If it was known from the start, give it in subjects=. If it holds from "
                "the event on, add it with with_measurements()."
            )
    table.frame = pd.DataFrame({**dict(table.frame.items()), **filled})


def _comes_with_events(
    table: Table, given: np.ndarray, is_event: np.ndarray, times: np.ndarray, stand_in: np.ndarray
) -> bool:
    """Tell whether a column with one value for each subject may describe events, not subjects."""
    if (given & ~is_event).any():
        return False
    repeated = (np.bincount(table.subject[given] + 1) > 1).sum()
    # A value repeated within a subject suggests that it describes the subject. Blank closing rows
    # suggest that it describes events, so with those, three subjects must repeat it.
    if repeated >= (3 if (~is_event & ~stand_in).any() else 1):
        return False
    is_first = pd.Series(times).groupby(table.subject).transform("min").to_numpy() == times
    return not ((given == is_first).all() and (is_event & ~given).any())


def _close(reading: Reading, log: Rows, entry: np.ndarray, end: np.ndarray) -> Rows:
    """Turn a sorted log into intervals. A subject with no closing row is at risk until `end`."""
    problems, who = reading.table.problems, log.subject
    is_last = np.roll(changes(who), -1)
    closes = log.event == NO_EVENT
    problems.add(
        "row after the end of follow-up",
        np.roll(closes & ~is_last, 1),
        who,
        lambda i: (
            f"has a {'duplicate ' if closes[i] and log.stop[i] == log.stop[i - 1] else ''}row at "
            f"time {log.stop[i]}, after the row with no event at {log.stop[i - 1]} closed follow-up"
        ),
        "Keep one closing row, the last, and delete others that are no event. For time off "
        "risk, use EventData.from_intervals.",
    )
    problems.add(
        "row after the end",
        (log.stop > end[who]) & ~reading.axis.same_time(log.stop, end[who]),
        who,
        lambda i: f"has a row at time {log.stop[i]}, after its end at {end[who[i]]}",
        "Correct the time or the end, or delete the row.",
    )
    start = np.where(changes(who), entry[who], np.roll(log.stop, 1))
    runs_on = np.flatnonzero(is_last & ~closes & (end[who] > log.stop))
    reading.planned_end = np.isin(np.arange(len(end)), who[runs_on])
    return Rows(
        np.append(who, who[runs_on]),
        np.append(start, log.stop[runs_on]),
        np.append(log.stop, end[who[runs_on]]),
        np.append(log.event, np.full(len(runs_on), NO_EVENT, np.int32)),
        np.append(log.state, log.state[runs_on]),
        np.append(log.covariate_row, log.covariate_row[runs_on]),
    )


def _has_a_row_each(df: Any, columns: tuple[Any, str, Any], options: Options) -> bool:
    """Tell whether a table with no ids and no end cannot be one sequence, as survival data."""
    (subject, time, event), frame = columns, to_pandas(df)
    if not (subject is None or lacks_ids(frame, subject)) or not len(frame):
        return False
    reading = Reading(table := Table(frame, None), options)
    is_event, times = reading.read_events(event) != NO_EVENT, read_moments(table, time).values
    used = [*listed(time, event), table.subject_column]
    others = table.frame.columns.difference(list(map(table.header, used)))
    varies = any(changes(comparable(table.frame[name]))[1:].any() for name in others)
    closings = times[~is_event]
    if len(closings):
        is_sequence = len(closings) == 1 and not (times > closings[0]).any()
    else:
        # A sequence that lacks its end is written in order, and lifetimes seldom are.
        is_sequence = subject is None or bool((times[1:] >= times[:-1]).all())
    if is_sequence and (subject is None or not varies):
        return False
    if subject is not None and len(closings):
        refuse_unnamed_ids(table.frame, used, times, times, is_event)
    return True


def _starts_at_first_events(
    reading: Reading, times: np.ndarray, is_event: np.ndarray, is_alone: bool, has_list: bool
) -> np.ndarray:
    """Give each subject's entry, for ``index_event=True`` and no start.

    It is time 0 if events happen then, as admissions do. Otherwise it is the first event.
    """
    table = reading.table
    first = np.full(len(table.subjects), np.inf)
    np.fmin.at(first, table.subject[is_event], times[is_event])
    has_none, at_zero = np.isinf(first), first == 0
    # In a log of events alone, with no list of subjects, it is an event that makes one known.
    if not has_none.any() and (not at_zero.any() or (is_alone and not has_list)):
        return first
    if at_zero.any() and not (is_alone and not has_none.any()):
        return np.zeros(len(first))
    table.problems.add(
        "unknown index event",
        ~at_zero & (has_none == has_none.any()),
        None,
        lambda i: "has no event at time 0, so index_event=True does not say when it entered",
        "If each subject enters at its first event, give those times as start=, a column. If all "
        "enter at time 0, pass start=0.",
    )
    return np.zeros(len(first))


def read_events(
    df: Any,
    columns: tuple[Any, str, Any],
    start: Any,
    end: Any,
    subjects: Any,
    options: Options,
    *,
    complete: bool = False,
) -> dict[str, Any]:
    """Read one row per event. `columns` are the subject, time and event.

    A `complete` log comes from `from_times`. It has every subject, and its ids and event names skip
    the checks for look-alikes and counts.
    """
    subject, time, event = columns
    if isinstance(event, str):
        get_column(to_pandas(df), event, "If every row is an event, pass event=None.")
    if subjects is None and end is None and _has_a_row_each(df, columns, options):
        df, subject = with_own_ids(df)
    elif subjects is None:
        df, subject = subject_or_none(df, subject, listed(time, event))
    table, stand_in = _with_listed_subjects(df, subject, subjects)
    reading = Reading(table, options)
    if not complete:
        table.check_ids()
    if event is None:
        event = f"{time} is an event"
        table.frame = table.frame.assign(**{event: ~stand_in})
    code, moments = reading.read_events(event, are_names=complete), read_moments(table, time)
    _fill_subject_columns(
        reading, listed(time, event), code != NO_EVENT, moments.values, stand_in, end is not None
    )
    starts = None if start is None else read_setting(table, start, "start", moments.zone)
    # With index events, each subject starts at its first.
    first = moments if starts is None and options.get("index_event") else starts
    reading.axis = axis = TimeAxis.read(table, moments, options, first=first)
    times, entry = axis.measure(moments, table.subject), np.zeros(len(table.subjects))
    if starts is not None:
        begins = axis.measure(starts, table.subject)
        check_times(table, begins, start)
        entry = table.per_subject(begins, str(start))
        table.reject(
            "row before the start",
            (times < begins) & ~axis.same_time(times, begins),
            lambda i: (
                f"has {'a row' if code[i] == NO_EVENT else 'an event'} at time {times[i]}, before "
                f"its start at {begins[i]}"
            ),
            "Correct the time or the start. If it happened before observation began, delete the "
            "row, and give that history with last_event= and prior_events=.",
        )
    check_times(table, times, time, needed=~stand_in)
    is_alone = not (complete or table.unreadable.any() or (code[~stand_in] == NO_EVENT).any())
    from_index = options.get("index_event") and starts is None and not table.unreadable.any()
    if from_index and not complete:
        entry = _starts_at_first_events(
            reading, times, code != NO_EVENT, is_alone, subjects is not None
        )
    # A listed subject who starts after an end that all share is yet to be installed.
    is_shared = not (isinstance(end, str) and table.has(end))
    ends = reading.read_ends(end, np.where(stand_in & is_shared, entry[table.subject], -np.inf))

    if is_alone:
        _check_log_of_events_alone(reading, subjects is not None or bool(from_index), end)
    if options.get("censored") is not None:
        early = (times < ends[table.subject]) & ~axis.same_time(times, ends[table.subject])
        _check_closing_labels(table, event, early & (code == NO_EVENT), times)
    table.reject(
        "no end of follow-up",
        (stand_in | (end is not None) & ~np.isin(table.subject, table.subject[code == NO_EVENT]))
        & np.isnan(ends[table.subject]),
        lambda i: "has neither a closing row nor an end",
        "Say when its observation ended, with end=.",
    )
    times = np.where(stand_in, ends[table.subject], times)
    rank = reading.ties.rank(reading.events)[code]
    record = np.lexsort((code, rank, times, table.subject)).astype(np.int32)
    record = record[~table.unreadable[record]]
    no_state = np.full(len(record), -1, np.int32)
    log = Rows(table.subject[record], times[record], times[record], code[record], no_state, record)
    if reading.ties.policy == "spread":
        tied = ~changes(log.subject) & ~changes(log.stop) & ~changes(rank[record])
        note_unordered(
            tied & changes(log.event),
            log.subject,
            lambda i: f"has events of different kinds tied at time {log.stop[i]}",
            table.problems,
        )
    return reading.finish(_close(reading, log, entry, ends), (time, event))


def _check_log_of_events_alone(reading: Reading, has_everyone: bool, end: Any) -> None:
    table = reading.table
    if end is not None and (has_everyone or len(table.subjects) == 1):
        return
    if end is None and 1 < len(table.subjects) == len(table.frame):
        return  # Each unit was followed until it failed.
    reading.raise_if_any()
    lacks, remedy = "when observation ended", "end=, a time or a column"
    if not has_everyone and len(table.subjects) > 1:
        lacks = f"the subjects who had none, or {lacks}"
        remedy = f"subjects=, a table with one row for each subject, and {remedy}"
    raise DataError(
        f"Every row is an event ({listing(reading.events)}), so the table cannot show {lacks}. "
        f"Pass {remedy}. If one of these labels marks the end of observation, pass it as "
        "censored=. If each row is a unit that failed, number them: df.assign(id=range(len(df)))."
    )


def _check_closing_labels(table: Table, event: Any, early: np.ndarray, times: np.ndarray) -> None:
    """Refuse a censored row before `end` unless its label clearly says that follow-up ended."""
    place, cells = distinct(table.column(event))
    table.reject(
        "row may not close follow-up",
        early & ~np.array([ends_follow_up(cell) for cell in cells])[place],
        lambda i: (
            f"has {show(cells[place[i]])} at time {times[i]}, which as censored= would close "
            "follow-up before its end="
        ),
        "If observation went on, delete such rows. If it stopped there, leave their event cells "
        "empty.",
    )


def read_times(times: Any, end: Any, events: Any, options: Options) -> dict[str, Any]:
    """Read one subject's event times, or a mapping from subjects to theirs."""
    if isinstance(times, pd.Series | list | tuple) and len(times) and all(map(np.ndim, times)):
        times = dict(times.items() if isinstance(times, pd.Series) else enumerate(times))
    end = end.to_dict() if isinstance(end, pd.Series) else end
    if not isinstance(times, Mapping):
        times, events = {0: times}, {0: events}
    ends = end if isinstance(end, Mapping) else dict.fromkeys(times, end)
    if not isinstance(events, Mapping):
        events = dict.fromkeys(times, events)
    log = []
    for subject, own in times.items():
        own, names = list(own), events.get(subject, ())
        if names is None or isinstance(names, str):
            names = [True if names is None else names] * len(own)
        if len(names) != len(own):
            raise DataError(
                f"Subject {subject!r} has {len(own)} times and {len(names)} events. "
                "Give one event for each time."
            )
        log += [(subject, time, name) for time, name in zip(own, names, strict=True)]
    everyone = list({**times, **ends})
    fields = read_events(
        pd.DataFrame(log, columns=["id", "time", "event"], dtype=object),
        ("id", "time", "event"),
        None,
        "end",
        pd.DataFrame({"id": everyone, "end": [ends.get(subject) for subject in everyone]}),
        options,
        complete=True,
    )
    fields["covariates"].frame.pop("end")
    named = {name for name in events.values() if isinstance(name, str)}
    return fields | {"events": fields["events"] or tuple(sorted(named))}
