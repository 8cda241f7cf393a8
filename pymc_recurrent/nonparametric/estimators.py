"""The Nelson-Aalen and Aalen-Johansen estimators."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numba
import numpy as np
import xarray as xr

from pymc_recurrent.data import EventData
from pymc_recurrent.data.moves import (
    Moves,
    moves_of,
    refuse_events_after_the_end,
    refuse_unknown_targets,
)
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.times import as_since, as_times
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


@numba.njit(cache=True)
def _products(steps: np.ndarray) -> np.ndarray:
    """Give the product of the matrices from each position on, and the identity after the last."""
    size = steps.shape[1]
    result = np.zeros((len(steps) + 1, size, size))
    result[-1] = np.eye(size)
    for s in range(len(steps) - 1, -1, -1):
        for i, j, k in np.ndindex(size, size, size):
            result[s, i, k] += steps[s, i, j] * result[s + 1, j, k]
    return result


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
        risks = [_RiskSet(rows[rows.state == state], moments) for state in range(size)]
        moves = [
            (j, k) for j in range(size) for k in np.unique(risks[j].rows.event) if k != NO_EVENT
        ]
        steps = np.tile(np.eye(size), (len(moments), 1, 1))
        for j, k in moves:
            steps[:, j, k] = rate = risks[j].rate(risks[j].rows.event == k)
            steps[:, j, j] -= rate
        present = (
            (rows.start < moments[0]) & (moments[0] <= rows.stop)
            if len(moments)
            else changes(rows.subject)
        )
        began = np.eye(size)[rows.state[present]]
        # Transposed and reversed, the same products run forwards.
        before = _products(steps[::-1].transpose(0, 2, 1).copy())[::-1] @ began.mean(0)
        result = np.zeros((2, size, len(times)))
        for t, last in enumerate(np.searchsorted(moments, times, "right")):
            after, influence = _products(steps[:last]), np.zeros((n, size))
            influence[rows.subject[present]] = (began - began.mean(0)) @ after[0] / len(began)
            for j, k in moves:
                weight = np.zeros((len(moments), size))
                weight[:last] = before[:last, j, None] * (after[1:, k] - after[1:, j])
                for state in range(size):
                    influence[:, state] += risks[j].influence(
                        risks[j].rows.event == k, weight[:, state], n
                    )
            result[:, :, t] = before[last], np.linalg.norm(influence, axis=0)
        return result

    return _by_group(data, rows, times, by, {"state": states}, estimator, start)
