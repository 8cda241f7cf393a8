"""The centres, scales and knots of a fit, for a model that was rebuilt on other data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import ancestors

from pymc_recurrent.clocks import Clock
from pymc_recurrent.graph.blanks import is_data_constant
from pymc_recurrent.graph.expressions import substitute
from pymc_recurrent.hazards.basis import BasisHazard
from pymc_recurrent.processes.specification import Specification


class FittedConstants:
    """Those of a model's constants from the data that had other values when it was sampled."""

    def __init__(self, idata: xr.DataTree, model: Any) -> None:
        stored = idata["constant_data"].data_vars if "constant_data" in idata.children else {}
        self._values: dict[str, np.ndarray] = {}
        for x in filter(is_data_constant, model.data_vars):
            if x.name in stored and not np.array_equal(stored[x.name], x.data):
                self._values[x.name] = stored[x.name].to_numpy()
                if self._values[x.name].shape != x.data.shape:
                    raise ValueError(
                        f"The draws were made with another number of {x.name}. Rebuild the model "
                        "on the fitted data, and pass new data as data=."
                    )

    def put_into(self, expressions: Sequence[Any]) -> list[Any]:
        """Put the fitted values into some expressions."""
        used = [x for x in ancestors(expressions) if is_data_constant(x) and x.name in self._values]
        return substitute(expressions, {x: pt.constant(self._values[x.name]) for x in used})

    def _clock(self, clock: Clock) -> Clock:
        clock = clock.mapped(lambda x: self.put_into([x])[0])
        hazard = clock.baseline
        if isinstance(hazard, BasisHazard) and hazard.ages_name in self._values:
            return clock.with_baseline(
                hazard.placed(hazard["weights"], self._values[hazard.ages_name])
            )
        return clock

    def specification(self, own: Specification) -> Specification:
        """Give the specification that was sampled."""
        if not self._values:
            return own
        return replace(
            own,
            structure=replace(own.structure, clocks=tuple(map(self._clock, own.clocks))),
            frailty=own.frailty and own.frailty.mapped(lambda x: self.put_into([x])[0]),
        )
