"""The default prior of each parameter. docs/formulas.md gives the reasons.

A hazard's prior is put on its shape, and on how many events it gives. Those two are nearly
independent given the data, and neither depends on the unit of time. The prior of a scale or a rate
is what they imply for it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent import hazards
from pymc_recurrent.clocks.age_kept import AgeKept
from pymc_recurrent.frailty import Frailty, GammaFrailty
from pymc_recurrent.graph.terms import Term, terms_in
from pymc_recurrent.hazards.basis import BasisHazard
from pymc_recurrent.memory import Excitation, VirtualAge
from pymc_recurrent.priors import scaled
from pymc_recurrent.priors.scaled import TAILS
from pymc_recurrent.priors.typical import Typical
from pymc_recurrent.priors.variables import Variables
from pymc_recurrent.processes import CountDependent

LEVEL_SD = 1.5
"""The scale of the prior of the log of a hazard's level."""
SPREAD_MU, SPREAD_SIGMA = -0.9, 1.3
"""The Gumbel prior of the log of a Weibull's shape, which is 1 over the spread of log times."""


class Defaults:
    """Makes the variables for some blanks of one object, and passes over its other parameters.

    Attributes
    ----------
    made : dict
        By blank.
    """

    def __init__(self, blanks: list[Term], variables: Variables) -> None:
        self._blanks, self.variables = {blank.label.name: blank for blank in blanks}, variables
        self._given = blanks[0].label.given
        self.made: dict[Term, TensorVariable] = {}

    @property
    def wanted(self) -> list[str]:
        """The parameters that were left out."""
        return sorted(self._blanks)

    def wants(self, name: str) -> bool:
        """Tell whether a parameter was left out."""
        return name in self._blanks

    def put(self, name: str, value: TensorVariable) -> TensorVariable:
        """Fill a blank."""
        self.made[self._blanks[name]] = value.astype("float64")
        return value

    def _parameter(self, name: str, prior: TensorVariable, median: Any, **options: Any) -> Any:
        if self.wants(name):
            return self.put(name, self.variables.random(name, prior, **options))
        # Another's prior may depend on this one, but not on a subject's covariates.
        return median if terms_in([self._given[name]]) else self._given[name]

    def real(self, name: str, mu: Any, sigma: Any) -> Any:
        """Give a parameter, with a Student's t prior if it was left out."""
        return self._parameter(name, scaled.StudentT7.rv_op(mu, sigma), mu)

    def positive(self, name: str, mu: Any, sigma: Any, **options: Any) -> Any:
        """Give a positive parameter, with that prior on its log if it was left out."""
        return self._parameter(name, scaled.LogStudentT7.rv_op(mu, sigma), pt.exp(mu), **options)

    def spread(self, name: str, power: float, unit: Any = 1.0) -> Any:
        """Give a parameter that is, in some `unit`, that `power` of the spread of log times."""
        prior = scaled.LogGumbel.rv_op(pt.log(unit) - power * SPREAD_MU, -power * SPREAD_SIGMA)
        return self._parameter(name, prior, unit)


def _exponential(make: Defaults, data: Typical) -> None:
    make.positive("rate", data.log_rate, LEVEL_SD)


def _weibull(make: Defaults, data: Typical) -> None:
    shape = make.spread("shape", -1)
    make.positive("scale", data.log_weibull_scale(shape), LEVEL_SD / shape)


def _log_logistic(make: Defaults, data: Typical) -> None:
    shape = make.spread("shape", -1)
    make.positive("scale", data.log_age - data.log_exposure / shape, LEVEL_SD / shape)


def _log_normal(make: Defaults, data: Typical) -> None:
    sigma = make.spread("sigma", 1)
    # A probit is about half of a log odds.
    make.real("mu", data.log_age - sigma * data.log_exposure / 2, LEVEL_SD * sigma)


def _gamma(make: Defaults, data: Typical) -> None:
    shape = make.spread("shape", -1.5)
    # Roughly the spread of log time, over that of an exponential time.
    spread = pt.sqrt((1 + shape) / 2) / shape
    centre = pt.log(shape) - data.log_mean_age + spread * (data.log_rate + data.log_mean_age)
    # However small the shape, times that are seen whole bound the rate sharply from above.
    information = data.events / len(data.ends) / 4
    make.positive("rate", centre, LEVEL_SD * spread, information=information)


