"""The vectorised elementary functions."""

import numba
import numpy as np

from pymc_recurrent.kernels import simd


def applied(function, x):
    return numba.njit(lambda x: np.array([function(value) for value in x]))(x)


def test_exp2_with_overflow_underflow_and_nan():
    edges = [0, np.inf, -np.inf, np.nan, 1023.4, 1024, -1022, -1100, 1e300, -1e300]
    x = np.append(np.random.default_rng(0).uniform(-1022, 1023, 10_000), edges)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(applied(simd.exp2, x), np.exp2(x), rtol=1e-15)


def test_expm1_log_and_log1p():
    x = np.exp(np.random.default_rng(0).uniform(-700, 6, 10_000))
    np.testing.assert_allclose(applied(simd.log, x), np.log(x), rtol=5e-16)
    np.testing.assert_allclose(applied(simd.log1p, x), np.log1p(x), rtol=1e-15)
    np.testing.assert_allclose([simd.exp_and_expm1(-y)[1] for y in x], np.expm1(-x), rtol=4e-15)
