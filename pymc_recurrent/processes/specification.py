"""A process with its names resolved, and with placeholders where the model's variables were."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import ScalarFromTensor

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.clocks.structure import Structure, find
from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.data.rows import Rows
from pymc_recurrent.frailty.base import NOT_FRAIL, Frailty
from pymc_recurrent.graph.expressions import scalar_indices, substitute
from pymc_recurrent.graph.lifting import unroll_products
from pymc_recurrent.graph.terms import Term, model_levels, term_of, terms_in
from pymc_recurrent.graph.unknowns import uncloned
from pymc_recurrent.memory.excitation import Excitation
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

    def frail_counts(self, rows: Rows, event: np.ndarray) -> np.ndarray:
        """Count events by subject and power of the frailty, from each row's event."""
        power, n = np.append(self.power, NOT_FRAIL)[event], len(rows.first)
        powers = range(len(self.frailty.powers) if self.frailty else 0)
        counts = [np.bincount(rows.subject[power == k], minlength=n) for k in powers]
        return np.ascontiguousarray(np.reshape(counts, (len(powers), n)).T)

    def expressions(self) -> list[TensorVariable]:
        """List the expressions of the clocks and the frailty."""
        return _expressions(self.structure, self.frailty)

    def event_named(self, name: str) -> int:
        """Find the event that `count` or an `Excitation` names."""
        (event,) = find([name], self.structure.events)
        if event < 0:
            raise ValueError(
                f"The process refers to the event {name!r}, which no clock produces. "
                + suggestion(name, self.structure.events)
            )
        return int(event)

    def exciting(self) -> np.ndarray:
        """Give the event that excites each timer, or -1."""
        events = np.full(len(self.structure.clock), -1)
        for i, clock in enumerate(self.clocks):
            if isinstance(clock.hazard, Excitation):
                own, by = self.structure.clock == i, clock.hazard.by
                events[own] = self.structure.event[own] if by is None else self.event_named(by)
        return events


def _expressions(structure: Structure, frailty: Frailty | None) -> list[TensorVariable]:
    parts = [*structure.clocks, frailty] if frailty else structure.clocks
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
    if levels is None and structure.ruled and not data.has_column(term.label):
        raise ValueError(
            f"{term} reads a value from the rules, so its labels must be in the model's "
            f"coordinates: pm.Model(coords={{{term.dim!r}: [...]}})."
        )
    return levels or tuple(data.labels(term.label)[1].tolist())


def specify(process: Process, data: EventData) -> tuple[Specification, list[TensorVariable]]:
    """Split a process into its fixed structure and the model's variables that it uses."""
    if not isinstance(process, Process):
        raise TypeError(f"Expected a process, such as pr.GapTime(hazard), not {process!r}.")
    if not isinstance(data, EventData):
        raise TypeError(
            f"Expected EventData, not {type(data).__name__}. Read a table with "
            "pr.EventData.from_intervals(df) or another of its constructors."
        )
    structure = process.structure_for(data)
    expressions = _expressions(structure, process.frailty)
    found = model_inputs(expressions)
    values = [with_known_shape(variable) for variable in uncloned(found)]
    inputs = tuple(value.type() for value in values)
    swapped = unroll_products(substitute(expressions, dict(zip(found, inputs, strict=True))))
    swap = dict(zip(expressions, swapped, strict=True)).__getitem__
    terms = terms_in(expressions)
    specification = Specification(
        replace(structure, clocks=tuple(clock.mapped(swap) for clock in structure.clocks)),
        process.frailty and process.frailty.mapped(swap),
        inputs,
        {term: _levels(term, data, structure) for term in terms if term.kind == "index"},
    )
    _check(specification, terms)
    for table, axis, index in lookups(expressions):
        if term := term_of(index):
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


def _check(specification: Specification, terms: list[Term]) -> None:
    specification.exciting()
    for name in {term.label for term in terms if term.kind == "count"} - {None}:
        specification.event_named(name)
    if specification.frailty:
        specification.frailty.power_of(specification.structure.events)
        if specification.frailty.population == "origin" and specification.structure.ruled:
            raise ValueError(
                'population="origin" needs to know which events end a path, and rules do not '
                "say. Use pr.MultiState, or the default population."
            )
    for table, axis, index in lookups(specification.expressions()):
        term, length = term_of(index), table.type.shape[axis]
        if term in specification.levels and length not in (None, len(specification.levels[term])):
            raise ValueError(
                f"{term} counts among {len(specification.levels[term])} labels, but indexes a "
                f"variable of length {length}. Give that variable dims={term.dim!r}, in a model "
                f"with coords=data.coords({term.label!r})."
            )
