"""Visits as a process reads them: the states that each one leaves possible."""

from typing import Any

import numpy as np

from pymc_recurrent.clocks import StateGraph
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import Problems, listing, suggestion
from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.replay.windows import possible_first_states


@cached()
def _narrow(possible: Any, reach: Any, first: Any, instant: Any) -> None:
    """Keep at each visit the states that the one before leads to. With none, start again."""
    size = len(reach)
    for visit in range(1, len(possible)):
        if not first[visit] and possible[visit - 1].any():
            for j in range(size):
                reached = False
                for i in range(size):
                    leads = i == j if instant[visit] else reach[i, j]
                    reached |= possible[visit - 1, i] and leads
                possible[visit, j] &= reached


class Readings:
    """The visits of some data, on the states of a graph.

    Attributes
    ----------
    visits : Visits
    members : ndarray of bool
        By label and state: the label stands for that state, or for a set that has it.
    exact : ndarray of bool
        The states whose entry is timed.
    entered : ndarray of int
        For each visit, the state whose entry it times, or -1.
    hides_entry : bool
        Some visit shows a set that holds such a state, which was then entered at an unseen time.
    misread : ndarray of int
        The true and the seen state of each chance of misclassification.
    allowed : ndarray of bool
        By visit and state: the state could show that label. At an entry, it is the state before.
    """

    def __init__(self, structure: StateGraph, data: EventData) -> None:
        assert isinstance(data.seen, Visits)
        self._structure, self._data, self.visits = structure, data, data.seen
        visits, misread = self.visits, structure.chances.get("misclassified")
        self.members = self._members()
        self.exact = self._exact()
        cells = [self._states(cell, "misclassified") for cell in misread.cells] if misread else []
        self.misread = np.array(cells, np.int64).reshape(-1, 2).T
        if self.exact[self.misread].any():
            raise DataError(
                "A state whose entry is exact cannot be misclassified, or be seen wrongly."
            )
        shown, timed = self.members[visits.label], visits.timed[visits.subject]
        is_set = (find(visits.labels, visits.sets) >= 0)[visits.label]
        is_entry = timed & ~visits.first & ~is_set & (shown & self.exact).any(1)
        self.entered = np.where(is_entry, shown.argmax(1), -1)
        looks = np.eye(structure.n_states, dtype=bool)
        looks[tuple(self.misread)] = True
        # An entry that is timed would have been recorded, unless a set names its state.
        is_unrecorded = self.exact & (timed & ~visits.first)[:, None] & ~shown
        self.allowed = (shown @ looks.T) & ~is_unrecorded
        self.hides_entry = bool(
            (is_set & timed & ~visits.first & (shown & self.exact).any(1)).any()
        )
        self.allowed[is_entry] = (structure.target == self.entered[is_entry, None, None]).any(-1)
        self.allowed[visits.first] = self._first_states(shown[visits.first], looks)

    def _states(self, names: Any, argument: str) -> np.ndarray:
        states = self._structure.states
        if ((found := find(names, states)) < 0).any():
            name = names[found.argmin()]
            raise DataError(
                f"{argument} names the state {name!r}, which no clock mentions. "
                + suggestion(name, states)
            )
        return found

    def _members(self) -> np.ndarray:
        structure, visits = self._structure, self.visits
        if visits.are_bounds:
            if structure.n_states < 2 or (structure.target >= 0).sum() != 1:
                raise DataError(
                    "Bounds are of one event, which ends the path. Use pr.SingleEvent, or read "
                    "the states at each inspection with EventData.from_visits."
                )
            after = np.arange(structure.n_states) == structure.target.max()
            return np.array([~after, after])
        members = find(visits.labels, structure.states)[:, None] == np.arange(structure.n_states)
        for name, states in visits.sets.items():
            own = np.isin(np.arange(structure.n_states), self._states(states, "sets"))
            members[find(visits.labels, [name]) == 0] = own
        problems = Problems(self._data.subjects)
        problems.add(
            "unknown state",
            ~members.any(1)[visits.label],
            visits.subject,
            lambda i: (
                f"is seen in {visits.labels[visits.label[i]]!r} at time {visits.time[i]}, which no "
                "clock mentions"
            ),
            f"The process has {listing(structure.states) or 'no states'}. Correct the row, add a "
            "Clock, or name the states that the label stands for with sets=.",
        )
        problems.raise_if_any()
        return members

    def _exact(self) -> np.ndarray:
        structure = self._structure
        if self.visits.are_bounds:
            return self.members[1]
        exact = np.isin(np.arange(structure.n_states), self._states(self.visits.exact, "exact"))
        if (left := exact & ~structure.absorbing).any():
            raise DataError(
                f"A clock runs in {structure.states[left.argmax()]!r}, but only a state that ends "
                "the path can be exact. If all moves are timed, use EventData.from_states."
            )
        return exact

    def _first_states(self, shown: np.ndarray, looks: np.ndarray) -> np.ndarray:
        structure, problems = self._structure, Problems(self._data.subjects)
        names = np.array(self.visits.labels)[self.visits.label[self.visits.first]].tolist()
        if "initial" in structure.chances:
            shown = (shown @ looks.T) & np.isin(
                np.arange(len(looks)), possible_first_states(structure)
            )
            wrong, text = ~shown.any(1), "which has no chance in initial"
        else:
            if structure.initial >= 0:
                # A set, such as "alive", leaves it to `initial`.
                settled = (shown.sum(1) > 1) & shown[:, structure.initial]
                shown = np.where(
                    settled[:, None], np.arange(len(looks)) == structure.initial, shown
                )
            wrong, text = shown.sum(1) > 1, "which stands for several states"
        problems.add(
            "unknown first state",
            wrong,
            None,
            lambda i: f"is first seen in {names[i]!r}, {text}",
            "Give MultiState the chance of each first state, as in initial={'a': p, 'b': 1 - p}.",
        )
        problems.raise_if_any()
        return shown

    def possible(self) -> np.ndarray:
        """Narrow `allowed` to the states of whole paths, and refuse visits that no path fits."""
        visits, possible, reach = self.visits, self.allowed.copy(), self._structure.reachable()
        instant, problems = np.diff(visits.time, prepend=np.nan) == 0, Problems(self._data.subjects)
        _narrow(possible, reach, visits.first, instant)
        sure = np.where(visits.first | (self.allowed.sum(1) == 1), np.arange(len(possible)), 0)
        before = np.roll(np.maximum.accumulate(sure), 1)

        def seen(i: int) -> str:
            return f"{visits.labels[visits.label[i]]!r} at time {visits.time[i]}"

        problems.add(
            "impossible visits",
            ~possible.any(1),
            visits.subject,
            lambda i: f"is seen in {seen(before[i])}, and in {seen(i)}, but no moves lead that way",
            "Check those visits. Otherwise add the move, or if a state can be misread, add "
            "that reading to MultiState's misclassified=.",
        )
        problems.raise_if_any()
        backwards = possible[::-1].copy()
        _narrow(
            backwards, reach.T.copy(), visits.last[::-1].copy(), np.roll(instant, -1)[::-1].copy()
        )
        return backwards[::-1]
