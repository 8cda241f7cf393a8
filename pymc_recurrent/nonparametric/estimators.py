"""The Nelson-Aalen and Aalen-Johansen estimators."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from pymc_recurrent.data import EventData
from pymc_recurrent.data.moves import (
    Moves,
    moves_of,
    refuse_events_after_the_end,
    refuse_unknown_targets,
)
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.times import as_since, as_times
from pymc_recurrent.kernels.caching import cached
from pymc_recurrent.nonparametric.landmarks import Landmark, landmark


class _RiskSet:
    """Some rows, seen at the times of some events."""

    def __init__(self, rows: Rows, times: np.ndarray) -> None:
        self.rows, self.times = rows, times
        self._enter, self._leave = (
            np.searchsorted(times, t, "right") for t in (rows.start, rows.stop)
        )
        size = len(times) + 1
        net = np.bincount(self._enter, minlength=size) - np.bincount(self._leave, minlength=size)
        self.at_risk = np.maximum(net.cumsum()[:-1], 1)

    def rate(self, happened: np.ndarray) -> np.ndarray:
        """Give the share of those at risk who had an event, at each time."""
        return np.bincount(self._leave[happened] - 1, minlength=len(self.times)) / self.at_risk

    def influence(self, happened: np.ndarray, weight: np.ndarray, subjects: int) -> np.ndarray:
        """Give each subject's influence on the weighted sum of the rates."""
        each = weight / self.at_risk
        expected = np.append(0.0, np.cumsum(each * self.rate(happened)))
        own = np.append(0.0, each)[self._leave] * happened
        return np.bincount(
            self.rows.subject, own - expected[self._leave] + expected[self._enter], subjects
        )


def _by_group(
    data: EventData,
    rows: Rows,
    times: Any,
    by: str | None,
    labels: dict[str, Any],
    estimator: Callable,
    start: Landmark,
) -> xr.Dataset:
    """Run an estimator in each group, and count those at risk: in each state, if it has states."""
    times, (group, groups), rows = as_times(times, "times"), data.groups(by), start.cut(rows)
    grouping = {by: groups} if by else {}
    coords, ((dim, names),) = grouping | labels | {"time": times}, labels.items()
    results, at_risk = np.full((2, len(groups), len(names), len(times)), np.nan), []
    for k in range(len(groups)):
        if len(own := rows[group[rows.subject] == k]):
            results[:, k] = estimator(own, times)
        parts = [own[own.state == j] for j in range(len(names))] if dim == "state" else [own]
        at_risk.append([start.at_risk(part, times) for part in parts])

    def labelled(values: Any, dims: list[str]) -> tuple[list[str], np.ndarray]:
        return dims, np.reshape(values, [len(coords[name]) for name in dims])

    variables = {
        "estimate": labelled(results[0], list(coords)),
        "se": labelled(results[1], list(coords)),
        "at_risk": labelled(at_risk, list(coords) if dim == "state" else [*grouping, "time"]),
    }
    return xr.Dataset(variables, {dim: np.asarray(values) for dim, values in coords.items()})


def _landmark(moves: Moves, times: Any, since: Any, state: Any) -> Landmark:
    rows = replace(moves.data.rows, state=moves.source)[~moves.over]
    return landmark(rows, moves.states, as_since(since, as_times(times, "times")), state)


def nelson_aalen(
    data: EventData,
    times: Any,
    by: str | None = None,
    targets: Mapping[str, str | None] | None = None,
    *,
    since: float = 0,
    state: str | None = None,
) -> xr.Dataset:
    """Estimate the mean count of each event by each time, with Lawless and Nadeau's error.

    Parameters
    ----------
    data : EventData
    times : float or array
    by : str, optional
        A column with one value for each subject.
    targets : dict, optional
        The state that an event leads to, such as ``{"death": "dead"}``. One of those in which
        nothing more happens ends a path. Without `targets`, such an event censors the others, so
        the estimate describes subjects who survive. With it, the estimate is Ghosh and Lin's
        marginal mean, which is what `mean_cumulative` gives.
    since, state
        A landmark, as in `aalen_johansen`. Events count from it.

    Returns
    -------
    Dataset
        ``estimate`` and ``se``, by any `by`, ``event`` and ``time``. Both stay constant after the
        last event. ``at_risk`` is the number of subjects at risk, by any `by` and ``time``.

    Examples
    --------
    >>> seats = pr.EventData.from_intervals(pr.load_data("valveSeat"))
    >>> pr.nelson_aalen(seats, [300, 600])["estimate"].values.round(3)
    array([[0.463, 1.014]])
    """
    moves = moves_of(data, targets or {})
    refuse_events_after_the_end(moves, one_must_end=True)
    ending, start = (
        np.append(moves.final, False)[moves.target],
        _landmark(moves, times, since, state),
    )
    return mean_counts(data, ending, moves.over, times, by, start)


