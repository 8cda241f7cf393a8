"""The ways in which a subject may stand where that was not seen, each with its chance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from pymc_recurrent.data import EventData
from pymc_recurrent.data.rows import changes
from pymc_recurrent.graph.expressions import UNCOMPILED, substitute
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.windows import as_windows, possible_first_states
from pymc_recurrent.simulation.arrays import Output

type Values = Sequence[np.ndarray]


def evaluator(specification: Specification, outputs: list[Any], mode: Any = None) -> Callable:
    """Make the function from a draw's values to some outputs. It remembers its latest result."""
    # An input is longer than it was in the fit where effects are drawn for new labels.
    inputs = [pt.tensor(dtype=x.dtype, shape=(None,) * x.ndim) for x in specification.inputs]
    outputs = substitute(outputs, dict(zip(specification.inputs, inputs, strict=True)))
    function = pytensor.function(inputs, outputs, mode, on_unused_input="ignore")
    latest: list[Any] = [None, None]

    @np.errstate(all="ignore")
    def evaluate(values: Values) -> Any:
        if values is not latest[0]:
            latest[:] = values, function(*values)
        return latest[1]

    return evaluate


@dataclass(frozen=True, eq=False)
class Branches:
    """Records that each stand for a subject, who is their `owner`. They are in that order.

    Attributes
    ----------
    owner : ndarray of int
    weights : callable
        From a draw's values to each one's chance.
    frailty : callable, optional
        From a draw's values to nodes of log u and their weights, both by branch and node. Without
        it, each branch's own record gives the law of its frailty.
    exposures : callable, optional
        From a draw's values to the exposures that those records may have. See `Inference`.
    """

    owner: np.ndarray
    weights: Callable[[Values], np.ndarray]
    frailty: Callable[[Values], Sequence[np.ndarray]] | None = None
    exposures: Callable[[Values], Sequence[np.ndarray]] | None = None

    def only(self, kept: np.ndarray, into: np.ndarray | None = None) -> Self:
        """Keep some. With `into`, each branch's chance goes to that position among them."""
        frailty, weights, exposures = self.frailty, self.weights, self.exposures
        position = np.full(len(self.owner), -1)
        position[kept] = np.arange(len(kept))

        def of_kept(branch: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
            return [own[position[branch] >= 0] for own in (position[branch], *others)]

        return type(self)(
            np.cumsum(changes(self.owner[kept])) - 1,
            lambda x: weights(x)[kept] if into is None else np.bincount(into, weights(x)),
            None if frailty is None else lambda x: [own[kept] for own in frailty(x)],
            None if exposures is None else lambda x: of_kept(*exposures(x)),
        )

    def chances(self, values: Values) -> np.ndarray:
        """Give the `weights`, or refuse values that leave a subject with none."""
        chances = self.weights(values)
        if not np.allclose(np.bincount(self.owner, chances), 1, 0, 1e-4):
            raise ValueError(
                "At one draw, a subject's record is impossible or a parameter is invalid, so its "
                "unseen state has no chances. Those in initial must add up to 1."
            )
        return chances

    def choose(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Draw one branch of each subject."""
        with np.errstate(divide="ignore"):
            score = np.log(np.maximum(self.chances(values), 0)) + rng.gumbel(size=len(self.owner))
        return np.lexsort((-score, self.owner))[changes(self.owner)]

    def draw_logs(self, values: Values, rng: np.random.Generator, replicates: int) -> np.ndarray:
        """Draw log u among the nodes, by branch and replicate."""
        assert self.frailty is not None
        log_u, weight = self.frailty(values)
        below = np.nan_to_num(weight).cumsum(1)
        point = rng.random((len(below), replicates)) * below[:, -1:]
        node = sum((point > column[:, None] for column in below.T[:-1]), np.zeros(point.shape, int))
        return np.take_along_axis(log_u, node, 1)

    def draw_exposures(self, values: Values, rng: np.random.Generator, replicates: int) -> list:
        """Draw the exposure for each power of the frailty, for the replicates of each branch."""
        assert self.exposures is not None
        branch, chance, *exposures = self.exposures(values)
        order = np.argsort(branch, kind="stable")
        below = np.nan_to_num(chance[order]).cumsum()
        last = np.bincount(branch).cumsum()[:, None] - 1
        floor = np.append(0.0, below[last[:-1]])[:, None]
        point = floor + rng.random((len(last), replicates)) * (below[last] - floor)
        chosen = order[np.minimum(np.searchsorted(below, point, "right"), last)].ravel()
        return [own[chosen] for own in exposures]

    def mean(self, values: Values, answer: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Average an answer for each branch within groups of subjects."""
        own, chances = group[self.owner], self.chances(values)
        shares = sparse.csr_array((chances / np.bincount(group)[own], (own, np.arange(len(own)))))
        shares.eliminate_zeros()
        return (shares @ answer.reshape(len(own), -1)).reshape(-1, *answer.shape[1:])


def of_chosen(out: Output, chosen: np.ndarray) -> Output:
    """Keep what was simulated for one branch of each subject."""
    kept = np.isin(out.path, chosen)
    return out._replace(
        time=out.time[kept],
        event=out.event[kept],
        path=np.searchsorted(chosen, out.path[kept]).astype(np.int32),
        counts=out.counts[chosen],
        exploded=out.exploded[chosen],
    )


def first_branches(
    specification: Specification, data: EventData, chances_of: Callable
) -> tuple[EventData, Branches]:
    """Give each subject's windows once for each state to which ``initial`` gives a chance.

    `chances_of` is `first_chances` or `chances_at_entry`.
    """
    states, n = possible_first_states(specification.structure), len(data.subjects)
    owner, state = np.repeat(np.arange(n), len(states)), np.tile(states, n)
    chances = evaluator(specification, [chances_of(specification, data)[owner, state]], UNCOMPILED)
    windows = as_windows(specification.structure, data.take(owner), state)
    return windows, Branches(owner, lambda values: chances(values)[0])
