"""The chances of the states that were not seen."""

from typing import Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data.sightings import Visits
from pymc_recurrent.posterior.fit import FitGivenPaths, FitOptions, takes_options


@takes_options
def hidden_states(
    idata: xr.DataTree, at: str = "end", **options: Unpack[FitOptions]
) -> xr.DataArray:
    """Give the chance of each true state, given the subject's whole record.

    Any frailty is integrated out. Forecasts start from the chances at the end.

    Parameters
    ----------
    idata : DataTree
    at : {"end", "visits"}
        At the end of each record, or at each visit.
    **options
        See `mean_cumulative`.

    Returns
    -------
    DataArray
        By ``chain``, ``draw``, ``subject`` and ``state``. At visits, ``visit`` replaces
        ``subject``, with the coordinates ``subject`` and ``time``.

    Examples
    --------
    >>> pr.hidden_states(illness_idata, model=illness_model).dims
    ('chain', 'draw', 'subject', 'state')
    """
    if at not in ("end", "visits"):
        raise ValueError(f'at is "end" or "visits", not {at!r}.')
    fit = FitGivenPaths(idata, **options)
    data, states = fit.data, fit.specification.structure.states
    if not states:
        raise ValueError("The process has no states. For its frailties, use pr.frailties.")
    chances, visits = fit.given_paths.state_chances(at == "visits"), data.seen
    rows = {"subject": data.subjects}
    if at == "visits" and isinstance(visits, Visits):
        rows = {"visit": np.arange(len(visits.time))}
    fit.check_size(len(*rows.values()) * len(states))
    draws = np.stack([chances(values) for _, values in fit.each("hidden states")])
    result = fit.labelled(draws, rows | {"state": states}, "probability")
    if "visit" not in rows or not isinstance(visits, Visits):
        return result
    return result.assign_coords(
        subject=("visit", data.subjects[visits.subject]), time=("visit", visits.time)
    )
