"""Refuse effects that only their priors would decide."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pymc_recurrent.data import DataError
from pymc_recurrent.graph.terms import ROW_KINDS, terms_in
from pymc_recurrent.priors.blocks import REMOTE, Block
from pymc_recurrent.priors.samples import Sample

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


def _gram(blocks: Sequence[Block], sample: Sample) -> np.ndarray:
    """Average the products of what the coefficients multiply, with a constant first."""
    design = sparse.hstack([np.ones((len(sample), 1)), *(x.design(sample) for x in blocks)])
    return (design.T @ sparse.diags_array(sample.weight) @ design).toarray()


def estimable(blocks: Sequence[Block], sample: Sample) -> dict[Block, np.ndarray]:
    """Mark the coefficients that the data determine, unlike that of an interaction's empty cell."""
    sizes = [len(block.cells) for block in blocks]
    known = np.ones(sum(sizes), bool)
    if 0 < len(known) <= MOST_COMPARED:
        gram = _gram(blocks, sample)
        size = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        values, vectors = np.linalg.eigh(gram / np.outer(size, size))
        known = np.linalg.norm(vectors[1:, values < 1e-10], axis=1) < 1e-4
    return dict(zip(blocks, np.split(known, np.cumsum(sizes, dtype=int)), strict=False))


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
    gram = _gram(blocks, sample)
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
        if axis.centre is not None and abs(axis.means[0]) > REMOTE * axis.reach / 2:
            raise DataError(
                f"In {text!r}, {block.name} is near {axis.means[0]:.4g}, but a parameter that you "
                f"give describes {block.name} = 0, so its prior would decide this effect. Write "
                f"center({block.name}), or use the formula as log_hr or log_time_ratio and leave "
                "out the hazard's scale or rate."
            )
