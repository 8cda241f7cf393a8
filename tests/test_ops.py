"""The vectorised elementary functions, and the JAX form of the likelihood."""

import jax
import numba
import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import windows
from pymc.sampling.jax import get_jaxified_graph
from random_processes import SIZE, RandomProcess, read

import pymc_recurrent as pr
from pymc_recurrent.ops import simd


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


@pytest.mark.parametrize("kind", ["hawkes", "random"])
def test_the_jax_form_has_no_callback_and_no_loop_over_events(kind):
    theta, model = pt.vector(shape=(SIZE,), dtype="float64"), RandomProcess.draw(1)
    model.frailty = None
    process, data = model.process(theta), read(model.frame(1))
    if kind == "hawkes":
        process = pr.Hawkes(theta[0], theta[1], theta[2], pr.GammaFrailty(1))
        data = pr.simulate(pr.Hawkes(1, 0.5, 1), windows(3, 20), 1)
    function = get_jaxified_graph([theta], [pr.path_loglikelihood(process, data).sum()])
    program = str(jax.make_jaxpr(jax.grad(lambda x: function(x)[0]))(np.ones(SIZE)))
    assert "exp" in program
    assert not any(word in program for word in ("callback", "while", "scan["))
