"""The share of its age that a clock keeps at some actions or events."""

from collections.abc import Mapping
from typing import Any

from pytensor.tensor import TensorVariable

from pymc_recurrent.data.cells import name_key
from pymc_recurrent.graph.blanks import BLANK_KINDS, left_out
from pymc_recurrent.graph.expressions import Parameterised, as_parameter, describe
from pymc_recurrent.graph.terms import ROW_KINDS, terms_in
from pymc_recurrent.memory.base import not_negative

MOST_KEPT = 4
"""A share above 1 is harm done. A plain number above this is surely a percentage."""


class AgeKept(Parameterised):
    """Its parameters are the shares, by name."""

    def __init__(self, shares: Mapping[Any, Any] | None) -> None:
        if not isinstance(shares, Mapping | None):
            raise TypeError(
                'age_kept is a dict from an action or an event to a share, as in {"service": 0.5}.'
            )
        given = {str(name).strip(): share for name, share in (shares or {}).items()}
        if len(set(map(name_key, given))) < len(shares or {}):
            raise ValueError(f"age_kept gives one name twice: {list(shares or {})}.")
        self.parameters = {}
        for name, share in given.items():
            if isinstance(share, int | float) and not 0 <= share <= MOST_KEPT:
                raise ValueError(
                    f"The age kept at {name!r} is a share, 0 or more and at most {MOST_KEPT}, not "
                    f"{share}. For 30%, write 0.3."
                )
            self.parameters[name] = (
                left_out(AgeKept, name, {})
                if share is None
                else as_parameter(share, f"The age kept at {name!r}")
            )

    def __bool__(self) -> bool:
        return bool(self.parameters)

    def __repr__(self) -> str:
        return f"{{{', '.join(f'{k!r}: {describe(x)}' for k, x in self.parameters.items())}}}"

    def share(self, name: str) -> TensorVariable:
        """Give a share, or NaN where it is negative."""
        return not_negative(self[name])

    def check(self) -> None:
        """Refuse terms that have no single value at an action."""
        for name, share in self.parameters.items():
            if others := [x for x in terms_in([share]) if x.kind not in ROW_KINDS | BLANK_KINDS]:
                raise ValueError(
                    f"The age kept at {name!r} can depend on covariates, but not on {others[0]}. "
                    "Add its values as a covariate, with with_measurements()."
                )
