"""Draw effects for labels that the fit never saw."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pymc.pytensorf import compile as compile_with_updates
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph import ancestors

from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import positions
from pymc_recurrent.expressions import substitute
from pymc_recurrent.processes.specification import Specification, lookups
from pymc_recurrent.terms import term_of


class NewLevels:
    """Lengthens each input that is indexed by a dimension with new labels.

    The variables along that dimension are drawn again from their hyperparameters. The inputs that
    result are effects of fresh labels, whatever transformations the model applies to them.
    """

    def __init__(
        self,
        model: Any,
        specification: Specification,
        data: EventData,
        inputs: Sequence[Any],
        variables: list[Any],
        evaluate: Callable[..., list[np.ndarray]],
    ) -> None:
        self._evaluate, self._variables = evaluate, variables
        self._dims = [model.named_vars_to_dims.get(x.name, ()) for x in variables]
        self._fitted = {term.dim: levels for term, levels in specification.levels.items()}
        levels = dict(self._fitted)
        for term in specification.levels:
            if data.has_column(term.label):
                labels = data.labels(term.label)[1]
                levels[term.dim] += tuple(labels[positions(labels, levels[term.dim]) < 0].tolist())
        self._new = {dim: n for dim in levels if (n := len(levels[dim]) - len(self._fitted[dim]))}
        self.specification = replace(
            specification, levels={term: levels[term.dim] for term in specification.levels}
        )
        self._axes: dict[Any, dict[int, int]] = {dim: {} for dim in self._new}
        for table, axis, index in lookups(specification.expressions()):
            if (read := term_of(index)) and read.dim in self._new:
                place = specification.inputs.index(table) if table in specification.inputs else -1
                if place < 0 or set(self._along(read.dim)).isdisjoint(ancestors([inputs[place]])):
                    raise _cannot(read.dim, f"{read} indexes something that is not a random effect")
                self._axes[read.dim][place] = axis
        for dim, axes in self._axes.items():
            if any(
                other is not axes and other.keys() & axes.keys() for other in self._axes.values()
            ):
                raise _cannot(dim, "one table is indexed by two dimensions that have new labels")
        self._redraw = {dim: self._compile(dim) for dim in self._new}
        self._checked = False

    def _along(self, dim: str | None) -> list[Any]:
        return [x for x, dims in zip(self._variables, self._dims, strict=True) if dim in dims]

    def _compile(self, dim: str | None) -> tuple[Callable, list[Any]]:
        redrawn = self._along(dim)
        places = {x: x.type() for x in self._variables}
        outputs = substitute(self._variables, {x: y for x, y in places.items() if x not in redrawn})
        function = compile_with_updates(
            list(places.values()), outputs, mode="FAST_COMPILE", on_unused_input="ignore"
        )
        return function, find_rng_nodes(outputs)

    def values(self, point: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        """Give the inputs at one draw, with fresh effects after the fitted ones."""
        values = list(self._evaluate(*point))
        for dim, count in self._new.items():
            function, generators = self._redraw[dim]
            reseed_rngs(generators, int(rng.integers(2**63)))
            fitted = len(self._fitted[dim])
            points = [function(*point) for _ in range(-(-count // fitted))]
            if not self._checked:
                self._check_exchangeable(dim, points[0])
            fresh = [self._evaluate(*each) for each in points]
            for place, axis in self._axes[dim].items():
                joined = np.concatenate([values[place], *(each[place] for each in fresh)], axis)
                values[place] = joined.take(np.arange(fitted + count), axis)
        self._checked = True
        return values

    def _check_exchangeable(self, dim: str | None, point: list[np.ndarray]) -> None:
        """Refuse effects that use data about their label, which a new label does not have."""
        rolled = [
            np.roll(x, 1, dims.index(dim)) if dim in dims else x
            for x, dims in zip(point, self._dims, strict=True)
        ]
        before, after = self._evaluate(*point), self._evaluate(*rolled)
        for place, axis in self._axes[dim].items():
            if not np.allclose(np.roll(before[place], 1, axis), after[place], equal_nan=True):
                raise _cannot(
                    dim, "its effects depend on the label, through data or through their order"
                )


def _cannot(dim: str | None, reason: str) -> ValueError:
    return ValueError(
        f"Effects for new labels of {dim!r} cannot be drawn: {reason}. They must come from "
        f"variables with dims={dim!r}. Bring in any covariates of the label through pr.col."
    )
