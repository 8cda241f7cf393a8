"""Each subject's state and counts at entry."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    UNIT,
    assert_mean,
    both_evaluators,
    event_counts,
    fixed_model,
    illness_death,
    loglik,
    machine,
    times,
    windows,
    with_states,
)

import pymc_recurrent as pr


def test_an_index_event_counts_excites_and_moves_but_is_not_scored():
    data = times([0, 2], 5, index_event=True)
    integral = 2.5 - 0.4 * (np.expm1(-5) + np.expm1(-3))
    expected = np.log(0.5 + 0.4 * np.exp(-2)) - integral, integral
    assert both_evaluators(pr.Hawkes(0.5, 0.4, 1), data) == pytest.approx(expected)
    assert loglik(pr.CountDependent(1, 1), data) == pytest.approx(np.log(2) - 4 - 9)
    broken = times([0, 2], 2, ["fail", "repair"], index_event=True)
    assert loglik(machine(), broken) == pytest.approx(-2)
    mainshocks = times({i: [0] for i in range(5000)}, 50, index_event=True)
    assert_mean(event_counts(pr.simulate(pr.Hawkes(0, 0.5, 1), mainshocks, 1)) - 1, 1)


def test_a_death_at_entry_ends_the_path():
    data = times({"A": [0], "B": []}, 3, "well_death", index_event=True)
    fit = fixed_model(process := illness_death(UNIT, UNIT, UNIT), data)
    np.testing.assert_allclose(loglik(process, data), [0, -6])
    ahead = pr.forecast(horizon=1, **fit)["state_probability"]
    assert ahead.sel(subject="A", state="dead").item() == 1


def test_a_count_that_names_no_event_matters_only_to_a_process_that_reads_counts():
    def process(rate):
        return pr.MultiState([pr.Clock("a", pr.Exponential(rate=rate)), pr.Clock("b", UNIT)])

    data = windows(1, 2, prior_events=3)
    assert loglik(process(1), data) == -4
    with pytest.raises(pr.DataError, match="which event it counts"):
        loglik(process(1 + pr.count()), data)


@pytest.mark.parametrize(
    "column", [{"prior_events": [2, None]}, {"prior_events": [2, -9]}, {"Prior_Events": [2, 1]}]
)
def test_a_faulty_column_of_counts_is_refused_only_where_counts_matter(column):
    rows = pd.DataFrame({"id": [1, 2], "start": 5, "stop": 6, "event": 0, **column})
    data = pr.EventData.from_intervals(rows)
    for same in (data, pr.EventData.from_intervals(data.to_frame())):
        with pytest.raises(pr.DataError, match="prior_events=None"):
            loglik(pr.CountDependent(1, 1), same)
        assert (loglik(pr.GapTime(UNIT), same) == -1).all()
    ignored = pr.EventData.from_intervals(rows, prior_events=None)
    assert (loglik(pr.CountDependent(1, 1), ignored) == -1).all()


def test_a_prior_event_that_rules_out_the_first_state_is_refused():
    process, rows = illness_death(UNIT, UNIT, UNIT), with_states("ill").assign(start=5)
    with pytest.raises(pr.DataError, match=r"Subject 0 has had 'ill'.*state="):
        loglik(
            process,
            pr.EventData.from_intervals(rows.drop(columns="state"), prior_events={"ill": 1}),
        )
    assert loglik(process, pr.EventData.from_intervals(rows, prior_events={"ill": 1})) == -2
