"""What is known of a model's variables: their stored draws, and their observed values."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import xarray as xr
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from pymc_recurrent.data.cells import positions
from pymc_recurrent.data.problems import listing
from pymc_recurrent.graph.expressions import UNCOMPILED, substitute
from pymc_recurrent.posterior.fitted_constants import FittedConstants
from pymc_recurrent.posterior.migration import migrate


def read_by(outputs: Sequence[Any], known: Iterable[Any]) -> list[Any]:
    """List the variables whose values some outputs need, looking no further than the `known`."""
    known = list(known)
    graph = ancestors(outputs, blockers=known)
    shapes = [x for x in graph if x.owner and isinstance(x.owner.op, Shape | Shape_i)]
    return list(ancestors(outputs, blockers=known + shapes))


def _is_drawn(x: Any) -> bool:
    sources = x.owner.inputs if x.owner and isinstance(x, TensorVariable) else ()
    return any(isinstance(source.type, RandomType) for source in sources)


def _thinned(samples: xr.Dataset, draws: int | None) -> xr.Dataset:
    chains, length = samples.sizes["chain"], samples.sizes["draw"]
    if draws is None or draws >= chains * length:
        return samples
    if draws < 1:
        raise ValueError(f"draws must be 1 or more, not {draws}.")
    each = max(draws // chains, 1)
    return samples.isel(chain=slice(draws), draw=np.arange(each) * length // each)


def _order(labels: Sequence[Any], stored: xr.DataArray) -> np.ndarray:
    """Find a coordinate's labels among the stored ones, or -1."""
    if stored.dtype.kind in "mM":
        return stored.to_index().get_indexer(pd.Index(list(labels), dtype=stored.to_index().dtype))
    if tuple(own := stored.to_numpy().tolist()) == tuple(labels):
        return np.arange(len(own))
    return positions(labels, own)


