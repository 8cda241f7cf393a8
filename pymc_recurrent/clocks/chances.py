"""Chances that belong to states and not to a clock: of starting in each, and of misreading it."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pytensor.graph import Constant

from pymc_recurrent.data.cells import name_key
from pymc_recurrent.graph.blanks import BLANK_KINDS
from pymc_recurrent.graph.expressions import Parameterised, as_parameter, describe
from pymc_recurrent.graph.terms import ROW_KINDS, terms_in

SLACK = 1e-6
"""How far from 1 chances may add up."""


class Chances(Parameterised):
    """A chance for each of some `cells`, which are states, or pairs of a true and a seen state."""

    def __init__(self, argument: str, chances: Mapping[tuple[Any, ...], Any]) -> None:
        self.argument = argument
        self.cells = tuple(tuple(str(name).strip() for name in cell) for cell in chances)
        if any(chance is None for chance in chances.values()) or not chances:
            raise TypeError(f"{argument} needs chances: numbers, or variables such as a pm.Beta.")
        self.parameters = {
            "_".join(cell): as_parameter(chance, f"A chance in {argument}")
            for cell, chance in zip(self.cells, chances.values(), strict=True)
        }
        self.check()

    @classmethod
    def of_first_states(cls, initial: Mapping[Any, Any]) -> Self:
        """Read ``{state: chance}``."""
        result = cls("initial", {(state,): chance for state, chance in initial.items()})
        if abs(result._known_total() - 1) > SLACK and result._is_known:
            raise ValueError(f"The chances in initial add up to {result._known_total():g}, not 1.")
        return result

    @classmethod
    def of_misreading(cls, misclassified: Mapping[Any, Any]) -> Self:
        """Read ``{true state: {seen state: chance}}``."""
        rows = misclassified.values() if isinstance(misclassified, Mapping) else [None]
        if not all(isinstance(row, Mapping) for row in rows):
            raise TypeError('Write misclassified as {"true state": {"seen state": chance}}.')
        cells = {(true, seen): x for true, row in misclassified.items() for seen, x in row.items()}
        result = cls("misclassified", cells)
        for true, seen in result.cells:
            if name_key(true) == name_key(seen) or result._known_total(true) > 1:
                raise ValueError(
                    f"List only the wrong readings of {true!r}, with chances that add up to at "
                    "most 1. The right one gets the rest."
                )
        return result

    @property
    def _is_known(self) -> bool:
        return all(isinstance(x, Constant) for x in self.expressions())

    def _known_total(self, first: str | None = None) -> float:
        pairs = zip(self.cells, self.expressions(), strict=True)
        known = [
            x.data for cell, x in pairs if isinstance(x, Constant) and first in (None, cell[0])
        ]
        if np.less(known, 0).any():
            raise ValueError(f"A chance in {self.argument} is negative.")
        return float(np.sum(known))

    def check(self) -> None:
        """Refuse terms that depend on events, since those are not seen."""
        fixed = ROW_KINDS | BLANK_KINDS
        if changing := [t for t in terms_in(self.expressions()) if t.kind not in fixed]:
            raise ValueError(
                f"A chance in {self.argument} can use covariates, but not {changing[0]}."
            )

    def __repr__(self) -> str:
        pairs = zip(self.cells, self.expressions(), strict=True)
        return ", ".join(f"{' as '.join(cell)} {describe(x)}" for cell, x in pairs)
