"""The subjects to predict for: what `data=` may be, and what it may not."""

import warnings
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import comparable, find_header, positions, read_numbers, to_pandas
from pymc_recurrent.data.problems import listing, suggestion
from pymc_recurrent.data.rows import NO_EVENT, timeline_key
from pymc_recurrent.data.table import joined_ids
from pymc_recurrent.graph.terms import scalar_terms, terms_in
from pymc_recurrent.posterior.patience import PACKAGE
from pymc_recurrent.processes.specification import Specification


def subjects_of(data: Any, specification: Specification, fitted: EventData, by: Any) -> EventData:
    """Read the argument `data`, for a result that is grouped `by` a column."""
    if data is None or data is fitted:
        return fitted
    if not isinstance(data, EventData):
        return _new_subjects(data, specification, fitted)
    if not data.axis.has_unit_of(fitted.axis):
        raise DataError(
            f"The model was fitted to times in {fitted.axis.unit!r}, but those of data= are in "
            f"{data.axis.unit!r}. Read them with unit={fitted.axis.unit!r}, converting any times "
            "that are plain numbers."
        )
    if same_records(data, fitted):
        _check_scenario(data, specification, fitted, by)
    return data


def _index_labels(table: Any, size: int, taken: tuple[Any, ...]) -> list[Any]:
    """Label the rows of a table that has no ids. `taken` are those with effects of their own."""
    index = table.index if isinstance(table, pd.DataFrame) else pd.RangeIndex(size)
    labels = [", ".join(map(str, x)) if isinstance(x, tuple) else x for x in index.tolist()]
    if index.has_duplicates:
        return [f"{label} (row {i})" for i, label in enumerate(labels)]
    numbered = index.equals(pd.RangeIndex(size)) or (positions(labels, taken) >= 0).any()
    if taken and index.dtype.kind in "iu" and numbered:
        # Row numbers could be mistaken for the ids of fitted subjects.
        return [f"new {label:0{len(str(max(size, *labels)))}}" for label in labels]
    return labels


def _new_subjects(table: Any, specification: Specification, fitted: EventData) -> EventData:
    """Read a table of covariates as subjects who have no history."""
    frame, subject = to_pandas(table), fitted.covariates.subject_column
    if (parts := fitted.covariates.id_parts) and all(name in frame for name in parts):
        frame[subject] = joined_ids(frame, parts)
    headers = [h for name in (subject, "subject") if (h := find_header(frame, name)) is not None]
    if headers:
        subject = headers[0]
    else:
        own = [x for term, x in specification.levels.items() if term.label in ("subject", subject)]
        frame[subject] = _index_labels(table, len(frame), own[0] if own else ())
    if frame[subject].duplicated().any():
        raise DataError(
            f"A table of new subjects needs one row for each {subject!r}. "
            "For histories, or covariates that change, pass EventData."
        )
    blank = pd.DataFrame({" start": 0, " stop": 0, " event": 0}, index=frame.index)
    names = (fitted.covariates.state_column, "state") if specification.structure.states else ()
    state = next((h for name in names if name and (h := find_header(frame, name))), None)
    return EventData.from_intervals(frame.join(blank), subject, " start", " stop", " event", state)


def refuse_history_in_a_table(data: EventData, fitted: EventData) -> None:
    """Refuse a plain table with columns of times, where the answer depends on each history."""
    frame, known = data.covariates.frame, fitted.covariates
    for name in ("start", "stop", "last_event", *known.path_columns):
        header = find_header(frame, name)
        if header is not None and name != known.state_column:
            values, is_text = read_numbers(frame[header])
            is_read = name == "last_event" and data.enrolment.last_event.any()
            if (is_text | (np.nan_to_num(values) != 0)).any() and not is_read:
                raise DataError(
                    f"The table given as data= has a column {header!r}, but a plain table holds "
                    "new subjects at time 0. To carry on from their histories, read it with "
                    "pr.EventData first. Otherwise drop that column."
                )


def history(data: EventData) -> list[np.ndarray]:
    """List what happened and when subjects were at risk, however covariates split the rows."""
    rows = data.rows
    events, windows = rows[rows.event != NO_EVENT], rows.windows(np.zeros(len(rows), bool))
    kinds = np.unique(events.event, return_inverse=True)[1]
    return [events.subject, events.stop, kinds, windows.subject, windows.start, windows.stop]


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    return np.array_equal(
        a, b, equal_nan=np.asarray(a).dtype.kind == np.asarray(b).dtype.kind == "f"
    )


def same_records(a: EventData, b: EventData) -> bool:
    """Tell whether two sets of data differ in nothing but covariates."""
    if a.rows is b.rows and a.enrolment is b.enrolment:
        return True
    parts = [
        [x.subjects, x.events, x.states, x.rows.state[x.rows.first], *history(x)]
        + [getattr(x.enrolment, field.name) for field in fields(x.enrolment)]
        for x in (a, b)
    ]
    return all(map(_equal, *parts))


def _changed_columns(data: EventData, fitted: EventData) -> list[Any]:
    """Name the covariates that are new, or differ at any time, in data with the same records."""
    starts, records = [], []
    for covariates, rows in ((x.covariates, x.rows) for x in (data, fitted)):
        parts = [rows] if covariates.later is None else [rows, covariates.later]
        key = np.concatenate([timeline_key(part.subject, part.start) for part in parts])
        order = np.argsort(key, kind="stable")
        starts.append(key[order])
        records.append(np.concatenate([part.covariate_row for part in parts])[order])
    moments = np.union1d(*starts)
    new, old = (
        x.covariates.frame.iloc[record[np.searchsorted(start, moments, "right") - 1]]
        for x, start, record in zip((data, fitted), starts, records, strict=True)
    )

    def differs(name: Any) -> bool:
        both = comparable(pd.concat([new[name], old[name]], ignore_index=True))
        return not np.array_equal(*both.reshape(2, -1))

    return [name for name in new if name not in old or differs(name)]


def _check_scenario(
    data: EventData, specification: Specification, fitted: EventData, by: Any
) -> None:
    """Refuse a scenario that cannot change the answer."""
    terms = scalar_terms(terms_in(specification.expressions()))
    read = [data.covariates.header(term.label) for term in terms]
    changed, frame = _changed_columns(data, fitted), data.covariates.frame
    unread = [name for name in changed if name not in (*read, by)]
    added = [name for name in unread if name not in fitted.covariates.frame]
    if by in changed:
        # Beside one new grouping, others may be there for other calls.
        unread = [
            name for name in unread if name not in added or np.ptp(comparable(frame[name])) == 0
        ]
    if unread and set(read).isdisjoint(changed):
        hint = suggestion(unread[0], read) if read else "It reads no column."
        raise DataError(
            f"The scenario changes only {listing(unread)}, which the path never reads, so it "
            f"would change nothing. Set the columns that it reads, including any that were derived "
            f"from these. {hint}"
        )
    untouched = {str(name).casefold(): name for name in read if name not in changed}
    for name in added:
        for nearest in get_close_matches(str(name).casefold(), untouched, n=1, cutoff=0.75):
            warnings.warn(
                f"The scenario also sets {name!r}, which the path never reads. "
                f"Did you mean {untouched[nearest]!r}?",
                skip_file_prefixes=PACKAGE,
            )
