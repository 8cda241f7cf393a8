"""Landmark estimates, and numbers at risk."""

import numpy as np
import pandas as pd
import pytest
from helpers import intervals
from reference_cases import FOLDER

import pymc_recurrent as pr

LUNGS = pr.EventData.from_intervals(pr.load_data("bosms3"), state="state")
FROM_R = pd.read_csv(FOLDER / "landmarks.csv", keep_default_na=False).groupby(["since", "given"])


@pytest.mark.parametrize(("since", "given"), list(FROM_R.groups))
def test_the_landmark_estimate_matches_r(since, given):
    expected = FROM_R.get_group((since, given)).set_index(["state", "time"])
    result = pr.aalen_johansen(
        LUNGS, expected.index.unique("time"), since=since, state=given or None
    )
    for name in ("estimate", "se", "at_risk"):
        np.testing.assert_allclose(
            result[name].to_series()[expected.index], expected[name], atol=1e-9
        )


ROWS = [("A", 0, 2, 1), ("A", 2, 5, 1), ("B", 0, 1, 0), ("B", 3, 6, 1), ("C", 1, 4, 1)]
DATA = intervals(*ROWS)


def test_numbers_at_risk_allow_for_late_entry_and_time_off_risk():
    assert pr.nelson_aalen(DATA, [0, 1, 2, 3, 4, 7])["at_risk"].values.tolist() == [
        2,
        2,
        2,
        2,
        3,
        0,
    ]


def test_a_landmark_counts_from_its_time_among_those_at_risk_then():
    result = pr.nelson_aalen(DATA, [2, 4, 6], since=2)
    assert result["estimate"].values.tolist() == [[0, 0.5, 1.5]]
    by_subject = pr.nelson_aalen(DATA, 6, "subject", since=2)
    np.testing.assert_array_equal(by_subject["estimate"].squeeze(), [1, np.nan, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": 2, "state": "boss"}, "Did you mean 'bos'"),
        ({"state": "bos"}, "No subject is at risk in state 'bos' at time 0"),
        ({"since": 6}, "none can be before since=6"),
    ],
)
def test_an_empty_landmark_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pr.aalen_johansen(LUNGS, 5, **options)
