"""Add named variables to the model: in the user's units, and standardised for the sampler."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.transforms import Transform
from pytensor.gradient import undefined_grad
from pytensor.graph import Apply, Op, Variable, ancestors
from pytensor.tensor import TensorVariable

from pymc_recurrent.graph.arithmetic import is_random
from pymc_recurrent.graph.blanks import NO_UNIT, data_constant
from pymc_recurrent.graph.names import portable
from pymc_recurrent.priors.scaled import ScaledRV

BEND = 0.3
"""Where `Softplus` turns from logarithmic to linear, as a share of the prior's scale."""


class _Pending(Op):
    """Stands for the value at a point of the sampler's scale, until the prior's centre is known.

    PyMC takes each starting value back to the user's units and then forward again, and refuses one
    that depends on other variables in between.
    """

    __props__ = ()

    def make_node(self, point: TensorVariable) -> Apply:
        return Apply(self, [point], [point.type()])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        raise ValueError("This value depends on other variables. Pass the point as a tensor.")


class Standardised(Transform):
    """Lets the sampler see a variable, or its log, as its distance from the prior's centre.

    That centre and the prior's spread may be other variables, so this also does the work of a
    non-centred parameterisation.

    Parameters
    ----------
    op : Op
        The prior's. Its last two inputs are the centre and the spread.
    information : ndarray, optional
        Roughly the precision that the data give each entry. The unit of distance is then the
        spread given both the prior and the data, which centres the well-informed entries.
    """

    name = "standardised"
    ndim_supp = 0

    def __init__(self, op: Any, information: np.ndarray | None = None) -> None:
        self.is_scaled, self.information = isinstance(op, ScaledRV), information
        self.log = op.is_log if self.is_scaled else isinstance(op, pm.LogNormal)

    def _shrinking(self, sigma: TensorVariable) -> TensorVariable:
        """Give the unit of distance over sigma."""
        if self.information is None:
            return pt.ones_like(sigma)
        return 1 / pt.sqrt(1 + pt.square(sigma) * self.information)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        *_, mu, sigma = inputs
        if isinstance(value.owner_op, _Pending):
            return value.owner.inputs[0]
        distance = (pt.log(value) if self.log else value) - mu
        return (distance / (sigma * self._shrinking(sigma))).astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        *_, mu, sigma = inputs
        if not isinstance(value, TensorVariable):
            value = pt.constant(value, dtype=pytensor.config.floatX)
            if any(map(is_random, ancestors([mu, sigma]))):
                return _Pending()(value)
        linear = (mu + sigma * self._shrinking(sigma) * value).astype(value.dtype)
        return pt.exp(linear) if self.log else linear

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        *_, mu, sigma = inputs
        shrinking = self._shrinking(sigma)
        result = pt.log(shrinking) + pt.zeros_like(value)
        if self.is_scaled:  # Its density has the rest.
            return result
        return result + pt.log(sigma) + (mu + sigma * shrinking * value if self.log else 0)


class Softplus(Transform):
    """Lets the sampler see a positive variable on a scale that is logarithmic only near 0.

    On the log scale, the effects that a standard deviation multiplies tighten exponentially as it
    grows, which makes NUTS diverge in its upper tail.
    """

    name = "softplus"
    ndim_supp = 0

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        x = value / (BEND * inputs[-1])
        return (x + pt.log1mexp(-x)).astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        value = pt.as_tensor_variable(value)
        return (BEND * inputs[-1] * pt.softplus(value)).astype(value.dtype)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.log(BEND * inputs[-1]) - pt.softplus(-value)


class WithoutGradient(Transform):
    """Another transform that has no gradient, so that PyMC picks methods that need none."""

    def __init__(self, inner: Transform) -> None:
        self.inner, self.name = inner, inner.name

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.inner.forward(value, *inputs)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        own = undefined_grad(value) if isinstance(value, TensorVariable) else value
        return self.inner.backward(own, *inputs)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.inner.log_jac_det(value, *inputs)


@dataclass(frozen=True)
class Variables:
    """Makes variables whose names begin with a `prefix`.

    A name that is taken also gets that of the `path` before it.
    """

    model: Any
    path: str
    prefix: str = ""

    def under(self, word: str) -> Self:
        """Lengthen the prefix."""
        return replace(self, prefix=f"{self.prefix}{word}_")

    def _free_name(self, word: str) -> str:
        name = self.prefix + word
        numbered = (f"{self.path}_{k}_{name}" for k in count(2))
        return next(
            filter(self.is_free, map(portable, chain([name, f"{self.path}_{name}"], numbered)))
        )

    def is_free(self, name: str) -> bool:
        """Tell whether no variable and no dimension has a name, in any case, as folders see it."""
        taken = map(str.casefold, (*self.model.named_vars, *self.model.coords))
        return self.model.name_for(name).casefold() not in taken

    def dim(self, word: str, labels: Sequence[Any]) -> str:
        """Add a coordinate."""
        name = self.model.name_for(self._free_name(word))
        self.model.add_coord(name, labels)
        return name

    def fixed(self, word: str, value: Any, *dims: str) -> TensorVariable:
        """Record numbers that were taken from the data, so that a saved posterior keeps them."""
        constant = data_constant(self.model.name_for(self._free_name(word)), value)
        self.model.register_data_var(constant, dims or None)
        return constant

    def describe(self, definition: str, unit: str | None) -> None:
        """Record what these variables are of, as two labels, since a constant cannot hold text."""
        self.fixed("definition", [0, 1], self.dim("defined_as", [definition, unit or NO_UNIT]))

    def derived(self, word: str, value: TensorVariable, *dims: str) -> TensorVariable:
        """Add a Deterministic."""
        return pm.Deterministic(self._free_name(word), value, self.model, dims or None)

    def random(
        self, word: str, prior: TensorVariable, *dims: str, information: Any = None
    ) -> TensorVariable:
        """Add a free variable with a copy of a ``.dist()`` as its prior."""
        shape, op = tuple(len(self.model.coords[dim]) for dim in dims), prior.owner.op
        variable = change_dist_size(prior, shape[: len(shape) - op.ndim_supp])
        options = {}
        if isinstance(op, ScaledRV | pm.Normal | pm.LogNormal | pm.StudentT):
            options["default_transform"] = Standardised(op, information)
        elif isinstance(op, pm.HalfNormal | pm.HalfStudentT | pm.Gamma):
            options["default_transform"] = Softplus()
        return self.model.register_rv(variable, self._free_name(word), dims=dims or None, **options)

    def keep_from_nuts(self, variables: Collection[Variable]) -> None:
        """Have ``pm.sample`` take those that are free variables by slice or Metropolis steps."""
        transforms = self.model.rvs_to_transforms
        for variable in self.model.free_RVs:
            if variable in variables and transforms[variable] is not None:
                transforms[variable] = WithoutGradient(transforms[variable])
