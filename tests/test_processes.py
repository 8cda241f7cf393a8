"""Clocks, rules and the spells that they give."""

import tracemalloc

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import (
    PYTHON,
    MachineRules,
    assert_mean,
    event_counts,
    illness_death,
    intervals,
    loglik,
    machine,
    machine_path,
    value_and_gradient,
    windows,
)

import pymc_recurrent as pr

times = pr.EventData.from_times
UNIT, WEIBULL = pr.Exponential(rate=1), pr.Weibull(2, 4)
RULED = pr.ClockSystem(
    {"fail": pr.Weibull(1.5, 2), "repair": pr.Exponential(scale=1)}, MachineRules()
)
WITH_STATE = {"columns": ["id", "start", "stop", "event", "state"], "state": "state"}


@pytest.mark.parametrize(
    ("time_scale", "delay", "ages"),
    [
        ("enabled", 0, [(0, 3), (0, 2), (0, 3)]),
        ("gap", 0, [(0, 1), (0, 2), (0, 2), (0, 3)]),
        ("calendar", 0, [(0, 3), (5, 7), (7, 10)]),
        ("accumulated", 0, [(0, 3), (3, 5), (0, 3)]),
        ("enabled", 0.5, [(0, 2.5), (0, 1.5), (0, 2.5)]),
        ("accumulated", 0.5, [(0, 2.5), (2.5, 4.5), (0, 2.5)]),
        ("calendar", 0.5, [(0.5, 3), (5.5, 7), (7.5, 10)]),
    ],
)
def test_the_ages_of_each_time_scale(time_scale, delay, ages):
    clocks = [
        pr.Clock("fault", WEIBULL, "on", time_scale=time_scale, delay=delay),
        pr.Clock("noise", UNIT),
        pr.Clock("stop", UNIT, "on", "off"),
        pr.Clock("go", UNIT, "off", "on"),
    ]
    data = times([1, 3, 5, 7], 10, ["noise", "stop", "go", "fault"])
    table = pr.spells(pr.MultiState(clocks, "on"), data).query("clock == 'fault'")
    np.testing.assert_allclose(table[["age_in", "age_out"]], ages)
    assert table["fired"].tolist()[-2:] == [True, False]


def test_spells_show_states_and_terms():
    process = machine(scale=2 + pr.count("repair") + pr.last_gap())
    table = pr.spells(process, machine_path())
    np.testing.assert_allclose(table["age_out"], [1.2, 0.8, 2.5, 0.6, 2.9])
    assert table["state"].tolist() == ["up", "down"] * 2 + ["up"]
    np.testing.assert_allclose(
        table[["count_repair", "last_gap"]][::2], [[0, 0], [1, 0.8], [2, 0.6]]
    )


def test_rules_equal_their_multi_state_form_on_random_paths():
    for source in (RULED, machine()):
        data = pr.simulate(source, windows(200, 8), 1)
        np.testing.assert_allclose(loglik(RULED, data), loglik(machine(), data))
        assert data.states == ("up", "down")


def test_a_record_that_ends_on_an_event_charges_every_running_clock():
    class Both(pr.Rules):
        def start(self, run):
            run.enable("a"), run.enable("b")

        def step(self, run, event):
            run.disable("b")

    hazards = {"a": UNIT, "b": pr.Exponential(rate=3)}
    for process in (
        pr.ClockSystem(hazards, Both()),
        pr.MultiState([pr.Clock(*x) for x in hazards.items()]),
    ):
        assert loglik(process, times([2], 2, "a")) == pytest.approx(-8)


