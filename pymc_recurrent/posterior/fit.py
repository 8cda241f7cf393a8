"""A path of a model, together with draws of the model's variables."""

import copy
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, wraps
from inspect import signature
from typing import Any, Self, TypedDict, cast

import numpy as np
import pymc as pm
import xarray as xr

from pymc_recurrent.data import EventData
from pymc_recurrent.data.actions import Actions
from pymc_recurrent.data.problems import listing, suggestion
from pymc_recurrent.distribution.recurrent_path import PathRV, law_of
from pymc_recurrent.observation import Observation, observe
from pymc_recurrent.posterior.draws import Draws, relabelled
from pymc_recurrent.posterior.new_levels import NewLevels, check_records_were_fitted, sampled_terms
from pymc_recurrent.posterior.patience import Progress
from pymc_recurrent.posterior.plans import Plan, with_names_of
from pymc_recurrent.posterior.scenarios import history, refuse_history_in_a_table, subjects_of
from pymc_recurrent.replay.derived import refuse_missing_targets

LARGEST_RESULT = 4 * 2**30
"""Bytes."""


class FitOptions(TypedDict, total=False):
    """The keyword arguments that all predictions take. `mean_cumulative` describes them."""

    model: Any
    var_name: str | None
    data: Any
    draws: int | None
    random_seed: Any
    progressbar: bool
    group: str | None
    new_levels: str
    actions: Any


def takes_options[F: Callable](function: F) -> F:
    """Refuse an unknown keyword in the name of the function that the user called."""
    own = signature(function).parameters.values()
    known = [*(x.name for x in own if x.kind is not x.VAR_KEYWORD), *FitOptions.__annotations__]

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        for name in sorted(options.keys() - known):
            raise TypeError(
                f"{function.__name__}() got an unexpected keyword argument {name!r}. "
                + suggestion(name, known)
            )
        return function(*arguments, **options)

    return cast(F, checked)


def _find_path(model: Any, var_name: str | None) -> Any:
    paths = {x.name: x for x in model.basic_RVs if isinstance(x.owner.op, PathRV)}
    if not paths:
        raise ValueError("The model has no RecurrentPath.")
    if var_name not in paths and (var_name is not None or len(paths) > 1):
        raise ValueError(f"Choose one of the model's paths with var_name=: {listing(paths)}.")
    return paths[var_name or next(iter(paths))]


