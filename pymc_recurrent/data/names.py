"""Names of events and states, which match whatever their case and spacing."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pymc_recurrent.data.cells import name_key


def as_names(names: Any) -> tuple[str, ...]:
    """Read one name, or several."""
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(str(name).strip() for name in (names if several else [names]))


def find(names: Any, among: Any) -> np.ndarray:
    """Give the position of each name among others, or -1."""
    position = {name_key(name): i for i, name in enumerate(among)}
    return np.array([position.get(name_key(name), -1) for name in names], np.int32)
