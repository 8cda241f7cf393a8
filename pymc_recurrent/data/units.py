"""Units of time: how long each is, and when two names mean the same one."""

import re
from fractions import Fraction

from pymc_recurrent.data.cells import look_of
from pymc_recurrent.data.problems import DataError

SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR
YEAR = 1461 * DAY // 4

_NANOSECONDS = {
    name: length
    for names, length in {
        "ns nanos nanosecond nanoseconds": 1,
        "us \u03bcs micros microsecond microseconds": 10**3,
        "ms millis millisecond milliseconds": 10**6,
        "s sec secs second seconds": SECOND,
        "min mins minute minutes": 60 * SECOND,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w wk wks week weeks": 7 * DAY,
        "fortnight fortnights": 14 * DAY,
        "mo mos month months": YEAR // 12,
        "q quarter quarters": YEAR // 4,
        "y yr yrs year years": YEAR,
        "decade decades": 10 * YEAR,
        "century centuries": 100 * YEAR,
    }.items()
    for name in names.split()
}
_AMBIGUOUS = {
    "m": '"months" or "min"',
    "M": '"months" or "min"',
    "MS": '"months" or "ms"',
    "Ms": '"months" or "ms"',
}


def _parts(unit: str) -> tuple[Fraction, str]:
    """Split a unit such as "15min" into its multiple and its name."""
    if not isinstance(unit, str):
        raise TypeError(f'unit is a name such as "days" or "15min", not {unit!r}.')
    multiple = re.match(r"\s*(\d+(\.\d+)?)?", unit)
    assert multiple is not None
    return Fraction(multiple[1] or 1), unit[multiple.end() :].strip()


def length_of(unit: str | None) -> Fraction | None:
    """Give a unit's length in nanoseconds, or None for a free label such as "km"."""
    multiple, name = _parts(unit or "")
    if name in _AMBIGUOUS or look_of(name) not in _NANOSECONDS:
        return None
    return multiple * _NANOSECONDS[look_of(name)] or None


def required_length(unit: str | None) -> float:
    """Give the length in nanoseconds by which dates and durations are divided."""
    if length := length_of(unit):
        return float(length)
    if choices := _AMBIGUOUS.get(_parts(unit or "")[1]):
        raise DataError(f'unit="{unit}" is ambiguous. Write {choices}.')
    unknown = "" if unit is None else f'unit="{unit}" is not a length of time. '
    raise DataError(
        f"{unknown}The times are dates or durations, so say what one unit of time is: "
        'unit="h", "days", "weeks", "months", "quarters" or "years", for example.'
    )


def in_words(unit: str) -> tuple[str, str]:
    """Write a unit out, for one and for several."""
    length = length_of(unit)
    names = [name for name, own in _NANOSECONDS.items() if own == length]
    return (names[-2], names[-1]) if names else (unit, unit)


def same_unit(one: str, other: str) -> bool:
    """Tell whether two names are of the same length of time, or are the same free label."""

    def key(unit: str) -> Fraction | str:
        # Ambiguous names keep their case, which alone separates "m" from "M".
        label = unit.strip() if _parts(unit)[1] in _AMBIGUOUS else look_of(unit).removesuffix("s")
        return length_of(unit) or label

    return key(one) == key(other)


def with_words(time: float, unit: str | None) -> str:
    """Write a length of time, with any unit."""
    return f"{time:g} {in_words(unit)[int(time != 1)]}" if unit else f"{time:g}"
