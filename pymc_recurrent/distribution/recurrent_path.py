"""The distribution of all subjects' paths."""

from functools import partial
from types import MethodType
from typing import Any, NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Distribution, SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import _change_dist_size
from pymc.logprob.abstract import _logprob
from pymc.printing import str_for_dist
from pymc.pytensorf import constant_fold
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import EventData
from pymc_recurrent.data.cutting import refuse_to_fit_a_biased_cut
from pymc_recurrent.distribution.law import PathLaw
from pymc_recurrent.distribution.simulate_op import simulated
from pymc_recurrent.observation import observe
from pymc_recurrent.priors import completed
from pymc_recurrent.processes import Process
from pymc_recurrent.processes.specification import specify


class PathRV(SymbolicRandomVariable):
    """Its inputs are a generator and the model's variables. All that is fixed is in its `law`."""

    name = "recurrent_path"
    _print_name = ("RecurrentPath", "\\operatorname{RecurrentPath}")
    default_output = 1
    law: PathLaw

    def dist_params(self, node: Apply) -> tuple[Variable, ...]:
        return tuple(node.inputs[1:])

    def rng_params(self, node: Apply) -> tuple[Variable, ...]:
        return (node.inputs[0],)

    def update(self, node: Apply) -> dict[Variable, Variable]:
        return {node.inputs[0]: node.outputs[0]}


class RecurrentPath(Distribution):
    """The distribution of each subject's events, on the windows and covariates of some data.

    Its log density has one term for each subject. Read its draws with `counts` and `paths`: the
    raw array is packed, and means nothing to ArviZ's plots.

    Parameters
    ----------
    name : str
    process : Process
        Its formulas, and the parameters that it leaves out, become variables of the model now. A
        second path of the same process and events shares them.
    observed : EventData, optional
    data : EventData, optional
        In place of `observed`: the windows of a path that is only to be simulated.
    max_events : int, optional
        How many event times one draw can hold, over all subjects. Each takes 8 bytes in every
        draw. A draw with more keeps only its counts. The default is 2,000, plus one for each
        subject and 1.5 for each event in the data, or 32 for each subject if there are no events.
        The limit is 50,000,000.

    Examples
    --------
    >>> data = pr.EventData.from_times([2, 5.5, 9], end=10)
    >>> with pm.Model() as model:
    ...     rate = pm.Exponential("rate", 1)
    ...     path = pr.RecurrentPath("path", pr.GapTime(pr.Exponential(rate=rate)), observed=data)
    """

    rv_type = PathRV

    def __new__(
        cls,
        name: str,
        process: Process,
        observed: EventData | None = None,
        max_events: int | None = None,
        *,
        data: EventData | None = None,
    ) -> TensorVariable:
        if not isinstance(name, str):
            raise TypeError("RecurrentPath takes a name first, and then the process.")
        windows = data if observed is None else observed
        if windows is None or (observed is not None and data is not None):
            raise TypeError("Give either observed=, or data= for a path that is only simulated.")
        if isinstance(observed, EventData):
            refuse_to_fit_a_biased_cut(observed)
        model = pm.modelcontext(None)
        path = cls.dist(
            completed(process, windows, name, observed is not None), windows, max_events
        )
        law, value = path.owner.op.law, None
        if observed is not None:
            # Built now, so that impossible data fail on this line.
            _ = law.observation.loglikelihood
            value = pt.constant(law.encode(observed))
        subjects, full_name = tuple(law.data.subjects.tolist()), model.name_for(name)
        own = (
            "subject"
            if model.coords.get("subject", subjects) == subjects
            else f"{full_name}_subject"
        )
        slots = law.observation.labels
        model.add_coords({own: subjects, f"{full_name}_slot": slots})
        path = model.register_rv(path, name, observed=value, dims=(own, f"{full_name}_slot"))
        path.str_repr = MethodType(str_for_dist, path)
        path._repr_latex_ = MethodType(partial(str_for_dist, formatting="latex"), path)
        return path

    @classmethod
    def dist(
        cls, process: Process, data: EventData, max_events: int | None = None
    ) -> TensorVariable:
        """Make the distribution outside a model, for ``pm.draw`` and ``pm.logp``.

        Examples
        --------
        >>> windows = pr.EventData.from_times([], end=10)
        >>> path = pr.RecurrentPath.dist(pr.GapTime(pr.Weibull(2, 4)), data=windows)
        """
        specification, values = specify(completed(process, data, "path", False), data)
        observation = observe(specification, data, max_events)
        observation.check_design()
        model = pm.Model.get_context(error_if_none=False)
        law = PathLaw(observation, {} if model is None else dict(model.coords))
        rng = pt.random.shared_rng(seed=None)
        inner_rng, inputs = rng.type(), [value.type() for value in values]
        # Two small words, since JAX has no 64-bit integers in single precision.
        next_rng, seed = pt.random.integers(
            0, 2**31 - 1, size=2, rng=inner_rng, return_next_rng=True
        )
        op = PathRV([inner_rng, *inputs], [next_rng, simulated(law, seed, inputs)], ndim_supp=1)
        op.law = law
        return op(rng, *values)


