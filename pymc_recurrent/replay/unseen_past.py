"""What the clocks remember of events before entry: derive it, or refuse the data."""

import numpy as np

from pymc_recurrent.clocks import Structure
from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.past import Past
from pymc_recurrent.clocks.time_scales import ACCUMULATED, CALENDAR, GAP
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.graph.terms import HISTORY_KINDS, ROW_KINDS, terms_in
from pymc_recurrent.memory import ELAPSED, Memory


class _Unseen:
    """Works out what the clocks of subjects with a past remember, and notes what is unknown.

    Attributes
    ----------
    timeless : ndarray of bool
        The subjects whose ``last_event`` is not known. `needs_origin` marks those who need it.
    before : ndarray of int
        How many of each event came before entry: 0, 1, or 2 for more or an unknown number.
    unknown : dict
        For each thing that may be unknown: a timer of each subject that lacks it, or -1.
    impossible : ndarray of int
        An event that each subject is said to have had, but cannot have had, or -1.
    """

    def __init__(
        self, structure: Structure, data: EventData, entry: Entry, is_given: np.ndarray
    ) -> None:
        self.structure, self.entry, self.is_given = structure, entry, is_given
        self.start, self.restarted = data.rows.start[data.rows.first], data.enrolment.restarted
        self.timeless = np.isnan(data.enrolment.last_event)
        self.index = entry.index_event[:, None] == np.arange(len(is_given))
        before, n = entry.counts - self.index, len(self.start)
        self.before = np.where(is_given, np.minimum(before, 2), 2 * ~self.restarted[:, None])
        self.needs_origin, self.impossible = np.zeros(n, bool), np.full(n, -1)
        self.unknown = {
            name: np.full(n, -1) for name in ("age", "memory", "gap", "count", "time", "share")
        }
        self._actions, self._subject = structure.actions_in(data), data.rows.subject

    def work_out(self) -> None:
        """Fill in the entry's arrays by timer, for each kind of subject in turn."""
        entry, who = self.entry, np.flatnonzero(self.entry.has_past)
        keys = np.column_stack([entry.state, entry.index_event, self.before])[who]
        kinds, kind = np.unique(keys, axis=0, return_inverse=True)
        for k, (state, latest, *before) in enumerate(kinds):
            happened, own = np.array(before) > 0, who[kind == k]
            allowed = happened | (np.arange(len(before)) == latest)
            past = self.structure.past(state, allowed, latest)
            missed = np.setdiff1d(np.flatnonzero(self.is_given & happened), past.events)
            self.impossible[own] = missed[0] if len(missed) else -1
            later = self.structure.can_run()[state]
            dated = (entry.origin[own] != 0) | self.timeless[own]
            self._ages(past, later, own[dated & ~self.restarted[own]])
            for timer in np.flatnonzero(later).tolist():
                self._memory(past, timer, own)
                self._shares(past, timer, own)
            self._last_times(past, own[~self.restarted[own]])
            self._terms(past, own[~self.restarted[own] & ~self.timeless[own]])

    def _ages(self, past: Past, later: np.ndarray, own: np.ndarray) -> None:
        """Note the timers whose age at entry matters, but does not follow from `last_event`."""
        structure, entry = self.structure, self.entry
        reads = structure.by_timer(clock.reads_time_scale for clock in structure.clocks)
        for timer, (scale, delay) in enumerate(zip(structure.scale, structure.delay, strict=True)):
            if past.never_restarted[timer]:
                entry.from_zero[own, timer] = True
                continue
            runs = later[timer] if scale == ACCUMULATED else past.running[timer]
            aged = scale != CALENDAR and reads[timer]
            if not runs or not (aged or delay):
                continue
            self.needs_origin[own] |= past.running[timer] or not past.restarted_last[timer]
            if not past.restarted_last[timer]:
                # If only a dead time depends on the age, it is enough that it was over by entry.
                paused = scale == ACCUMULATED and not past.always_ran[timer]
                matters = aged | paused | (entry.origin[own] + delay > self.start[own])
                self.unknown["age"][own[matters & ~self.timeless[own]]] = timer

    def _terms(self, past: Past, own: np.ndarray) -> None:
        """Note the terms that depend on the event at `last_event` in a way that is not given."""
        structure, latest = self.structure, past.latest
        own = own[self.entry.origin[own] != 0]
        for index, clock in enumerate(structure.clocks if len(latest) else ()):
            timer = int(np.argmax(structure.clock == index))
            for term in clock.terms:
                named = term.kind in HISTORY_KINDS and term.label and structure.named(term.label)
                if term.kind == "last_gap" and (term.label is None or named in past.events):
                    self.unknown["gap"][own] = timer
                elif term.kind == "count" and len(latest) == 1 and not self.is_given[latest[0]]:
                    counted = structure.event[timer] if term.label is None else named
                    lacking = (self.entry.index_event[own] < 0) & (latest[0] == counted)
                    self.unknown["count"][own[lacking]] = timer

    def _last_times(self, past: Past, own: np.ndarray) -> None:
        """Give `last_event` to the event that it must be of, and note the others that are read."""
        structure, entry = self.structure, self.entry
        if len(past.latest) == 1:
            entry.latest[own, past.latest[0]] = entry.origin[own]
        for timer, clock in enumerate(structure.clock):
            for term in structure.clocks[clock].terms:
                is_named = term.kind.startswith("last_") and term.label
                if is_named and (event := structure.named(term.label)) in past.events:
                    known = (list(past.latest) == [event]) & (entry.origin[own] > 0)
                    self.unknown["time"][own[~known]] = timer

    def _shares(self, past: Past, timer: int, own: np.ndarray) -> None:
        """Note the ages of which a share was kept at a moment when they are not known."""
        structure, entry, reduces = self.structure, self.entry, self.structure.reduces[timer]
        clock = structure.clocks[structure.clock[timer]]
        if not clock.age_kept or not clock.reads_time_scale:
            return
        restarted = past.restarted_last[timer] and structure.scale[timer] != CALENDAR
        by_event = reduces[past.events].any() and (clock.memory_adds_age or not restarted)
        unknown = by_event & ~self.restarted & ~entry.brings[:, timer]
        if clock.memory_adds_age:
            chosen = reduces[self._actions.name]
            who, time = self._subject[self._actions.row[chosen]], self._actions.time[chosen]
            unknown[who[entry.brings[who, timer] & (time < self.start[who])]] = True
            unknown[who[entry.updated[who, timer] & (time < entry.origin[who])]] = True
        self.unknown["share"][own[unknown[own]]] = timer

    def _memory(self, past: Past, timer: int, own: np.ndarray) -> None:
        """Start a timer's memory from ``at_entry`` or from `last_event`, or note it as unknown."""
        structure = self.structure
        if not (memory := structure.clocks[structure.clock[timer]].memory):
            return
        event = (structure.trigger if memory.keeps_time else structure.event)[timer]
        counted = self.entry.counts[own, event] > self.index[own, event]
        # A memory that keeps time takes an index event as an ordinary update.
        indexed = self.index[own, event] & ~self.restarted[own] & (not memory.keeps_time)
        if "at_entry" in memory.parameters:
            self.entry.brings[own, timer] = ~self.is_given[event] | counted | indexed
            return
        possible = (event in past.events) & (self.before[own, event] > 0)
        own = own[(counted | indexed | possible) & (not memory.is_idle)]
        if not memory.keeps_time:
            known = self._one_update_will_do(past, timer, memory, own)
            self.entry.updated[own[known], timer] = True
            # Those who lack `last_event` are told about that first.
            own = own[~known & ~(self.timeless & self.needs_origin)[own]]
        self.unknown["memory"][own] = timer

    def _one_update_will_do(
        self, past: Past, timer: int, memory: Memory, own: np.ndarray
    ) -> np.ndarray:
        """Mark the subjects whose memory is as if the timer had fired once, at `last_event`."""
        structure, event, formulas = (
            self.structure,
            self.structure.event[timer],
            memory.declaration(),
        )
        terms = set(terms_in([formulas.kept, formulas.added])) - {ELAPSED}
        ran = (
            past.always_ran[timer] and not structure.delay[timer] and structure.scale[timer] != GAP
        )
        once = self.before[own, event] + self.index[own, event] == 1
        known = (once | memory.is_additive) & (self.entry.origin[own] > 0) & ~self.restarted[own]
        return known & (ran and past.fired_last[timer] and all(t.kind in ROW_KINDS for t in terms))


