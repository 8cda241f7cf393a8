"""Work on scalar expressions: check them, substitute into them, and describe them."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Constant, Variable, ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor, indices_from_subtensor

from pymc_recurrent.graph.arithmetic import real
from pymc_recurrent.graph.terms import AGE, Term, term_of, terms_in

type Expression = TensorVariable | float | np.ndarray | Sequence[float]

UNCOMPILED = Mode(linker="py", optimizer=None)
"""For graphs that run only a few times, where compiling would cost more than it saves."""


def double_precision() -> Any:
    """Keep the literals of our formulas in float64, whatever ``floatX`` is."""
    return pytensor.config.change_flags(floatX="float64")


@double_precision()
def as_parameter(value: Any, name: str, ndim: int = 0) -> TensorVariable:
    """Make a float64 expression for one subject at one moment, or say how to write one."""
    if isinstance(value, str):
        raise TypeError(
            f"{name} is the text {value!r}. For a covariate, write pr.col({value!r}). For effects "
            f"with coefficients to learn, use pr.formula({value!r}) in an expression."
        )
    if isinstance(value, bool):
        raise TypeError(f"{name} is {value}. To compare a term, write pt.eq(term, 1), not ==.")
    if isinstance(value, list | tuple) and any(isinstance(item, Variable) for item in value):
        value = pt.stack([as_parameter(item, name) for item in value])
    if not isinstance(value, Variable):
        value = np.asarray(value, np.float64)
    parameter = pt.as_tensor_variable(value)
    if parameter.ndim != ndim:
        raise ValueError(
            f"{name} must be a {'vector' if ndim else 'scalar'} for one subject at one moment, but "
            f"has {parameter.ndim} dimensions. In place of X @ beta, write pr.cols([...]) @ beta. "
            "For a value per subject or group, write u[pr.index('subject')] or "
            "u[pr.index('center')]."
        )
    if any(map(_summarises_subjects, toposort([parameter]))):
        raise ValueError(
            f"{name} takes the mean, spread or extreme of a term, but a term is one subject's "
            "value. To centre or scale a covariate, use numbers from your table, as in "
            "pr.col('age') - df['age'].mean()."
        )
    return real(parameter, name)


def _summarises_subjects(node: Apply) -> bool:
    """Tell whether a node reduces a term in a way that was surely meant to run over subjects."""
    if isinstance(node.op, CAReduce):
        (x,) = node.inputs
        return x.ndim == 0 and x.dtype != "bool" and any(t != AGE for t in terms_in([x]))
    if isinstance(scalar_op(node.outputs[0]), ps.Sub | ps.TrueDiv) and node.inputs[0].ndim:
        x, by = node.inputs
        arrays = [y for y in map(_summarised, ancestors([by])) if y is not None]
        return any(t.kind == "cols" and t in terms_in(arrays) for t in terms_in([x]))
    return False


def _summarised(summary: Variable) -> Variable | None:
    """Give the array of which `summary` is the mean, minimum or maximum, or else None.

    A variance or a standard deviation is found through the mean that it contains.
    """
    kinds = ps.Maximum | ps.Minimum
    if isinstance(scalar_op(summary), ps.TrueDiv):
        summary, kinds = unshuffled(summary.owner.inputs[0]), ps.Add
    op = summary.owner.op if summary.owner else None
    matches = isinstance(op, CAReduce) and isinstance(op.scalar_op, kinds)
    return summary.owner.inputs[0] if matches else None


def unshuffled(x: Variable) -> Variable:
    """Give a variable as it was before any axes were added, dropped or reordered."""
    return unshuffled(x.owner.inputs[0]) if x.owner and isinstance(x.owner.op, DimShuffle) else x


def is_zero(expression: Variable) -> bool:
    """Tell whether an expression is the literal 0."""
    return isinstance(expression, Constant) and not np.any(expression.data)


def scalar_op(variable: Variable) -> Any:
    """Give the elementwise operation that made a variable, or None."""
    op = variable.owner.op if variable.owner else None
    return op.scalar_op if isinstance(op, Elemwise) else None


def log_of(x: TensorVariable) -> TensorVariable:
    """Take a log, undoing any exp in a product. Outside its domain it is -inf, with no gradient."""
    if isinstance(scalar_op(x), ps.Exp):
        return x.owner.inputs[0]
    if isinstance(scalar_op(x), ps.Mul) and len(x.owner.inputs) == 2:
        a, b = (factor.astype("float64") for factor in x.owner.inputs)
        if isinstance(scalar_op(a), ps.Exp) or isinstance(scalar_op(b), ps.Exp):
            return log_of(a) + log_of(b)
    return pt.switch(x > 0, pt.log(pt.switch(x > 0, x, 1.0)), -np.inf)


def is_finite(x: TensorVariable) -> TensorVariable:
    """Test for a finite value with a comparison, which is False for NaN on every back end."""
    return pt.abs(x) < np.inf


class Parameterised:
    """An object with expressions as `parameters`. Its attributes may hold more such objects."""

    parameters: dict[str, TensorVariable]

    def __getitem__(self, name: str) -> TensorVariable:
        return self.parameters[name]

    def _parts(self) -> dict[str, Any]:
        return {
            name: part
            for name, part in vars(self).items()
            if isinstance(part[0] if isinstance(part, tuple) and part else part, Parameterised)
        }

    def expressions(self) -> Iterator[TensorVariable]:
        """Walk every expression, in a fixed order.

        :meta private:
        """
        yield from self.parameters.values()
        for parts in self._parts().values():
            for part in parts if isinstance(parts, tuple) else (parts,):
                yield from part.expressions()

    def mapped(self, change: Callable[[TensorVariable], TensorVariable]) -> Self:
        """Copy this with `change` applied to every expression.

        :meta private:
        """
        new = copy.copy(self)
        new.parameters = {name: change(value) for name, value in self.parameters.items()}
        for name, part in self._parts().items():
            if isinstance(part, tuple):
                setattr(new, name, tuple(item.mapped(change) for item in part))
            else:
                setattr(new, name, part.mapped(change))
        return new


def substitute(outputs: Sequence[Variable], values: Mapping[Any, Variable]) -> list[Any]:
    """Put `values` in place of variables or terms, and share whatever does not depend on them."""
    memo = {key: value for key, value in values.items() if not isinstance(key, Term)}
    for node in toposort(outputs, blockers=list(memo)):
        inputs = [memo.get(variable, variable) for variable in node.inputs]
        if isinstance(node.op, Term) and node.op in values:
            memo[node.outputs[0]] = values[node.op]
        elif inputs != node.inputs:
            new = node.clone_with_new_inputs(inputs, strict=False)
            memo = dict(zip(node.outputs, new.outputs, strict=True)) | memo
    return [memo.get(output, output) for output in outputs]


def summands(expression: Variable) -> list[Variable]:
    """Take a sum apart, however it was bracketed."""
    if not isinstance(scalar_op(expression), ps.Add):
        return [expression]
    return [part for x in expression.owner.inputs for part in summands(x)]


def is_input(x: Variable) -> bool:
    """Tell whether a variable is given to a graph when it runs, and so may change."""
    return x.owner is None and not isinstance(x, Constant)


def dependents(outputs: Sequence[Variable], is_root: Callable[[Variable], bool]) -> set[Variable]:
    """Find the variables of a graph that are roots or depend on one."""
    found = {output for output in outputs if is_root(output)}
    for node in toposort(outputs):
        found.update(filter(is_root, (*node.inputs, *node.outputs)))
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def scalar_indices(node: Apply) -> list[Any] | None:
    """List the index of each axis of ``x[...]``, if all are scalars or slices."""
    if not isinstance(node.op, Subtensor | AdvancedSubtensor):
        return None
    indices = list(indices_from_subtensor(node.inputs[1:], node.op.idx_list))
    scalars = all(isinstance(i, slice) or getattr(i.type, "ndim", 0) == 0 for i in indices)
    return indices if scalars else None


def describe(expression: Variable, depth: int = 5) -> str:
    """Write an expression much as its author did, for reprs."""
    if isinstance(expression, Constant):
        data = np.asarray(expression.data)
        is_number = data.size == 1 and data.dtype != object
        return f"{data.item():.4g}" if is_number else np.array2string(data, threshold=6)
    if expression.name or not expression.owner or term_of(expression):
        return expression.name or str(term_of(expression) or "?")
    if not depth:
        return "..."
    op = scalar_op(expression) or expression.owner.op
    if hasattr(op, "ndim_supp"):
        return f"{op.name}(...)"
    name = type(getattr(op, "core_op", op)).__name__
    if name in ("Cast", "DimShuffle", "ScalarFromTensor", "SpecifyShape"):
        return describe(expression.owner.inputs[0], depth)
    parts = [describe(variable, depth - 1) for variable in expression.owner.inputs]
    signs = {"Add": "+", "Sub": "-", "Mul": "*", "TrueDiv": "/", "Pow": "**", "Dot": "@"}
    if name in signs:
        inner = f" {signs[name]} ".join(parts)
        return inner if depth == 5 or name in ("Mul", "Dot") else f"({inner})"
    if name.endswith("Subtensor"):
        return f"{parts[0]}[{', '.join(parts[1:])}]"
    return f"{name.lower()}({', '.join(parts)})"
