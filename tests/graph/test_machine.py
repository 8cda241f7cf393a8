"""The register machine's calls back into Python."""

import signal
import sys

import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import assert_mean, event_counts, ruled, windows

import pymc_recurrent as pr
from pymc_recurrent.simulation.simulator import Simulator


def test_the_simulator_runs_operations_that_it_has_no_instruction_for():
    rate = pt.interp(pr.col("x"), [0, 1], [1, 3]) * pt.arctan(pt.cumsum(pr.cols(["x", "x"]))[-1])
    data = pr.simulate(pr.GapTime(pr.Exponential(rate=rate)), windows(3000, 1, x=0.5), 1)
    assert_mean(event_counts(data), np.pi / 2)


@pytest.mark.parametrize("kind", ["rules", "op"])
def test_an_interrupt_on_entering_a_callback_is_raised(kind):
    process = ruled(lambda run: run.enable("event"))
    if kind == "op":
        process = pr.GapTime(pr.Exponential(rate=1 + pt.i0(pr.last_gap())))
    calls = []

    def interrupt(frame, event, _):
        # The first Python function that compiled code calls, before any line of it has run.
        if event == "call" and frame.f_back.f_code is Simulator._call.__code__:
            calls.append(frame.f_code.co_name)
            if calls.count(calls[-1]) == 20:
                signal.raise_signal(signal.SIGINT)

    pr.simulate(process, windows(1, 1), 1)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            pr.simulate(process, windows(1, 500), 1)
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, previous)


def test_an_interrupt_in_a_finaliser_during_a_callback_is_raised():
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def step(run):
        Interrupted()

    with pytest.raises(KeyboardInterrupt):
        pr.simulate(ruled(lambda run: run.enable("event"), step), windows(1, 50), 1)