def _generalized_gamma(make: Defaults, data: Typical) -> None:
    q = make.real("q", 0.5, 0.6)
    # As q changes, these keep the spread and the place of the earlier times roughly as they are.
    widening = pt.sqrt(1 + pt.square(q) / 4) * pt.exp((q - 0.5) / 3)
    spread = make.spread("sigma", 1, 1 / widening) * widening
    centre = data.log_age + spread * (q / 4 - data.log_exposure / 2)
    make.real("mu", centre, LEVEL_SD * spread)


def _gompertz(make: Defaults, data: Typical) -> None:
    shape = make.real("shape", 0.0, LEVEL_SD / data.sd_age)
    make.positive("rate", data.log_gompertz_rate(shape), LEVEL_SD)


def _count_dependent(make: Defaults, data: Typical) -> None:
    centre = data.log_rate - np.log1p(data.count)
    make.positive("alpha", centre, LEVEL_SD)
    make.positive("beta", centre - 1, LEVEL_SD)


def _excitation(make: Defaults, data: Typical) -> None:
    decay = make.positive("decay", -data.log_age, LEVEL_SD)
    if make.wants("jump"):
        branching = make.variables.random("branching", pm.HalfNormal.dist(data.per_trigger / 2))
        make.put("jump", make.variables.derived("jump", branching * decay))


def _virtual_age(make: Defaults, data: Typical) -> None:
    make.put("q", make.variables.random("repair_q", pm.Beta.dist(1, 1)))


def _age_kept(make: Defaults, data: Typical) -> None:
    for name in make.wanted:
        make.put(name, make.variables.random(f"kept_{name}", pm.Beta.dist(1, 1)))


PRIORS: dict[type, tuple[Callable[[Defaults, Typical], None], set[str]]] = {
    hazards.Exponential: (_exponential, {"rate"}),
    hazards.Weibull: (_weibull, {"scale"}),
    hazards.LogLogistic: (_log_logistic, {"scale"}),
    hazards.LogNormal: (_log_normal, {"mu"}),
    hazards.Gamma: (_gamma, {"rate"}),
    hazards.GeneralizedGamma: (_generalized_gamma, {"mu"}),
    hazards.Gompertz: (_gompertz, {"rate"}),
    CountDependent: (_count_dependent, {"alpha", "beta"}),
    Excitation: (_excitation, {"jump"}),
    VirtualAge: (_virtual_age, set()),
    AgeKept: (_age_kept, set()),
}
"""For each class, the function that makes its defaults, and the parameters that set its level."""


def _entry(blanks: list[Term]) -> tuple[Callable[[Defaults, Typical], None], set[str]]:
    owner = blanks[0].label.owner
    for kind in filter(PRIORS.__contains__, owner.__mro__):
        return PRIORS[kind]
    raise TypeError(f"{owner.__name__} has no default prior, so give its {blanks[0].label.name}.")


def sets_level(blanks: list[Term]) -> bool:
    """Tell whether a hazard's blanks include its level, which then can absorb a constant."""
    if not blanks or issubclass(blanks[0].label.owner, BasisHazard):
        return bool(blanks)
    return _entry(blanks)[1] <= {blank.label.name for blank in blanks}


def filled(blanks: list[Term], data: Typical, variables: Variables) -> dict[Term, TensorVariable]:
    """Make the variables for the blanks of one hazard or memory."""
    if not blanks:
        return {}
    _entry(blanks)[0](make := Defaults(blanks, variables), data)
    return make.made


def frailty_defaults(frailty: Frailty, variables: Variables) -> dict[Term, TensorVariable]:
    """Make the variables for a frailty's blanks."""
    spread = pm.HalfStudentT.dist(nu=TAILS, sigma=1.5 if isinstance(frailty, GammaFrailty) else 1)
    priors = [(frailty["spread"], frailty.spread_name, spread)] + [
        (power, f"power_{event}", scaled.StudentT7.rv_op(0.5, 1))
        for event, power in zip(frailty.powered, frailty.powers[1:], strict=True)
    ]
    return {
        blank: variables.random(word, prior).astype("float64")
        for value, word, prior in priors
        for blank in terms_in([value])
        if blank.kind == "default"
    }
