"""A path of a model, together with draws of the model's variables."""

import warnings
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr
from pytensor.graph import ancestors
from tqdm import tqdm

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import positions, to_pandas
from pymc_recurrent.data.problems import listing
from pymc_recurrent.distribution.recurrent_path import PathRV, law_of
from pymc_recurrent.expressions import UNCOMPILED, substitute
from pymc_recurrent.posterior.new_levels import NewLevels
from pymc_recurrent.processes.specification import Specification

LARGEST_RESULT = 2 * 2**30
"""Bytes."""
QUIET_SECONDS = 2.0
"""Work that ends sooner shows no progress bar."""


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


def _find_path(model: Any, var_name: str | None) -> Any:
    paths = {x.name: x for x in model.basic_RVs if isinstance(x.owner.op, PathRV)}
    if not paths:
        raise ValueError("The model has no RecurrentPath.")
    if var_name not in paths and (var_name is not None or len(paths) > 1):
        raise ValueError(f"Choose one of the model's paths with var_name=: {listing(paths)}.")
    return paths[var_name or next(iter(paths))]


def _thinned(samples: xr.Dataset, draws: int | None) -> xr.Dataset:
    chains, length = samples.sizes["chain"], samples.sizes["draw"]
    if draws is None or draws >= chains * length:
        return samples
    if draws < 1:
        raise ValueError(f"draws must be 1 or more, not {draws}.")
    each = max(draws // chains, 1)
    return samples.isel(chain=slice(draws), draw=np.arange(each) * length // each)


def _new_subjects(table: Any, specification: Specification, fitted: EventData) -> EventData:
    """Read a table of covariates as subjects who have no history."""
    frame, subject = to_pandas(table), fitted.covariates.subject_column
    if subject not in frame and "subject" in frame:
        subject = "subject"
    if subject not in frame:
        frame[subject] = np.arange(len(frame))
        if any(term.label in ("subject", subject) for term in specification.levels):
            # Row numbers could be mistaken for the ids of fitted subjects.
            frame[subject] = [f"new {i:0{len(str(len(frame)))}}" for i in range(len(frame))]
    if frame[subject].duplicated().any():
        raise DataError(
            f"A table of new subjects needs one row for each {subject!r}. "
            "For histories, or covariates that change, pass EventData."
        )
    blank = pd.DataFrame({" start": 0, " stop": 0, " event": 0}, index=frame.index)
    state = "state" if "state" in frame and specification.wiring.states else None
    return EventData.from_intervals(frame.join(blank), subject, " start", " stop", " event", state)


def _warn_of_misspelt_columns(data: EventData, fitted: EventData) -> None:
    known = {str(name).casefold(): name for name in fitted.covariates.frame}
    for name in data.covariates.frame.columns.difference(
        fitted.covariates.frame.columns, sort=False
    ):
        for nearest in get_close_matches(str(name).casefold(), known, n=1, cutoff=0.75):
            warnings.warn(
                f"The scenario sets {name!r}, which the model never reads. "
                f"Did you mean {known[nearest]!r}?",
                stacklevel=4,
            )


class Fit:
    """Evaluates the inputs of a path's specification at each draw.

    Attributes
    ----------
    specification : Specification
    fitted, data : EventData
        The path's own data, and those to predict for.
    size : int
        The number of draws in use.
    """

    def __init__(
        self,
        idata: xr.DataTree,
        model: Any = None,
        var_name: str | None = None,
        data: Any = None,
        draws: int | None = None,
        random_seed: Any = None,
        progressbar: bool = True,
        group: str | None = None,
        new_levels: str = "error",
    ) -> None:
        if new_levels not in ("error", "sample"):
            raise ValueError(f'new_levels is "error" or "sample", not {new_levels!r}.')
        model = model or pm.Model.get_context(error_if_none=False)
        if model is None:
            raise TypeError("Call this inside `with model:`, or pass model=.")
        path = _find_path(model, var_name)
        self.specification = law_of(path).specification
        self.data = self.fitted = law_of(path).data
        if data is not None:
            is_table = not isinstance(data, EventData)
            self.data = _new_subjects(data, self.specification, self.data) if is_table else data
            if self.data.rows is self.fitted.rows:
                _warn_of_misspelt_columns(self.data, self.fitted)
        groups = [name for name in ([group] if group else ["posterior", "prior"]) if name in idata]
        if not groups:
            raise ValueError(
                f"idata has no {group or 'posterior or prior'} group. Pass the whole DataTree."
            )
        samples = idata[groups[0]].to_dataset()
        samples = samples.expand_dims([dim for dim in ("chain", "draw") if dim not in samples.dims])
        self._samples = _thinned(samples, draws)
        self.shape = self._samples.sizes["chain"], self._samples.sizes["draw"]
        self.size, self._progressbar = self.shape[0] * self.shape[1], progressbar
        self._seed = int(
            np.random.default_rng(0 if random_seed is None else random_seed).integers(2**63)
        )

        inputs, stored = (
            path.owner.inputs[1:],
            [x for x in model.free_RVs if x.name in self._samples],
        )
        stored += [
            x
            for x in model.deterministics
            if x.name in self._samples and self._lacks(model, [x], stored)
        ]
        if missing := self._lacks(model, inputs, stored):
            raise ValueError(
                f"The {groups[0]} has no draws of {listing(missing)}. Is it from this model?"
            )
        used = set(ancestors(inputs))
        variables = [x for x in stored if x in used]
        self._arrays = [self._draws_of(model, x) for x in variables]
        places = {x: x.type() for x in variables}
        self._evaluate = pytensor.function(
            list(places.values()),
            substitute(inputs, places),
            mode=UNCOMPILED,
            on_unused_input="ignore",
        )
        self._new_levels = None
        if new_levels == "sample":
            self._new_levels = NewLevels(
                model, self.specification, self.data, inputs, variables, self._evaluate
            )
            self.specification = self._new_levels.specification

    @staticmethod
    def _lacks(model: Any, outputs: Sequence[Any], stored: list[Any]) -> list[str]:
        needed = set(ancestors(outputs, blockers=stored)) - set(stored)
        return [x.name for x in model.basic_RVs if x in needed]

    def _draws_of(self, model: Any, variable: Any) -> np.ndarray:
        """Take a variable's draws, in the order of this model's coordinates."""
        values = self._samples[variable.name].transpose("chain", "draw", ...)
        dims = model.named_vars_to_dims.get(variable.name, ())
        for dim in [dim for dim in dims if dim in values.coords and model.coords.get(dim)]:
            stored = values[dim].to_numpy().tolist()
            if tuple(stored) != model.coords[dim] and values[dim].dtype.kind != "M":
                order = positions(model.coords[dim], stored)
                if (order < 0).any():
                    raise ValueError(
                        f"The draws of {variable.name!r} lack the {dim} "
                        f"{model.coords[dim][order.argmin()]!r}. Rebuild the model on the fitted "
                        'data, and pass new data as data=, with new_levels="sample".'
                    )
                values = values.isel({dim: order})
        return (
            values.to_numpy()
            .astype(variable.dtype, copy=False)
            .reshape(self.size, *values.shape[2:])
        )

    def rng(self, draw: int, purpose: int = 0) -> np.random.Generator:
        """Give random numbers that depend only on the seed, so that scenarios are paired."""
        return np.random.default_rng([self._seed, draw, purpose + 1])

    @np.errstate(all="ignore")
    def values(self, draw: int) -> list[np.ndarray]:
        """Give the specification's inputs at one draw."""
        point = [array[draw, ...] for array in self._arrays]
        if self._new_levels:
            return self._new_levels.values(point, self.rng(draw, -1))
        return self._evaluate(*point)

    def each(self, task: str) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Go through the draws, with a progress bar if that takes long."""
        bar = {"delay": QUIET_SECONDS, "leave": False, "disable": not self._progressbar}
        for draw in tqdm(range(self.size), task, unit="draw", **bar):
            yield draw, self.values(draw)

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
        coords = {dim: self._samples[dim].to_numpy() for dim in ("chain", "draw")} | coords
        coords = {dim: np.asarray(labels) for dim, labels in coords.items()}
        return xr.DataArray(
            array.reshape(list(map(len, coords.values()))), coords, list(coords), name
        )
