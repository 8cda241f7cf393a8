"""Events are seen at their exact times, but some are hidden, or the first state is."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.likelihood.unseen import Inference
from pymc_recurrent.observation.exact_times import ExactTimes
from pymc_recurrent.observation.inferred import Inferred
from pymc_recurrent.replay.derived import refuse_outcomes, refuse_replaying_history
from pymc_recurrent.replay.history import event_codes
from pymc_recurrent.replay.stories import Record, has_one_unseen_time
from pymc_recurrent.replay.windows import possible_first_states
from pymc_recurrent.simulation.follow_up import planned_ends
from pymc_recurrent.simulation.paths import MOST_EVENTS, Paths
from pymc_recurrent.simulation.timeline import Timeline


class HiddenEvents(Inferred, ExactTimes):
    """The events that are seen are stored as exact times are. The hidden ones have counts of 0."""

    shows = "neither the hidden events nor any unknown first state. Use pr.plot_ppc or az.loo"

    @property
    def _is_first_known(self) -> bool:
        graph = self._graph
        return "initial" not in graph.chances or graph.recorded_states(self.data) is not None

    def _first_states(self) -> np.ndarray:
        graph = self._graph
        if self._is_first_known:
            return graph.first_states(self.data)
        if (self.data.enrolment.index_event != "").any():
            raise DataError(
                "An index event needs a known first state. Delete it, or give the states."
            )
        states = possible_first_states(graph)
        return np.full(len(self.data.subjects), states[graph.absorbing[states].argmin()])

    def _infer(self) -> Inference:
        self._refuse_unscorable()
        graph, data, problems = self._graph, self.data, Problems(self.data.subjects)
        event, unseen = event_codes(graph, data), graph.hidden & (graph.target >= 0)
        problems.add(
            "hidden event in the data",
            np.append(graph.hidden, False)[event],
            data.rows.subject,
            lambda i: f"has event {graph.events[event[i]]!r}, whose clock is hidden",
            "If such events are recorded, leave out hidden=True. Otherwise delete it.",
        )
        problems.raise_if_any()
        if not has_one_unseen_time(graph, unseen):
            raise DataError(
                "A path could have two hidden events, and there is a method for only one. Join "
                "them into one move. For a Markov process, read its states with from_visits."
            )
        if unseen.any():
            self._refuse_unlisted_jumps()
        states = np.arange(graph.n_states)
        first = self._first_states()[:, None] == states
        if not self._is_first_known:
            first[:] = np.isin(states, possible_first_states(graph))
        refuse_outcomes(self.specification, data)
        return self._over_unseen_time(
            Record(self.specification, data, event, first, unseen), unseen
        )

    @cached_property
    def windows(self) -> Timeline:
        refuse_replaying_history(self.specification, self.data)
        graph, rows = self._graph, self.data.rows
        event = np.append(graph.match_events(self.data.events), NO_EVENT)[rows.event[rows.last]]
        return self._windows_until(
            planned_ends(self.at_risk, np.append(graph.final_events(), False)[event])
        )

    @property
    def _open_data(self) -> EventData:
        timeline = self.windows
        first = np.flatnonzero(changes(timeline.branches.owner)) if timeline.branches else None
        return timeline.data if first is None else timeline.data.take(first)

    @property
    def capacity(self) -> int:
        return MOST_EVENTS

    def _visible(self, paths: Paths) -> Paths:
        shown = ~self._graph.hidden
        kept = shown[paths.event]
        logged = {name: getattr(paths, name)[kept] for name in ("time", "event", "path")}
        return paths._replace(counts=paths.counts * shown, **logged)

    def seen(self, paths: Paths) -> EventData:
        return super().seen(self._visible(paths))

    def pack(self, paths: Paths) -> tuple[np.ndarray, str | None]:
        return super().pack(self._visible(paths))

    def _ended(self, data: EventData) -> EventData:
        """Stop each record at an event that ends every path. A hidden end does not show."""
        graph, rows = self._graph, data.rows
        final = np.append(graph.final_events(), False)[rows.event]
        before = np.cumsum(final) - final
        rows = rows[before == before[rows.first][rows.subject]]
        if "initial" not in graph.chances and graph.initial < 0:
            return replace(data, rows=rows)
        return replace(data, rows=replace(rows, state=np.full_like(rows.state, -1)), states=())