def _digest(*parts: Any) -> int:
    """Reduce names and arrays of numbers to a number that is the same in every process."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            part.astype(float).tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        )
    return int.from_bytes(digest.digest()[:8])


class Fit:
    """Evaluates the inputs of a path's specification at each draw.

    Attributes
    ----------
    specification : Specification
    fitted, data : EventData
        The path's own data, and those to predict for.
    plan : Plan or None
    model : pymc.Model
    seed : int
    size : int
        The number of draws in use.
    progress : Progress
    """

    def __init__(
        self,
        idata: xr.DataTree,
        by: str | None = None,
        /,
        model: Any = None,
        var_name: str | None = None,
        data: Any = None,
        draws: int | None = None,
        random_seed: Any = None,
        progressbar: bool = True,
        group: str | None = None,
        new_levels: str = "error",
        actions: Any = None,
    ) -> None:
        if new_levels not in ("error", "sample"):
            raise ValueError(f'new_levels is "error" or "sample", not {new_levels!r}.')
        model = model or pm.Model.get_context(error_if_none=False)
        if model is None:
            raise TypeError("Call this inside `with model:`, or pass model=.")
        path = _find_path(model, var_name)
        law, inputs, self._path = law_of(path), path.owner.inputs[1:], path
        self.specification, self.fitted = law.specification, law.data
        for term, levels in self.specification.levels.items():
            if law.coords.get(str(term.dim)) and model.coords.get(term.dim, levels) != levels:
                raise relabelled(term.dim)
        self.data = subjects_of(data, self.specification, self.fitted, by)
        self._is_table = not isinstance(data, EventData | None)
        self._draws = known = Draws(idata, model, law.coords, group, draws)
        self.model, self.specification = model, known.constants.specification(self.specification)
        self.shape = known.samples.sizes["chain"], known.samples.sizes["draw"]
        self.size = self.shape[0] * self.shape[1]
        self.progress = Progress(self.size, progressbar)
        self.seed = int(
            np.random.default_rng(0 if random_seed is None else random_seed).integers(2**63)
        )

        self.plan = None if actions is None else Plan.read(actions, self.data, self.fitted)
        structure = self.specification.structure
        if (planning := with_names_of(self.plan, structure)) is not structure:
            self.specification = self.specification.with_structure(planning)
            if not structure.actions:
                self.data = replace(self.data, actions=self.data.actions or Actions.none())

        self._new_levels = None
        if new_levels == "sample":
            self._new_levels = NewLevels(known, self.specification, self.data, inputs)
            self.specification = self._new_levels.specification

    def on(self, data: EventData) -> Self:
        """Keep the draws, for other records of some of the same subjects."""
        other = copy.copy(self)
        other.data = data
        for name in ("observation", "given_paths", "_stream"):
            vars(other).pop(name, None)
        return other

    @property
    def has_learned(self) -> bool:
        """Whether the draws were informed by the path's own data."""
        return self._draws.group != "prior" and self._path in self.model.observed_RVs

    @cached_property
    def observation(self) -> Observation:
        """What was seen of the subjects. For the fitted ones it is the path's own."""
        own = law_of(self._path).observation
        is_own = self.data is own.data and self.specification is own.specification
        return own if is_own else observe(self.specification, self.data)

    @cached_property
    def given_paths(self) -> Observation:
        """The same, after refusing records on which a prediction could not be conditioned."""
        if self._is_table:
            refuse_history_in_a_table(self.data, self.fitted)
        if self.data is not self.fitted and self._draws.group != "prior":
            model, known = self._draws.model, law_of(self._path).specification
            terms = sampled_terms(known, self._path.owner.inputs[1:], model)
            fitted = self.fitted if self._path in model.observed_RVs else None
            alone = len(model.observed_RVs + model.potentials) == 1
            check_records_were_fitted(self.specification, self.data, known, fitted, terms, alone)
        return self.observation

    @cached_property
    def _inputs_at(self) -> Callable[[int], list[np.ndarray]]:
        return self._draws.at_each_draw(self._path.owner.inputs[1:])

    @cached_property
    def _stream(self) -> int:
        return _digest(self._path.name, self.data.subjects.tolist())

    @property
    def label(self) -> str:
        """What to call its results in a plot."""
        return "Prior" if self._draws.group == "prior" else "Fitted"

    def rng(self, draw: int, purpose: int = 0) -> np.random.Generator:
        """Give random numbers that are the same for all scenarios of one path and its subjects."""
        return np.random.default_rng([self.seed, self._stream, draw, purpose])

    @np.errstate(all="ignore")
    def values(self, draw: int) -> list[np.ndarray]:
        """Give the specification's inputs at one draw."""
        values = self._inputs_at(draw)
        for effects in self._new_levels.effects if self._new_levels else ():
            # A new label has the same effect in every path that shares it.
            rng = np.random.default_rng([self.seed, _digest(effects.names, effects.labels), draw])
            effects.append_to(values, draw, rng)
        return values

    def in_model(self, expression: Any) -> Any:
        """Turn an expression of the specification's inputs into one of the model's variables."""
        return self.specification.at(expression, self._path.owner.inputs[1:])

    def draws_of(self, scalars: list[Any]) -> np.ndarray:
        """Evaluate scalar expressions of the model's variables, by draw and expression."""
        at = self._draws.at_each_draw(scalars)
        return np.array([at(draw) for draw in range(self.size)], np.float64)

    def each(self, task: str) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Go through the draws, and say so if that takes long."""
        for draw in self.progress.each(task):
            yield draw, self.values(draw)

    def check_ends(self) -> None:
        """Refuse to go on past an event that looks like a death whose clock has no target."""
        if self.has_learned:
            refuse_missing_targets(self.specification, self.fitted)

    def check_size(self, numbers: int) -> None:
        """Refuse at once a result that would take too much memory, at `numbers` for each draw."""
        fits = LARGEST_RESULT // (8 * max(numbers, 1))
        if fits < self.size:
            remedy = f"Pass draws={fits}, or ask" if fits else "Ask"
            raise MemoryError(
                f"The result would take {8 * numbers * self.size / 2**30:,.1f} GiB, and the limit "
                f"is {LARGEST_RESULT // 2**30}. {remedy} for fewer subjects or times."
            )

    def labelled(
        self, array: np.ndarray, coords: dict[str, Any], name: str | None = None
    ) -> xr.DataArray:
        """Label an array whose first axis is the draws."""
        coords = {dim: self._draws.samples[dim].to_numpy() for dim in ("chain", "draw")} | coords
        coords = {dim: np.asarray(labels) for dim, labels in coords.items()}
        return xr.DataArray(
            array.reshape(list(map(len, coords.values()))), coords, list(coords), name
        )


class FitGivenPaths(Fit):
    """A fit whose subjects are told apart by what has happened to them, as well as by their ids."""

    @cached_property
    def _stream(self) -> int:
        # Two fleets may use the same ids, and must still get independent random numbers.
        return _digest(self._path.name, self.data.subjects.tolist(), *history(self.data))
