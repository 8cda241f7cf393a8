"""Tell records of the fitted subjects from those of another cohort that has the same ids."""

import numpy as np
import pandas as pd

from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import name_key
from pymc_recurrent.data.cutting import FOLLOWED
from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.data.selecting import selected
from pymc_recurrent.data.sightings import Counts, Visits, spread_out


def _happenings(data: EventData, end: np.ndarray) -> np.ndarray:
    """Hash what happened to each subject until its `end`: events or new states. Nothing is 0."""
    if isinstance(visits := data.seen, Visits):
        names, subject, code, time = visits.labels, visits.subject, visits.label, visits.time
        kept = changes(code) & ~visits.first & (np.array(names)[code] != FOLLOWED)
    else:
        rows = (spread_out(data) if isinstance(data.seen, Counts) else data).rows
        names, subject, code, time = data.events, rows.subject, rows.event, rows.stop
        kept = code != NO_EVENT
    kept &= time <= end[subject]
    keys = np.array([name_key(name) for name in names], str)[code[kept]]
    table = pd.DataFrame({"name": keys, "time": time[kept].astype(np.float32)})
    hashes = np.zeros(len(end), np.uint64)
    np.add.at(hashes, subject[kept], pd.util.hash_pandas_object(table, index=False).to_numpy())
    return hashes


def _agreement(a: EventData, b: EventData) -> float:
    """Give the share of pairs of records that agree as far as both go. Empty pairs do not count."""
    end = np.minimum(*(x.rows.stop[x.rows.last] for x in (a, b)))
    ours, theirs = _happenings(a, end), _happenings(b, end)
    agree = (ours == theirs) & np.isclose(*(x.rows.start[x.rows.first] for x in (a, b)))
    telling = ~agree | (ours != 0)
    return agree[telling].mean() if telling.any() else 1.0


def are_one_cohort(a: EventData, b: EventData) -> bool:
    """Tell whether records that are paired by id are of the same subjects.

    A few may have been corrected since the fit, and strangers agree by chance if their visits are
    on one schedule. So the agreement must be nearer to all than to that of mismatched pairs.
    """
    n = len(a.subjects)
    by_chance = _agreement(a, selected(b, np.roll(np.arange(n), 1))) if n > 1 else 0.0
    return _agreement(a, b) >= (1 + by_chance) / 2