def mean_counts(
    data: EventData,
    ending: np.ndarray,
    over: np.ndarray,
    times: Any,
    by: str | None,
    start: Landmark,
) -> xr.Dataset:
    """Compute `nelson_aalen`, given the rows that end a path and those that come after its end."""
    # The column of states carries the first of those marks.
    rows, n = replace(data.rows, state=ending)[~over], len(data.subjects)

    def estimator(rows: Rows, times: np.ndarray) -> np.ndarray:
        risk = _RiskSet(rows, np.unique(rows.stop[rows.event != NO_EVENT]))
        ends, result = rows.state, np.zeros((2, len(data.events), len(times)))
        staying = 1 - risk.rate(ends)
        alive = np.cumprod(np.append(1.0, staying))[:-1]
        for event, k in np.ndindex(result.shape[1:]):
            happened, weight = rows.event == event, alive * (risk.times <= times[k])
            steps = weight * risk.rate(happened)
            influence = risk.influence(happened, weight, n)
            if ends.any():
                later = steps.sum() - steps.cumsum()
                influence -= risk.influence(ends, later / np.where(staying > 0, staying, np.inf), n)
            result[:, event, k] = steps.sum(), np.linalg.norm(influence)
        return result

    return _by_group(data, rows, times, by, {"event": data.events}, estimator, start)


@cached()
def _forwards(first: Any, moment: Any, source: Any, target: Any, rate: Any) -> Any:
    """Give the occupancy before each move's moment, and after the last. Moves are in order."""
    before, now = np.empty((len(rate) + 1, len(first))), first.copy()
    for m in range(len(rate) + 1):
        is_tied = 0 < m < len(rate) and moment[m] == moment[m - 1]
        for state in range(len(first)):
            before[m, state] = before[m - 1, state] if is_tied else now[state]
        if m < len(rate):
            now[source[m]] -= before[m, source[m]] * rate[m]
            now[target[m]] += before[m, source[m]] * rate[m]
    return before


@cached()
def _backwards(size: int, moment: Any, source: Any, target: Any, rate: Any) -> Any:
    """Give what each move changes in the final occupancy, and the product of all the steps."""
    change, after, end = np.empty((len(rate), size)), np.eye(size), len(rate)
    for m in range(len(rate) - 1, -1, -1):
        for state in range(size):
            change[m, state] = after[target[m], state] - after[source[m], state]
        if m == 0 or moment[m - 1] != moment[m]:
            for tied in range(m, end):
                for state in range(size):
                    after[source[tied], state] += rate[tied] * change[tied, state]
            end = m
    return change, after


