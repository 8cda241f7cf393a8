"""A process with its names resolved, and with placeholders where the model's variables were."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import ScalarFromTensor

from pymc_recurrent.clocks.action_names import with_actions_of
from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.clocks.structure import Structure
from pymc_recurrent.data import EventData
from pymc_recurrent.frailty.base import NOT_FRAIL, Frailty
from pymc_recurrent.graph.alike import MANY, with_vectors
from pymc_recurrent.graph.expressions import scalar_indices, substitute
from pymc_recurrent.graph.lifting import unroll_products
from pymc_recurrent.graph.terms import (
    Term,
    model_levels,
    scalar_terms,
    term_of,
    terms_in,
)
from pymc_recurrent.graph.unknowns import uncloned
from pymc_recurrent.kernels.whole_powers import provide_whole_powers
from pymc_recurrent.processes.inputs import declared_dims, model_inputs, with_known_shape
from pymc_recurrent.processes.process import Process


@dataclass(frozen=True, eq=False)
class Specification:
    """Everything that the likelihood and the simulator need, apart from data and values.

    Attributes
    ----------
    structure : Structure
    frailty : Frailty or None
    inputs : tuple of tensor
        The placeholders in the expressions.
    levels : dict
        The labels that each `index` term counts among.
    """

    structure: Structure
    frailty: Frailty | None
    inputs: tuple[TensorVariable, ...]
    levels: dict[Term, tuple[Any, ...]]

    @property
    def clocks(self) -> tuple[Clock, ...]:
        """The distinct clocks."""
        return self.structure.clocks

    @property
    def power(self) -> np.ndarray:
        """Each event's position among the frailty's powers, or `NOT_FRAIL`."""
        events = self.structure.events
        return np.array(
            self.frailty.power_of(events) if self.frailty else [NOT_FRAIL] * len(events)
        )

    def expressions(self) -> list[TensorVariable]:
        """List the expressions of the clocks and the frailty."""
        return _expressions(self.structure, self.frailty)

    @cached_property
    def row_terms(self) -> list[Term]:
        """The scalar terms in those expressions that the data's rows fix."""
        return scalar_terms(terms_in(self.expressions()))

    def with_structure(self, structure: Structure) -> Self:
        """Put in other clocks, or other rules for when they run."""
        return replace(self, structure=structure)

    def at(self, graph: TensorVariable, values: Sequence[Any]) -> TensorVariable:
        """Put the model's variables in place of the placeholders in a graph."""
        graph = substitute([graph], dict(zip(self.inputs, values, strict=True)))[0]
        return with_vectors(graph) if len(self.clocks) >= MANY else graph


def _expressions(structure: Structure, frailty: Frailty | None) -> list[TensorVariable]:
    parts = [*structure.clocks, *structure.chances.values(), *filter(None, [frailty])]
    return [expression for part in parts for expression in part.expressions()]


def lookups(expressions: Sequence[Variable]) -> Iterator[tuple[Variable, int, Variable]]:
    """Find each ``x[..., i, ...]`` whose index uses terms, as (x, axis, i)."""
    for node in toposort(expressions):
        for axis, index in enumerate(scalar_indices(node) or ()):
            if not isinstance(index, slice) and terms_in([index]):
                is_wrapped = isinstance(index.owner.op, ScalarFromTensor)
                yield node.inputs[0], axis, index.owner.inputs[0] if is_wrapped else index


def _levels(term: Term, data: EventData, structure: Structure) -> tuple[Any, ...]:
    levels = term.levels or model_levels(term.dim)
    if levels is None and structure.passes_values and not data.has_column(term.label):
        raise ValueError(
            f"{term} reads a value from the rules, so its labels must be in the model's "
            f"coordinates: pm.Model(coords={{{term.dim!r}: [...]}})."
        )
    return levels or tuple(data.labels(term.label)[1].tolist())


def structure_of(process: Process, data: EventData) -> Structure:
    """Resolve a process's names, after checking what the user passed."""
    if not isinstance(process, Process):
        raise TypeError(f"Expected a process, such as pr.GapTime(hazard), not {process!r}.")
    if not isinstance(data, EventData):
        raise TypeError(
            f"Expected EventData, not {type(data).__name__}. Read a table with "
            "pr.EventData.from_intervals(df) or another of its constructors."
        )
    return process.structure_for(data)


def specify(process: Process, data: EventData) -> tuple[Specification, list[TensorVariable]]:
    """Split a process with no blanks into its structure and the model's variables that it uses."""
    provide_whole_powers()
    structure = with_actions_of(structure_of(process, data), data)
    expressions = _expressions(structure, process.frailty)
    found = model_inputs(expressions)
    values = [with_known_shape(variable) for variable in uncloned(found)]
    inputs = tuple(value.type() for value in values)
    swapped = unroll_products(substitute(expressions, dict(zip(found, inputs, strict=True))))
    swap = dict(zip(expressions, swapped, strict=True)).__getitem__
    terms = terms_in(expressions)
    specification = Specification(
        structure.mapped(swap),
        process.frailty and process.frailty.mapped(swap),
        inputs,
        {term: _levels(term, data, structure) for term in terms if term.kind == "index"},
    )
    _check(specification)
    for table, axis, index in lookups(expressions):
        if (term := term_of(index)) and term.dim:
            _check_dims(term, specification.levels.get(term), declared_dims(table, axis))
    return specification, values


def _check_dims(term: Term, levels: tuple[Any, ...] | None, dims: set[str]) -> None:
    for dim in dims - {term.dim} if levels else ():
        if model_levels(dim) not in (None, levels):
            raise ValueError(
                f"{term} indexes a variable along {dim!r}, whose labels are not those that it "
                f"counts among. If they are values of that column, write "
                f"pr.index({term.label!r}, dim={dim!r})."
            )


def _check(specification: Specification) -> None:
    """Refuse unknown names and lengths now, and not when something first needs them."""
    structure, frailty = specification.structure, specification.frailty
    for name in (clock.memory.by for clock in structure.clocks if clock.memory):
        if name is not None:
            structure.event_named(name)
    if frailty:
        frailty.power_of(structure.events)
        if frailty.population == "origin":
            structure.irreversible()
    for table, axis, index in lookups(specification.expressions()):
        term, length = term_of(index), table.type.shape[axis]
        if term in specification.levels and length not in (None, len(specification.levels[term])):
            raise ValueError(
                f"{term} counts among {len(specification.levels[term])} labels, but indexes a "
                f"variable of length {length}. Give that variable dims={term.dim!r}, in a model "
                f"with coords=data.coords({term.label!r})."
            )
