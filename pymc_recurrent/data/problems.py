"""Collect everything that is wrong with a table, and report it in one error."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

NAMED_SUBJECTS = 5


def show(value: Any) -> str:
    """Quote a user's value without NumPy's type names."""
    return repr(value.item() if isinstance(value, np.generic) else value)


def listing(values: Iterable[Any], most: int = 8) -> str:
    """Quote the first few of some values."""
    values = list(values)
    shown = ", ".join(show(value) for value in values[:most])
    return shown + (f" and {len(values) - most} more" if len(values) > most else "")


def suggestion(name: Any, choices: Iterable[Any]) -> str:
    """Point to the nearest of `choices`, or list them."""
    by_key = {str(choice).strip().casefold(): choice for choice in choices}
    nearest = get_close_matches(str(name).casefold(), by_key, n=1)
    if nearest:
        return f"Did you mean {show(by_key[nearest[0]])}?"
    return f"The choices are {listing(by_key.values(), 20)}." if by_key else "There are none."


@dataclass(frozen=True)
class Problem:
    """One kind of fault, with every place where it occurs."""

    kind: str
    subjects: np.ndarray
    places: np.ndarray
    describe: Callable[[int], str]
    remedy: str

    def __str__(self) -> str:
        first, *others = pd.unique(self.subjects)
        who = "A row" if first is None else f"Subject {show(first)}"
        text = f"{who} {self.describe(self.places[0])}. {self.remedy}"
        if others:
            verb = "subject has" if len(others) == 1 else "subjects have"
            named = listing(others, NAMED_SUBJECTS)
            text += f" {len(others)} more {verb} the same problem: {named}."
        elif len(self.places) > 1:
            text += f" This happens {len(self.places)} times."
        return text


class DataError(ValueError):
    """Data that are impossible or ambiguous, with the subjects, the cause and the remedy.

    The message shows the first case of each problem. `to_frame` lists all of them.

    Examples
    --------
    >>> try:
    ...     pr.EventData.from_times({"A": [3, 3]}, end=10)
    ... except pr.DataError as error:
    ...     print(error.to_frame()[["subject", "problem"]])
      subject      problem
    0       A  tied events
    """

    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message)
        self._problems = tuple(problems)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (str(self),)

    def to_frame(self) -> pd.DataFrame:
        """List every case, with columns ``subject``, ``problem``, ``detail`` and ``remedy``."""
        cases = [
            (subject, problem.kind, problem.describe(place), problem.remedy)
            for problem in self._problems
            for subject, place in zip(problem.subjects, problem.places, strict=True)
        ]
        return pd.DataFrame(
            cases or [(None, "table", str(self), "")],
            columns=["subject", "problem", "detail", "remedy"],
        )


class Problems:
    """The faults found so far among `subjects`."""

    def __init__(self, subjects: np.ndarray) -> None:
        self.subjects = subjects
        self._found: list[Problem] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(
        self,
        kind: str,
        where: np.ndarray,
        subject: np.ndarray | None,
        describe: Callable[[int], str],
        remedy: str,
    ) -> None:
        """Note a fault wherever the mask `where` is set.

        Parameters
        ----------
        kind : str
            A short name for the fault.
        where : ndarray of bool
            A mask over rows, subjects or any other places.
        subject : ndarray of int or None
            The subject at each place, -1 if unknown. None if the places are the subjects.
        describe : callable
            Takes a place's position, and gives the message's words after "Subject 'A7'".
        remedy : str
            What the user can do.
        """
        places = np.flatnonzero(where)
        if places.size:
            labels = np.append(self.subjects.astype(object), [None])
            who = labels[places if subject is None else subject[places]]
            self._found.append(Problem(kind, who, places, describe, remedy))

    def raise_if_any(self) -> None:
        """Raise one `DataError` that holds all the faults."""
        # Several clocks may find the same fault.
        self._found = list({str(problem): problem for problem in self._found}.values())
        if len(self._found) == 1:
            raise DataError(str(self._found[0]), self._found)
        if self._found:
            lines = "".join(f"\n- {problem}" for problem in self._found)
            raise DataError(
                f"The data have {len(self._found)} problems:{lines}\n"
                "The error's to_frame() lists every case.",
                self._found,
            )
