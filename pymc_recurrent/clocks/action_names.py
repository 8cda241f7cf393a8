"""Decide which names are actions, and refuse those that look like mistakes."""

from dataclasses import replace
from difflib import get_close_matches

from pytensor.graph import Constant

from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import listing, suggestion


def _outside(names: list[str] | tuple[str, ...], others: list[str] | tuple[str, ...]) -> list[str]:
    return [name for name, found in zip(names, find(names, others), strict=True) if found < 0]


def resembles(name: str, others: list[str] | tuple[str, ...]) -> bool:
    """Tell whether a name could be a misspelling of another."""
    return bool(get_close_matches(name_key(name), list(map(name_key, others)), cutoff=0.75))


def _is_assumed(structure: Structure, name: str) -> bool:
    """Tell whether nothing about an action has to be learned, so that it need not have happened."""
    shares = [
        share
        for clock in structure.clocks
        for own, share in clock.age_kept.parameters.items()
        if name_key(own) == name_key(name)
    ]
    return bool(shares) and all(isinstance(share, Constant) for share in shares)


def _refuse_shares_of_nothing(structure: Structure) -> None:
    for timer, event in zip(*structure.reduces[:, : len(structure.events)].nonzero(), strict=True):
        clock = structure.clocks[structure.clock[timer]]
        if not clock.memory_adds_age and structure.always_restarts(timer, event):
            raise ValueError(
                f"The clock of {structure.events[structure.event[timer]]!r} restarts at "
                f"{structure.events[event]!r}, so age_kept would keep a share of 0. Give it "
                'time_scale="calendar", or for its own event time_scale=pr.VirtualAge(q, kind=2).'
            )


def with_actions_of(structure: Structure, data: EventData) -> Structure:
    """Add the actions in the data's log, and those that the clocks name beside their events."""
    logged, events = () if data.actions is None else data.actions.names, structure.events
    if len(_outside(logged, events)) < len(logged):
        raise DataError(
            f"{listing(_outside(logged, _outside(logged, events)))} is both a clock's event and an "
            "action. If it is planned, it needs no clock. If it is random, it is not an action."
        )
    mentioned = list({name_key(name): name for name in structure.mentioned}.values())
    unknown, unread = _outside(mentioned, events + logged), _outside(logged, mentioned)
    for name in unknown:
        is_stray = data.actions is not None and (unread or not _is_assumed(structure, name))
        if is_stray or resembles(name, events):
            raise ValueError(
                f"The process refers to {name!r}, which no clock produces and no action is called. "
                + suggestion(name, events + logged)
                + " For an action that has not yet been taken, make it a category of the log's "
                "column."
            )
    for name in () if structure.sees_actions else unread:
        if resembles(name, read := _outside(mentioned, events)):
            raise DataError(
                f"The data have the action {name!r}, which the process does not read. "
                f"{suggestion(name, read)} If it is another action, delete it or give it a share "
                "of 1 in age_kept."
            )
    structure = replace(structure, actions=(*logged, *unknown))
    _refuse_shares_of_nothing(structure)
    return structure
