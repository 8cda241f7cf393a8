"""What the fit says about the observed paths: their frailties and their residuals."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

import numpy as np
import xarray as xr

from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.posterior.fit import Fit, FitGivenPaths, FitOptions, takes_options
from pymc_recurrent.simulation.frailty_draws import Frailties
from pymc_recurrent.simulation.simulator import Simulator


@takes_options
def frailties(idata: xr.DataTree, **options: Unpack[FitOptions]) -> xr.DataArray:
    """Draw each subject's frailty given its path, once for each draw of the parameters.

    Parameters
    ----------
    idata : DataTree
    **options
        See `mean_cumulative`.

    Returns
    -------
    DataArray
        The multiplier u itself, not its log, by ``chain``, ``draw`` and ``subject``.

    Examples
    --------
    >>> pr.frailties(idata, model=model).dims
    ('chain', 'draw', 'subject')
    """
    fit = FitGivenPaths(idata, **options)
    if not fit.specification.frailty:
        raise ValueError("The process has no frailty. Sampled effects are in the posterior itself.")
    fit.check_size(len(fit.data.subjects))
    timeline = fit.given_paths.observed
    frailties_of, branches = Frailties(timeline), timeline.branches
    result = np.empty((fit.size, len(fit.data.subjects)))
    for draw, values in fit.each("frailties"):
        own = slice(None) if branches is None else branches.choose(values, fit.rng(draw, 2**20))
        result[draw] = frailties_of.draw(values, fit.rng(draw))[own, 0, 0]
    return fit.labelled(result, {"subject": fit.data.subjects}, "frailty")


@takes_options
def residuals(idata: xr.DataTree, **options: Unpack[FitOptions]) -> xr.Dataset:
    """Compare each subject's events with its fitted intensity.

    A gap is the time at risk of one event between two of its occurrences. If the model is right,
    the intensity integrated over a gap is a unit exponential, censored where follow-up ended first.
    With a frailty, the intensity includes a draw of it given the path.

    Parameters
    ----------
    idata : DataTree
    **options
        See `mean_cumulative`.

    Returns
    -------
    Dataset
        ``rescaled``
            The integrated intensity, by ``chain``, ``draw`` and ``gap``. The coordinates
            ``gap_subject``, ``gap_event`` and ``gap_stop`` place each gap.
        ``censored``
            By ``gap``. Leaving those gaps out would bias the rest towards short ones.
        ``completed``
            `rescaled`, with a unit exponential added where it is censored. It can be compared
            with that distribution directly.
        ``observed``, ``expected``, ``martingale``
            Counts by ``subject`` and ``event``, the integrated intensity, and their difference.

    Examples
    --------
    >>> checks = pr.residuals(idata, model=model)
    >>> int((~checks["censored"]).sum()), int(checks["observed"].sum())
    (76, 76)
    """
    return residuals_of(FitGivenPaths(idata, **options))


def residuals_of(fit: FitGivenPaths) -> xr.Dataset:
    """Compute `residuals`."""
    specification, structure, subjects = (
        fit.specification,
        fit.specification.structure,
        fit.data.subjects,
    )
    all_spells, timeline = fit.observation.replay.spells, fit.given_paths.observed
    rows, kinds = timeline.data.rows, len(structure.events)
    # Number the gaps by event, then by subject and time.
    fires = rows.event == np.arange(kinds)[:, None]
    begins = np.roll(fires, 1, axis=1)
    begins[:, rows.first] = True
    gap = begins.cumsum().reshape(fires.shape) - 1
    at_risk = [gap[spells.event, spells.row] for spells in all_spells]
    kept = np.unique(np.concatenate(at_risk))
    event, last_row = np.divmod(np.searchsorted(gap.ravel(), kept, "right") - 1, len(rows))
    censored, cell = ~fires[event, last_row], rows.subject[last_row] * np.int64(kinds) + event

    fit.check_size(2 * len(kept) + 2 * len(subjects) * kinds)
    rescaled, completed = np.empty((2, fit.size, len(kept)))
    expected = np.empty((fit.size, len(subjects) * kinds))
    simulator, frailties_of = Simulator(timeline), Frailties(timeline)
    for draw, values in fit.each("residuals"):
        simulator.load(values)
        frailty = frailties_of.draw(values, fit.rng(draw))[:, 0]
        totals = np.bincount(gap[structure.event].ravel(), simulator.exposures().T.ravel())
        rescaled[draw] = totals[kept] * frailty[rows.subject[last_row], specification.power[event]]
        completed[draw] = rescaled[draw] + censored * fit.rng(draw, 1).exponential(size=len(kept))
        expected[draw] = np.bincount(cell, rescaled[draw], expected.shape[1])

    by_gap, by_subject = (
        {"gap": np.arange(len(kept))},
        {"subject": subjects, "event": structure.events},
    )
    observed = np.bincount(cell[~censored], minlength=expected.shape[1])
    return xr.Dataset(
        {
            "rescaled": fit.labelled(rescaled, by_gap),
            "censored": ("gap", censored),
            "completed": fit.labelled(completed, by_gap),
            "observed": (("subject", "event"), observed.reshape(-1, kinds)),
            "expected": fit.labelled(expected, by_subject),
            "martingale": fit.labelled(observed - expected, by_subject),
        },
        {
            "gap_subject": ("gap", subjects[rows.subject[last_row]]),
            "gap_event": ("gap", np.array(structure.events)[event]),
            "gap_stop": ("gap", rows.stop[last_row]),
        },
    )


def expected_over_time(
    fit: Fit, times: np.ndarray, cell: np.ndarray, cells: int
) -> Iterator[np.ndarray]:
    """Integrate the fitted intensity of the observed rows, each of which is in a `cell`.

    At each draw, give the events expected since the previous time, by sorted time, cell and event.
    """
    timeline, structure = fit.given_paths.observed, fit.specification.structure
    rows, n, kinds = timeline.data.rows, len(fit.data.subjects), len(structure.events)
    subject, time = np.repeat(np.arange(n), len(times)), np.tile(times, n)
    row = rows.locate(subject, time)
    inside = (row >= 0) & (time < rows.stop[row])
    cuts = row[inside], time[inside], NO_EVENT
    cell, rows = replace(rows, covariate_row=cell).cut(*cuts).covariate_row, rows.cut(*cuts)
    place = (np.searchsorted(times, rows.stop) * cells + cell)[:, None] * kinds + structure.event
    simulator = Simulator(timeline.with_rows(rows, open_rows=False))
    frailties_of, power = Frailties(timeline), fit.specification.power[structure.event]
    shape = len(times) + 1, cells, kinds
    for draw, values in fit.each("expected counts"):
        simulator.load(values)
        frailty = frailties_of.draw(values, fit.rng(draw))[:, 0, power]
        exposures = simulator.exposures() * frailty[rows.subject]
        yield np.bincount(place.ravel(), exposures.ravel(), int(np.prod(shape))).reshape(shape)[:-1]
