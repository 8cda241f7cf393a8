"""What a curve would be if all subjects had one value of a column, and if they had another."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pymc_recurrent.data import DataError
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.posterior.fit import Fit, FitOptions


def contrast(
    idata: xr.DataTree,
    quantity: Callable[..., xr.DataArray],
    times: Any,
    column: str,
    values: Sequence[Any],
    **options: Any,
) -> xr.Dataset:
    """Compare a curve between values of a column, averaged over the same subjects.

    Every subject is given each value in turn, at all times, and keeps its other covariates. This is
    standardisation, or g-computation. In a simulation the values share random numbers.

    Parameters
    ----------
    idata : DataTree
    quantity : function
        `mean_cumulative`, `cumulative_incidence`, `event_rate`, `state_occupancy`,
        `time_in_state` or `cumulative_cost`.
    times : float or array
    column : str
        One that the process reads.
    values : list
        Two or more, with the reference first.
    **options
        For `quantity`, such as ``by=`` for subgroups, or ``data=`` for other subjects.

    Returns
    -------
    Dataset
        ``value`` is the curve, with `column` as a further dimension. ``difference`` is that at the
        last of the `values` less that at the first, and ``ratio`` is the last over the first.

    Examples
    --------
    >>> effect = pr.contrast(idata, pr.mean_cumulative, 365, "treat", [0, 1], model=model)
    >>> effect["difference"].dims
    ('chain', 'draw', 'event', 'time')
    """
    if not callable(quantity):
        raise TypeError(f"quantity is a function, such as pr.mean_cumulative, not {quantity!r}.")
    if np.ndim(values) != 1 or not 1 < len(set(values)) == len(values):
        raise ValueError(f"values must list two or more different values, not {values!r}.")
    if options.get("by") == column:
        raise ValueError(f"All subjects get each value of {column!r}, so leave out by=.")
    fit_options: Any = {
        name: x for name, x in options.items() if name in FitOptions.__annotations__
    }
    fit = Fit(idata, options.get("by"), **fit_options)
    header = fit.data.covariates.header
    read = [x.label for x in fit.specification.row_terms if fit.fitted.has_column(x.label)]
    if header(column) not in map(header, read):
        raise DataError(
            f"The path never reads a column {column!r}, so its values would change nothing. "
            + suggestion(column, read)
        )
    # A generator would give each call other random numbers.
    options["random_seed"] = fit.seed
    curves = [
        quantity(idata, times, **options | {"data": fit.data.assign(**{column: value})})
        for value in values
    ]
    if column in curves[0].dims:
        raise ValueError(f"The curve already has a dimension {column!r}. Rename that column.")
    first, last = curves[0], curves[-1]
    value = xr.concat(curves, column).assign_coords({column: list(values)})
    with np.errstate(all="ignore"):
        return xr.Dataset(
            {
                "value": value.transpose("chain", "draw", column, ...),
                "difference": last - first,
                "ratio": last / first,
            }
        )
