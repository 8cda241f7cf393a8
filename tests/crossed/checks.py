"""What must hold of one analysis."""

import json
import re
import subprocess
import sys
import warnings
from pathlib import Path
from time import perf_counter

import arviz as az
import matplotlib
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.mode import Mode
from pytensor.graph import clone_replace

import pymc_recurrent as pr
from crossed import plain, written
from crossed.design import Analysis, refusal
from pymc_recurrent import shortcuts

SUBJECTS, PATHS, DRAWS, SIGMAS = 80, 40_000, 400, 4.5
TIME, HORIZON, LANDMARK = 3.0, 1.5, 2.0
TESTS, CAP = Path(__file__).parents[1], 600


def assert_agree(what, found, samples, error=0.0):
    """Compare an answer, whose own standard error may be given, with the mean of plain paths."""
    samples = np.asarray(samples, float)
    error = np.sqrt(samples.var(0) / len(samples) + np.square(error) + len(samples) ** -2.0)
    found, expected = np.squeeze(np.asarray(found)), samples.mean(0)
    assert (abs(found - expected) <= SIGMAS * error).all(), (
        f"{what}: {found}, not {expected} ± {error}"
    )


class Case:
    """One analysis, with its simulated data and its true model."""

    def __init__(self, analysis):
        self.analysis, self.rng = analysis, np.random.default_rng(0)
        people = plain.people(SUBJECTS, self.rng)
        self.log, self.visits = plain.observed(analysis, people, self.rng)
        self.people = people[people["id"].isin(self.visits["id"])]
        self.data = written.read(analysis, self.people, self.log, self.visits)
        self.model, self.truth = self.true_model()
        self.events = [x.name for x in plain.events_of(analysis)]

    def true_model(self):
        with pm.Model() as model:
            process = written.process(self.analysis, truth := written.Truth())
            pr.RecurrentPath("path", process, observed=self.data)
        return model, {x.name: np.asarray(truth.values[x.name], float) for x in model.free_RVs}

    def fit(self, draws=1):
        """Give the arguments of a prediction from the truth."""
        values = {name: np.broadcast_to(x, (1, draws, *x.shape)) for name, x in self.truth.items()}
        variables = {
            name: (("chain", "draw", *(f"{name}_{k}" for k in range(x.ndim - 2))), x)
            for name, x in values.items()
        }
        posterior = xr.Dataset(variables, {"chain": [0], "draw": range(draws)})
        options = {"idata": xr.DataTree.from_dict({"posterior": posterior}), "model": self.model}
        return options | {"actions": written.plan(self.analysis)}

    def scorer(self, model, mode, pointwise=False):
        places = [pt.tensor(shape=x.shape, dtype="float64") for x in self.truth.values()]
        logs = pm.logp(model["path"], model.rvs_to_values[model["path"]], warn_rvs=False)
        logs = clone_replace(logs, dict(zip(model.free_RVs, places, strict=True)))
        outputs = [logs]
        if not pointwise:
            total = rewrite_pregrad(logs.sum())
            outputs = [total, *pt.grad(total, places, disconnected_inputs="ignore")]
        function = pytensor.function(places, outputs, mode=mode, on_unused_input="ignore")
        with np.errstate(all="ignore"):
            return np.concatenate([np.ravel(x) for x in function(*self.truth.values())])

    def subject(self):
        """Choose one who was followed to the end, with as few events as can be but at least one."""
        last = self.visits.groupby("id").last()
        counts = self.log.groupby("id").size().reindex(last.index, fill_value=0)
        if self.analysis.seen == "visits":
            counts *= last["state"] != "well"
        is_open = last["state"].isin(["well", "alive", "ill"][: 2 + (self.analysis.clocks > 1)])
        return (counts + 9 * (counts == 0))[is_open | (self.analysis.kind == "dropout")].idxmin()

    def given_record(self, until):
        own = (x[x["id"] == self.subject()] for x in (self.people, self.log, self.visits))
        return plain.conditioned(self.analysis, *own, until, 2 * PATHS, self.rng)

    def cohort(self, **values):
        """Follow copies of all subjects from time 0, as a curve does."""
        table = self.people.assign(**values)
        table = table.loc[table.index.repeat(PATHS // len(table))]
        paths = plain.Paths(self.analysis, table, self.rng, is_late=False)
        paths.run(TIME, [2.0] * bool(written.plan(self.analysis)))
        return paths


def _mean(draws):
    values = draws.to_numpy()[0]
    return values.mean(0).squeeze(), values.std(0).squeeze() / np.sqrt(len(values))


def _compare(what, answer, samples):
    assert_agree(what, answer[0], np.squeeze(samples), answer[1])


def _by_event(case, result):
    """Put the events in the plain order. Bounds leave their one event without a name."""
    return result.sel(event=case.events) if len(case.events) > 1 else result


def likelihood(case):
    python = Mode(linker="py", optimizer=None)
    found = case.scorer(case.model, "NUMBA")
    with shortcuts.turned_off():
        general = case.scorer(case.true_model()[0], python)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found, general, rtol=1e-5, atol=1e-4)
    _, log_chance, error = case.given_record(plain.END)
    own = case.scorer(case.model, python, pointwise=True)[case.data.subjects == case.subject()]
    assert abs(own - log_chance) < SIGMAS * error, f"A record's chance is {own}, not {log_chance}."


def curves(case):
    paths = case.cohort()
    for function, samples in (
        (pr.mean_cumulative, paths.counts),
        (pr.cumulative_incidence, paths.counts > 0),
    ):
        found = function(times=TIME, n_paths=40, **case.fit(40))
        _compare(function.__name__, _mean(_by_event(case, found)), samples)
    alive = paths.spent[:, np.any(paths.runs, axis=1)].sum(1, keepdims=True)
    rates = paths.counts.mean(0) / alive.mean()
    found = _by_event(case, pr.event_rate(times=TIME, n_paths=40, **case.fit(40)))
    _compare("event_rate", _mean(found), rates + (paths.counts - rates * alive) / alive.mean())


def occupancy(case):
    paths = case.cohort()
    for function, samples in (
        (pr.state_occupancy, np.eye(len(paths.states))[paths.state]),
        (pr.time_in_state, paths.spent),
    ):
        found = function(times=TIME, n_paths=40, **case.fit(40)).sel(state=paths.states)
        _compare(function.__name__, _mean(found), samples)


def cost(case):
    prices = {"per_event": {case.events[0]: 5}, "per_time": 2, "discount": plain.DISCOUNT}
    found = pr.cumulative_cost(times=TIME, n_paths=40, **prices, **case.fit(40))
    _compare("cumulative_cost", _mean(found), case.cohort().cost)


def contrast(case):
    question = {"quantity": pr.mean_cumulative, "times": TIME, "column": "x", "values": [-1, 1]}
    found = pr.contrast(**question, n_paths=40, **case.fit(40))["difference"]
    _compare(
        "contrast",
        _mean(_by_event(case, found)),
        case.cohort(x=1).counts - case.cohort(x=-1).counts,
    )


def forecast(case):
    paths, _, _ = case.given_record(plain.END)
    before = paths.counts.copy()
    # The next service was due at 3.5.
    paths.run(plain.END + HORIZON, [plain.END] * bool(written.plan(case.analysis)))
    data = case.data.subset(case.subject())
    found = _by_event(case, pr.forecast(horizon=HORIZON, data=data, n_paths=20, **case.fit(DRAWS)))
    new = paths.counts - before
    for name, samples in {
        "expected_count": new,
        "simulated_count": new,
        "probability": new > 0,
    }.items():
        answer = _mean(found[name])
        # A rare event may be in none of the simulated futures.
        _compare(name, (answer[0], answer[1] + (name == "simulated_count") / DRAWS), samples)
    if "state" in found.dims:
        answer = _mean(found["state_probability"].sel(state=paths.states))
        _compare("state_probability", answer, np.eye(len(paths.states))[paths.state])


def score(case):
    options = case.fit() | {"actions": {} if written.plan(case.analysis) else None}
    horizon = plain.END - LANDMARK
    found = pr.score(
        data=case.data, since=LANDMARK, horizon=horizon, in_sample=True, n_paths=4000, **options
    )
    own = found.sel(subject=case.subject())
    (paths, before, error), (_, after, later_error) = map(case.given_record, (LANDMARK, plain.END))
    difference = own["log_score"].item() - (after - before)
    assert abs(difference) < SIGMAS * np.hypot(error, later_error), (
        f"log_score is off by {difference}."
    )
    if "risk" in found:
        earlier = paths.counts.copy()
        paths.run(plain.END)
        risk = _by_event(case, own)["risk"].to_numpy()
        assert_agree(
            "risk", risk, (paths.counts > earlier).squeeze(), np.sqrt(risk / 4000).squeeze()
        )


def hidden(case):
    paths, _, _ = case.given_record(plain.END)
    options = {name: x for name, x in case.fit().items() if name != "actions"}
    found = pr.hidden_states(**options).sel(subject=case.subject(), state=paths.states)
    assert_agree("hidden_states", found, np.eye(len(paths.states))[paths.state])


def _happenings(data):
    """Count for each subject the events, or the changes of state, that its table shows."""
    frame = data.to_frame()
    if "upper" in frame:
        shown = frame["upper"].notna()
    elif "time" in frame:
        shown = (frame["state"] != frame["state"].shift()) & frame["id"].duplicated()
    else:
        shown = frame["event"].notna() if "event" in frame else frame[list(data.events)].sum(axis=1)
    return shown.groupby(frame["id"]).sum().to_numpy()


def simulate(case):
    predictive = pm.do(case.model, case.truth)["path"]
    draws = pm.draw(predictive, 100, random_seed=1)
    found = np.array([_happenings(pr.as_data(predictive, x)).mean() for x in draws])
    table = case.people.loc[case.people.index.repeat(150)].assign(id=lambda x: range(len(x)))
    again = written.read(case.analysis, table, *plain.observed(case.analysis, table, case.rng))
    assert_agree("simulated events", found.mean(), _happenings(again), found.std() / 10)


def with_defaults(case):
    """Go from the table to a plot as a user does. Give the divergences and the largest R-hat."""
    a = case.analysis
    with pm.Model() as model:
        pr.RecurrentPath("path", written.process(a, written.Defaults()), observed=case.data)
        idata = pm.sample(random_seed=1, quiet=True)
        if a.question == "forecast":
            pr.plot_forecast(idata, HORIZON, actions=written.plan(a))
        elif a.question == "simulate":
            (
                pr.plot_ppc
                if a.seen == "exact"
                else pr.plot_prevalence
                if a.seen != "counts"
                else pr.plot_hazard
            )(idata)
        else:
            plot = (
                pr.plot_state_occupancy
                if a.question in ("occupancy", "hidden")
                else pr.plot_mean_cumulative
            )
            plot(idata, actions=written.plan(a))
    free = idata.posterior.to_dataset()[[x.name for x in model.free_RVs]]
    return int(idata.sample_stats["diverging"].sum()), max(
        x.max().item() for x in az.rhat(free).values()
    )


QUESTIONS = {
    x.__name__: x for x in (curves, occupancy, cost, contrast, forecast, score, hidden, simulate)
}


def answers(analysis):
    """Raise unless the likelihood and the answer are right, or are refused as the manual says."""
    if words := refusal(analysis):
        try:
            QUESTIONS[analysis.question](Case(analysis))
        except ValueError as error:
            assert re.search(words, str(error)), f"It should be refused with {words!r}: {error}"
            return "refused"
        raise AssertionError(f"It should be refused with {words!r}.")
    case = Case(analysis)
    likelihood(case)
    QUESTIONS[analysis.question](case)
    return "right"


def fit(analysis):
    """Give the seconds, the divergences and the largest R-hat of a fit with all defaults."""
    case, began = Case(analysis), perf_counter()
    divergences, r_hat = with_defaults(case)
    return f"{perf_counter() - began:.0f} {divergences} {r_hat:.3f}"


def in_a_process(part, analysis):
    """Run `answers` or `fit` where a hang can be stopped. Give whether it passed, and its words."""
    command = [sys.executable, "-m", "crossed.checks", part.__name__, json.dumps(analysis)]
    try:
        done = subprocess.run(command, cwd=TESTS, text=True, capture_output=True, timeout=CAP)
    except subprocess.TimeoutExpired:
        return False, f"It took over {CAP} seconds."
    return not done.returncode, (done.stderr if done.returncode else done.stdout).strip()


if __name__ == "__main__":
    matplotlib.use("Agg")
    warnings.simplefilter("error", RuntimeWarning)
    print({"answers": answers, "fit": fit}[sys.argv[1]](Analysis(*json.loads(sys.argv[2]))))
