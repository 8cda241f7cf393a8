"""How each subject stands at entry: its state, when its clocks last restarted, and its counts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import read_labels
from pymc_recurrent.data.problems import Problems, listing, suggestion
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.processes.wiring import CALENDAR, Wiring, find, scale_of
from pymc_recurrent.terms import terms_in


class Entry(NamedTuple):
    """For each subject: the first state, the clocks' origin, and the counts by event."""

    state: np.ndarray
    origin: np.ndarray
    counts: np.ndarray


def recorded_states(wiring: Wiring, data: EventData) -> np.ndarray | None:
    """Give the state that the data record in each row, if the process uses them."""
    if wiring.ruled or not wiring.states:
        return None
    rows, problems = data.rows, Problems(data.subjects)
    if not data.states:
        # A column of that name is a covariate, unless it holds just this process's states.
        if "state" not in data.covariates.frame or "state" in data.covariates.unclear:
            return None
        codes, labels = read_labels(data.covariates.frame["state"])
        state = np.append(find(labels, wiring.states), np.int32(-1))[codes][rows.record]
        return state if (state >= 0).all() else None
    state = find(data.states, wiring.states)[rows.state]
    problems.add(
        "unknown state",
        state < 0,
        rows.subject,
        lambda i: f"is in state {data.states[rows.state[i]]!r}, which no clock mentions",
        f"The process has the states {listing(wiring.states)}. Correct the row, or add a Clock.",
    )
    problems.raise_if_any()
    return state


def _first_states(wiring: Wiring, data: EventData) -> np.ndarray:
    recorded = recorded_states(wiring, data)
    if recorded is not None:
        return recorded[data.rows.first]
    if wiring.initial < 0:
        raise DataError(
            f"The first state is not known. Give MultiState initial={wiring.states[0]!r}, or name "
            'the column of states when reading the data: from_intervals(df, state="state").'
        )
    return np.full(len(data.subjects), wiring.initial, np.int32)


def _prior_counts(wiring: Wiring, data: EventData) -> np.ndarray:
    counts = np.zeros((len(data.subjects), len(wiring.events)), np.int64)
    for name, given in data.enrolment.prior_events.items():
        if name is None:
            returns = (wiring.runs & ~wiring.irreversible()).any(0)
            events = (
                np.unique(wiring.event[returns]) if len(wiring.events) > 1 else np.zeros(1, int)
            )
            if len(events) != 1:
                raise DataError(
                    "prior_events does not say which event it counts. "
                    f"Name it, as in prior_events={{{wiring.events[0]!r}: ...}}."
                )
        elif (events := find([name], wiring.events))[0] < 0:
            raise DataError(
                f"prior_events names {name!r}, which no clock produces. "
                + suggestion(name, wiring.events)
            )
        counts[:, events[0]] = given
    return counts


def entry_of(specification: Specification, data: EventData) -> Entry:
    """Work out how the subjects enter, and refuse if that needs history that the data lack."""
    wiring, rows = specification.wiring, data.rows
    state, counts = _first_states(wiring, data), _prior_counts(wiring, data)
    remembers = np.array(
        [any(t.kind.startswith("last_") for t in terms_in(c.expressions())) for c in wiring.clocks]
    )
    ages = np.array([scale_of(clock) != CALENDAR or clock.delay > 0 for clock in wiring.clocks])[
        wiring.clock
    ]
    matters = (wiring.runs & ages).any(1) | remembers.any() | (wiring.ruled)
    unknown, start = np.isnan(data.enrolment.last_event), rows.start[rows.first]
    problems = Problems(data.subjects)
    problems.add(
        "late entry without last_event",
        unknown & matters[state] & (rows.stop[rows.last] > start),
        None,
        lambda i: f"enters at time {start[i]}, and the age of its clocks then is not known",
        "When reading the data, pass last_event=0 if they have run since time 0 with no event, "
        'last_event="start" if they restart at entry, or a column with the time.',
    )
    exciting = specification.exciting()
    problems.add(
        "excitation from before entry",
        counts[:, exciting[exciting >= 0]].any(1),
        None,
        lambda i: "has prior events, whose excitation depends on times that the data lack",
        "Add those events as rows, or leave out prior_events.",
    )
    problems.raise_if_any()
    return Entry(state, np.where(unknown, 0.0, data.enrolment.last_event), counts)


def before_entry(specification: Specification, data: EventData) -> tuple[Specification, EventData]:
    """Give the time from 0 to entry, and the clocks that each subject is known to have escaped."""
    wiring, first = specification.wiring, data.rows[data.rows.first]
    rows = replace(
        first, start=0 * first.start, stop=first.start, event=np.full_like(first.event, NO_EVENT)
    )
    escaped = replace(wiring, runs=wiring.irreversible())
    return replace(specification, wiring=escaped), replace(data, rows=rows)


def selects_on_survival(specification: Specification, data: EventData) -> bool:
    """Tell whether late entry says anything about the subjects' frailties."""
    frailty, late = specification.frailty, data.rows.start[data.rows.first].any()
    return bool(frailty and frailty.population == "origin" and late)
