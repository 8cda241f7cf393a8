"""One error reports every problem of a table."""

import pytest
from helpers import intervals

import pymc_recurrent as pr


def test_all_problems_are_reported_together():
    rows = [(i, 5, 1, 0) for i in range(20)] + [(20, 0, None, 0), (21, 0, 2, 0), (21, 1, 3, 0)]
    with pytest.raises(pr.DataError, match="3 problems") as error:
        intervals(*rows)
    assert "19 more subjects have the same problem: 1, 2, 3, 4, 5 and 14 more" in str(error.value)
    assert sorted(error.value.to_frame()["subject"]) == list(range(22))
