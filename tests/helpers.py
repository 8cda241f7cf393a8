"""What several test files share: short ways to build data and models, and to evaluate them."""

from pathlib import Path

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


def visits(*rows, columns=("id", "time", "state"), **options):
    return pr.EventData.from_visits(pd.DataFrame(list(rows), columns=columns), **options)


def actions(*rows):
    """Make one subject's log of (time, action)."""
    return pd.DataFrame(list(rows), columns=["time", "action"])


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


# Tables for the readers.

times = pr.EventData.from_times
read = pr.EventData.from_intervals
from_events = pr.EventData.from_events
SPREAD = {"ties": "spread", "resolution": 1}
WITH_STATE = {"columns": ["id", "start", "stop", "event", "state"], "state": "state"}
CLEAN = pd.DataFrame(
    {
        "id": [1, 1, 1, 2, 10, 10],
        "start": [0, 2, 5, 0, 0, 4],
        "stop": [2, 5, 9, 7, 4, 6],
        "event": [1, 1, 0, 0, 1, 1],
        "x": [0.5, 0.5, 0.5, 1.0, 2.0, 2.0],
    }
)


def table(*rows, **columns):
    """Make a table of (id, start, stop, event) rows."""
    return pd.DataFrame(list(rows), columns=["id", "start", "stop", "event"]).assign(**columns)


def subjects(event=0, **columns):
    """Make a table with one row (0, 1] for each subject."""
    size = max(np.size(x) for x in (event, *columns.values()))
    return pd.DataFrame({"id": range(size), "start": 0, "stop": 1, "event": event} | columns)


def with_states(*states):
    """Make a table with one event-free subject in each state."""
    frame = pd.DataFrame({"id": range(len(states)), "start": 0, "stop": 7, "event": 0})
    return frame.assign(state=states)


def rows(start, stop, **columns):
    """Make a table of one subject's event-free rows."""
    return pd.DataFrame({"id": 1, "start": start, "stop": stop, "event": 0} | columns)


def log(time):
    """Make one subject's log of events, whose last row closes follow-up."""
    return pd.DataFrame({"id": 1, "time": time, "event": [1] * (len(time) - 1) + [0]})


def january(days, zone=None, first="2023-01-01"):
    """Turn days, counted from 1, into dates."""
    return (pd.Timestamp(first) + pd.to_timedelta(np.subtract(days, 1), "D")).tz_localize(zone)


def nested(n, centres, end):
    """Make event-free subjects within centres, with a covariate x."""
    return windows(n, end, centre=np.arange(n) % centres, x=np.random.default_rng(0).normal(size=n))


def events_of(data):
    return data.to_frame()["event"].fillna("").tolist()


def at_risk(data):
    return (data.rows.stop - data.rows.start).sum()


# Small hazards and processes.

UNIT = pr.Exponential(rate=1)
WEIBULL = pr.GapTime(pr.Weibull(2, 4))
COUNTING = pr.CountDependent(0.2, 0.1)
RULED = pr.ClockSystem(
    {"fail": pr.Weibull(1.5, 2), "repair": pr.Exponential(scale=1)}, MachineRules()
)


def rate(value):
    return pr.Exponential(rate=value)


def constant(rate, **options):
    """Make a Poisson process with a constant rate."""
    return pr.GapTime(pr.Exponential(rate=rate), **options)


def by(column):
    """Make a Poisson process whose rate is a term."""
    return pr.GapTime(pr.Exponential(rate=1), pt.log(column))


def ruled(start, step=None, **options):
    """Make a system of one clock from the two functions of its rules."""
    methods = {"start": lambda _, run: start(run), "step": lambda _, run, e: (step or start)(run)}
    clocks = {"event": pr.Clock("event", pr.Exponential(rate=1), **options)}
    return pr.ClockSystem(clocks, type("Own", (pr.Rules,), methods)())


def both_evaluators(process, data):
    """Give the log-likelihood, and the integrated hazard that the simulator finds."""
    expected = pr.residuals(**fixed_model(process, data))["expected"]
    return loglik(process, data).sum(), expected.sum().item()


# Models, fits and plots.

QUIET = {"progressbar": False, "random_seed": 1}
CGD = pr.EventData.from_intervals(pr.load_data("cgd"))


def poisson(log_rate, data):
    """Add a Poisson path to the current model."""
    return pr.RecurrentPath("path", pr.GapTime(rate(1), log_rate), data=data)


def trial(n=100):
    """Make a model of a trial with two arms."""
    with pm.Model() as model:
        process = pr.GapTime(
            pr.Weibull(1.0, 1), pm.Normal("treat") * pr.col("treat") + pm.Normal("level")
        )
        pr.RecurrentPath("path", process, data=windows(n, 1, treat=np.arange(n) % 2))
    return model


def cgd_model(process=pr.GapTime, **options):
    with pm.Model(coords=CGD.coords()) as model:
        hazard = pr.Weibull(pm.LogNormal("shape", 0, 0.3), pm.LogNormal("scale", 5.8, 0.5))
        log_hr = pm.Normal("treat") * pr.col("treat")
        pr.RecurrentPath("path", process(hazard, log_hr), observed=CGD, **options)
    return model


def fitted(model):
    with model:
        idata = pm.sample(500, chains=2, **QUIET)
        pm.compute_log_likelihood(idata, progressbar=False)
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, **QUIET)
    return idata


def axes_of(plot):
    figure = plot.viz["figure"].item()
    figure.canvas.draw()
    return [ax for ax in figure.axes if ax.get_title()]


# The installed package.

PACKAGE = Path(pr.__file__).parent