class Draws:
    """One group of a DataTree, matched to a model.

    Attributes
    ----------
    samples : Dataset
    group : str
    stored : list of tensor
        The variables that are read from the samples.
    observed : dict
        The value of each observed variable.
    constants : FittedConstants
    """

    def __init__(
        self,
        idata: xr.DataTree,
        model: Any,
        coords: dict[str, Any],
        group: str | None,
        draws: int | None,
    ) -> None:
        """`coords` are those of the model when the path was built."""
        groups = [name for name in ([group] if group else ["posterior", "prior"]) if name in idata]
        if not groups:
            raise ValueError(
                f"idata has no {group or 'posterior or prior'} group. Pass the whole DataTree."
            )
        idata = migrate(idata, model)
        samples = idata[groups[0]].to_dataset()
        samples = samples.expand_dims([dim for dim in ("chain", "draw") if dim not in samples.dims])
        self.samples, self.group, self.model = _thinned(samples, draws), groups[0], model
        self._idata, self._coords = idata, coords
        self.observed = {x: model.rvs_to_values[x] for x in model.observed_RVs}
        self.constants = FittedConstants(idata, model)
        self.stored = [x for x in model.free_RVs if x.name in self.samples]
        self._stale: dict[Any, list[str]] = {}
        # A Deterministic is computed afresh where it can be, since its data may have changed.
        for x in model.deterministics:
            lacking = self._lacking([x], self.stored) if x.name in self.samples else []
            if lacking and set(lacking) <= set(model.free_RVs):
                if changed := self._changed_data(x):
                    self._stale[x] = changed
                else:
                    self.stored.append(x)

    def _lacking(self, outputs: Sequence[Any], known: Collection[Any]) -> list[Any]:
        """List the random variables that evaluating some outputs would draw."""
        needed = read_by(outputs, [*known, *self.model.basic_RVs])
        known = {*known, *self.observed}
        return [x for x in needed if x not in known and (_is_drawn(x) or x in self.model.free_RVs)]

    def _changed_data(self, variable: Any) -> list[str]:
        """Name the data behind a stored variable that are not known to be as they were."""
        model, changed = self.model, []
        given = {*model.data_vars, *self.observed}
        for x in read_by([variable], model.basic_RVs):
            is_length = any(x is length for length in model.dim_lengths.values())
            mutable = isinstance(x, SharedVariable) and not is_length
            if (x in given or mutable) and not self._is_recorded(x):
                changed.append(x.name or "a shared variable")
        return changed

    def _is_recorded(self, x: Any) -> bool:
        now = self.observed.get(x, x).eval(mode=UNCOMPILED)
        for group in ("constant_data", "observed_data"):
            if group in self._idata.children and x.name in self._idata[group].data_vars:
                try:
                    then = self._aligned(x, self._idata[group].to_dataset()[x.name]).to_numpy()
                except ValueError:  # Its labels have changed.
                    return False
                # A scalar may be stored with one dimension.
                return np.array_equal(then.ravel(), np.ravel(now), equal_nan=True)
        return False

    def require(self, outputs: Sequence[Any], known: Collection[Any]) -> None:
        """Refuse outputs that need any random variable besides the `known` and the observed."""
        if not (lacking := self._lacking(outputs, known)):
            return
        if unnamed := [x for x in lacking if x not in self.model.free_RVs]:
            name = unnamed[0].name or unnamed[0].owner.op.name
            raise ValueError(
                f"The path depends on a random variable, {name}, "
                f"that is not one of the model's, so the {self.group} has no draws of it. Create "
                "it in the model with a name, as in pm.Normal('x'), in place of .dist()."
            )
        names = listing(x.name for x in lacking)
        for x in read_by(outputs, [*known, *self.model.basic_RVs]):
            if x in self._stale:
                raise ValueError(
                    f"The draws of {x.name!r} depend on {listing(self._stale[x])}, and idata's "
                    f"constant_data do not show that they were made with the present values. To "
                    f"compute them afresh, keep {names} when sampling. Or restore the data, and "
                    "pass the whole DataTree."
                )
        raise ValueError(f"The {self.group} has no draws of {names}. Is it from this model?")

    def function(self, outputs: Sequence[Any], variables: Sequence[Any]) -> Callable:
        """Evaluate outputs from values of some variables, and from those observed."""
        places = {x: x.type() for x in variables}
        outputs = self.constants.put_into(substitute(outputs, self.observed | places))
        return pytensor.function(
            list(places.values()), outputs, mode=UNCOMPILED, on_unused_input="ignore"
        )

    def at_each_draw(self, outputs: Sequence[Any]) -> Callable[[int], list[np.ndarray]]:
        """Make the function from a draw's number to the values of some outputs."""
        self.require(outputs, self.stored)
        used = set(read_by(outputs, [*self.stored, *self.observed]))
        variables = [x for x in self.stored if x in used]
        arrays, evaluate = list(map(self.of, variables)), self.function(outputs, variables)
        return lambda draw: list(evaluate(*(array[draw, ...] for array in arrays)))

    def of(self, variable: Any) -> np.ndarray:
        """Give a variable's draws along the first axis, in the order of the model's coordinates."""
        values = self._aligned(variable, self.samples[variable.name]).transpose(
            "chain", "draw", ...
        )
        if values.ndim - 2 != variable.ndim:
            raise ValueError(
                f"The draws of {variable.name!r} have another shape than the model's variable. "
                "Build the process as it was when it was sampled, on columns of the same types."
            )
        array = values.to_numpy().astype(variable.dtype, copy=False)
        return array.reshape(values.shape[0] * values.shape[1], *values.shape[2:])

    def _aligned(self, variable: Any, values: xr.DataArray) -> xr.DataArray:
        coords, dims = self.model.coords, self.model.named_vars_to_dims.get(variable.name, ())
        for dim in [dim for dim in dims if dim in values.coords and coords.get(dim)]:
            order = _order(coords[dim], values[dim])
            if np.array_equal(order, np.arange(values.sizes[dim])):
                continue
            if self._coords.get(dim, coords[dim]) != coords[dim]:
                raise relabelled(dim)
            if (order < 0).any():
                raise ValueError(
                    f"The draws of {variable.name!r} lack the {dim} "
                    f"{coords[dim][order.argmin()]!r}. Rebuild the model on the fitted "
                    "data, with each factor's levels in the same order. Pass new data as data=, "
                    'with new_levels="sample" for new groups.'
                )
            values = values.isel({dim: order})
        return values.transpose(..., *dims) if set(dims) <= set(values.dims) else values


def relabelled(dim: str | None) -> ValueError:
    """Refuse a coordinate that has changed, since nothing says which arrays changed with it."""
    return ValueError(
        f"The labels of the coordinate {dim!r} have changed since the path was built, so positions "
        "along it no longer mean what they did. Give pm.set_data the values in the first order, "
        "or build the model anew with the new order. For other groups, pass them as data=."
    )
