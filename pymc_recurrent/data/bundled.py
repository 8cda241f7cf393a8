"""Public data sets that ship with the package."""

from importlib.resources import files

import pandas as pd

NAMES = ("bladder1", "bosms3", "cav", "cgd", "cracks", "epil", "rhDNase", "valveSeat")


def load_data(name: str) -> pd.DataFrame:
    """Load a public table.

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
        ``"cav"``
            Visits after heart transplantation, in years. State 4 is death, which is timed exactly.
            ``donor_age`` is in decades from 30. Sharples et al. (2003), Transplantation 76:679.
        ``"cracks"``
            Inspections of turbine parts, in days. Meeker and Escobar (1998), *Statistical Methods
            for Reliability Data*.
        ``"epil"``
            Counts of seizures, in weeks. Thall and Vail (1990), Biometrics 46:657.

    Returns
    -------
    pandas.DataFrame
        Columns ``id``, ``start``, ``stop`` and ``event``, then any ``state`` and covariates.
        cav and cracks have ``id``, ``time`` and ``state``, and epil has ``count`` for ``event``.

    Notes
    -----
    They come from the R packages flexsurv (bosms3), msm (cav), MASS (epil) and survival, and keep
    their licences. ``tables/CREDITS.md``, beside this module, lists those and what was changed.

    Examples
    --------
    >>> pr.load_data("cgd").shape
    (203, 9)
    """
    if name not in NAMES:
        raise ValueError(f"There is no data set {name!r}. Choose one of {', '.join(NAMES)}.")
    with (files("pymc_recurrent.data") / "tables" / f"{name}.csv").open() as table:
        return pd.read_csv(table)
