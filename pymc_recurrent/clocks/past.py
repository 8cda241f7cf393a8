"""What the events before a subject's entry can have been, and what follows from that alone."""

from typing import NamedTuple

import numpy as np

from pymc_recurrent.clocks.time_scales import ACCUMULATED, GAP


class Past(NamedTuple):
    """What holds for every history that leads to one state.

    Attributes
    ----------
    events, latest : ndarray of int
        The events that may have happened, and those that can have been the latest.
    sources : ndarray of int
        The states in which they may have happened.
    running : ndarray of bool
        By timer, as are the rest: it may be on in that state.
    always_ran : ndarray of bool
        It has been on since time 0.
    never_restarted : ndarray of bool
        There were events, but they left it running from time 0.
    restarted_last : ndarray of bool
        Its age was 0 just after the latest event.
    fired_last : ndarray of bool
        The latest event was its own.
    """

    events: np.ndarray
    latest: np.ndarray
    sources: np.ndarray
    running: np.ndarray
    always_ran: np.ndarray
    never_restarted: np.ndarray
    restarted_last: np.ndarray
    fired_last: np.ndarray


class Moves(NamedTuple):
    """The moves that a subject may have made, with those marked that can have been the `last`."""

    source: np.ndarray
    event: np.ndarray
    target: np.ndarray
    last: np.ndarray


def past_of(
    moves: Moves, state: int, runs: np.ndarray, event: np.ndarray, scale: np.ndarray
) -> Past:
    """Work out the past, where `runs` is by state and timer, and `event` and `scale` by timer."""
    on = runs[moves.source]
    fires, always_ran = on & (moves.event[:, None] == event), on.all(0) & runs[state]
    # A paused clock on accumulated time keeps the age with which the subject came into that state.
    enters_at_zero = np.ones(runs.shape, bool)
    while True:
        leaves_at_zero = fires | (~on & (enters_at_zero[moves.source] | (scale != ACCUMULATED)))
        move, timer = np.nonzero(~leaves_at_zero)
        if not enters_at_zero[moves.target[move], timer].any():
            break
        enters_at_zero[moves.target[move], timer] = False
    return Past(
        np.unique(moves.event),
        np.unique(moves.event[moves.last]),
        np.unique(moves.source),
        runs[state],
        always_ran,
        moves.last.any() & (scale != GAP) & ~fires.any(0) & always_ran,
        (scale == GAP) | leaves_at_zero[moves.last].all(0),
        fires[moves.last].all(0),
    )
