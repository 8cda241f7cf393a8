"""Use a PyMC distribution where a hazard is expected."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph import Constant, Variable, ancestors
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.arithmetic import is_random
from pymc_recurrent.graph.backends import printed_name
from pymc_recurrent.graph.expressions import (
    UNCOMPILED,
    double_precision,
    scalar_op,
    substitute,
    unshuffled,
)
from pymc_recurrent.graph.terms import AGE
from pymc_recurrent.graph.unknowns import known_shape, uncloned
from pymc_recurrent.hazards import tails
from pymc_recurrent.hazards.base import Hazard
from pymc_recurrent.hazards.consistency import curves_of, disagreement
from pymc_recurrent.hazards.custom import Custom
from pymc_recurrent.hazards.exponential import Exponential
from pymc_recurrent.hazards.gamma import Gamma
from pymc_recurrent.hazards.generalized_gamma import GeneralizedGamma
from pymc_recurrent.hazards.log_normal import LogNormal
from pymc_recurrent.hazards.tails import Law
from pymc_recurrent.hazards.weibull import Weibull

KNOWN: dict[Any, Callable[..., Hazard]] = {
    pm.Exponential: lambda scale: Exponential(scale=scale),
    pm.Weibull: Weibull,
    pm.Gamma: lambda shape, scale: Gamma(shape, 1 / scale),
    pm.LogNormal: LogNormal,
    pm.InverseGamma: lambda a, b: GeneralizedGamma(pt.log(b / a), a**-0.5, -(a**-0.5)),
    pm.HalfNormal: lambda _, sigma: GeneralizedGamma(pt.log(sigma), math.sqrt(0.5), math.sqrt(2)),
}
LAWS: dict[Any, Callable[..., Law]] = {
    pm.Normal: tails.normal,
    pm.Wald: tails.wald,
    pm.HalfCauchy: tails.half_cauchy,
    pm.Pareto: tails.pareto,
    pm.TruncatedNormal: lambda mu, sigma, *ends: _truncated(tails.normal(mu, sigma), *ends),
}


class _Distribution(Custom):
    """The hazard of a distribution that no built-in family matches, from its density and tails."""

    def __init__(self, law: Law, name: str) -> None:
        density, _, above = law(AGE.variable())
        ended = above <= -np.inf
        super().__init__(lambda _: pt.switch(ended, np.inf, density - above), lambda _: -above)
        self._spelling = f"pm.{name}"

    def _check(self) -> None:
        """Skip the consistency check, which `_asked_of_pymc` has made on any user's formulas."""


@double_precision()
def as_hazard(hazard: Any) -> Hazard:
    """Return a hazard as it is, and turn ``pm.Family.dist(...)`` into one."""
    if isinstance(hazard, Hazard):
        return hazard
    if isinstance(hazard, type) and issubclass(hazard, Hazard):
        raise TypeError(f"Call the family to make a hazard, as in pr.{hazard.__name__}().")
    if not isinstance(hazard, Variable) or not is_random(hazard) or hazard.name is not None:
        raise TypeError(
            f"Expected a hazard such as pr.Weibull(shape, scale) or pm.Weibull.dist(alpha, beta), "
            f"not {hazard!r}. For a constant hazard, write pr.Exponential(rate=...)."
        )
    if hazard.ndim:
        raise ValueError(
            "A distribution used as a hazard must be scalar. "
            "For a value per subject, write its parameter as u[pr.index('subject')]."
        )
    if family := _built(KNOWN, _opened(hazard), ()):
        return family
    name, law = _name(hazard), _law(hazard, ())
    # A guess may put an unknown lower bound below 0, so accept if any guess has no mass below 0.
    below = [f(np.zeros(1))[0] for f in curves_of([law(AGE.variable()).below])]
    if not np.isneginf(below).any() and np.isfinite(below).any():
        raise ValueError(
            f"{name} is not a continuous distribution of positive times. "
            "Truncate it, or each part of a mixture, as in pm.Truncated.dist(part, lower=0)."
        )
    return _Distribution(law, name)


def _name(distribution: TensorVariable) -> str:
    return printed_name(distribution.owner.op)


def _picked(x: Any, at: Sequence[int], core: int = 0) -> TensorVariable:
    """Take the parameter at index `at` of a batch of distributions, such as a mixture's parts."""
    batch = x.type.broadcastable[: x.ndim - core]
    if not core and not unshuffled(x).ndim:
        return unshuffled(x).astype("float64")
    index = [0 if one else i for one, i in zip(batch, at[len(at) - len(batch) :], strict=True)]
    return (x[tuple(index)] if index else x).astype("float64")


def _built(table: dict[Any, Callable], x: TensorVariable, at: Sequence[int]) -> Any:
    for family, build in table.items():
        if isinstance(x.owner.op, family):
            return build(*(_picked(p, at) for p in x.owner.op.dist_params(x.owner)))
    return None


def _truncated(base: Law, *ends: Any) -> Law:
    def is_open(end: Any) -> bool:
        fixed = all(
            x.owner.inputs if x.owner else isinstance(x, Constant) for x in ancestors([end])
        )
        return fixed and bool(np.isinf(end.eval(mode=UNCOMPILED)))

    return tails.truncated(base, *(None if is_open(end) else end for end in ends))


