"""Replay finds when each clock ran, and refuses paths that cannot happen."""

import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import (
    RULED,
    UNIT,
    WITH_STATE,
    illness_death,
    intervals,
    loglik,
    machine,
    machine_path,
    times,
    windows,
)

import pymc_recurrent as pr


def test_an_event_must_be_possible_in_its_state():
    with pm.Model(), pytest.raises(pr.DataError) as error:
        pr.RecurrentPath("path", machine(), observed=times({"A7": [2]}, 5, "repair"))
    assert str(error.value).startswith(
        "Subject 'A7' has event 'repair' at time 2.0, but is in state 'up', where only 'fail' can"
    )
    columns = ["id", "start", "stop", "event", "state"]
    broken = intervals((1, 0, 2, "repair", "down"), columns=columns, state="state")
    assert loglik(machine(), broken) == pytest.approx(-2)


def test_a_record_that_ends_on_an_event_charges_every_running_clock():
    class Both(pr.Rules):
        def start(self, run):
            run.enable("a"), run.enable("b")

        def step(self, run, event):
            run.disable("b")

    hazards = {"a": UNIT, "b": pr.Exponential(rate=3)}
    for process in (
        pr.ClockSystem(hazards, Both()),
        pr.MultiState([pr.Clock(*x) for x in hazards.items()]),
    ):
        assert loglik(process, times([2], 2, "a")) == pytest.approx(-8)


@pytest.mark.parametrize(
    ("process", "data", "message"),
    [
        (
            RULED,
            times({"A": [1, 2]}, 5, "fail"),
            r"'A' has event 'fail' at time 2.0.*off.*'repair'",
        ),
        (
            pr.MultiState([pr.Clock("a", UNIT, delay=2), pr.Clock("b", UNIT)]),
            times({"A": [3, 4]}, 5, "a"),
            r"'A' has event 'a' at time 4.0.*dead time until 5.0.*running then: 'b'",
        ),
        (machine(), times({"A": [1]}, 5, "fial"), "'A' has event 'fial'.*Did you mean 'fail'"),
        (pr.GapTime(UNIT), machine_path(), "Subject 0.*models one event"),
        (machine(initial=None), machine_path(), "first state is not known"),
        (machine(), intervals(("A", 0, 1, None, "upp"), **WITH_STATE), "'A' is in state 'upp'"),
        (
            machine(),
            intervals(("A", 0, 1, None, "up"), ("A", 1, 2, None, "down"), **WITH_STATE),
            "'A' is in state 'down' from time 1.0, but its events so far leave it in 'up'",
        ),
        (
            illness_death(UNIT, UNIT, UNIT),
            intervals(("A", 0, 1, "well_death"), ("A", 1, 2, None)),
            r"'A' has the row \(1.0, 2.0\] after entering the absorbing state 'dead'",
        ),
        (
            illness_death(UNIT, UNIT, UNIT),
            times({"A": [1, 2]}, 5, {"A": ["well_death", "ill"]}),
            "'A' has the row.*absorbing",
        ),
        (
            pr.GapTime(UNIT, pr.col("x")),
            windows(3, 1, x=[0, None, 1]),
            "Subject 1 has a missing.*'x'",
        ),
        (pr.GapTime(UNIT, pr.col("agee")), windows(1, 1, age=1), "Did you mean 'age'"),
        (pr.GapTime(UNIT, pt.ones(2)[pr.count()]), times([1, 2], 5), r"Subject 0.*pt\.minimum"),
        (pr.Hawkes(1, 1, 1), times([1], 5, prior_events=2), "Subject 0 has prior events"),
    ],
)
def test_impossible_data_are_refused_when_the_model_is_built(process, data, message):
    with pm.Model(), pytest.raises(pr.DataError, match=message):
        pr.RecurrentPath("path", process, observed=data)
