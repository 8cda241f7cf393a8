"""Every event is seen, at its exact time, for as long as the subject is at risk."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.likelihood import loglikelihood
from pymc_recurrent.observation import path_v1
from pymc_recurrent.observation.base import Observation
from pymc_recurrent.replay.derived import refuse_outcomes
from pymc_recurrent.replay.history import event_codes
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.simulation.first_reaction import CEILING
from pymc_recurrent.simulation.follow_up import planned_ends
from pymc_recurrent.simulation.paths import Paths
from pymc_recurrent.simulation.timeline import Timeline


class ExactTimes(Observation):
    """Paths that are seen whole. They are stored in the layout of `path_v1`."""

    def check_design(self) -> None:
        _ = self.replay.entry

    def _refuse_unscorable(self) -> None:
        if "misclassified" in self.specification.structure.chances:
            raise DataError(
                "misclassified= is for states seen at visits. Use EventData.from_visits."
            )
        problems = Problems(self.data.subjects)
        problems.add(
            "exploded path",
            self.data.enrolment.exploded,
            None,
            lambda i: "exploded in simulation, so its path is incomplete",
            "Simulate on a shorter window, or from parameters that give fewer events.",
        )
        problems.raise_if_any()

    @cached_property
    def loglikelihood(self) -> TensorVariable:
        self._refuse_unscorable()
        graph = loglikelihood(self.replay)
        refuse_outcomes(self.specification, self.data)
        return graph

    @cached_property
    def windows(self) -> Timeline:
        return Timeline.afresh(self.replay, planned_ends(self.replay, self.replay.ends_in_event))

    @property
    def _open_data(self) -> EventData:
        """Each subject's windows."""
        return self.windows.data

    def seen(self, paths: Paths) -> EventData:
        rows = self._open_data.rows
        is_one_each = len(rows) == len(self.data.subjects)
        row = paths.path if is_one_each else rows.locate(paths.path, paths.time)
        data = self._with_events(row, paths.time, paths.event)
        if not paths.exploded.any():
            return data
        rows, stopped = data.rows, paths.time[np.cumsum(paths.counts.sum(1)) - 1]
        rows = rows[~paths.exploded[rows.subject] | (rows.stop <= stopped[rows.subject])]
        return replace(data, rows=rows, enrolment=replace(data.enrolment, exploded=paths.exploded))

    def _with_events(self, row: np.ndarray, time: np.ndarray, event: np.ndarray) -> EventData:
        """Put events into rows of the windows, and stop each record where its path ends."""
        windows = self._open_data
        enrolment = replace(
            windows.enrolment,
            follow_up=windows.rows.stop[windows.rows.last],
            planned_end=np.zeros(len(windows.subjects), bool),
        )
        rows = windows.rows.cut(row, time, event)
        states = self.specification.structure.states
        actions = windows.actions and replace(windows.actions, planned=True)
        return self._ended(
            replace(windows, rows=rows, states=states, enrolment=enrolment, actions=actions)
        )

    def _ended(self, data: EventData) -> EventData:
        structure, rows = self.specification.structure, data.rows
        if not structure.states and not structure.may_end():
            return data
        walk = structure.walk(data, self.windows.entry, rows.event)
        kept = ~walk.over | changes(rows.subject) | (rows.event != NO_EVENT)
        return replace(data, rows=replace(rows, state=np.maximum(walk.state, 0))[kept])

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.specification, self.data)

    @property
    def at_risk(self) -> Replay:
        return self.replay

    @cached_property
    def observed(self) -> Timeline:
        return Timeline.observed(self.replay)

    def ahead(self, horizon: float, until: np.ndarray | None = None) -> Timeline:
        return self.observed.extended(horizon, self.replay.history.walk.ended, until)

    @property
    def labels(self) -> list[str]:
        return path_v1.slot_labels(self.specification.structure.events, self.shape[1])

    @cached_property
    def _room(self) -> int:
        """How many times a value holds."""
        n, events = len(self.data.subjects), int((self.data.rows.event != NO_EVENT).sum())
        if (most := self.max_events) is None:
            most = min(2000 + (n + 3 * events // 2 if events else 32 * n), path_v1.LARGEST_POOL)
        return n * path_v1.pool_width(most, n)

    @property
    def capacity(self) -> int:
        return self._room

    @property
    def _kinds(self) -> int:
        return len(self.specification.structure.events)

    @property
    def shape(self) -> tuple[int, int]:
        n = len(self.data.subjects)
        return n, self._kinds + self._room // n

    def pack(self, paths: Paths) -> tuple[np.ndarray, str | None]:
        counts = np.where(paths.exploded[:, None], np.inf, paths.counts)
        value = path_v1.pack(self.shape[1], counts, paths.path, paths.event, paths.time)
        if counts.sum() <= self._room:
            return value, None
        return value, (
            f"A simulated draw had more than max_events={self._room:,} events. Such draws "
            "keep their counts, for pr.counts, but not their times. A subject who reaches "
            f"{CEILING:,} events has exploded, and its counts are inf."
        )

    def encode(self, data: EventData) -> np.ndarray:
        event = event_codes(self.specification.structure, data)
        row = np.flatnonzero(event != NO_EVENT)
        if len(row) > self._room:
            raise ValueError(
                f"The data have {len(row):,} events, and the path has room for {self._room:,}. "
                "Raise RecurrentPath's max_events."
            )
        subject, n = data.rows.subject[row], len(data.subjects)
        counts = np.bincount(
            subject * np.int64(self._kinds) + event[row], minlength=n * self._kinds
        )
        return path_v1.pack(
            self.shape[1], counts.reshape(n, -1), subject, event[row], data.rows.stop[row]
        )

    def decode(self, value: np.ndarray) -> EventData:
        subject, event, time = path_v1.unpack(value, self._kinds)
        row, problems = self._open_data.rows.locate(subject, time), Problems(self.data.subjects)
        problems.add(
            "event outside the windows",
            row < 0,
            subject,
            lambda i: f"has an event at time {time[i]}, when the path does not have it at risk",
            "To score data on other windows, use pr.path_loglikelihood(process, data).",
        )
        problems.raise_if_any()
        return self._with_events(row, time, event)
