"""Read the state that the data record during each row."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

import numpy as np

from pymc_recurrent.data.cells import name_key, read_labels
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import Problems, listing, show, suggestion
from pymc_recurrent.data.rows import changes
from pymc_recurrent.data.sightings import Visits

if TYPE_CHECKING:
    from pymc_recurrent.data.event_data import EventData

COLUMN = "state"
UNNAMED_STATE = "at risk"


def recorded_names(data: "EventData") -> tuple[str, ...]:
    """List the states that the data were read with, in a column or at visits."""
    if not isinstance(visits := data.seen, Visits) or visits.are_bounds:
        return data.states
    named = [*visits.labels, *(name for names in visits.sets.values() for name in names)]
    return tuple(name for name in dict.fromkeys(named) if find([name], visits.sets)[0] < 0)


def state_labels(
    data: "EventData", expected: Sequence[str], is_covariate: bool = False
) -> tuple[np.ndarray, tuple[str, ...]] | None:
    """Give each row's position among the data's states (-1 if blank), and those states.

    A column named ``state`` that was not passed as ``state=`` counts too. It is left as a
    covariate only if nothing links it to the `expected` states, as with a subject's home state.
    """
    rows, covariates = data.rows, data.covariates
    if data.states:
        return rows.state, data.states
    if isinstance(visits := data.seen, Visits) and not visits.are_bounds:
        # Only the first state is known to hold at a known time.
        return visits.label[visits.first][rows.subject], visits.labels
    if COLUMN not in covariates.frame or COLUMN in covariates.unclear:
        return None
    codes, labels = read_labels(covariates.frame[COLUMN])
    codes, names, keys = (
        codes[rows.covariate_row],
        tuple(map(str, labels)),
        list(map(name_key, expected)),
    )
    known = np.append(find(names, expected) >= 0, False)[codes]
    if known.all():
        return codes, names
    is_near = any(get_close_matches(name_key(name), keys, cutoff=0.85) for name in names)
    moves = (changes(codes) & ~changes(rows.subject)).any()
    return (codes, names) if (is_near or moves) and not is_covariate else None


def refuse_states(
    data: "EventData", state: np.ndarray, labels: tuple[np.ndarray, tuple[str, ...]], remedy: str
) -> None:
    """Refuse the rows whose label is blank, or for which `state` is -1."""
    (codes, names), problems = labels, Problems(data.subjects)
    rename = "" if data.states else f" If the column {COLUMN!r} holds something else, rename it."
    problems.add(
        "missing state",
        codes < 0,
        data.rows.subject,
        lambda i: f"has a row with nothing in column {COLUMN!r}",
        "Fill in the state that held during that row." + rename,
    )
    problems.add(
        "unknown state",
        (codes >= 0) & (state < 0),
        data.rows.subject,
        lambda i: f"is in state {show(names[codes[i]])}, which no clock mentions",
        remedy + rename,
    )
    problems.raise_if_any()


def match_states(data: "EventData", states: Sequence[str], is_covariate: bool) -> np.ndarray | None:
    """Give each row's position among a process's `states`, if the data record any."""
    if (labels := state_labels(data, states, is_covariate)) is None:
        return None
    codes, names = labels
    state = np.append(find(names, states), np.int32(-1))[codes]
    if (state < 0).any():
        hint = suggestion(np.append(names, "")[codes[state.argmin()]], states)
        hint = hint if hint.startswith("Did") else f"The process has {listing(states)}."
        remedy = "Correct the row, or name the state as `initial` or in a Clock's source."
        refuse_states(data, state, labels, f"{hint} {remedy}")
    return state
