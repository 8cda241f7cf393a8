"""Read the values of paths that PyMC stored in a DataTree. No model is needed."""

import numpy as np
import pandas as pd
import xarray as xr

from pymc_recurrent.data.cells import read_labels
from pymc_recurrent.data.problems import listing
from pymc_recurrent.observation import path_v1

GROUPS = ("posterior_predictive", "predictions", "prior_predictive", "prior", "observed_data")


def _stored(idata: xr.DataTree, var_name: str | None) -> dict[str, dict[str, xr.DataArray]]:
    """Find the paths in each group."""
    found: dict[str, dict[str, xr.DataArray]] = {}
    for group in filter(idata.children.__contains__, GROUPS):
        for name, values in idata[group].data_vars.items():
            if var_name in (None, name) and values.ndim >= 2 and _events(values):
                found.setdefault(group, {})[str(name)] = values
    if not found:
        raise ValueError(
            f"There are no draws of a RecurrentPath{f' named {var_name!r}' if var_name else ''}. "
            "Run pm.sample_prior_predictive or pm.sample_posterior_predictive, and pass the result."
        )
    return found


def _events(values: xr.DataArray) -> tuple[str, ...]:
    return path_v1.events_in(values[values.dims[-1]].to_numpy())


def _kind(values: xr.DataArray) -> str:
    """Say what a path's counts are by."""
    return "state" if path_v1.family_of(values[values.dims[-1]].to_numpy()) == "visits" else "event"


def counts(idata: xr.DataTree, var_name: str | None = None) -> xr.DataTree:
    """Give each subject's count of each event, in the groups that ArviZ's predictive checks read.

    Parameters
    ----------
    idata : DataTree
        With predictive draws of a `RecurrentPath`.
    var_name : str, optional
        By default, all paths.

    Returns
    -------
    DataTree
        Each path has the dim ``subject``, and ``event`` if it has several. Counts are integers,
        unless a subject exploded: its counts are inf. The groups that hold no paths, such as the
        posterior and the log-likelihood, are kept, so ``az.loo_pit`` works. ArviZ checks one
        event at a time: choose it with ``.sel(event=...)``. For visits, it counts those that show
        each ``state``.

    Examples
    --------
    >>> with model:
    ...     prior = pm.sample_prior_predictive(20, random_seed=1)
    >>> pr.counts(prior).prior_predictive["infections"].dims
    ('chain', 'draw', 'subject')
    """
    groups = {
        name: tree.to_dataset() for name, tree in idata.children.items() if name not in GROUPS
    }
    for group, stored in _stored(idata, var_name).items():
        differ = len({_events(values) for values in stored.values()}) > 1
        groups[group] = xr.Dataset(
            {
                name: _counted(x, f"{name}_{_kind(x)}" if differ else _kind(x))
                for name, x in stored.items()
            }
        )
    return xr.DataTree.from_dict(groups)


def _counted(values: xr.DataArray, dim: str) -> xr.DataArray:
    events = list(_events(values))
    counted = values[..., : len(events)].rename({values.dims[-1]: dim}).assign_coords({dim: events})
    # ArviZ's checks cannot take a dimension of length 1.
    counted = counted.squeeze(dim, drop=True) if len(events) == 1 else counted
    return counted.astype(np.int64) if np.isfinite(counted).all() else counted


def paths(
    idata: xr.DataTree, var_name: str | None = None, group: str | None = None
) -> pd.DataFrame:
    """List the events of predictive draws.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
        By default, the only path.
    group : str, optional
        By default the posterior predictive group, or else the prior one.

    Returns
    -------
    pandas.DataFrame
        Columns ``chain``, ``draw``, ``subject``, ``event`` and ``time``. A subject with no event
        in a draw has no row, so count with `counts`. For visits, ``state`` replaces ``event``.

    Examples
    --------
    >>> with model:
    ...     prior = pm.sample_prior_predictive(5, random_seed=1)
    >>> list(pr.paths(prior).columns)
    ['chain', 'draw', 'subject', 'event', 'time']
    """
    found = _stored(idata, var_name)
    if group is not None and group not in found:
        raise ValueError(f"There are paths in {listing(found)}, but none in {group!r}.")
    stored = found[group or next(iter(found))]
    if len(stored) > 1:
        raise ValueError(f"Choose one of the paths {listing(stored)} with var_name=.")
    (values,) = stored.values()
    if path_v1.family_of(values[values.dims[-1]].to_numpy()) == "counts":
        raise ValueError("These draws are of counts, with no times. Use pr.counts or pr.as_data.")
    events, (*samples, subject, _), array = _events(values), values.dims, values.to_numpy()
    if (np.diff(read_labels(pd.Series(values[subject].to_numpy()))[0]) <= 0).any():
        raise ValueError(path_v1.NOT_WHOLE)
    if lost := np.size(kept := path_v1.has_times(array, len(events))) - kept.sum():
        raise ValueError(
            f"{lost} of {kept.size} draws had more events than max_events, so their times were "
            "not kept. Read their counts with pr.counts, or raise RecurrentPath's max_events."
        )
    draws = [path_v1.unpack(value, len(events)) for value in array.reshape(-1, *array.shape[-2:])]
    who, event, time = map(np.concatenate, zip(*draws, strict=True))
    draw = np.repeat(np.arange(len(draws)), [len(own[0]) for own in draws])
    places = np.unravel_index(draw, array.shape[:-2]) if samples else ()
    table = {dim: values[dim].to_numpy()[i] for dim, i in zip(samples, places, strict=True)}
    table |= {"subject": values[subject].to_numpy()[who], _kind(values): np.array(events)[event]}
    return pd.DataFrame(table | {"time": time})
