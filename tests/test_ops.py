"""The vectorised elementary functions, and the JAX form of the likelihood."""

import jax
import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from helpers import PYTHON, intervals, windows
from pymc.sampling.jax import get_jaxified_graph
from pytensor.graph.replace import vectorize_graph
from random_processes import SIZE, RandomProcess, read

import pymc_recurrent as pr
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


@pytest.mark.parametrize("kind", ["hawkes", "closed forms", "quadrature"])
def test_the_jax_form_has_no_callback_and_no_loop_over_events(kind):
    theta, model = pt.vector(shape=(SIZE,), dtype="float64"), RandomProcess.draw(1)
    model.frailty = None
    for clock in model.clocks:
        clock.log_hr = lambda t, m: m.sin(t.time() if kind == "quadrature" else t.col("x"))
    process, data = model.process(theta), read(model.frame(1))
    if kind == "hawkes":
        process = pr.Hawkes(theta[0], theta[1], theta[2], pr.GammaFrailty(1))
        data = pr.simulate(pr.Hawkes(1, 0.5, 1), windows(3, 20), 1)
    function = get_jaxified_graph([theta], [pr.path_loglikelihood(process, data).sum()])
    program = str(jax.make_jaxpr(jax.grad(lambda x: function(x)[0]))(np.ones(SIZE)))
    assert "exp" in program
    assert "callback" not in program and "scan[" not in program
    # Only quadrature loops, over batches of the panels that need cutting.
    assert ("while" in program) == (kind == "quadrature")


COLUMNS = "id", "start", "stop", "event", "x"
BATCHED = {
    "kernel": lambda x: pr.GapTime(pr.Weibull(x[0], x[1]), x[2] * pr.col("x")),
    "tails": lambda x: pr.GapTime(pr.Gamma(x[0], x[1]), frailty=pr.GammaFrailty(x[2])),
    "events": lambda x: pr.GapTime(pr.LogNormal(x[0], x[1]), x[2]),
    "excited": lambda x: pr.Hawkes(x[0], x[1], x[2], pr.LogNormalFrailty(x[2])),
    "repaired": lambda x: pr.MultiState(
        [pr.Clock("event", pr.Weibull(x[0], x[1]), time_scale=pr.VirtualAge(x[2]))]
    ),
    "pieces": lambda x: pr.GapTime(pr.PiecewiseConstant(x[:2], [1]), x[pr.index("subject")]),
}


@pytest.mark.parametrize(
    ("name", "mode"),
    [*((name, "JAX") for name in BATCHED), ("kernel", "NUMBA"), ("excited", "NUMBA")],
)
def test_the_likelihood_vectorises_over_parameters(name, mode):
    rows = (1, 0, 2, 0, 1), (2, 0, 1, 1, 0), (2, 1, 1.5, 1, 0), (2, 1.5, 4, 0, 0), (3, 0, 2, 1, 2)
    data, one, many = intervals(*rows, columns=COLUMNS), pt.dvector(), pt.tensor(shape=(2, 3, 3))
    points = np.random.default_rng(0).uniform(0.5, 1.5, many.type.shape)
    graph = pr.path_loglikelihood(BATCHED[name](pt.specify_shape(one, 3)), data)
    graphs = [graph, graph.sum()] + [pt.grad(graph.sum(), one)] * (name == "kernel")
    single = pytensor.function([one], graphs, mode=PYTHON)
    batched = pytensor.function([many], vectorize_graph(graphs, {one: many}), mode=mode)(points)
    for place in np.ndindex(2, 3):
        for got, expected in zip(batched, single(points[place]), strict=True):
            np.testing.assert_allclose(got[place], expected, rtol=1e-9)
