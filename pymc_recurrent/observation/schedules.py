"""When subjects would have been seen, whatever had happened to them."""

import numpy as np

from pymc_recurrent.data.rows import changes, ranks
from pymc_recurrent.data.sightings import Visits

NEW = -1
"""The label of a visit that the data do not have."""
MOST_INSPECTIONS = 5_000_000

type Shown = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The subject, the label and the time of each visit, in order."""


def _with_visits(shown: Shown, who: np.ndarray, time: np.ndarray) -> Shown:
    subject, label, time = map(np.append, shown, (who, np.full(len(who), NEW), time))
    order = np.lexsort((time, subject))
    return subject[order], label[order], time[order]


def continued(shown: Shown, ends: np.ndarray, gap: float) -> Shown:
    """Add evenly spaced visits, about a `gap` apart, from each subject's last to its end."""
    subject, _, time = shown
    last = time[np.roll(changes(subject), -1)]
    added = np.where(ends > last, np.maximum(np.round((ends - last) / gap), 1), 0).astype(int)
    who = np.repeat(np.arange(len(added)), added)
    return _with_visits(shown, who, ends[who] - (ends - last)[who] * ranks(added) / added[who])


def brackets(visits: Visits) -> tuple[np.ndarray, np.ndarray]:
    """Give the bounds of the events that came between two inspections."""
    own = (visits.label == 1) & ~np.roll(visits.first, 1) & ~visits.timed[visits.subject]
    return np.roll(visits.time, 1)[own], visits.time[own]


def inspections(visits: Visits, ends: np.ndarray) -> Shown:
    """Rebuild the inspections behind some bounds, which show only the two around each event.

    If no bound falls inside another's bracket, all subjects share the same rounds. Otherwise each
    is inspected at about the median width of a bracket.
    """
    (lower, upper), entry = brackets(visits), visits.time[visits.first]
    first = np.arange(len(entry)), np.zeros(len(entry), int), entry
    rounds = np.union1d(lower, visits.time[(visits.label == 1) & ~visits.timed[visits.subject]])
    if (np.searchsorted(rounds, upper) - np.searchsorted(rounds, lower) > 1).any():
        gap = max(np.median(upper - lower), (ends - entry).sum() / MOST_INSPECTIONS)
        return continued(first, ends, gap)
    begin = np.searchsorted(rounds, entry, "right")
    sizes = np.maximum(np.searchsorted(rounds, ends) - begin, 0)
    who = np.repeat(first[0], sizes)
    return continued(_with_visits(first, who, rounds[begin[who] + ranks(sizes)]), ends, np.inf)


def as_bounds(shown: Shown) -> Shown:
    """Keep each entry, the last inspection before the event, and the first after it."""
    subject, label, _ = shown
    first = changes(subject)
    begins = first | changes(label)
    kept = np.where(label == 0, first | np.roll(begins, -1), begins)
    return subject[kept], label[kept], shown[2][kept]