def aalen_johansen(
    data: EventData,
    times: Any,
    by: str | None = None,
    targets: Mapping[str, str | None] | None = None,
    *,
    since: float = 0,
    state: str | None = None,
) -> xr.Dataset:
    """Estimate the probability of each state, with the infinitesimal jackknife's standard error.

    It starts from the states of the subjects who are at risk at the first transition.

    Parameters
    ----------
    data : EventData
    times : float or array
    by : str, optional
        A column with one value for each subject.
    targets : dict, optional
        The state that an event leads to, such as ``{"death": "dead"}``, or None if the subject
        stays. With a column of states, it is needed only where no row ever follows the event, and
        its name is not ``"<source>_<target>"``. Without one, subjects start in ``"at risk"``.
    since : float
        A landmark. Only the subjects at risk just after this time are followed, so the estimate
        holds whether or not the process is Markov. `times` stay on the study's clock.
    state : str, optional
        Follow only those who are in this state then, which estimates a row of P(since, time).

    Returns
    -------
    Dataset
        ``estimate`` and ``se``, by any `by`, ``state`` and ``time``, and ``at_risk``: the number of
        subjects at risk in that state. A group with no subject at the landmark gets NaN.

    Examples
    --------
    >>> lungs = pr.EventData.from_intervals(pr.load_data("bosms3"), state="state")
    >>> pr.aalen_johansen(lungs, 5)["estimate"].sel(state="dead").values.round(3)
    array([0.433])
    >>> pr.aalen_johansen(lungs, 5, since=2, state="bos")["at_risk"].sel(state="bos").values
    array([13])
    """
    moves = moves_of(data, targets or {})
    refuse_unknown_targets(moves)
    refuse_events_after_the_end(moves, one_must_end=False)
    start = _landmark(moves, times, since, state)
    return occupancy(data, moves.states, moves.source, moves.target, moves.over, times, by, start)


def occupancy(
    data: EventData,
    states: Sequence[str],
    source: np.ndarray,
    target: np.ndarray,
    over: np.ndarray,
    times: Any,
    by: str | None,
    start: Landmark,
) -> xr.Dataset:
    """Compute `aalen_johansen`, given each row's state, the next, and whether it is `over`."""
    # Each event is replaced by the state that it leads to.
    rows = replace(data.rows, state=source, event=np.where(target == source, NO_EVENT, target))
    rows, n, size = rows[~over | changes(rows.subject)], len(data.subjects), len(states)

    def estimator(rows: Rows, times: np.ndarray) -> np.ndarray:
        moments = np.unique(rows.stop[rows.event != NO_EVENT])
        enter, leave = (np.searchsorted(moments, x, "right") for x in (rows.start, rows.stop))
        # A move is a moment, a source and a target.
        moved, shape = rows.event != NO_EVENT, (len(moments) + 1, size, size)
        keys = np.ravel_multi_index((leave[moved] - 1, rows.state[moved], rows.event[moved]), shape)
        keys, move, count = np.unique(keys, return_inverse=True, return_counts=True)
        moment, source, target = (np.array(x) for x in np.unravel_index(keys, shape))
        cells = [np.sort(rows.state * np.int64(shape[0]) + x) for x in (enter, leave)]
        came, went = (np.searchsorted(x, source * shape[0] + moment, "right") for x in cells)
        at_risk = np.maximum(came - went, 1)
        # In order of source, the moves that a row was at risk of are one run.
        order, rate = np.lexsort((moment, source)), count / at_risk
        low, high = (
            np.searchsorted(
                (source * shape[0] + moment)[order], rows.state * np.int64(shape[0]) + x
            )
            for x in (enter, leave)
        )
        had = sparse.csr_array((np.ones(len(move)), (rows.subject[moved], move)), (n, len(keys)))
        ends = np.repeat([1.0, -1.0], len(rows)), (np.tile(rows.subject, 2), np.append(high, low))
        risked = sparse.csr_array(ends, (n, len(keys) + 1))
        present = (
            (rows.start < moments[0]) & (moments[0] <= rows.stop)
            if len(moments)
            else changes(rows.subject)
        )
        began = np.eye(size)[rows.state[present]]
        before, result = (
            _forwards(began.mean(0), moment, source, target, rate),
            np.zeros((2, size, len(times))),
        )
        share = (before[np.arange(len(keys)), source] / at_risk)[:, None]
        for t, last in enumerate(np.searchsorted(moments[moment], times, "right")):
            weight, expected = np.zeros((len(keys), size)), np.zeros((len(keys) + 1, size))
            weight[:last], after = _backwards(
                size, *(x[:last] for x in (moment, source, target, rate))
            )
            weight *= share
            np.cumsum((weight * rate[:, None])[order], 0, out=expected[1:])
            influence = had @ weight - risked @ expected
            influence[rows.subject[present]] += (began - began.mean(0)) @ after / len(began)
            result[:, :, t] = before[last], np.linalg.norm(influence, axis=0)
        return result

    return _by_group(data, rows, times, by, {"state": states}, estimator, start)
