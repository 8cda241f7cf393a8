"""Arithmetic on all the lanes at once, against NumPy."""

import numba
import numpy as np
import pytest

from pymc_recurrent.kernels.lanes import LANES, load, room, store


def test_arithmetic_with_lanes_and_numbers():
    @numba.njit
    def run(a, b):
        result = room(1, 2)[0]
        total = load(a) * load(b) - load(b) * 3.0
        total += load(a) + 0.5
        total *= load(b) - 1.0
        store(result[0], total)
        store(result[1], 7.0)
        return result

    a, b = np.random.default_rng(0).normal(size=(2, LANES))
    result = run(a, b)
    np.testing.assert_allclose(result[0], (a * b - 3 * b + a + 0.5) * (b - 1), atol=1e-14)
    assert (result[1] == 7).all() and result.ctypes.data % 64 == 0


@pytest.mark.parametrize("array", [np.zeros(2 * LANES)[::2], np.zeros(LANES, np.float32)])
def test_an_array_of_another_layout_does_not_compile(array):
    with pytest.raises(numba.TypingError):
        numba.njit(lambda x: store(x, 1.0))(array)
