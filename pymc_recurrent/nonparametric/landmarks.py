"""Who is at risk at a time, and the cohort that a landmark selects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pymc_recurrent.data import DataError
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.data.rows import Rows


class Landmark(NamedTuple):
    """The time `since` which an estimate runs, and the `cohort`: the subjects that it follows.

    With no cohort it follows everyone, late entrants included.
    """

    since: float = 0.0
    cohort: np.ndarray | None = None

    def cut(self, rows: Rows) -> Rows:
        """Keep what happens to the cohort afterwards."""
        if self.cohort is None:
            return rows
        rows = rows[np.isin(rows.subject, self.cohort) & (rows.stop > self.since)]
        return replace(rows, start=np.maximum(rows.start, self.since))

    def at_risk(self, rows: Rows, times: np.ndarray) -> np.ndarray:
        """Count the subjects at risk just before each time, or just after it at the very start."""
        start, stop = np.sort(rows.start), np.sort(rows.stop)
        before, after = (
            np.searchsorted(start, times, side) - np.searchsorted(stop, times, side)
            for side in ("left", "right")
        )
        return np.where(times == self.since, after, before)


def landmark(rows: Rows, states: Sequence[str], since: float, state: Any) -> Landmark:
    """Select the subjects who are at risk just after a time, in any state or in the one given."""
    if since == 0 and state is None:
        return Landmark()
    chosen = (rows.start <= since) & (since < rows.stop)
    if state is not None:
        if (code := find([state], states)[0]) < 0:
            raise DataError(f"The data have no state {state!r}. {suggestion(state, states)}")
        chosen &= rows.state == code
    if not chosen.any():
        where = "" if state is None else f" in state {state!r}"
        raise DataError(f"No subject is at risk{where} at time {since:g}. Choose another since=.")
    return Landmark(since, rows.subject[chosen])
