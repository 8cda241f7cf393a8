"""The state during each row: as the data record it, or as the events imply it."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numba
import numpy as np

from pymc_recurrent.clocks.structure import Structure, find
from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import name_key, read_labels
from pymc_recurrent.data.problems import Problems, listing, show, suggestion
from pymc_recurrent.data.rows import NO_EVENT, changes

LOST = -1
"""The state after an event that cannot happen."""
COLUMN = "state"


@numba.njit(cache=True)
def walk_states(offsets: Any, event: Any, target: Any, first: Any) -> tuple[Any, Any]:
    """Give the state during each row, and each subject's final state."""
    during, final = np.empty(len(event), np.int32), np.empty(len(first), np.int32)
    absorbing = (target >= 0).sum(1) == 0
    for subject in range(len(first)):
        state = first[subject]
        for row in range(offsets[subject], offsets[subject + 1]):
            during[row] = state
            if event[row] != NO_EVENT and state != LOST and not absorbing[state]:
                state = target[state, event[row]]
        final[subject] = state
    return during, final


def state_labels(
    data: EventData, expected: Sequence[str], is_covariate: bool = False
) -> tuple[np.ndarray, tuple[str, ...]] | None:
    """Give each row's position among the data's states (-1 if blank), and those states.

    A column named ``state`` that was not passed as ``state=`` counts too. It is left as a
    covariate only if nothing links it to the `expected` states, as with a subject's home state.
    """
    rows, covariates = data.rows, data.covariates
    if data.states:
        return rows.state, data.states
    if COLUMN not in covariates.frame or COLUMN in covariates.unclear:
        return None
    codes, labels = read_labels(covariates.frame[COLUMN])
    codes, names, keys = codes[rows.record], tuple(map(str, labels)), list(map(name_key, expected))
    known = np.append(find(names, expected) >= 0, False)[codes]
    if known.all():
        return codes, names
    is_near = any(get_close_matches(name_key(name), keys, cutoff=0.85) for name in names)
    moves = (changes(codes) & ~changes(rows.subject)).any()
    return (codes, names) if (is_near or moves) and not is_covariate else None


def refuse_states(
    data: EventData, state: np.ndarray, labels: tuple[np.ndarray, tuple[str, ...]], remedy: str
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


def recorded_states(structure: Structure, data: EventData) -> np.ndarray | None:
    """Give the state that the data record in each row, if the process uses them."""
    if structure.ruled or not structure.states:
        return None
    is_read = any(term.label == COLUMN for clock in structure.clocks for term in clock.terms)
    if (labels := state_labels(data, structure.states, is_read)) is None:
        return None
    codes, names = labels
    state = np.append(find(names, structure.states), np.int32(-1))[codes]
    if (state < 0).any():
        hint = suggestion(np.append(names, "")[codes[state.argmin()]], structure.states)
        hint = hint if hint.startswith("Did") else f"The process has {listing(structure.states)}."
        remedy = "Correct the row, or name the state as `initial` or in a Clock's source."
        refuse_states(data, state, labels, f"{hint} {remedy}")
    return state
