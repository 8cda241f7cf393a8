"""Actions: what is done to a subject at a planned time, such as a service.

They are kept beside the rows, which are split at them, so each action falls between two rows.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pymc_recurrent.data.cells import is_declared, name_key, to_pandas
from pymc_recurrent.data.measurements import read_dated
from pymc_recurrent.data.names import as_names, find
from pymc_recurrent.data.problems import DataError, Problems
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes, entries_of, timeline_key


@dataclass(frozen=True, eq=False)
class Actions:
    """A log, in order of subject, time and name.

    Attributes
    ----------
    names : tuple of str
    subject, kind : ndarray of int
        Positions among the subjects and the `names`.
    time : ndarray of float
    is_new : ndarray of bool
        It is part of a prediction's plan, and so is still to be paid for.
    planned : bool
        The log has all that was planned, even for the time after a path ended.
    """

    names: tuple[str, ...]
    subject: np.ndarray
    time: np.ndarray
    kind: np.ndarray
    is_new: np.ndarray
    planned: bool = False

    @classmethod
    def none(cls) -> Self:
        """Make a log that says that nothing was done."""
        return cls((), np.zeros(0, int), np.zeros(0), np.zeros(0, int), np.zeros(0, bool))

    def _arrays(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}

    def __getitem__(self, index: np.ndarray) -> Self:
        kept: dict[str, Any] = {name: x[index] for name, x in self._arrays().items()}
        return replace(self, **kept)

    def __add__(self, other: "Actions") -> "Actions":
        spelling = {name_key(name): name for name in (*other.names, *self.names)}
        names = tuple(spelling[key] for key in sorted(spelling))
        own, more = (replace(x, kind=find(x.names, names)[x.kind])._arrays() for x in (self, other))
        arrays: dict[str, Any] = {name: np.append(own[name], more[name]) for name in own}
        both = Actions(names, **arrays, planned=self.planned or other.planned)
        return both[np.lexsort((both.kind, both.time, both.subject))]

    def of_subjects(self, kept: np.ndarray) -> Self:
        """Take those of the subjects at some positions, which may repeat, and renumber them."""
        own, subject = entries_of(self.subject, kept)
        return replace(self[own], subject=subject)

    def until(self, times: np.ndarray) -> Self:
        """Keep what was done up to and at each subject's time."""
        return replace(self[self.time <= times[self.subject]], planned=False)

    def rows_after(self, rows: Rows) -> np.ndarray:
        """Give the first row that follows each action, or -1. Events at its time come before it."""
        tied = (rows.start == rows.stop) & (rows.event != NO_EVENT)
        begins = timeline_key(
            rows.subject, np.where(tied, np.nextafter(rows.start, -1), rows.start)
        )
        row = np.searchsorted(begins, timeline_key(self.subject, self.time))
        inside = (row > rows.first[self.subject]) & (rows.stop[row - 1] > self.time)
        assert not inside.any(), "The rows must be split at the actions."
        return np.where(row <= rows.last[self.subject], row, -1)

    def description(self) -> str:
        """Count each kind."""
        counts = np.bincount(self.kind, minlength=len(self.names))
        return ", ".join(f"{x} ({n:,})" for x, n in zip(self.names, counts, strict=True)) or "none"


def read_actions(
    df: Any, columns: tuple[Any, str, str], data: Any, skip_early: bool = False
) -> Actions:
    """Read a table with one row for each action on the subjects of some `EventData`.

    With `skip_early`, an action from before a subject's start is left out, and not refused.
    """
    if not len(frame := to_pandas(df).dropna(how="all")):
        return Actions.none()
    subject, time, action = columns
    table, who, times = read_dated(
        frame, (subject, time), data.subjects, data.covariates, data.axis, "actions"
    )
    # Like an event, an action of inclusive rows is at the end of its day.
    times = data.axis.snapped(data.rows, who, times + data.axis.last_step)
    (kind, names), rows = table.names(action), data.rows
    table.reject(
        "missing action",
        kind < 0,
        lambda i: f"has a row with nothing in column {action!r}",
        "Name the action, or delete the row.",
    )
    began = np.where(data.enrolment.restarted, rows.start[rows.first], 0)[who]
    table.reject(
        "action before the start",
        (times < began) & (kind >= 0) & (not skip_early),
        lambda i: (
            f"has {names[kind[i]]!r} at {time} {table.column(time).iloc[i]}, before it was "
            "installed or started"
        ),
        "Correct that time or the subject's start, or delete the row.",
    )
    table.problems.raise_if_any()
    if (clash := find(names, data.events) >= 0).any():
        raise DataError(
            f"{names[clash.argmax()]!r} is both an event and an action. If it is planned, delete "
            "it from the table of events. If it is random, delete it from the actions."
        )
    column = table.column(action)
    declared = as_names(column.cat.categories) if is_declared(column) else ()
    log = Actions(names, who, times, kind, np.zeros(len(who), bool))[times >= began]
    return log + replace(Actions.none(), names=declared)


def refuse_repeats(actions: Actions, subjects: np.ndarray) -> None:
    """Refuse an action that is listed twice, which would act twice."""
    problems = Problems(subjects)
    problems.add(
        "repeated action",
        ~(changes(actions.subject) | changes(actions.time) | changes(actions.kind)),
        actions.subject,
        lambda i: f"has {actions.names[actions.kind[i]]!r} twice at time {actions.time[i]}",
        "Keep one row, as with DataFrame.drop_duplicates().",
    )
    problems.raise_if_any()
