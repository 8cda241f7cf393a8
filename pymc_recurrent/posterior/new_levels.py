"""Draw effects for labels that the fit never saw."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from pymc.pytensorf import compile as compile_with_updates
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph import ancestors

from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import positions
from pymc_recurrent.data.problems import Problems, listing
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.graph.expressions import UNCOMPILED, dependents, substitute
from pymc_recurrent.graph.terms import Term, term_of
from pymc_recurrent.posterior.draws import Draws, read_by
from pymc_recurrent.processes.specification import Specification, lookups
from pymc_recurrent.replay.columns import Columns

CHECKED_DRAWS = 10


class FreshEffects:
    """The inputs that one dimension indexes, for its new `labels`.

    The variables along that dimension are drawn again from their hyperparameters. The inputs that
    result are effects of fresh labels, whatever transformations the model applies to them, provided
    that every label's effect is independent of the others and has the same law.
    """

    def __init__(
        self, draws: Draws, dim: Any, labels: tuple, inputs: Sequence[Any], axes: dict[int, int]
    ) -> None:
        """`axes` gives the axis that is indexed, by position among the `inputs`."""
        self.dim, self.labels, self._axes = dim, labels, axes
        model, tables = draws.model, [inputs[place] for place in axes]
        behind, dims = set(ancestors(tables, draws.observed)), model.named_vars_to_dims
        along = [x for x in model.free_RVs if x in behind and dim in dims.get(x.name, ())]
        if any(set(along).isdisjoint(ancestors([table])) for table in tables):
            raise _cannot(dim, "its labels index something that is not a random effect")
        self.names = [x.name for x in along]
        self._own_axes = [dims[x.name].index(dim) for x in along]
        varying = dependents(model.deterministics, along.__contains__) - set(model.free_RVs)
        fixed = [x for x in draws.stored if x in behind - varying and x not in along]
        draws.require(tables, fixed + along)
        parents = [parent for x in along for parent in x.owner.inputs]
        needed = set(read_by(parents, [*fixed, *model.basic_RVs]))
        draws.require([x for x in model.free_RVs if x in needed], fixed + along)
        self._check_unconstrained(model, along)

        self._arrays = [draws.of(x) for x in fixed]
        places = {x: x.type() for x in fixed + along}
        outputs = substitute(along, draws.observed | {x: places[x] for x in fixed})
        self._generators, self._redraw = (
            find_rng_nodes(outputs),
            compile_with_updates(
                [places[x] for x in fixed], outputs, mode="FAST_COMPILE", on_unused_input="ignore"
            ),
        )
        self._tables = draws.function(tables, fixed + along)
        densities = []
        for x in along:
            others = {y: place for y, place in places.items() if y is not x}
            (law,) = substitute([x], draws.observed | others)
            densities.append(pm.logp(law, places[x], warn_rvs=False))
        if any(axis >= x.ndim for x, axis in zip(densities, self._own_axes, strict=True)):
            raise _cannot(dim, "the effects of its labels are drawn jointly")
        density = compile_with_updates(
            list(places.values()), densities, mode=UNCOMPILED, on_unused_input="ignore"
        )
        size = draws.samples.sizes["chain"] * draws.samples.sizes["draw"]
        for k in range(CHECKED_DRAWS):
            reseed_rngs(self._generators, k)
            self._check_exchangeable(density, self._given(k * size // CHECKED_DRAWS))

    def _given(self, draw: int) -> list[np.ndarray]:
        return [array[draw, ...] for array in self._arrays]

    def append_to(self, values: list[np.ndarray], draw: int, rng: np.random.Generator) -> None:
        """Put fresh effects after the fitted ones, in the inputs at one draw."""
        reseed_rngs(self._generators, int(rng.integers(2**63)))
        given, (place, axis) = self._given(draw), next(iter(self._axes.items()))
        fitted, count = values[place].shape[axis], len(self.labels)
        fresh = [self._tables(*given, *self._redraw(*given)) for _ in range(-(-count // fitted))]
        for (place, axis), parts in zip(self._axes.items(), zip(*fresh, strict=True), strict=True):
            joined = np.concatenate([values[place], *parts], axis)
            values[place] = joined.take(np.arange(fitted + count), axis)

    def _check_unconstrained(self, model: Any, along: list[Any]) -> None:
        """Refuse what changes a variable's law without changing its draws."""
        if tied := [x.name for x in along if x in read_by(model.potentials, model.basic_RVs)]:
            raise _cannot(self.dim, f"a Potential changes the law of {listing(tied)}")
        for x, axis in zip(along, self._own_axes, strict=True):
            if axis >= x.ndim - (getattr(model.rvs_to_transforms[x], "ndim_supp", 0) or 0):
                raise _cannot(self.dim, f"a transform ties the values of {x.name!r} together")

    @np.errstate(all="ignore")
    def _check_exchangeable(self, density: Any, given: list[np.ndarray]) -> None:
        """Give labels each other's variables: their densities and effects must move with them."""
        point, axes = self._redraw(*given), [*self._own_axes, *self._axes.values()]
        n = point[0].shape[self._own_axes[0]]
        before = [*density(*given, *point), *self._tables(*given, *point)]
        for order in (np.roll(np.arange(n), 1), np.zeros(n, int)):
            moved = [x.take(order, axis) for x, axis in zip(point, self._own_axes, strict=True)]
            after = [*density(*given, *moved), *self._tables(*given, *moved)]
            for old, new, axis in zip(before, after, axes, strict=True):
                if not np.allclose(old.take(order, axis), new, equal_nan=True):
                    raise _cannot(
                        self.dim,
                        "its effects depend on the label, through data about it, its group, its "
                        "position or the other labels",
                    )


