"""Choose subjects by their ids, and copy them by their weights."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_recurrent.data.cells import positions
from pymc_recurrent.data.problems import DataError, Problems, listing
from pymc_recurrent.data.rows import changes, ranks

if TYPE_CHECKING:
    from pymc_recurrent.data.event_data import EventData

MOST_ROWS = 50_000_000


def selected(data: "EventData", kept: np.ndarray) -> "EventData":
    """Copy the subjects at some positions, which may repeat, with nothing of the others."""
    if (size := np.diff(data.rows.offsets)[kept].sum()) > MOST_ROWS:
        raise DataError(f"That would take {size:,} rows, and the limit is {MOST_ROWS:,}.")
    own = data.take(kept)
    rows, covariates = own.covariates.only_for(own.rows, own.covariates.later)
    seen = None if data.seen is None else data.seen.of_subjects(kept)
    return replace(own, rows=rows, covariates=covariates, seen=seen)


def subset(data: "EventData", ids: Any) -> "EventData":
    """Keep the subjects with some ids."""
    is_one = isinstance(ids, str) or not isinstance(ids, Iterable)
    ids = [ids] if is_one else list(ids)
    if any(isinstance(x, bool | np.bool_) for x in ids):
        raise TypeError("subset takes ids. For a mask, pass data.subjects[mask].")
    if not ids:
        raise DataError("subset needs at least one id.")
    found = positions(ids, data.subjects)
    if (found < 0).any():
        unknown = [x for x, position in zip(ids, found, strict=True) if position < 0]
        known = listing(data.subjects, 5)
        raise DataError(f"The data have no subject {listing(unknown, 5)}. They have {known}.")
    return selected(data, np.unique(found))


def repeat(data: "EventData", column: str) -> "EventData":
    """Copy each subject as often as a column says, and drop that column."""
    rows, covariates, problems = data.rows, data.covariates, Problems(data.subjects)
    weight = covariates.numbers(column, rows, data.subjects)[rows.covariate_row]
    problems.add(
        "invalid weight",
        ~((weight >= 0) & (weight <= MOST_ROWS) & (weight == np.round(weight))),
        rows.subject,
        lambda i: f"has {weight[i]:g} in {column!r}",
        f"Give how many subjects had this record: a whole number, from 0 to {MOST_ROWS:,}. "
        "Sampling weights cannot be used. Put what they depend on in the model.",
    )
    problems.add(
        "changing weight",
        changes(np.nan_to_num(weight)) & ~changes(rows.subject),
        rows.subject,
        lambda i: f"has several values of {column!r}",
        "Give each subject one weight.",
    )
    problems.raise_if_any()
    copies = weight[rows.first].astype(np.int64)
    if not 0 < (size := copies @ np.diff(rows.offsets)) <= MOST_ROWS:
        raise DataError(f"The copies would have {size:,} rows. There must be 1 to {MOST_ROWS:,}.")
    source = np.repeat(np.arange(len(copies)), copies)
    number = np.char.zfill((ranks(copies) + 1).astype(str), len(str(copies.max())))
    ids = np.char.add(np.char.add(data.subjects.astype(str)[source], "#"), number)
    order, frame = np.argsort(ids), covariates.frame.drop(columns=covariates.header(column))
    data = replace(data, covariates=replace(covariates, frame=frame))
    return replace(selected(data, source[order]), subjects=ids[order])


def replicated(data: "EventData", times: int) -> "EventData":
    """Copy all the subjects some number of times, and number the copies in a column."""
    if data.has_column("replicate"):
        raise DataError("The data already have a column 'replicate'. Rename it.")
    copies = repeat(data.assign(replicate=times), "replicate")
    number = np.char.rpartition(copies.subjects, "#")[:, 2].astype(int)
    rows = copies.rows
    own = (
        rows.subject
        if copies.covariates.later is None
        else np.append(rows.subject, copies.covariates.later.subject)
    )
    return copies.assign(replicate=lambda _: number[own])


def originals(subjects: np.ndarray) -> np.ndarray | None:
    """Give the ids that some subjects were copied from, if they all came from `repeat`."""
    ids, _, number = np.char.rpartition(subjects.astype(str), "#").T
    return ids if np.char.isdigit(number).all() and (ids != "").all() else None
