"""The rows that the simulator takes subjects through: first observed ones, then open ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pymc_recurrent.clocks.course import Happenings
from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.data import EventData
from pymc_recurrent.data.actions import Actions
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.graph.terms import Term, scalar_terms
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import Columns
from pymc_recurrent.replay.derived import refuse_replaying_history
from pymc_recurrent.replay.entry import entry_of
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.simulation.arrays import TimelineArrays
from pymc_recurrent.simulation.branches import Branches


def _refuse_unplanned(specification: Specification, data: EventData, early: np.ndarray) -> None:
    """Refuse to simulate past the end of a path, if what would have been done then is unknown."""
    problems, last = Problems(data.subjects), data.rows.stop[data.rows.last]
    unknown = specification.structure.actions_read and data.actions and not data.actions.planned
    problems.add(
        "unknown actions after the end",
        early & bool(unknown),
        None,
        lambda i: f"has a path that ends at time {last[i]}, and a simulated one may go on",
        "Add to the log what would have been done to such subjects later, and pass planned=True to "
        "with_actions(). pr.plot_residuals and pr.plot_mean_cumulative need no such plan.",
    )
    problems.raise_if_any()


@dataclass(frozen=True, eq=False)
class Timeline:
    """Data in the process's own events. From a subject's `split` on, events are to be simulated.

    With `branches`, several of its records are different ways in which one subject may stand.
    What happens is tallied from each record's time `zero`, which by default is when it opens.
    """

    specification: Specification
    data: EventData
    entry: Entry
    split: np.ndarray
    branches: Branches | None = None
    zero: np.ndarray | None = None

    @classmethod
    def _of(cls, specification: Specification, data: EventData, rows: Rows, entry: Entry) -> Self:
        data = replace(data, events=specification.structure.events, rows=rows, seen=None)
        data = data.split_at_actions()
        return cls(specification, data, entry, data.rows.first)

    @classmethod
    def observed(cls, replay: Replay) -> Self:
        """Keep the observed rows and events, and leave nothing open."""
        rows = replace(replay.data.rows, event=replay.history.event)
        timeline = cls._of(replay.specification, replay.data, rows, replay.entry)
        return replace(timeline, split=rows.offsets[1:])

    @classmethod
    def afresh(cls, replay: Replay, ends: np.ndarray) -> Self:
        """Open all time at risk. A record that ended early runs on to its planned end."""
        specification, data, entry = replay.specification, replay.data, replay.entry
        refuse_replaying_history(specification, data)
        rows = data.rows
        if (early := ends > rows.stop[rows.last]).any():
            _refuse_unplanned(specification, data, early)
            rows = data.extended(ends).rows
        return cls._of(specification, data, rows.windows(data.covariates.breaks(rows)), entry)

    @classmethod
    def anew(
        cls,
        specification: Specification,
        data: EventData,
        state: np.ndarray,
        since: float,
        end: float,
        keeps_index: np.ndarray,
    ) -> Self:
        """Open all time from `since` to `end`, in a given state, carrying covariates forward.

        Subjects have no history, apart from the index events of those marked in `keeps_index`.
        """
        refuse_replaying_history(specification, data)
        rows = data.covariates.continued(data.rows, np.maximum(end, data.rows.stop[data.rows.last]))
        columns = Columns(specification, replace(data, rows=rows))
        new = first = changes(rows.subject)
        for term in specification.row_terms:
            new = new | (changes(columns[term]) & (not columns.left_to_rules(term)))
        rows = rows[first | (new & (rows.start < end))]
        last = np.roll(changes(rows.subject), -1)
        rows = replace(rows, stop=np.where(last, end, np.roll(rows.start, -1)))
        rows = rows[last | (rows.stop > since)]
        rows = replace(
            rows,
            start=np.where(changes(rows.subject), since, rows.start),
            event=np.full_like(rows.event, NO_EVENT),
            state=state[rows.subject].astype(np.int32),
        )
        enrolment = replace(
            data.enrolment,
            last_event=np.full(len(state), since),
            restarted=~keeps_index,
            index_event=np.where(keeps_index, data.enrolment.index_event, ""),
            prior_events={},
        )
        data = replace(data, rows=rows, states=specification.structure.states, enrolment=enrolment)
        data = replace(data, actions=Actions.none())
        entry = entry_of(specification.structure, data)
        entry = entry._replace(has_past=entry.has_past & False, brings=entry.brings & False)
        return cls._of(specification, data, rows, entry)

    def extended(self, horizon: float, ended: np.ndarray, until: np.ndarray | None = None) -> Self:
        """Open the `horizon` after each last row, or all `until` a time of each subject.

        Some paths have `ended`. No action is planned for the open rows.
        """
        refuse_replaying_history(self.specification, self.data)
        observed = self.data.rows
        last = observed.stop[observed.last]
        ends = last + horizon if until is None else np.maximum(last, until[self.owner])
        rows = self.data.covariates.continued(observed, ends)
        split, done = rows.first + np.diff(observed.offsets), self.data.actions or Actions.none()
        data = replace(self.data, rows=rows, actions=done.until(last))
        timeline = replace(self, data=data, split=split)
        if (observed.stop[observed.last] == observed.start[observed.first]).any():
            # The past of a subject who was never at risk did not matter until now.
            entry_of(self.specification.structure, timeline.data)
        # No covariate bears on the future of a path that has ended, so any values will do.
        if self.data.covariates.later is not None:
            timeline = timeline._with_covariates_of(
                ended[rows.subject], observed.covariate_row[observed.last][rows.subject]
            )
        lacking = np.any([*timeline._lacking().values(), np.zeros(len(rows), bool)], axis=0)
        if lacking.any():
            complete = timeline.data.rows.covariate_row[lacking.argmin()]
            timeline = timeline._with_covariates_of(ended[rows.subject] & lacking, complete)
        return timeline

    def with_plan(self, plan: Actions) -> Self:
        """Add actions in the open rows."""
        data, before = (
            replace(self.data, actions=(self.data.actions or Actions.none()) + plan),
            self.data.rows,
        )
        rows = data.split_at_actions().rows
        # An action at the very end needs a row to follow it.
        needs = np.unique(plan.subject[plan.time >= rows.stop[rows.last][plan.subject]])
        copies = np.ones(len(rows), int)
        copies[rows.last[needs]] = 2
        rows = rows[np.repeat(np.arange(len(rows)), copies)]
        rows.start[rows.last[needs]] = rows.stop[rows.last[needs]]
        return replace(
            self, data=replace(data, rows=rows), split=rows.first + self.split - before.first
        )

    @property
    def owner(self) -> np.ndarray:
        """Each record's position among the `subjects`."""
        return self.branches.owner if self.branches else np.arange(len(self.split))

    @property
    def opens(self) -> np.ndarray:
        """When each record's open rows begin, or else when it stops."""
        rows = self.data.rows
        row = np.minimum(self.split, rows.last)
        return np.where(self.split > rows.last, rows.stop[row], rows.start[row])

    @property
    def tallied_from(self) -> np.ndarray:
        """Each record's `zero`."""
        return self.opens if self.zero is None else self.zero

    def _with_covariates_of(self, where: np.ndarray, source: np.ndarray) -> Self:
        """Point some rows at other rows of the covariate table."""
        rows = replace(
            self.data.rows, covariate_row=np.where(where, source, self.data.rows.covariate_row)
        )
        return replace(self, data=replace(self.data, rows=rows))

    def _lacking(self) -> dict[Term, np.ndarray]:
        """Mark for each term the rows that have no usable value of it."""
        columns = Columns(self.specification, self.data)
        return {
            term: ~np.isfinite(columns[term]) if term.kind == "col" else columns[term] < 0
            for term in self.specification.row_terms
            if not columns.left_to_rules(term)
        }

    def with_rows(self, rows: Rows, *, open_rows: bool) -> Self:
        """Put other rows in, all open or all observed."""
        split = rows.first if open_rows else rows.offsets[1:]
        return replace(self, data=replace(self.data, rows=rows), split=split)

    @cached_property
    def open_rows(self) -> np.ndarray:
        """The rows in which events are simulated."""
        rows = self.data.rows
        return np.flatnonzero(np.arange(len(rows)) >= self.split[rows.subject])

    @cached_property
    def state(self) -> np.ndarray:
        """Each subject's state when its open rows begin."""
        return self.specification.structure.walk(self.data, self.entry, self.data.rows.event).final

    def open_part(self) -> Self:
        """Drop the observed rows, and keep only the state and the counts that they lead to."""
        rows, entry, state = self.data.rows, self.entry, self.state
        counts, happened = entry.counts.copy(), rows.event != NO_EVENT
        np.add.at(counts, (rows.subject[happened], rows.event[happened]), 1)
        timeline = self.with_rows(rows[self.open_rows], open_rows=True)
        return replace(timeline, entry=entry._replace(state=state, counts=counts))

    def distinct(self, merge: bool) -> tuple[Self, np.ndarray, np.ndarray]:
        """Keep one of each kind of subject with a single open row, if `merge` is set.

        Also give the subjects that were kept, and each subject's position among them.
        """
        rows, values, everyone = self.data.rows, self.arrays.values, np.arange(len(self.split))
        if not merge:
            return self, everyone, everyone
        alone = np.where(rows.first == rows.last, -1, everyone)
        acted_on = rows.subject[self.arrays.actions.row]
        alone[acted_on] = acted_on
        times = rows.start[rows.first], rows.stop[rows.first], self.tallied_from
        own = *times, values[rows.first], *self.entry
        keys = np.column_stack([alone, *(x.reshape(len(x), x.size // len(x)) for x in own)])
        _, kept, kind = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        kept, kind = np.sort(kept), np.argsort(np.argsort(kept))[kind]
        return self.only(kept), kept, kind

    def only(self, kept: np.ndarray) -> Self:
        """Keep the subjects at some sorted positions."""
        data = self.data.take(kept)
        split = data.rows.first + (self.split - self.data.rows.first)[kept]
        entry = Entry(*(x[kept] for x in self.entry))
        zero = None if self.zero is None else self.zero[kept]
        return replace(self, data=data, entry=entry, split=split, branches=None, zero=zero)

    @property
    def subjects(self) -> np.ndarray:
        """The subjects' labels, with one for all the branches of each."""
        return self.data.subjects[changes(self.branches.owner) if self.branches else slice(None)]

    def of_subjects(self, kept: np.ndarray) -> Self:
        """Keep some of the `subjects`, at sorted positions, with all their branches."""
        if self.branches is None:
            return self.only(kept)
        own = np.flatnonzero(np.isin(self.branches.owner, kept))
        return replace(self.only(own), branches=self.branches.only(own))

    @cached_property
    def arrays(self) -> TimelineArrays:
        """It as compiled code reads it, in types that are always the same."""
        self._check_covariates()
        rows, terms = self.data.rows, self.specification.row_terms
        columns, values = Columns(self.specification, self.data), np.empty((len(rows), len(terms)))
        for i, term in enumerate(terms):
            is_unknown = (columns[term] < 0) & (term.kind == "index")
            values[:, i] = np.where(is_unknown, np.nan, columns[term])

        def plain(x: np.ndarray) -> np.ndarray:
            return np.array(x, np.int64 if x.dtype.kind == "i" else None, order="C")

        offsets, split, start, stop, event = map(
            plain, (rows.offsets, self.split, rows.start, rows.stop, rows.event)
        )
        entry = Entry._make(map(plain, self.entry))
        actions = self.specification.structure.actions_in(self.data)
        # A planned action comes after an observed row of length 0, too.
        first_open = np.where(self.split > rows.last, 0, self.split)[rows.subject[actions.row]]
        row = np.maximum(actions.row, first_open * actions.is_new)
        actions = Happenings(
            *(plain(x[np.argsort(row, kind="stable")]) for x in (row, *actions[1:]))
        )
        due = np.append(0, np.bincount(row, minlength=len(rows)).cumsum())
        own = actions, due, plain(self.tallied_from)
        return TimelineArrays(offsets, split, start, stop, event, values, entry, *own)

    def _check_covariates(self) -> None:
        """Refuse a missing value in an open row, if a clock that can still run would read it."""
        structure, rows = self.specification.structure, self.open_rows
        columns, problems = Columns(self.specification, self.data), Problems(self.data.subjects)
        for term, lacking in self._lacking().items():
            if lacking[rows].any():
                reads = np.array([term in scalar_terms(clock.terms) for clock in structure.clocks])
                needed = (structure.can_run() & reads[structure.clock]).any(1)[self.state]
                own = rows[needed[self.data.rows.subject[rows]]]
                columns.check(term, columns[term][own], own, problems)
        problems.raise_if_any()
