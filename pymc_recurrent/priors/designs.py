"""A formula's variables and their priors."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import logsumexp

from pymc_recurrent.clocks.clock import Coefficient
from pymc_recurrent.data import EventData
from pymc_recurrent.graph.formulas import ONE, Formula, Part, Product, column_of
from pymc_recurrent.graph.terms import TIME, Term, terms_in
from pymc_recurrent.priors.aliasing import estimable, refuse_aliased, refuse_remote
from pymc_recurrent.priors.blocks import Axis, Block, axis_of
from pymc_recurrent.priors.groups import Grouping
from pymc_recurrent.priors.parts import Factor, PartReader
from pymc_recurrent.priors.samples import Sample
from pymc_recurrent.priors.scaled import TAILS
from pymc_recurrent.priors.variables import Variables

COEFFICIENT_SD = 2.5
"""The prior's scale for the effect of a large difference."""
GROUP_SD = 1.0
"""The scale of the prior of the groups' standard deviation, for such a difference."""


def total(parts: list[Any]) -> TensorVariable:
    """Add up some expressions, of which there may be none."""
    return reduce(pt.add, parts) if parts else pt.constant(np.float64(0))


def log_mean(offset: TensorVariable, sample: Sample) -> float:
    """Give the constant that multiplies the expected number of events as an offset does."""
    return float(np.nan_to_num(logsumexp(sample.of(offset), b=sample.weight), posinf=0, neginf=0))


def terms_of(formula: Formula, data: EventData, by_rules: bool) -> list[Term]:
    """List the terms that a formula reads, and refuse unknown columns and functions."""
    reader, products = PartReader(data, by_rules), formula.common + formula.grouped
    parts = [reader.read(part) for product in products for part in product.parts]
    parts += [reader.factor(str(column_of(x.tree))) for product in products for x in product.by]
    offsets = map(reader.offset, formula.offsets)
    return terms_in([*(x for part in parts for x in part.expressions), *offsets])


class GroupEffect(NamedTuple):
    """Effects by group, the `slope` that they multiply, and its value in the reference subject."""

    grouping: Grouping
    effects: TensorVariable
    slope: TensorVariable | None
    reference: list[TensorVariable]


