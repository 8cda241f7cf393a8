"""What the clocks remember of events before entry: derive it, or refuse the data."""

import numpy as np
from pytensor.graph import Constant

from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.past import Past
from pymc_recurrent.clocks.states import recorded_states
from pymc_recurrent.clocks.structure import ACCUMULATED, CALENDAR
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.graph.terms import ROW_KINDS, terms_in
from pymc_recurrent.processes.specification import Specification


class _Unseen:
    """Works out what the clocks of subjects with a past remember, and notes what is unknown."""

    def __init__(
        self, specification: Specification, data: EventData, entry: Entry, is_given: np.ndarray
    ) -> None:
        self.specification, self.structure, self.entry = (
            specification,
            specification.structure,
            entry,
        )
        self.start, self.restarted = data.rows.start[data.rows.first], data.enrolment.restarted
        self.timeless = np.isnan(data.enrolment.last_event)
        self.index = entry.index_event[:, None] == np.arange(len(is_given))
        # How many of each event came before entry: 0, 1, or 2 for more or an unknown number.
        before = entry.counts - self.index
        self.before = np.where(is_given, np.minimum(before, 2), 2 * ~self.restarted[:, None])
        self.needs_origin = np.zeros(len(self.start), bool)
        self.unknown = {
            name: np.full(len(self.start), -1) for name in ("age", "wear", "level", "gap", "count")
        }
        self.is_given, self.impossible = is_given, np.full(len(self.start), -1)

    def work_out(self) -> None:
        """Fill in the entry's arrays by timer, for each kind of subject in turn."""
        entry, who = self.entry, np.flatnonzero(self.entry.has_past)
        keys = np.column_stack([entry.state, entry.index_event, self.before])[who]
        kinds, kind = np.unique(keys, axis=0, return_inverse=True)
        for k, (state, latest, *before) in enumerate(kinds):
            allowed = (np.array(before) > 0) | (np.arange(len(before)) == latest)
            past, own = Past.of(self.structure, state, allowed, latest), who[kind == k]
            if not self.structure.ruled:
                missed = np.setdiff1d(
                    np.flatnonzero(self.is_given & (np.array(before) > 0)), past.event
                )
                self.impossible[own] = missed[0] if len(missed) else -1
                dated = (entry.origin[own] != 0) | self.timeless[own]
                self._ages(past, own[dated & ~self.restarted[own]])
            self._memories(past, own)
            self._terms(past, own[~self.restarted[own] & ~self.timeless[own]])

    def _ages(self, past: Past, own: np.ndarray) -> None:
        structure, entry = self.structure, self.entry
        later = structure.can_run()[past.state]
        read = np.array([not c.hazard.ageless and c.excitation is None for c in structure.clocks])
        for timer, (scale, delay) in enumerate(zip(structure.scale, structure.delay, strict=True)):
            if past.never_restarted(timer):
                entry.from_zero[own, timer] = True
                continue
            runs = later[timer] if scale == ACCUMULATED else structure.runs[past.state, timer]
            aged = scale != CALENDAR and read[structure.clock[timer]]
            if not runs or not (aged or delay):
                continue
            self.needs_origin[own] |= structure.runs[past.state, timer] or not past.restarted_last(
                timer
            )
            if not past.restarted_last(timer):
                # If only a dead time hangs on it, it is enough that it was over by entry.
                paused = scale == ACCUMULATED and not past.always_ran(timer)
                matters = aged | paused | (entry.origin[own] + delay > self.start[own])
                self.unknown["age"][own[matters & ~self.timeless[own]]] = timer

    def _terms(self, past: Past, own: np.ndarray) -> None:
        """Note the terms that the event at `last_event` bears on, in a way that is not given."""
        structure, latest = self.structure, np.unique(past.event[past.last])
        own = own[self.entry.origin[own] != 0]
        for index, clock in enumerate(structure.clocks if len(latest) else ()):
            timer = int(np.argmax(structure.clock == index))
            for term in clock.terms:
                if term.kind == "last_gap":
                    self.unknown["gap"][own] = timer
                elif term.kind == "count" and len(latest) == 1 and not self.is_given[latest[0]]:
                    named = term.label and self.specification.event_named(term.label)
                    if latest[0] == (structure.event[timer] if term.label is None else named):
                        self.unknown["count"][own[self.entry.index_event[own] < 0]] = timer

    def _memories(self, past: Past, own: np.ndarray) -> None:
        structure, exciting = self.structure, self.specification.exciting()
        later = structure.can_run()[past.state]
        remembers = [c.virtual_age or c.excitation for c in structure.clocks]
        for timer in np.flatnonzero(
            np.array(list(map(bool, remembers)))[structure.clock] & later
        ).tolist():
            event = structure.event[timer] if exciting[timer] < 0 else exciting[timer]
            counted = self.entry.counts[own, event] > self.index[own, event]
            possible = counted | (event in past.event) & (self.before[own, event] > 0)
            indexed = self.index[own, event] & ~self.restarted[own]
            if structure.clocks[structure.clock[timer]].at_entry is not None:
                had_none = self.is_given[event] & ~counted & ~(indexed & (exciting[timer] < 0))
                self.entry.brings[own, timer] = ~had_none
            elif exciting[timer] >= 0:
                self.unknown["level"][own[possible]] = timer
            else:
                self._wear(past, own[possible | indexed], timer)

    def _wear(self, past: Past, own: np.ndarray, timer: int) -> None:
        """Take a virtual age from the time of the last repair, where that fixes it."""
        structure, event = self.structure, self.structure.event[timer]
        repair = structure.clocks[structure.clock[timer]].virtual_age
        assert repair is not None
        q = repair["q"].data if isinstance(repair["q"], Constant) else None
        if q == 0:
            return
        steady = all(term.kind in ROW_KINDS for term in terms_in([repair["q"]]))
        ran = past.always_ran(timer) and not structure.delay[timer] and not structure.ruled
        once = self.before[own, event] + self.index[own, event] == 1
        known = (once | (repair.kind == 1) | (q == 1)) & (self.entry.origin[own] > 0)
        known &= ~self.restarted[own] & (steady and ran and past.fires(timer)[past.last].all())
        self.entry.repaired[own[known], timer] = True
        self.unknown["wear"][own[~known & ~(self.timeless & self.needs_origin)[own]]] = timer