def _refuse_unknown(unseen: _Unseen, data: EventData) -> None:
    structure, start, problems = unseen.structure, unseen.start, Problems(data.subjects)
    terms = [t for clock in structure.clocks for t in clock.terms if not structure.is_planned(t)]
    remembers = any(t.kind.startswith("last_") for t in terms)
    at_risk = data.rows.stop[data.rows.last] > start

    def clock(what: str, i: int) -> str:
        return repr(structure.events[structure.event[unseen.unknown[what][i]]])

    problems.add(
        "prior events impossible in the first state",
        (unseen.impossible >= 0)
        & ((unseen.impossible >= 0).any() and structure.recorded_states(data) is None),
        None,
        lambda i: (
            f"has had {structure.events[unseen.impossible[i]]!r}, after which it cannot be in the "
            f"first state, {structure.states[unseen.entry.state[i]]!r}"
        ),
        "Give its state in a column, with state=, or correct prior_events.",
    )
    problems.add(
        "late entry without last_event",
        unseen.timeless & (unseen.needs_origin | remembers | structure.reads_origin) & at_risk,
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
        "unknown time at entry",
        (unseen.unknown["time"] >= 0) & at_risk,
        None,
        lambda i: (
            f"enters at time {start[i]}, and the clock of {clock('time', i)} needs to know "
            "when it last had an event of a given name"
        ),
        "Start its rows before that event, or rule it out with prior_events={event: 0}, or pass "
        'last_event="start" to treat it as new at entry.',
    )
    problems.add(
        "unknown age kept before entry",
        (unseen.unknown["share"] >= 0) & at_risk,
        None,
        lambda i: (
            f"enters at time {start[i]}, and what age_kept had left of the age of "
            f"{clock('share', i)} is not known"
        ),
        "Start its rows at time 0, or pass last_event=0 if it had no event. With a VirtualAge, "
        "give at_entry= and delete the actions before entry.",
    )
    _note_unknown_memories(unseen, at_risk, problems)
    problems.raise_if_any()


def _note_unknown_memories(unseen: _Unseen, at_risk: np.ndarray, problems: Problems) -> None:
    structure, timer = unseen.structure, unseen.unknown["memory"]
    texts = [clock.memory.unknown_at_entry if clock.memory else None for clock in structure.clocks]
    for text in dict.fromkeys(filter(None, texts)):
        kind, description, remedy = text

        def describe(i: int, description: str = description) -> str:
            counted = (unseen.entry.counts > unseen.index)[i].any()
            return description.format(
                entry="has prior events" if counted else f"enters at time {unseen.start[i]}",
                event=repr(structure.events[structure.event[timer[i]]]),
            )

        of_this_kind = structure.by_timer(own == text for own in texts)[timer]
        problems.add(kind, (timer >= 0) & of_this_kind & at_risk, None, describe, remedy)


def account_for_the_past(
    structure: Structure, data: EventData, entry: Entry, is_given: np.ndarray
) -> None:
    """Fill in an entry's arrays by timer. `is_given` marks the events with a count at entry."""
    unseen = _Unseen(structure, data, entry, is_given)
    unseen.work_out()
    _refuse_unknown(unseen, data)
