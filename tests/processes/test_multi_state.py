"""A process from its moves."""

import numpy as np
import pytest
from helpers import loglik, rate
from reference_cases import CASES, data_of

import pymc_recurrent as pr

MOVES = {"well": ["bos", "dead"], "bos": ["dead"]}


@pytest.mark.parametrize(("name", "scale"), [("reset", "enabled"), ("forward", "calendar")])
def test_moves_give_the_reference_likelihood(name, scale):
    case = CASES[f"bosms3_clock_{name}"]
    hazards = {spec["event"]: pr.Weibull(**spec["parameters"]) for spec in case["clocks"]}
    process = pr.MultiState.from_moves(MOVES, hazards, time_scale=scale)
    assert loglik(process, data_of(case)).sum() == pytest.approx(case["loglik"], abs=1e-6)


def test_the_first_state_and_settings_for_some_moves():
    process = pr.MultiState.from_moves(MOVES, rate(0.1), log_hr={"bos_dead": np.log(3)})
    data = pr.EventData.from_times([2], 5, "well_bos")
    assert loglik(process, data).item() == pytest.approx(np.log(0.1) - 0.4 - 0.9)
    with pytest.raises(ValueError, match="log_hr is given for 'bos_ded'"):
        pr.MultiState.from_moves(MOVES, rate(0.1), {"bos_ded": 1})
    with pytest.raises(ValueError, match="hazard is given for 'bos_dead'"):
        pr.MultiState.from_moves(MOVES, {"bos_dead": rate(1)})
    with pytest.raises(ValueError, match="distinct names"):
        pr.MultiState.from_moves({"a_b": "c", "a": "b_c"}, rate(1))


def test_events_may_be_named_by_their_target():
    table = pr.load_data("bosms3")
    process = pr.MultiState.from_moves(
        MOVES, {"well_bos": rate(1), "well_dead": rate(2), "bos_dead": rate(3)}
    )
    own, by_target = (
        pr.EventData.from_intervals(table.assign(event=events), state="state")
        for events in (table["event"], table["event"].str.partition("_")[2])
    )
    np.testing.assert_allclose(loglik(process, by_target), loglik(process, own))
