"""Read what events, actions and time cost."""

from numbers import Real
from typing import Any

import numpy as np

from pymc_recurrent.clocks import Structure
from pymc_recurrent.data.names import find
from pymc_recurrent.data.problems import suggestion
from pymc_recurrent.simulation.arrays import Prices


def _number(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise TypeError(f"{name} must be one finite number, not {value!r}.")
    return float(value)


def _by_name(prices: Any, names: tuple[str, ...], argument: str) -> np.ndarray:
    result = np.zeros(len(names))
    for name, price in prices.items():
        if (found := find([name], names)[0]) < 0:
            hint = suggestion(name, names) if names else "It has no states, so pass one number."
            raise ValueError(f"{argument} names {name!r}, which the process does not have. {hint}")
        result[found] += _number(price, f"{argument}[{name!r}]")
    return result


def read_prices(
    structure: Structure, per_event: Any, per_time: Any, discount: Any
) -> Prices | None:
    """Read the arguments of `cumulative_cost`. The result is None if nothing has a price."""
    if (discount := _number(discount, "discount")) < 0:
        raise ValueError("discount cannot be negative. For 5% a year, it is log(1.05) a year.")
    if per_event is None and per_time is None:
        if discount:
            raise ValueError("discount= applies only to costs. Pass per_event= or per_time=.")
        return None
    if isinstance(per_event, Real) and len(structure.happenings) == 1:
        per_event = {structure.events[0]: per_event}
    if not (per_event is None or hasattr(per_event, "items")):
        raise TypeError(f"per_event is a dict, such as {{{structure.events[0]!r}: 100}}.")
    each = _by_name({} if per_event is None else per_event, structure.happenings, "per_event")
    rates = np.zeros(structure.n_states + 1)
    if hasattr(per_time, "items"):
        rates[: len(structure.states)] = _by_name(per_time, structure.states, "per_time")
    elif per_time is not None:
        rates = _number(per_time, "per_time") * np.append(~structure.absorbing, -1)
    return Prices(each, rates, discount)