class Design:
    """Adds a formula's variables to the model, on the levels, scales and knots of a sample."""

    def __init__(
        self,
        formula: Formula,
        data: EventData,
        by_rules: bool,
        sample: Sample,
        variables: Variables,
        centred: bool,
    ) -> None:
        self.formula, reader = formula, PartReader(data, by_rules, (sample, variables))
        products = formula.common + formula.grouped
        self._axes = {
            part: axis_of(reader.read(part), sample, variables)
            for part in dict.fromkeys(part for product in products for part in product.parts)
        }
        self._offsets = [reader.offset(part) for part in formula.offsets]
        blocks = [
            Block(product, self._axes_for(product, centred), [ONE, *formula.common[:k]])
            for k, product in enumerate(formula.common)
        ]
        self._unguided = [block for block in blocks if block.product not in formula.priors]
        refuse_aliased(self._unguided, sample, formula.text)
        self._common: dict[Block, TensorVariable] = {}
        # A prior depends on the coefficients of the interactions above it.
        for block in sorted(blocks, key=lambda block: -len(block.axes)):
            if block.cells:
                self._common[block] = self._coefficients(block, variables)
        self._common = {block: self._common[block] for block in blocks if block.cells}
        self._grouped: list[GroupEffect] = []
        for by in dict.fromkeys(product.by for product in formula.grouped):
            factors = [reader.factor(str(column_of(part.tree))) for part in by]
            own = [product for product in formula.grouped if product.by == by]
            self._add_groups(Grouping(factors, sample, data, variables), own, sample, variables)

    def _axes_for(self, product: Product, centred: bool) -> dict[Part, Axis]:
        """Centre x in x:time(), so that the reference subject's hazard keeps the baseline's shape.

        Otherwise the fit would depend on the origin of x, as that of a Cox model does not.
        """
        timed = [x for x in product.parts if terms_in(self._axes[x].part.expressions) == [TIME]]
        others = [part for part in product.parts if part not in timed]
        has_margin = any({*x.parts} == {*timed} for x in self.formula.common)
        if not (centred and timed and len(others) == 1) or has_margin:
            return self._axes
        return self._axes | {others[0]: self._axes[others[0]].centred()}

    def _coefficients(self, block: Block, variables: Variables) -> TensorVariable:
        """Add a product's coefficients. The default prior is on its effect at the others' means."""
        dims = [] if block.is_scalar else [variables.dim(f"{block.name}_level", block.coordinate())]
        if (prior := self.formula.priors.get(block.product)) is None:
            added = total(
                [
                    (higher.passed_down(block) * coefficients).sum(-1)
                    for higher, coefficients in self._common.items()
                    if {*block.product.parts} < {*higher.product.parts}
                ]
            )
            mean = -(added.squeeze() if block.is_scalar else added)
            prior = pm.StudentT.dist(TAILS, mu=mean, sigma=COEFFICIENT_SD / block.spread)
            # The sampler's first steps must be small enough for the outliers too.
            information = np.square(block.reach / COEFFICIENT_SD)
            return variables.random(block.name, prior, *dims, information=information)
        if prior.ndim > len(dims) or prior.type.shape not in ((), (None,), (len(block.cells),)):
            raise ValueError(
                f"The prior of {block.name} has shape {prior.type.shape}, but its coefficients are "
                f"{', '.join(map(block.label, block.cells))}."
            )
        return variables.random(block.name, prior, *dims)

    def _add_groups(
        self, grouping: Grouping, products: list[Product], sample: Sample, variables: Variables
    ) -> None:
        for k, product in enumerate(products):
            block = Block(product, self._axes, products[:k])
            sd = self.formula.priors.get(
                product, pm.HalfStudentT.dist(nu=TAILS, sigma=GROUP_SD / block.spread)
            )
            if not product.parts:
                effects = grouping.effects(grouping.name, sd, np.ones(1), sample, variables)
                self._grouped.append(GroupEffect(grouping, effects, None, []))
                continue
            for cell, unit in zip(block.cells, np.eye(len(block.cells)), strict=True):
                unit = pt.constant(unit[0] if block.is_scalar else unit)
                # Centring is only a change of variables if the groups have intercepts.
                slope = block.expression(unit)
                reference = [] if products[0].parts else block.at_reference(unit)
                word, values = f"{block.label(cell)}|{grouping.name}", slope - total(reference)
                effects = grouping.effects(word, sd, sample.of(values), sample, variables)
                self._grouped.append(GroupEffect(grouping, effects, slope, reference))

    def _at_reference(self) -> list[TensorVariable]:
        return [x for block, own in self._common.items() for x in block.at_reference(own)]

    def expression(self, centred: bool, has_baseline: bool) -> TensorVariable:
        """Give its value for one subject. If `centred`, that is 0 for the reference subject.

        With `has_baseline`, the hazard's level stands for an intercept.
        """
        formula = self.formula
        has_factor = any(isinstance(axis.part, Factor) for axis in self._axes.values())
        if not has_baseline and (formula.has_one or (formula.has_zero and has_factor)):
            raise ValueError(
                f"The formula {formula.text!r} has no intercept, and its factors are always set "
                "against their first level. Leave out the 1 or 0, and add an intercept of your "
                "own, as in pm.Normal('a') + pr.formula('x')."
            )
        if not centred:
            refuse_remote(self._unguided, formula.text)
        parts = [block.expression(own) for block, own in self._common.items()]
        for grouping, effects, slope, reference in self._grouped:
            if slope is not None and centred and reference:
                slope = slope - total(reference)
            parts.append(grouping.own(effects) if slope is None else grouping.own(effects) * slope)
        if centred and (at_reference := self._at_reference()):
            parts.append(-total(at_reference))
        return total(parts + self._offsets)

    def mean(self, sample: Sample) -> TensorVariable:
        """Give the centred expression's typical value, where the sample's events happen."""
        parts = [
            (block.means(sample, sample.information) * own).sum()
            if own.ndim
            else block.means(sample, sample.information)[0] * own
            for block, own in self._common.items()
        ]
        for grouping, effects, slope, _ in self._grouped:
            parts += grouping.mean(effects, sample) if slope is None else []
        if self._offsets:
            parts.append(log_mean(total(self._offsets), sample))
        return total(parts) - total(self._at_reference())

    def _follows_a_curve(self, block: Block) -> bool:
        """Tell whether a product has a basis, or is part of one that adds only bases to it."""
        own = {*block.product.parts}
        for other in self._common:
            parts = zip(other.product.parts, other.axes, strict=True)
            plain = {part for part, axis in parts if not getattr(axis.part, "is_basis", False)}
            if other.has_basis and plain <= own <= {*other.product.parts}:
                return True
        return False

    def ratios(self, sample: Sample) -> tuple[Coefficient, ...]:
        """List the coefficients that have a meaning one by one, and that the sample bears on."""
        known = estimable(list(self._common), sample)
        return tuple(
            Coefficient(
                block.label(cell),
                block.against,
                own.name,
                () if block.is_scalar else (k,),
                terms_in(x for axis in block.axes for x in axis.part.expressions),
            )
            for block, own in self._common.items()
            for k, cell in enumerate([] if self._follows_a_curve(block) else block.cells)
            if known[block][k] or block.product in self.formula.priors
        )
