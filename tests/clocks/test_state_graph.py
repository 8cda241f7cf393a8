"""The state during each row, as the data record it or the events imply it."""

import numpy as np
import pytest
from helpers import CLEAN, UNIT, illness_death, loglik, read, with_states

import pymc_recurrent as pr


def test_a_column_of_the_processs_own_states_is_never_ignored():
    unit = pr.Exponential(rate=1)
    frame = CLEAN[3:4].assign(state="Ill")
    assert loglik(illness_death(unit, unit, unit), read(frame)) == -7
    assert loglik(illness_death(unit, unit, unit), read(frame.assign(state="Ohio"))) == -14


@pytest.mark.parametrize(
    ("states", "message"),
    [
        (["ill", None, "ill"], "Subject 1 has a row with nothing in column 'state'"),
        (["ill", "il", "well"], "Subject 1 is in state 'il'.*Did you mean 'ill'"),
        (["wel"], "Subject 0 is in state 'wel'.*rename"),
    ],
)
def test_a_fault_in_a_column_named_state_is_refused(states, message):
    process = illness_death(UNIT, UNIT, UNIT)
    with pytest.raises(pr.DataError, match=message):
        loglik(process, pr.EventData.from_intervals(with_states(*states)))
    renamed = with_states(*states).rename(columns={"state": "note"})
    assert (loglik(process, pr.EventData.from_intervals(renamed)) == -14).all()


def test_a_clock_with_no_source_does_not_make_a_state_of_a_typo():
    def process(source):
        clocks = [pr.Clock("ill", UNIT, "well", "ill"), pr.Clock("death", UNIT, source, "dead")]
        return pr.MultiState(clocks)

    data = pr.EventData.from_intervals(with_states("well", "wel"), state="state")
    with pytest.raises(pr.DataError, match=r"Subject 1 is in state 'wel'.*Did you mean 'well'"):
        loglik(process(None), data)
    np.testing.assert_allclose(loglik(process(["well", "ill", "wel"]), data), [-14, -7])
