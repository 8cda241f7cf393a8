"""The state before and after each row, where there is no process to say so."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import DataError, Problems, suggestion
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.data.sightings import require_exact_times
from pymc_recurrent.data.state_labels import UNNAMED_STATE, refuse_states, state_labels
from pymc_recurrent.kernels.caching import cached

if TYPE_CHECKING:
    from pymc_recurrent.data.event_data import EventData

UNKNOWN = -1
"""The target of an event that may lead anywhere."""
LOST = -1
"""The state after an event that cannot happen."""


@cached()
def walk_states(offsets: Any, event: Any, target: Any, first: Any) -> tuple[Any, Any]:
    """Give the state during each row, and each subject's final state."""
    during, final = np.empty(len(event), np.int32), np.empty(len(first), np.int32)
    has_exit = (target >= 0).sum(1) > 0
    for subject in range(len(first)):
        state = first[subject]
        for row in range(offsets[subject], offsets[subject + 1]):
            during[row] = state
            if event[row] != NO_EVENT and state != LOST and has_exit[state]:
                state = target[state, event[row]]
        final[subject] = state
    return during, final


@dataclass(frozen=True)
class Moves:
    """The data's rows as a path through states.

    Attributes
    ----------
    states : list of str
    source, target : ndarray of int
        For each row. The target is `UNKNOWN` where nothing says where its event leads.
    named : ndarray of bool
        The states that the events in `targets` lead to.
    planned : ndarray of bool
        The rows that only run on to an ``end=``, which an absorbing state cuts short.
    """

    data: "EventData"
    states: list[str]
    source: np.ndarray
    target: np.ndarray
    named: np.ndarray
    planned: np.ndarray

    @property
    def absorbing(self) -> np.ndarray:
        """Mark the states that are entered, and in which no event ever happens."""
        entered = np.isin(np.arange(len(self.states)), self.target[self.target != self.source])
        return entered & ~self.has(self.data.rows.event != NO_EVENT)

    @property
    def final(self) -> np.ndarray:
        """Mark the states that are known to end a path: the absorbing ones that `targets` names."""
        return self.absorbing & self.named

    @property
    def over(self) -> np.ndarray:
        """Mark the rows that come after a path has ended."""
        return (self.final | (self.absorbing & ~self.has(~self.planned)))[self.source]

    def has(self, rows: np.ndarray) -> np.ndarray:
        """Mark the states of some rows."""
        return np.bincount(self.source[rows], minlength=len(self.states)) > 0


def _given_targets(
    data: "EventData", targets: Mapping[str, str | None], states: list[str]
) -> dict[int, int | None]:
    """Resolve the names in `targets`, adding to `states` those that are new."""
    given: dict[int, int | None] = {}
    for (name, state), event in zip(targets.items(), find(targets, data.events), strict=True):
        if event < 0:
            raise DataError(f"The data have no event {name!r}. {suggestion(name, data.events)}")
        given[int(event)] = None if state is None else _position(str(state), states)
    return given


def _position(state: str, states: list[str]) -> int:
    if find([state], states)[0] < 0:
        states.append(state)
    return int(find([state], states)[0])


