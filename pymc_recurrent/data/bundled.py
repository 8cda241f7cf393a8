"""Public data sets that ship with the package."""

from importlib.resources import files

import pandas as pd

NAMES = ("bladder1", "bosms3", "cgd", "rhDNase", "valveSeat")


def load_data(name: str) -> pd.DataFrame:
    """Load a public table with one row per (start, stop].

    Parameters
    ----------
    name : str
        ``"cgd"``
            Infections, in days. International CGD Cooperative Study Group (1991), NEJM 324:509.
        ``"valveSeat"``
            Valve seat replacements, in days. Nelson (1995), Technometrics 37:147.
        ``"bladder1"``
            Tumour recurrences and deaths, in months. Andrews and Herzberg (1985), *Data*.
        ``"rhDNase"``
            Exacerbations, in days, with time off risk. Fuchs et al. (1994), NEJM 331:637.
        ``"bosms3"``
            Illness and death after lung transplantation, in years. Heng et al. (1998),
            J Heart Lung Transplant 17:1255.

    Returns
    -------
    pandas.DataFrame
        Columns ``id``, ``start``, ``stop`` and ``event``, then any ``state`` and covariates.

    Notes
    -----
    bosms3 comes from the R package flexsurv 2.3.2 (GPL >= 2), and the others from survival 3.8-3
    (LGPL >= 2). ``tables/CREDITS.md``, beside this module, lists what was changed in each.

    Examples
    --------
    >>> pr.load_data("cgd").shape
    (203, 9)
    """
    if name not in NAMES:
        raise ValueError(f"There is no data set {name!r}. Choose one of {', '.join(NAMES)}.")
    with (files("pymc_recurrent.data") / "tables" / f"{name}.csv").open() as table:
        return pd.read_csv(table)
