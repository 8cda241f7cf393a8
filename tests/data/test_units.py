"""Units of time."""

import pytest
from helpers import at_risk, january, read, rows, times

import pymc_recurrent as pr


@pytest.mark.parametrize(
    ("unit", "days"),
    [("weeks", 7), ("W", 7), ("Q", 91.3125), ("quarters", 91.3125), ("Y", 365.25), ("30D", 30)],
)
def test_units(unit, days):
    data = read(rows(january([1]), january([29])), unit=unit)
    assert at_risk(data) == pytest.approx(28 / days, rel=1e-15)


@pytest.mark.parametrize(
    ("unit", "message"),
    [("m", "ambiguous"), ("M", "ambiguous"), ("MS", "ambiguous"), ("km", "not a length of time")],
)
def test_a_unit_for_dates_must_be_one_length_of_time(unit, message):
    with pytest.raises(pr.DataError, match=message):
        read(rows(january([1]), january([29])), unit=unit)
    assert at_risk(read(rows([0], [28]), unit=unit)) == 28


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("D", "days", True),
        ("7D", "Weeks", True),
        ("km", "KM", True),
        ("cycle", "cycles", True),
        (None, "km", True),
        ("D", "W", False),
        ("km", "miles", False),
        ("m", "M", False),
        ("ms", "MS", False),
        ("ms", "m", False),
    ],
)
def test_units_are_compared_by_length_or_by_label(one, other, same):
    first, second = (times([], 1, unit=unit).axis for unit in (one, other))
    assert first.has_unit_of(second) == second.has_unit_of(first) == same
