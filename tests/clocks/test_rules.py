"""Rules that enable and disable clocks."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import (
    PYTHON,
    UNIT,
    MachineRules,
    assert_mean,
    event_counts,
    loglik,
    machine_path,
    ruled,
    times,
    windows,
)

import pymc_recurrent as pr


@pytest.mark.parametrize("use", [loglik, pr.simulate])
def test_an_exception_in_the_rules_names_its_subject_and_time(use):
    class Broken(MachineRules):
        def step(self, run, event):
            raise KeyError("spares")

    process = pr.ClockSystem({"fail": pr.Exponential(rate=50)}, Broken())
    with pytest.raises(
        pr.RulesError, match=r"Subject 'A'.*at time 0\.\d+.*KeyError: 'spares'"
    ) as error:
        use(process, times({"A": [0.5]}, 5, "fail"))
    assert isinstance(error.value.__cause__, KeyError)


def test_rules_pass_labels_for_an_index():
    class Alternate(pr.Rules):
        def start(self, run):
            run.enable("e", part="new")

        def step(self, run, event):
            run.enable("e", part="used")

    with pm.Model(coords={"part": ["used", "new"]}):
        process = pr.ClockSystem(
            {"e": pr.Exponential(rate=pt.constant([0, 2.0])[pr.index("part")])}, Alternate()
        )
    assert loglik(process, times([1], 5, "e")) == pytest.approx(np.log(2) - 2)
    assert_mean(event_counts(pr.simulate(process, windows(2000, 0.5), 1)), 1 - np.exp(-1))


def test_rules_may_have_a_length():
    class Queue(MachineRules):
        def __len__(self):
            return 0

    process = pr.ClockSystem({"fail": pr.Weibull(1.5, 2), "repair": UNIT}, Queue())
    assert loglik(process, machine_path()) == pytest.approx(-5.727537, abs=1e-6)
    assert pr.simulate(process, windows(20, 8), 1).states == ("up", "down")


@pytest.mark.parametrize(
    ("argument", "remedy"),
    [("age", "VirtualAge"), ("delay", "cannot be learned"), ("load", r"beta \* pr\.col\('load'\)")],
)
def test_rules_refuse_a_model_variable(argument, remedy):
    process = ruled(lambda run: run.enable("event", **{argument: pt.dscalar()}))
    for use in (loglik, pr.simulate):
        with pytest.raises(pr.RulesError, match=f"model variable as {argument}=.*{remedy}"):
            use(process, windows(1, 1))


def test_the_remedy_for_a_model_variable_in_the_rules():
    beta = pt.dscalar()
    process = ruled(lambda run: run.enable("event", load=2), log_hr=beta * pr.col("load"))
    value = pr.path_loglikelihood(process, windows(1, 1)).eval({beta: 0.5}, mode=PYTHON)
    assert value == pytest.approx(-np.e)
