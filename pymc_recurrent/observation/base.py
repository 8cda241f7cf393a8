"""The interface that a way of observing implements.

A process says what happens, and an observation says what was seen of it. The distribution and the
predictions reach the data only through this interface.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import EventData
from pymc_recurrent.data.rows import changes
from pymc_recurrent.ops.on_host import is_wrong_on_jax, on_host
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.simulation.paths import Paths
from pymc_recurrent.simulation.timeline import Timeline


class Observation(ABC):
    """One set of data, seen in one way, under one specification.

    Parameters
    ----------
    specification : Specification
    data : EventData
    max_events : int, optional
        The room in a stored value, as for `RecurrentPath`.
    """

    def __init__(
        self, specification: Specification, data: EventData, max_events: int | None
    ) -> None:
        self.specification, self.data, self.max_events = specification, data, max_events

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties."""
        return {k: v for k, v in vars(self).items() if not hasattr(type(self), k)}

    # Scoring.

    @abstractmethod
    def check_design(self) -> None:
        """Refuse data on whose subjects the process could not even be simulated."""

    @property
    @abstractmethod
    def loglikelihood(self) -> TensorVariable:
        """Each subject's log-likelihood, as a graph of the specification's placeholders."""

    @cached_property
    def for_samplers(self) -> TensorVariable:
        """The log-likelihood, in a form that is right on every back end."""
        graph = self.loglikelihood
        if is_wrong_on_jax([graph, *self.specification.expressions()]):
            return on_host(graph, len(self.data.subjects))
        return graph

    # What would be seen of simulated paths.

    @property
    @abstractmethod
    def windows(self) -> Timeline:
        """The time through which new paths are simulated."""

    @abstractmethod
    def seen(self, paths: Paths) -> EventData:
        """Give the data that would be recorded of one such path for each subject."""

    # What predictions start from.

    @property
    @abstractmethod
    def replay(self) -> Replay:
        """The exact paths, for the checks that need them. Where those are unknown, it refuses."""

    @property
    @abstractmethod
    def at_risk(self) -> Replay:
        """The exact paths if they are known, and otherwise the time at risk with no events."""

    @property
    def ended(self) -> np.ndarray:
        """Mark the paths that are known to have ended."""
        return self.replay.history.walk.ended

    def state_chances(self, at_visits: bool) -> Callable[[Any], np.ndarray]:
        """Make the function from a draw's values to each state's chance, by subject or by visit."""
        if at_visits:
            raise ValueError('These data have no visits. Use at="end".')
        known = np.eye(self.specification.structure.n_states)[self.replay.history.walk.final]
        return lambda values: known

    @property
    @abstractmethod
    def observed(self) -> Timeline:
        """What is known of each path, with nothing open."""

    @abstractmethod
    def ahead(self, horizon: float, until: np.ndarray | None = None) -> Timeline:
        """Give where each forecast starts, and open the `horizon`, or all time `until` then."""

    # The array in which PyMC stores what is seen. Its labels must name its layout and version.

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """That of a value, which has a row for each subject."""

    @property
    @abstractmethod
    def labels(self) -> list[str]:
        """The names of a value's columns."""

    @property
    @abstractmethod
    def capacity(self) -> int:
        """How many simulated events must be logged in order to make a value."""

    @abstractmethod
    def pack(self, paths: Paths) -> tuple[np.ndarray, str | None]:
        """Give the value of simulated paths, and a warning if it had to leave something out."""

    @abstractmethod
    def encode(self, data: EventData) -> np.ndarray:
        """Give the value of data with the same subjects."""

    @abstractmethod
    def decode(self, value: np.ndarray) -> EventData:
        """Give the data that a value stands for."""

    def design(self) -> list[np.ndarray]:
        """Tabulate for each subject all that bears on its likelihood and is not in a value."""
        replay, rows = self.at_risk, self.data.rows
        kept = ~replay.history.walk.over | changes(rows.subject)
        columns = (replay.columns[term] for term in self.specification.row_terms)
        values = np.column_stack([rows.subject, *columns])[kept]
        breaks = np.any([changes(np.nan_to_num(column, nan=np.inf)) for column in values.T], axis=0)
        rows = replace(rows[kept], covariate_row=np.arange(kept.sum())).windows(breaks)
        entry = np.column_stack(replay.entry)[rows.subject]
        table = np.column_stack([rows.start, rows.stop, values[rows.covariate_row], entry])
        actions = self.specification.structure.actions_in(self.data)
        who = self.data.rows.subject[actions.row[kept[actions.row]]]
        done = np.column_stack([actions.time, actions.name])[kept[actions.row]]
        own = np.split(done, np.searchsorted(who, np.arange(1, len(rows.first))))
        return list(map(np.append, np.split(table, rows.first[1:]), own))
