"""Processes whose clocks follow a user's rules."""

import numpy as np
import pymc as pm
import pytest
from helpers import RULED, loglik, machine, windows

import pymc_recurrent as pr


def test_rules_equal_their_multi_state_form_on_random_paths():
    for source in (RULED, machine()):
        data = pr.simulate(source, windows(200, 8), 1)
        np.testing.assert_allclose(loglik(RULED, data), loglik(machine(), data))
        assert data.states == ("up", "down")


class Outbreak(pr.Rules):
    """Each susceptible is infected at a rate that follows the number who are infectious."""

    def __init__(self, size):
        self.susceptible, self.infectious, self.cases = size - 2, 0, 0

    def start(self, run):
        self.fall_ill(run), self.fall_ill(run)

    def fall_ill(self, run):
        run.enable(f"recover {self.cases}")
        self.cases, self.infectious = self.cases + 1, self.infectious + 1
        self.spread(run)

    def spread(self, run):
        run.disable("infect")
        if self.susceptible and self.infectious:
            run.enable("infect", pairs=self.susceptible * self.infectious)

    def step(self, run, event):
        if event == "infect":
            self.susceptible -= 1
            self.fall_ill(run)
        else:
            self.infectious -= 1
            self.spread(run)


def outbreak(contact, shape, scale, size=40):
    recoveries = dict.fromkeys((f"recover {i}" for i in range(size)), pr.Weibull(shape, scale))
    infection = pr.Exponential(rate=contact * pr.col("pairs") / size)
    return pr.ClockSystem({"infect": infection} | recoveries, Outbreak(size))


class OneCrew(pr.Rules):
    """Broken machines queue for one crew."""

    def __init__(self, machines):
        self.machines, self.queue = machines, []

    def start(self, run):
        for name in self.machines:
            run.enable(name)

    def step(self, run, event):
        if event == "repair":
            run.enable(self.queue.pop(0))
        else:
            self.queue.append(event)
        if self.queue and "repair" not in run.enabled:
            run.enable("repair")


def fleet(repair, shape, scale):
    machines = [f"machine {i}" for i in range(12)]
    hazards = dict.fromkeys(machines, pr.Weibull(shape, scale))
    return pr.ClockSystem(hazards | {"repair": pr.Exponential(rate=repair)}, OneCrew(machines))


@pytest.mark.parametrize(("build", "subjects"), [(outbreak, 10), (fleet, 2)])
def test_worked_examples_recover_their_parameters(build, subjects):
    truth = np.array([0.9, 2.5, 4])
    data = pr.simulate(build(*truth), windows(subjects, 300), 1)
    with pm.Model():
        theta = pm.LogNormal("theta", 0, 1.5, shape=3)
        pr.RecurrentPath("path", build(*(theta[k] for k in range(3))), observed=data)
        draws = (
            pm.sample(500, chains=1, progressbar=False, random_seed=1).posterior["theta"].values[0]
        )
    assert (abs(draws.mean(0) - truth) < 3.5 * draws.std(0)).all()
    assert (draws.std(0) < 0.1 * truth).all()
