"""What the ways of observing that leave something unseen have in common."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from pymc_recurrent import shortcuts
from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.data import DataError
from pymc_recurrent.data.problems import listing
from pymc_recurrent.likelihood.mixture import over_candidates
from pymc_recurrent.likelihood.one_move import over_one_move
from pymc_recurrent.likelihood.unseen import Inference, chances_at_entry
from pymc_recurrent.observation.base import Observation
from pymc_recurrent.processes.kinds import has_unlisted_jumps, only_restarts
from pymc_recurrent.replay.replay import Replay
from pymc_recurrent.replay.stories import Record
from pymc_recurrent.replay.windows import as_windows
from pymc_recurrent.simulation.branches import Branches, Values, evaluator, first_branches
from pymc_recurrent.simulation.timeline import Timeline


class Inferred(Observation):
    """Its likelihood also says how each subject may stand at the end of its record."""

    shows: ClassVar[str]
    """What such data show, and what checks a fit to them, for a message."""

    @abstractmethod
    def _infer(self) -> Inference:
        """Choose a method for the process, or refuse, and build its graphs."""

    @abstractmethod
    def _first_states(self) -> np.ndarray:
        """Give a state in which each subject may have started."""

    @property
    def _graph(self) -> StateGraph:
        if not isinstance(structure := self.specification.structure, StateGraph):
            raise DataError(
                "Rules need the time of every event. Write the process as a MultiState."
            )
        return structure

    def _refuse_unlisted_jumps(self) -> None:
        graph = self._graph
        for timer, name in enumerate(graph.clock_names):
            if has_unlisted_jumps(graph, timer) or graph.clocks[timer].delay:
                raise DataError(
                    f"The hazard of {name!r} has a delay, or may jump at a time that is not one of "
                    "its breaks, and that needs the time of every event. Use pr.PiecewiseConstant "
                    "with log_hr, or a covariate that changes then, from with_measurements()."
                )

    def _over_unseen_time(self, record: Record, unseen: np.ndarray) -> Inference:
        if shortcuts.allowed() and only_restarts(self._graph, unseen):
            return over_one_move(record)
        return over_candidates(record)

    @cached_property
    def inference(self) -> Inference:
        """The likelihood, and the chances of what was not seen."""
        frailty, rows = self.specification.frailty, self.data.rows
        if frailty and frailty.population == "origin" and rows.start[rows.first].any():
            raise DataError(
                'population="origin" needs paths that are seen whole. Use population="entry".'
            )
        if self.data.seen is not None and self._graph.actions_read:
            raise DataError(
                f"A process that reads {listing(self._graph.actions_read)} as an action needs the "
                "time of every event. Give what the action changes as a covariate, with "
                "with_measurements()."
            )
        return self._infer()

    def check_design(self) -> None:
        _ = self.at_risk.entry

    @property
    def loglikelihood(self) -> TensorVariable:
        return self.inference.loglikelihood

    @cached_property
    def at_risk(self) -> Replay:
        return Replay(self.specification, as_windows(self._graph, self.data, self._first_states()))

    @property
    def replay(self) -> Replay:
        raise DataError(f"This needs each whole path, but the data show {self.shows}.")

    @property
    def ended(self) -> np.ndarray:
        inference = self.inference
        return np.bincount(inference.owner, ~self._graph.absorbing[inference.state]) == 0

    def _windows_until(self, ends: np.ndarray) -> Timeline:
        """Open each subject's time at risk, from each of its first states if it is not known."""
        if "initial" not in self._graph.chances:
            return Timeline.afresh(self.at_risk, ends)
        windows, branches = first_branches(self.specification, self.data, chances_at_entry)
        timeline = Timeline.afresh(Replay(self.specification, windows), ends[branches.owner])
        return replace(timeline, branches=branches)

    @cached_property
    def observed(self) -> Timeline:
        inference = self.inference
        timeline = Timeline.observed(Replay(self.specification, inference.paths))
        if isinstance(inference.weights, Constant) and inference.frailty is None:
            return timeline
        of_frailty = inference.frailty or inference.exposures or ()
        evaluate = evaluator(self.specification, [inference.weights, *of_frailty])

        def frailty(values: Values) -> list[np.ndarray]:
            return evaluate(values)[1:]

        branches = Branches(
            inference.owner,
            lambda values: evaluate(values)[0],
            frailty if inference.frailty else None,
            frailty if inference.exposures else None,
        )
        return replace(timeline, branches=branches)

    def ahead(self, horizon: float, until: np.ndarray | None = None) -> Timeline:
        timeline, owner = self.observed, self.inference.owner
        ended = self._graph.absorbing[state := self.inference.state]
        if timeline.branches is not None:
            # The branches that have ended in one state have one future.
            keys = np.column_stack([owner, state, np.where(ended, -1, np.arange(len(owner)))])
            _, kept, into = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            branches, ended = timeline.branches.only(kept, into), ended[kept]
            timeline = replace(timeline.only(kept), branches=branches)
        return timeline.extended(horizon, ended, until)

    def state_chances(self, at_visits: bool) -> Callable[[Any], np.ndarray]:
        inference, shape = self.inference, (len(self.data.subjects), self._graph.n_states)
        if at_visits and inference.at_visits is None:
            return super().state_chances(at_visits)
        at_end = pt.zeros(shape, "float64")[inference.owner, inference.state].inc(inference.weights)
        evaluate = evaluator(self.specification, [inference.at_visits if at_visits else at_end])
        return lambda values: evaluate(values)[0]
