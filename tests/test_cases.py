"""Small cases with known answers. Each is a mistake that other survival software has made."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from helpers import (
    BACKENDS,
    MachineRules,
    assert_mean,
    event_counts,
    fixed_model,
    intervals,
    loglik,
    machine,
    machine_path,
    value_and_gradient,
    windows,
)

import pymc_recurrent as pr

times = pr.EventData.from_times
WEIBULL = pr.GapTime(pr.Weibull(2, 4))


def constant(rate, **options):
    return pr.GapTime(pr.Exponential(rate=rate), **options)


def mortal(population):
    clock = pr.Clock("death", pr.Exponential(rate=0.5), "alive", "dead")
    return pr.MultiState([clock], frailty=pr.GammaFrailty(1, population=population))


ILL = pr.MultiState(
    [
        pr.Clock("relapse", pr.Weibull(2, 4), "ill", "relapsed"),
        pr.Clock("death", pr.Weibull(2, 10), "ill", "dead", time_scale="calendar"),
    ]
)
RULED = pr.ClockSystem(
    {"fail": pr.Weibull(1.5, 2), "repair": pr.Exponential(scale=1)}, MachineRules()
)
KNOWN = {
    "constant rate": (constant(0.3), times([2, 5.5, 9], 10), -6.611918),
    "Weibull gaps": (WEIBULL, times([2, 5, 9], 10), -4.935271),
    "count dependent": (pr.CountDependent(0.2, 0.1), times([1, 3, 4.5], 5), -5.379701),
    "machine": (machine(), machine_path(), -5.727537),
    "machine as rules": (RULED, machine_path(), -5.727537),
    "no events": (constant(0.3), times({"A": [2, 5.5, 9], "B": []}, 10), [-6.611918, -3]),
    "ends on an event": (WEIBULL, times([2, 5], 5), -3.179624),
    "ties kept": (constant(0.2), times([3, 3], 10, ties="keep"), -5.218876),
    "late entry, aged": (WEIBULL, intervals((1, 4, 8, 1), last_event=0), -3),
    "late entry, fresh": (WEIBULL, intervals((1, 4, 8, 1), last_event="start"), -1.693147),
    "two time scales": (ILL, intervals((1, 3, 5, "relapse"), last_event="start"), -1.796294),
    "Hawkes": (pr.Hawkes(0.5, 0.4, 1), times([1, 2], 5), -4.401081),
    "gamma frailty": (constant(0.5, frailty=pr.GammaFrailty(1)), times([1, 2], 2), np.log(1 / 16)),
    "frailty at entry": (mortal("entry"), intervals((1, 2, 4, None)), np.log(1 / 2)),
    "frailty at origin": (mortal("origin"), intervals((1, 2, 4, None)), np.log(2 / 3)),
    "never at risk": (WEIBULL, intervals((1, 0, 0, 0), (2, 3, 3, 0), (3, 0, 4, 0)), [0, 0, -1]),
    "prior events": (
        pr.CountDependent(0.2, 0.1),
        intervals((1, 4, 6, 1), prior_events=3),
        np.log(0.5) - 1,
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_value(name):
    process, data, expected = KNOWN[name]
    np.testing.assert_allclose(pr.path_loglikelihood(process, data).eval(), expected, atol=1e-6)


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


def test_ties_are_refused_by_name():
    with pytest.raises(pr.DataError, match=r"Subject 'A7'.*tied at time 3.*ties=\"keep\""):
        times({"A7": [3, 3]}, 10)
    with pytest.raises(pr.DataError, match=r"Subject 'A7'.*gap of 0"):
        loglik(WEIBULL, times({"A7": [3, 3]}, 10, ties="keep"))


def test_ties_are_kept_for_a_custom_hazard_that_is_finite_at_zero():
    data = times([3, 3], 10, ties="keep")
    flat = pr.GapTime(pr.Custom(lambda age: np.log(0.2) + 0 * age))
    assert loglik(flat, data) == pytest.approx(-5.218876, abs=1e-6)
    with pytest.raises(pr.DataError, match="gap of 0"):
        loglik(pr.GapTime(pr.Custom(pt.log)), data)


def test_an_event_at_time_zero_is_refused_with_its_remedy():
    with pytest.raises(pr.DataError, match=r"at time 0.*only starts the clock"):
        times([0, 2], 5)


def test_labels_keep_their_values_when_rows_are_shuffled():
    frame = pd.DataFrame({"id": ["10", "2", "7"], "start": 0, "stop": [1, 2, 3], "event": 0})
    data = pr.EventData.from_intervals(frame.iloc[[2, 0, 1]])
    result = dict(zip(data.subjects, loglik(constant(1), data), strict=True))
    assert result == {"10": -1, "2": -2, "7": -3}


def test_rounding_does_not_open_a_gap_and_tiny_times_stay_distinct():
    rounded = intervals((1, 0, 0.1 + 0.2, 0), (1, 0.3, 1, 1))
    assert len(pr.spells(WEIBULL, rounded)) == 1
    assert pr.spells(WEIBULL, times([1e-10, 2e-10], 1))["fired"].sum() == 2


def test_late_entry_needs_last_event_only_where_it_matters():
    data = intervals(("A", 4, 8, 1))
    with pytest.raises(pr.DataError, match=r"Subject 'A'.*last_event=0.*last_event=\"start\""):
        loglik(WEIBULL, data)
    assert loglik(pr.CalendarTime(pr.Weibull(2, 4)), data) == pytest.approx(-3)
    assert loglik(constant(1), data) == pytest.approx(-4)


def test_an_event_must_be_possible_in_its_state():
    with pm.Model(), pytest.raises(pr.DataError) as error:
        pr.RecurrentPath("path", machine(), observed=times({"A7": [2]}, 5, "repair"))
    assert str(error.value).startswith(
        "Subject 'A7' has event 'repair' at time 2.0, but is in state 'up', where only 'fail' can"
    )
    columns = ["id", "start", "stop", "event", "state"]
    broken = intervals((1, 0, 2, "repair", "down"), columns=columns, state="state")
    assert loglik(machine(), broken) == pytest.approx(-2)


def test_a_change_of_unit_shifts_the_value_and_both_sample():
    values, means = [], []
    for unit in (1, 365.25):
        data = times(np.array([2, 5, 9]) * unit, 10 * unit)
        values.append(loglik(pr.GapTime(pr.Weibull(2, 4 * unit)), data))
        with pm.Model():
            shape, scale = pm.LogNormal("shape", 0, 0.5), pm.LogNormal("scale", np.log(4 * unit), 1)
            pr.RecurrentPath("path", pr.GapTime(pr.Weibull(shape, scale)), observed=data)
            idata = pm.sample(chains=2, random_seed=1, progressbar=False)
        means.append(float(idata.posterior["shape"].mean()))
    assert values[0] - values[1] == pytest.approx(3 * np.log(365.25))
    assert means[0] == pytest.approx(means[1], abs=0.12)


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


def test_spline_knots_never_move_with_the_data():
    frame = pr.load_data("cgd")
    full, alone = (pr.EventData.from_intervals(x) for x in (frame, frame[frame["id"] == 2]))
    knots = pr.spline_knots(full)
    process = pr.GapTime(pr.Spline(np.linspace(0.05, 0.3, len(knots) + 2), knots))
    assert loglik(process, full)[1] == pytest.approx(loglik(process, alone)[0], rel=1e-12)


def test_float32_keeps_a_narrow_late_window():
    data = intervals((1, 1.7e9, 1.7e9 + 30, 0))
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        process = pr.CalendarTime(pr.Weibull(pm.HalfFlat("shape", default_transform=None), 1e5))
        pr.RecurrentPath("path", process, observed=data)
        value = model.compile_logp()({"shape": np.float32(2)})
    assert value == pytest.approx(-30 * (3.4e9 + 30) / 1e10, rel=1e-6)


def test_a_forecast_starts_in_the_middle_of_a_spell():
    ahead = pr.forecast(horizon=2, **fixed_model(WEIBULL, times([2], 5)))
    assert 1 - ahead["probability"].item() == pytest.approx(0.367879, abs=1e-6)


def test_the_mean_of_a_linear_birth_process():
    process = pr.CountDependent(0.2, 0.1)
    mean = pr.mean_cumulative(times=[5, 100], **fixed_model(process, windows(1, 5)))
    np.testing.assert_allclose(mean.squeeze(), [1.297443, 2 * np.expm1(10)], rtol=1e-6)
    counts = event_counts(pr.simulate(process, windows(20_000, [100] + [5] * 19_999), 1))
    assert counts[0] > 1000
    assert_mean(counts[1:], 1.297443)


def test_death_stops_the_count():
    process = pr.MultiState(
        [
            pr.Clock("visit", pr.Exponential(rate=0.5)),
            pr.Clock("death", pr.Exponential(rate=0.1), target="dead"),
        ]
    )
    mean = pr.mean_cumulative(times=10, **fixed_model(process, windows(1, 10)))
    assert mean.sel(event="visit").item() == pytest.approx(3.160603, abs=1e-6)
    assert_mean(event_counts(pr.simulate(process, windows(20_000, 10), 1), "visit"), 3.160603)


@pytest.mark.parametrize(
    "hazard", [pr.Gompertz(-0.5, 0.2), pr.Custom(lambda t: np.log(0.2) - t / 2)]
)
def test_a_finite_total_hazard_leaves_some_subjects_without_the_event(hazard):
    process = pr.MultiState([pr.Clock("once", hazard, "before", "after")])
    assert_mean(event_counts(pr.simulate(process, windows(20_000, 1e6), 1)) == 0, 0.670320)


def test_an_intensity_that_rounding_would_make_negative_is_zero():
    process, data = pr.CountDependent(0.3, -0.1), times([1, 2, 3], 5)
    assert loglik(process, data) == pytest.approx(np.log(0.3 * 0.2 * 0.1) - 0.6)
    ahead = pr.forecast(horizon=10, **fixed_model(process, data))
    assert ahead["expected_count"].item() == pytest.approx(0, abs=1e-12)
