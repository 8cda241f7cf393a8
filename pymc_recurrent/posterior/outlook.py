"""The period that a forecast covers: a horizon after each record, or the time between two dates."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.units import with_words
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.posterior.patience import PACKAGE
from pymc_recurrent.posterior.plans import planned
from pymc_recurrent.simulation.arrays import Prices

STALE = ("drop", "simulate")
ROUNDING = 1e-12
"""Times that differ by less than this share of the largest are one date."""
RECENT = 0.1
"""A record that stops within this share of the period before the others may only be late."""


def _window(data: EventData, between: Any) -> tuple[np.ndarray, float]:
    """Give the start of a period on each subject's clock, and its length."""
    if np.shape(between) != (2,):
        raise TypeError('between is a start and an end, such as ("2025-01-01", "2025-04-01").')
    start, span = data.axis.period(between[0], between[1], len(data.subjects))
    if span <= 0:
        raise ValueError(f"between must end after it starts, not {between!r}.")
    return start, span


class Outlook:
    """The subjects of a forecast, with their open rows and their planned actions.

    Attributes
    ----------
    timeline : Timeline
    horizon : ndarray
        The times ahead at which results are wanted.
    start : ndarray
        The time from which they count, by subject.
    kept : ndarray of int
        The subjects' positions in the fit's data.
    on_calendar : bool
        All subjects start at one date.
    """

    def __init__(
        self, fit: Fit, horizon: Any, between: Any, stale: str | None, prices: Prices | None = None
    ) -> None:
        if (horizon is None) == (between is None):
            raise TypeError("Pass either horizon=, or between=(start, end).")
        if stale is not None and (stale not in STALE or between is None):
            raise ValueError('stale is "drop" or "simulate", and goes with between=(start, end).')
        fit.check_ends()
        data, paths, self._data = fit.data, fit.given_paths, fit.data
        self._last, self.kept = data.rows.stop[data.rows.last], np.arange(len(data.subjects))
        self.on_calendar = between is not None and data.axis.is_dated
        # Rules may start a clock again at an action, so their paths need not stay ended.
        idle = paths.ended & (not fit.specification.structure.sees_actions)
        if between is None:
            axis = data.axis if data.axis.unit else fit.fitted.axis
            self.horizon, self.start = axis.spans(horizon, "horizon"), self._last
            timeline = paths.ahead(float(self.horizon.max()))
        else:
            if fit.fitted.axis.is_dated and not data.axis.is_dated:
                raise DataError(
                    "between= needs each subject's date. Read new ones with pr.EventData, from "
                    "rows that start and stop on the day of installation."
                )
            start, span = _window(data, between)
            self.horizon, self.start = (
                np.array([span]),
                data.axis.snapped(data.rows, self.kept, start),
            )
            early = self._stopped_early(paths.ended, stale)
            dropped = early & ~paths.ended & (stale == "drop")
            idle |= dropped | (early & paths.ended)
            timeline, self.kept = paths.ahead(0.0, self.start + span), np.flatnonzero(~dropped)
            timeline = replace(timeline, zero=self.start[timeline.owner])
            if (log := data.actions) is not None:
                # What is logged after a record and before the period was done, whatever the plan.
                log = log[log.time > self._last[log.subject]].until(self.start)
                timeline = timeline.with_plan(log.of_subjects(timeline.owner))
        ends = np.where(idle, -1.0, self.start + self.horizon.max())[timeline.owner]
        self.timeline = planned(fit.plan, timeline, prices, ends)
        if len(self.kept) < len(data.subjects):
            self.timeline, self.start = self.timeline.of_subjects(self.kept), self.start[self.kept]

    def _stopped_early(self, ended: np.ndarray, stale: str | None) -> np.ndarray:
        """Mark the records that stop before the latest, and refuse those that cannot be read."""
        data, lag, problems = self._data, self.start - self._last, Problems(self._data.subjects)
        followed = self._last > data.rows.start[data.rows.first]
        slack = ROUNDING * max(self._last.max(), abs(self.start).max())
        seen = data.axis.dates(np.arange(len(lag)), self._last)
        text = np.datetime_as_string(seen, "auto") if data.axis.is_dated else seen
        problems.add(
            "record runs into the forecast",
            followed & (lag < -slack),
            None,
            lambda i: (
                f"was followed until {text[i]}, which is "
                f"{with_words(-lag[i], data.axis.unit)} after the forecast starts"
            ),
            "Start later, or forecast from what was known then, with data=data.until(start).",
        )
        problems.raise_if_any()
        latest = np.where(followed, lag, np.inf).argmin()
        early = (lag > lag[latest] + slack) & followed.any()
        problems.add(
            "stale record",
            early & ~ended & (stale is None),
            None,
            lambda i: f"was last seen at {text[i]}, but other records run to {text[latest]}",
            'Pass stale="drop" if such subjects left service, or stale="simulate" if they ran on '
            "unseen. For some of each, first keep those in service with data.subset().",
        )
        problems.raise_if_any()
        recent = early & ~ended & (lag - lag[latest] < RECENT * self.horizon[0])
        if stale == "drop" and recent.any():
            warnings.warn(
                f'stale="drop" leaves out {(early & ~ended).sum():,} of {len(lag):,} subjects, of '
                f"whom {recent.sum():,} were seen shortly before {text[latest]}. If those are in "
                'service, keep them with data.subset() and pass stale="simulate".',
                skip_file_prefixes=PACKAGE,
            )
        return early

    def dates(self, subject: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Put times of the forecast's subjects on the calendar, if the data have dates."""
        return self._data.axis.dates(self.kept[subject], time)

    @property
    def last_seen(self) -> np.ndarray:
        """When each subject's record stops."""
        return self._data.axis.dates(self.kept, self._last[self.kept])
