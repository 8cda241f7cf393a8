"""Put the unseen event of each story at the nodes of a fixed quadrature over its piece."""

from dataclasses import replace

import numpy as np

from pymc_recurrent.data.rows import NO_EVENT, ranks
from pymc_recurrent.replay.stories import Candidates, Record, Stories

STEP, REACH = 0.1, 31
"""The step of the tanh-sinh rule, and its nodes on each side. They crowd towards the ends."""
REACH_TO_ZERO = 50
"""Only near time 0 can floats come as close as a hazard that is infinite there needs."""
LONGEST_PIECE = 0.25
"""As a share of the longest record."""


def _shortened(stories: Stories, longest: float) -> tuple[Stories, np.ndarray]:
    """Cut the pieces into equal parts, and give the story that each came from."""
    width = stories.stop - stories.start
    parts = np.maximum(np.ceil(width / (longest or 1)).astype(int), 1)
    story, rank = np.repeat(np.arange(len(stories)), parts), ranks(parts)
    start = stories.start[story] + width[story] * rank / parts[story]
    stop = np.where(rank + 1 == parts[story], stories.stop[story], np.roll(start, -1))
    return replace(stories[story], start=start, stop=stop), story


def _nodes(stories: Stories) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each node's story, time and log weight. A story with no unseen event has one."""
    below = np.where(stories.start == 0, REACH_TO_ZERO, REACH)
    sizes = np.where(stories.unseen == NO_EVENT, 1, below + REACH + 1)
    story = np.repeat(np.arange(len(sizes)), sizes)
    stories, t = stories[story], STEP * (ranks(sizes) - below[story])
    width, near = stories.stop - stories.start, 1 / (1 + np.exp(np.pi * np.sinh(abs(t))))
    time = np.where(t < 0, stories.start + width * near, stories.stop - width * near)
    weight = np.where(width > 0, width * STEP * np.pi * np.cosh(t) * near * (1 - near), 1.0)
    # A node that rounding puts on an end would be tied with the event there.
    kept = (width == 0) | ((stories.start < time) & (time < stories.stop))
    return story[kept], time[kept], np.log(weight[kept])


def at_nodes(record: Record, stories: Stories) -> tuple[Candidates, np.ndarray, np.ndarray]:
    """List the candidates, with each one's story and the log of the time that it stands for."""
    rows = record.data.rows
    longest = LONGEST_PIECE * (rows.stop[rows.last] - rows.start[rows.first]).max()
    parts, story = _shortened(stories, longest)
    part, time, log_width = _nodes(parts)
    return record.candidates(parts[part], time), story[part], log_width
