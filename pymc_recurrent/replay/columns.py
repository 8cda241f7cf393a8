"""The values of the terms that the data fix: covariates, and positions among labels."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pymc_recurrent.data import EventData
from pymc_recurrent.data.cells import positions
from pymc_recurrent.data.problems import Problems, listing, show
from pymc_recurrent.data.rows import changes
from pymc_recurrent.graph.terms import Term, scalar_terms, terms_in
from pymc_recurrent.processes.specification import Specification

MISSING, UNSEEN = -1, -2
"""The position of a blank cell, and of a label that is not among the levels."""


class Columns:
    """Reads each `col` or `index` term from the data, once."""

    def __init__(self, specification: Specification, data: EventData) -> None:
        self._specification, self._data = specification, data
        self._read: dict[Term, np.ndarray] = {}

    def left_to_rules(self, term: Term) -> bool:
        """Tell whether only the rules can give this term a value."""
        return self._specification.structure.passes_values and not self._data.has_column(term.label)

    def __getitem__(self, term: Term) -> np.ndarray:
        """Give the term's value in each row."""
        data, rows = self._data, self._data.rows
        if term not in self._read:
            if self.left_to_rules(term):
                values = np.full(len(rows), np.nan if term.kind == "col" else MISSING)
            elif term.kind == "col":
                values = data.covariates.numbers(term.label, rows, data.subjects)[
                    rows.covariate_row
                ]
            else:
                codes, labels = data.labels(term.label)
                values = np.append(self.positions(term, labels.tolist()), MISSING)[codes]
            self._read[term] = values
        return self._read[term]

    def positions(self, term: Term, labels: list[Any]) -> np.ndarray:
        """Find labels among an `index` term's levels."""
        levels = self._specification.levels[term]
        if tuple(labels) == levels:
            return np.arange(len(levels))
        found = positions(labels, levels)
        return np.where(found < 0, UNSEEN, found)

    def check(self, term: Term, values: np.ndarray, row: np.ndarray, problems: Problems) -> None:
        """Note the values that are missing or unknown, where a clock reads them in these rows."""
        data, rows, name = self._data, self._data.rows, term.label
        problems.add(
            "missing covariate",
            ~np.isfinite(values) if term.kind == "col" else values == MISSING,
            rows.subject[row],
            lambda i: (
                f"has a missing or infinite value of {name!r} in the row "
                f"({rows.start[row[i]]}, {rows.stop[row[i]]}]"
            ),
            f"It is not a column of the data, so pass it in the rules: run.enable(..., {name}=...)."
            if self.left_to_rules(term)
            else "Fill it in, or leave the subject out.",
        )
        if term.kind == "index" and (values == UNSEEN).any():

            def describe(i: int) -> str:
                what = f"gets a {name!r} from the rules"
                if not self.left_to_rules(term):
                    codes, labels = data.labels(name)
                    what = f"has {name} {show(labels[codes[row[i]]])}"
                among = f"in the coordinate {term.dim!r}" if term.dim else "a level of the factor"
                return f"{what}, which is not {among}"

            problems.add(
                "unknown label",
                values == UNSEEN,
                rows.subject[row],
                describe,
                f"That has {listing(self._specification.levels[term], 5)}. "
                + (
                    'In a prediction, new_levels="sample" draws fresh effects for new labels.'
                    if term.dim
                    else "The fit says nothing of any other."
                ),
            )

    def in_rows(self, row: np.ndarray, expression: Any) -> Callable[[Term], np.ndarray]:
        """Give the terms of an expression in some rows, and refuse any that lack a value."""
        problems = Problems(self._data.subjects)
        for term in scalar_terms(terms_in([expression])):
            self.check(term, self[term][row], row, problems)
        problems.raise_if_any()
        return lambda term: stacked(term, lambda scalar: self[scalar][row])

    def per_subject(self, expressions: Iterable[Any], user: str) -> Callable[[Term], np.ndarray]:
        """Give the terms of some expressions by subject, and refuse any that change."""
        rows, problems = self._data.rows, Problems(self._data.subjects)
        for term in scalar_terms(terms_in(expressions)):
            values = self[term]
            self.check(term, values, np.arange(len(rows)), problems)
            problems.add(
                "covariate changes",
                changes(values) & ~changes(rows.subject) & np.isfinite(values),
                rows.subject,
                lambda i, term=term: f"has a {term.label!r} that changes at time {rows.start[i]}",  # type: ignore[misc]
                f"{user} can use only covariates that are constant within each subject.",
            )
        problems.raise_if_any()
        return lambda term: stacked(term, lambda scalar: self[scalar][rows.first])


def stacked(term: Term, value_of: Any) -> np.ndarray:
    """Get a term's values from a function of scalar terms."""
    if term.kind != "cols":
        return value_of(term)
    # Stored by columns, which makes a product with coefficients faster.
    return np.stack([value_of(Term("col", name)) for name in term.label]).T