def _implied(
    data: "EventData", given: dict[int, int | None], size: int, planned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Follow the events from the first state. One that is not `given` leaves the state as it is."""
    rows = data.rows
    table = np.tile(np.arange(size, dtype=np.int32)[:, None], len(data.events) + 1)
    for event, state in given.items():
        if state is not None:
            table[:, event] = state
    index_events, which = np.unique(data.enrolment.index_event, return_inverse=True)
    first = table[0, find(index_events, data.events)[which]]
    source = walk_states(rows.offsets, rows.event, table, first)[0]
    # An event that nothing ever follows may well be a death.
    followed = rows.event[np.roll(~changes(rows.subject) & ~planned, -1)]
    stays = np.isin(rows.event, [NO_EVENT, *given, *np.unique(followed)])
    return source, np.where(stays, table[source, rows.event], UNKNOWN)


def _recorded(
    data: "EventData", source: np.ndarray, given: dict[int, int | None], states: list[str]
) -> np.ndarray:
    """Take each event's target from the next row, or else from what that event does elsewhere."""
    rows, following, problems = data.rows, np.roll(source, -1), Problems(data.subjects)
    touches = np.roll(rows.continues(), -1)
    followed = (rows.event != NO_EVENT) & ~np.roll(changes(rows.subject), -1)
    target = np.where(rows.event == NO_EVENT, source, np.where(followed, following, UNKNOWN))
    expected = np.full(len(rows), UNKNOWN)
    for event, name in enumerate(data.events):
        own = rows.event == event
        if event in given:
            expected[own] = source[own] if given[event] is None else given[event]
            continue
        for state in np.unique(source[own & ~followed]):
            here = own & (source == state)
            seen, elsewhere = np.unique(target[here & followed]), np.unique(target[own & followed])
            prefix = f"{states[state]}_"
            if len(seen) == 1:
                leads_to = seen[0]
            elif len(elsewhere) and (target == source)[own & followed].all():
                leads_to = state
            elif not len(seen) and len(elsewhere) == 1:
                leads_to = elsewhere[0]
            elif not len(seen) and name_key(name[: len(prefix)]) == name_key(prefix):
                leads_to = _position(name[len(prefix) :], states)
            else:
                continue
            target[here & ~followed] = leads_to
    expected = np.where(rows.event == NO_EVENT, source, expected)
    problems.add(
        "state does not follow",
        touches & (expected != UNKNOWN) & (expected != following),
        rows.subject,
        lambda i: (
            f"is in state {states[following[i]]!r} from time {rows.stop[i]}, but its events so far "
            f"leave it in {states[expected[i]]!r}"
        ),
        "Every change of state needs an event. Check that row, and any targets=.",
    )
    problems.raise_if_any()
    return np.where(expected != UNKNOWN, expected, target)


def moves_of(data: "EventData", targets: Mapping[str, str | None]) -> Moves:
    """Read the states as the likelihood does, with `targets` in place of a process's clocks."""
    if not isinstance(targets, Mapping):
        raise TypeError('targets maps each event to its state, as in targets={"death": "dead"}.')
    require_exact_times(data, "An estimate with no model", "Fit a model, and use its curves.")
    rows = data.rows
    hinted = [part for name in data.events if "_" in name for part in name.split("_")]
    labels = state_labels(data, [*hinted, *map(str, targets.values())])
    states = [UNNAMED_STATE] if labels is None else list(labels[1])
    given = _given_targets(data, targets, states)
    latest = np.maximum.reduceat(
        np.where(rows.event != NO_EVENT, np.arange(len(rows)), -1), rows.first
    )
    planned = (np.arange(len(rows)) > latest[rows.subject]) & data.enrolment.planned_end[
        rows.subject
    ]
    if labels is None:
        source, target = _implied(data, given, len(states), planned)
    else:
        refuse_states(data, source := labels[0], labels, "")
        target = _recorded(data, source, given, states)
    named = np.isin(np.arange(len(states)), [x for x in given.values() if x is not None])
    return Moves(data, states, source, target, named, planned)


def refuse_unknown_targets(moves: Moves) -> None:
    """Refuse events that may lead anywhere."""
    data, problems = moves.data, Problems(moves.data.subjects)
    problems.add(
        "unknown target",
        moves.target == UNKNOWN,
        data.rows.subject,
        lambda i: (
            f"ends on event {data.events[data.rows.event[i]]!r}, and no row shows where that leads"
        ),
        'Name its state, as in targets={"death": "dead"}, or give None if the subject stays.',
    )
    problems.raise_if_any()


def refuse_events_after_the_end(moves: Moves, one_must_end: bool) -> None:
    """Refuse events in a state of `targets` that evidently ends a path.

    Nearly all records stop on entering it, or nothing leads out of it and most records do. With
    `one_must_end`, it is enough that nothing leads out of it and no other state ends a path.
    """
    data, rows, size = moves.data, moves.data.rows, len(moves.states)
    enters = (moves.target != moves.source) & (moves.target != UNKNOWN)
    ends = np.roll(changes(rows.subject), -1)
    ended, entered = (np.bincount(moves.target[x], minlength=size) for x in (enters & ends, enters))
    alone = one_must_end and not (moves.absorbing & moves.named).any()
    is_final = (ended > 0.9 * entered) | ~moves.has(enters) & (alone | (2 * ended > entered))
    problems = Problems(data.subjects)
    problems.add(
        "row after an absorbing state",
        (moves.named & is_final)[moves.source] & (rows.event != NO_EVENT),
        rows.subject,
        lambda i: (
            f"has event {data.events[rows.event[i]]!r} at time {rows.stop[i]}, after entering "
            f"{moves.states[moves.source[i]]!r}, which seems to end a path"
        ),
        "Correct or delete that row. If a path can go on, name in targets= where the later event "
        "leads, or give the earlier one the target None.",
    )
    problems.raise_if_any()