def _refuse_to_sample(*_: Any) -> NoReturn:
    raise NotImplementedError(
        "MCMC cannot sample an unobserved RecurrentPath, because the number of events is unknown. "
        "Give it observed=data, or add it to the model after pm.sample and draw it with "
        "pm.sample_posterior_predictive. For pm.logp, make a value with pr.as_value."
    )


_support_point.register(PathRV, _refuse_to_sample)


@_change_dist_size.register(PathRV)
def _refuse_to_resize(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(
        "A RecurrentPath cannot be resized, or be a component of pm.Mixture, because its subjects "
        "share one array. To fit a mixture of processes over subjects, write\n"
        "    logp = pt.stack([pr.path_loglikelihood(p, data) for p in processes], axis=1)\n"
        '    pm.Potential("paths", pt.logsumexp(pt.log(w) + logp, axis=1))'
    )


@_logprob.register(PathRV)
def _path_logprob(op: PathRV, values: Any, rng: Any, *inputs: Any, **kwargs: Any) -> TensorVariable:
    (value,) = values
    if not isinstance(value, Constant):
        (value,) = constant_fold([value], raise_not_constant=False)
    if isinstance(value, Variable) and not isinstance(value, Constant):
        _refuse_to_sample()
    array = value.data if isinstance(value, Constant) else value
    return op.law.specification.at(op.law.loglikelihood(array), inputs)


def law_of(path: Any) -> PathLaw:
    """Find the fixed part of a `RecurrentPath`."""
    op = getattr(getattr(path, "owner", None), "op", None)
    if not isinstance(op, PathRV):
        raise TypeError(f"Expected a RecurrentPath, not {path!r}.")
    return op.law


def as_value(path: TensorVariable, data: EventData) -> np.ndarray:
    """Pack other events on the same windows and covariates, for ``pm.logp`` or ``pm.observe``.

    Parameters
    ----------
    path : RecurrentPath
    data : EventData

    Examples
    --------
    >>> windows = pr.EventData.from_times([], end=10)
    >>> path = pr.RecurrentPath.dist(pr.GapTime(pr.Weibull(2, 4)), data=windows)
    >>> value = pr.as_value(path, pr.EventData.from_times([2, 5, 9], end=10))
    >>> pm.logp(path, value).eval().round(6)
    array([-4.935271])
    """
    return law_of(path).encode(data)


def as_data(path: TensorVariable, value: Any) -> EventData:
    """Unpack one draw of a path, from ``pm.draw`` or a predictive group.

    Parameters
    ----------
    path : RecurrentPath
    value : array

    Examples
    --------
    >>> windows = pr.EventData.from_times([], end=10)
    >>> path = pr.RecurrentPath.dist(pr.GapTime(pr.Weibull(2, 4)), data=windows)
    >>> float(pr.as_data(path, pm.draw(path)).to_frame()["stop"].max())
    10.0
    """
    return law_of(path).decode(np.asarray(value))
