"""The array that holds the paths of all subjects. Saved posteriors contain it, so it is versioned.

Version 1 is float64, with a row for each subject. The first columns hold its count of each event,
or inf if it exploded. The other columns, read row by row, are one pool of times ordered by subject,
event and time, and padded with inf. A draw that outgrows the pool has only inf there.

The shape is static because predictive sampling needs that. NaN would start PyMC's imputation, and
padding each subject separately takes memory that is quadratic on skewed data.
"""

from collections.abc import Sequence

import numpy as np

FAMILIES = "path", "visits", "counts"
"""The first word of the labels. All three begin with counts, and "visits" has the same pool."""
LARGEST_POOL = 50_000_000
NOT_WHOLE = (
    "This is not a whole value of the path. Its rows cannot be selected, reordered or edited, "
    "since subjects share one pool of times. Use pr.as_value to make one, and filter the table "
    "from pr.paths."
)


def pool_width(most: int, subjects: int) -> int:
    """Give how many columns hold that many times."""
    if not 0 <= most <= LARGEST_POOL:
        raise ValueError(
            f"max_events must be between 0 and {LARGEST_POOL:,}, not {most:,}. Each "
            "predictive draw takes 8 bytes for each. Counts stay exact whatever it is."
        )
    return -(-int(most) // subjects)


def slot_labels(events: Sequence[str], width: int, family: str = "path") -> list[str]:
    """Name the columns, so that a stored value says what it is."""
    pool = [f"{family}-v1:pool:{i}" for i in range(width - len(events))]
    return [f"{family}-v1:count:{event}" for event in events] + pool


def family_of(labels: np.ndarray) -> str | None:
    """Read the way of observing from the columns' names, or give None if this is not a path."""
    layout = str(labels[0]).partition(":")[0] if len(labels) else ""
    family, marker, version = layout.partition("-v")
    if family not in FAMILIES or not marker:
        return None
    if version != "1":
        raise ValueError(f"These paths are stored as {layout}. Upgrade pymc_recurrent.")
    return family


def events_in(labels: np.ndarray) -> tuple[str, ...]:
    """Read what is counted from the columns' names. There is nothing if this is not a path."""
    if (family := family_of(labels)) is None:
        return ()
    prefix = f"{family}-v1:count:"
    names = labels[np.char.startswith(labels.astype(str), prefix)]
    return tuple(str(name).removeprefix(prefix) for name in names)


def pack(
    width: int, counts: np.ndarray, subject: np.ndarray, event: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Lay out events that are in order of subject and time."""
    n, kinds = counts.shape
    pool = np.full(n * (width - kinds), np.inf)
    if counts.sum() <= len(pool):
        pool[: len(time)] = time[np.lexsort((event, subject))] if kinds > 1 else time
    return np.hstack([counts, pool.reshape(n, -1)])


def has_times(values: np.ndarray, kinds: int) -> np.ndarray:
    """Mark the draws whose events all fitted in the pool."""
    return values[..., :kinds].sum((-2, -1)) <= values.shape[-2] * (values.shape[-1] - kinds)


def unpack(value: np.ndarray, kinds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the subject, event and time of each event in one draw, in order of subject and time."""
    counts, pool = value[:, :kinds], value[:, kinds:].ravel()
    if not has_times(value, kinds):
        raise ValueError(
            f"This draw has {counts.sum():,.0f} events and room for {len(pool):,}, so only its "
            "counts were kept. Read them with pr.counts, or raise RecurrentPath's max_events."
        )
    whole = (counts >= 0).all() and (counts % 1 == 0).all()
    if not whole or not np.array_equal(np.isfinite(pool), np.arange(len(pool)) < counts.sum()):
        raise ValueError(NOT_WHOLE)
    subject, event = np.divmod(np.repeat(np.arange(counts.size), counts.ravel().astype(int)), kinds)
    order = np.lexsort((pool[: len(subject)], subject))
    return subject[order], event[order].astype(np.int32), pool[order]