class NewLevels:
    """Lengthens each input that is indexed by a dimension with new labels.

    Attributes
    ----------
    specification : Specification
        With the new labels after the fitted ones.
    effects : list of FreshEffects
    """

    def __init__(
        self, draws: Draws, specification: Specification, data: EventData, inputs: Sequence[Any]
    ) -> None:
        # A formula's factor has no dim, and no law from which to draw another level.
        fitted = {term.dim: labels for term, labels in specification.levels.items() if term.dim}
        levels: dict[Any, tuple] = dict(fitted)
        for term in specification.levels:
            if term.dim and data.has_column(term.label):
                labels = data.labels(term.label)[1]
                levels[term.dim] += tuple(labels[positions(labels, levels[term.dim]) < 0].tolist())
        self.specification = replace(
            specification,
            levels={term: levels.get(term.dim, own) for term, own in specification.levels.items()},
        )
        axes: dict[Any, dict[int, int]] = {dim: {} for dim in levels if levels[dim] != fitted[dim]}
        for table, axis, index in lookups(specification.expressions()):
            if (read := term_of(index)) and read.dim in axes:
                if table not in specification.inputs:
                    raise _cannot(read.dim, f"{read} indexes something that is not a random effect")
                axes[read.dim][specification.inputs.index(table)] = axis
        for dim, own in axes.items():
            if not own:
                raise _cannot(dim, "its labels index no random effect directly")
            if any(other is not own and other.keys() & own.keys() for other in axes.values()):
                raise _cannot(dim, "one table is indexed by two dimensions that have new labels")
        self.effects = [
            FreshEffects(draws, dim, levels[dim][len(fitted[dim]) :], inputs, own)
            for dim, own in axes.items()
        ]


def _summaries(data: EventData) -> np.ndarray:
    """Give a few numbers for each subject that tell two records apart. All are 0 for no record."""
    rows, n = data.rows, len(data.subjects)
    fired = rows.event != NO_EVENT
    parts = rows.stop - rows.start, fired, fired * rows.stop
    earlier = sum((x > 0 for x in data.enrolment.prior_events.values()), np.zeros(n))
    return np.column_stack([*(np.bincount(rows.subject, x, n) for x in parts), earlier])


def sampled_terms(specification: Specification, inputs: Sequence[Any], model: Any) -> set[Term]:
    """Find the terms that index a random effect, given the path's `inputs` in the model."""
    value_of, free = dict(zip(specification.inputs, inputs, strict=True)), set(model.free_RVs)
    return {
        term
        for table, _, index in lookups(specification.expressions())
        if (term := term_of(index)) in specification.levels
        and any(
            not free.isdisjoint(ancestors([value_of[x]]))
            for x in ancestors([table])
            if x in value_of
        )
    }


def check_records_were_fitted(
    specification: Specification,
    data: EventData,
    known: Specification,
    fitted: EventData | None,
    terms: set[Term],
    alone: bool,
) -> None:
    """Refuse a record that bears on a sampled effect which no such record has informed.

    `known` has the labels of the fit, and `fitted` its observed data, if any. `terms` index sampled
    effects, and `alone` says that the model observes nothing else.
    """
    rows, columns, problems = data.rows, Columns(specification, data), Problems(data.subjects)
    own = _summaries(data)
    for term, levels in known.levels.items():
        if term not in terms or columns.left_to_rules(term):
            continue
        label = columns[term]
        ignored = label >= len(levels)
        if fitted is not None and term.label in ("subject", fitted.covariates.subject_column):
            then = np.append(_summaries(fitted), 0 * own[:1], 0)[
                positions(data.subjects, fitted.subjects)
            ]
            ignored |= ~np.isclose(own, then, 1e-9, 0).all(1)[rows.subject] & (label >= 0)
        elif fitted is not None and alone:
            ignored |= ~np.isin(label, Columns(known, fitted)[term]) & (label >= 0)
        problems.add(
            "record unknown to the fit",
            ignored & own.any(1)[rows.subject],
            rows.subject,
            lambda i, term=term: (  # type: ignore[misc]
                f"has a record that the fit never saw, and the sampled effect of its "
                f"{term.label!r} would ignore what that says"
            ),
            "Fit the model with these records included. Or give subjects a frailty, such as "
            "pr.LogNormalFrailty, in place of a sampled effect: it is learned from any record.",
        )
    problems.raise_if_any()


def _cannot(dim: str | None, reason: str) -> ValueError:
    return ValueError(
        f"Effects for new labels of {dim!r} cannot be drawn: {reason}. They must come from "
        f"variables with dims={dim!r} that are independent and have one law for all labels. Add "
        "anything else in the process: a group's effect through pr.index, and a covariate through "
        "pr.col. Or fit the model with the new labels in its coordinate."
    )
