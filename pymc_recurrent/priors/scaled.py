"""Priors that act as if they were non-centred by hand, though their variables keep users' units.

Each variable is a function of a standard one, z, and samplers see it through `Standardised`. An
optimiser drops a transform's Jacobian, and would then run off to a scale of 0. So here the Jacobian
is part of the density, and not of the transform.
"""

from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.logprob.abstract import _logprob
from pymc.logprob.transform_value import TransformedValue
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param
from scipy import stats

from pymc_recurrent.graph.identities import with_total

TAILS = 7
"""The degrees of freedom of every Student's t prior."""


class ScaledRV(SymbolicRandomVariable):
    """mu + sigma z, or with `is_log` its exponential. A subclass gives the law of z."""

    extended_signature = "[rng],[size],(),()->[rng],()"
    is_log: ClassVar[bool] = False
    median: ClassVar[float] = 0.0

    def __init_subclass__(cls) -> None:
        cls.name = cls.__name__.lower()
        cls._print_name = cls.__name__, rf"\operatorname{{{cls.__name__}}}"

    @staticmethod
    def draw(**arguments: Any) -> Any:
        """Draw z, with the arguments of PyTensor's distributions."""
        raise NotImplementedError

    @staticmethod
    def log_density(z: TensorVariable) -> TensorVariable:
        """Give that of z."""
        raise NotImplementedError

    @classmethod
    def rv_op(cls, mu: Any, sigma: Any, *, size: Any = None, rng: Any = None) -> TensorVariable:
        """Make a variable, as PyMC does when it resizes one."""
        mu, sigma = (pt.as_tensor(x).astype("floatX") for x in (mu, sigma))
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(mu, sigma, ndims_params=cls.ndims_params)
        next_rng, z = cls.draw(size=size, rng=rng, return_next_rng=True)
        value = pt.exp(mu + sigma * z) if cls.is_log else mu + sigma * z
        inputs = [rng, size, mu, sigma]
        return cls(inputs=inputs, outputs=[next_rng, value])(*inputs)


class Normal(ScaledRV):
    """A normal law."""

    draw = staticmethod(pt.random.normal)

    @staticmethod
    def log_density(z: TensorVariable) -> TensorVariable:
        return stats.norm.logpdf(0) - pt.square(z) / 2


class StudentT7(ScaledRV):
    """Student's t, with `TAILS` degrees of freedom."""

    @staticmethod
    def draw(**arguments: Any) -> Any:
        return pt.random.t(TAILS, **arguments)

    @staticmethod
    def log_density(z: TensorVariable) -> TensorVariable:
        nu = TAILS
        return stats.t.logpdf(0, nu) - (nu + 1) / 2 * pt.log1p(pt.square(z) / nu)


class LogStudentT7(StudentT7):
    """The exponential of that."""

    is_log = True


class LogGumbel(ScaledRV):
    """The exponential of a Gumbel variable."""

    is_log = True
    median = -np.log(np.log(2))

    @staticmethod
    def draw(**arguments: Any) -> Any:
        return pt.random.gumbel(0.0, 1.0, **arguments)

    @staticmethod
    def log_density(z: TensorVariable) -> TensorVariable:
        return -z - pt.exp(-z)


@_logprob.register(ScaledRV)
def _log_density(
    op: ScaledRV, values: Any, rng: Any, size: Any, mu: Any, sigma: Any, **_: Any
) -> Any:
    (value,) = values
    linear = pt.log(value) if op.is_log else value
    standard = op.log_density((linear - mu) / sigma)
    if value.owner and isinstance(value.owner.op, TransformedValue):
        return standard
    in_own_units = standard - pt.log(abs(sigma)) - (linear if op.is_log else 0)
    # Scaling the density of each effect would shrink their spread, which ArviZ's sensitivity
    # checks would take for a conflict. So each has that of its z, and only their sum is as above.
    return with_total(standard, in_own_units.sum()) if value.ndim else in_own_units


@_support_point.register(ScaledRV)
def _median(op: ScaledRV, rv: TensorVariable, rng: Any, size: Any, mu: Any, sigma: Any) -> Any:
    median = mu + sigma * op.median
    return pt.full_like(rv, pt.exp(median) if op.is_log else median)
