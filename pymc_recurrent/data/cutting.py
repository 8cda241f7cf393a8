"""Cut records back to what was known at some time."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_recurrent.data.covariates import Covariates
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import DataError
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.sightings import Counts, Visits

if TYPE_CHECKING:
    from pymc_recurrent.data.event_data import EventData

FOLLOWED = "(still followed)"
"""The label of a visit that shows only that no timed state has been entered."""
MOST_BIAS = 0.5
"""How far the survivors' lost time may move the log of a crude death rate, in standard errors."""


def snapped(data: "EventData", at: np.ndarray) -> np.ndarray:
    """Move each subject's time onto the end of one of its rows, if they differ only by rounding."""
    everyone = np.arange(len(at))
    rows = (
        data.rows.cut_at(data.seen.subject, data.seen.time)
        if isinstance(data.seen, Visits)
        else data.rows
    )
    return data.axis.snapped(rows, everyone, at)


def _visits(visits: Visits, at: np.ndarray, alive: tuple[str, ...]) -> Visits:
    kept, marked, mark = visits.time <= at[visits.subject], np.zeros(len(at), bool), 0
    if visits.are_bounds:
        # To be whole later is to be whole then.
        whole = (visits.label == 0) | visits.timed[visits.subject]
        marked[visits.subject[whole & ~kept]] = True
        visits = replace(visits, timed=visits.timed & kept[visits.last])
    elif alive and visits.exact:
        # A later set that holds a timed state does not show survival.
        vague = [x for x, own in visits.sets.items() if (find(own, visits.exact) >= 0).any()]
        shows_survival = (find(visits.labels, vague) < 0)[visits.label]
        marked[visits.subject[shows_survival & ~kept]], mark = True, len(visits.labels)
        visits = replace(
            visits, labels=(*visits.labels, FOLLOWED), sets=visits.sets | {FOLLOWED: alive}
        )
    marked[visits.subject[visits.time == at[visits.subject]]] = False
    who = np.append(visits.subject[kept], np.flatnonzero(marked))
    time, order = np.append(visits.time[kept], at[marked]), np.argsort(who, kind="stable")
    label = np.append(visits.label[kept], np.full(marked.sum(), mark))
    return replace(visits, subject=who[order], time=time[order], label=label[order])


def _counts(counts: Counts, at: np.ndarray) -> Counts:
    """Keep the intervals that are over. A subject with none keeps its first, with no length."""
    over = counts.stop <= at[counts.subject]
    kept, stop = over | changes(counts.subject), np.where(over, counts.stop, counts.start)
    own = counts.subject, counts.start, stop, counts.count * over[:, None]
    return Counts(*(x[kept] for x in own))


def _covariates(data: "EventData", rows: Rows, at: np.ndarray) -> tuple[Rows, Covariates]:
    """Keep the records of some `rows`, what was measured from their ends until `at`, and plans."""
    covariates, end, everyone = data.covariates, rows.stop[rows.last], np.arange(len(at))
    by_visit = isinstance(data.seen, Visits) and not data.seen.are_bounds
    if not covariates.measured and not by_visit:
        return covariates.only_for(rows, None)
    later = covariates.continued(data.rows, np.full(len(at), np.inf)).cut_at(everyone, end)
    later = later[(later.start >= end[later.subject]) & (later.stop > later.start)]
    plans = [mask[later.covariate_row] for mask in covariates.planned.values()]
    later = later[np.any([later.start <= at[later.subject], *plans], axis=0)]
    stop = np.where(np.roll(changes(later.subject), -1), np.inf, np.roll(later.start, -1))
    blank = np.full_like(later.event, NO_EVENT)
    later = replace(later, stop=stop, event=blank, state=rows.state[rows.last][later.subject])
    rows, covariates = covariates.only_for(rows, later)
    is_past = later.start <= at[later.subject]
    for name in covariates.frame:
        # Except at visits, an undated value belongs to its row, and these rows were still to come.
        is_known = is_past & (by_visit or name in covariates.measured)
        if name in covariates.planned:
            is_known |= covariates.planned[name][len(rows) :]
        covariates = covariates.with_records(name, _latest_known(rows, later, is_known))
    return rows, covariates


def _latest_known(rows: Rows, later: Rows, is_known: np.ndarray) -> np.ndarray:
    """Give the record that holds in each of the `rows` and then in each `later` one."""
    latest = np.maximum.accumulate(np.where(is_known, np.arange(len(later)), -1))
    is_own = (latest >= 0) & (later.subject[latest] == later.subject)
    return np.append(
        np.arange(len(rows)), np.where(is_own, len(rows) + latest, rows.last[later.subject])
    )


def known_at(data: "EventData", at: np.ndarray, alive: tuple[str, ...] = ()) -> "EventData":
    """Cut each record at its own time, which is not before its entry.

    With `alive`, a record of visits that goes on shows then that it is in one of those states.
    """
    at, rows, enrolment = snapped(data, at), data.rows, data.enrolment
    seen: Any = data.seen
    end = at
    if isinstance(seen, Visits):
        seen = _visits(seen, at, alive)
        end = seen.time[seen.last]
    elif isinstance(seen, Counts):
        seen = _counts(seen, at)
        end = seen.stop[np.roll(changes(seen.subject), -1)]
    limit = end[rows.subject]
    event = np.where(rows.stop <= limit, rows.event, NO_EVENT)
    kept = (rows.start < limit) | changes(rows.subject) | (event != NO_EVENT)
    was_whole = rows.stop[rows.last] <= at
    rows = replace(rows, stop=np.minimum(rows.stop, limit), event=event)[kept]
    rows, covariates = _covariates(data, rows, at)
    enrolment = replace(
        enrolment,
        follow_up=np.minimum(enrolment.follow_up, at),
        exploded=enrolment.exploded & was_whole,
    )
    actions = None if data.actions is None else data.actions.until(at)
    return replace(
        data, rows=rows, covariates=covariates, enrolment=enrolment, seen=seen, actions=actions
    )


def until(data: "EventData", at: np.ndarray, alive: bool | None) -> "EventData":
    """Cut each record at its own time, as `EventData.until` describes."""
    visits = data.seen
    if not (isinstance(visits, Visits) and visits.exact and not visits.are_bounds):
        return known_at(data, at)
    if alive:
        named = [x for x in visits.labels if find([x], visits.sets)[0] < 0]
        states = dict.fromkeys([*named, *(x for own in visits.sets.values() for x in own)])
        return known_at(data, at, visits.untimed(tuple(states)))
    result = known_at(data, at)
    assert isinstance(result.seen, Visits)
    rows, is_exact = result.rows, (find(visits.labels, visits.exact) >= 0)[visits.label]
    lost = (np.minimum(at, visits.time[visits.last]) - rows.stop[rows.last]).sum()
    deaths = (is_exact & (visits.time <= at[visits.subject])).sum()
    is_biased = deaths and lost > np.expm1(MOST_BIAS / deaths**0.5) * (rows.stop - rows.start).sum()
    lacks = alive is None and bool(is_biased or visits.lacks_survival)
    return replace(result, seen=replace(result.seen, lacks_survival=lacks))


def refuse_to_fit_a_biased_cut(data: "EventData") -> None:
    """Refuse visits that were cut so as to keep recent deaths, and not recent survival."""
    if isinstance(data.seen, Visits) and data.seen.lacks_survival:
        raise DataError(
            "until() kept the deaths since each subject's last visit, but not the time that the "
            "others survived, so this fit would overstate the death rates. Cut with "
            "until(time, alive=True) to keep that time too. To fit the table as it stood in spite "
            "of that, pass alive=False."
        )