def _opened(x: TensorVariable) -> TensorVariable:
    """Give the graph that defines a ``CustomDist(dist=...)``, on its own arguments."""
    op = x.owner.op
    if not isinstance(op, CustomSymbolicDistRV) or not op.inline_logprob:
        return x
    return _opened(uncloned([op.fgraph.bind(x.owner.inputs)[x.index]], strict=False)[0])


def _law(distribution: TensorVariable, at: tuple[int, ...], given: frozenset = frozenset()) -> Law:
    """Build a distribution's law from those of its parts. The `given` variables are parameters."""
    x = _opened(distribution)
    if x is not distribution:
        given |= frozenset(ancestors(distribution.owner.inputs))
    op, inputs = x.owner.op, x.owner.inputs
    if not x.dtype.startswith("float") or isinstance(op, CensoredRV) or "Hurdle" in _name(x):
        raise ValueError(f"{_name(x)} is not a continuous distribution of positive times.")
    if family := _built(KNOWN, x, at):
        return tails.of_hazard(family)
    if law := _built(LAWS, x, at):
        return law
    if isinstance(op, TruncatedRV):
        base = op.base_rv_op.make_node(*inputs[:-2]).default_output()
        return _truncated(_law(base, at, given), *(_picked(end, at) for end in inputs[-2:]))
    if isinstance(op, MixtureRV):
        _, weights, *parts = inputs
        if len(parts) > 1:
            laws = [_law(part, at, given) for part in parts]
        elif size := known_shape(weights)[-1] or known_shape(parts[0])[-1]:
            laws = [_law(parts[0], (*at, k), given) for k in range(size)]
        else:
            raise ValueError("The number of components is unknown. Give the weights a shape.")
        return tails.mixture([_picked(weights, at, 1)[k] for k in range(len(laws))], laws)
    return _transformed(x, at, given) or _asked_of_pymc(x, at, given)


def _is_drawn(x: Variable, given: frozenset) -> bool:
    """Tell whether a variable depends on a draw that is not one of the model's variables."""
    named = [y for y in ancestors([x]) if y.name and is_random(y)]
    known = given.union(named)
    return any(is_random(y) and y not in known for y in ancestors([x], blockers=known))


def _transformed(x: TensorVariable, at: tuple[int, ...], given: frozenset) -> Law | None:
    op, inputs = scalar_op(x), x.owner.inputs
    drawn = [y for y in inputs if _is_drawn(y, given)]
    if op is None or len(drawn) != 1:
        return None
    if isinstance(op, ps.Exp):
        return tails.exponentiated(_law(drawn[0], at, given))
    others = [_picked(y, at) for y in inputs if y is not drawn[0]]
    zero, one = pt.constant(np.float64(0)), pt.constant(np.float64(1))
    if isinstance(op, ps.Add):
        return tails.affine(_law(drawn[0], at, given), pt.add(*others), one)
    if isinstance(op, ps.Mul):
        return tails.affine(_law(drawn[0], at, given), zero, pt.mul(*others))
    if isinstance(op, ps.TrueDiv) and inputs[0] is drawn[0]:
        return tails.affine(_law(drawn[0], at, given), zero, 1 / others[0])
    return None


def _asked_of_pymc(x: TensorVariable, at: tuple[int, ...], given: frozenset) -> Law:
    """Build a law from PyMC's logp and logcdf.

    Placeholders stand for the parameters meanwhile, because PyMC would clone them.
    """
    graph = [x] if is_random(x) else [y for y in ancestors([x]) if _is_drawn(y, given)]
    inputs = {y for part in graph for y in part.owner.inputs if y not in graph}
    variables = [y for y in inputs if isinstance(y, TensorVariable) and not isinstance(y, Constant)]
    stand_ins = {y: y.type() for y in variables}
    (alone,), point = substitute([x], stand_ins), pt.dscalar()
    try:
        results = [ask(alone, point, warn_rvs=False) for ask in (pm.logp, pm.logcdf)]
    except NotImplementedError:
        results = []
    if not results or any(map(is_random, ancestors(results))):
        raise ValueError(f"PyMC has no log CDF for {_name(x)}. Write its hazard with pr.Custom.")
    restored = {new: old for old, new in stand_ins.items()}
    results = substitute([_picked(_unchecked(y), at) for y in results], restored)
    if isinstance(x.owner.op, CustomDistRV | CustomSymbolicDistRV):
        density, below = substitute(results, {point: AGE.variable()})
        if fault := disagreement(density, pt.exp(below)):
            raise ValueError(
                f"The logcdf of {_name(x)} does not match its logp: "
                f"{fault.replace('hazard', 'density')}. Correct one of them."
            )
    return tails.from_density(point, *results)


def _unchecked(expression: TensorVariable) -> TensorVariable:
    """Turn parameter checks, which raise on numba and vanish on JAX, into NaN."""
    for node in toposort([expression]):
        if isinstance(node.op, CheckAndRaise):
            value, *conditions = node.inputs
            valid = pt.all([pt.as_tensor_variable(condition) for condition in conditions])
            guarded = pt.switch(valid, value, np.nan)
            return _unchecked(substitute([expression], {node.outputs[0]: guarded})[0])
    return expression
