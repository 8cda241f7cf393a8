"""Use a PyMC distribution where a hazard is expected."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import LogTransform
from pytensor.graph import Constant, Variable, ancestors
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from pymc_recurrent.expressions import UNCOMPILED, substitute
from pymc_recurrent.hazards.base import Hazard
from pymc_recurrent.hazards.custom import Custom
from pymc_recurrent.hazards.exponential import Exponential
from pymc_recurrent.hazards.gamma import Gamma
from pymc_recurrent.hazards.generalized_gamma import GeneralizedGamma
from pymc_recurrent.hazards.log_normal import LogNormal
from pymc_recurrent.hazards.weibull import Weibull

KNOWN: dict[Any, Callable[..., Hazard]] = {
    pm.Exponential: lambda scale: Exponential(scale=scale),
    pm.Weibull: Weibull,
    pm.Gamma: lambda shape, scale: Gamma(shape, 1 / scale),
    pm.LogNormal: LogNormal,
    pm.InverseGamma: lambda a, b: GeneralizedGamma(pt.log(b / a), a**-0.5, -(a**-0.5)),
    pm.HalfNormal: lambda _, sigma: GeneralizedGamma(pt.log(sigma), math.sqrt(0.5), math.sqrt(2)),
}


def as_hazard(hazard: Any) -> Hazard:
    """Return a hazard as it is, and turn ``pm.Family.dist(...)`` into one."""
    if isinstance(hazard, Hazard):
        return hazard
    op = hazard.owner.op if isinstance(hazard, Variable) and hazard.owner else None
    if op is None or not hasattr(op, "ndim_supp") or hazard.name is not None:
        raise TypeError(
            f"Expected a hazard such as pr.Weibull(shape, scale) or pm.Weibull.dist(alpha, beta), "
            f"not {hazard!r}. For a constant hazard, write pr.Exponential(rate=...)."
        )
    if hazard.ndim:
        raise ValueError(
            "A distribution used as a hazard must be scalar. "
            "For a value per subject, write its parameter as u[pr.index('subject')]."
        )
    for family, convert in KNOWN.items():
        if isinstance(op, family):
            return convert(*(p.astype("float64") for p in op.dist_params(hazard.owner)))
    name = getattr(op, "_print_name", [op])[0]
    try:
        if not _is_positive(hazard):
            raise ValueError(f"{name} is not a continuous distribution of positive times.")
        custom = Custom(
            lambda age: _unchecked(pm.logp(hazard, age) - pm.logccdf(hazard, age)),
            lambda age: _unchecked(-pm.logccdf(hazard, age)),
        )
    except NotImplementedError:
        raise ValueError(
            f"PyMC has no log CDF for {name}. Write its hazard with pr.Custom."
        ) from None
    custom._spelling = f"pm.{name}"
    return custom


def _is_positive(distribution: TensorVariable) -> bool:
    if not distribution.dtype.startswith("float"):
        return False
    op = distribution.owner.op
    if isinstance(op, pm.Pareto) or isinstance(_default_transform(op, distribution), LogTransform):
        return True
    # Truncated, mixed and custom distributions: ask the CDF, with 1 for each unknown parameter.
    below = _unchecked(pm.logcdf(distribution, -1e-300))
    unknown = [x for x in ancestors([below]) if _is_unknown(x)]
    ones = {x: pt.ones([size or 1 for size in x.type.shape], x.dtype) for x in unknown}
    return not substitute([below], ones)[0].eval(mode=UNCOMPILED) > -np.inf


def _is_unknown(x: Variable) -> bool:
    if not isinstance(x, TensorVariable) or isinstance(x, Constant):
        return False
    return x.owner is None or not x.owner.inputs or hasattr(x.owner.op, "ndim_supp")


def _unchecked(expression: TensorVariable) -> TensorVariable:
    """Turn parameter checks, which raise on numba and vanish on JAX, into NaN."""
    for node in toposort([expression]):
        if isinstance(node.op, CheckAndRaise):
            value, *conditions = node.inputs
            valid = pt.all([pt.as_tensor_variable(condition) for condition in conditions])
            guarded = pt.switch(valid, value, np.nan)
            return _unchecked(substitute([expression], {node.outputs[0]: guarded})[0])
    return expression
