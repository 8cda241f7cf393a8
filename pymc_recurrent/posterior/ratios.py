"""Tables of hazard ratios and time ratios."""

from collections.abc import Iterable, Iterator
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks.clock import EFFECTS, Clock
from pymc_recurrent.graph.lifting import unroll_products
from pymc_recurrent.graph.linearity import slopes_in
from pymc_recurrent.graph.terms import ROW_KINDS, Term, scalar_terms, terms_in
from pymc_recurrent.posterior.fit import Fit, FitOptions, takes_options

NAMES = {"log_hr": "Hazard ratio", "log_time_ratio": "Time ratio"}


def _sources(terms: Iterable[Term]) -> set[Any]:
    """Name what some terms read, so that a column is the same whether as numbers or as labels."""
    terms = list(terms)
    return {x.label for x in scalar_terms(terms)} | {x for x in terms if x.kind not in ROW_KINDS}


def _log_ratios(fit: Fit, clock: Clock, effect: str) -> Iterator[tuple[str, TensorVariable]]:
    """Find the coefficients of an effect, as expressions of the model's variables."""
    (other,) = {*EFFECTS} - {effect}
    memory = clock.memory.expressions() if clock.memory and clock.memory_adds_age else ()
    shares = clock.age_kept.expressions()
    # What also acts on the clock in another way has no constant ratio.
    elsewhere = _sources(terms_in([*clock.baseline.expressions(), clock[other], *memory, *shares]))
    coefficients, in_formulas = clock.formulas[effect]
    for label, _, variable, position, terms in coefficients:
        if elsewhere.isdisjoint(_sources(terms)):
            yield label, fit.model[variable][position]
    (expression,), taken = unroll_products([clock[effect]], np.inf), _sources(in_formulas)
    for term in terms_in([expression]):
        if term.kind == "col" and term.label not in elsewhere | taken:
            slope = slopes_in(expression, term, locally=False)[expression]
            if slope is not None and not terms_in([slope]):
                yield term.label, fit.in_model(slope)


def ratio_table(fit: Fit, effect: str, ci_prob: float | None) -> pd.DataFrame:
    """Compute `hazard_ratios` or `time_ratios`. The table may be empty."""
    # Importing ArviZ takes a second, which a program that does not use it should not pay.
    from arviz_base import rcParams

    probability = rcParams["stats.ci_prob"] if ci_prob is None else ci_prob
    if not 0 < probability < 1:
        raise ValueError(f"ci_prob is a probability, such as 0.95, not {ci_prob!r}.")
    structure = fit.specification.structure
    rows = [
        (event, label, value)
        for event, clock in zip(structure.distinct_clock_names, structure.clocks, strict=True)
        for label, value in _log_ratios(fit, clock, effect)
    ]
    draws, tail = fit.draws_of([value for *_, value in rows]), (1 - probability) / 2
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp(np.quantile(draws, [0.5, tail, 1 - tail], axis=0))
    table = pd.DataFrame([row[:2] for row in rows], columns=["event", "term"]).assign(
        ratio=ratio, lower=lower, upper=upper, probability_below_1=(draws < 0).mean(0)
    )
    table.columns.name, table.attrs["ratio"] = f"{100 * probability:g}% interval", NAMES[effect]
    coefficients = (x for clock in structure.clocks for x in clock.formulas[effect].coefficients)
    table.attrs["against"] = {x.label: x.against for x in coefficients if x.against}
    return table


def refuse_empty(table: pd.DataFrame, effect: str, other: str) -> pd.DataFrame:
    """Give a table that has rows, or say where else to look."""
    if table.empty:
        raise ValueError(
            f"No clock has a constant {NAMES[effect].lower()}. It takes a formula, or a "
            f"coefficient times pr.col, that is added to {effect}, for a column that enters no "
            f"other parameter. Try {other}, or pr.contrast for any other effect."
        )
    return table


@takes_options
def hazard_ratios(
    idata: xr.DataTree, *, ci_prob: float | None = None, **options: Unpack[FitOptions]
) -> pd.DataFrame:
    """Tabulate the exponential of each coefficient in ``log_hr``.

    It lists the terms of formulas, and columns that were multiplied by a coefficient by hand. A
    ratio is for one unit of the column, or for a level against the reference level, at the same
    frailty and group effects. As in R, that of a column in an interaction is where the other is 0.
    Splines have no rows, nor has a column that interacts with one or that also enters another
    parameter of the clock. For those, use `contrast`. Nor has a coefficient that the data cannot
    determine, as for a pair of levels that no subject has.

    Parameters
    ----------
    idata : DataTree
    ci_prob : float, optional
        The probability of the equal-tailed interval. By default, ArviZ's ``stats.ci_prob``.
    **options
        See `mean_cumulative`.

    Returns
    -------
    pandas.DataFrame
        Columns ``event``, ``term``, ``ratio`` (the median), ``lower``, ``upper`` and
        ``probability_below_1``. The name of the columns states the interval's probability.

    Examples
    --------
    >>> pr.hazard_ratios(idata, ci_prob=0.95, model=model).round(2)
    95% interval      event   term  ratio  lower  upper  probability_below_1
    0             infection  treat   0.35    0.3   0.41                  1.0
    """
    table = ratio_table(Fit(idata, **options), "log_hr", ci_prob)
    return refuse_empty(table, "log_hr", "pr.time_ratios")


@takes_options
def time_ratios(
    idata: xr.DataTree, *, ci_prob: float | None = None, **options: Unpack[FitOptions]
) -> pd.DataFrame:
    """Tabulate the exponential of each coefficient in ``log_time_ratio``.

    Above 1, events take longer to come. All else is as in `hazard_ratios`.

    Examples
    --------
    >>> data = pr.EventData.from_intervals(pr.load_data("cgd"))
    >>> with pm.Model():
    ...     process = pr.GapTime(pr.LogNormal(), log_time_ratio="treat + age")
    ...     path = pr.RecurrentPath("infections", process, observed=data)
    ...     names = ["infection_log_time_ratio_treat", "infection_log_time_ratio_age"]
    ...     pr.time_ratios(pm.sample_prior_predictive(5, var_names=names))["term"].tolist()
    ['treat', 'age']
    """
    table = ratio_table(Fit(idata, **options), "log_time_ratio", ci_prob)
    return refuse_empty(table, "log_time_ratio", "pr.hazard_ratios")
