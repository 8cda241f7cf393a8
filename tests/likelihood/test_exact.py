"""The log-likelihood of whole paths, and its gradient, on each back end."""

import jax
import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
import slow_evaluator
from helpers import BACKENDS, PYTHON, constant, intervals, times, value_and_gradient, windows
from pymc.sampling.jax import get_jaxified_graph
from pytensor.graph.replace import vectorize_graph
from random_processes import SIZE, RandomProcess, read
from slow_evaluator import GROUPS

import pymc_recurrent as pr


@pytest.mark.parametrize(("paths", "rate"), [([2, 5.5, 9], 0.3), ({"A": [1, 2, 3], "B": []}, 0.15)])
def test_the_estimated_rate_counts_all_time_at_risk(paths, rate):
    _, slope = value_and_gradient(lambda x: constant(x[0]), times(paths, 10), 1)([rate])
    assert slope == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.parametrize("shape", [2, 0.5])
def test_gradients_are_right_when_a_path_ends_on_an_event(mode, shape):
    f = value_and_gradient(lambda x: pr.GapTime(pr.Weibull(x[0], x[1])), times([2, 5], 5), 2, mode)
    z = np.array([2, 3]) / 4
    by_shape = (1 / shape + np.log(z) * (1 - z**shape)).sum()
    np.testing.assert_allclose(f([shape, 4])[1], [by_shape, shape / 4 * (z**shape - 1).sum()])


@pytest.mark.parametrize("mode", BACKENDS)
def test_a_zero_or_negative_intensity_gives_minus_infinity(mode):
    f = value_and_gradient(lambda x: pr.CountDependent(x[0], x[1]), times([1, 3], 5), 2, mode)
    assert f([0.0, 0.1])[0] == f([0.2, -0.2])[0] == f([0.3, -0.2])[0] == -np.inf
    assert f([0.4, -0.2])[0] == pytest.approx(np.log(0.4 * 0.2) - 0.8)


@pytest.mark.parametrize("log_hr", [np.nan, np.inf, 1 / pr.col("x")])
@pytest.mark.parametrize("hazard", [pr.Exponential(rate=1), pr.Weibull(2, 3)])
def test_an_undefined_constant_effect_gives_minus_infinity(hazard, log_hr):
    graph = pr.path_loglikelihood(pr.GapTime(hazard, log_hr), times([2], 5).assign(x=0))
    assert graph.eval() == graph.sum().eval() == -np.inf


@pytest.mark.parametrize("population", ["entry", "origin"])
@pytest.mark.parametrize("seed", [seed for seed in range(500, 516) if seed % 4 != 3])
def test_the_total_that_samplers_use_matches_the_slow_evaluator(seed, population):
    model, theta = RandomProcess.draw(seed), np.array([0.1, -0.2, 0.15])
    events = {clock.event for clock in model.clocks}
    law = ["Gamma", "LogNormal"][seed % 2]
    model.frailty = (
        law,
        0.5,
        {e: a for e, a in {"p": 1.0, "q": 0.7, "r": 1.0}.items() if e in events},
    )
    model.population = population
    frame = model.frame(seed).assign(prior=0)
    # Copies of a subject have equal spells, which collapse in the total.
    frame = frame[frame["origin"] == 0]
    copies = pd.concat([frame.assign(id=frame["id"] + 10 * k) for k in range(4)])
    copies["group"] = pd.Categorical(copies["group"], GROUPS)
    data = pr.EventData.from_intervals(copies, last_event=0)
    total, _ = value_and_gradient(model.process, data, SIZE, PYTHON)(theta)

    model.theta.x, truth = theta, 0.0
    returns = any(clock.target == "s" for clock in model.clocks)
    for _, own in frame.groupby("id"):
        rows, escaped = own.to_dict("records"), {}
        if population == "origin" and "q" in events and not returns:
            before = rows[0] | {"start": 0, "stop": rows[0]["start"], "event": None}
            escaped = {"q": slow_evaluator.score(model.walk(), [before])[1]["q"]}
        frailty = law, 0.5 * np.exp(theta[0]), model.frailty[2]
        truth += slow_evaluator.loglikelihood(model.walk(), rows, frailty, escaped)
    assert total == pytest.approx(4 * truth, abs=1e-5)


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
    [(name, "JAX") for name in BATCHED]
    + [pytest.param(name, "NUMBA", marks=pytest.mark.slow) for name in ("kernel", "excited")],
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
