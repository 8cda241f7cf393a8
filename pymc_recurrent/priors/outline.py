"""A process with blanks, as far as it can be known without making any variable."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.clocks import Clock
from pymc_recurrent.clocks.chances import Chances
from pymc_recurrent.data import EventData
from pymc_recurrent.frailty import Frailty
from pymc_recurrent.graph.blanks import blanks_in
from pymc_recurrent.graph.expressions import substitute
from pymc_recurrent.priors.designs import terms_of, total
from pymc_recurrent.processes import Process
from pymc_recurrent.processes.specification import structure_of

type Change = Callable[[TensorVariable], TensorVariable]


def filling(values: dict[Any, TensorVariable]) -> Change:
    """Make the function that puts values in place of blanks."""
    return lambda expression: substitute([expression], values)[0]


def rebuilt(clock: Clock) -> Clock:
    """Apply the time ratio again, and check the terms, after a clock's expressions have changed."""
    return clock.with_baseline(clock.baseline)


def with_values[Part: Frailty | Chances](part: Part, values: dict[Any, TensorVariable]) -> Part:
    """Put values in place of the blanks of a frailty or of chances, and check their terms again."""
    result = part.mapped(filling(values))
    result.check()
    return result  # type: ignore[return-value]


def outlined(process: Process, data: EventData) -> Process:
    """Fill the blanks with stand-ins that read the same terms, which gives the same spells."""
    by_rules, values = structure_of(process, data).passes_values, {}
    for blank in blanks_in(process.expressions()):
        terms = terms_of(blank.label, data, by_rules) if blank.kind == "formula" else []
        values[blank] = total([pt.dscalar(), *(term.variable() for term in terms)])
    if not values:
        return process
    clocks = (rebuilt(clock.mapped(filling(values))) for clock in process.clocks)
    frailty = process.frailty and with_values(process.frailty, values)
    chances = {name: with_values(own, values) for name, own in process.chances.items()}
    return process.with_parts(clocks, frailty, chances)