def _refuse_unknown(unseen: _Unseen, data: EventData) -> None:
    structure, start, problems = unseen.structure, unseen.start, Problems(data.subjects)
    remembers = any(t.kind.startswith("last_") for clock in structure.clocks for t in clock.terms)
    at_risk = data.rows.stop[data.rows.last] > start

    def clock(what: str, i: int) -> str:
        return repr(structure.events[structure.event[unseen.unknown[what][i]]])

    problems.add(
        "prior events impossible in the first state",
        (unseen.impossible >= 0)
        & ((unseen.impossible >= 0).any() and recorded_states(structure, data) is None),
        None,
        lambda i: (
            f"has had {structure.events[unseen.impossible[i]]!r}, after which it cannot be in the "
            f"first state, {structure.states[unseen.entry.state[i]]!r}"
        ),
        "Give its state in a column, with state=, or correct prior_events.",
    )
    problems.add(
        "late entry without last_event",
        unseen.timeless & (unseen.needs_origin | remembers | structure.ruled) & at_risk,
        None,
        lambda i: f"enters at time {start[i]}, and the age of its clocks then is not known",
        "When reading the data, pass last_event=0 if they have run since time 0 with no event, "
        'last_event="start" if they all start afresh at entry, or a column with the time.',
    )
    problems.add(
        "unknown age at entry",
        (unseen.unknown["age"] >= 0) & at_risk,
        None,
        lambda i: (
            f"had its last event at time {unseen.entry.origin[i]}, but that does not say when its "
            f"clock of {clock('age', i)} last restarted"
        ),
        "Rule out events that it never had, with prior_events={event: 0}. Or give that Clock "
        'time_scale="calendar" or "gap", or pass last_event="start" if all clocks start afresh.',
    )
    problems.add(
        "unknown count at entry",
        (unseen.unknown["count"] >= 0) & at_risk,
        None,
        lambda i: f"had an event at time {unseen.entry.origin[i]}, but no count of such events",
        "The model reads pr.count(), so pass prior_events= when reading the data.",
    )
    problems.add(
        "unknown gap at entry",
        (unseen.unknown["gap"] >= 0) & at_risk,
        None,
        lambda i: f"had an event at time {unseen.entry.origin[i]}, after a gap of unknown length",
        "The model reads pr.last_gap(). Start its rows before that event, or pass "
        'last_event="start" to treat it as new at entry.',
    )
    problems.add(
        "unknown virtual age at entry",
        (unseen.unknown["wear"] >= 0) & at_risk,
        None,
        lambda i: f"has a virtual age of {clock('wear', i)} that depends on repairs before entry",
        "Give it as VirtualAge(..., at_entry=), which takes a number, a column or a variable.",
    )
    problems.add(
        "excitation from before entry",
        (unseen.unknown["level"] >= 0) & at_risk,
        None,
        lambda i: (
            (
                "has prior events"
                if (unseen.entry.counts > unseen.index)[i].any()
                else f"enters at time {start[i]}"
            )
            + f", and the excitation of {clock('level', i)} from before entry is not known"
        ),
        "Pass prior_events=0 if it had none. Otherwise give Hawkes or Excitation at_entry=0 to "
        "ignore earlier events, or a column or a variable with what is left of them, in jumps.",
    )
    problems.raise_if_any()


def account_for_the_past(
    specification: Specification, data: EventData, entry: Entry, is_given: np.ndarray
) -> None:
    """Fill in an entry's arrays by timer. `is_given` marks the events whose count at entry is."""
    unseen = _Unseen(specification, data, entry, is_given)
    unseen.work_out()
    _refuse_unknown(unseen, data)
