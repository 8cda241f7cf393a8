"""Lay out rows, terms and each subject's entry as the arrays that the kernel reads."""

import numpy as np

from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.data import EventData
from pymc_recurrent.graph.terms import terms_in
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import Columns, scalar_terms
from pymc_recurrent.simulation.stepping import Schedule


def schedule_of(
    specification: Specification, data: EventData, entry: Entry, split: np.ndarray
) -> Schedule:
    """Build the arrays. A term that has no value in a row is NaN there."""
    rows, columns = data.rows, Columns(specification, data)
    terms = scalar_terms(terms_in(specification.expressions()))
    values = np.empty((len(rows), len(terms)))
    for i, term in enumerate(terms):
        values[:, i] = np.where((columns[term] < 0) & (term.kind == "index"), np.nan, columns[term])
    offsets, split, event = (np.array(x, np.int64) for x in (rows.offsets, split, rows.event))
    at_entry = (np.array(x, np.int64 if x.dtype.kind == "i" else None, order="C") for x in entry)
    return Schedule(
        offsets, split, np.array(rows.start), np.array(rows.stop), event, values, *at_entry
    )
