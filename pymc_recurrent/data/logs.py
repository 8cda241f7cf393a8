"""Layouts whose rows are moments: logs of events or of state changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.cells import positions, read_labels
from pymc_recurrent.data.checks import note_unordered
from pymc_recurrent.data.problems import DataError, listing
from pymc_recurrent.data.reading import Options, Reading
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes, same_time
from pymc_recurrent.data.table import Table
from pymc_recurrent.data.times import TimeAxis, check_times, read_moments, read_setting


def _with_listed_subjects(df: Any, subject: str, subjects: Any) -> tuple[Table, np.ndarray]:
    """Join `subjects`, and add a stand-in row for each one that the log lacks."""
    table = Table(df, subject)
    logged = len(table.frame)
    if subjects is not None:
        listed = Table(subjects, subject)
        absent = listed.subjects[positions(listed.subjects, table.subjects) < 0]
        if absent.size:
            frame = table.frame.reset_index(drop=True).reindex(range(logged + absent.size))
            frame[subject] = pd.Series([*table.frame[subject], *absent.tolist()], dtype=object)
            table = Table(frame, subject)
        table.require_rows()
        table.join(listed)
    return table, np.arange(len(table.frame)) >= logged


def _fill_subject_columns(reading: Reading, skip: tuple[Any, ...]) -> None:
    """Spread each subject's one value of a column over its rows, and note columns with several."""
    table = reading.table
    filled = {}
    for name in table.frame.columns.difference([c for c in skip if c is not None], sort=False):
        column = table.frame[name]
        code, _ = read_labels(column)
        given = np.flatnonzero(code >= 0)
        source = np.full(len(table.subjects) + 1, -1)
        source[table.subject[given]] = given
        source = np.where(source[table.subject] < 0, np.arange(len(code)), source[table.subject])
        differs = given[code[given] != code[source[given]]]
        if differs.size:
            reading.note_several_values(name, int(table.subject[differs[0]]))
        else:
            filled[name] = column.iloc[source].set_axis(column.index)
    table.frame = pd.DataFrame({**dict(table.frame.items()), **filled})


def _ends(reading: Reading, end: Any) -> np.ndarray:
    table = reading.table
    if end is None:
        return np.full(len(table.subjects), np.nan)
    times = reading.axis.setting(table, end)
    check_times(table, times, end if isinstance(end, str) else "end", needed=False)
    return table.per_subject(times, str(end))


def _close(reading: Reading, log: Rows, entry: np.ndarray, end: np.ndarray) -> Rows:
    """Turn a sorted log into intervals, running on to `end` where no row closes follow-up."""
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
        "Keep one closing row, the last. For time off risk, use EventData.from_intervals.",
    )
    problems.add(
        "row after the end",
        (log.stop > end[who]) & ~same_time(log.stop, end[who]),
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
        np.append(log.record, log.record[runs_on]),
    )


def read_events(
    df: Any,
    columns: tuple[str, str, str | None],
    start: Any,
    end: Any,
    subjects: Any,
    options: Options,
    *,
    complete: bool = False,
) -> dict[str, Any]:
    """Read one row per event. `columns` are the subject, time and event."""
    subject, time, event = columns
    table, stand_in = _with_listed_subjects(df, subject, subjects)
    reading = Reading(table, options)
    if event is None:
        event = columns[1] + " is an event"
        table.frame = table.frame.assign(**{event: ~stand_in})
    code = reading.read_events(event)
    _fill_subject_columns(reading, (subject, time, event))
    moments, unit = read_moments(table, time), options.get("unit")
    reading.axis = TimeAxis.read(table, moments, unit, options.get("origin"))
    if start is not None and options.get("origin") is None:
        reading.axis = TimeAxis.from_first(table, read_setting(table, start, moments.zone), unit)
    times = reading.axis.measure(moments, table.subject)
    check_times(table, times, time, needed=~stand_in)
    entry, ends = np.zeros(len(table.subjects)), _ends(reading, end)
    if start is not None:
        starts = reading.axis.setting(table, start)
        check_times(table, starts, start)
        entry = table.per_subject(starts, str(start))

    if not (complete or table.unreadable.any() or (code[~stand_in] == NO_EVENT).any()):
        _check_log_of_events_alone(reading, subjects, end)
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


def _check_log_of_events_alone(reading: Reading, subjects: Any, end: Any) -> None:
    if subjects is None or end is None:
        reading.table.problems.raise_if_any()
        raise DataError(
            f"Every row is an event ({listing(reading.events)}), so the table cannot show the "
            "subjects who had none, or when observation ended. Pass subjects=, a table with one "
            "row for each subject, and end=, a number or a column. If one of these labels means "
            "no event, pass it as censored=."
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


def read_states(
    df: Any, columns: tuple[str, str, str], end: Any, subjects: Any, options: Options
) -> dict[str, Any]:
    """Read a log in which each row gives the state, and the covariates, from its time on."""
    subject, time, state = columns
    reading = Reading(Table(df, subject), options)
    table = reading.table
    if subjects is not None:
        table.join(Table(subjects, subject))
    moments, unit = read_moments(table, time), options.get("unit")
    if options.get("origin") is None:
        reading.axis = TimeAxis.from_first(table, moments, unit)
    else:
        reading.axis = TimeAxis.read(table, moments, unit, options["origin"])
    times = reading.axis.measure(moments, table.subject)
    check_times(table, times, time)
    code, ends = reading.read_states(state), _ends(reading, end)
    table.reject(
        "two states at one time",
        pd.DataFrame({0: table.subject, 1: times}).duplicated().to_numpy() & ~table.unreadable,
        lambda i: f"has duplicate rows at time {times[i]}, whose order is unknown",
        "Delete one, or move it to a time of its own.",
    )
    table.problems.raise_if_any()

    record = np.lexsort((times, table.subject)).astype(np.int32)
    who, begin, source = table.subject[record], times[record], code[record]
    is_last = np.roll(changes(who), -1)
    table.problems.add(
        "row after the end",
        begin > ends[who],
        who,
        lambda i: f"has a row at time {begin[i]}, after its end at {ends[who[i]]}",
        "Correct the time or the end, or delete the row.",
    )
    closes = ~changes(who) & ~changes(source)
    stop = np.where(is_last, np.where(closes, begin, np.fmax(ends[who], begin)), np.roll(begin, -1))
    target = np.where(is_last, source, np.roll(source, -1))
    moves = source != target
    pairs, pair = np.unique(np.stack([source, target], 1)[moves], axis=0, return_inverse=True)
    event = np.full(len(who), NO_EVENT, np.int32)
    event[moves] = pair
    reading.events = tuple(f"{reading.states[a]}_{reading.states[b]}" for a, b in pairs)
    reading.planned_end = (stop > begin)[is_last]
    if end is None:
        left = np.isin(source, source[moves])
        table.problems.add(
            "no end of follow-up",
            is_last & left & (changes(who) | changes(source)),
            who,
            lambda i: f"enters {reading.states[source[i]]!r} at time {begin[i]}, in its last row",
            "Say when observation ended: pass end=, or add a last row that repeats the state.",
        )
    return reading.finish(Rows(who, begin, stop, event, source, record), columns)
