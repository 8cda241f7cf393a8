"""Covariates that were computed from the events."""

import numpy as np
import pytest
from helpers import fixed_model, loglik

import pymc_recurrent as pr

CGD = pr.load_data("cgd")[["id", "start", "stop", "event"]]


def process(term):
    return pr.GapTime(pr.Exponential(rate=0.002), 0.001 * term)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (CGD["stop"] - CGD["start"], "length of its own row"),
        (CGD["stop"], "time at which its row stops"),
        (CGD.groupby("id")["event"].transform("count"), "total number of events"),
    ],
)
def test_a_rows_own_outcome_is_no_covariate(column, message):
    with pytest.raises(pr.DataError, match=f"'x' is the.*{message}"):
        loglik(process(pr.col("x")), pr.EventData.from_intervals(CGD.assign(x=column)))


@pytest.mark.parametrize(
    "use",
    [
        pr.simulate,
        lambda *both: pr.mean_cumulative(times=300, **fixed_model(*both)),
        lambda *both: pr.forecast(horizon=300, **fixed_model(*both)),
    ],
    ids=["simulate", "curve", "forecast"],
)
def test_a_column_of_earlier_events_is_scored_but_never_replayed(use):
    frame = CGD.assign(earlier=CGD.groupby("id").cumcount())
    data, derived = pr.EventData.from_intervals(frame), process(pr.col("earlier"))
    np.testing.assert_allclose(loglik(derived, data), loglik(process(pr.count()), data))
    with pytest.raises(pr.DataError, match=r"'earlier' at an event.*pr\.count"):
        use(derived, data)
    measured = frame[["id", "start", "earlier"]]
    external = pr.EventData.from_intervals(CGD).with_measurements(measured, time="start")
    for remedy in (external, data.assign(earlier=0)):
        use(derived, remedy)
