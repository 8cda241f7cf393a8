"""The actions that a prediction assumes: its argument ``actions=``."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_recurrent.clocks import Structure
from pymc_recurrent.clocks.action_names import resembles
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.actions import Actions, read_actions, refuse_repeats
from pymc_recurrent.data.cells import find_header, get_column, positions, read_labels, to_pandas
from pymc_recurrent.data.names import as_names, find
from pymc_recurrent.data.problems import Problems, listing, suggestion
from pymc_recurrent.data.rows import ranks, timeline_key
from pymc_recurrent.data.table import joined_ids
from pymc_recurrent.simulation.arrays import Prices
from pymc_recurrent.simulation.timeline import Timeline

MOST_ACTIONS = 10_000_000
SLACK = 1e-9
"""The share of an interval by which rounding may put an action outside the open rows."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Actions at fixed intervals, or from a table.

    Attributes
    ----------
    names : tuple of str
    intervals : ndarray, optional
        By name.
    table : Actions, optional
        For the `subjects`.
    is_for_all : bool
        The table had no ids, so some of its times may be past for any one subject.
    """

    names: tuple[str, ...]
    intervals: np.ndarray | None = None
    table: Actions | None = None
    subjects: np.ndarray | None = None
    is_for_all: bool = False

    @classmethod
    def read(cls, actions: Any, data: EventData, fitted: EventData) -> Self:
        """Read the argument, for the subjects of some data."""
        if isinstance(actions, Mapping):
            axis = data.axis if data.axis.unit else fitted.axis
            if any(map(np.ndim, actions.values())):
                raise TypeError(
                    "actions= maps a name to one interval. For times, pass a DataFrame."
                )
            every = [axis.span(x, f"actions[{name!r}]") for name, x in actions.items()]
            return cls(as_names(actions), np.array(every))
        if isinstance(actions, str | int | float | list | tuple):
            raise TypeError('actions= takes a dict such as {"service": 90}, a DataFrame, or {}.')
        frame, choices = to_pandas(actions), (fitted.covariates.subject_column, "id", "subject")
        if (parts := fitted.covariates.id_parts) and all(name in frame for name in parts):
            frame[choices[0]] = joined_ids(frame, parts)
        subject = next((x for x in choices if find_header(frame, x) is not None), None)
        if subject is None:
            if frame.shape[1] > 2:
                raise DataError(
                    f"The table given as actions= needs a column {choices[0]!r} of ids, or else "
                    "only time and action, which are then for every subject."
                )
            frame = frame.merge(pd.DataFrame({"id": data.subjects}), how="cross")
        else:
            # A plan for the whole fleet also serves for a part of it.
            code, ids = read_labels(get_column(frame, subject))
            elsewhere = (positions(ids, data.subjects) < 0) & (positions(ids, fitted.subjects) >= 0)
            frame = frame[~np.append(elsewhere, False)[code]]
        table = read_actions(frame, (subject or "id", "time", "action"), data, subject is None)
        refuse_repeats(table, data.subjects)
        return cls(table.names, None, table, data.subjects, subject is None)

    def check(self, structure: Structure, prices: Prices | None) -> None:
        """Refuse an action that could not change the answer."""
        for name, found in zip(self.names, find(self.names, structure.actions), strict=True):
            is_priced = found >= 0 and prices and prices.each[len(structure.events) + found]
            is_used = self.table is None or self.names.index(name) in self.table.kind
            if is_used and not is_priced and find([name], structure.actions_read)[0] < 0:
                read = structure.actions_read
                raise ValueError(
                    f"actions= has {name!r}, which the model does not read and which has no cost, "
                    f"so it would change nothing. {suggestion(name, read) if read else ''}"
                )

    def _repeated(self, timeline: Timeline, ends: np.ndarray) -> tuple[Any, Any, Any]:
        assert self.intervals is not None
        structure, done = timeline.specification.structure, timeline.data.actions or Actions.none()
        last = timeline.entry.latest[:, find(self.names, structure.happenings)].copy()
        kind = find(done.names, self.names)[done.kind]
        np.maximum.at(last, (done.subject[kind >= 0], kind[kind >= 0]), done.time[kind >= 0])
        opens = timeline.opens[:, None]
        # One that is overdue is done at once, and the next ones count from then.
        first = np.maximum(last + self.intervals, opens)
        sizes = np.maximum(np.floor((ends[:, None] - first) / self.intervals + SLACK) + 1, 0)
        if sizes.sum() > MOST_ACTIONS:
            raise ValueError(
                f"That plan has {sizes.sum():,.0f} actions, and the limit is {MOST_ACTIONS:,}. "
                "Check its intervals against the unit of time."
            )
        sizes = sizes.astype(np.int64).ravel()
        record, kind = np.divmod(np.repeat(np.arange(len(sizes)), sizes), max(len(self.names), 1))
        time = first[record, kind] + ranks(sizes) * self.intervals[kind]
        return record, np.clip(time, opens[record, 0], ends[record]), kind

    def _listed(self, timeline: Timeline, ends: np.ndarray) -> tuple[Any, Any, Any]:
        assert self.table is not None and self.subjects is not None
        own = self.table.of_subjects(positions(timeline.data.subjects, self.subjects))
        own, done = own[ends[own.subject] >= 0], timeline.data.actions or Actions.none()
        keys, logged = (
            timeline_key(x.subject * np.int64(len(self.names) + 1) + kind, x.time)
            for x, kind in ((own, own.kind), (done, find(done.names, self.names)[done.kind]))
        )
        own, rows = own[~np.isin(keys, logged)], timeline.data.rows
        opens, problems = timeline.opens[own.subject], Problems(timeline.data.subjects)
        past = (own.time < opens) & (timeline.split > rows.first)[own.subject]
        problems.add(
            "planned action in the past",
            past & (past.all() or not self.is_for_all),
            own.subject,
            lambda i: (
                f"is to have {own.names[own.kind[i]]!r} at time {own.time[i]}, but its record runs "
                f"to {opens[i]} without it"
            ),
            "If it was done, add it to the log with with_actions(). If not, move it or delete it. "
            "A plan's times are dates, or are on each subject's own clock.",
        )
        problems.raise_if_any()
        own = own[(own.time >= opens) & (own.time <= ends[own.subject])]
        return own.subject, own.time, own.kind

    def on(self, timeline: Timeline, ends: np.ndarray) -> Actions:
        """List the actions of each record, from when it opens to its end."""
        record, time, kind = (self._repeated if self.table is None else self._listed)(
            timeline, ends
        )
        return Actions(self.names, record, time, kind, np.ones(len(record), bool))


def planned(
    plan: Plan | None, timeline: Timeline, prices: Prices | None = None, ends: Any = np.inf
) -> Timeline:
    """Put a plan's actions into the open rows, up to each record's `ends`."""
    structure, rows = timeline.specification.structure, timeline.data.rows
    if plan is None:
        if read := structure.actions_read:
            raise TypeError(
                f"The model reads the action {listing(read)}, so say what will be done. Pass "
                f"actions={{{read[0]!r}: interval}}, a table of planned actions, or {{}} for none."
            )
        return timeline
    plan.check(structure, prices)
    return timeline.with_plan(plan.on(timeline, np.minimum(rows.stop[rows.last], ends)))


def with_names_of(plan: Plan | None, structure: Structure) -> Structure:
    """Add the actions of a plan that the process does not know, for their costs or its rules."""
    new = [x for x in plan.names if find([x], structure.actions)[0] < 0] if plan else []
    if not new:
        return structure
    if (clash := find(new, structure.events) >= 0).any():
        raise ValueError(f"{new[clash.argmax()]!r} is a random event, and cannot be planned.")
    for name in new:
        if resembles(name, structure.actions) or (structure.sees_actions and structure.actions):
            raise ValueError(
                f"actions= has {name!r}, which the model does not know. "
                f"{suggestion(name, structure.actions)} If it is another action, make it a "
                "category of the log's column."
            )
    return replace(structure, actions=(*structure.actions, *new))
