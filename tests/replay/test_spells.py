"""The ages at which spells begin and end."""

import numpy as np
import pandas as pd
from helpers import loglik

import pymc_recurrent as pr


def test_a_gap_on_a_break_stays_on_it_in_any_unit():
    start = 70 * 365.25 + np.arange(500)
    values = []
    for unit in (1, 365.25):
        frame = pd.DataFrame({"id": range(500), "start": start / unit, "stop": (start + 1) / unit})
        data = pr.EventData.from_intervals(frame.assign(event=1), last_event="start")
        hazard = pr.PiecewiseConstant(np.array([0.1, 0.9]) * unit, [1 / unit])
        values.append(loglik(pr.GapTime(hazard), data) - np.log(unit))
    np.testing.assert_allclose(values, np.log(0.1) - 0.1)
