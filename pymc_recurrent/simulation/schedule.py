"""Lay out rows, terms and each subject's entry as the arrays that the kernel reads."""

import numpy as np

from pymc_recurrent.data import EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.processes.columns import Columns, scalar_terms
from pymc_recurrent.processes.entry import Entry
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.simulation.stepping import Schedule
from pymc_recurrent.terms import terms_in


def schedule_of(
    specification: Specification,
    data: EventData,
    entry: Entry,
    split: np.ndarray,
    needed: np.ndarray,
) -> Schedule:
    """Build the arrays, and refuse terms that have no value in the `needed` rows."""
    rows, columns = data.rows, Columns(specification, data)
    terms = scalar_terms(terms_in(specification.expressions()))
    values, problems = np.empty((len(rows), len(terms))), Problems(data.subjects)
    for i, term in enumerate(terms):
        if not columns.left_to_rules(term):
            columns.check(term, columns[term][needed], needed, problems)
        values[:, i] = np.where((columns[term] < 0) & (term.kind == "index"), np.nan, columns[term])
    problems.raise_if_any()
    whole = (rows.offsets, split, rows.event, entry.state, entry.counts)
    offsets, split, event, state, counts = (np.array(x, np.int64) for x in whole)
    start, stop, origin = map(np.array, (rows.start, rows.stop, entry.origin))
    return Schedule(offsets, split, start, stop, event, values, state, origin, counts)
