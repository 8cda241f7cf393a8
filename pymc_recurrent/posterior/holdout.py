"""A period of some data, on which forecasts made at its start are tested."""

from functools import cached_property
from typing import Any

import numpy as np

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.cells import positions
from pymc_recurrent.data.cutting import known_at, snapped
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.data.selecting import originals, selected
from pymc_recurrent.data.sightings import Counts, Visits, spread_out
from pymc_recurrent.nonparametric.censoring import COMPETING, EVENT, NONE
from pymc_recurrent.observation import observe
from pymc_recurrent.posterior.cohorts import are_one_cohort
from pymc_recurrent.posterior.fit import FitGivenPaths
from pymc_recurrent.posterior.plans import Plan, planned
from pymc_recurrent.simulation.timeline import Timeline


class Holdout:
    """The subjects who are still followed at a landmark, and what then happened to them.

    Attributes
    ----------
    fit : FitGivenPaths
        For their records as they were known at the landmark.
    data : EventData
        Their whole records.
    since : ndarray
        The landmark on each one's clock.
    horizon : float
    """

    def __init__(
        self, idata: Any, data: Any, since: Any, horizon: Any, in_sample: bool, options: Any
    ) -> None:
        if not isinstance(data, EventData):
            raise TypeError("data must be EventData, with the whole records of the subjects.")
        fit = FitGivenPaths(idata, data=data, **options)
        self._specification, self.horizon = fit.specification, data.axis.span(horizon, "horizon")
        at, rows = snapped(data, data.axis.moment(since, len(data.subjects), "since")), data.rows
        kept = np.flatnonzero((rows.start[rows.first] <= at) & (at < rows.stop[rows.last]))
        if len(kept):
            self.data, self.since = selected(data, kept), at[kept]
            kept = kept[~observe(fit.specification, self.known_after([0])).ended]
        if not len(kept):
            raise DataError(
                f"No subject is still followed at since={since}. Pass the whole records as data, "
                "not those that the model was fitted to."
            )
        self.data, self.since = selected(data, kept), at[kept]
        if isinstance(counts := self.data.seen, Counts):
            since, end = (x[counts.subject] for x in (self.since, self.end))
            if not ((since < counts.stop) & (counts.stop <= end)).any():
                raise DataError("No interval of counts ends within the horizon. Make it longer.")
        if fit.has_learned and not in_sample:
            self._refuse_what_was_fitted(fit.fitted)
        self.fit = fit.on(self.known_after([0]))

    def known_after(self, waits: Any) -> EventData:
        """Cut the records at some times after the landmark, by subject and then by time."""
        structure, data = self._specification.structure, self.data
        alive = () if not isinstance(data.seen, Visits) else data.seen.untimed(structure.states)
        copies = selected(data, np.repeat(np.arange(len(self.since)), len(waits)))
        return known_at(copies, np.add.outer(self.since, waits).ravel(), alive)

    def _refuse_what_was_fitted(self, fitted: EventData) -> None:
        found = positions(self.data.subjects, fitted.subjects)
        if (found < 0).all():
            # One of the two may hold copies of the other's subjects.
            ours, theirs = (originals(x.subjects) for x in (self.data, fitted))
            if (ours is None) != (theirs is None):
                among = fitted.subjects if theirs is None else theirs
                found = positions(self.data.subjects if ours is None else ours, among)
        shared = np.flatnonzero(found >= 0)
        if not len(shared):
            return
        own, then = selected(self.data, shared), selected(fitted, found[shared])
        end, since, problems = (
            then.rows.stop[then.rows.last],
            self.since[shared],
            Problems(own.subjects),
        )
        problems.add(
            "period seen by the fit",
            (end > since) & ~own.axis.same_time(end, since) & are_one_cohort(own, then),
            None,
            lambda i: (
                f"was fitted until time {end[i]}, so the fit has seen what came after {since[i]}"
            ),
            "Fit the model to data.until(since), or to other subjects. To score that period "
            "anyway, which flatters the model, pass in_sample=True.",
        )
        problems.raise_if_any()

    @cached_property
    def _plan(self) -> Plan | None:
        """The actions to assume: those given, or those logged if no outcome cut their log short."""
        log, read = self.data.actions, self._specification.structure.actions_read
        if self.fit.plan or not (read and log) or (self.ended.any() and not log.planned):
            return self.fit.plan
        log = log[find(log.names, read)[log.kind] >= 0]
        return Plan(log.names, None, log, self.data.subjects)

    @property
    def has_plan(self) -> bool:
        """Whether the actions that a forecast needs are known."""
        return self._plan is not None or not self._specification.structure.actions_read

    def ahead(self, horizon: float) -> Timeline:
        """Open the time after the records that were known at the landmark."""
        return planned(self._plan, self.fit.given_paths.ahead(horizon))

    @property
    def shows_events(self) -> bool:
        """Whether the data say who had each event within the horizon."""
        if not isinstance(counts := self.data.seen, Counts):
            return self.data.seen is None
        edges = (snapped(self.data, self.since + x)[counts.subject] for x in (0, self.horizon))
        return not any(((counts.start < x) & (x < counts.stop)).any() for x in edges)

    @cached_property
    def end(self) -> np.ndarray:
        """The end of the horizon on each subject's clock."""
        return snapped(self.data, self.since + self.horizon)

    @cached_property
    def events(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The subject, the process's event and the time of each event within the horizon."""
        data = spread_out(self.data) if self.data.seen else self.data
        rows, own = data.rows, self._specification.structure.match_events(data.events)
        inside = (rows.stop > self.since[rows.subject]) & (rows.stop <= self.end[rows.subject])
        rows = rows[inside & (rows.event != NO_EVENT)]
        return rows.subject, own[rows.event], rows.stop

    @cached_property
    def ended(self) -> np.ndarray:
        """Mark the paths that end within the horizon."""
        return observe(self._specification, self.known_after([self.horizon])).ended

    def can_have(self) -> np.ndarray:
        """Mark, by subject and event, what the record until the landmark does not rule out."""
        structure, timeline = self._specification.structure, self.fit.given_paths.observed
        by_event = structure.event[:, None] == np.arange(len(structure.events))
        possible = np.zeros((len(self.since), len(structure.events)), bool)
        np.logical_or.at(possible, timeline.owner, (structure.can_run() @ by_event)[timeline.state])
        return possible

    def outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the wait for each event and its outcome, by subject and event.

        A subject is censored when it first leaves risk. If it is off risk at the landmark, its
        waits are NaN.
        """
        rows, n, (subject, event, time) = self.data.rows, len(self.since), self.events
        windows = rows.windows(np.zeros(len(rows), bool))
        row = windows.locate(np.arange(n), np.nextafter(self.since, np.inf))
        leaves = np.where(row >= 0, windows.stop[row], np.nan)[:, None]
        first = np.full((n, len(self._specification.structure.events)), np.inf)
        np.minimum.at(first, (subject, event), time)
        last = np.full((n, 1), -np.inf)
        np.maximum.at(last[:, 0], subject, time)
        death = np.where(self.ended[:, None] & (last > -np.inf), last, np.inf)
        outcome = np.select([first <= leaves, death <= leaves], [EVENT, COMPETING], NONE)
        time, end = np.minimum(np.minimum(first, death), leaves), self.end[:, None]
        # Rounded, so that equal waits stay tied after a subtraction.
        wait = np.round((time - self.since[:, None]) / self.horizon, 12) * self.horizon
        return np.select([time > end, time == end], [np.inf, self.horizon], wait), outcome
