"""The state is seen at visits, and the moves between them are not, apart from timed entries."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from pymc_recurrent import shortcuts
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.moves import walk_states
from pymc_recurrent.data.names import find
from pymc_recurrent.data.rows import changes, timeline_key
from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.graph.expressions import UNCOMPILED
from pymc_recurrent.likelihood.markov import by_forward_algorithm
from pymc_recurrent.likelihood.unseen import Inference, misreading
from pymc_recurrent.observation import path_v1, schedules
from pymc_recurrent.observation.inferred import Inferred
from pymc_recurrent.observation.schedules import Shown
from pymc_recurrent.processes.kinds import is_markov, needs_short_steps
from pymc_recurrent.replay.derived import refuse_outcomes
from pymc_recurrent.replay.readings import Readings
from pymc_recurrent.replay.stories import Record, has_one_unseen_time
from pymc_recurrent.simulation.branches import evaluator
from pymc_recurrent.simulation.follow_up import planned_ends
from pymc_recurrent.simulation.paths import MOST_EVENTS, Paths
from pymc_recurrent.simulation.timeline import Timeline


class AtVisits(Inferred):
    """Visits are stored as `path_v1` stores events, with their labels for the events' names."""

    shows = "only states at visits. To check the fit, use pr.plot_prevalence or az.loo"

    @cached_property
    def readings(self) -> Readings:
        """The visits, on the process's states."""
        return Readings(self._graph, self.data)

    def _first_states(self) -> np.ndarray:
        first = self.readings.allowed[self.readings.visits.first]
        return (first * (2 - self._graph.absorbing)).argmax(1)

    def _infer(self) -> Inference:
        graph, readings = self._graph, self.readings
        if (stays := (graph.target >= 0) & ~graph.changes_state).any():
            raise DataError(
                f"The event {graph.events[stays.any(0).argmax()]!r} leaves the state as it is, so "
                "visits show nothing of it. Give its clock a target, or read its counts with "
                "EventData.from_counts."
            )
        ends = np.zeros(len(self.data.rows), bool)
        ends[self.data.rows.last] = readings.entered[readings.visits.last] >= 0
        refuse_outcomes(self.specification, self.data, ends)
        timed = np.append(readings.exact, False)[graph.target]
        if not (is_single := (graph.target >= 0).sum() == 1) or not is_markov(graph):
            self._refuse_unlisted_jumps()
        has_one = not readings.hides_entry and has_one_unseen_time(graph, ~timed)
        # One integral is far cheaper than short steps, unless the move could be in any gap.
        is_cheaper = has_one and needs_short_steps(graph) and not readings.misread.size
        if is_markov(graph) and not (is_cheaper and shortcuts.allowed()):
            return by_forward_algorithm(self.at_risk, self.data, readings)
        if is_single:
            raise DataError(
                "Nothing can happen before this one event, so its clock can have no memory, and no "
                "term such as pr.count(). Leave those out."
            )
        if not has_one:
            raise DataError(
                "There is no exact method for these clocks at visits: a hazard depends on when "
                "earlier events happened, and a path can have two moves that are not timed. Use "
                'constant hazards or time_scale="calendar", with no terms such as pr.count(). Or '
                "keep to one unseen move in a path, as in illness-death with exact= for death, "
                "and a date for each."
            )
        readings.possible()
        first = readings.allowed[readings.visits.first]
        record = Record(
            self.specification, self.data, self.data.rows.event, first, ~timed, readings
        )
        return self._over_unseen_time(record, ~timed)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The labels that a visit can show: the states, and then the sets."""
        visits = self.readings.visits
        if visits.are_bounds:
            return visits.labels
        own = self._graph.states
        return (*own, *(name for name in visits.sets if find([name], own)[0] < 0))

    def shown_in(self, data: EventData) -> Shown:
        """List the visits of some data, with their labels among the `names`."""
        visits, own = data.seen, self.readings.visits
        alike = isinstance(visits, Visits) and (visits.sets, visits.exact) == (own.sets, own.exact)
        if not isinstance(visits, Visits) or not alike or (visits.timed != own.timed).any():
            raise DataError(
                "The data must be read as the path's were, with the same exact and sets."
            )
        Readings(self._graph, data)
        return visits.subject, find(visits.labels, self.names)[visits.label], visits.time

    @cached_property
    def _schedule(self) -> Shown:
        """The visits that were due. After a path has ended, they go on at the median gap."""
        readings, (subject, label, time) = self.readings, self.shown_in(self.data)
        visits, absorbing = readings.visits, self._graph.absorbing
        is_absorbed = ~(readings.members[visits.label] & ~absorbing).any(1)
        ended = is_absorbed[visits.last] & ~visits.first[visits.last]
        due, gaps = readings.entered < 0, np.diff(visits.time)[~visits.first[1:]]
        if visits.are_bounds:
            if len(schedules.brackets(visits)[0]):
                return schedules.inspections(visits, planned_ends(self.at_risk, ended))
            # Each subject was inspected once, whatever it showed.
            ended &= visits.timed
        gap = np.median(gaps[gaps > 0]) if gaps.any() else 1.0
        shown = subject[due], label[due], time[due]
        return schedules.continued(shown, planned_ends(self.at_risk, ended), gap)

    @cached_property
    def windows(self) -> Timeline:
        subject, _, time = self._schedule
        return self._windows_until(time[np.roll(changes(subject), -1)])

    @cached_property
    def _label_of(self) -> np.ndarray:
        """Give what a visit shows, by its label in the data (or -1 if it is new) and by the state.

        A visit that showed a set does so again if the state is in it. A state that the data never
        name shows as the smallest set that has it.
        """
        visits, states, size = self.readings.visits, self._graph.states, self._graph.n_states
        if visits.are_bounds:
            return np.tile(self.readings.exact.astype(int), (3, 1))
        table = np.tile(np.arange(size), (len(self.names) + 1, 1))
        unnamed = ~self.readings.exact & (
            find(states, [x for x in visits.labels if x not in visits.sets]) < 0
        )
        sets = sorted(visits.sets.items(), key=lambda item: -len(item[1]))
        for name, members in sets:
            table[:, (find(states, members) >= 0) & unnamed] = find([name], self.names)
        for name, members in sets:
            (own,) = find([name], self.names)
            table[own, (find(states, members) >= 0) & ~self.readings.exact] = own
        return table

    @cached_property
    def _misreading(self) -> Callable:
        subject, _, time = self._schedule
        matrix = misreading(self.specification, self.data, self.readings.misread, subject, time)
        return evaluator(self.specification, [matrix], UNCOMPILED)

    def _misread(self, state: np.ndarray, paths: Paths) -> np.ndarray:
        (matrix,), subject = self._misreading(paths.values), self._schedule[0]
        below = matrix[np.arange(len(state)) % len(matrix), state].cumsum(1)
        if np.isnan(below).any():
            raise ValueError(
                "The chances in misclassified must be 0 or more, and add up to at most 1."
            )
        read = (paths.rng.random((len(state), 1)) * below[:, -1:] >= below).sum(1)
        return np.where(changes(subject) & ("initial" not in self._graph.chances), state, read)

    def shown_of(self, paths: Paths) -> Shown:
        """Give what the visits would show of simulated paths."""
        graph, (subject, label, time), n = self._graph, self._schedule, len(paths.first)
        if paths.exploded.any() or len(paths.time) < paths.counts.sum():
            raise ValueError(
                "A simulated path has too many moves to be followed. Check the priors against the "
                "unit of time."
            )
        offsets = np.searchsorted(paths.path, np.arange(n + 1))
        before, final = walk_states(offsets, paths.event, graph.target, paths.first)
        following = np.searchsorted(
            timeline_key(paths.path, paths.time), timeline_key(subject, time), "right"
        )
        state = np.where(
            following < offsets[subject + 1], np.append(before, 0)[following], final[subject]
        )
        entered = self.readings.visits.timed & self.readings.exact[final] & (np.diff(offsets) > 0)
        kept, who = ~(entered[subject] & (state == final[subject])), np.flatnonzero(entered)
        state = self._misread(state, paths) if "misclassified" in graph.chances else state
        subject = np.append(subject[kept], who)
        label = np.append(self._label_of[label, state][kept], self._label_of[-1, final[who]])
        time, order = (
            np.append(time[kept], paths.time[offsets[who + 1] - 1]),
            np.argsort(subject, kind="stable"),
        )
        shown = subject[order], label[order], time[order]
        return schedules.as_bounds(shown) if self.readings.visits.are_bounds else shown

    def _as_data(self, subject: np.ndarray, label: np.ndarray, time: np.ndarray) -> EventData:
        visits = replace(
            self.readings.visits, subject=subject, time=time, label=label, labels=self.names
        )
        data, last = self.data, time[visits.last]
        ends = np.maximum(last, data.rows.stop[data.rows.last])
        rows = data.extended(ends).rows.cut_at(subject, time)
        rows = rows[(rows.stop <= last[rows.subject]) | changes(rows.subject)]
        rows = replace(rows, stop=np.minimum(rows.stop, last[rows.subject]))
        follow_up = np.fmax(ends, data.enrolment.follow_up)
        return replace(
            data, rows=rows, seen=visits, enrolment=replace(data.enrolment, follow_up=follow_up)
        )

    def seen(self, paths: Paths) -> EventData:
        return self._as_data(*self.shown_of(paths))

    @property
    def capacity(self) -> int:
        return MOST_EVENTS

    @property
    def shape(self) -> tuple[int, int]:
        n = len(self.data.subjects)
        room = self.max_events or 2000 + 3 * len(self.readings.visits.time)
        return n, len(self.names) + path_v1.pool_width(room, n)

    @property
    def labels(self) -> list[str]:
        return path_v1.slot_labels(self.names, self.shape[1], "visits")

    def _packed(self, subject: np.ndarray, label: np.ndarray, time: np.ndarray) -> np.ndarray:
        (n, width), kinds = self.shape, len(self.names)
        counts = np.bincount(subject * np.int64(kinds) + label, minlength=n * kinds)
        return path_v1.pack(width, counts.reshape(n, kinds), subject, label, time)

    def pack(self, paths: Paths) -> tuple[np.ndarray, str | None]:
        value = self._packed(*self.shown_of(paths))
        lost = not path_v1.has_times(value, len(self.names))
        return (
            value,
            "A draw had more visits than max_events, and kept only its counts." * lost or None,
        )

    def encode(self, data: EventData) -> np.ndarray:
        value = self._packed(*self.shown_in(data))
        if not path_v1.has_times(value, len(self.names)):
            raise ValueError("The data have more visits than there is room for. Raise max_events.")
        return value

    def decode(self, value: np.ndarray) -> EventData:
        subject, label, time = path_v1.unpack(value, len(self.names))
        # An entry comes after a visit at the same time.
        order = np.lexsort((find(self.names, self.readings.visits.exact)[label], time, subject))
        return self._as_data(subject[order], label[order], time[order])
