"""A process on fixed windows: everything that a `RecurrentPath` knows besides its parameters."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.distribution import layout
from pymc_recurrent.graph.terms import terms_in
from pymc_recurrent.likelihood.path import loglikelihood
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import Columns, scalar_terms
from pymc_recurrent.replay.entry import entry_of
from pymc_recurrent.replay.replay import event_codes, replay
from pymc_recurrent.simulation.kernel import CEILING
from pymc_recurrent.simulation.paths import PathSampler, with_events
from pymc_recurrent.simulation.timeline import Timeline

LARGEST_POOL = 50_000_000
MANY_BYTES = 2 * 2**30
"""PyMC keeps every predictive draw, so a warning comes when they have taken this much."""


class PathLaw:
    """Converts between paths and values, and scores values.

    Attributes
    ----------
    shape : tuple of int
        Of a value.
    coords : dict
        Those of the model in which it was built, as they were then.
    """

    def __init__(
        self,
        specification: Specification,
        data: EventData,
        max_events: int | None,
        coords: dict[str, Any],
    ) -> None:
        self.specification, self.data, self.coords = specification, data, coords
        n, events = len(data.subjects), int((data.rows.event != NO_EVENT).sum())
        if max_events is None:
            max_events = min(2000 + (n + 3 * events // 2 if events else 32 * n), LARGEST_POOL)
        if not 0 <= max_events <= LARGEST_POOL:
            raise ValueError(
                f"max_events must be between 0 and {LARGEST_POOL:,}, not {max_events:,}. Each "
                "predictive draw takes 8 bytes for each. Counts stay exact whatever it is."
            )
        self.kinds = len(specification.structure.events)
        self.shape = n, self.kinds + -(-int(max_events) // n)
        self.capacity = n * (self.shape[1] - self.kinds)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if not hasattr(type(self), k)}

    @cached_property
    def timeline(self) -> Timeline:
        """The windows."""
        return Timeline.afresh(self.specification, self.data)

    @cached_property
    def own_loglikelihood(self) -> TensorVariable:
        """The log-likelihood of its own data, as a graph of the specification's placeholders."""
        return loglikelihood(self.specification, self.data)

    def encode(self, data: EventData) -> np.ndarray:
        """Lay out the events of some data."""
        event = event_codes(self.specification.structure, data)
        row = np.flatnonzero(event != NO_EVENT)
        if len(row) > self.capacity:
            raise ValueError(
                f"The data have {len(row):,} events, and the path has room for {self.capacity:,}. "
                "Raise RecurrentPath's max_events."
            )
        subject, n = data.rows.subject[row], len(data.subjects)
        counts = np.bincount(subject * np.int64(self.kinds) + event[row], minlength=n * self.kinds)
        return layout.pack(
            self.shape[1], counts.reshape(n, -1), subject, event[row], data.rows.stop[row]
        )

    def decode(self, value: np.ndarray) -> EventData:
        """Put the events of a value on the windows."""
        if np.shape(value) != self.shape:
            raise ValueError(
                f"A value of this path has shape {self.shape}, not {np.shape(value)}. "
                "Make one with pr.as_value(path, data)."
            )
        subject, event, time = layout.unpack(np.asarray(value, np.float64), self.kinds)
        row, problems = self.timeline.data.rows.locate(subject, time), Problems(self.data.subjects)
        problems.add(
            "event outside the windows",
            row < 0,
            subject,
            lambda i: f"has an event at time {time[i]}, when the path does not have it at risk",
            "To score data on other windows, use pr.path_loglikelihood(process, data).",
        )
        problems.raise_if_any()
        return with_events(self.timeline, row, time, event)

    def loglikelihood(self, value: np.ndarray) -> TensorVariable:
        """Score a value, as a graph of the specification's placeholders."""
        if self._is_own(value):
            return self.own_loglikelihood
        return loglikelihood(self.specification, self.decode(value))

    def _is_own(self, value: np.ndarray) -> bool:
        try:
            return np.array_equal(value, self.encode(self.data))
        except ValueError:  # Its data only lend their windows.
            return False

    def check_same_design(self, data: EventData, value: np.ndarray) -> None:
        """Refuse data that differ from the path's in anything that a value does not hold."""
        if not np.array_equal(data.subjects, self.data.subjects):
            raise DataError(
                "The data have other subjects than the path. "
                "To score them, use pr.path_loglikelihood(process, data)."
            )
        given, implied = self._design(data), self._design(self.decode(value))
        differs = [
            a.shape != b.shape or not np.allclose(a, b, 1e-12, 0, True)
            for a, b in zip(given, implied, strict=True)
        ]
        problems = Problems(data.subjects)
        problems.add(
            "other windows or covariates",
            np.array(differs),
            None,
            lambda i: "has other time at risk, covariates or history at entry than in the path",
            "A value holds only events. Score these data with pr.path_loglikelihood.",
        )
        problems.raise_if_any()

    def _design(self, data: EventData) -> list[np.ndarray]:
        """Tabulate each subject's windows, with its entry and the covariates in use."""
        specification, columns = self.specification, Columns(self.specification, data)
        kept = ~replay(specification, data).over | changes(data.rows.subject)
        terms = scalar_terms(terms_in(specification.expressions()))
        values = np.column_stack([data.rows.subject, *(columns[term] for term in terms)])[kept]
        breaks = np.any([changes(np.nan_to_num(column, nan=np.inf)) for column in values.T], axis=0)
        rows = replace(data.rows[kept], record=np.arange(kept.sum())).windows(breaks)
        entry = np.column_stack(entry_of(specification, data))[rows.subject]
        table = np.column_stack([rows.start, rows.stop, values[rows.record], entry])
        return np.split(table, rows.first[1:])


class ValueSampler:
    """Draws values of a path, and warns once if they lose their times or fill the memory."""

    def __init__(self, law: PathLaw) -> None:
        self._law, self._warned, self._drawn = law, False, 0

    @cached_property
    def _sampler(self) -> PathSampler:
        return PathSampler(self._law.timeline)

    def __call__(self, seed: Any, values: Sequence[np.ndarray]) -> np.ndarray:
        law = self._law
        out = self._sampler.draw(values, np.random.default_rng(np.asarray(seed)), law.capacity)
        counts = np.where(out.exploded[:, None], np.inf, out.counts)
        if counts.sum() > law.capacity and not self._warned:
            self._warned = True
            warnings.warn(
                f"A simulated draw had more than max_events={law.capacity:,} events. Such draws "
                "keep their counts, for pr.counts, but not their times. A subject who reaches "
                f"{CEILING:,} events has exploded, and its counts are inf.",
                stacklevel=2,
            )
        value = layout.pack(law.shape[1], counts, out.path, out.event, out.time)
        self._drawn += 1
        if self._drawn == MANY_BYTES // value.nbytes + 1:
            warnings.warn(
                f"The first {self._drawn:,} draws of this path take over {MANY_BYTES / 2**30:g} "
                "GiB. If there are many to come, stop and thin the posterior, as in "
                "idata.sel(draw=slice(None, None, 10)).",
                stacklevel=2,
            )
        return value