@pytest.mark.parametrize(
    ("process", "data", "message"),
    [
        (
            RULED,
            times({"A": [1, 2]}, 5, "fail"),
            r"'A' has event 'fail' at time 2.0.*off.*'repair'",
        ),
        (
            pr.MultiState([pr.Clock("a", UNIT, delay=2), pr.Clock("b", UNIT)]),
            times({"A": [3, 4]}, 5, "a"),
            r"'A' has event 'a' at time 4.0.*dead time until 5.0.*running then: 'b'",
        ),
        (machine(), times({"A": [1]}, 5, "fial"), "'A' has event 'fial'.*Did you mean 'fail'"),
        (pr.GapTime(UNIT), machine_path(), "Subject 0.*models one event"),
        (machine(initial=None), machine_path(), "first state is not known"),
        (machine(), intervals(("A", 0, 1, None, "upp"), **WITH_STATE), "'A' is in state 'upp'"),
        (
            machine(),
            intervals(("A", 0, 1, None, "up"), ("A", 1, 2, None, "down"), **WITH_STATE),
            "'A' is in state 'down' from time 1.0, but its events so far leave it in 'up'",
        ),
        (
            illness_death(UNIT, UNIT, UNIT),
            intervals(("A", 0, 1, "well_death"), ("A", 1, 2, None)),
            r"'A' has the row \(1.0, 2.0\] after entering the absorbing state 'dead'",
        ),
        (
            illness_death(UNIT, UNIT, UNIT),
            times({"A": [1, 2]}, 5, {"A": ["well_death", "ill"]}),
            "'A' has the row.*absorbing",
        ),
        (
            pr.GapTime(UNIT, pr.col("x")),
            windows(3, 1, x=[0, None, 1]),
            "Subject 1 has a missing.*'x'",
        ),
        (pr.GapTime(UNIT, pr.col("agee")), windows(1, 1, age=1), "Did you mean 'age'"),
        (pr.GapTime(UNIT, pt.ones(2)[pr.count()]), times([1, 2], 5), r"Subject 0.*pt\.minimum"),
        (pr.Hawkes(1, 1, 1), times([1], 5, prior_events=2), "Subject 0 has prior events"),
    ],
)
def test_impossible_data_are_refused_when_the_model_is_built(process, data, message):
    with pm.Model(), pytest.raises(pr.DataError, match=message):
        pr.RecurrentPath("path", process, observed=data)


def test_a_covariate_is_needed_only_where_a_clock_reads_it():
    columns = ["id", "start", "stop", "event", "onset"]
    data = intervals((1, 0, 2, "ill", None), (1, 2, 3, None, 2), columns=columns)
    assert loglik(illness_death(UNIT, UNIT, pr.Exponential(rate=pr.col("onset"))), data) == -6


def test_a_clock_with_no_source_leads_out_of_every_passing_state():
    clocks = [pr.Clock("ill", UNIT, "well", "ill"), pr.Clock("death", UNIT, target="dead")]
    data = times([1, 3], 9, ["ill", "death"])
    assert loglik(pr.MultiState(clocks, "well"), data) == -4
    with pytest.raises(pr.DataError, match="absorbing state 'ill'"):
        loglik(pr.MultiState(clocks, "well", absorbing=["ill", "dead"]), data)


@pytest.mark.parametrize("use", [loglik, pr.simulate])
def test_an_exception_in_the_rules_names_its_subject_and_time(use):
    class Broken(MachineRules):
        def step(self, run, event):
            raise KeyError("spares")

    process = pr.ClockSystem({"fail": pr.Exponential(rate=50)}, Broken())
    with pytest.raises(
        pr.RulesError, match=r"Subject 'A'.*at time 0\.\d+.*KeyError: 'spares'"
    ) as error:
        use(process, times({"A": [0.5]}, 5, "fail"))
    assert isinstance(error.value.__cause__, KeyError)


class Outbreak(pr.Rules):
    """Each susceptible is infected at a rate that follows the number who are infectious."""

    def __init__(self, size):
        self.susceptible, self.infectious, self.cases = size - 2, 0, 0

    def start(self, run):
        self.fall_ill(run), self.fall_ill(run)

    def fall_ill(self, run):
        run.enable(f"recover {self.cases}")
        self.cases, self.infectious = self.cases + 1, self.infectious + 1
        self.spread(run)

    def spread(self, run):
        run.disable("infect")
        if self.susceptible and self.infectious:
            run.enable("infect", pairs=self.susceptible * self.infectious)

    def step(self, run, event):
        if event == "infect":
            self.susceptible -= 1
            self.fall_ill(run)
        else:
            self.infectious -= 1
            self.spread(run)


