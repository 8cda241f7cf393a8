"""Short ways to build data, evaluate graphs and fake a posterior."""

import jax
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.sampling.jax import get_jaxified_graph
from pytensor.compile.mode import Mode

import pymc_recurrent as pr

PYTHON = Mode(linker="py", optimizer=None)
BACKENDS = ["NUMBA", "JAX"]


def loglik(process, data):
    """Evaluate each subject's log-likelihood without compiling."""
    with np.errstate(all="ignore"):
        return pr.path_loglikelihood(process, data).eval(mode=PYTHON)


def value_and_gradient(build, data, size, mode="NUMBA"):
    """Compile the total log-likelihood of ``build(theta)``, differentiated as samplers do it."""
    theta = pt.vector("theta", shape=(size,), dtype="float64")
    total = pr.path_loglikelihood(build(theta), data).sum()
    if mode == "JAX":
        function = get_jaxified_graph([theta], [total])
        both = jax.jit(jax.value_and_grad(lambda x: function(x)[0]))
        return lambda x: [np.asarray(part) for part in both(np.asarray(x, float))]
    total = pytensor.graph.rewrite_graph(total, include=("canonicalize", "stabilize"))
    return pytensor.function([theta], [total, pt.grad(total, theta)], mode=mode)


def by_subject(build, data, point, mode):
    """Give each subject's log-likelihood and gradient, at its own row of parameters."""
    point = np.array(point, float)
    table = pt.tensor(dtype="float64", shape=point.shape)
    own = [table[pr.index("subject"), k] for k in range(point.shape[1])]
    graph = pr.path_loglikelihood(build(own), data)
    if mode == "JAX":
        function = get_jaxified_graph([table], [graph])
        values, pullback = jax.vjp(jax.jit(lambda x: function(x)[0]), point)
        return np.asarray(values), np.asarray(pullback(np.ones(len(point)))[0])
    return pytensor.function([table], [graph, pt.grad(graph.sum(), table)])(point)


def intervals(*rows, columns=("id", "start", "stop", "event"), **options):
    return pr.EventData.from_intervals(pd.DataFrame(list(rows), columns=columns), **options)


def windows(n, end, **covariates):
    frame = pd.DataFrame({"id": range(n), "start": 0.0, "stop": end, "event": None, **covariates})
    return pr.EventData.from_intervals(frame)


def event_counts(data, event=None):
    frame = data.to_frame()
    happened = frame["event"].notna() if event is None else frame["event"] == event
    return happened.groupby(frame["id"]).sum().to_numpy()


def posterior(draws=None, dims=None, coords=None, **values):
    """Make one chain. A scalar is repeated `draws` times, and an array has the draws first."""
    variables = {}
    for name, value in values.items():
        value = np.full(draws, value) if np.isscalar(value) else np.asarray(value)
        variables[name] = ("chain", "draw", *(dims or {}).get(name, ())), value[None].astype(float)
        draws = len(value)
    labels = {"chain": [0], "draw": range(draws), **(coords or {})}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, labels)})


def fixed_model(process, data, draws=1):
    """Give a model with known parameters, and its posterior."""
    with pm.Model() as model:
        pm.Normal("unused")
        pr.RecurrentPath("path", process, data=data)
    return {"idata": posterior(draws, unused=0.0), "model": model}


def assert_mean(values, expected, sigmas=4):
    """Check a mean of independent values against its own Monte Carlo error."""
    values = np.asarray(values, float)
    error = values.std(0) / np.sqrt(len(values))
    assert (abs(values.mean(0) - expected) <= sigmas * error + 1e-12).all(), (values.mean(0), error)


def machine(shape=1.5, scale=2, repair=1, **options):
    clocks = [
        pr.Clock("fail", pr.Weibull(shape, scale), source="up", target="down"),
        pr.Clock("repair", pr.Exponential(scale=repair), source="down", target="up"),
    ]
    return pr.MultiState(clocks, **{"initial": "up"} | options)


def machine_path():
    return pr.EventData.from_times([1.2, 2, 4.5, 5.1], end=8, events=["fail", "repair"] * 2)


class MachineRules(pr.Rules):
    states = ("up", "down")

    def start(self, run):
        run.enable("fail")

    def step(self, run, event):
        run.enable("repair" if event == "fail" else "fail")
        run.state = "down" if event == "fail" else "up"


def illness_death(a, b, c, time_scale="enabled", **options):
    clocks = [
        pr.Clock("ill", a, "well", "ill", time_scale),
        pr.Clock("well_death", b, "well", "dead", time_scale),
        pr.Clock("ill_death", c, "ill", "dead", time_scale),
    ]
    return pr.MultiState(clocks, initial="well", **options)
