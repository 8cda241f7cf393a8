"""The frailty kernel against a plain sum over many nodes, far outside usual values."""

import mpmath
import numpy as np
import pytest
from scipy.special import softmax

from pymc_recurrent.kernels.frailty import gamma_heights, log_integrals


def by_brute_force(c, r1, h1, r2, h2, is_gamma):
    def log_height(x):
        z = np.minimum(r1 * x, 600)
        law = (np.expm1(z) - z) / r1**2 if is_gamma else x**2 / 2
        return c * x - law - h1 * np.exp(z) - h2 * np.exp(np.minimum(r2 * x, 600))

    x = np.sinh(np.linspace(-12, 12, 20_001))
    heights = log_height(x)
    ends = np.flatnonzero(heights > heights.max() - 45)[[0, -1]] + np.array([-1, 1])
    x, step = np.linspace(*x[ends], 20_001, retstep=True)
    heights = log_height(x)
    value = heights.max() + np.log(np.exp(heights - heights.max()).sum() * step)
    return value, softmax(heights) @ x, -softmax(heights) @ np.exp(r1 * x) * h1


@pytest.mark.parametrize("is_gamma", [True, False])
def test_values_and_derivatives(is_gamma):
    rng, n = np.random.default_rng(0), 400
    scale, power = np.exp(rng.uniform(np.log(0.01), np.log(4), n)), rng.uniform(-3, 4, n)
    events = rng.choice([0, 0, 1, 5, 1000], n) + power * rng.integers(2, size=n)
    exposures = 10 ** rng.uniform(-8, 6, (2, n))
    inputs = np.array([scale * events, scale, exposures[0], scale * power, exposures[1]])
    out = log_integrals(inputs, is_gamma)
    expected = np.array([by_brute_force(*own, is_gamma) for own in inputs.T]).T
    np.testing.assert_allclose(out[0], expected[0], atol=1e-7, rtol=1e-12)
    np.testing.assert_allclose([out[1], out[3] * exposures[0]], expected[1:], atol=1e-6, rtol=1e-6)
    # A subject alone gains no nodes from a harder neighbour in its tile.
    alone = [log_integrals(own[:, None].copy(), is_gamma)[0, 0] for own in inputs.T]
    np.testing.assert_allclose(alone, expected[0], atol=1e-6, rtol=1e-12)


def test_an_infinite_exposure_is_impossible_and_spares_its_neighbours():
    inputs = np.array([[1.0] * 3, [0.5] * 3, [2, np.inf, np.nan], [0.2] * 3, [1.0] * 3])
    values = log_integrals(inputs, True)[0]
    assert values[0] == pytest.approx(by_brute_force(*inputs[:, 0], True)[0])
    assert not (values[1:] > -np.inf).any()


def test_the_gamma_density_on_both_sides_of_its_series():
    def height(x, q):
        return -(mpmath.expm1(q * x) - q * x) / q**2

    points = [(x, q) for x in (-900, -3, -0.0099, 0.0101, 2, 40) for q in (1e-9, 0.004, 1, 5)]
    with mpmath.workdps(60):
        expected = [
            [float(mpmath.diff(height, point, order)) for order in ((0, 0), (1, 0), (0, 1))]
            for point in (tuple(map(mpmath.mpf, point)) for point in points)
        ]
    found = gamma_heights(*np.array(points).T.copy())
    np.testing.assert_allclose(found[:2], np.transpose(expected)[:2], rtol=1e-12)
    # Just past the series, the derivative in q is a difference of differences.
    np.testing.assert_allclose(found[2], np.transpose(expected)[2], rtol=1e-9)
    np.testing.assert_allclose(gamma_heights(np.array([3.0]), np.zeros(1)), [[-4.5], [-3], [-4.5]])