def outbreak(contact, shape, scale, size=40):
    recoveries = dict.fromkeys((f"recover {i}" for i in range(size)), pr.Weibull(shape, scale))
    infection = pr.Exponential(rate=contact * pr.col("pairs") / size)
    return pr.ClockSystem({"infect": infection} | recoveries, Outbreak(size))


class OneCrew(pr.Rules):
    """Broken machines queue for one crew."""

    def __init__(self, machines):
        self.machines, self.queue = machines, []

    def start(self, run):
        for name in self.machines:
            run.enable(name)

    def step(self, run, event):
        if event == "repair":
            run.enable(self.queue.pop(0))
        else:
            self.queue.append(event)
        if self.queue and "repair" not in run.enabled:
            run.enable("repair")


def fleet(repair, shape, scale):
    machines = [f"machine {i}" for i in range(12)]
    hazards = dict.fromkeys(machines, pr.Weibull(shape, scale))
    return pr.ClockSystem(hazards | {"repair": pr.Exponential(rate=repair)}, OneCrew(machines))


@pytest.mark.parametrize(("build", "subjects"), [(outbreak, 10), (fleet, 2)])
def test_worked_examples_recover_their_parameters(build, subjects):
    truth = np.array([0.9, 2.5, 4])
    data = pr.simulate(build(*truth), windows(subjects, 300), 1)
    with pm.Model():
        theta = pm.LogNormal("theta", 0, 1.5, shape=3)
        pr.RecurrentPath("path", build(*(theta[k] for k in range(3))), observed=data)
        draws = (
            pm.sample(500, chains=1, progressbar=False, random_seed=1).posterior["theta"].values[0]
        )
    assert (abs(draws.mean(0) - truth) < 3.5 * draws.std(0)).all()
    assert (draws.std(0) < 0.1 * truth).all()


def test_rules_pass_labels_for_an_index():
    class Alternate(pr.Rules):
        def start(self, run):
            run.enable("e", part="new")

        def step(self, run, event):
            run.enable("e", part="used")

    with pm.Model(coords={"part": ["used", "new"]}):
        process = pr.ClockSystem(
            {"e": pr.Exponential(rate=pt.constant([0, 2.0])[pr.index("part")])}, Alternate()
        )
    assert loglik(process, times([1], 5, "e")) == pytest.approx(np.log(2) - 2)
    assert_mean(event_counts(pr.simulate(process, windows(2000, 0.5), 1)), 1 - np.exp(-1))


@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
def test_hawkes_against_the_quadratic_sum(mode):
    t = np.sort(np.random.default_rng(0).uniform(0, 100, 300))

    def quadratic(rate, jump, decay):
        excited = np.tril(np.exp(-decay * abs(t[:, None] - t)), -1).sum(1)
        return (
            np.log(rate + jump * excited).sum()
            - 100 * rate
            + jump / decay * np.expm1(-decay * (100 - t)).sum()
        )

    point = np.array([1.5, 0.8, 2.0])
    value, slope = value_and_gradient(
        lambda x: pr.Hawkes(x[0], x[1], x[2]), times(t, 100), 3, mode
    )(point)
    assert value == pytest.approx(quadratic(*point), rel=1e-12)
    np.testing.assert_allclose(
        slope, [quadratic(*point + 1e-20j * e).imag * 1e20 for e in np.eye(3)], 1e-9
    )


