"""Make times equal that differ only by rounding."""

import numpy as np

EPSILON = np.finfo(np.float64).eps


def _nearest_decimal(values: np.ndarray, scale: float) -> np.ndarray:
    digits = 12 - np.ceil(np.log10(scale)) if scale > 0 else -1
    return np.round(values, int(digits)) + 0.0 if 0 <= digits <= 22 else values


def as_decimal(result: np.ndarray, operand: np.ndarray) -> np.ndarray:
    """Undo the rounding in sums or differences of decimals, so that 61.7 - 61.4 is 0.3."""
    size = np.where(np.isfinite(operand), np.abs(operand), 0.0)
    decimal = _nearest_decimal(result, size.max(initial=0))
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(decimal - result) <= 2 * EPSILON * size, decimal, result)


def unified(arrays: list[np.ndarray], known: np.ndarray, slack: float) -> list[np.ndarray]:
    """Replace each group of times that differ only by rounding, or by `slack`, with one value.

    `known` has all the times that are in the `arrays`, in any order.
    """
    times = np.unique(known[np.isfinite(known)])
    tolerance = slack + 4 * EPSILON * times
    close = np.append(False, np.diff(times) <= tolerance[1:])
    # Whole numbers are exact, however large.
    if not close.any() or not (times % 1).any():
        return arrays
    grouped = close | np.roll(close, -1)
    times, tolerance, close = times[grouped], tolerance[grouped], close[grouped]
    group, first = np.cumsum(~close) - 1, np.flatnonzero(~close)
    is_decimal = _nearest_decimal(times, times[-1]) == times
    chosen = times[np.lexsort((~is_decimal, group))[first]][group]
    # A long chain of close times is real detail, so times far from the chosen one stay put.
    chosen = np.where(np.abs(chosen - times) <= 2 * tolerance, chosen, times)
    places = [np.minimum(np.searchsorted(times, x), len(times) - 1) for x in arrays]
    return [np.where(times[i] == x, chosen[i], x) for x, i in zip(arrays, places, strict=True)]
