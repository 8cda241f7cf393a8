"""Every event is seen, at its exact time, for as long as the subject is at risk."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.likelihood import loglikelihood
from pymc_recurrent.observation import path_v1
from pymc_recurrent.observation.base import Observation
from pymc_recurrent.replay.derived import refuse_outcomes
from pymc_recurrent.replay.history import event_codes
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.simulation.arrays import Output
from pymc_recurrent.simulation.first_reaction import CEILING
from pymc_recurrent.simulation.timeline import Timeline

LARGEST_POOL = 50_000_000


class ExactTimes(Observation):
    """Paths that are seen whole. They are stored in the layout of `path_v1`."""

    def check_design(self) -> None:
        _ = self.replay.entry

    @cached_property
    def loglikelihood(self) -> TensorVariable:
        problems = Problems(self.data.subjects)
        problems.add(
            "exploded path",
            self.data.enrolment.exploded,
            None,
            lambda i: "exploded in simulation, so its path is incomplete",
            "Simulate on a shorter window, or from parameters that give fewer events.",
        )
        problems.raise_if_any()
        graph = loglikelihood(self.replay)
        refuse_outcomes(self.specification, self.data)
        return graph

    @cached_property
    def windows(self) -> Timeline:
        return Timeline.afresh(self.replay)

    def seen(self, paths: Output) -> EventData:
        rows = self.windows.data.rows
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
        structure, windows = self.specification.structure, self.windows.data
        enrolment = replace(
            windows.enrolment,
            follow_up=windows.rows.stop[windows.rows.last],
            planned_end=np.zeros(len(windows.subjects), bool),
        )
        rows = windows.rows.cut(row, time, event)
        data = replace(windows, rows=rows, states=structure.states, enrolment=enrolment)
        if not structure.states and not structure.may_end():
            return data
        walk = structure.walk(data, self.windows.entry, rows.event)
        kept = ~walk.over | changes(rows.subject) | (rows.event != NO_EVENT)
        return replace(data, rows=replace(rows, state=np.maximum(walk.state, 0))[kept])

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.specification, self.data)

    @cached_property
    def observed(self) -> Timeline:
        return Timeline.observed(self.replay)

    def ahead(self, horizon: float) -> Timeline:
        return self.observed.extended(horizon, self.replay.history.walk.ended)

    @property
    def labels(self) -> list[str]:
        return path_v1.slot_labels(self.specification.structure.events, self.shape[1])

    @cached_property
    def capacity(self) -> int:
        n, events = len(self.data.subjects), int((self.data.rows.event != NO_EVENT).sum())
        if (most := self.max_events) is None:
            most = min(2000 + (n + 3 * events // 2 if events else 32 * n), LARGEST_POOL)
        if not 0 <= most <= LARGEST_POOL:
            raise ValueError(
                f"max_events must be between 0 and {LARGEST_POOL:,}, not {most:,}. Each "
                "predictive draw takes 8 bytes for each. Counts stay exact whatever it is."
            )
        return n * -(-int(most) // n)

    @property
    def _kinds(self) -> int:
        return len(self.specification.structure.events)

    @property
    def shape(self) -> tuple[int, int]:
        n = len(self.data.subjects)
        return n, self._kinds + self.capacity // n

    def pack(self, paths: Output) -> tuple[np.ndarray, str | None]:
        counts = np.where(paths.exploded[:, None], np.inf, paths.counts)
        value = path_v1.pack(self.shape[1], counts, paths.path, paths.event, paths.time)
        if counts.sum() <= self.capacity:
            return value, None
        return value, (
            f"A simulated draw had more than max_events={self.capacity:,} events. Such draws "
            "keep their counts, for pr.counts, but not their times. A subject who reaches "
            f"{CEILING:,} events has exploded, and its counts are inf."
        )

    def encode(self, data: EventData) -> np.ndarray:
        event = event_codes(self.specification.structure, data)
        row = np.flatnonzero(event != NO_EVENT)
        if len(row) > self.capacity:
            raise ValueError(
                f"The data have {len(row):,} events, and the path has room for {self.capacity:,}. "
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
        row, problems = self.windows.data.rows.locate(subject, time), Problems(self.data.subjects)
        problems.add(
            "event outside the windows",
            row < 0,
            subject,
            lambda i: f"has an event at time {time[i]}, when the path does not have it at risk",
            "To score data on other windows, use pr.path_loglikelihood(process, data).",
        )
        problems.raise_if_any()
        return self._with_events(row, time, event)

    def design(self) -> list[np.ndarray]:
        """Tabulate each subject's windows, with its entry and the covariates in use."""
        replay, rows = self.replay, self.data.rows
        kept = ~replay.history.walk.over | changes(rows.subject)
        columns = (replay.columns[term] for term in self.specification.row_terms)
        values = np.column_stack([rows.subject, *columns])[kept]
        breaks = np.any([changes(np.nan_to_num(column, nan=np.inf)) for column in values.T], axis=0)
        rows = replace(rows[kept], covariate_row=np.arange(kept.sum())).windows(breaks)
        entry = np.column_stack(replay.entry)[rows.subject]
        table = np.column_stack([rows.start, rows.stop, values[rows.covariate_row], entry])
        return np.split(table, rows.first[1:])