def test_a_record_cut_by_death_is_simulated_on_its_planned_window():
    process = pr.MultiState([pr.Clock("death", pr.Exponential(rate=1), "alive", "dead")])
    ends = np.random.default_rng(0).uniform(1, 3, 10_000)
    frame = pr.simulate(process, windows(10_000, ends), 1).to_frame()
    for options in ({}, {"follow_up": "follow_up"}):
        data = pr.EventData.from_intervals(frame, **options)
        again = pr.simulate(process, data, 2)
        assert event_counts(again).mean() == pytest.approx(event_counts(data).mean(), abs=0.015)
        assert again.to_frame().equals(pr.simulate(process, data, 2).to_frame())
    np.testing.assert_array_equal(again.to_frame()["follow_up"], ends)


def test_simulation_leaves_time_off_risk_empty_and_round_trips():
    blank = intervals(*((i, a, b, 0) for i in range(50) for a, b in [(0, 2), (5, 6)]))
    data = pr.simulate(machine(), blank, 1)
    frame = data.to_frame()
    assert not frame["stop"].between(2, 5, inclusive="right").any()
    again = pr.EventData.from_intervals(frame, state="state")
    np.testing.assert_array_equal(loglik(machine(), again), loglik(machine(), data))


def test_too_many_simulated_events_are_refused():
    with pytest.raises(ValueError, match="limit of 20,000,000 events"):
        pr.simulate(pr.GapTime(UNIT), windows(10_000, 1e5), 1)


def test_the_simulator_runs_operations_that_it_has_no_instruction_for():
    rate = pt.interp(pr.col("x"), [0, 1], [1, 3]) * pt.arctan(pt.cumsum(pr.cols(["x", "x"]))[-1])
    data = pr.simulate(pr.GapTime(pr.Exponential(rate=rate)), windows(3000, 1, x=0.5), 1)
    assert_mean(event_counts(data), np.pi / 2)


def test_memory_is_linear_on_skewed_data():
    n = 100_000
    long = pd.DataFrame({"id": 0, "start": np.arange(n), "stop": np.arange(n) + 1, "event": 1})
    short = pd.DataFrame({"id": np.arange(n) + 1, "start": 0, "stop": 1, "event": 1})
    frame, scale = pd.concat([long, short]), pt.dscalar()
    tracemalloc.start()
    path = pr.RecurrentPath.dist(
        pr.GapTime(pr.Weibull(2, scale)), data := pr.EventData.from_intervals(frame)
    )
    graph = pm.logp(path, pr.as_value(path, data))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    np.testing.assert_allclose(
        graph.eval({scale: 1}, mode=PYTHON)[:2], np.array([n, 1]) * (np.log(2) - 1)
    )


@pytest.mark.parametrize(
    "hazard",
    [lambda x: pr.Exponential(rate=x + pr.count()), lambda x: pr.PiecewiseConstant([x, 2], [1])],
)
def test_equal_spells_collapse_in_the_total(hazard):
    def largest_array(n):
        data = pr.simulate(pr.CalendarTime(hazard(0.5)), windows(n, 2, x=np.arange(n) % 2), 1)
        f = value_and_gradient(lambda x: pr.CalendarTime(hazard(x[0]), x[1] * pr.col("x")), data, 2)
        assert f([0.4, 0.2])[0] == pytest.approx(
            loglik(pr.CalendarTime(hazard(0.4), 0.2 * pr.col("x")), data).sum()
        )
        return max(
            np.size(x.data) for x in f.maker.fgraph.variables if hasattr(x, "data")
        ), f.get_shared()

    size, shared = largest_array(5000)
    assert size < 200 and not shared


def test_reprs_keep_labels_as_text():
    process = pr.MultiState([pr.Clock("<b>$x$", UNIT)], frailty=pr.GammaFrailty(pt.dscalar("v")))
    for shown in (process, times([1], 2, "<b>$x$")):
        assert "<b>$x$" in repr(shown)
        assert "<b>" not in shown._repr_html_() and "$x$" not in shown._repr_html_()
    assert "GammaFrailty(variance=v)" in repr(process)
