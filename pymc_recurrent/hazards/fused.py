"""Connect hazard families to the fused kernel.

Each route takes a family's compiled steps from `kernels`, computes the two data columns that they
read, and builds the kernel's symbolic twin from the family's own formulas.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.hazards.base import Groups, Hazard, Span
from pymc_recurrent.kernels import gompertz, log_scale, weibull
from pymc_recurrent.ops.spell_sums import FusedFormula

type Sums = tuple[TensorVariable, TensorVariable]
"""Each group's scaled integral and summed log hazard, as `Hazard.grouped` returns them."""


@dataclass(frozen=True)
class Twin:
    """A `FusedFormula.body` from a family's formulas. Equal twins let PyTensor merge their Ops.

    Attributes
    ----------
    family : type
    names : tuple of str
        The parameters that the kernel knows as p and q.
    score : function
        From a hazard of that family and the columns x and y, it builds the values of a spell.
    """

    family: type[Hazard]
    names: tuple[str, str]
    score: Callable[[Hazard, Any, Any], list[Any]]

    def __call__(self, x: Any, y: Any, p: Any, q: Any) -> list[Any]:
        return self.score(self.family._bare(**dict(zip(self.names, (p, q), strict=True))), x, y)


def _score_fresh_weibull(hazard: Hazard, log_stop: Any, _: Any) -> list[Any]:
    return [hazard.integral(Span.from_zero(pt.exp(log_stop)))]


def _score_weibull(hazard: Hazard, log_stop: Any, log_ratio: Any) -> list[Any]:
    safe_ratio = pt.switch(log_ratio < weibull.FRESH, log_ratio, 1.0)
    span = Span(None, pt.exp(log_stop), None, safe_ratio, fresh=log_ratio >= weibull.FRESH)
    return [hazard.integral(span)]


def weibull_formula(family: type[Hazard], aged: bool) -> FusedFormula:
    """Give the Weibull's kernel. Unless `aged`, it takes only spells that start at age 0."""
    spell = weibull.spell if aged else weibull.fresh_spell
    twin = Twin(family, ("shape", "log_scale"), _score_weibull if aged else _score_fresh_weibull)
    return FusedFormula(weibull.prepare, spell, weibull.finish, twin)


def weibull_sums(family: type[Hazard], hazard: Hazard, groups: Groups) -> Sums:
    """Run the Weibull's kernel, on the columns log(stop) and log(stop / start)."""
    log_stop, aged = np.log(groups.age_out), groups.age_in > 0
    log_ratio = aged  # Where no spell is aged the column is not read, and this one is the smallest.
    if aged.any():
        log_ratio = np.full(len(aged), weibull.FRESH)
        log_ratio[aged] = np.log1p(groups.width[aged] / groups.age_in[aged])
    formula = weibull_formula(family, bool(aged.any()))
    (integral,) = groups.fuse(formula, hazard["shape"], hazard["log_scale"], log_stop, log_ratio)
    return integral, groups.linear_log_hazard(hazard, log_stop, pt.exp)


def _score_gompertz(hazard: Hazard, start: Any, width: Any) -> list[Any]:
    return [hazard.integral(Span(start, start + width, width, None, None))]


def gompertz_sums(family: type[Hazard], hazard: Hazard, groups: Groups) -> Sums:
    """Run the Gompertz's kernel, on the columns start and width."""
    spell, finish = gompertz.fresh_spell, gompertz.fresh_finish
    if groups.age_in.any():
        spell, finish = gompertz.spell, gompertz.finish
    twin = Twin(family, ("shape", "log_rate"), _score_gompertz)
    formula = FusedFormula(gompertz.prepare, spell, finish, twin)
    columns = groups.age_in, groups.width
    (integral,) = groups.fuse(formula, hazard["shape"], hazard["log_rate"], *columns)
    return integral, groups.linear_log_hazard(hazard, groups.age_out, pt.as_tensor_variable)


def _score_log_scale(hazard: Hazard, log_age: Any, fired: Any) -> list[Any]:
    age = pt.exp(log_age)
    return [hazard.integral(Span.from_zero(age)), pt.switch(fired, hazard.log_hazard(age), 0.0)]


def log_scale_sums(spell: Any, hazard: Hazard, groups: Groups) -> Sums:
    """Run the kernel of `kernels.log_scale` with a family's `spell` step, on spells from age 0."""
    twin = Twin(type(hazard), ("shape", "log_scale"), _score_log_scale)
    formula = FusedFormula(log_scale.prepare, spell, log_scale.finish, twin, with_events=True)
    columns = np.log(groups.age_out), groups.fired
    integral, log_hazard = groups.fuse(formula, hazard["shape"], hazard["log_scale"], *columns)
    return integral, log_hazard
