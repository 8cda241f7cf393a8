"""Give a fit that an earlier version saved the names that its variables have now."""

import re

import pymc as pm
import xarray as xr

from pymc_recurrent.graph.names import portable

ARGUMENT = r"(?:[^(),]|\((?:[^()]|\([^()]*\))*\))+"
BARE_CURVE = re.compile(rf"(?<![^\W_])(ns|bs|poly)\(({ARGUMENT})(?:, degree=(\d+))?\)")
"""A curve with no size, which then had one by default. Such a formula is now refused."""


def _with_size(curve: re.Match) -> str:
    function, x, degree = curve.groups()
    if function == "poly":
        return curve[0] if degree else f"poly({x}, 2)"
    if function == "ns":
        return f"ns({x}, df=3)"
    return f"bs({x}, df={int(degree) + 2}, degree={degree})" if degree else f"bs({x}, df=5)"


def with_sizes(text: str) -> str:
    """Write out the size that each curve in some text had by default."""
    return BARE_CURVE.sub(_with_size, text)


def _renamed(group: xr.Dataset, kept: set[str]) -> xr.Dataset:
    names = {}
    for name in {*map(str, group.variables), *map(str, group.dims)} - kept:
        # In a nested model, PyMC puts its name and two colons first.
        prefix, colons, own = name.rpartition("::")
        # A name that is already new has no comma, and so would look bare.
        new = portable(own if ";" in own else with_sizes(own))
        if new != own:
            names[name] = prefix + colons + new
    return group.rename(names)


def migrate(idata: xr.DataTree, model: pm.Model | None = None) -> xr.DataTree:
    """Rename the variables of a saved fit to those of its rebuilt model.

    This package's functions do it themselves. Call it before you give PyMC's own functions a fit
    whose names have signs such as ``:`` or ``|``, which are now spelled out.

    Parameters
    ----------
    idata : DataTree
    model : pymc.Model, optional
        By default, the one in context. The names that it has are kept.

    Examples
    --------
    >>> old = idata.copy()
    >>> old["posterior"]["event_log_hr_treat:age"] = old["posterior"]["treat"]
    >>> "event_log_hr_treat_x_age" in pr.migrate(old, model)["posterior"]
    True
    """
    model = pm.modelcontext(model)
    kept = {*model.named_vars, *model.coords}
    return idata.map_over_datasets(lambda group: _renamed(group, kept))
