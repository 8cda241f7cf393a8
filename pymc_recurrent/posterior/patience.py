"""Tell the user how long a prediction will take."""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from time import monotonic

from tqdm import tqdm

PACKAGE = (str(Path(__file__).parents[1]),)
"""Warnings point to the first caller outside it."""
QUIET_SECONDS = 2.0
"""Work that ends sooner shows no progress bar."""
LONG_SECONDS = 60.0
"""Work that would take longer says so first."""


def _is_logged() -> bool:
    """Tell whether a bar would go to a file or a pipe, which would keep every redrawing of it."""
    return not (sys.stderr and sys.stderr.isatty()) and "ipykernel" not in sys.modules


class Progress:
    """Follows one call through its passes over `size` draws."""

    def __init__(self, size: int, bar: bool) -> None:
        self._size, self._bar, self._spent, self._warned = size, bar, 0.0, False

    def expect(self, seconds: float) -> None:
        """Warn, once, if a pass of this length makes the call a long one."""
        total = self._spent + seconds
        if total > LONG_SECONDS and seconds > LONG_SECONDS / 4 and not self._warned:
            self._warned, fewer = True, int(self._size * LONG_SECONDS / 2 / total)
            remedy = f"Pass draws={fewer} for half a minute" if fewer else "Pass draws=1"
            warnings.warn(
                f"This will take about {max(round(total / 60), 1):,} min. {remedy}, or ask for "
                "fewer subjects or earlier times. If paths have far more events than you expect, "
                "check the priors against the unit of time.",
                skip_file_prefixes=PACKAGE,
            )

    def each(self, task: str) -> Iterator[int]:
        """Count the draws, with a bar if that takes long."""
        bar = {"delay": QUIET_SECONDS, "leave": False, "disable": not self._bar or _is_logged()}
        began = spent = 0.0
        for draw in tqdm(range(self._size), task, unit="draw", **bar):
            yield draw
            # The first draw is not timed, since it may compile.
            now = monotonic()
            began = began or now
            spent = now - began
            if spent > QUIET_SECONDS and 2 * draw < self._size:
                self.expect(spent / draw * self._size)
        self._spent += spent
