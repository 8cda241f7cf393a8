"""Refuse effects that only their priors would decide."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pymc_recurrent.data import DataError
from pymc_recurrent.graph.terms import ROW_KINDS, terms_in
from pymc_recurrent.priors.blocks import Block
from pymc_recurrent.priors.parts import Factor
from pymc_recurrent.priors.samples import Sample

REMOTE = 25
"""A column whose mean is more standard deviations than this from 0 is remote."""
MOST_COMPARED = 2000
"""Comparing more coefficients than this would take long."""


def _main_effects(blocks: Sequence[Block]) -> list[Block]:
    """Keep those of columns alone. What depends on events does not vary in data without any."""
    return [
        block
        for block in blocks
        if len(block.axes) == 1
        and all(term.kind in ROW_KINDS for term in terms_in(block.axes[0].part.expressions))
    ]


def _design(block: Block, sample: Sample) -> sparse.csc_array:
    """Give a column for each coefficient, with numbers standardised."""
    (axis,) = block.axes
    if isinstance(axis.part, Factor):
        own = block.position[sample.of(axis.part.index)] + 1
        cells = np.ones(len(own)), (np.arange(len(own)), own)
        return sparse.csc_array(cells, (len(own), len(block.cells) + 1))[:, 1:]
    values = np.column_stack([sample.of(x) for x in axis.part.expressions])
    return sparse.csc_array((values - axis.means) / axis.spread)


def refuse_aliased(blocks: Sequence[Block], sample: Sample, text: str) -> None:
    """Refuse a main effect that never varies, or that the earlier ones determine."""
    blocks = _main_effects(blocks)
    for block in blocks:
        if not block.axes[0].spread:
            raise DataError(
                f"In {text!r}, {block.name} is the same for everyone at risk, so the data say "
                "nothing of its effect. Leave it out."
            )
    labels = [block.label(cell) for block in blocks for cell in block.cells]
    if not 1 < len(labels) <= MOST_COMPARED:
        return
    design = sparse.hstack([np.ones((len(sample), 1)), *(_design(x, sample) for x in blocks)])
    gram = (design.T @ sparse.diags_array(sample.weight) @ design).toarray()
    # A level that is never at risk here may be at risk in a prediction, so it keeps its prior.
    size = np.where(gram.diagonal() > 0, gram.diagonal(), np.nan)
    left = np.linalg.cholesky(gram + np.diag(1e-12 * np.nan_to_num(size, nan=1))).diagonal() ** 2
    if (aliased := left / size < 1e-8).any():
        raise DataError(
            f"In {text!r}, {labels[aliased.argmax() - 1]} follows from the terms before it, so "
            "their effects cannot be told apart. Leave one of them out."
        )


def refuse_remote(blocks: Sequence[Block], text: str) -> None:
    """Refuse a column so far from 0 that the prior of the baseline would decide its effect."""
    for block in _main_effects(blocks):
        (axis,) = block.axes
        if axis.centre is not None and abs(axis.means[0]) > REMOTE * axis.spread / 2:
            raise DataError(
                f"In {text!r}, {block.name} is near {axis.means[0]:.4g}, but a parameter that you "
                f"give describes {block.name} = 0, so its prior would decide this effect. Write "
                f"center({block.name}), or use the formula as log_hr or log_time_ratio and leave "
                "out the hazard's scale or rate."
            )
