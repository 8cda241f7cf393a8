"""Only the number of events in each interval is seen."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.problems import listing
from pymc_recurrent.data.rows import timeline_key
from pymc_recurrent.data.sightings import Counts, spread_out
from pymc_recurrent.likelihood.counts import birth_loglikelihood, poisson_loglikelihood
from pymc_recurrent.likelihood.unseen import Inference
from pymc_recurrent.observation import path_v1
from pymc_recurrent.observation.inferred import Inferred
from pymc_recurrent.processes.kinds import closed_form
from pymc_recurrent.replay.derived import refuse_time_as_offset
from pymc_recurrent.simulation.paths import MOST_EVENTS, Paths
from pymc_recurrent.simulation.timeline import Timeline

NO_METHOD = (
    "Counts have an exact method only for a Poisson process, such as pr.CalendarTime with any "
    "hazard, and for pr.CountDependent. Either can have a frailty, which allows for more spread."
)


class InCounts(Inferred):
    """A value has each subject's totals, and then a pool of the counts by interval and event."""

    shows = "only counts. To check the fit, pass pr.counts to ArviZ's plots, or use az.loo"

    @property
    def _counts(self) -> Counts:
        assert isinstance(self.data.seen, Counts)
        return self.data.seen

    def _first_states(self) -> np.ndarray:
        if self._graph.chances:
            raise DataError(NO_METHOD)
        return self._graph.first_states(self.data)

    def _by_event(self, data: EventData) -> np.ndarray:
        """Give the counts of some data on the same intervals, by the process's own events."""
        counts, own, events = data.seen, self._counts, self._graph.events
        if not isinstance(counts, Counts) or not all(
            np.array_equal(getattr(counts, x), getattr(own, x))
            for x in ("subject", "start", "stop")
        ):
            raise DataError("The data must be counts on the path's intervals.")
        found = self._graph.match_events(data.events)
        if sorted(found) != list(range(len(events))):
            raise DataError(
                f"The data count {listing(data.events)}, but the process has {listing(events)}. "
                "Each event needs a Clock and a column, as in count={'event': 'column'}."
            )
        return counts.count[:, np.argsort(found)]

    def _infer(self) -> Inference:
        form, n, frailty = closed_form(self.specification), len(self.data.subjects), None
        if form not in ("poisson", "birth"):
            raise DataError(NO_METHOD)
        refuse_time_as_offset(self.specification, self.data)
        counts = replace(self._counts, count=self._by_event(self.data))
        if form == "poisson":
            total = poisson_loglikelihood(self.at_risk, counts)
        else:
            total, frailty = birth_loglikelihood(self.at_risk, counts)
        # What follows depends on the events' number, and not on where they were in an interval.
        paths, state = spread_out(self.data), self._first_states()
        return Inference(total, paths, np.arange(n), state, pt.constant(np.ones(n)), frailty)

    @cached_property
    def windows(self) -> Timeline:
        return self._windows_until(self.data.rows.stop[self.data.rows.last])

    def _counted(self, paths: Paths) -> np.ndarray:
        own, kinds = self._counts, len(self._graph.events)
        interval = np.searchsorted(
            timeline_key(own.subject, own.stop), timeline_key(paths.path, paths.time)
        )
        return np.bincount(interval * kinds + paths.event, minlength=len(own.stop) * kinds).reshape(
            -1, kinds
        )

    def _as_data(self, count: np.ndarray) -> EventData:
        return replace(
            self.data, events=self._graph.events, seen=replace(self._counts, count=count)
        )

    def seen(self, paths: Paths) -> EventData:
        if paths.exploded.any():
            raise ValueError(
                "A simulated path exploded, so it has no counts. Check the parameters."
            )
        return self._as_data(self._counted(paths))

    @property
    def capacity(self) -> int:
        return MOST_EVENTS

    @property
    def shape(self) -> tuple[int, int]:
        n, kinds = len(self.data.subjects), len(self._graph.events)
        return n, kinds + -(-len(self._counts.stop) * kinds // n)

    @property
    def labels(self) -> list[str]:
        return path_v1.slot_labels(self._graph.events, self.shape[1], "counts")

    def _packed(self, totals: np.ndarray, count: np.ndarray) -> np.ndarray:
        pool = np.full(np.prod(self.shape) - totals.size, np.inf)
        pool[: count.size] = count.ravel()
        return np.hstack([totals, pool.reshape(len(totals), -1)])

    def pack(self, paths: Paths) -> tuple[np.ndarray, str | None]:
        totals = np.where(paths.exploded[:, None], np.inf, paths.counts)
        if totals.sum() <= MOST_EVENTS:
            return self._packed(totals, self._counted(paths)), None
        return self._packed(totals, np.zeros(0)), (
            "A simulated draw had too many events to count by interval, and kept only each "
            "subject's total. That is inf for a subject who exploded."
        )

    def encode(self, data: EventData) -> np.ndarray:
        count = self._by_event(data)
        first = np.searchsorted(self._counts.subject, np.arange(len(self.data.subjects)))
        return self._packed(np.add.reduceat(count, first), count)

    def decode(self, value: np.ndarray) -> EventData:
        kinds = len(self._graph.events)
        count = value[:, kinds:].ravel()[: len(self._counts.stop) * kinds].reshape(-1, kinds)
        if np.isfinite(count).all() and (count >= 0).all():
            data = self._as_data(count.astype(np.int64))
            if np.array_equal(self.encode(data), value):
                return data
        raise ValueError("This is not a whole value of the path. Use pr.as_value to make one.")
