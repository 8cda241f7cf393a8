"""The centres, scales and knots of a fit, for a model that was rebuilt on other data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import ancestors

from pymc_recurrent.clocks import Clock
from pymc_recurrent.data.units import same_unit
from pymc_recurrent.graph.blanks import NO_UNIT, is_data_constant
from pymc_recurrent.graph.expressions import substitute
from pymc_recurrent.hazards.basis import BasisHazard
from pymc_recurrent.posterior.migration import with_sizes
from pymc_recurrent.processes.specification import Specification


def _check_definition(fitted: Sequence[str], own: Sequence[str]) -> None:
    """Refuse draws of variables that had the same names, but another meaning."""
    if with_sizes(fitted[0]) != own[0]:
        raise ValueError(
            f"The draws are of the clock {fitted[0]!r}, but the model has {own[0]!r}. Build the "
            "process as it was when it was sampled."
        )
    if NO_UNIT not in (fitted[1], own[1]) and not same_unit(fitted[1], own[1]):
        raise ValueError(
            f"The draws are for times in {fitted[1]!r}, but the model's data are in {own[1]!r}. "
            "Read them in the fitted unit."
        )


class FittedConstants:
    """Those of a model's constants from the data that had other values when it was sampled."""

    def __init__(self, idata: xr.DataTree, model: Any) -> None:
        stored = idata["constant_data"].data_vars if "constant_data" in idata.children else {}
        self._values: dict[str, np.ndarray] = {}
        for x in filter(is_data_constant, model.data_vars):
            if x.name in stored and (dims := model.named_vars_to_dims.get(x.name)):
                _check_definition(
                    stored[x.name][dims[0]].to_numpy().tolist(), model.coords[dims[0]]
                )
            elif x.name in stored and not np.array_equal(stored[x.name], x.data):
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

    def _with_knots(self, clock: Clock) -> Clock:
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
        structure = own.structure.mapped(lambda x: self.put_into([x])[0])
        return replace(
            own,
            structure=replace(structure, clocks=tuple(map(self._with_knots, structure.clocks))),
            frailty=own.frailty and own.frailty.mapped(lambda x: self.put_into([x])[0]),
        )
