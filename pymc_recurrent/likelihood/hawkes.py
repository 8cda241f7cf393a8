"""The shortcut for a plain Hawkes process, whose two clocks are summed in one kernel."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.data.rows import NO_EVENT, changes
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.graph.terms import ROW_KINDS
from pymc_recurrent.hazards import Exponential
from pymc_recurrent.memory import Excitation
from pymc_recurrent.ops.hawkes import HawkesSums
from pymc_recurrent.replay.replay import Replay


def is_plain_hawkes(replay: Replay) -> bool:
    """Tell whether one event excites itself, from no past, with each subject's terms constant."""
    structure, entry, rows = replay.structure, replay.entry, replay.data.rows
    if [type(clock.hazard) for clock in structure.clocks] != [Exponential, Excitation]:
        return False
    if (
        len(structure.events) > 1
        or structure.may_end()
        or structure.states
        or structure.delay.any()
    ):
        return False
    if structure.clocks[0].memory or entry.brings.any() or entry.updated.any():
        return False
    if any(x.kind not in ROW_KINDS for clock in structure.clocks for x in clock.terms):
        return False
    values = (replay.columns[term] for term in replay.specification.row_terms)
    return all(
        ((x == x[rows.first][rows.subject]) & (x >= 0 if x.dtype.kind == "i" else True)).all()
        for x in values
    )


def hawkes_sums(replay: Replay) -> tuple[TensorVariable, TensorVariable]:
    """Give by subject the summed log intensity, or -inf if it is invalid, and the integral."""
    rows, zeros = replay.data.rows, np.zeros(len(replay.data.subjects))
    (base, is_valid), (excited, is_also) = (clock.checked() for clock in replay.structure.clocks)
    rate = pt.exp(base.hazard.log_hazard(pt.constant(1.0)) + base["log_hr"])
    parameters = rate, excited.hazard["jump"] * pt.exp(excited["log_hr"]), excited.hazard["decay"]
    lift = Lifter(replay.columns.per_subject(replay.specification.expressions(), "Hawkes"))
    # Before each row comes the time off risk, if there is any.
    off = np.where(changes(rows.subject), 0.0, rows.start - np.roll(rows.stop, 1))
    width = np.column_stack([off, rows.stop - rows.start]).ravel()
    at_risk = np.tile([False, True], len(rows))
    fired, kept = at_risk & np.repeat(replay.history.event != NO_EVENT, 2), at_risk | (width > 0)
    columns = (x[kept] for x in (np.repeat(rows.subject, 2), width, at_risk, fired))
    inputs = map(pt.as_tensor_variable, (*(lift(x) + zeros for x in parameters), *columns))
    logs, integral = HawkesSums()(*inputs)[:2]
    return logs + lift(pt.switch(is_valid & is_also, np.float64(0), -np.inf)), integral
