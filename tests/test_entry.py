"""Late entry: what the clocks remember is right, or the data are refused."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
import slow_evaluator
from helpers import (
    PYTHON,
    MachineRules,
    assert_mean,
    event_counts,
    fixed_model,
    illness_death,
    intervals,
    loglik,
    machine,
    machine_path,
    value_and_gradient,
    windows,
)
from random_processes import SIZE, RandomProcess
from slow_evaluator import GROUPS

import pymc_recurrent as pr

times, UNIT = pr.EventData.from_times, pr.Exponential(rate=1)


def both_evaluators(process, data):
    """Give the log-likelihood, and the integrated hazard that the simulator finds."""
    expected = pr.residuals(**fixed_model(process, data))["expected"]
    return loglik(process, data).sum(), expected.sum().item()


def repairable(q, **options):
    clock = pr.Clock("fail", pr.Weibull(2, 3), time_scale=pr.VirtualAge(q, **options))
    return pr.MultiState([clock])


def from_age(age):
    """Give both results for one unit of time under Weibull(2, 3) that ends in a failure."""
    integral = (2 * age + 1) / 9
    return pytest.approx((np.log(2 * (age + 1) / 9) - integral, integral))


OLD = intervals((1, 8, 9, "fail"), last_event=7, prior_events=5)


def test_a_virtual_age_of_the_first_kind_follows_from_the_last_event():
    assert loglik(repairable(1), OLD) == pytest.approx(-1.195742, abs=1e-6)
    assert both_evaluators(repairable(0.3), OLD) == from_age(0.3 * 7 + 1)
    assert pr.spells(repairable(0.3), OLD)["age_in"].item() == pytest.approx(3.1)


def test_one_of_the_second_kind_must_be_given():
    with pytest.raises(pr.DataError, match=r"Subject 1 has a virtual age.*at_entry="):
        loglik(repairable(0.3, kind=2), OLD)
    given = repairable(0.3, kind=2, at_entry=pr.col("v"))
    assert both_evaluators(given, OLD.assign(v=2.5)) == from_age(3.5)
    once = intervals((1, 8, 9, "fail"), last_event=7, prior_events=1)
    assert both_evaluators(repairable(0.3, kind=2), once) == from_age(3.1)
    new = intervals((1, 8, 9, "fail"), last_event="start")
    assert both_evaluators(repairable(0.3, kind=2), new) == from_age(0)


def test_a_curve_from_time_zero_brings_no_age():
    mean = pr.mean_cumulative(times=3, **fixed_model(repairable(1, at_entry=50), OLD))
    assert mean.item() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("history", [{}, {"last_event": 7}, {"last_event": 7, "prior_events": 5}])
def test_excitation_with_an_unknown_past_is_refused_until_it_is_given(history):
    data = intervals((1, 8, 9, 1), (1, 9, 10, 0), **history)
    with pytest.raises(pr.DataError, match=r"Subject 1.*excitation.*at_entry=0"):
        loglik(pr.Hawkes(0.5, 0.4, 1), data)
    for level in (0, 2):
        integral = 1 - 0.4 * (level * np.expm1(-2) + np.expm1(-1))
        expected = np.log(0.5 + 0.4 * level / np.e) - integral, integral
        process = pr.Hawkes(0.5, 0.4, 1, at_entry=level)
        assert both_evaluators(process, data) == pytest.approx(expected)


@pytest.mark.parametrize("last_event", [0, "start"])
def test_a_subject_with_no_earlier_event_has_no_excitation(last_event):
    data = intervals((1, 8, 10, 0), last_event=last_event)
    assert loglik(pr.Hawkes(0.5, 0.4, 1), data) == pytest.approx(-1)


def test_a_recurrence_before_entry_does_not_restart_the_clock_of_death():
    clocks = [
        pr.Clock("relapse", pr.Weibull(1.5, 2)),
        pr.Clock("death", pr.Weibull(2, 6), target="dead"),
    ]
    value, integral = both_evaluators(
        pr.MultiState(clocks), intervals((1, 5, 7, "death"), last_event=4)
    )
    assert value == pytest.approx(-3.094692, abs=1e-6)
    assert integral == pytest.approx(1.5**1.5 - 0.5**1.5 + 24 / 36)


def test_an_age_that_the_last_event_does_not_fix_is_refused():
    def process(scale="enabled"):
        return pr.MultiState([pr.Clock(e, pr.Weibull(2, 3), time_scale=scale) for e in "ab"])

    row = (1, 5, 6, None)
    with pytest.raises(pr.DataError, match=r"Subject 1.*does not say when.*prior_events="):
        loglik(process(), intervals(row, last_event=4))
    only_a = intervals(row, last_event=4, prior_events={"b": 0})
    assert loglik(process(), only_a) == pytest.approx(-(3 + 11) / 9)
    assert loglik(process("gap"), intervals(row, last_event=4)) == pytest.approx(-6 / 9)
    assert loglik(process(), intervals(row, last_event="start")) == pytest.approx(-2 / 9)


def test_terms_that_an_unseen_event_bears_on_are_not_guessed():
    with pytest.raises(pr.DataError, match="prior_events="):
        loglik(pr.CountDependent(1, 1), intervals((1, 5, 6, 0), last_event=4))
    assert (
        loglik(pr.CountDependent(1, 1), intervals((1, 5, 6, 0), last_event=4, prior_events=2)) == -3
    )
    with pytest.raises(pr.DataError, match=r"last_gap.*last_event=\"start\""):
        loglik(pr.GapTime(UNIT, pr.last_gap()), intervals((1, 5, 6, 0), last_event=4))
    assert (
        loglik(pr.GapTime(UNIT, pr.last_gap()), intervals((1, 5, 6, 0), last_event="start")) == -1
    )


def test_the_end_of_a_whole_history_is_scored_as_in_it_or_refused():
    accepted = refused = 0
    for seed in (seed for seed in range(400, 460) if seed % 4 != 3):
        model = RandomProcess.draw(seed)
        model.frailty = None
        for clock in model.clocks:
            clock.at_entry, clock.uses_time, clock.log_hr = None, False, slow_evaluator.zero
        process = model.process()
        for _, own in model.frame(seed, subjects=3, whole=True).groupby("id"):
            rows, walk = own.to_dict("records"), model.walk()
            slow_evaluator.score(walk, rows[: len(rows) // 2])
            if not walk.events:
                continue
            counts = {c.event: sum(e == c.event for _, e in walk.events) for c in model.clocks}
            history = {"last_event": walk.events[-1][0], "prior_events": counts}
            truth, states = 0.0, []
            for row in rows[len(rows) // 2 :]:
                states.append(walk.state)
                truth += slow_evaluator.loglikelihood(walk, [row])
            rest = own[len(rows) // 2 :].assign(state=states)
            # The other labels keep their places among the groups.
            rest["group"] = pd.Categorical(rest["group"], GROUPS)
            try:
                value = loglik(process, pr.EventData.from_intervals(rest, state="state", **history))
            except pr.DataError as error:
                assert "unknown" in " ".join(error.to_frame()["problem"]) or "before entry" in str(
                    error
                )
                refused += 1
            else:
                assert value == pytest.approx(truth, abs=1e-6), seed
                accepted += 1
    assert accepted > 25 and refused > 10, (accepted, refused)


@pytest.mark.parametrize("hazard", [pr.Exponential(rate=0.5), pr.Weibull(1, 2)])
@pytest.mark.parametrize("last_event", [0, "start"])
def test_selection_by_survival_is_the_same_for_every_family(hazard, last_event):
    death = pr.Clock("death", hazard, "alive", "dead")
    process = pr.MultiState([death], frailty=pr.GammaFrailty(1, population="origin"))
    frame = windows(10_000, 4).to_frame().assign(start=2)
    data = pr.EventData.from_intervals(frame, last_event=last_event)
    np.testing.assert_allclose(np.exp(loglik(process, data)), 2 / 3)
    assert_mean(event_counts(pr.simulate(process, data, 1)) == 0, 2 / 3)


def test_selection_that_depends_on_unseen_moves_is_refused():
    columns = ["id", "start", "stop", "event", "state"]
    data = intervals((1, 2, 4, None, "ill"), columns=columns, state="state", last_event=1)

    def process(population):
        return illness_death(UNIT, UNIT, UNIT, frailty=pr.GammaFrailty(1, population=population))

    with pytest.raises(pr.DataError, match=r'Subject 1.*population="entry"'):
        loglik(process("origin"), data)
    assert loglik(process("entry"), data) == pytest.approx(np.log(1 / 3))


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


def test_an_index_event_counts_excites_and_moves_but_is_not_scored():
    data = times([0, 2], 5, index_event=True)
    integral = 2.5 - 0.4 * (np.expm1(-5) + np.expm1(-3))
    expected = np.log(0.5 + 0.4 * np.exp(-2)) - integral, integral
    assert both_evaluators(pr.Hawkes(0.5, 0.4, 1), data) == pytest.approx(expected)
    assert loglik(pr.CountDependent(1, 1), data) == pytest.approx(np.log(2) - 4 - 9)
    broken = times([0, 2], 2, ["fail", "repair"], index_event=True)
    assert loglik(machine(), broken) == pytest.approx(-2)
    mainshocks = times({i: [0] for i in range(5000)}, 50, index_event=True)
    assert_mean(event_counts(pr.simulate(pr.Hawkes(0, 0.5, 1), mainshocks, 1)) - 1, 1)


def test_a_death_at_entry_ends_the_path():
    data = times({"A": [0], "B": []}, 3, "well_death", index_event=True)
    fit = fixed_model(process := illness_death(UNIT, UNIT, UNIT), data)
    np.testing.assert_allclose(loglik(process, data), [0, -6])
    ahead = pr.forecast(horizon=1, **fit)["state_probability"]
    assert ahead.sel(subject="A", state="dead").item() == 1


def test_an_age_from_the_rules_replaces_the_virtual_age():
    class Overhaul(pr.Rules):
        def start(self, run):
            run.enable("fail")

        def step(self, run, event):
            run.enable("fail", **({"age": 0} if run.time == 5 else {}))

    def process(q):
        return pr.ClockSystem({"fail": repairable(q).clocks[0]}, Overhaul())

    data = times([2, 5, 6], 7, "fail")
    ages = np.array([[0, 2], [1, 4], [0, 1], [0.5, 1.5]])
    np.testing.assert_allclose(pr.spells(process(0.5), data)[["age_in", "age_out"]], ages)
    integral = np.diff(ages**2).sum() / 9
    expected = np.log(2 * ages[:3, 1] / 9).sum() - integral, integral
    assert both_evaluators(process(0.5), data) == pytest.approx(expected)
    learned = pr.spells(process(pt.dscalar()), data)
    assert learned["age_is_learned"].tolist() == [False, True, False, True]
    assert learned["age_in"].isna().tolist() == [False, True, False, True]


def test_the_spell_table_does_not_invent_an_age():
    table = pr.spells(pr.GapTime(UNIT), intervals((1, 4, 6, 1), (1, 6, 7, 0)))
    np.testing.assert_array_equal(table["age_out"], [np.nan, 1])


def test_rules_may_have_a_length():
    class Queue(MachineRules):
        def __len__(self):
            return 0

    process = pr.ClockSystem({"fail": pr.Weibull(1.5, 2), "repair": UNIT}, Queue())
    assert loglik(process, machine_path()) == pytest.approx(-5.727537, abs=1e-6)
    assert pr.simulate(process, windows(20, 8), 1).states == ("up", "down")


def test_the_delay_of_an_excitation_follows_its_time_scale():
    clocks = [
        pr.Clock("shock", UNIT),
        pr.Clock("echo", pr.Excitation(1, 1, by="shock"), time_scale="gap", delay=1),
    ]
    integral = 5 + np.exp(-1) - np.exp(-3)
    assert both_evaluators(pr.MultiState(clocks), times([2], 5, "shock")) == pytest.approx(
        (-integral, integral)
    )


def test_a_gap_on_a_break_stays_on_it_in_any_unit():
    start = 70 * 365.25 + np.arange(500)
    values = []
    for unit in (1, 365.25):
        frame = pd.DataFrame({"id": range(500), "start": start / unit, "stop": (start + 1) / unit})
        data = pr.EventData.from_intervals(frame.assign(event=1), last_event="start")
        hazard = pr.PiecewiseConstant(np.array([0.1, 0.9]) * unit, [1 / unit])
        values.append(loglik(pr.GapTime(hazard), data) - np.log(unit))
    np.testing.assert_allclose(values, np.log(0.1) - 0.1)


def with_states(*states):
    frame = pd.DataFrame({"id": range(len(states)), "start": 0, "stop": 7, "event": 0})
    return frame.assign(state=states)


@pytest.mark.parametrize(
    ("states", "message"),
    [
        (["ill", None, "ill"], "Subject 1 has a row with nothing in column 'state'"),
        (["ill", "il", "well"], "Subject 1 is in state 'il'.*Did you mean 'ill'"),
        (["wel"], "Subject 0 is in state 'wel'.*rename"),
    ],
)
def test_a_fault_in_a_column_named_state_is_refused(states, message):
    process = illness_death(UNIT, UNIT, UNIT)
    with pytest.raises(pr.DataError, match=message):
        loglik(process, pr.EventData.from_intervals(with_states(*states)))
    renamed = with_states(*states).rename(columns={"state": "note"})
    assert (loglik(process, pr.EventData.from_intervals(renamed)) == -14).all()


def test_a_clock_with_no_source_does_not_make_a_state_of_a_typo():
    def process(source):
        clocks = [pr.Clock("ill", UNIT, "well", "ill"), pr.Clock("death", UNIT, source, "dead")]
        return pr.MultiState(clocks)

    data = pr.EventData.from_intervals(with_states("well", "wel"), state="state")
    with pytest.raises(pr.DataError, match=r"Subject 1 is in state 'wel'.*Did you mean 'well'"):
        loglik(process(None), data)
    np.testing.assert_allclose(loglik(process(["well", "ill", "wel"]), data), [-14, -7])


def test_a_count_that_names_no_event_matters_only_to_a_process_that_reads_counts():
    def process(rate):
        return pr.MultiState([pr.Clock("a", pr.Exponential(rate=rate)), pr.Clock("b", UNIT)])

    data = windows(1, 2, prior_events=3)
    assert loglik(process(1), data) == -4
    with pytest.raises(pr.DataError, match="which event it counts"):
        loglik(process(1 + pr.count()), data)


def test_no_earlier_event_is_written_as_zero_whatever_the_origin():
    rows = pd.DataFrame({"id": [1], "start": 50, "stop": 55, "event": 1, "began": 45, "none": 0})
    for last_event in (0, "none", 45):
        data = pr.EventData.from_intervals(rows, origin="began", last_event=last_event)
        assert loglik(pr.GapTime(pr.Weibull(2, 3)), data) == pytest.approx(np.log(20 / 9) - 75 / 9)


def test_whole_steps_place_the_last_event_and_a_measurement_alike_in_dates_and_numbers():
    process = pr.GapTime(pr.Weibull(2, 3), pr.col("z"))
    for written, options in [
        (lambda day: day, {}),
        (lambda day: f"2020-01-{day:02}", {"unit": "D", "origin": "2020-01-01"}),
    ]:
        data = intervals(
            (1, written(11), written(20), 0), inclusive=True, last_event=written(8), **options
        ).with_measurements(pd.DataFrame({"id": [1], "time": written(11), "z": 0}))
        assert loglik(process, data) == pytest.approx(-(12**2 - 2**2) / 9)


def test_at_entry_spares_the_subjects_who_never_had_the_event():
    rows = pd.DataFrame({"id": range(3), "start": 8, "stop": 10, "event": 0})
    data = pr.EventData.from_intervals(
        rows.assign(last_event=["start", 0, 7], prior_events=[0, 0, 3])
    )
    ages = pr.spells(repairable(0.3, kind=2, at_entry=1.5), data)["age_in"]
    np.testing.assert_allclose(ages, [0, 8, 2.5])
    integral = 3 - 0.8 * np.expm1(-2)
    assert both_evaluators(pr.Hawkes(0.5, 0.4, 1, at_entry=2), data) == pytest.approx(
        (-integral, integral)
    )


@pytest.mark.parametrize("remedy", [{"prior_events": 0}, {"last_event": "start"}])
def test_a_late_index_event_that_was_the_first(remedy):
    rows = (1, 8, 8, 1), (1, 8, 10, 0)
    with pytest.raises(pr.DataError, match="prior_events=0"):
        loglik(pr.Hawkes(0.5, 0.4, 1), intervals(*rows, index_event=True))
    value = loglik(pr.Hawkes(0.5, 0.4, 1), intervals(*rows, index_event=True, **remedy))
    assert value == pytest.approx(-1 + 0.4 * np.expm1(-2))


@pytest.mark.parametrize(
    "column", [{"prior_events": [2, None]}, {"prior_events": [2, -9]}, {"Prior_Events": [2, 1]}]
)
def test_a_faulty_column_of_counts_is_refused_only_where_counts_matter(column):
    rows = pd.DataFrame({"id": [1, 2], "start": 5, "stop": 6, "event": 0, **column})
    data = pr.EventData.from_intervals(rows)
    for same in (data, pr.EventData.from_intervals(data.to_frame())):
        with pytest.raises(pr.DataError, match="prior_events=None"):
            loglik(pr.CountDependent(1, 1), same)
        assert (loglik(pr.GapTime(UNIT), same) == -1).all()
    ignored = pr.EventData.from_intervals(rows, prior_events=None)
    assert (loglik(pr.CountDependent(1, 1), ignored) == -1).all()


def test_a_prior_event_that_rules_out_the_first_state_is_refused():
    process, rows = illness_death(UNIT, UNIT, UNIT), with_states("ill").assign(start=5)
    with pytest.raises(pr.DataError, match=r"Subject 0 has had 'ill'.*state="):
        loglik(
            process,
            pr.EventData.from_intervals(rows.drop(columns="state"), prior_events={"ill": 1}),
        )
    assert loglik(process, pr.EventData.from_intervals(rows, prior_events={"ill": 1})) == -2


@pytest.mark.parametrize("header", ["stage", "State"])
def test_a_plain_table_gives_its_first_state_under_the_fitted_name(header):
    data = pr.EventData.from_intervals(
        with_states("well").rename(columns={"state": "stage"}), state="stage"
    )
    fit = fixed_model(illness_death(UNIT, UNIT, UNIT), data)
    result = pr.state_occupancy(times=1, data=pd.DataFrame({header: ["ill"]}), **fit)
    np.testing.assert_allclose(result.squeeze(), [0, 1 / np.e, 1 - 1 / np.e])


def test_a_forecast_does_not_pass_over_the_history_in_a_plain_table():
    fit = fixed_model(pr.GapTime(pr.Weibull(2, 3)), times([2, 5], 10))
    table = pd.DataFrame({"id": [1], "start": 0, "stop": 3, "event": 0})
    with pytest.raises(pr.DataError, match=r"'stop'.*pr\.EventData"):
        pr.forecast(horizon=1, data=table, **fit)
    ahead = pr.forecast(horizon=1, data=pr.EventData.from_intervals(table), **fit)
    assert ahead["probability"].item() == pytest.approx(-np.expm1(-7 / 9))


def test_a_forecast_needs_the_past_of_a_subject_who_was_never_at_risk():
    def ahead(**history):
        data = intervals((1, 8, 8, 0), **history)
        return pr.forecast(horizon=1, **fixed_model(pr.GapTime(pr.Weibull(2, 3)), data))

    with pytest.raises(pr.DataError, match=r"Subject 1.*last_event"):
        ahead()
    assert ahead(last_event=5)["probability"].item() == pytest.approx(-np.expm1(-7 / 9))
