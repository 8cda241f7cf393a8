"""Survival until a late entry, which selects subjects with small frailties."""

import numpy as np
import pytest
from helpers import UNIT, assert_mean, event_counts, illness_death, intervals, loglik, windows

import pymc_recurrent as pr


@pytest.mark.parametrize("hazard", [pr.Exponential(rate=0.5), pr.Weibull(1, 2)])
@pytest.mark.parametrize("last_event", [0, "start"])
def test_selection_by_survival_is_the_same_for_every_family(hazard, last_event):
    death = pr.Clock("death", hazard, "alive", "dead")
    process = pr.MultiState([death], frailty=pr.GammaFrailty(1, population="origin"))
    frame = windows(10_000, 4).to_frame().assign(start=2)
    data = pr.EventData.from_intervals(frame, last_event=last_event)
    np.testing.assert_allclose(np.exp(loglik(process, data)), 2 / 3)
    assert_mean(event_counts(pr.simulate(process, data, 1)) == 0, 2 / 3)


def test_selection_that_depends_on_unseen_moves_is_refused():
    columns = ["id", "start", "stop", "event", "state"]
    data = intervals((1, 2, 4, None, "ill"), columns=columns, state="state", last_event=1)

    def process(population):
        return illness_death(UNIT, UNIT, UNIT, frailty=pr.GammaFrailty(1, population=population))

    with pytest.raises(pr.DataError, match=r'Subject 1.*population="entry"'):
        loglik(process("origin"), data)
    assert loglik(process("entry"), data) == pytest.approx(np.log(1 / 3))
