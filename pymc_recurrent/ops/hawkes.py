"""The sums of a self-exciting process, with their gradient, in one pass over its rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from pymc_recurrent.graph.expressions import log_of
from pymc_recurrent.kernels import simd
from pymc_recurrent.kernels.caching import cached, source_key
from pymc_recurrent.ops.recurrence import linear_recurrence
from pymc_recurrent.ops.special import exprel
from pymc_recurrent.ops.value_and_jacobian import ValueAndJacobian

_exprel = simd.polynomial([1 / math.factorial(k + 1) for k in range(7)])
_exprel_slope = simd.polynomial([(k + 1) / math.factorial(k + 2) for k in range(7)])


@cached(error_model="numpy")
def _sums(
    rate: Any, jump: Any, decay: Any, subject: Any, width: Any, at_risk: Any, fired: Any
) -> Any:
    """`level` is the sum of exp(-decay * u) over earlier events, and `slope` its derivative."""
    out, row = np.zeros((8, len(rate))), 0
    for own in range(len(rate)):
        base, size, pace = rate[own], jump[own], decay[own]
        level = slope = logs = by_rate = by_jump = by_decay = time = area = area_slope = 0.0
        while row < len(subject) and subject[row] == own:
            w, z = width[row], -pace * width[row]
            kept = math.exp(z)
            if at_risk[row]:
                mean = _exprel(z) if z > -0.02 else (kept - 1) / z
                mean_slope = _exprel_slope(z) if z > -0.02 else (kept - mean) / z
                time, area = time + w, area + level * w * mean
                area_slope += w * (slope * mean - level * w * mean_slope)
            level, slope = level * kept, (slope - w * level) * kept
            if fired[row]:
                inverse = 1 / (base + size * level)
                logs, by_rate = logs - math.log(inverse), by_rate + inverse
                by_jump, by_decay = by_jump + level * inverse, by_decay + size * slope * inverse
                level += 1
            row += 1
        results = (
            logs,
            base * time + size * area,
            by_rate,
            by_jump,
            by_decay,
            time,
            area,
            size * area_slope,
        )
        for k in range(8):
            out[k, own] = results[k]
    return out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7]


class HawkesSums(ValueAndJacobian):
    """By subject: the summed log intensity at its events, and its integral.

    The inputs are the rate, the jump and the decay by subject. Then, for rows that cover all its
    time from entry: the subject, the width, whether it is at risk, and whether an event ends it.
    """

    __props__ = ()
    n_values, n_varying = 2, 3

    def body(self, *inputs: Any) -> list[Any]:
        subject, width, at_risk, fired = inputs[3:]
        rate, jump, decay = (x[subject] for x in inputs[:3])
        goes_on = pt.concatenate([np.zeros(1), pt.eq(subject[1:], subject[:-1])])
        kept = pt.exp(-decay * width)
        after = linear_recurrence(kept * goes_on, fired.astype("float64"))
        level = pt.concatenate([np.zeros(1), after[:-1]]) * goes_on
        logs = log_of(pt.switch(fired, rate + jump * level * kept, 1.0))
        integral = at_risk * width * (rate + jump * level * exprel(-decay * width))
        return [pt.zeros_like(inputs[0])[subject].inc(x) for x in (logs, integral)]

    def kernel(self, node: Apply) -> tuple[Any, str | None]:
        return _sums, source_key(HawkesSums, _sums)

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        for storage, result in zip(output_storage, _sums(*map(np.array, inputs)), strict=True):
            storage[0] = result
