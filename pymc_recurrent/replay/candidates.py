"""Put the unseen event of each story at the nodes of a fixed quadrature over its piece."""

import numpy as np

from pymc_recurrent.data.rows import NO_EVENT, ranks
from pymc_recurrent.replay.stories import Candidates, Record, Stories

STEP, REACH = 0.1, 31
"""The step of the tanh-sinh rule, and its nodes on each side. They crowd towards the ends."""
REACH_TO_ZERO = 50
"""Only near time 0 can floats come as close as a hazard that is infinite there needs."""
LONGEST_PIECE = 0.25
"""As a share of the longest record."""


def _shortened(stories: Stories, longest: float) -> Stories:
    width = stories.stop - stories.start
    parts = np.maximum(np.ceil(width / (longest or 1)).astype(int), 1)
    story = np.repeat(np.arange(len(stories)), parts)
    return stories.cut(story, stories.start[story] + width[story] * ranks(parts) / parts[story])


def _nodes(stories: Stories) -> tuple[Stories, np.ndarray, np.ndarray]:
    """Repeat each story with an unseen event at each node. Give the times and the log weights."""
    below = np.where(stories.start == 0, REACH_TO_ZERO, REACH)
    sizes = np.where(stories.unseen == NO_EVENT, 1, below + REACH + 1)
    story = np.repeat(np.arange(len(sizes)), sizes)
    stories, t = stories[story], STEP * (ranks(sizes) - below[story])
    width, near = stories.stop - stories.start, 1 / (1 + np.exp(np.pi * np.sinh(abs(t))))
    time = np.where(t < 0, stories.start + width * near, stories.stop - width * near)
    weight = np.where(width > 0, width * STEP * np.pi * np.cosh(t) * near * (1 - near), 1.0)
    # A node that rounding puts on an end would be tied with the event there.
    kept = (width == 0) | ((stories.start < time) & (time < stories.stop))
    return stories[kept], time[kept], np.log(weight[kept])


def at_nodes(record: Record) -> tuple[Candidates, np.ndarray]:
    """List the candidates, with the log of the time that each one's unseen event stands for."""
    rows = record.data.rows
    longest = LONGEST_PIECE * (rows.stop[rows.last] - rows.start[rows.first]).max()
    stories, time, log_width = _nodes(_shortened(record.stories(), longest))
    return record.candidates(stories, time), log_width
